"""Detection of ordered classes, such as counts, from a confusion matrix."""

import numpy as np

from hpcval.engine.rows import Array

MIN_Z_SCORE = 3.0
MAX_DISTANCE_RATIO = 0.9
"""The mean distance of an error, relative to that between unordered classes."""


def has_ordinal_errors(confusion_counts: Array) -> bool:
    """Return whether misclassifications are closer to the diagonal than those of unordered classes would be.

    `confusion_counts` has shape (class_count, class_count), with the classes in numeric order. Under the null
    hypothesis, the true and the predicted class of an error are independent, apart from being different.
    """
    class_indices = np.arange(len(confusion_counts))
    distances = np.abs(class_indices[:, None] - class_indices)
    errors = confusion_counts * (distances > 0)
    if not (error_count := errors.sum()):
        return False
    expected = (distances > 0).astype(float)
    for axis in (0, 1) * 20:  # Iterative proportional fitting to the margins of `errors`.
        margins = np.maximum(expected.sum(axis=axis, keepdims=True), 1e-12)
        expected *= errors.sum(axis=axis, keepdims=True) / margins
    expected_mean, observed_mean = ((counts * distances).sum() / error_count for counts in (expected, errors))
    # Additive effects of the margins are fixed, so only the interaction varies.
    interactions = distances.astype(float)
    for axis in (0, 1) * 20:
        margins = np.maximum(expected.sum(axis=axis, keepdims=True), 1e-12)
        interactions -= (expected * interactions).sum(axis=axis, keepdims=True) / margins
    standard_error = np.sqrt((expected * interactions**2).sum()) / error_count
    return bool(
        observed_mean < min(MAX_DISTANCE_RATIO * expected_mean, expected_mean - MIN_Z_SCORE * standard_error)
    )
