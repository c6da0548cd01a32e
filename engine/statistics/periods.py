"""Periods of a time series that are long enough to be resampled as independent units."""

import math

import numpy as np

from hpcval.engine.rows import Array
from hpcval.engine.scoring.metric import MetricInput
from hpcval.engine.statistics.bias_correction import MIN_UNITS
from hpcval.engine.statistics.intervals import MIN_INTERVAL_UNITS
from hpcval.engine.statistics.residual_scale import measure_autocorrelation_time

AUTOCORRELATION_TIMES_PER_PERIOD = 3


def assign_periods(times: Array, groups: Array | None, inputs: MetricInput) -> Array:
    """Return the period of each row of `inputs`, which holds one candidate's predictions.

    A period has the cube root of the row count, or more rows if the errors are autocorrelated. Rows with the
    same time or group share a period. A series shorter than `MIN_INTERVAL_UNITS` autocorrelation times
    gets `MIN_UNITS` periods: enough for a point estimate, but not for an interval.
    """
    order, row_count = np.argsort(times, kind="stable"), len(times)
    autocorrelation_time = max(
        measure_autocorrelation_time(series[order]) for series in _list_error_series(inputs)
    )
    length = max(round(row_count ** (1 / 3)), AUTOCORRELATION_TIMES_PER_PERIOD * autocorrelation_time)
    is_long_enough = row_count >= MIN_INTERVAL_UNITS * autocorrelation_time
    period_count = max(MIN_INTERVAL_UNITS, math.floor(row_count / length)) if is_long_enough else MIN_UNITS
    ranks = np.searchsorted(times[order], times)
    if groups is not None:
        _, first_indices, group_indices = np.unique(groups[order], return_index=True, return_inverse=True)
        ranks[order] = ranks[order[first_indices]][group_indices]
    periods: Array = ranks * period_count // row_count
    return periods


def _list_error_series(inputs: MetricInput) -> list[Array]:
    if not inputs.class_count:
        residuals = inputs.y_pred[0] - inputs.y_true
        return [residuals, np.abs(residuals)]
    return [
        (inputs.y_pred[0] != inputs.y_true).astype(float),
        np.sign(inputs.y_pred[0] - 1.0 * inputs.y_true),
    ]
