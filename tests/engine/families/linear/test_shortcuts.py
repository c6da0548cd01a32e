"""Closed-form leave-one-out, shared covariances and shared variances equal refitting every fold."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import KFold

from hpcval.engine.context import TaskContext
from hpcval.engine.families.linear.family import LinearFamily
from hpcval.engine.family import Family
from hpcval.engine.splitting.folds import FoldSet
from hpcval.engine.splitting.split_table import Split, SplitTable
from tests.engine.families.linear.helpers import LINEAR, make_count_rows, make_linear_rows


class RefittingLinearFamily(LinearFamily):
    """The linear family without its shortcuts."""

    def score(self, fold, candidates, context, with_scores):
        return Family.score(self, fold, candidates, context, with_scores)

    def score_folds(self, folds, candidates, context, with_scores):
        return Family.score_folds(self, folds, candidates, context, with_scores)


REFITTING = RefittingLinearFamily()


def make_ill_conditioned_rows(seed):
    """Return rows with a categorical and a constant column.

    `seed % 4` adds a rare category (0), an outlier (1), a duplicate column (2) or nothing (3).
    """
    rows = make_linear_rows(seed, row_count=30, feature_count=5)
    x = rows.x * [1, 1, 1e3, 1e-2, 0] + [0, 0, 1e6, 0, 0.1]
    x[:, 0] = np.arange(30) % 2
    match seed % 4:
        case 0:
            x[7, 0] = 2
        case 1:
            x[7, :2] = 0, 1e7
        case 2:
            x[:, 3] = x[:, 1]
    return replace(rows, x=x, levels=(3, 0, 0, 0, 0))


def make_kfold_splits(row_count, fold_count):
    return SplitTable.from_splits(
        row_count, [Split(indices) for _, indices in KFold(fold_count).split(range(row_count))]
    )


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("scale", ["none", "range", "standard", "common"])
@pytest.mark.parametrize("fold_count", [3, 30])
def test_shortcuts_equal_refitting_on_ill_conditioned_rows(fold_count, scale, seed):
    splits, preprocess = make_kfold_splits(30, fold_count), {"scale": scale, "encode": "dummy"}
    folds = FoldSet(make_ill_conditioned_rows(seed), splits, range(1, fold_count), preprocess)
    ridge = [{"lambda": 0.01}, {"lambda": 1.0}]
    candidate_groups = [[{}], ridge, [*ridge, {"lambda": 0.05, "penalty": "elastic"}]]
    if scale in ("range", "standard") and seed != 1:
        candidate_groups += [
            [{"degree": 2}],
            [params | {"degree": 2, "order_weights": "low"} for params in ridge],
        ]
    for candidates in candidate_groups:
        actual = LINEAR.score_folds(folds, candidates, TaskContext(), False)
        expected = REFITTING.score_folds(folds, candidates, TaskContext(), False)
        assert_allclose(actual.values, expected.values, rtol=1e-6, atol=1e-6)
        assert actual.converged.all()


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("loss", ["squared", "poisson", "logistic"])
@pytest.mark.parametrize("magnitude", [1, 1e-200])
def test_shared_variances_equal_refitting_on_ill_conditioned_rows(magnitude, loss, seed):
    counts = make_count_rows(seed=seed, row_count=30, feature_count=5, is_weighted=True)
    rows = replace(make_ill_conditioned_rows(seed), y=counts.y, weights=counts.weights)
    rows.x[:, 3] *= magnitude
    if loss == "logistic":
        rows = replace(rows, y=(rows.y > 0).astype(np.int32), classes=("a", "b"))
    folds = FoldSet(rows, make_kfold_splits(30, 3), range(3), {"scale": "standard"})
    candidates = [{"penalty": "elastic", "lambda": lambda_, "loss": loss} for lambda_ in (0.03, 0.3)]
    actual, expected = (
        family.score_folds(folds, candidates, TaskContext(), True) for family in (LINEAR, REFITTING)
    )
    assert_allclose(actual.values, expected.values, rtol=1e-6, atol=1e-6)
    if rows.classes:
        assert_allclose(actual.scores, expected.scores, atol=1e-6)


def test_wide_l1_path_preprocesses_no_fold(monkeypatch):
    rows = make_linear_rows(row_count=30, feature_count=100, class_count=3)
    rows.x[:, 0] = np.arange(30) == 7  # Constant in one fold's training rows.
    monkeypatch.delattr(FoldSet, FoldSet.prepare_fold.__name__)
    folds = FoldSet(rows, make_kfold_splits(30, 3), range(3), {"scale": "standard"})
    assert LINEAR.score_folds(folds, [{"penalty": "l1", "lambda": 0.1}], TaskContext(), False).converged.all()


@pytest.mark.parametrize("magnitude", [1e-200, 1e200])
def test_shortcuts_equal_refitting_at_extreme_magnitudes(magnitude):
    rows, splits = (
        make_linear_rows(),
        SplitTable.from_splits(80, [Split(np.arange(start, 80, 2)) for start in (0, 1)]),
    )
    folds = FoldSet(replace(rows, x=rows.x * magnitude), splits, range(2), {"scale": "standard"})
    expected = REFITTING.score_folds(folds, [{}], TaskContext(), False)
    assert_allclose(LINEAR.score_folds(folds, [{}], TaskContext(), False).values, expected.values)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("scale", ["range", "standard"])
@pytest.mark.parametrize("params", [{}, {"lambda": 0.1}, {"lambda": 0.05, "penalty": "elastic"}])
@pytest.mark.parametrize("magnitude", [1, 1e-200])
def test_refit_with_implicit_scaling_equals_the_default_refit(seed, scale, params, magnitude):
    rows = make_ill_conditioned_rows(seed)
    rows.x[:, 1] *= magnitude
    actual = LINEAR.refit(rows, {"scale": scale}, params, TaskContext())
    expected = Family.refit(LINEAR, rows, {"scale": scale}, params, TaskContext())
    np.testing.assert_equal(actual[:2], expected[:2])
    for name, expected_array in expected[2].arrays.items():
        assert_allclose(actual[2].arrays[name], expected_array, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize(
    ("fold_count", "params"), [(5, {}), (5, {"lambda": 0.1, "penalty": "l1"}), (80, {"degree": 2})]
)
def test_shortcuts_preprocess_no_fold(fold_count, params, monkeypatch):
    rows = replace(make_linear_rows(), levels=(3, 0, 0, 0, 0, 0))
    rows.x[:, 0] = np.arange(80) % 3
    monkeypatch.delattr(FoldSet, FoldSet.prepare_fold.__name__)
    splits = make_kfold_splits(80, fold_count)
    folds = FoldSet(rows, splits, range(fold_count), {"scale": "standard"})
    assert LINEAR.score_folds(folds, [params], TaskContext(), False).values.shape == (
        1,
        len(splits.prediction_indices),
    )
