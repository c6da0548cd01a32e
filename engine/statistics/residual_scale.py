"""How far a sample may understate the scale of a regression's residuals.

A standard error cannot show this, because the same samples understate it too: those that lack the tail of a
skewed target, and series that cover too little of a slow drift.
"""

import math

import numpy as np

from hpcval.engine.rows import Array

UNSEEN_UNIT_COUNT = 3
"""The rule of three: with 95% confidence, under 3 / n of all units are worse than the worst of n."""
SIGMA_PER_L_SKEWNESS = 2.15
"""The ratio of a lognormal distribution's log-scale deviation to its L-skewness (Hosking 1990)."""
MAX_SKEW_FACTOR = 4
"""A sample that is more skewed has reached the tail, which its standard error then reflects."""
MIN_DISTINCT_TARGETS = 10
RANDOM_WALK_LENGTH = 12
"""Most random walks appear shorter than this many autocorrelation times, whatever their length."""
MIN_SERIES_LENGTH = 16
"""In autocorrelation times. Under 1% of random walks appear as long."""


def compute_skew_factor(y_true: Array, residuals: Array) -> float:
    """Return the ratio of the mean squared residual to its part within the range that a sample covers.

    The tail is that of a shifted lognormal distribution with the L-skewness of the distinct targets. A model
    that leaves symmetric residuals explains that skew, and gets no allowance.
    """
    targets = np.unique(y_true)
    if len(targets) < MIN_DISTINCT_TARGETS:
        return 1.0
    skewness = min(abs(_compute_l_skewness(targets)), 2 * abs(_compute_l_skewness(np.sort(residuals))))
    # Weighting a lognormal density by the square shifts its normal quantiles by 2 sigma.
    quantiles = np.linspace(0, 6, 61)
    tail_fractions = [math.erfc(quantile / math.sqrt(2)) / 2 for quantile in quantiles]
    unseen_fraction = UNSEEN_UNIT_COUNT / len(targets)
    limit = float(np.interp(unseen_fraction, tail_fractions[::-1], quantiles[::-1]))
    seen_loss_fraction = math.erfc((2 * SIGMA_PER_L_SKEWNESS * skewness - limit) / math.sqrt(2)) / 2
    return min(max(1, (1 - unseen_fraction) / seen_loss_fraction), MAX_SKEW_FACTOR)


def compute_drift_factor(residuals: Array) -> float:
    """Return the allowance for the mean squared residual of a series, which is in time order.

    It is infinite if the series may be a random walk, which has no stationary variance.
    """
    with np.errstate(all="ignore"):
        # Absolute steps are robust to the jump where one fold's model replaces another's.
        decay = np.pi / 4 * np.abs(np.diff(residuals)).mean() ** 2 / residuals.var()  # 1 - correlation
        lag_one_time = 2 / decay - 1
    length = len(residuals) / np.fmax(measure_autocorrelation_time(residuals), lag_one_time)
    return float((1 - (RANDOM_WALK_LENGTH / length) ** 3) ** -4) if length >= MIN_SERIES_LENGTH else math.inf


def measure_autocorrelation_time(series: Array) -> float:
    """Return 1 + 2 * the sum of the autocorrelations, by Geyer's (1992) initial positive sequence."""
    with np.errstate(all="ignore"):
        deviations = series - series.mean()
        size = 1 << (2 * len(series) - 1).bit_length()
        covariances = np.fft.irfft(np.abs(np.fft.rfft(deviations, size)) ** 2)[: len(series) // 2 * 2]
        pair_sums = covariances.reshape(-1, 2).sum(axis=1) / (deviations @ deviations)
    return max(1.0, 2 * float(pair_sums[np.logical_and.accumulate(pair_sums > 0)].sum()) - 1)


def _compute_l_skewness(sorted_values: Array) -> float:
    count, deviations = len(sorted_values), sorted_values - sorted_values.mean()
    ranks = np.arange(count)
    first_moment = float(deviations @ (ranks / (count - 1)))
    second_moment = float(deviations @ (ranks / (count - 1) * (ranks - 1) / (count - 2)))
    return 3 * (second_moment / first_moment - 1) if first_moment > 0 else 0.0
