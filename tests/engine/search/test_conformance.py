"""The contract of `SearchStrategy`, checked for every strategy."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from hpcval.engine.families.registry import get_family
from hpcval.engine.search.grid_search import GridSearch
from hpcval.engine.search.racing import RacingSearch
from hpcval.engine.search.random_search import RandomSearch
from hpcval.engine.search.space import ParameterGrid, SearchSpace
from tests.engine.search.histories import make_history

STRATEGIES = [
    GridSearch(),
    RandomSearch(5),
    RandomSearch(1000),
    RacingSearch(GridSearch()),
    RacingSearch(RandomSearch(5)),
]
STRATEGY_IDS = ["grid", "random", "random-exhaustive", "racing-grid", "racing-random"]
NOISE_LEVELS = [1, 1, 1.1, 1.2, 3]

pytestmark = pytest.mark.parametrize("strategy", STRATEGIES, ids=STRATEGY_IDS)


@pytest.fixture
def space():
    """A conditional space: gamma does not apply to the linear kernel."""
    family = get_family("svm")
    values = {"kernel": ["linear", "rbf"], "C": [1.0, 2.0, 4.0, 8.0], "gamma": [0.5, 1.0, 2.0]}
    return SearchSpace(family, ParameterGrid(family.settings, values), ParameterGrid((), {}))


def test_same_arguments_give_the_same_points(strategy, space):
    points = strategy.propose_initial_points(space, "classification", 0)
    strategy.propose_initial_points(space, "classification", 1)
    assert strategy.propose_initial_points(space, "classification", 0) == points


@pytest.mark.parametrize("seed", range(3))
def test_points_are_distinct_members_of_the_space_and_bounded_by_count_points(strategy, space, seed):
    points = strategy.propose_initial_points(space, "classification", seed)
    assert 0 < len(points) <= strategy.count_points(space)
    assert len(set(map(repr, points))) == len(points)
    all_points = space.list_points("classification")
    assert all(point in all_points for point in points)


def test_next_points_require_adds_candidates(strategy, space):
    assert strategy.adds_candidates or not strategy.propose_next_points(space, make_history(NOISE_LEVELS), 0)


def test_replay_ignores_stored_evaluations_that_it_did_not_request(strategy):
    """A search from an empty store ends in the same state as one whose store other runs have filled."""
    history = make_history(NOISE_LEVELS)
    predictions = history.predictions
    predictions.done_mask[:] = False
    while ((expected := strategy.replay(history)).requested_mask & ~predictions.done_mask).any():
        predictions.done_mask[expected.requested_mask] = True
    assert strategy.is_adaptive or expected.requested_mask.all()

    # Perfect predictions would change the outcome if the strategy read them.
    unrequested_mask = ~expected.requested_mask[:, predictions.splits.prediction_fold_indices]
    y_true = history.rows.y[predictions.splits.prediction_indices]
    np.copyto(predictions.values, y_true, where=unrequested_mask)
    predictions.done_mask[:] = True
    actual = strategy.replay(history)
    assert_array_equal(actual.requested_mask, expected.requested_mask)
    assert_array_equal(actual.dropped_after, expected.dropped_after)
