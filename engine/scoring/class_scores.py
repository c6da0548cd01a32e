"""Scores of predicted classes, as functions of three sums for each class.

The last axis of `sums` holds, class after class, the true positives, the true count and the predicted count.
"""

import numpy as np

from hpcval.engine.rows import Array


def compute_nanmean(scores: Array) -> Array:
    """Return the mean along the last axis, ignoring NaN; NaN, without a warning, if all values are NaN."""
    with np.errstate(invalid="ignore"):
        mean: Array = np.nansum(scores, axis=-1) / (~np.isnan(scores)).sum(axis=-1)
    return mean


def compute_mean_recall(sums: Array) -> Array:
    true_positives, true_counts, _ = _unpack_class_sums(sums)
    return compute_nanmean(true_positives / true_counts)


def compute_mean_f1(sums: Array) -> Array:
    true_positives, true_counts, predicted_counts = _unpack_class_sums(sums)
    return compute_nanmean(2 * true_positives / (true_counts + predicted_counts))


def compute_kappa(sums: Array) -> Array:
    true_positives, true_counts, predicted_counts = _unpack_class_sums(sums)
    row_count = true_counts.sum(axis=-1)
    chance_agreement = (true_counts * predicted_counts).sum(axis=-1) / row_count
    kappa: Array = (true_positives.sum(axis=-1) - chance_agreement) / (row_count - chance_agreement)
    return kappa


def compute_mcc(sums: Array) -> Array:
    """Return Matthews' correlation in Gorodkin's (2004) form; 0 if a single class is predicted."""
    true_positives, true_counts, predicted_counts = _unpack_class_sums(sums)
    row_count = true_counts.sum(axis=-1, keepdims=True)
    true_fractions, predicted_fractions = true_counts / row_count, predicted_counts / row_count
    covariance = (true_positives / row_count - true_fractions * predicted_fractions).sum(axis=-1)
    true_variance, predicted_variance = (
        1 - (fractions**2).sum(axis=-1) for fractions in (true_fractions, predicted_fractions)
    )
    mcc = np.where(predicted_variance > 1e-12, covariance / np.sqrt(true_variance * predicted_variance), 0)
    return np.asarray(np.where(true_variance > 1e-12, mcc, np.nan))


def _unpack_class_sums(sums: Array) -> tuple[Array, Array, Array]:
    """Return `(true_positives, true_counts, predicted_counts)`, each of shape (..., class_count)."""
    return sums[..., 0::3], sums[..., 1::3], sums[..., 2::3]
