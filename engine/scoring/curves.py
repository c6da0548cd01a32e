"""ROC, precision-recall and calibration curves of one class against the rest.

`positive_mask`, `scores` and the positive `weights` have shape (row_count,).
"""

import math
from typing import NamedTuple

import numpy as np

from hpcval.engine.rows import Array

CURVE_GRID = np.linspace(0, 1, 201)
MIN_PROBABILITY = 1e-7
"""Probabilities are stored in float32, so the logit of a more extreme one is rounding error."""
MAX_NEWTON_ITERATIONS = 50


class RankingCurves(NamedTuple):
    true_positive_rates: Array
    """At the false-positive rates `CURVE_GRID`."""
    precisions: Array
    """At the recalls `CURVE_GRID`."""
    auc: float
    average_precision: float


class CalibrationCurve(NamedTuple):
    """Each array has one element for each bin."""

    mean_probabilities: Array
    frequencies: Array
    standard_errors: Array


def compute_ranking_curves(positive_mask: Array, scores: Array, weights: Array) -> RankingCurves:
    """Both classes must occur."""
    _, threshold_indices = np.unique(-scores, return_inverse=True)
    true_positives, false_positives = (
        np.bincount(threshold_indices, weights * mask).cumsum() for mask in (positive_mask, ~positive_mask)
    )
    recalls, precisions = (
        true_positives / true_positives[-1],
        true_positives / (true_positives + false_positives),
    )
    roc_x, roc_y = np.r_[0, false_positives / false_positives[-1]], np.r_[0, recalls]
    first_indices = np.searchsorted(recalls, np.maximum(CURVE_GRID - 1e-12, 1e-12))
    return RankingCurves(
        np.interp(CURVE_GRID, roc_x, roc_y),
        precisions[first_indices],
        float(np.trapezoid(roc_y, roc_x)),
        float(np.diff(roc_y) @ precisions),
    )


def compute_calibration_curve(
    positive_mask: Array, probabilities: Array, weights: Array, unit_indices: Array, bin_count: int
) -> CalibrationCurve:
    """Bin the rows at quantiles of `probabilities`. The standard errors are clustered by `unit_indices`."""
    edges = np.quantile(probabilities, np.linspace(0, 1, bin_count + 1)[1:-1])
    bin_indices, points = np.searchsorted(edges, probabilities), []
    for bin_index in np.unique(bin_indices):
        mask = bin_indices == bin_index
        fractions = weights[mask] / weights[mask].sum()
        frequency = fractions @ positive_mask[mask]
        unit_residuals = np.bincount(unit_indices[mask], fractions * (positive_mask[mask] - frequency))
        points.append((fractions @ probabilities[mask], frequency, np.linalg.norm(unit_residuals)))
    return CalibrationCurve(*np.array(points).T)


def fit_calibration_slope(positive_mask: Array, probabilities: Array, weights: Array) -> float:
    """Return the slope of a logistic regression on the logit of `probabilities`; NaN if it has no optimum."""
    clipped = probabilities.clip(MIN_PROBABILITY, 1 - MIN_PROBABILITY)
    logits = np.log(clipped / (1 - clipped))
    design, coefficients = np.column_stack([np.ones(len(logits)), logits - logits.mean()]), np.zeros(2)
    for _ in range(MAX_NEWTON_ITERATIONS):
        fitted = (1 + np.tanh(design @ coefficients / 2)) / 2
        hessian = design.T * (weights * fitted * (1 - fitted)) @ design
        if np.linalg.matrix_rank(hessian) < 2:
            break
        step = np.linalg.solve(hessian, design.T @ (weights * (positive_mask - fitted)))
        coefficients += step
        if np.abs(step).max() < 1e-8:
            return float(coefficients[1])
    return math.nan
