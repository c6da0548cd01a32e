"""Synthetic targets, and out-of-fold predictions of them at given noise levels."""

import numpy as np

from hpcval.engine.rows import Rows
from hpcval.engine.scoring.metrics import METRICS
from hpcval.engine.scoring.out_of_fold import OutOfFoldPredictions


def make_noisy_predictions(splits, y, class_count, noise_levels, seed=0):
    """Return `(rows, predictions)` with one candidate for each of `noise_levels`."""
    rng, y_true = np.random.default_rng(seed), y[splits.prediction_indices]
    predictions = OutOfFoldPredictions.allocate(splits, len(noise_levels), class_count, bool(class_count))
    predictions.done_mask[:] = True
    for candidate_index, noise_level in enumerate(noise_levels):
        if class_count:
            logits = np.eye(class_count)[y_true] + noise_level * rng.normal(size=(len(y_true), class_count))
            odds = np.exp(np.round(logits, 1))
            predictions.scores[candidate_index] = odds / odds.sum(axis=1, keepdims=True)
            predictions.values[candidate_index] = odds.argmax(axis=1)
        else:
            predictions.values[candidate_index] = y_true + noise_level * rng.normal(size=len(y_true))
    return Rows(np.zeros((len(y), 1)), y, tuple("abc"[:class_count]), positive_index=1), predictions


def make_targets(metric_name, row_count):
    """Return `(y, class_count)` for the metric's task."""
    if metric_name == "poisson-deviance":
        return 20 + np.random.default_rng(1).normal(size=row_count), 0
    if METRICS[metric_name].needs_positive_class:
        return np.arange(row_count) % 5 % 2, 2
    if METRICS[metric_name].task == "regression":
        return 1e6 + np.random.default_rng(1).normal(size=row_count), 0
    return np.arange(row_count) % 5 % 3, 3
