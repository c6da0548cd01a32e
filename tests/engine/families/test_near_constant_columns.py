"""A column that is constant up to rounding must act as an exactly constant one."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from hpcval.engine.context import TaskContext
from hpcval.engine.families.registry import get_family
from hpcval.engine.family import Family
from hpcval.engine.preprocessing import apply_preprocessing, fit_preprocessing
from hpcval.engine.preprocessing.settings import DEFAULTS
from hpcval.engine.rows import Rows, dense
from hpcval.engine.splitting.folds import FoldSet
from hpcval.engine.splitting.split_table import Split, SplitTable

LINEAR = get_family("linear")


@pytest.fixture
def rows():
    """The last feature is a sum of fractions."""
    rng = np.random.default_rng(0)
    fractions = rng.dirichlet(np.ones(7), 60)
    x = np.column_stack([rng.normal(size=(60, 3)), fractions.sum(axis=1)])
    assert np.ptp(x[:, -1]) > 0
    return Rows(x, x[:, 0] + 0.3 * rng.normal(size=60))


@pytest.mark.parametrize("to_matrix", [np.asarray, csr_array])
@pytest.mark.parametrize(
    "preprocess",
    [
        {"scale": "standard"},
        {"scale": "range"},
        {"scale": "common"},
        {"scale": "none", "select": 3},
        {"scale": "standard", "reduce": "pca", "components": 3},
        {"scale": "standard", "reduce": "kpca", "components": 3},
    ],
)
def test_transform_equals_that_of_exactly_constant_column(rows, preprocess, to_matrix):
    constant_x = np.column_stack([rows.x[:, :-1], np.ones(len(rows))])
    new_x = to_matrix(rows.x[:5] + np.array([0, 0, 0, 1e-4]))
    actual, expected = (
        fit_preprocessing(replace(rows, x=to_matrix(x)), preprocess)[0] for x in (rows.x, constant_x)
    )
    assert dense(apply_preprocessing(actual, new_x)) == pytest.approx(
        dense(apply_preprocessing(expected, new_x))
    )
    assert 3 not in actual.get("kept", ())


def test_refit_matches_sklearn_on_rounded_new_rows(rows):
    params, new_x = {"penalty": "l2", "lambda": 0.01}, rows.x[:5] + np.array([0, 0, 0, 1e-4])
    _, fitted, model = LINEAR.refit(rows, DEFAULTS | {"scale": "standard"}, params, TaskContext())
    y_pred = LINEAR.predict(model, params, apply_preprocessing(fitted, new_x), TaskContext(), False).values
    oracle = make_pipeline(StandardScaler(), Ridge(0.01 * len(rows))).fit(rows.x, rows.y)
    assert y_pred == pytest.approx(oracle.predict(new_x))


@pytest.mark.parametrize("params", [{"penalty": "none"}, {"penalty": "l2", "lambda": 0.01}])
@pytest.mark.parametrize("scale", ["none", "standard", "range"])
@pytest.mark.parametrize("fold_count", [5, 60])
@pytest.mark.parametrize("outlier", [0, 1e-13, 1e-4])
def test_shortcuts_match_refitting(rows, params, scale, fold_count, outlier):
    rows.x[0, -1] += outlier
    splits = SplitTable.from_splits(60, map(Split, np.split(np.arange(60), fold_count)))
    folds = FoldSet(rows, splits, range(fold_count), DEFAULTS | {"scale": scale})
    actual = LINEAR.score_folds(folds, [params], TaskContext(), False).values[0]
    expected = Family.score_folds(LINEAR, folds, [params], TaskContext(), False).values[0]
    assert actual == pytest.approx(expected, abs=1e-2 if outlier == 1e-13 else 1e-6)
    assert np.mean((actual - rows.y[splits.prediction_indices]) ** 2) < 0.2
