"""The allowances for a skewed target and for drift, against distributions with a known variance."""

import numpy as np
import pytest
from scipy.signal import lfilter

from hpcval.engine.statistics.residual_scale import compute_drift_factor, compute_skew_factor


def test_skew_factor_restores_the_typical_sample_variance_of_a_lognormal():
    samples = np.random.default_rng(0).lognormal(0, 1.5, (100, 200))
    variance = np.expm1(1.5**2) * np.exp(1.5**2)
    assert np.median(samples.var(axis=1)) < 0.6 * variance
    assert np.median([y.var() * compute_skew_factor(y, y - y.mean()) for y in samples]) > variance


def test_symmetric_residuals_and_discrete_targets_get_no_skew_allowance():
    rng = np.random.default_rng(0)
    residuals, counts = rng.normal(size=500), rng.poisson(0.3, 500).astype(float)
    assert compute_skew_factor(residuals, residuals) == pytest.approx(1, abs=0.02)
    assert compute_skew_factor(rng.lognormal(0, 2, 500) + residuals, residuals) == pytest.approx(1, abs=0.02)
    assert compute_skew_factor(counts, counts - counts.mean()) == 1
    assert compute_skew_factor(np.arange(20.0), np.zeros(20)) == 1


def test_drift_factor_is_infinite_only_for_a_possible_random_walk():
    innovations = np.random.default_rng(0).normal(size=(100, 300))
    assert np.isinf([compute_drift_factor(series) for series in innovations.cumsum(axis=1)]).mean() >= 0.99
    assert max(compute_drift_factor(series) for series in lfilter([1], [1, -0.5], innovations)) < 1.2
    assert compute_drift_factor(np.zeros(300)) == pytest.approx(1, abs=0.01)
