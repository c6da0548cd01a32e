"""The preprocessing pipeline against scikit-learn, svm-scale and reference implementations."""

import shutil
import subprocess

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import decomposition, feature_selection, preprocessing
from sklearn.datasets import load_svmlight_file
from sklearn.impute import SimpleImputer

from hpcval.engine.errors import InputError
from hpcval.engine.preprocessing import (
    apply_preprocessing,
    check_preprocessing,
    find_non_influential_rows,
    fit_preprocessing,
    get_output_feature_names,
)
from hpcval.engine.rows import Rows, dense


def make_dense_rows(seed=0, row_count=60, feature_count=6, class_count=3):
    rng = np.random.default_rng(seed)
    y = (np.arange(row_count) % class_count).astype(np.int32)
    x = rng.normal(size=(row_count, feature_count)) + np.outer(y, rng.normal(size=feature_count))
    return Rows(x * np.arange(1, feature_count + 1) + 5, y, tuple("abcdef"[:class_count]))


def make_sparse_rows(row_count=50, feature_count=30, seed=0):
    x = sparse.random_array((row_count, feature_count), density=0.15, format="csr", rng=seed)
    x.data = np.round(x.data * 8 - 3.5)
    return Rows(x, (np.arange(row_count) % 2).astype(np.int32), ("a", "b"))


def fit_and_apply(train, x, **params):
    fitted, transformed = fit_preprocessing(train, {"scale": "none"} | params)
    assert all(array.dtype.kind in "fib" for array in fitted.values())
    assert np.array_equal(dense(transformed.x), dense(apply_preprocessing(fitted, train.x)))
    return apply_preprocessing(fitted, x)


def test_range_scaling_matches_svm_scale(reference, require, tmp_path):
    require(shutil.which("svm-scale"), "svm-scale")
    for option, name in (("-s", "svmguide1"), ("-r", "svmguide1.t")):
        command = ["svm-scale", option, tmp_path / "range", reference / name]
        (tmp_path / name).write_bytes(subprocess.run(command, capture_output=True, check=True).stdout)
    x, y = load_svmlight_file(reference / "svmguide1")
    x_test, _ = load_svmlight_file(reference / "svmguide1.t")
    actual = fit_and_apply(Rows(x.toarray(), y), x_test, scale="range")
    assert_allclose(actual, load_svmlight_file(tmp_path / "svmguide1.t")[0].toarray(), atol=1e-5)
    assert abs(actual).max() > 1


@pytest.mark.parametrize("magnitude", [1e-200, 1, 1e200])
def test_standard_scaling_matches_sklearn_at_any_magnitude(magnitude):
    train, x_test = make_dense_rows(), make_dense_rows(1).x
    expected = preprocessing.StandardScaler().fit(train.x).transform(x_test)
    actual = fit_and_apply(Rows(train.x * magnitude, train.y), x_test * magnitude, scale="standard")
    assert_allclose(actual, expected)


def test_common_scaling_uses_the_pooled_mean_and_variance():
    train, x_test, sparse_train = make_dense_rows(), make_dense_rows(1).x, make_sparse_rows()
    assert_allclose(fit_and_apply(train, x_test, scale="common"), (x_test - train.x.mean()) / train.x.std())
    assert_allclose(
        fit_and_apply(sparse_train, sparse_train.x, scale="common").toarray(),
        sparse_train.x.toarray() / sparse_train.x.toarray().std(),
    )
    assert not fit_and_apply(Rows(np.full((60, 6), 0.1), train.y), x_test, scale="common").any()


@pytest.mark.parametrize("scale", ["range", "standard"])
def test_constant_feature_scales_to_zero_even_with_missing_values(scale):
    train = make_dense_rows()
    train.x[:, :2] = 0.1
    train.x[::7, 1] = train.x[:, 2] = np.nan
    assert not fit_and_apply(train, make_dense_rows(1).x, scale=scale)[:, :3].any()


@pytest.mark.parametrize("scale", ["range", "standard"])
def test_scaling_preserves_sparsity(scale):
    train = make_sparse_rows()
    scaler = (
        preprocessing.MaxAbsScaler() if scale == "range" else preprocessing.StandardScaler(with_mean=False)
    )
    scaled = fit_and_apply(train, train.x, scale=scale)
    assert scaled.nnz == train.x.nnz
    assert_allclose(scaled.toarray(), scaler.fit_transform(train.x).toarray())


@pytest.mark.parametrize("to_matrix", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("impute", ["mean", "median"])
def test_imputation_matches_sklearn(impute, to_matrix):
    x_train, x_test = make_dense_rows().x, make_dense_rows(1).x
    x_train[::5, 1] = x_test[::3] = np.nan
    x_train[10:, 2] = 0
    actual = fit_and_apply(Rows(to_matrix(x_train), make_dense_rows().y), to_matrix(x_test), impute=impute)
    assert_allclose(dense(actual), SimpleImputer(strategy=impute).fit(x_train).transform(x_test))


def test_encoding_preserves_the_column_order():
    train = Rows(np.array([[0, 7, 1], [2, 8, 0], [np.nan, 9, 1]]), np.zeros(3), levels=(3, 0, 2))
    x_test = np.array([[2, np.nan, 0], [1, 1, np.nan]])
    assert fit_and_apply(train, x_test).tolist() == [[0, 0, 1, 8, 1, 0], [0, 0, 0, 1, 0, 0]]
    fitted, transformed = fit_preprocessing(train, {"scale": "none", "encode": "dummy"})
    names = get_output_feature_names(fitted, ["soil", "depth", "wet"], [["a", "b", "c"], [], ["no", "yes"]])
    assert names == ["soil=b", "soil=c", "depth", "wet=yes"]
    assert transformed.x.tolist() == [[0, 0, 7, 1], [0, 1, 8, 0], [0, 0, 9, 1]]
    assert not transformed.levels


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("to_matrix", [np.asarray, sparse.csr_array])
def test_feature_selection_matches_select_k_best(seed, to_matrix):
    rows = make_dense_rows(seed, row_count=50, feature_count=40)
    y_continuous = rows.x[:, 3] + make_dense_rows(9, 50).x[:, 5]
    for train, statistic in (
        (Rows(to_matrix(rows.x), rows.y, rows.classes), feature_selection.f_classif),
        (Rows(to_matrix(rows.x), y_continuous), feature_selection.f_regression),
    ):
        selector = feature_selection.SelectKBest(statistic, k=7).fit(rows.x, train.y)
        assert_allclose(dense(fit_and_apply(train, train.x, select=7)), selector.transform(rows.x))


@pytest.mark.parametrize(
    "train",
    [make_dense_rows(), make_dense_rows(0, 12, 30), make_sparse_rows(), make_sparse_rows(40, 2500)],
)
def test_pca_matches_sklearn(train):
    expected = decomposition.PCA(4, svd_solver="full").fit(dense(train.x)).transform(dense(train.x) * 2)
    assert_allclose(fit_and_apply(train, train.x * 2, reduce="pca", components=4), expected, atol=1e-8)


@pytest.mark.parametrize(("row_count", "feature_count"), [(520, 600), (600, 520)])
def test_pca_by_partial_eigendecomposition_matches_sklearn(row_count, feature_count):
    train = make_dense_rows(row_count=row_count, feature_count=feature_count)
    expected = decomposition.PCA(4, svd_solver="full").fit_transform(train.x)
    assert_allclose(fit_and_apply(train, train.x, reduce="pca", components=4), expected, atol=1e-6)


@pytest.mark.parametrize("row_count", [50, 600])
def test_kernel_pca_handles_equal_eigenvalues(row_count):
    train = make_dense_rows(row_count=row_count)
    components = fit_and_apply(train, train.x, reduce="kpca", components=2, kpca_gamma=1e3)
    assert_allclose(components.T @ components, np.eye(2), atol=1e-8)


def test_kernel_pca_matches_sklearn():
    train, x_test = make_dense_rows(), make_dense_rows(1).x
    expected = decomposition.KernelPCA(5, kernel="rbf", gamma=0.01).fit(train.x).transform(x_test)
    actual = fit_and_apply(train, x_test, reduce="kpca", components=5, kpca_gamma=0.01)
    assert_allclose(actual, expected, atol=1e-9)


def test_nwfe_matches_its_definition():
    train = make_dense_rows(row_count=31, feature_count=4)
    between, within = np.zeros((2, 4, 4))
    for class_index, other_class_index in np.ndindex(3, 3):
        x_class, offsets = train.x[train.y == class_index], []
        for row in x_class:
            others = [other for other in train.x[train.y == other_class_index] if (other != row).any()]
            offsets.append(row - np.average(others, 0, [1 / np.linalg.norm(row - other) for other in others]))
        weights = 1 / np.linalg.norm(offsets, axis=1)
        scatter = within if class_index == other_class_index else between
        for weight, offset in zip(weights / weights.sum(), offsets, strict=True):
            scatter += len(x_class) / 31 * weight / len(x_class) * np.outer(offset, offset)
    regularised_within = (within + np.diag(np.diag(within))) / 2
    eigenvalues, eigenvectors = map(np.real, np.linalg.eig(np.linalg.solve(regularised_within, between)))
    expected = preprocessing.scale(train.x @ eigenvectors[:, np.argsort(-eigenvalues)[:3]])
    assert_allclose(abs(fit_and_apply(train, train.x, reduce="nwfe", components=3)), abs(expected), atol=1e-9)


@pytest.mark.parametrize("reduce", ["pca", "kpca", "nwfe"])
@pytest.mark.parametrize("row_indices", [[0], [0, 0, 0], [0, 3, 6], [0, 0, 1, 1, 2]])
def test_reduction_keeps_its_component_count_on_degenerate_folds(reduce, row_indices):
    train = make_dense_rows().take(np.array(row_indices))
    reduced = fit_and_apply(train, make_dense_rows(1).x, scale="range", reduce=reduce, components=5)
    assert reduced.shape == (60, 5)
    assert abs(reduced).max() < 1e4


@pytest.mark.parametrize("train", [make_dense_rows(), make_sparse_rows()])
def test_extra_columns_are_dropped_unless_the_pipeline_is_the_identity(train):
    x_wide = sparse.hstack([sparse.csr_array(train.x), np.ones((len(train), 2))], format="csr")
    assert fit_and_apply(train, x_wide) is x_wide
    for params in ({"scale": "range"}, {"select": 2}, {"reduce": "pca", "components": 2}):
        expected = dense(fit_and_apply(train, train.x, **params))
        assert_allclose(dense(fit_and_apply(train, x_wide, **params)), expected, atol=1e-12)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("scale", ["none", "range", "standard"])
def test_non_influential_rows_agree_with_refitting(scale, seed):
    x = np.round(make_dense_rows(seed, row_count=25).x)
    x[:, 0] = np.minimum(np.arange(25) % 24, 2)
    x[9, 0] = 3  # A level that occurs in one row only.
    x_missing = np.where(np.eye(25, 6, 1), np.nan, x)
    for rows, params in (
        (Rows(x, x[:, 1], levels=(4, 0, 0, 0, 0, 0)), {}),
        (make_sparse_rows(seed=seed), {}),
        (Rows(x_missing, x[:, 1]), {"impute": "zero"}),
        (Rows(x_missing, x[:, 1]), {}),
    ):
        params["scale"] = scale
        full_result, all_indices = dense(fit_and_apply(rows, rows.x, **params)), np.arange(len(rows))
        subsets = (rows.take(np.delete(all_indices, row_index)) for row_index in all_indices)
        expected = [
            np.array_equal(full_result, dense(fit_and_apply(subset, rows.x, **params))) for subset in subsets
        ]
        actual = find_non_influential_rows(rows, params)
        assert not (actual & ~np.array(expected)).any()
        if scale != "standard" and (rows.x is not x_missing or "impute" in params):
            assert actual.tolist() == expected


@pytest.mark.parametrize(
    ("rows", "params", "message"),
    [
        (make_dense_rows(), {"select": 7}, "select = 7, but the data has 6 features"),
        (make_dense_rows(), {"reduce": "pca"}, "add components"),
        (make_dense_rows(), {"select": 3, "reduce": "pca", "components": 4}, "more than the 3 features"),
        (make_dense_rows(), {"reduce": "kpca", "components": 61}, "more than the 60 rows"),
        (Rows(make_dense_rows().x, np.zeros(60)), {"reduce": "nwfe", "components": 2}, "regression"),
        (make_sparse_rows(10, 6000), {"reduce": "nwfe", "components": 2}, "at most 5,000 features"),
        (Rows(np.zeros((9, 2)), np.zeros(9), levels=(0, 50_000)), {}, "column 2 has 50,000"),
    ],
)
def test_invalid_params_raise_input_error(rows, params, message):
    with pytest.raises(InputError, match=message):
        check_preprocessing(rows, {"scale": "none"} | params)
