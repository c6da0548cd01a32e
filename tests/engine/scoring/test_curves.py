"""The curves agree with scikit-learn's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics
from sklearn.calibration import calibration_curve
from sklearn.linear_model import LogisticRegression

from hpcval.engine.scoring.curves import (
    CURVE_GRID,
    compute_calibration_curve,
    compute_ranking_curves,
    fit_calibration_slope,
)

RNG = np.random.default_rng(0)
LOGITS, WEIGHTS = RNG.normal(-1, 2, 400), RNG.uniform(0.5, 2, 400)
Y_TRUE = RNG.random(400) < 1 / (1 + np.exp(-LOGITS / 2))
PROBABILITIES = 1 / (1 + np.exp(-LOGITS))


@pytest.mark.parametrize("decimals", [0, 9])
def test_ranking_curves_match_with_ties_and_weights(decimals):
    arguments, options = (Y_TRUE, LOGITS.round(decimals)), {"sample_weight": WEIGHTS}
    curves = compute_ranking_curves(*arguments, WEIGHTS)
    assert curves.auc == pytest.approx(metrics.roc_auc_score(*arguments, **options))
    assert curves.average_precision == pytest.approx(metrics.average_precision_score(*arguments, **options))
    assert_allclose(
        curves.true_positive_rates, np.interp(CURVE_GRID, *metrics.roc_curve(*arguments, **options)[:2])
    )
    assert curves.precisions[1:].mean() == pytest.approx(curves.average_precision, abs=0.005)


def test_calibration_curve_matches_and_clusters_repeated_rows():
    units = np.arange(400)
    curve = compute_calibration_curve(Y_TRUE, PROBABILITIES, np.ones(400), units, 10)
    expected = calibration_curve(Y_TRUE, PROBABILITIES, n_bins=10, strategy="quantile")
    assert_allclose((curve.frequencies, curve.mean_probabilities), expected)
    assert_allclose(curve.standard_errors, np.sqrt(expected[0] * (1 - expected[0]) / 40))
    repeated = (np.tile(array, 2) for array in (Y_TRUE, PROBABILITIES, np.ones(400), units))
    assert_allclose(compute_calibration_curve(*repeated, 10), curve)


def test_calibration_slope_is_that_of_a_logistic_regression():
    expected = LogisticRegression(alpha=0, tol=1e-10).fit(LOGITS[:, None], Y_TRUE, WEIGHTS).coef_.item()
    assert fit_calibration_slope(Y_TRUE, PROBABILITIES, WEIGHTS) == pytest.approx(expected, rel=1e-5)
    assert np.isnan(fit_calibration_slope(Y_TRUE, np.full(400, 0.3), WEIGHTS))
    assert np.isnan(fit_calibration_slope(LOGITS > 0, PROBABILITIES, WEIGHTS))
