"""The output of `hpcval results` in each format."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from hpcval.batch.analysis.chart import to_optional_floats
from hpcval.batch.analysis.fold_aggregation import aggregate_fit_statistics
from hpcval.batch.analysis.heat_map import build_heat_map
from hpcval.batch.analysis.ranking import find_top_candidates
from hpcval.batch.analysis.selection import SelectionSummary, summarize_selection
from hpcval.batch.output.candidate_table import (
    SELECTED_MARKER,
    TIED_MARKER,
    assign_markers,
    build_candidate_table,
    build_heat_map_table,
    format_heat_map_title,
    format_marker_legend,
    get_dropped_after,
)
from hpcval.batch.output.escaping import escape_unprintable
from hpcval.batch.output.plain_text import print_blocks, wrap_paragraph
from hpcval.batch.output.results_json import serialize_results
from hpcval.batch.output.selection_text import describe_outcome, format_run_heading
from hpcval.batch.output.text_table import format_csv
from hpcval.batch.results.run_results import Results

MAX_UNTRUNCATED_ROWS = 120
TRUNCATED_ROW_COUNT = 25
MAX_HEAT_MAP_VALUES = 13


def print_results(results: Results, show_all: bool = False) -> None:
    print_blocks(format_results(results, show_all))


def format_results(results: Results, show_all: bool = False) -> str:
    """Format the candidate table, heat map, selection and diagnostics for the terminal.

    A table of more than `MAX_UNTRUNCATED_ROWS` candidates is truncated to the best, unless `show_all`.
    """
    summary, candidate_count = summarize_selection(results), len(results.plan.candidates)
    is_truncated = not show_all and candidate_count > MAX_UNTRUNCATED_ROWS
    indices = find_top_candidates(results, TRUNCATED_ROW_COUNT) if is_truncated else range(candidate_count)
    table = build_candidate_table(results, summary, indices, compact=True)
    table_lines = [table.to_text(), format_marker_legend([row[0] for row in table.rows])]
    if is_truncated:
        table_lines.append(
            f"These are the best of {candidate_count:,} candidates; `hpcval results --all` lists every one."
        )
    blocks = [
        format_heading(results),
        "\n".join(filter(None, table_lines)),
        _format_heat_map(summary) if summary else "",
        format_decision(results, summary),
    ]
    return "\n\n".join(filter(None, blocks))


def format_heading(results: Results) -> str:
    notes = (wrap_paragraph(note, "Note: ") for note in results.plan.notes)
    return "\n".join([wrap_paragraph(format_run_heading(results)), *notes])


def format_decision(results: Results, summary: SelectionSummary | None) -> str:
    """Format the sentences on the selection, followed by the diagnostics."""
    blocks = [
        "\n".join(map(wrap_paragraph, describe_outcome(results, summary))),
        "\n".join(_iter_diagnostic_lines(summary)) if summary else "",
    ]
    return "\n\n".join(filter(None, blocks))


def _format_heat_map(summary: SelectionSummary) -> str:
    results = summary.results
    heat_map = build_heat_map(results, summary.selected_index, max_value_count=MAX_HEAT_MAP_VALUES)
    if heat_map is None:
        return ""
    title = escape_unprintable(format_heat_map_title(heat_map, results.plan.metric))
    return f"{title}:\n{build_heat_map_table(results, summary, heat_map).to_text()}"


def _iter_diagnostic_lines(summary: SelectionSummary) -> Iterator[str]:
    for diagnostic in summary.diagnostics:
        yield wrap_paragraph(diagnostic.message, "- ")
        yield from (f"      {escape_unprintable(change.toml_line)}" for change in diagnostic.changes)


def _format_results_json(results: Results) -> str:
    return json.dumps(serialize_results(results), allow_nan=False)


def list_result_columns(results: Results) -> list[tuple[str, list[Any]]]:
    """Return the title and the values of each column of the table of all candidates."""
    plan, table = results.plan, results.table
    points = [candidate.settings for candidate in plan.candidates]
    markers = assign_markers(results, summarize_selection(results))
    names = list(dict.fromkeys(name for point in points for name in point))
    # Not a dict, because a hyperparameter can have the name of a fixed column.
    return [
        ("family", [candidate.family_name for candidate in plan.candidates]),
        *((name, [point.get(name) for point in points]) for name in names),
        ("judged_by", [plan.metric.name] * len(points)),
        ("train", to_optional_floats(table.train)),
        ("validation", to_optional_floats(table.validation)),
        ("se", to_optional_floats(table.se)),
        *((name, to_optional_floats(values)) for name, values in aggregate_fit_statistics(results).items()),
        ("converged", table.converged.tolist()),
        ("folds_done", table.evaluation_mask.sum(axis=1).tolist()),
        ("dropped_after", [fold_count or None for fold_count in get_dropped_after(results).tolist()]),
        ("selected", [marker == SELECTED_MARKER for marker in markers]),
        ("tied", [marker == TIED_MARKER for marker in markers]),
        ("label", [candidate.label for candidate in plan.candidates]),
    ]


def _format_results_csv(results: Results) -> str:
    columns = list_result_columns(results)
    header = [title for title, _ in columns]
    return format_csv([header, *zip(*(values for _, values in columns), strict=True)])


def _format_results_markup(output_format: str, results: Results) -> str:
    summary = summarize_selection(results)
    table = build_candidate_table(results, summary, range(len(results.plan.candidates)), compact=True)
    notes = [
        format_marker_legend([row[0] for row in table.rows]),
        f"Run {format_run_heading(results)}",
        *results.plan.notes,
        *describe_outcome(results, summary),
    ]
    for diagnostic in summary.diagnostics if summary else ():
        toml_lines = "; ".join(change.toml_line for change in diagnostic.changes)
        notes.append(f"{diagnostic.message} {toml_lines}".strip())
    return table.render(output_format, [note for note in notes if note])


RESULT_FORMATTERS: dict[str, Callable[[Results], str]] = {
    "table": partial(format_results, show_all=True),
    "json": _format_results_json,
    "csv": _format_results_csv,
    "markdown": partial(_format_results_markup, "markdown"),
    "latex": partial(_format_results_markup, "latex"),
}
"""The formatter for each value of `--format`. Each lists every candidate."""
