"""Proposals from Optuna's TPE sampler, as a pure function of the observations and a seed."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

from hpcval.engine.ranges import Range
from hpcval.engine.rows import Task
from hpcval.engine.search.random_search import RandomSearch
from hpcval.engine.search.space import PREPROCESS_PREFIX, SearchPoint, SearchSpace

if TYPE_CHECKING:
    import optuna

MAX_ASKS_PER_POINT = 5
"""In a discrete space the sampler repeats points, which are replaced by further proposals, then at random."""


def suggest_points(
    space: SearchSpace, task: Task, observations: Sequence[tuple[SearchPoint, float]], count: int, seed: int
) -> list[SearchPoint]:
    """Return `count` points of `space`, given points with their losses. A loss may be infinite."""
    import optuna

    with _silence_optuna():
        study = optuna.create_study(
            sampler=optuna.samplers.TPESampler(n_startup_trials=0, seed=seed, multivariate=True, group=True)
        )
        for point, loss in observations:
            study.add_trial(_build_finished_trial(space, point, loss))
        known_points, points = {repr(point) for point, _ in observations}, []
        for _ in range(count):
            for _ in range(MAX_ASKS_PER_POINT):
                point = space.sample_point(task, partial(_suggest_value, study.ask()))
                if repr(point.drop_paths()) not in known_points:
                    break
            else:
                sample = RandomSearch(len(known_points) + 1).propose_initial_points(space, task, seed)
                point = next(
                    (other for other in sample if repr(other.drop_paths()) not in known_points), point
                )
            known_points.add(repr(point.drop_paths()))
            points.append(point)
    return points


@contextmanager
def _silence_optuna() -> Iterator[None]:
    import optuna

    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
            yield
    finally:
        optuna.logging.set_verbosity(verbosity)


def _build_distribution(values: list[Any]) -> optuna.distributions.BaseDistribution | None:
    """Return the distribution of a range, or of an index into a list; None for a single value."""
    from optuna import distributions

    if isinstance(bounds := values[0], Range):
        if bounds.is_integer:
            return distributions.IntDistribution(int(bounds.low), int(bounds.high), log=bounds.is_log)
        return distributions.FloatDistribution(bounds.low, bounds.high, log=bounds.is_log)
    if len(values) == 1:
        return None
    if all(type(value) in (int, float) for value in values) and sorted(values) in (values, values[::-1]):
        return distributions.IntDistribution(0, len(values) - 1)
    return distributions.CategoricalDistribution(range(len(values)))


def _suggest_value(trial: optuna.Trial, name: str, values: list[Any]) -> Any:
    from optuna import distributions

    match _build_distribution(values):
        case distributions.FloatDistribution(low=low, high=high, log=log):
            number = trial.suggest_float(name, low, high, log=log)
        case distributions.IntDistribution(low=low, high=high, log=log):
            number = trial.suggest_int(name, low, high, log=log)
        case distributions.CategoricalDistribution():
            number = trial.suggest_categorical(name, range(len(values)))
        case _:
            number = 0
    return values[0].round_value(number) if isinstance(values[0], Range) else values[int(number)]


def _build_finished_trial(space: SearchSpace, point: SearchPoint, loss: float) -> optuna.trial.FrozenTrial:
    import optuna

    params, distributions = {}, {}
    grids = (("", space.model, point.params), (PREPROCESS_PREFIX, space.preprocess, point.preprocess))
    for prefix, grid, point_values in grids:
        for name, values in grid.specified_values.items():
            if name in point_values and (distribution := _build_distribution(values)):
                value, distributions[prefix + name] = point_values[name], distribution
                params[prefix + name] = value if isinstance(values[0], Range) else values.index(value)
    return optuna.trial.create_trial(params=params, distributions=distributions, value=loss)
