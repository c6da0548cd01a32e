"""Rendering and escaping of tables in Markdown, LaTeX and CSV."""

from markdown_it import MarkdownIt

from hpcval.batch.analysis.formatting import format_hyperparameter_value
from hpcval.batch.output.escaping import escape_latex
from hpcval.batch.output.text_table import TextTable, format_csv
from tests.batch.output.helpers import SPECIAL_STRINGS, ParsedHtml


def test_special_characters_are_escaped_in_every_format():
    table = TextTable(["name"], [[name] for name in SPECIAL_STRINGS])
    page = ParsedHtml(MarkdownIt().enable("table").render(table.to_markdown()))
    assert page.tags == {"table", "thead", "tbody", "tr", "th", "td"}
    expected_cells = [*SPECIAL_STRINGS[:4], r"bell\x07\x1b[31m", SPECIAL_STRINGS[5]]
    assert [line for line in page.text.splitlines() if line][1:] == expected_cells
    latex = table.to_latex()
    assert r"\$\textbackslash{}frac\{\$ 5\%\_\# \\" in latex
    assert r"\textless{}b\textgreater{}x\textless{}/b\textgreater{} \& y" in latex
    assert latex.splitlines()[7].startswith("{[}red]")
    assert format_csv([["=1+1", "@a", " +b", "-c", "\t=d", -1.5]]) == r"'=1+1,'@a,' +b,'-c,'\t=d,-1.5"


def test_latex_table_longer_than_page_becomes_longtable():
    assert TextTable(["a", "b"], [["x", "1"]] * 40).to_latex().startswith(r"\begin{tabular}{lr}")
    latex = TextTable(["a", "b"], [["x", "1"]] * 41).to_latex()
    assert "\\begin{longtable}{lr}\n\\hline\na & b \\\\\n\\hline\n\\endhead" in latex
    assert latex.count(r"x & 1 \\") == 41 and latex.endswith(r"\end{longtable}")
    wrapped_latex = TextTable(["a", "b"], [["word " * 9, "1"]] * 20).to_latex()
    assert r"\begin{longtable}{p{0.3\linewidth}r}" in wrapped_latex


def test_latex_preserves_quotes_and_dashes_and_uses_math_mode_for_symbols():
    assert escape_latex("a--b `c'") == r"a-{}-b \textasciigrave{}c\textquotesingle{}"
    assert escape_latex("Δβ ≥ 1") == r"$\Delta$$\beta$ $\geq$ 1"
    assert escape_latex("C 2^-5, x2^3, gamma 2^1") == r"C $2^{-5}$, x2\textasciicircum{}3, gamma $2^{1}$"
    assert ["LuaLaTeX" in TextTable([name], []).render("latex") for name in "βЖ"] == [False, True]


def test_non_ascii_labels_in_hyperparameter_values_are_not_escaped():
    assert format_hyperparameter_value({"été": 2}) == '{"été": 2}'
    assert "été" in format_csv([[{"été": 2}]])
