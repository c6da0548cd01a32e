"""Agreement with scikit-learn's build of LIBSVM."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import csr_array, random_array
from sklearn import svm
from sklearn.metrics.pairwise import rbf_kernel

from hpcval.engine.context import TaskContext
from hpcval.engine.families.svm.family import SvmFamily
from hpcval.engine.families.svm.model import SvmModel
from hpcval.engine.families.svm.prediction import compute_decision_values
from hpcval.engine.families.svm.probability import compute_class_probabilities, fit_sigmoid
from tests.engine.families.svm.problems import (
    FORMULATIONS,
    KERNELS,
    fit_and_predict,
    fit_svm_model,
    make_fold,
    make_labelled_rows,
    make_params,
    make_problem,
)

TIGHT_TOLERANCE = 1e-6


def make_sklearn_estimator(formulation, **overrides):
    factories = {
        "c-svc": lambda: svm.SVC(decision_function_shape="ovo"),
        "nu-svc": lambda: svm.NuSVC(nu=0.4, decision_function_shape="ovo"),
        "one-class": lambda: svm.OneClassSVM(nu=0.4),
        "epsilon-svr": svm.SVR,
        "nu-svr": lambda: svm.NuSVR(nu=0.4),
    }
    return factories[formulation]().set_params(**{"gamma": "auto", "tol": TIGHT_TOLERANCE} | overrides)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("formulation", FORMULATIONS)
def test_decision_values_and_layout(formulation, kernel):
    fold = make_fold(make_problem(formulation, 300, 20, class_count=4))
    train = replace(fold.train, x=fold.train.x + 0.1)
    # A steep sigmoid kernel has local optima, and two solvers need not find the same one.
    kernel_options = {"gamma": 0.02, "coef0": -0.5} if kernel == "sigmoid" else {"coef0": 0.2}
    model = fit_svm_model(
        train, make_params(formulation, kernel=kernel, tolerance=TIGHT_TOLERANCE, **kernel_options)
    )
    estimator = make_sklearn_estimator(
        formulation, kernel=kernel.removesuffix("nomial"), **kernel_options
    ).fit(train.x, train.y)
    expected = getattr(estimator, "decision_function", estimator.predict)(fold.x_predict).reshape(50, -1)
    assert compute_decision_values(model, fold.x_predict, TaskContext()) == pytest.approx(expected, abs=2e-3)
    assert model.support_indices.tolist() == estimator.support_.tolist()
    assert model.coefficients == pytest.approx(estimator.dual_coef_, rel=0.02, abs=0.02)
    assert -model.rho == pytest.approx(estimator.intercept_, abs=2e-3)


@pytest.mark.parametrize("class_count", [2, 7])
def test_votes_ties_and_scores(class_count):
    fold = make_fold(make_problem(row_count=1200, class_count=class_count), 1000)
    actual = fit_and_predict(
        fold.train, make_params(tolerance=TIGHT_TOLERANCE), fold.x_predict, with_scores=True
    )
    estimator = make_sklearn_estimator("c-svc", decision_function_shape="ovr").fit(fold.train.x, fold.train.y)
    assert actual.values.tolist() == estimator.predict(fold.x_predict).tolist()
    scores = actual.scores[:, 1] if class_count == 2 else actual.scores
    assert scores == pytest.approx(estimator.decision_function(fold.x_predict), abs=1e-3)
    assert class_count == 2 or np.any(actual.scores.argmax(axis=1) != actual.values), (
        "the data produced no tied vote"
    )


@pytest.mark.parametrize(
    ("class_weight", "sklearn_class_weight"), [({"1": 5.0}, {1: 5.0}), ("balanced", "balanced")]
)
def test_class_and_row_weights(class_weight, sklearn_class_weight):
    rows = make_problem(class_count=5, with_weights=class_weight != "balanced")
    rows = make_labelled_rows(rows.x, np.minimum(rows.y, 2), rows.weights)
    model = fit_svm_model(rows, make_params(class_weight=class_weight, tolerance=TIGHT_TOLERANCE))
    expected = (
        make_sklearn_estimator("c-svc", class_weight=sklearn_class_weight)
        .fit(rows.x, rows.y, rows.weights)
        .decision_function(rows.x)
    )
    assert compute_decision_values(model, rows.x, TaskContext()) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("formulation", ["c-svc", "epsilon-svr", "nu-svr"])
@pytest.mark.parametrize("kernel", KERNELS)
def test_path_matches_separate_fits(formulation, kernel):
    fold = make_fold(make_problem(formulation, class_count=3))
    candidates = [
        make_params(formulation, kernel=kernel, C=c_value, tolerance=TIGHT_TOLERANCE)
        for c_value in (3, 0.01, 100, 0.1, 20)
    ]
    result = SvmFamily().score(fold, candidates, TaskContext(), True)
    assert result.converged.all()
    for index, params in enumerate(candidates):
        single_fit = fit_and_predict(fold.train, params, fold.x_predict, with_scores=True)
        assert result.values[index] == pytest.approx(single_fit.values, abs=2e-3)
        assert single_fit.scores is None or result.scores[index] == pytest.approx(single_fit.scores, abs=2e-3)


def test_rho_is_the_interval_midpoint_without_free_variables():
    for seed in range(40):
        rows, c_value = make_problem(row_count=12, seed=seed), 0.1 * (1 + seed % 7)
        estimator = make_sklearn_estimator("c-svc", C=c_value).fit(rows.x, rows.y)
        assert fit_svm_model(rows, make_params(C=c_value, tolerance=TIGHT_TOLERANCE)).rho == pytest.approx(
            estimator.intercept_, abs=1e-4
        )


@pytest.mark.parametrize("kernel", KERNELS)
def test_wide_sparse_rows_stay_sparse(kernel):
    rng = np.random.default_rng(0)
    narrow = random_array((300, 400), density=0.05, format="csr", rng=rng)
    wide = csr_array(
        (narrow.data, narrow.indices.astype(np.int64) * 1000, narrow.indptr), shape=(300, 400_000)
    )
    y, params = (
        narrow @ rng.normal(size=400) // 3 % 3,
        make_params(kernel=kernel, gamma=0.1, tolerance=TIGHT_TOLERANCE),
    )
    model = SvmModel.from_arrays(fit_svm_model(make_labelled_rows(wide[:200], y[:200]), params).to_arrays())
    estimator = make_sklearn_estimator("c-svc", kernel=kernel.removesuffix("nomial"), gamma=0.1).fit(
        narrow[:200].toarray(), y[:200]
    )
    assert isinstance(model.support_vectors, csr_array)
    expected = estimator.decision_function(narrow[200:].toarray())
    assert compute_decision_values(model, wide[200:], TaskContext()) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(("train_feature_count", "test_feature_count"), [(3, 5), (5, 3)])
def test_absent_columns_are_zeros(kernel, train_feature_count, test_feature_count):
    rows, params = make_problem(), make_params(kernel=kernel, gamma=0.3, tolerance=TIGHT_TOLERANCE)
    train, x = (
        rows.x * (np.arange(5) < feature_count) for feature_count in (train_feature_count, test_feature_count)
    )
    expected = compute_decision_values(fit_svm_model(replace(rows, x=train), params), x, TaskContext())
    model = fit_svm_model(replace(rows, x=train[:, :train_feature_count]), params)
    assert compute_decision_values(
        model, csr_array(x[:, :test_feature_count]), TaskContext()
    ) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_large_feature_offsets_lose_no_precision(kernel):
    rows, params = make_problem(), make_params(kernel=kernel, tolerance=TIGHT_TOLERANCE)
    shifted = replace(rows, x=rows.x + 1e4)
    expected = compute_decision_values(fit_svm_model(rows, params), rows.x, TaskContext())
    assert compute_decision_values(fit_svm_model(shifted, params), shifted.x, TaskContext()) == pytest.approx(
        expected, abs=1e-3
    )


@pytest.mark.parametrize("formulation", FORMULATIONS)
def test_precomputed_kernel_supports_row_subsets(formulation):
    rows, params = (
        make_problem(formulation, class_count=2),
        make_params(formulation, tolerance=TIGHT_TOLERANCE),
    )
    gram = replace(rows, x=np.column_stack([np.arange(1, 201), rbf_kernel(rows.x)]))
    expected, precomputed_fold = (
        SvmFamily().score(make_fold(rows), [params], TaskContext(), False).values[0],
        make_fold(gram),
    )
    params |= {"kernel": "precomputed"}
    assert SvmFamily().score(precomputed_fold, [params], TaskContext(), False).values[0] == pytest.approx(
        expected, abs=1e-4
    )
    assert fit_and_predict(
        precomputed_fold.train, params, precomputed_fold.x_predict
    ).values == pytest.approx(expected, abs=1e-4)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(("formulation", "class_count"), [("c-svc", 2), ("c-svc", 4), ("nu-svc", 3)])
def test_probabilities(formulation, class_count):
    fold = make_fold(make_problem(row_count=900, feature_count=20, class_count=class_count))
    estimator = make_sklearn_estimator(formulation, probability=True, random_state=0).fit(
        fold.train.x, fold.train.y
    )
    actual = fit_and_predict(
        fold.train, make_params(formulation, probability=True), fold.x_predict, with_scores=True
    )
    assert actual.scores.sum(axis=1) == pytest.approx(1)
    assert actual.values.tolist() == actual.scores.argmax(axis=1).tolist()
    assert (
        np.abs(actual.scores - estimator.predict_proba(fold.x_predict)).mean() < 0.02
    )  # The inner folds differ.


def test_sigmoid_and_coupling_recover_the_true_parameters():
    rng = np.random.default_rng(0)
    values = rng.normal(size=50_000)
    positive_mask = rng.random(50_000) < 1 / (1 + np.exp(-2 * values + 0.5))
    assert fit_sigmoid(values, positive_mask) == pytest.approx([-2, 0.5], abs=0.05)
    expected, (class_i, class_j) = rng.dirichlet(np.ones(5), 9), np.triu_indices(5, 1)
    log_odds = np.log(expected[:, class_i] / expected[:, class_j])
    assert compute_class_probabilities(log_odds, -np.ones(10), np.zeros(10), 5) == pytest.approx(expected)


def test_laplace_scale_matches_the_held_out_mean_absolute_error():
    fold, rows = make_fold(make_problem("epsilon-svr", 2000), 1000), make_problem("epsilon-svr", 2000)
    model = fit_svm_model(fold.train, make_params(probability=True))
    errors = compute_decision_values(model, fold.x_predict, TaskContext())[:, 0] - rows.y[:1000]
    assert model.prob_a == pytest.approx([np.abs(errors).mean()], rel=0.1)
