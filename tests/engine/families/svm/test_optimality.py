"""The KKT conditions, checked in double precision with scikit-learn's kernel values."""

import numpy as np
import pytest
from sklearn.metrics.pairwise import pairwise_kernels

from hpcval.engine.context import TaskContext
from hpcval.engine.errors import InputError
from hpcval.engine.families.svm.bindings import get_instruction_set
from hpcval.engine.families.svm.prediction import compute_decision_values
from tests.engine.families.svm.problems import FORMULATIONS, KERNELS, fit_svm_model, make_params, make_problem


def assert_kkt_conditions(formulation, rows, params, slack=1e-4):
    model = fit_svm_model(rows, params)
    kernel, signed_alpha = model.kernel, np.zeros(len(rows))
    signed_alpha[model.support_indices] = model.coefficients[0]
    kernel_options = {"gamma": kernel.gamma, "degree": kernel.degree, "coef0": kernel.coef0}
    values = (
        pairwise_kernels(rows.x, metric=kernel.name, filter_params=True, **kernel_options) @ signed_alpha
        - model.rho
    )
    assert compute_decision_values(model, rows.x, TaskContext())[:, 0] == pytest.approx(
        values, abs=1e-6 + 1e-15 * np.abs(signed_alpha).sum()
    )
    weights = np.ones(len(rows)) if rows.weights is None else rows.weights
    signs, bound, tolerance = 1 - 2 * rows.y, params["C"] * weights, params["tolerance"] + slack
    assert signed_alpha.sum() == pytest.approx(
        params["nu"] * weights.sum() if formulation == "one-class" else 0, abs=1e-6
    )
    # The gradient with respect to alpha is the signed distance from the margin.
    if formulation == "one-class":
        alpha, gradient, bound = signed_alpha, values, weights
    elif formulation.endswith("svc"):
        alpha, gradient = signs * signed_alpha, signs * values - 1
        if formulation == "nu-svc":
            scale = alpha.sum() / (params["nu"] * weights.sum())
            bound = scale * weights
    else:
        errors, alpha = rows.y - values, np.abs(signed_alpha)
        epsilon = params["epsilon"]
        if formulation == "nu-svr":
            epsilon, tolerance = np.abs(errors[signed_alpha != 0]).min(), 2 * tolerance
            alpha_fraction = alpha.sum() / bound.sum()
            assert alpha_fraction == pytest.approx(params["nu"]) or (
                alpha_fraction < params["nu"] and epsilon < tolerance
            )
        gradient = epsilon - np.where(signed_alpha == 0, np.abs(errors), np.sign(signed_alpha) * errors)
    assert np.all((alpha >= 0) & (alpha <= bound * (1 + 1e-9)))
    assert gradient[alpha < bound * (1 - 1e-9)].min(initial=0) > -tolerance
    assert gradient[alpha > 0].max(initial=0) < tolerance


@pytest.mark.usefixtures("each_instruction_set")
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("formulation", FORMULATIONS)
def test_random_problems_satisfy_kkt_conditions(formulation, kernel):
    for seed in range(5):
        rng = np.random.default_rng(seed)
        rows = make_problem(
            formulation, rng.integers(20, 400), rng.integers(2, 40), seed=seed, with_weights=seed % 2
        )
        gamma = (0.1 if kernel == "sigmoid" else 2 ** rng.uniform(-1, 2)) / rows.x.shape[1]
        params = make_params(formulation, kernel=kernel, C=2 ** rng.uniform(-3, 5), gamma=gamma, coef0=0.5)
        assert_kkt_conditions(formulation, rows, params | {"nu": 0.7})


@pytest.mark.usefixtures("each_instruction_set")
@pytest.mark.parametrize("formulation", ["c-svc", "epsilon-svr", "nu-svr"])
@pytest.mark.parametrize(("c_value", "gamma"), [(1e5, 1e-6), (1e5, 1e-4), (1e8, 1e-9), (1e3, 50), (300, 1)])
def test_large_c_or_tiny_gamma_satisfies_kkt_conditions(formulation, c_value, gamma):
    assert_kkt_conditions(
        formulation, make_problem(formulation, 300), make_params(formulation, C=c_value, gamma=gamma), 1e-3
    )


@pytest.mark.parametrize("formulation", ["c-svc", "epsilon-svr", "nu-svr"])
def test_a_linear_kernel_on_badly_scaled_features(formulation):
    rows = make_problem(formulation, 300, 20)
    rows.x[:] *= np.logspace(0, 3, 20)
    assert_kkt_conditions(formulation, rows, make_params(formulation, kernel="linear", C=10.0))


@pytest.mark.usefixtures("each_instruction_set")
@pytest.mark.parametrize("kernel", ["rbf", "polynomial"])
@pytest.mark.parametrize(("row_count", "density"), [(300, 0.02), (300, 0.12), (4200, 0.12)])
def test_features_that_are_mostly_zero(kernel, row_count, density):
    rows = make_problem(row_count=row_count, feature_count=90)
    rows.x[np.random.default_rng(0).random(rows.x.shape) > density] = 0
    assert_kkt_conditions("c-svc", rows, make_params(kernel=kernel, C=3.0, gamma=0.1, coef0=1.0))


@pytest.mark.parametrize("row_count", [4400, pytest.param(9000, marks=pytest.mark.slow)])
def test_thousands_of_free_variables(row_count):
    """9,000 rows exceed the maximum working-set size."""
    rows = make_problem(row_count=row_count, feature_count=12)
    rows.x[:100] = rows.x[100:200]
    assert_kkt_conditions("c-svc", rows, make_params(C=1000.0, gamma=3.0), 1e-3)


@pytest.mark.usefixtures("each_instruction_set")
@pytest.mark.parametrize(("kernel", "feature_count"), [("rbf", 4), ("polynomial", 4), ("linear", 60)])
def test_newton_steps_reduce_the_iteration_count(kernel, feature_count):
    """Covers singular and non-singular Hessians. LIBSVM takes at least 800,000 iterations on these."""
    rows = make_problem("epsilon-svr", 800, feature_count)
    params = make_params(
        "epsilon-svr", kernel=kernel, C=4096.0, gamma=1.0 if kernel == "rbf" else 0.1, coef0=0.3
    )
    assert_kkt_conditions("epsilon-svr", rows, params, 1e-2)
    assert fit_svm_model(rows, params).iteration_counts[0] < 100_000


def test_unknown_instruction_set_is_rejected(monkeypatch):
    monkeypatch.setenv("HPCVAL_ISA", "mmx")
    with pytest.raises(InputError, match=r"mmx.*baseline"):
        get_instruction_set()


@pytest.mark.usefixtures("each_instruction_set")
@pytest.mark.parametrize("formulation", ["c-svc", "one-class"])
@pytest.mark.parametrize("c_value", [0.3, 1.0, 100.0])
@pytest.mark.parametrize("duplicate_count", [0, 8])
def test_kernel_matrix_near_the_identity(formulation, c_value, duplicate_count):
    """Jacobi steps diverge on copies of a row, which SMO must then correct."""
    rows = make_problem(formulation, 600, 60, with_weights=c_value > 1)
    rows.x[1 : 1 + duplicate_count] = rows.x[0]
    params = make_params(formulation, C=c_value, gamma=0.45)
    assert_kkt_conditions(formulation, rows, params)
    assert duplicate_count or fit_svm_model(rows, params).iteration_counts[0] < 400
