"""Polynomial bases, order weights, and the resolution of the linear family's hyperparameters."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression
from sklearn.preprocessing import PolynomialFeatures

from hpcval.engine.context import TaskContext
from hpcval.engine.errors import InputError
from hpcval.engine.rows import Rows
from tests.engine.families.linear.helpers import LINEAR, fit_model, make_linear_rows, predict_outputs


def test_polynomial_regression_matches_sklearn():
    rows, x_test = make_linear_rows(feature_count=3), make_linear_rows(1, feature_count=3).x
    expand_features = PolynomialFeatures(3).fit(rows.x).transform
    expected = LinearRegression().fit(expand_features(rows.x), rows.y).predict(expand_features(x_test))
    for basis in ("power", "legendre"):
        model = fit_model(rows, degree=3, basis=basis)
        assert_allclose(predict_outputs(model, x_test, degree=3, basis=basis), expected, atol=1e-8)


@pytest.mark.parametrize(
    ("order_weights", "penalty_factors"),
    [("uniform", [1, 1, 1, 1]), ("low", [1, 2, 3, 4]), ("high", [4, 3, 2, 1])],
)
def test_order_weights_on_the_legendre_basis(order_weights, penalty_factors):
    x = np.linspace(-1, 1, 15)
    design, y = np.polynomial.legendre.legvander(x, 4), np.exp(2 * x)
    expected = np.linalg.solve(
        design.T @ design / 15 + 0.1 * np.diag([0, *penalty_factors]), design.T @ y / 15
    )
    model = fit_model(
        Rows(x[:, None], y), degree=4, basis="legendre", order_weights=order_weights, lambda_=0.1
    )
    assert_allclose(np.append(model.arrays["intercepts"], model.arrays["weights"]), expected)


def test_overflow_is_marked_as_not_converged_and_predictions_stay_finite():
    rows = make_linear_rows(feature_count=1)
    assert not LINEAR.fit(replace(rows, x=rows.x * 1e9), {"degree": 40}, TaskContext()).converged
    assert np.isfinite(predict_outputs(fit_model(rows, degree=5), rows.x * 1e90, degree=5)).all()


def test_unused_hyperparameters_are_dropped_and_oversized_bases_are_rejected():
    rows = make_linear_rows()

    def resolve_candidates(params):
        return LINEAR.resolve_params({"degree": 1, "basis": "power"} | params, rows, lambda: rows)

    for params in ({}, {"penalty": "none", "lambda": 2.0}, {"lambda": 0.0}):
        assert resolve_candidates(params) == [{"degree": 1, "penalty": "none"}]
    assert resolve_candidates({"lambda": 2.0}) == [{"degree": 1, "lambda": 2.0, "penalty": "l2"}]
    with pytest.raises(InputError, match="degree = 20 on 6 columns gives 230,229 terms"):
        resolve_candidates({"degree": 20})


@pytest.mark.parametrize("class_count", [0, 2, 3])
def test_auto_lambda_path_starts_where_the_first_term_enters(class_count):
    rows = make_linear_rows(class_count=class_count)
    path = LINEAR.resolve_params(
        {"penalty": "elastic", "degree": 2, "order_weights": "low"}, rows, lambda: rows
    )
    max_coefs = [abs(fit_model(rows, **params).arrays["weights"]).max() for params in path[:2]]
    assert len(path) == 100
    assert max_coefs[0] < 1e-6 < max_coefs[1]
