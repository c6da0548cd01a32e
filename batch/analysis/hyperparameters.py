"""Queries on the hyperparameters of a plan's candidates: which ones vary, and over which values."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from hpcval.batch.config.search_spaces import PREPROCESS_SETTINGS
from hpcval.batch.experiment.candidate import Candidate, find_varying_settings
from hpcval.batch.experiment.plan import Plan
from hpcval.batch.results.run_results import Results
from hpcval.engine.families.registry import get_family
from hpcval.engine.families.shared_settings import get_model_settings
from hpcval.engine.settings import Params


def is_number(value: Any) -> bool:
    """Return whether `value` is an int or a float; a bool is neither."""
    return type(value) in (int, float)


def is_power_of_two(number: float) -> bool:
    return math.frexp(number)[0] == 0.5


def is_geometric(values: Sequence[float]) -> bool:
    """Return whether ascending `values` are spaced much more evenly on a log axis, as 1, 2, 5, 10 are."""
    if len(values) < 3 or values[0] <= 0:
        return False
    steps, log_steps = np.diff(values), np.diff(np.log(values))
    return bool(2 * log_steps.std() / log_steps.mean() < steps.std() / steps.mean())


def find_distinguishing_hyperparameters(candidates: Sequence[Candidate]) -> dict[str, list[str]]:
    """Map each label to the hyperparameters that distinguish its candidates.

    A hyperparameter that has its default value in every candidate that has it is omitted.
    """
    names_by_label = {}
    for label, names in find_varying_settings(candidates).items():
        members = [candidate for candidate in candidates if candidate.label == label]
        declarations = (*get_model_settings(get_family(members[0].family_name)), *PREPROCESS_SETTINGS)
        defaults = {setting.name: setting.default for setting in declarations}
        points = [candidate.settings for candidate in members]
        names_by_label[label] = [
            name
            for name in names
            if any(name in point and point[name] != defaults.get(name) for point in points)
        ]
    return names_by_label


def find_plottable_hyperparameters(results: Results, candidate_index: int) -> list[str]:
    """Return the candidate's hyperparameters that vary under its label, by descending value count."""
    candidates = results.plan.candidates
    candidate, points = candidates[candidate_index], get_model_grid_points(results.plan, candidate_index)
    varying_names = find_varying_settings([candidates[index] for index in points])[candidate.label]
    value_counts = {
        name: len(collect_distinct_values(points.values(), name))
        for name in varying_names
        if name in candidate.settings
    }
    names = [name for name, value_count in value_counts.items() if value_count > 1]
    return sorted(names, key=lambda name: -value_counts[name])


def find_candidates_along_axis(plan: Plan, candidate_index: int, name: str) -> list[int]:
    """Return the indices of the candidates that have hyperparameter `name` and match this one otherwise."""
    fixed_values = plan.candidates[candidate_index].settings | {name: None}
    return [
        index
        for index, point in get_model_grid_points(plan, candidate_index).items()
        if name in point and point | {name: None} == fixed_values
    ]


def get_model_grid_points(plan: Plan, candidate_index: int) -> dict[int, Params]:
    """Map the index of each candidate with this candidate's label to its hyperparameter values."""
    label = plan.candidates[candidate_index].label
    return {
        index: candidate.settings
        for index, candidate in enumerate(plan.candidates)
        if candidate.label == label
    }


def collect_distinct_values(points: Iterable[Params], name: str) -> list[Any]:
    """Return the distinct values of `name`: numbers ascending, then the others in order of appearance."""
    values = {repr(point[name]): point[name] for point in points if name in point}.values()
    return sorted(values, key=lambda value: value if is_number(value) else math.inf)
