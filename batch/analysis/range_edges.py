"""Wider continuous ranges and default search spaces, where a candidate at an edge suggests them.

With many hyperparameters, some value usually lies near an edge by chance. An edge therefore counts only if
the candidates away from it score worse.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from hpcval.batch.analysis.grid_refinement import GridChange, get_upper_bound, propose_wider_grid
from hpcval.batch.analysis.hyperparameters import is_number
from hpcval.batch.config.value_ranges import expand_values
from hpcval.batch.planner.point_resolver import PointResolver
from hpcval.batch.planner.pretrained import PretrainedModels
from hpcval.batch.results.run_results import Results
from hpcval.engine.errors import InputError
from hpcval.engine.ranges import Range
from hpcval.engine.search.space import ValuePath
from hpcval.engine.settings import Setting

EDGE_FRACTION = 0.05
"""A value within this fraction of a range's width from a bound is at its edge."""
OUTER_FRACTION = 0.25
"""The part of a range that is not away from the edge, and by which a range is widened."""
MIN_GAIN_STANDARD_ERRORS = 0.5


def propose_wider_space(results: Results, candidate_index: int) -> list[GridChange]:
    """Extend the grid axes, the ranges and the defaults of `tune` at whose edge the candidate lies."""
    return [*propose_wider_grid(results.plan, candidate_index), *_iter_wider_ranges(results, candidate_index)]


def _iter_wider_ranges(results: Results, candidate_index: int) -> Iterator[GridChange]:
    plan, candidate = results.plan, results.plan.candidates[candidate_index]
    space = resolved_space = plan.run.search_spaces[candidate.model_indices[0]]
    if space.is_tuned:
        pretrained = PretrainedModels(plan.run, plan.dataset, plan.non_test_indices, plan.test_split)
        resolver = PointResolver(plan.run, space, plan.training_data, plan.dataset.schema, pretrained)
        resolved_space = resolver.resolve_space()
    grids = (((), space.model, resolved_space.model), (("preprocess",), space.preprocess, space.preprocess))
    for table_key, grid, resolved_grid in grids:
        for setting in grid.settings:
            name, values = setting.name, resolved_grid.specified_values.get(setting.name)
            is_explicit_grid = name in grid.specified_values and name not in grid.ranges
            if not values or is_explicit_grid or not is_number(candidate.settings.get(name)):
                continue
            bounds = _get_bounds(values[0])
            if bounds is None or (end := _find_promising_end(results, candidate_index, name, bounds)) is None:
                continue
            upper_bound = get_upper_bound(plan, candidate, name)
            if (new_bound := _extend_bound(setting, bounds, end, upper_bound)) is not None:
                is_grid = plan.run.config.search.method == "grid"
                toml_value = _format_wider_values(values[0], new_bound, is_grid)
                yield GridChange(("model", space.model_index, *table_key, name), toml_value)


def _get_bounds(values: object) -> Range | None:
    """Return a range as it is, and a default path as the log-uniform range that it spans."""
    if isinstance(values, ValuePath) and len(values.values) > 1 and all(map(is_number, values.values)):
        low, high = min(values.values), max(values.values)
        return Range(low, high, is_log=low > 0, is_integer=isinstance(low, int))
    return values if isinstance(values, Range) else None


def _find_promising_end(results: Results, candidate_index: int, name: str, bounds: Range) -> int | None:
    """Return 0 or 1 if the candidate is at the low or high end, and those away from it are worse."""
    plan, table, scale = results.plan, results.table, math.log if bounds.is_log else float

    def get_position(index: int) -> float:
        value = plan.candidates[index].settings[name]
        return (scale(value) - scale(bounds.low)) / (scale(bounds.high) - scale(bounds.low))

    end = int(get_position(candidate_index) > 0.5)
    if abs(get_position(candidate_index) - end) > EDGE_FRACTION:
        return None
    interior_indices = [
        index
        for index in plan.candidate_indices_by_model[plan.candidates[candidate_index].model_indices[0]]
        if is_number(plan.candidates[index].settings.get(name))
        and abs(get_position(index) - end) > OUTER_FRACTION
    ]
    losses = plan.metric.to_loss(table.validation - table.validation[candidate_index])
    close_mask = table.eligible_mask & ~(losses > MIN_GAIN_STANDARD_ERRORS * table.se[candidate_index])
    return end if interior_indices and not close_mask[interior_indices].any() else None


def _extend_bound(setting: Setting, bounds: Range, end: int, upper_bound: float) -> float | None:
    """Return a valid value beyond the bound at `end`; None if the hyperparameter has none."""
    old_bound = bounds.high if end else bounds.low
    for fraction in (OUTER_FRACTION, OUTER_FRACTION / 4):
        step = fraction if end else -fraction
        if bounds.is_log:
            number = old_bound * (bounds.high / bounds.low) ** step
        else:
            number = old_bound + (bounds.high - bounds.low) * step
        number = (math.ceil if end else math.floor)(number) if bounds.is_integer else float(f"{number:.3g}")
        # Zero may have a meaning of its own, and a wrapped estimator's bounds are unknown.
        if number <= upper_bound and (number > 0 or bounds.low < 0):
            with suppress(InputError):
                expand_values(setting, number)
                return number
    return None


def _format_wider_values(values: Range | ValuePath, new_bound: float, is_grid: bool) -> Any:
    """Return the run-file value that covers `values` and `new_bound`."""
    if isinstance(values, ValuePath):
        return sorted([*values.values, new_bound])
    if is_grid:
        return sorted([*values.list_spaced_values(max(2, values.grid_size)), new_bound])
    bounds = [min(values.low, new_bound), max(values.high, new_bound)]
    numbers = bounds if values.is_integer else [float(f"{bound:.6g}") for bound in bounds]
    return {"log_uniform" if values.is_log else "uniform": numbers}
