"""Heat map data: the validation score over two hyperparameters."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from hpcval.batch.analysis.formatting import choose_value_formatter
from hpcval.batch.analysis.hyperparameters import (
    collect_distinct_values,
    find_plottable_hyperparameters,
    get_model_grid_points,
)
from hpcval.batch.analysis.ranking import sort_worst_first
from hpcval.batch.results.run_results import Results
from hpcval.engine.rows import Array
from hpcval.engine.settings import Params

MIN_CELLS_PER_VALUE = 1.5
"""With fewer filled cells for each value of its longer axis, a heat map is little more than a diagonal."""


@dataclass(frozen=True, eq=False)
class HeatMap:
    title: str
    row_hyperparameter: str
    column_hyperparameter: str
    row_labels: list[str]
    column_labels: list[str]
    candidate_indices: Array
    """Shape `(row_count, column_count)`: the best candidate with each pair of values, or -1 if none."""
    scores: Array
    """Shape `(row_count, column_count)`: those candidates' validation scores, or NaN."""


def build_heat_map(
    results: Results, candidate_index: int, names: Sequence[str] = (), max_value_count: int = 40
) -> HeatMap | None:
    """Build the heat map of the candidate's model, or return None if it has no two hyperparameters to show.

    `names` gives the row and column hyperparameters; the default is `choose_heat_map_axes`. Each axis is
    limited to `max_value_count` values, centred on the candidate's.
    """
    plan = results.plan
    varying_names = find_plottable_hyperparameters(results, candidate_index)
    points = get_model_grid_points(plan, candidate_index)
    if not (names := names or choose_heat_map_axes(points, varying_names)):
        return None
    points = _filter_points(points, names)
    axes = [
        _slice_window(
            collect_distinct_values(points.values(), name), points[candidate_index].get(name), max_value_count
        )
        for name in names
    ]
    row_indices, column_indices = ({repr(value): index for index, value in enumerate(axis)} for axis in axes)
    candidate_indices = np.full((len(row_indices), len(column_indices)), -1)
    # Later assignments overwrite earlier ones, so each cell ends with its best candidate, or with this one.
    for index in [*sort_worst_first(results, points), candidate_index]:
        row_key, column_key = (repr(points[index].get(name)) for name in names)
        if row_key in row_indices and column_key in column_indices:
            candidate_indices[row_indices[row_key], column_indices[column_key]] = index
    label = plan.candidates[candidate_index].label
    title = f"Validation {plan.metric.title} of {label} by {names[0]} and {names[1]}"
    if other_names := [name for name in varying_names if name not in names]:
        title += f", at the best {', '.join(other_names)}"
    row_labels, column_labels = (list(map(choose_value_formatter(axis), axis)) for axis in axes)
    scores = np.where(candidate_indices < 0, np.nan, results.table.validation[candidate_indices])
    return HeatMap(title, names[0], names[1], row_labels, column_labels, candidate_indices, scores)


def choose_heat_map_axes(points: dict[int, Params], varying_names: Sequence[str]) -> tuple[str, ...]:
    """Return the first two of `varying_names` that `points` cross, or an empty tuple.

    Two values sampled from continuous ranges are not crossed, nor is a penalty with its own path of lambdas.
    """
    for names in combinations(varying_names, 2):
        cells = {
            tuple(repr(point[name]) for name in names) for point in _filter_points(points, names).values()
        }
        row_count, column_count = (len(set(axis)) for axis in zip(*cells, strict=True))
        if len(cells) >= MIN_CELLS_PER_VALUE * max(row_count, column_count):
            return names
    return ()


def _filter_points(points: dict[int, Params], names: Sequence[str]) -> dict[int, Params]:
    """Return the points that have every hyperparameter in `names`."""
    return {index: point for index, point in points.items() if all(name in point for name in names)}


def _slice_window(values: list[Any], center_value: Any, size: int) -> list[Any]:
    center_index = values.index(center_value) if center_value in values else 0
    start = max(0, min(center_index - size // 2, len(values) - size))
    return values[start : start + size]
