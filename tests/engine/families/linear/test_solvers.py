"""The linear solvers, compared with scikit-learn and with the optimality conditions."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import ElasticNet, LogisticRegression, Ridge

from hpcval.engine.context import TaskContext
from hpcval.engine.errors import Cancelled
from hpcval.engine.families.linear import l1_solver, l2_solver, path_solver, preconditioners
from hpcval.engine.rows import Rows
from hpcval.engine.splitting.folds import Fold
from tests.engine.families.linear.helpers import (
    LINEAR,
    compute_kkt_violation,
    fit_model,
    make_linear_rows,
    predict_outputs,
)


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(("penalty", "l1_ratio"), [("l1", 1), ("elastic", 0.3), ("l2", 0)])
def test_lambda_equals_sklearn_elastic_net_alpha(penalty, l1_ratio, is_weighted):
    rows = make_linear_rows(is_weighted=is_weighted)
    if l1_ratio:
        expected = ElasticNet(alpha=0.3, l1_ratio=l1_ratio, tol=1e-13, max_iter=10**5)
    else:
        expected = Ridge(0.3 * (rows.weights.sum() if is_weighted else len(rows)))
    expected.fit(rows.x, rows.y, rows.weights)
    model = fit_model(rows, penalty=penalty, lambda_=0.3, l1_ratio=l1_ratio)
    assert_allclose(model.arrays["weights"][0], expected.coef_, atol=1e-8)
    assert_allclose(model.arrays["intercepts"][0], expected.intercept_, atol=1e-8)


@pytest.mark.parametrize("class_count", [2, 4])
@pytest.mark.parametrize("feature_count", [6, 100])
def test_logistic_lambda_equals_sklearn_alpha_per_row(class_count, feature_count):
    rows = make_linear_rows(class_count=class_count, feature_count=feature_count)
    expected = LogisticRegression(alpha=0.02 * len(rows), tol=1e-12, solver="newton-cg").fit(rows.x, rows.y)
    model = fit_model(rows, lambda_=0.02)
    assert_allclose(model.arrays["weights"], expected.coef_, atol=1e-6)
    assert_allclose(predict_outputs(model, rows.x), expected.predict_proba(rows.x), atol=1e-6)


@pytest.mark.parametrize("lambda_", [0, 1e-2])
@pytest.mark.parametrize(("feature_count", "density"), [(6, None), (100, None), (30, 0.2)])
@pytest.mark.parametrize(("class_count", "initial_class_count"), [(2, 2), (4, 4), (4, 3)])
def test_warm_start_does_not_change_the_solution(
    class_count, initial_class_count, feature_count, density, lambda_
):
    """A duplicate column makes the unpenalised optimum non-unique."""
    rows = make_linear_rows(0, 81, feature_count, class_count, density=density)
    rows = replace(rows, x=rows.x[:, [*range(feature_count), 0]])
    initial_rows = make_linear_rows(1, 20, feature_count + 1, initial_class_count, density=density)
    params, initial_model = {"lambda": lambda_}, fit_model(initial_rows, lambda_=1e-8)
    model = LINEAR.fit_with_warm_start(rows, params, initial_model, TaskContext())
    assert model.converged
    for name, expected in fit_model(rows, lambda_=lambda_).arrays.items():
        assert_allclose(model.arrays[name], expected, atol=1e-6)


def test_logistic_fit_does_not_depend_on_the_memory_layout():
    rows = make_linear_rows(row_count=301, class_count=3)
    expected = fit_model(rows, lambda_=0.01).arrays["weights"]
    for x in (np.asfortranarray(rows.x), rows.x[::-1].repeat(2, axis=1)[::-1, ::2]):
        assert_allclose(fit_model(replace(rows, x=x), lambda_=0.01).arrays["weights"], expected, atol=1e-12)


@pytest.mark.parametrize("seed", range(60))
def test_every_solver_reaches_the_optimum(seed):
    rng = np.random.default_rng(seed)
    feature_count, density = [(5, None), (90, None), (2100, None), (40, 0.2), (3000, 0.01)][seed % 5]
    rows = make_linear_rows(seed, 60, feature_count, [0, 2, 3][seed % 3], rng.random() < 0.5, density)
    if not density:
        rows.x[:, 1], rows.x[:, 2] = rows.x[:, 0], 0.1
    l1_ratio, lambda_ = [0, 0.5, 1, 1][seed % 4], 10 ** rng.uniform(-4, -1)
    model = fit_model(rows, penalty="elastic", l1_ratio=l1_ratio, lambda_=lambda_)
    assert compute_kkt_violation(rows, model, lambda_, l1_ratio) < 1e-6


@pytest.mark.parametrize(("l1_ratio", "lambda_"), [(0, 0), (0, 1e-3), (0.5, 0.01), (1, 0.01)])
def test_softmax_with_many_coefficients_reaches_the_optimum(l1_ratio, lambda_):
    rows = make_linear_rows(row_count=300, feature_count=110, class_count=6, is_weighted=True)
    model = fit_model(rows, penalty="elastic", l1_ratio=l1_ratio, lambda_=lambda_)
    assert compute_kkt_violation(rows, model, lambda_, l1_ratio) < 1e-8


@pytest.mark.parametrize(("feature_count", "density"), [(6, None), (200, None), (30, 0.2), (2500, 0.02)])
def test_rank_deficient_design_gives_minimum_norm_solution(feature_count, density):
    rows = make_linear_rows(feature_count=feature_count, density=density)
    rows = replace(rows, x=rows.x[:, [*range(feature_count), 0, 1]])
    x = rows.x.toarray() if density else rows.x
    expected = np.linalg.lstsq(x - x.mean(axis=0), rows.y - rows.y.mean(), rcond=1e-10)[0]
    assert_allclose(fit_model(rows).arrays["weights"][0], expected, atol=1e-5)


def test_near_collinearity_is_distinguished_from_exact_collinearity():
    x = make_linear_rows(row_count=5000, feature_count=3).x
    x[:, 1] = x[:, 0] + 1e-8 * x[:, 1]
    assert_allclose(fit_model(Rows(x, x @ [3.0, -1, 2])).arrays["weights"], [[3, -1, 2]], atol=1e-6)


def test_a_million_sparse_columns_are_not_densified():
    rows = make_linear_rows(row_count=20_000, feature_count=1_000_000, class_count=2, density=1e-6)
    assert compute_kkt_violation(rows, fit_model(rows, lambda_=0.01), 0.01, 0) < 1e-6


@pytest.mark.parametrize(("class_count", "l1_ratio"), [(0, 1), (2, 1), (0, 0.5)])
def test_sparse_lasso_gives_duplicate_columns_equal_coefficients(class_count, l1_ratio):
    rows = make_linear_rows(
        row_count=600, feature_count=2500, class_count=class_count, is_weighted=True, density=0.004
    )
    rows = replace(rows, x=rows.x[:, [*range(2500), *range(500)]])
    model = fit_model(rows, penalty="elastic", l1_ratio=l1_ratio, lambda_=1e-4)
    coef = model.arrays["weights"][0]
    assert compute_kkt_violation(rows, model, 1e-4, l1_ratio) < 1e-6
    assert coef[:500].any() and (coef[:500] == coef[2500:]).all()


@pytest.mark.parametrize("class_count", [0, 2, 3])
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_diagonal_preconditioner_matches_cholesky_factor(class_count, l1_ratio, monkeypatch):
    rows = make_linear_rows(
        row_count=200, feature_count=40, class_count=class_count, is_weighted=True, density=0.2
    )
    offset_columns = make_linear_rows(1, row_count=200, feature_count=2).x + 30
    rows = replace(rows, x=sparse.hstack([rows.x, sparse.csr_array(offset_columns)], format="csr"))
    params = {"penalty": "elastic", "l1_ratio": l1_ratio, "lambda_": 1e-3}
    expected = predict_outputs(fit_model(rows, **params), rows.x)
    monkeypatch.setattr(path_solver, "MAX_COVARIANCE_TERMS", 0)
    monkeypatch.setattr(preconditioners, "MAX_SPARSE_HESSIAN_ORDER", 0)
    monkeypatch.setattr(l1_solver, "MAX_FACTOR_ORDER", 0)
    assert_allclose(predict_outputs(fit_model(rows, **params), rows.x), expected, atol=1e-5)


@pytest.mark.parametrize(("feature_count", "density"), [(6, None), (110, None), (400, 0.05)])
def test_long_unevenly_spaced_path_matches_single_fits(feature_count, density):
    rows = make_linear_rows(row_count=200, feature_count=feature_count, class_count=6, density=density)
    lambdas = [*np.logspace(1, -3, 40), *(0.1 + 1e-13 * np.arange(5)), 0.1]
    result = LINEAR.score(
        Fold(rows, rows.x), [{"lambda": lambda_} for lambda_ in lambdas], TaskContext(), True
    )
    assert result.converged.all()
    for index in (25, 39, 45):
        expected = predict_outputs(fit_model(rows, lambda_=lambdas[index]), rows.x)
        assert_allclose(result.scores[index], expected, atol=1e-5)


@pytest.mark.parametrize("penalty", ["l1", "l2"])
def test_reaching_the_iteration_limit_is_marked_as_not_converged(penalty, monkeypatch):
    monkeypatch.setattr(l1_solver, "MAX_PASS_COUNT", 2)
    monkeypatch.setattr(l2_solver, "MAX_ITERATIONS", 3)
    rows = make_linear_rows(feature_count=2500, density=0.02)
    assert not LINEAR.fit(rows, {"penalty": penalty, "lambda": 1e-4}, TaskContext()).converged


@pytest.mark.parametrize("class_count", [2, 3])
def test_sparse_separable_classes_converge_without_a_penalty(class_count):
    rows = make_linear_rows(row_count=200, feature_count=2500, class_count=class_count, density=0.01)
    assert_allclose(predict_outputs(fit_model(rows), rows.x), np.eye(class_count)[rows.y], atol=1e-5)


def test_l1_softmax_reaches_the_optimum_beyond_the_factor_limit(monkeypatch):
    monkeypatch.setattr(l1_solver, "MAX_FACTOR_ORDER", 30)
    rows = make_linear_rows(row_count=300, feature_count=110, class_count=6)
    assert compute_kkt_violation(rows, fit_model(rows, penalty="l1", lambda_=0.01), 0.01, 1) < 1e-8


@pytest.mark.parametrize("convert_matrix", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("penalty", ["l1", "l2"])
def test_constant_columns_give_the_class_priors(convert_matrix, penalty):
    rows = Rows(convert_matrix(np.ones((4, 3))), np.array([0, 0, 0, 1]), ("a", "b"))
    assert_allclose(
        predict_outputs(fit_model(rows, penalty=penalty, lambda_=0.1), rows.x), [[0.75, 0.25]] * 4
    )


def test_separable_and_absent_classes():
    x = np.arange(12.0)[:, None]
    for y in ([3] * 12, [1] * 6 + [3] * 6, [0] * 4 + [1] * 4 + [3] * 4):
        model = fit_model(Rows(x, np.array(y), tuple("abcd")))
        assert_allclose(predict_outputs(model, x), np.eye(4)[y], atol=1e-6)


@pytest.mark.parametrize("class_count", [0, 3])
def test_a_fit_can_be_cancelled(class_count):
    context, rows = TaskContext(), make_linear_rows(class_count=class_count)
    context.stop.cancel()
    with pytest.raises(Cancelled):
        LINEAR.score(Fold(rows, rows.x), [{"lambda": 0.1}], context, False)
