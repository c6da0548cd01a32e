"""What the solvers do only on wide or large designs: screening, looser tolerances and cheaper Hessians."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from hpcval.engine.context import CancellationToken, TaskContext
from hpcval.engine.errors import Cancelled
from hpcval.engine.families.linear import l2_solver
from hpcval.engine.families.linear.fitting import fit_candidates
from hpcval.engine.families.linear.least_squares import DesignSvd
from hpcval.engine.families.linear.linear_operator import DesignOperator
from tests.engine.families.linear.helpers import (
    LINEAR,
    compute_kkt_violation,
    fit_model,
    make_linear_rows,
    predict_outputs,
)


def fit_path(rows, lambdas, **params):
    candidates = [params | {"lambda": lambda_} for lambda_ in lambdas]
    models = dict(fit_candidates(rows, candidates, CancellationToken()))
    assert all(model.converged for model in models.values())
    return [models[index] for index in range(len(lambdas))]


@pytest.mark.parametrize("instruction_set", ["baseline", ""])
@pytest.mark.parametrize("class_count", [0, 2, 3])
@pytest.mark.parametrize(("row_count", "feature_count"), [(45, 700), (530, 40)])
def test_screening_misses_no_column(row_count, feature_count, class_count, instruction_set, monkeypatch):
    """An outlier leaves the other values of its column with few quantisation levels."""
    monkeypatch.setenv("HPCVAL_ISA", instruction_set)
    rows = make_linear_rows(0, row_count, feature_count, class_count, is_weighted=True)
    rows.x[np.arange(feature_count) % row_count, np.arange(feature_count)] *= np.arange(feature_count) % 30
    lambdas = np.logspace(1, -3, 30)
    for lambda_, model in zip(lambdas, fit_path(rows, lambdas, penalty="l1"), strict=True):
        assert compute_kkt_violation(rows, model, lambda_, 1) < 1e-6


@pytest.mark.parametrize("class_count", [0, 2, 3])
def test_l1_path_with_extreme_lambdas_reaches_the_optimum(class_count):
    rows, lambdas = make_linear_rows(class_count=class_count, row_count=300), [1e300, 0.1, 1e-200, 1e-300]
    for lambda_, model in zip(lambdas, fit_path(rows, lambdas, penalty="l1"), strict=True):
        assert compute_kkt_violation(rows, model, lambda_, 1) < 1e-6


@pytest.mark.parametrize("class_count", [0, 2])
def test_large_sparse_active_set_meets_the_iterative_tolerance(class_count):
    rows = make_linear_rows(row_count=1_000, feature_count=3_000, class_count=class_count, density=0.005)
    model = fit_model(rows, penalty="l1", lambda_=2e-5)
    assert np.count_nonzero(model.arrays["weights"]) > 500
    assert compute_kkt_violation(rows, model, 2e-5, 1) < 2e-6


@pytest.mark.parametrize(
    ("row_count", "feature_count", "class_count", "density"),
    [(7_000, 40, 2, None), (500, 110, 6, None), (1_500, 2_000, 5, 0.02)],
)
def test_large_l2_path_agrees_with_the_strict_tolerance(
    row_count, feature_count, class_count, density, monkeypatch
):
    rows = make_linear_rows(0, row_count, feature_count, class_count, density=density)
    lambdas = np.logspace(0, -3, 8)
    assert rows.x.size * (class_count if class_count > 2 else 1) > l2_solver.LARGE_PROBLEM_SIZE
    models = fit_path(rows, lambdas)
    monkeypatch.setattr(l2_solver, "LARGE_PROBLEM_SIZE", np.inf)
    for index in (3, 7):
        expected = predict_outputs(fit_model(rows, lambda_=lambdas[index]), rows.x)
        assert_allclose(predict_outputs(models[index], rows.x), expected, atol=2e-4)


@pytest.mark.parametrize("instruction_set", ["baseline", ""])
@pytest.mark.parametrize("output_count", [1, 3, 8, 13])
def test_sparse_products_equal_scipy(output_count, instruction_set, monkeypatch):
    monkeypatch.setenv("HPCVAL_ISA", instruction_set)
    rng = np.random.default_rng(0)
    x = sparse.random_array((30, 50), density=0.05, format="csr", rng=rng)
    operator, coef, row_values = (
        DesignOperator(x),
        rng.random((output_count, 50)),
        rng.random((output_count, 30)),
    )
    assert_allclose(operator.apply(coef), coef @ x.T)
    assert_allclose(operator.apply_transpose(row_values), row_values @ x)
    assert_allclose(operator.sum_squares(row_values), row_values @ x.power(2))


@pytest.mark.parametrize("instruction_set", ["baseline", ""])
@pytest.mark.parametrize("output_count", [1, 2, 5, 8, 9])
def test_dense_products_equal_numpy(output_count, instruction_set, monkeypatch):
    monkeypatch.setenv("HPCVAL_ISA", instruction_set)
    rng = np.random.default_rng(0)
    x, coef, row_values = (
        rng.random((7, 1_043)).T,
        rng.random((output_count, 7)),
        rng.random((output_count, 1_043)),
    )
    assert_allclose(DesignOperator(x).apply(coef), coef @ x.T)
    assert_allclose(DesignOperator(x).apply_transpose(row_values), row_values @ x)


@pytest.mark.parametrize("lambda_", [1e-2, 1e-6])
def test_large_single_softmax_fit_agrees_with_the_strict_tolerance(lambda_, monkeypatch):
    rows = make_linear_rows(row_count=2_501, feature_count=30, class_count=4)
    assert rows.x.size * 4 > l2_solver.LARGE_PROBLEM_SIZE
    outputs = predict_outputs(fit_model(rows, lambda_=lambda_), rows.x)
    monkeypatch.setattr(l2_solver, "LARGE_PROBLEM_SIZE", np.inf)
    assert_allclose(outputs, predict_outputs(fit_model(rows, lambda_=lambda_), rows.x), atol=2e-4)


@pytest.mark.parametrize("row_difference", [0, 1e-7, 1])
def test_wide_ridge_resolves_nearly_equal_rows(row_difference):
    rows = make_linear_rows(row_count=20, feature_count=100)
    rows.x[1] = rows.x[0] + row_difference * rows.x[1]
    coef = DesignSvd.from_design(rows.x, np.zeros(1), np.ones(100)).solve_ridge(rows.y, np.zeros(1))
    expected = np.linalg.lstsq(rows.x, rows.y, rcond=1e-12)[0]
    assert_allclose(coef[0], expected, atol=1e-6 * abs(expected).max())


@pytest.mark.parametrize("convert_matrix", [np.asarray, sparse.csr_array])
def test_l1_fit_can_be_cancelled(convert_matrix):
    context, rows = TaskContext(), make_linear_rows(class_count=3)
    context.stop.cancel()
    with pytest.raises(Cancelled):
        LINEAR.fit(replace(rows, x=convert_matrix(rows.x)), {"penalty": "l1", "lambda": 0.01}, context)
