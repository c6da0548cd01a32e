"""The screen that `hpcval batch` ends with."""

from hpcval.batch.analysis.formatting import format_score
from hpcval.batch.analysis.ranking import find_best_per_table, rank_candidates
from hpcval.batch.analysis.selection import SelectionSummary, summarize_selection
from hpcval.batch.output.candidate_table import assign_markers, format_marker_legend
from hpcval.batch.output.plain_text import wrap_paragraph
from hpcval.batch.output.terminal.results import format_decision, format_heading, format_results
from hpcval.batch.output.text_table import TextTable
from hpcval.batch.results.run_results import Results

TOP_CANDIDATE_COUNT = 5
MAX_FULL_TABLE_ROWS = 12
"""A run with no more candidates prints the output of `hpcval results`."""


def format_batch_summary(results: Results) -> str:
    """Format the best candidate of each [[model]], the best few overall, and the decision."""
    plan = results.plan
    if len(plan.candidates) <= MAX_FULL_TABLE_ROWS or (summary := summarize_selection(results)) is None:
        return format_results(results)
    top_indices = rank_candidates(results)[:TOP_CANDIDATE_COUNT]
    if summary.selected_index not in top_indices:
        top_indices[-1] = summary.selected_index
    sections = {"The best overall:": [(index, plan.candidates[index].label) for index in top_indices]}
    if len(plan.model_labels) > 1:
        best_rows = list(zip(find_best_per_table(results), plan.model_labels, strict=True))
        sections = {"The best candidate of each model:": best_rows} | sections
    markers = assign_markers(results, summary)
    blocks = [
        f"{title}\n{_build_table(summary, markers, rows).to_text()}" for title, rows in sections.items()
    ]
    legend = format_marker_legend([markers[index] for rows in sections.values() for index, _ in rows])
    hint = wrap_paragraph(f"`hpcval results --all` lists all {len(plan.candidates):,} candidates.")
    blocks[-1] += f"\n{legend}\n{hint}"
    return "\n\n".join([format_heading(results), *blocks, format_decision(results, summary)])


def _build_table(summary: SelectionSummary, markers: list[str], rows: list[tuple[int, str]]) -> TextTable:
    """`rows` holds the index and the label of each candidate."""
    table, metric = summary.results.table, summary.results.plan.metric
    cells = [
        [
            markers[index],
            label,
            format_score(metric, table.validation[index]),
            format_score(metric, table.se[index]),
            summary.format_hyperparameters(index),
        ]
        for index, label in rows
    ]
    return TextTable(["", "model", f"validation {metric.title}", "SE", "hyperparameters"], cells, [0, 1, 4])
