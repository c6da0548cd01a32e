"""Shared fits, edge-case inputs and checkpoints of the mlp, tree, bagged and scikit-learn families."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import csr_array

from hpcval.engine.context import CancellationToken, Checkpoint, TaskContext, WorkerGroup
from hpcval.engine.errors import Cancelled
from hpcval.engine.families.common.bagging import BaggedFamily
from hpcval.engine.families.registry import get_family
from hpcval.engine.family import Family, ProblemSize
from hpcval.engine.splitting.folds import Fold

EARLY_STOPPING = {"early_stopping": True, "patience": 3}
CASES = {
    "mlp ensemble": (
        "mlp",
        [
            {"width": 9, "dropout": 0.2, "epochs": epochs, "ensemble": size}
            for epochs, size in ((3, 3), (19, 1), (7, 2))
        ],
    ),
    "mlp early stopping": (
        "mlp",
        [{"width": 9, "rate": 0.1, "steps": steps, **EARLY_STOPPING} for steps in (3, 200)],
    ),
    "cnn ensemble": (
        "cnn",
        [
            {"channels": 2, "depth": 1, "dropout": 0.2, "epochs": epochs, "ensemble": size}
            for epochs, size in ((2, 2), (6, 1))
        ],
    ),
    "forest": ("forest", [{"trees": trees} for trees in (5, 1, 8)]),
    "boosting": ("boosting", [{"rounds": rounds, "leaf_size": 4} for rounds in (7, 2)]),
    "boosting early stopping": (
        "boosting",
        [{"rounds": rounds, "leaf_size": 4, "rate": 0.6, **EARLY_STOPPING} for rounds in (2, 50)],
    ),
    "bagged tree": ("tree", [{"depth": 3, "bags": bags} for bags in (4, 2)]),
    "bagged mlp": (
        "mlp",
        [{"width": 5, "epochs": epochs, "bags": bags} for epochs in (2, 4) for bags in (1, 3)],
    ),
    "sklearn": ("sklearn", [{"n_estimators": 3}]),
}
"""A family name, and a grid whose candidates form one candidate group."""


def load_case(case_name):
    family_name, grid = CASES[case_name]
    family = get_family(family_name)
    return BaggedFamily(family) if "bags" in grid[0] else family, grid


@pytest.fixture(autouse=True)
def require_extras(request):
    if "cnn" in request.node.name:
        request.getfixturevalue("torch")


class InMemoryCheckpoint(Checkpoint):
    def __init__(self, saved_states):
        self.saved_states, self.state_getters = saved_states, {}

    def load(self, name):
        return self.saved_states.get(name)

    def save(self, name, get_state):
        self.state_getters[name] = get_state


class CountdownToken(CancellationToken):
    """Signals cancellation after `check_count` checks."""

    def __init__(self, check_count):
        super().__init__()
        self.remaining_count = check_count

    def __bool__(self):
        self.remaining_count -= 1
        return self.remaining_count < 0


@pytest.mark.parametrize("case_name", CASES)
@pytest.mark.parametrize("class_count", [0, 3])
def test_shared_fit_equals_separate_fits(make_rows, resolve_params, case_name, class_count):
    (family, grid), rows = load_case(case_name), make_rows(class_count)
    candidates = [resolve_params(family, rows, **params) for params in grid]
    fold = Fold(rows, make_rows(seed=1).x)
    groups = family.chains(candidates, ProblemSize(120, 6, (), 720, 5, False))
    assert [sorted(group) for group in groups] == [list(range(len(grid)))]
    actual = family.score(
        fold, candidates, TaskContext(seed=3, worker_group=WorkerGroup(2)), bool(class_count)
    )
    expected = Family.score(family, fold, candidates, TaskContext(seed=3), bool(class_count))
    np.testing.assert_allclose(actual.values, expected.values, rtol=1e-12)
    if class_count:
        np.testing.assert_allclose(actual.scores, expected.scores, atol=1e-12)
        np.testing.assert_allclose(actual.scores.sum(axis=2), 1)
    assert json.loads(json.dumps([*actual.notes.values()], allow_nan=False)) == [*expected.notes.values()]
    assert actual.converged.all()


@pytest.mark.parametrize("case_name", CASES)
def test_sparse_rows_single_class_and_extreme_features(make_rows, resolve_params, case_name):
    (family, grid), rows = load_case(case_name), make_rows()
    extreme_x = np.array([[1e300] * 6, [-1e300, 1e300] * 3, [0.0] * 6])
    x = csr_array(extreme_x.clip(-1e30, 1e30) if case_name == "sklearn" else extreme_x)
    for train in (rows, make_rows(0), rows.take(np.flatnonzero(rows.y == 1)), rows.take(np.array([0]))):
        params = resolve_params(family, train, **grid[0])
        model = family.fit(replace(train, x=csr_array(train.x)), params, TaskContext())
        assert all(array.dtype.kind in "biuf" and "/" not in name for name, array in model.arrays.items())
        prediction = family.predict(model, params, x, TaskContext(), bool(train.classes))
        assert np.isfinite(prediction.values).all()
        if train.classes:
            assert np.isfinite(prediction.scores).all()
            assert np.isin(prediction.values, train.y).all()


@pytest.mark.parametrize("family_name", ["mlp", "tree", "forest", "boosting", "sklearn"])
@pytest.mark.parametrize("class_count", [0, 2])
def test_default_hyperparameters_learn_the_signal(make_rows, resolve_params, family_name, class_count):
    family = get_family(family_name)
    train, test = make_rows(class_count, row_count=200), make_rows(class_count, seed=1)
    result = family.score(Fold(train, test.x), [resolve_params(family, train)], TaskContext(), False)
    assert result.converged.all()
    if class_count:
        assert np.mean(result.values[0] != test.y) < 0.25
    else:
        assert np.mean((result.values[0] - test.y) ** 2) < test.y.var() / 2


@pytest.mark.parametrize("case_name", ["mlp ensemble", "mlp early stopping", "forest", "bagged mlp"])
def test_interrupted_fit_resumes_to_the_same_result(make_rows, resolve_params, case_name):
    (family, grid), rows = load_case(case_name), make_rows()
    candidates, fold = [resolve_params(family, rows, **params) for params in grid], Fold(rows, rows.x)
    cancellation = CountdownToken(10**6)
    expected = family.score(fold, candidates, TaskContext(stop=cancellation), True)
    check_count, checkpoint = 10**6 - cancellation.remaining_count, InMemoryCheckpoint({})
    with pytest.raises(Cancelled):
        family.score(
            fold, candidates, TaskContext(stop=CountdownToken(check_count // 2), checkpoint=checkpoint), True
        )
    saved_states = {name: get_state() for name, get_state in checkpoint.state_getters.items()}
    assert saved_states
    resumed = family.score(fold, candidates, TaskContext(checkpoint=InMemoryCheckpoint(saved_states)), True)
    np.testing.assert_array_equal(resumed.scores, expected.scores)
    assert resumed.notes == expected.notes


def test_boosting_can_be_cancelled_between_rounds(make_rows, resolve_params):
    family, rows = get_family("boosting"), make_rows()
    with pytest.raises(Cancelled):
        family.fit(rows, resolve_params(family, rows, rounds=10**6), TaskContext(stop=CountdownToken(5)))
