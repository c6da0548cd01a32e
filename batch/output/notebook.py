"""A run's results as an HTML fragment, for notebooks."""

from collections.abc import Sequence
from html import escape

from hpcval.batch.analysis.ranking import find_top_candidates
from hpcval.batch.analysis.selection import summarize_selection
from hpcval.batch.output.candidate_table import build_candidate_table, format_marker_legend
from hpcval.batch.output.selection_text import describe_outcome, format_run_heading
from hpcval.batch.results.run_results import Results

MAX_TABLE_ROWS = 15


def format_results_html(results: Results, notes: Sequence[str]) -> str:
    """Format the heading, `notes`, the best candidates, the selection and the diagnostics."""
    summary, candidate_count = summarize_selection(results), len(results.plan.candidates)
    is_truncated = candidate_count > MAX_TABLE_ROWS
    indices = find_top_candidates(results, MAX_TABLE_ROWS) if is_truncated else range(candidate_count)
    table = build_candidate_table(results, summary, indices, compact=True)

    def format_row(tag: str, cells: Sequence[str]) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"

    def format_paragraphs(*texts: str) -> str:
        return "".join(f"<p>{escape(text)}</p>" for text in texts if text)

    return "".join(
        [
            '<div class="tex2jax_ignore mathjax_ignore">',  # A dollar sign in a name is not mathematics.
            format_paragraphs(format_run_heading(results), *(f"Note: {note}" for note in notes)),
            f"<table><thead>{format_row('th', table.header)}</thead><tbody>",
            *(format_row("td", row) for row in table.rows),
            "</tbody></table>",
            format_paragraphs(
                format_marker_legend([row[0] for row in table.rows]),
                f"These are the best of {candidate_count:,} candidates." if is_truncated else "",
                *describe_outcome(results, summary),
                *(diagnostic.message for diagnostic in (summary.diagnostics if summary else ())),
            ),
            "</div>",
        ]
    )
