"""Wider and finer hyperparameter grids around a candidate.

Every proposed grid contains the current one, so stored evaluations are reused.
"""

import math
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from itertools import pairwise
from typing import Any

from hpcval.batch.analysis.hyperparameters import find_candidates_along_axis, is_number, is_power_of_two
from hpcval.batch.config.errors import ConfigKey
from hpcval.batch.config.value_ranges import expand_values
from hpcval.batch.experiment.candidate import Candidate
from hpcval.batch.experiment.plan import Plan
from hpcval.engine.errors import InputError
from hpcval.engine.search.space import ParameterGrid, SearchSpace
from hpcval.engine.settings import Params, Setting

EXTENSION_STEP_COUNT = 2
UNBOUNDED_VALUES = ("all", "none")
"""Hyperparameter values that are larger than any number."""


@dataclass(frozen=True)
class GridChange:
    key: ConfigKey
    """The key path in the run file, such as `("model", 0, "C")` or `("preprocess", "components")`."""
    value: Any

    @property
    def toml_line(self) -> str:
        from hpcval.batch.config.editor import format_toml_value

        return f"{self.key[-1]} = {format_toml_value(self.value)}"


@dataclass(frozen=True)
class _NumericAxis:
    """A hyperparameter that takes at least two numeric values in the grid."""

    key: ConfigKey
    setting: Setting
    toml_value: Any
    """As in the run file: a scalar, a list, or a range such as `{"log2": [start, stop, step]}`."""
    numbers: list[Any]
    """The distinct numeric values, ascending."""
    candidate_value: Any
    upper_bound: float

    @property
    def is_integer(self) -> bool:
        return all(isinstance(number, int) for number in self.numbers)

    @property
    def is_geometric(self) -> bool:
        if isinstance(self.toml_value, dict):
            return "linear" not in self.toml_value
        steps = {round(high - low, 12) for low, high in pairwise(self.numbers)}
        return len(steps) > 1 or 0 < 4 * self.numbers[0] <= self.numbers[1]

    def is_valid(self, toml_value: Any) -> bool:
        try:
            numbers = [value for value in expand_values(self.setting, toml_value) if is_number(value)]
        except InputError:
            return False
        # An external estimator's bounds are unknown, so a non-negative grid is only extended above zero.
        lower_bound = 0 if self.setting.kind == "any" and self.numbers[0] >= 0 else -math.inf
        return all(lower_bound < number <= self.upper_bound or number in self.numbers for number in numbers)

    def add_numbers(self, numbers: list[float]) -> GridChange | None:
        """Return the change that adds the new and valid `numbers`, rounded; None if there are none."""
        rounded = {self._round_number(number) for number in numbers}
        new_numbers = [number for number in rounded if number not in self.numbers and self.is_valid(number)]
        if not new_numbers:
            return None
        items = self.toml_value if isinstance(self.toml_value, list) else [self.toml_value]
        values = [value for item in items for value in self._expand_item(item)] + new_numbers
        non_numbers = [value for value in values if not is_number(value)]
        return GridChange(self.key, non_numbers + sorted(filter(is_number, values)))

    def _round_number(self, number: float) -> float:
        if self.is_integer:
            return round(number)
        return number if is_power_of_two(number) else float(f"{number:.3g}")

    def _expand_item(self, item: Any) -> list[Any]:
        """Expand a range to its values, unless they need over 6 digits: cache keys use the exact values."""
        values = expand_values(self.setting, [item])
        has_short_values = all(
            not is_number(value) or is_power_of_two(value) or value == float(f"{value:.6g}")
            for value in values
        )
        return values if has_short_values else [item]


def propose_wider_grid(plan: Plan, candidate_index: int) -> list[GridChange]:
    """Extend each numeric axis at whose edge the candidate lies, if the hyperparameter's bounds allow."""
    return [change for axis in _find_numeric_axes(plan, candidate_index) if (change := _widen_axis(axis))]


def propose_finer_grid(plan: Plan, candidate_index: int) -> list[GridChange]:
    """Add to each numeric axis the midpoints between the candidate's value and its neighbours."""
    return [change for axis in _find_numeric_axes(plan, candidate_index) if (change := _refine_axis(axis))]


def _widen_axis(axis: _NumericAxis) -> GridChange | None:
    edge, numbers = axis.candidate_value, axis.numbers
    if edge not in (numbers[0], numbers[-1]):
        return None
    if edge == numbers[-1] and any(
        value in UNBOUNDED_VALUES for value in expand_values(axis.setting, axis.toml_value)
    ):
        return None
    if isinstance(axis.toml_value, dict):
        for step_count in range(EXTENSION_STEP_COUNT, 0, -1):
            if axis.is_valid(extended_range := _extend_range(axis, step_count)):
                return GridChange(axis.key, extended_range)
        return None
    neighbor = numbers[1] if edge == numbers[0] else numbers[-2]
    steps = range(1, EXTENSION_STEP_COUNT + 1)
    if axis.is_geometric and edge * neighbor > 0:
        ratio = edge / neighbor
        if not axis.is_integer:
            ratio = max(ratio, 2) if ratio > 1 else min(ratio, 0.5)
        return axis.add_numbers([edge * ratio**step for step in steps])
    return axis.add_numbers([edge + (edge - neighbor) * step for step in steps])


def _extend_range(axis: _NumericAxis, step_count: int) -> dict[str, list[Any]]:
    ((scale, arguments),) = axis.toml_value.items()
    start, _, step = (Decimal(str(number)) for number in arguments)
    stop = start + (len(axis.numbers) - 1) * step
    is_at_start = (axis.candidate_value == axis.numbers[0]) == (step > 0)
    if is_at_start:
        start -= step_count * step
    else:
        stop += step_count * step
    number_type = type(arguments[0] + arguments[2])  # int only if start and step both are.
    return {scale: [number_type(start), number_type(stop), arguments[2]]}


def _refine_axis(axis: _NumericAxis) -> GridChange | None:
    value, index = axis.candidate_value, axis.numbers.index(axis.candidate_value)
    midpoints = []
    for neighbor in axis.numbers[max(0, index - 1) : index] + axis.numbers[index + 1 : index + 2]:
        if axis.is_geometric and min(value, neighbor) > 0:
            midpoints.append(math.sqrt(value * neighbor))
        else:
            midpoints.append((value + neighbor) / 2)
    return axis.add_numbers(midpoints)


def _find_numeric_axes(plan: Plan, candidate_index: int) -> Iterator[_NumericAxis]:
    candidate, document = plan.candidates[candidate_index], tomllib.loads(plan.run.text)
    point, grids = candidate.settings, plan.run.search_spaces
    grid_index = min(candidate.model_indices, key=lambda index: _compute_grid_distance(grids[index], point))
    grid, model_table = grids[grid_index], document["model"][grid_index]
    # In order of precedence: a model's `preprocess` table overrides the top-level one.
    toml_tables: list[tuple[ConfigKey, ParameterGrid, dict[str, Any]]] = [
        (("model", grid_index), grid.model, model_table),
        (("model", grid_index, "preprocess"), grid.preprocess, model_table.get("preprocess", {})),
        (("preprocess",), grid.preprocess, document.get("preprocess", {})),
    ]
    seen_names = set()
    for table_key, axes, toml_table in toml_tables:
        for setting in axes.settings:
            name, value = setting.name, point.get(setting.name)
            has_auto = "auto" in setting.choices and toml_table is model_table and not grid.is_tuned
            default = "auto" if has_auto else None
            toml_value = toml_table.get(name, default)
            if toml_value is None or name in seen_names or not is_number(value):
                continue
            seen_names.add(name)
            axis_values = expand_values(setting, toml_value)
            if "auto" in axis_values:
                indices = find_candidates_along_axis(plan, candidate_index, name)
                axis_values = [plan.candidates[index].settings[name] for index in indices]
            numbers = sorted(set(filter(is_number, axis_values)))
            if len(numbers) > 1 and value in numbers:
                upper_bound = get_upper_bound(plan, candidate, name)
                yield _NumericAxis((*table_key, name), setting, toml_value, numbers, value, upper_bound)


def get_upper_bound(plan: Plan, candidate: Candidate, name: str) -> float:
    """Return the bound that the data or the candidate's other hyperparameters impose on `name`."""
    point = candidate.settings
    if name == "components" and is_number(point.get("select")):
        return float(point["select"])
    if name in ("select", "components"):
        return float(plan.training_data.get_rows(candidate.preprocess).x.shape[1])
    return candidate.family.get_upper_bound(
        name, candidate.params, plan.inner_splits or plan.splits, plan.pretrained_models
    )


def _compute_grid_distance(grid: SearchSpace, point: Params) -> tuple[int, int]:
    """Return a sort key that is minimal for the grid that generated `point`."""
    explicit_values = grid.model.specified_values | grid.preprocess.specified_values
    default_values = {
        setting.name: [setting.default] for setting in grid.model.settings if setting.default is not None
    }
    mismatch_count = sum(
        point[name] not in values
        for name, values in (default_values | explicit_values).items()
        if name in point
    )
    missing_count = len(explicit_values.keys() - point.keys())
    return mismatch_count + missing_count, -len(explicit_values)
