"""Search spaces: the hyperparameter values that a search may combine."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

from hpcval.engine.family import Family
from hpcval.engine.ranges import DefaultSearchSpace, Range
from hpcval.engine.rows import Task
from hpcval.engine.settings import Params, Setting

MIN_PATH_LENGTH = 12
MAX_PATH_LENGTH = 25
PREPROCESS_PREFIX = "preprocess."
"""Keeps a preprocessing setting apart from a wrapped estimator's parameter of the same name."""

type ValueSampler = Callable[[str, list[Any]], Any]
"""Maps a hyperparameter's name and its values, or `[Range]`, to one value."""


@dataclass(frozen=True)
class ValuePath:
    """Values of one hyperparameter that share computation. A search treats them as a single value."""

    values: tuple[Any, ...]

    @classmethod
    def from_values(cls, values: list[Any]) -> ValuePath:
        """Take a range in steps of about a factor of 2, and thin a long list evenly."""
        if isinstance(bounds := values[0], Range):
            count = math.ceil(math.log2(bounds.high / bounds.low)) + 1 if bounds.is_log else 0
            values = bounds.list_spaced_values(min(max(count, MIN_PATH_LENGTH), MAX_PATH_LENGTH))
        if len(values) > MAX_PATH_LENGTH:
            step = (len(values) - 1) / (MAX_PATH_LENGTH - 1)
            values = [values[round(index * step)] for index in range(MAX_PATH_LENGTH)]
        return cls(tuple(values))


class SearchPoint(NamedTuple):
    """One value for each hyperparameter of the model and of the preprocessing."""

    params: Params
    preprocess: Params

    def expand_paths(self) -> Iterator[SearchPoint]:
        """Yield a point for each combination of the values of every `ValuePath` in `params`."""
        axes = (value.values if isinstance(value, ValuePath) else [value] for value in self.params.values())
        for values in product(*axes):
            yield SearchPoint(dict(zip(self.params, values, strict=True)), self.preprocess)

    def drop_paths(self) -> SearchPoint:
        params = {name: value for name, value in self.params.items() if not isinstance(value, ValuePath)}
        return SearchPoint(params, self.preprocess)


@dataclass(frozen=True)
class ParameterGrid:
    """Declared settings, and the values that the run file specifies for some of them."""

    settings: Sequence[Setting]
    specified_values: dict[str, list[Any]]
    """A `Range` or a `ValuePath` is the only item of its list."""

    @property
    def size(self) -> int:
        """An upper bound on the number of combinations, not counting `ranges`; conditions can lower it."""
        return math.prod(len(values) for values in self.specified_values.values())

    @property
    def ranges(self) -> dict[str, Range]:
        return {
            name: value for name, (value, *_) in self.specified_values.items() if isinstance(value, Range)
        }

    def iter_combinations(self, task: Task, sample_value: ValueSampler | None = None) -> Iterator[Params]:
        """Yield every combination, or the one that `sample_value` gives, without inapplicable settings.

        Without `sample_value`, a range contributes `Range.grid_size` values, or else the default.
        """

        def select_values(setting: Setting) -> list[Any]:
            values = self.specified_values.get(setting.name, [setting.default])
            if sample_value:
                return [sample_value(setting.name, values)]
            if isinstance(bounds := values[0], Range):
                return bounds.list_spaced_values(bounds.grid_size) if bounds.grid_size else [setting.default]
            return values

        def extend(params: Params, remaining: Sequence[Setting]) -> Iterator[Params]:
            for index, setting in enumerate(remaining):
                if setting.only and not setting.is_applicable(params | {"task": task}):
                    continue
                values = select_values(setting)
                if len(values) > 1:
                    for value in values:
                        yield from extend(params | {setting.name: value}, remaining[index + 1 :])
                    return
                if values[0] is not None:
                    params[setting.name] = values[0]
            yield params

        return extend({}, self.settings)


@dataclass(frozen=True)
class SearchSpace:
    """One [[model]] table, with the preprocessing grid that applies to it."""

    family: Family
    model: ParameterGrid
    preprocess: ParameterGrid
    model_index: int = 0
    label: str = ""
    """Empty if the table gives none."""
    is_tuned: bool = False
    """Whether the table sets `tune`, so that the planner applies `add_default_space`."""
    path_names: tuple[str, ...] = ()
    """The hyperparameters whose values share computation."""

    @property
    def size(self) -> int:
        return self.model.size * self.preprocess.size

    @property
    def has_ranges(self) -> bool:
        return bool(self.model.ranges or self.preprocess.ranges)

    @cached_property
    def varied_flag_names(self) -> list[str]:
        """The model's hyperparameters that the table gives as both false and true."""
        return [
            name
            for name, values in self.model.specified_values.items()
            if all(any(value is flag for value in values) for flag in (False, True))
        ]

    def list_points(self, task: Task) -> list[SearchPoint]:
        return [
            SearchPoint(params, preprocess)
            for preprocess in self.preprocess.iter_combinations(task)
            for params in self.model.iter_combinations(task)
        ]

    def sample_point(self, task: Task, sample_value: ValueSampler) -> SearchPoint:
        """Call `sample_value` for each applicable setting, in order of declaration."""

        def sample_preprocess_value(name: str, values: list[Any]) -> Any:
            return sample_value(PREPROCESS_PREFIX + name, values)

        return SearchPoint(
            next(self.model.iter_combinations(task, sample_value)),
            next(self.preprocess.iter_combinations(task, sample_preprocess_value)),
        )

    def add_default_space(self, defaults: DefaultSearchSpace) -> SearchSpace:
        """Return a copy in which the hyperparameters that are not specified take `defaults`."""
        added_values = {
            name: values if isinstance(values, list) else [values]
            for name, values in defaults.items()
            if name not in self.model.specified_values
        }
        return self._update_model_values(added_values).merge_paths(added_values)

    def merge_paths(self, names: Collection[str]) -> SearchSpace:
        """Return a copy in which each of `names` whose values share computation is one `ValuePath`."""
        paths = {
            name: [ValuePath.from_values(values)]
            for name, values in self.model.specified_values.items()
            if name in names and name in self.path_names and not isinstance(values[0], ValuePath)
        }
        return self._update_model_values(paths)

    def _update_model_values(self, values: dict[str, list[Any]]) -> SearchSpace:
        return replace(self, model=replace(self.model, specified_values=self.model.specified_values | values))
