"""The table of candidates and their scores, and the heat map as a table."""

from collections.abc import Iterator, Sequence

import numpy as np

from hpcval.batch.analysis.fold_aggregation import aggregate_fit_statistics
from hpcval.batch.analysis.formatting import PERCENT_METRICS, choose_value_formatter, format_score
from hpcval.batch.analysis.heat_map import HeatMap
from hpcval.batch.analysis.hyperparameters import find_distinguishing_hyperparameters
from hpcval.batch.analysis.selection import SelectionSummary
from hpcval.batch.output.text_table import TextTable
from hpcval.batch.results.run_results import Results
from hpcval.engine.rows import Array
from hpcval.engine.scoring.metric import Metric
from hpcval.engine.scoring.metrics import DEFAULT_METRIC
from hpcval.engine.text import format_count

SELECTED_MARKER = "*"
TIED_MARKER = "~"
INELIGIBLE_MARKER = "!"
_MARKER_LABELS = {
    SELECTED_MARKER: "selected model",
    TIED_MARKER: "not significantly different",
    INELIGIBLE_MARKER: "not eligible",
}
_LEFT_ALIGNED_TITLES = ("", "family", "model", "hyperparameters", "note")

type _Column = tuple[str, list[str]]
"""A title and one cell per row."""


def get_dropped_after(results: Results) -> Array:
    """Return the fold count after which racing dropped each candidate, or 0; shape `(candidate_count,)`."""
    return results.search_state.dropped_after


def assign_markers(results: Results, summary: SelectionSummary | None) -> list[str]:
    """Return each candidate's marker, or a space if it has none."""
    markers = np.where(results.table.converged & (get_dropped_after(results) == 0), " ", INELIGIBLE_MARKER)
    if summary:
        markers[summary.paired_result.nonsignificant_indices] = TIED_MARKER
        markers[summary.selected_index] = SELECTED_MARKER
    return [str(marker) for marker in markers]


def format_marker_legend(markers: Sequence[str]) -> str:
    """Return the legend of the markers that occur in `markers`."""
    return "   ".join(f"{marker} {label}" for marker, label in _MARKER_LABELS.items() if marker in markers)


def build_candidate_table(
    results: Results,
    summary: SelectionSummary | None,
    candidate_indices: Sequence[int],
    compact: bool = False,
) -> TextTable:
    """Build a table with one row per index and no empty columns.

    With `compact`, hyperparameters share one column if separate ones would be sparsely filled.
    """
    plan, table, metric = results.plan, results.table, results.plan.metric
    markers = assign_markers(results, summary)
    has_labels = any(candidate.label != candidate.family_name for candidate in plan.candidates)
    scores_by_title = {
        f"training {metric.title}": table.train,
        f"validation {metric.title}": table.validation,
        "SE": table.se,
    }
    columns = [
        ("", [markers[index] for index in candidate_indices]),
        ("model" if has_labels else "family", [plan.candidates[index].label for index in candidate_indices]),
        *_build_hyperparameter_columns(results, summary, candidate_indices, compact),
        *_build_fit_statistic_columns(results, candidate_indices),
        *(
            (title, [format_score(metric, scores[index]) for index in candidate_indices])
            for title, scores in scores_by_title.items()
        ),
        ("note", [_describe_candidate_status(results, index) for index in candidate_indices]),
    ]
    columns = [(title, cells) for title, cells in columns if any(cells)]
    header = [title for title, _ in columns]
    rows = list(zip(*(cells for _, cells in columns), strict=True))
    left_aligned_columns = [index for index, title in enumerate(header) if title in _LEFT_ALIGNED_TITLES]
    return TextTable(header, rows, left_aligned_columns)


def build_heat_map_table(results: Results, summary: SelectionSummary | None, heat_map: HeatMap) -> TextTable:
    cells = format_heat_map_cells(heat_map, results.plan.metric, assign_markers(results, summary))
    corner = f"{heat_map.row_hyperparameter} \\ {heat_map.column_hyperparameter}"
    # The trailing space aligns each label with the scores, which end in a marker.
    header = [corner, *(f"{label} " for label in heat_map.column_labels)]
    rows = [[label, *row] for label, row in zip(heat_map.row_labels, cells, strict=True)]
    return TextTable(header, rows, left_aligned_columns=())


def format_heat_map_title(heat_map: HeatMap, metric: Metric) -> str:
    return f"{heat_map.title}, in %" if metric.name in PERCENT_METRICS else heat_map.title


def format_heat_map_cells(heat_map: HeatMap, metric: Metric, markers: Sequence[str]) -> list[list[str]]:
    """Return each cell's score, without "%", and its candidate's marker; "" if it has no candidate."""
    return [
        [
            format_score(metric, score).removesuffix("%") + markers[index] if index >= 0 else ""
            for index, score in zip(indices, scores, strict=True)
        ]
        for indices, scores in zip(heat_map.candidate_indices, heat_map.scores, strict=True)
    ]


def _describe_candidate_status(results: Results, candidate_index: int) -> str:
    """Return "" for a candidate that converged on all folds, and otherwise what is missing."""
    table = results.table
    completed_count, fold_count = (
        np.count_nonzero(table.evaluation_mask[candidate_index]),
        table.evaluation_mask.shape[1],
    )
    if candidate_index in results.failures:
        return "failed"
    notes = [] if table.converged[candidate_index] else ["not converged"]
    if dropped_after := get_dropped_after(results)[candidate_index]:
        notes.append(f"dropped after {format_count(int(dropped_after), 'fold')}")
    elif completed_count < fold_count:
        notes.append(f"{completed_count:,} of {fold_count:,} folds")
    return ", ".join(notes)


def _build_hyperparameter_columns(
    results: Results, summary: SelectionSummary | None, candidate_indices: Sequence[int], compact: bool
) -> list[_Column]:
    candidates = results.plan.candidates
    names_by_label = (
        summary.distinguishing_hyperparameters if summary else find_distinguishing_hyperparameters(candidates)
    )
    points = [candidate.settings for candidate in candidates]
    names = list(dict.fromkeys(name for label_names in names_by_label.values() for name in label_names))
    formatters = {name: choose_value_formatter(point.get(name) for point in points) for name in names}
    rows = [
        {name: formatters[name](points[index][name]) for name in names if name in points[index]}
        for index in candidate_indices
    ]
    if not compact or len(names) <= max(3, *map(len, names_by_label.values())):
        return [(name, [row.get(name, "") for row in rows]) for name in names]
    cells = []
    for index, row in zip(candidate_indices, rows, strict=True):
        row_names = names_by_label[candidates[index].label]
        cells.append(", ".join(f"{name} {row[name]}" for name in row_names if name in row))
    return [("hyperparameters", cells)]


def _build_fit_statistic_columns(results: Results, candidate_indices: Sequence[int]) -> Iterator[_Column]:
    statistics, indices = aggregate_fit_statistics(results), list(candidate_indices)
    if "out_of_bag" in statistics:
        metric = DEFAULT_METRIC[results.plan.metric.task]
        scores = statistics["out_of_bag"][indices]
        yield (
            f"out-of-bag {metric.title}",
            ["" if np.isnan(score) else format_score(metric, score) for score in scores],
        )
    if "best_epoch" in statistics:
        epochs = statistics["best_epoch"][indices]
        yield "best epoch", ["" if np.isnan(epoch) else f"{epoch:g}" for epoch in epochs]
