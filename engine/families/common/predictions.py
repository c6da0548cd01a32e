"""Conversion of model outputs to probabilities and predictions."""

import numpy as np

from hpcval.engine.family import Prediction
from hpcval.engine.rows import Array


def apply_softmax(logits: Array) -> Array:
    """Return the probabilities for `logits` of shape (row_count, class_count)."""
    probabilities: Array = np.exp(logits - logits.max(axis=1, keepdims=True))
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    return probabilities


def build_prediction(mean_outputs: Array, is_classifier: bool, with_scores: bool) -> Prediction:
    """Build a prediction from an ensemble's mean outputs.

    `mean_outputs` has shape (row_count, class_count) in classification, and (row_count, 1) in regression.
    """
    if is_classifier:
        return Prediction(mean_outputs.argmax(axis=1), mean_outputs if with_scores else None)
    return Prediction(mean_outputs[:, 0])
