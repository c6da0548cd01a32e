"""The confidence interval of one model's score, from its predictions on independent units."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hpcval.engine.rows import Array
from hpcval.engine.scoring.metric import Metric, MetricInput
from hpcval.engine.scoring.user_metric import count_validation_blocks, is_user_metric
from hpcval.engine.statistics.resampling_units import (
    ResamplingUnits,
    compute_jackknife_influences,
    compute_norms,
)
from hpcval.engine.statistics.residual_scale import (
    UNSEEN_UNIT_COUNT,
    compute_drift_factor,
    compute_skew_factor,
)
from hpcval.engine.statistics.student_t import MAX_DEGREES_OF_FREEDOM, compute_t_critical_value

CONFIDENCE_LEVEL = 0.95
MIN_INTERVAL_UNITS = 6
MIN_EFFECTIVE_UNITS = 4
"""With fewer of either, no interval is given. The effective count, Kish's, is lower if sizes are unequal."""
MAX_TAIL_INDEX = 0.8
"""The mean of a Pareto tail is 1 / (1 - index) times its threshold, so the index is capped below 1."""


class Interval(NamedTuple):
    """Both bounds are NaN if the data does not support an interval."""

    low: float = math.nan
    high: float = math.nan


def compute_interval(metric: Metric, inputs: MetricInput, units: ResamplingUnits, score: float) -> Interval:
    """Return the interval around `score`, the estimate for the one candidate of `inputs`."""
    weights = np.ones(len(units.positions)) if inputs.weights is None else inputs.weights[units.positions]
    effective_count = round(_compute_effective_size(np.bincount(units.unit_indices, weights)))
    has_enough_units = units.unit_count >= MIN_INTERVAL_UNITS and effective_count >= MIN_EFFECTIVE_UNITS
    if not has_enough_units or not math.isfinite(score):
        return Interval()
    sums = metric.compute_sums(inputs, units.bucket_starts, units.positions)
    standard_error = float(compute_norms(compute_jackknife_influences(metric, sums)[1])[0])
    sample_size = min(effective_count, units.bucket_count)
    if is_user_metric(metric.name):  # Its range and distribution are unknown.
        t = compute_t_critical_value(
            1 - CONFIDENCE_LEVEL, max(2, min(sample_size, count_validation_blocks(inputs)) // 3)
        )
        return (
            Interval(score - t * standard_error, score + t * standard_error)
            if standard_error > 1e-9 * abs(score)
            else Interval()
        )
    loss = metric.to_distance(score)
    if metric.task == "regression" or metric.required_output == "probabilities":
        # Losses are skewed, so their variance has fewer degrees of freedom than that of a normal sample.
        # The mean loss of a period is less skewed than that of a row or a group.
        degrees_of_freedom = max(2, sample_size // (3 if units.times is None else 2))
        t = compute_t_critical_value(1 - CONFIDENCE_LEVEL, degrees_of_freedom)
        low, high = _compute_log_interval(loss, t * standard_error)
        high = max(high, loss + _estimate_unseen_loss(metric, inputs, units, weights, sums[0].sum(axis=0)))
        if metric.task == "regression":
            high *= _compute_scale_factor(metric, inputs, units, weights)
    else:
        degrees_of_freedom = sample_size // 2
        if units.unit_count == units.row_count:  # Independent rows have the plug-in binomial variance.
            degrees_of_freedom = MAX_DEGREES_OF_FREEDOM
            standard_error *= math.sqrt(1 - 1 / units.bucket_count)
        t = compute_t_critical_value(1 - CONFIDENCE_LEVEL, degrees_of_freedom)
        low, high = _compute_rate_interval(metric, inputs, weights, units, loss, standard_error, t)
    if not math.isfinite(high - low):
        return Interval()
    return Interval(1 - high, 1 - low) if metric.higher_is_better else Interval(low, high)


def _compute_effective_size(weights: Array) -> float:
    return float(weights.sum() ** 2 / (weights @ weights)) if weights.any() else 0.0


def _compute_log_interval(loss: float, half_width: float) -> tuple[float, float]:
    """Return the t interval on the log scale, where a mean of positive losses is less skewed."""
    factor = math.exp(min(half_width / loss, 700)) if loss > 0 else 1
    return loss / factor, loss * factor


def _compute_scale_factor(
    metric: Metric, inputs: MetricInput, units: ResamplingUnits, weights: Array
) -> float:
    """Return the factor on the upper bound of the loss for a skewed target and for drift."""
    order = np.arange(len(weights)) if units.times is None else np.argsort(units.times, kind="stable")
    positions = units.positions[order[weights[order] > 0]]
    y_true = inputs.y_true[positions]
    residuals = y_true - inputs.y_pred[0][positions]
    factor = 1.0 if units.times is None else compute_drift_factor(residuals)
    if metric.name in ("mse", "rmse"):  # The tail hardly affects absolute errors, and cancels in R2.
        factor *= compute_skew_factor(y_true, residuals)
    return factor if metric.name in ("mse", "r2") else math.sqrt(factor)


def _estimate_unseen_loss(
    metric: Metric, inputs: MetricInput, units: ResamplingUnits, weights: Array, totals: Array
) -> float:
    """Return how much the loss would rise with `UNSEEN_UNIT_COUNT` units beyond the worst one.

    A sample from a heavy tail usually lacks the units that dominate the mean, and then understates the
    standard error too. Hill's estimator of the tail index extrapolates the loss of those units.
    """
    row_losses = next(metric.compute_terms(inputs.take_rows(units.positions)))[0]
    # The tail of a series is that of its rows, since drift has its own allowance.
    is_series = units.times is not None and metric.task == "regression"
    unit_indices = np.arange(len(weights)) if is_series else units.unit_indices
    unit_losses = np.bincount(unit_indices, row_losses * weights)
    tail_count = math.isqrt(len(unit_losses))
    threshold, *tail = np.partition(unit_losses, -tail_count - 1)[-tail_count - 1 :]
    if not threshold + sum(tail) > 0:
        return 0.0
    threshold = max(threshold, unit_losses.mean() / 2)
    # Hill's estimate is about 0.45 for 100 squared normal errors, whose index is 0. The power shrinks it.
    tail_index = float(np.log(np.maximum(np.array(tail) / threshold, 1)).mean()) ** 1.5
    unit_weights = np.bincount(unit_indices, weights)
    worst_index = (unit_losses - unit_weights * totals[0] / totals[1]).argmax()
    unseen_loss = UNSEEN_UNIT_COUNT * unit_losses[worst_index] / (1 - min(tail_index, MAX_TAIL_INDEX))
    unseen_weight = UNSEEN_UNIT_COUNT * unit_weights[worst_index]
    increase = (totals[0] + unseen_loss) / (totals[1] + unseen_weight) * totals[1] - totals[0]
    extended_totals = totals.copy()
    extended_totals[[0, 3] if metric.name == "r2" else 0] += increase  # Residuals add to the variance of y.
    return float(metric.to_loss(metric.score_sums(extended_totals) - metric.score_sums(totals)))


def _compute_rate_interval(
    metric: Metric,
    inputs: MetricInput,
    weights: Array,
    units: ResamplingUnits,
    loss: float,
    standard_error: float,
    t: float,
) -> tuple[float, float]:
    """Return Wilson's score interval, or Newcombe's (2006, method 5) for the AUC.

    Where the jackknife's variance exceeds that of independent rows, the ratio is applied as a design effect.
    """
    y_true = inputs.y_true[units.positions]
    rows_per_prediction = units.row_count / len(y_true)
    class_weights = np.bincount(y_true, weights)
    class_squares = np.bincount(y_true, weights**2)[class_weights > 0]
    class_weights = class_weights[class_weights > 0]
    class_sizes = class_weights**2 / class_squares * rows_per_prediction
    balanced_size = float(len(class_sizes) ** 2 / (1 / class_sizes).sum())
    if metric.name in ("kappa", "mcc", "macro-f1", "f1", "average-precision"):
        # With a rare class, these have heavier tails than a rate.
        t = max(t, compute_t_critical_value(1 - CONFIDENCE_LEVEL, max(4, int(balanced_size) // 6)))
    if metric.name in ("balanced-error", "balanced-accuracy", "macro-f1", "auc"):
        sample_size = balanced_size
    elif metric.needs_positive_class:
        class_mask = (y_true == inputs.positive_index) != (metric.name == "specificity")
        sample_size = _compute_effective_size(weights[class_mask]) * rows_per_prediction
    else:
        sample_size = _compute_effective_size(weights) * rows_per_prediction
    # 1 - kappa is the error rate relative to that of chance agreement.
    scale = 1 - 1 / _compute_effective_size(class_weights) if metric.name in ("kappa", "mcc") else 1
    if not scale > 0:
        return Interval()
    rate = min(max(loss * scale, 0), 1)

    def compute_variance(theta: float) -> float:
        if metric.name != "auc":
            return float(theta * (1 - theta) / sample_size)
        row_count = class_sizes.sum()
        shape = 1 + (row_count / 2 - 1) * ((1 - theta) / (2 - theta) + theta / (1 + theta))
        return float(theta * (1 - theta) * shape * inverse_pair_count)

    with np.errstate(divide="ignore"):
        pair_counts = class_sizes * (class_sizes.sum() - class_sizes)
        inverse_pair_count = np.mean(1 / pair_counts) / (len(class_sizes) - 1)
    if rate < 1e-9 or rate > 1 - 1e-9:  # The jackknife shows no variance, so assume one row per unit.
        design_effect = units.row_count / units.unit_count
        if metric.name in ("error", "accuracy") and not rate:  # The exact binomial bound.
            return 0, 1 - ((1 - CONFIDENCE_LEVEL) / 2) ** (design_effect / sample_size)
    else:
        design_effect = max(1, (standard_error * scale) ** 2 / compute_variance(rate))

    def is_accepted(theta: float) -> bool:
        return (theta - rate) ** 2 <= t**2 * design_effect * compute_variance(theta)

    low, high = (_find_acceptance_boundary(is_accepted, rate, limit) / scale for limit in (0, 1))
    return low, min(high, 2)


def _find_acceptance_boundary(is_accepted: Callable[[float], bool], inside: float, outside: float) -> float:
    for _ in range(40):
        middle = (inside + outside) / 2
        inside, outside = (middle, outside) if is_accepted(middle) else (inside, middle)
    return inside
