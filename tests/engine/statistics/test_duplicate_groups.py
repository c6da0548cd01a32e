"""Copies are grouped, and rows that are equal by chance are not."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_iris

from hpcval.engine.statistics.duplicate_groups import find_duplicate_groups


def make_correlated_levels(rng, row_count, feature_count):
    return np.digitize(rng.normal(size=(row_count, 1)) + rng.normal(size=(row_count, feature_count)), [-1, 1])


@pytest.mark.parametrize("to_matrix", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("copy_count", [1, 30, 400])
def test_groups_equal_numpy_unique_rows(to_matrix, copy_count):
    rng = np.random.default_rng(0)
    x = np.c_[rng.normal(size=200), rng.integers(2, size=(200, 29))]
    x = x[np.r_[:200, rng.integers(200, size=copy_count)]]
    ids = find_duplicate_groups(to_matrix(x), rng.integers(2, size=len(x)))
    expected = np.unique(x, axis=0, return_inverse=True)[1]
    assert np.array_equal(ids == ids[:, None], expected == expected[:, None])


@pytest.mark.parametrize("feature_count", [1, 2, 3, 4, 6, 8])
@pytest.mark.parametrize("is_one_hot", [False, True])
def test_correlated_discrete_features_are_not_grouped(feature_count, is_one_hot):
    levels = make_correlated_levels(np.random.default_rng(0), 600, feature_count)
    x = np.eye(3)[levels].reshape(600, -1) if is_one_hot else levels.astype(float)
    assert find_duplicate_groups(x, levels[:, 0]) is None


def test_copies_of_discrete_rows_are_grouped():
    x = make_correlated_levels(np.random.default_rng(0), 200, 8).astype(float)
    assert find_duplicate_groups(np.r_[x, x], np.zeros(400)) is not None


def test_iris_is_grouped_only_with_copies():
    x, y = load_iris(return_X_y=True)
    assert find_duplicate_groups(x, y) is None
    assert find_duplicate_groups(np.r_[x, x[::10]], np.r_[y, y[::10]]) is not None


def test_point_mass_with_several_targets_is_not_grouped():
    rng = np.random.default_rng(0)
    x = np.r_[rng.normal(size=(100, 20)), np.zeros((50, 20))]
    assert find_duplicate_groups(x, rng.integers(2, size=150)) is None


@pytest.mark.parametrize("feature_count", [1, 2, 5, 40])
@pytest.mark.parametrize(
    "make_copy",
    [lambda x: x.round(5), lambda x: x.astype(np.float32), lambda x: x * (1 + 1e-13), np.copy],
    ids=["rounded", "float32", "recomputed", "exact"],
)
def test_continuous_rows_are_grouped_only_with_their_copies(feature_count, make_copy):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(300, feature_count)), rng.integers(2, size=300)
    assert find_duplicate_groups(x, y) is None
    ids = find_duplicate_groups(np.r_[x, make_copy(x)], np.r_[y, y])
    assert np.array_equal(ids[:300], ids[300:])
    assert len(np.unique(ids)) >= (300 if feature_count > 2 else 200)


def test_few_coarsely_rounded_copies_with_missing_values_are_grouped():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1000, 8)) * 10.0 ** rng.integers(3, size=8)
    x[rng.random(x.shape) < 0.02] = np.nan
    ids = find_duplicate_groups(np.r_[x, x[:50].round(1)], np.zeros(1050))
    assert np.array_equal(ids[:50], ids[1000:])
    assert len(np.unique(ids)) == 1000


@pytest.mark.parametrize("seed", range(3))
def test_rows_that_are_close_by_chance_are_not_grouped(seed):
    rng = np.random.default_rng(seed)
    y, measurements = rng.integers(2, size=300), rng.lognormal(0, 2, (300, 1))
    for x in (
        np.c_[measurements, rng.integers(2, size=(300, 7))],
        rng.normal(size=(300, 4)).cumsum(axis=0),
        rng.normal(size=(300, 1)).round(2),
        np.geomspace(1, 100, 30).repeat(10)[:, None],
    ):
        assert find_duplicate_groups(x, y) is None


@pytest.mark.parametrize("stored_count", [2, 30])
def test_rounded_copies_of_sparse_rows_are_grouped(stored_count):
    x = sparse.random_array((600, 20_000), density=stored_count / 20_000, format="csr", rng=0)
    x = x[np.diff(x.indptr) > 0]
    y, copies = np.arange(x.shape[0]) % 2, x[:100].copy()
    assert find_duplicate_groups(x, y) is None
    copies.data = copies.data.round(3)
    ids = find_duplicate_groups(sparse.vstack([x, copies], "csr"), np.r_[y, y[:100]])
    assert np.mean(ids[:100] == ids[-100:]) > 0.9
    assert ids.max() > 0.95 * len(y)
