"""Bias-variance decomposition from pairs of models trained on disjoint rows.

For two such models g and h, E (g - h)^2 / 2 is the variance, and needs no correction for overlap. The rest
of the error is the squared bias plus the noise. For classification, with g and h as one-hot vectors, the
error is the error rate and the variance is half the disagreement rate (Kohavi and Wolpert 1996).
"""

from typing import NamedTuple

import numpy as np

from hpcval.engine.rows import Array, Rows
from hpcval.engine.scoring.out_of_fold import OutOfFoldPredictions


class ErrorDecomposition(NamedTuple):
    """Both arrays have shape (candidate_count,)."""

    error: Array
    variance: Array


def decompose_error(predictions: OutOfFoldPredictions, rows: Rows) -> ErrorDecomposition:
    """Estimate error and variance from `predictions` on the folds of `split_training_halves`."""
    splits = predictions.splits
    masks = [splits.validation_mask & (splits.prediction_fold_indices % 2 == parity) for parity in (0, 1)]
    y_true = rows.y[splits.prediction_indices[masks[0]]]

    def compute_mean_loss(first: Array, second: Array) -> float:
        with np.errstate(over="ignore"):
            return float(np.mean(first != second if rows.classes else (first - second) ** 2))

    errors, variances = np.empty((2, len(predictions.values)))
    for index in range(len(errors)):
        y_pred_even, y_pred_odd = (predictions.values[index, mask] for mask in masks)
        errors[index] = (compute_mean_loss(y_pred_even, y_true) + compute_mean_loss(y_pred_odd, y_true)) / 2
        variances[index] = compute_mean_loss(y_pred_even, y_pred_odd) / 2
    return ErrorDecomposition(errors, variances)
