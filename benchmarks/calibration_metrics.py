"""Functions that the calibration benchmark's run files name as the metric."""

import numpy as np
from numpy.typing import NDArray


def compute_f2(y_true: NDArray[np.int64], y_pred: NDArray[np.int64]) -> float:
    """Return the F-score with beta = 2: a ratio, which is biased in a fold with few positive rows."""
    return 5 * int(y_true @ y_pred) / max(1, int(4 * y_true.sum() + y_pred.sum()))


def compute_median_error(y_true: NDArray[np.float64], y_pred: NDArray[np.float64]) -> float:
    """Return the median absolute error: a quantile, for which the jackknife's variance is inconsistent."""
    errors = np.sort(np.abs(y_true - y_pred))
    return float(errors[len(errors) // 2] + errors[(len(errors) - 1) // 2]) / 2
