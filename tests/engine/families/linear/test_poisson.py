"""Poisson regression, compared with scikit-learn."""

import json
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import PoissonRegressor
from sklearn.metrics import mean_poisson_deviance

from hpcval.engine.errors import InputError
from hpcval.engine.family import ProblemSize
from tests.engine.families.linear.helpers import (
    LINEAR,
    compute_kkt_violation,
    fit_model,
    make_count_rows,
    predict_outputs,
)


@pytest.mark.parametrize("lambda_", [0.0, 0.1])
@pytest.mark.parametrize(("density", "is_weighted"), [(None, False), (None, True), (0.3, False)])
def test_lambda_equals_sklearn_alpha(density, is_weighted, lambda_):
    rows = make_count_rows(density=density, is_weighted=is_weighted)
    expected = PoissonRegressor(alpha=lambda_, solver="newton-cholesky", tol=1e-12)
    expected.fit(rows.x, rows.y, rows.weights)
    model = fit_model(rows, loss="poisson", lambda_=lambda_)
    assert_allclose(model.arrays["weights"][0], expected.coef_, atol=1e-7)
    assert_allclose(predict_outputs(model, rows.x, loss="poisson"), expected.predict(rows.x), rtol=1e-6)


@pytest.mark.parametrize("target_scale", [1e-6, 1, 1e6])
@pytest.mark.parametrize(("feature_count", "density"), [(6, None), (300, None), (300, 0.05)])
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_optimum_is_reached_at_any_target_scale(l1_ratio, feature_count, density, target_scale):
    rows = make_count_rows(feature_count=feature_count, density=density, is_weighted=True)
    rows, lambda_ = replace(rows, y=rows.y * target_scale), 0.01 * target_scale
    model = fit_model(rows, loss="poisson", penalty="elastic", l1_ratio=l1_ratio, lambda_=lambda_)
    assert compute_kkt_violation(rows, model, lambda_, l1_ratio, loss="poisson") < 1e-6 * target_scale


def test_predictions_stay_positive_and_finite():
    rows = make_count_rows()
    y_pred = predict_outputs(fit_model(rows, loss="poisson"), (rows.x - 1) * 1e9, loss="poisson")
    assert (y_pred > 0).all() and np.isfinite(y_pred).all()
    all_zero_model = fit_model(replace(rows, y=np.zeros(len(rows))), loss="poisson")
    assert_allclose(predict_outputs(all_zero_model, rows.x, loss="poisson"), 0, atol=1e-100)


def test_negative_target_is_rejected():
    rows = make_count_rows()
    rows.y[3] = -2
    with pytest.raises(InputError, match='loss = "poisson" requires a target of at least 0; got -2'):
        LINEAR.resolve_params({"loss": "poisson"}, rows, lambda: rows)


def test_squared_loss_is_the_default_candidate_and_losses_share_no_group():
    rows = make_count_rows()
    default, squared, poisson = (
        LINEAR.resolve_params({"lambda": 1.0} | params, rows, lambda: rows)[0]
        for params in ({}, {"loss": "squared"}, {"loss": "poisson"})
    )
    assert squared == default
    assert LINEAR.chains([squared, poisson], ProblemSize(80, 6, (), 480, 5, False)) == [[0], [1]]


def test_auto_lambda_path_starts_where_the_first_term_enters():
    rows = make_count_rows()
    path = LINEAR.resolve_params({"penalty": "l1", "loss": "poisson"}, rows, lambda: rows)
    max_coefs = [abs(fit_model(rows, **params).arrays["weights"]).max() for params in path[:2]]
    assert max_coefs[0] < 1e-6 < max_coefs[1]


@pytest.mark.slow
def test_run_selects_the_poisson_loss_for_counts(hpcval, tmp_path):
    rows = make_count_rows(row_count=400)
    np.savez(tmp_path / "counts.npz", x=rows.x, y=rows.y)
    (run_file := tmp_path / "run.toml").write_text(
        '[data]\npath = "counts.npz"\ntask = "regression"\n[select]\nmetric = "poisson-deviance"\n'
        '[[model]]\nfamily = "linear"\nloss = ["squared", "poisson"]\npenalty = "l1"\nlambda = [0.001, 0.1]\n'
    )
    hpcval("batch", run_file)
    candidates = json.loads(hpcval("results", run_file, "--format", "json").stdout)["candidates"]
    # The deviance is undefined for a negative prediction, which the squared loss allows.
    best = min(candidates, key=lambda candidate: candidate["validation"] or np.inf)
    assert best["params"]["loss"] == "poisson"
    training_deviance = mean_poisson_deviance(
        rows.y, PoissonRegressor(alpha=0).fit(rows.x, rows.y).predict(rows.x)
    )
    assert training_deviance < best["validation"] < 1.1 * training_deviance
