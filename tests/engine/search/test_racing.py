"""The rounds of a race, and which candidates they drop."""

from hpcval.engine.search.grid_search import GridSearch
from hpcval.engine.search.racing import RacingSearch
from tests.engine.search.histories import make_history

RACING = RacingSearch(GridSearch())


def test_inferior_candidate_is_dropped_and_its_later_folds_are_ignored():
    state = RACING.replay(make_history([1, 1, 1, 3]))
    assert state.dropped_after.tolist() == [0, 0, 0, 3]
    assert state.requested_mask.sum(axis=1).tolist() == [10, 10, 10, 3]


def test_no_candidate_is_dropped_before_the_round_is_complete():
    history = make_history([1, 1, 1, 3])
    history.predictions.done_mask[0, 2] = False
    state = RACING.replay(history)
    assert not state.dropped_after.any()
    assert state.requested_mask.sum(axis=1).tolist() == [3, 3, 3, 3]


def test_unconverged_candidate_is_dropped_despite_the_best_score():
    history = make_history([1, 1, 0.5])
    history.predictions.converged[2, 0] = False
    assert RACING.replay(history).dropped_after.tolist() == [0, 0, 3]
