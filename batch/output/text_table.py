"""Rendering of tables as plain text, Markdown, LaTeX and CSV."""

import csv
import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from hpcval.batch.analysis.formatting import format_hyperparameter_value
from hpcval.batch.common.csv_cells import SPREADSHEET_FORMULA_PREFIXES
from hpcval.batch.output.escaping import escape_latex, escape_markdown, escape_unprintable
from hpcval.batch.output.plain_text import wrap_paragraph

MAX_LATEX_LINES_PER_PAGE = 40
MAX_LATEX_CELL_LENGTH = 30
"""A left-aligned column with a longer cell becomes a wrapping paragraph column."""
LATEX_WRAPPED_LINE_LENGTH = 20
"""Approximate characters per line in a paragraph column."""
LATEX_NON_ASCII_COMMENT = (
    "% If pdfLaTeX lacks a character of this table, use LuaLaTeX with a font that has it."
)


@dataclass(frozen=True)
class TextTable:
    """A table of formatted, unescaped cells."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    left_aligned_columns: Sequence[int] = (0,)
    """Indices of the text columns; the others are numeric and right-aligned."""

    def render(self, output_format: str, notes: Sequence[str] = ()) -> str:
        """Render the table followed by `notes`, as "latex", "markdown", or otherwise plain text."""
        if output_format == "latex":
            latex = self.to_latex()
            comments = [] if latex.isascii() else [LATEX_NON_ASCII_COMMENT]
            comments += [f"% {escape_unprintable(note)}" for note in notes]
            return "\n".join([latex, *comments])
        if output_format == "markdown":
            return "\n\n".join([self.to_markdown(), *map(escape_markdown, notes)])
        return "\n".join([self.to_text(), "", *map(wrap_paragraph, notes)])

    def to_text(self) -> str:
        rows = [[escape_unprintable(cell) for cell in row] for row in (self.header, *self.rows)]
        widths = [max(map(_measure_display_width, column)) for column in zip(*rows, strict=True)]

        def pad_cell(column_index: int, cell: str) -> str:
            padding = " " * (widths[column_index] - _measure_display_width(cell))
            return cell + padding if column_index in self.left_aligned_columns else padding + cell

        lines = ("  ".join(pad_cell(index, cell) for index, cell in enumerate(row)) for row in rows)
        return "\n".join(line.rstrip() for line in lines)

    def to_markdown(self) -> str:
        header, *rows = ([escape_markdown(cell) for cell in row] for row in (self.header, *self.rows))
        alignments = [":--" if index in self.left_aligned_columns else "--:" for index in range(len(header))]
        return "\n".join(f"| {' | '.join(row)} |" for row in (header, alignments, *rows))

    def to_latex(self) -> str:
        """Return a `tabular`, which needs no package, or a `longtable` if it would not fit on a page."""
        header, *rows = (" & ".join(map(escape_latex, row)) + r" \\" for row in (self.header, *self.rows))
        column_spec, lines_per_row = "", 1
        for index, column in enumerate(zip(self.header, *self.rows, strict=True)):
            width = max(map(len, column))
            if index not in self.left_aligned_columns:
                column_spec += "r"
            elif width <= MAX_LATEX_CELL_LENGTH:
                column_spec += "l"
            else:
                column_spec += r"p{0.3\linewidth}"
                lines_per_row = max(lines_per_row, 1 + width // LATEX_WRAPPED_LINE_LENGTH)
        head = [r"\hline", header, r"\hline"]
        if len(rows) * lines_per_row <= MAX_LATEX_LINES_PER_PAGE:
            lines = [rf"\begin{{tabular}}{{{column_spec}}}", *head, *rows, r"\hline", r"\end{tabular}"]
        else:
            lines = [r"% Needs \usepackage{longtable}.", rf"\begin{{longtable}}{{{column_spec}}}", *head]
            lines += [r"\endhead", r"\hline", r"\endfoot", *rows, r"\end{longtable}"]
        return "\n".join(lines)


def format_csv(rows: Iterable[Iterable[Any]]) -> str:
    """Format `rows` as CSV. A string that a spreadsheet would evaluate is prefixed with an apostrophe."""
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows(map(_escape_csv_cell, row) for row in rows)
    return buffer.getvalue().removesuffix("\n")


def _escape_csv_cell(value: Any) -> Any:
    if isinstance(value, str):
        text = escape_unprintable(value)
        return f"'{text}" if value.lstrip().startswith(SPREADSHEET_FORMULA_PREFIXES) else text
    if isinstance(value, bool | list | dict):
        return escape_unprintable(format_hyperparameter_value(value))
    return value


def _measure_display_width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)
