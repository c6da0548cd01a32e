"""Preprocessing with `impute = "none"` and `encode = "none"`."""

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, StandardScaler

from hpcval.engine.errors import InputError
from hpcval.engine.preprocessing import apply_preprocessing, check_preprocessing, fit_preprocessing
from hpcval.engine.rows import Rows, dense


def make_features(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(1, 3, (50, 3)) * (rng.random((50, 3)) < 0.7)
    x[:, 2] = rng.integers(4, size=50)
    return np.where(rng.random(x.shape) < 0.2, np.nan, x)


@pytest.mark.parametrize(
    ("scale", "to_matrix", "scaler"),
    [
        ("standard", np.array, StandardScaler()),
        ("range", np.array, MinMaxScaler((-1, 1))),
        ("standard", csr_array, StandardScaler(with_mean=False)),
        ("range", csr_array, MaxAbsScaler()),
    ],
)
def test_scaling_passes_missing_values_through_as_sklearn_does(scale, to_matrix, scaler):
    x, x_new = make_features(0), make_features(1)
    fitted, train = fit_preprocessing(Rows(to_matrix(x), np.zeros(50)), {"impute": "none", "scale": scale})
    np.testing.assert_allclose(dense(train.x), scaler.fit_transform(x), atol=1e-12)
    actual = apply_preprocessing(fitted, to_matrix(x_new))
    np.testing.assert_allclose(dense(actual), scaler.transform(x_new), atol=1e-12)


def test_selection_keeps_missing_values():
    x = make_features(0)
    params = {"impute": "none", "scale": "none", "select": 1}
    np.testing.assert_array_equal(fit_preprocessing(Rows(x, np.nan_to_num(x[:, 1])), params)[1].x, x[:, 1:2])


def test_unencoded_levels_are_neither_imputed_nor_scaled():
    rows = Rows(make_features(0), np.zeros(50), levels=(0, 0, 4))
    fitted, train = fit_preprocessing(rows, {"encode": "none", "scale": "standard"})
    assert train.levels == rows.levels
    np.testing.assert_array_equal(train.x[:, 2], rows.x[:, 2])
    np.testing.assert_allclose(train.x[:, :2].std(axis=0), 1)
    np.testing.assert_array_equal(apply_preprocessing(fitted, rows.x), train.x)


@pytest.mark.parametrize(
    "params", [{"impute": "none", "reduce": "pca", "components": 1}, {"encode": "none", "select": 1}]
)
def test_step_that_needs_a_skipped_step_is_rejected(params):
    with pytest.raises(InputError, match="'none' cannot be combined with"):
        check_preprocessing(Rows(make_features(0), np.zeros(50)), params)
