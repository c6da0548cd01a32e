"""Univariate feature selection."""

import numpy as np

from hpcval.engine.preprocessing.scaling import compute_column_variances, invert_nonzero
from hpcval.engine.rows import Array, Rows


def select_best_features(train: Rows, feature_count: int) -> Array:
    """Return the sorted indices of the features with the highest F statistic. Ties go to the lower index."""
    return np.sort(np.argsort(-_compute_explained_variance(train).round(12), kind="stable")[:feature_count])


def _compute_explained_variance(train: Rows) -> Array:
    """Return the fraction of each feature's variance that the target explains, which is monotonic in F.

    The explained sum of squares is the squared norm of the feature's projection on zero-sum contrasts.
    """
    x = train.x - train.x[0] if isinstance(train.x, np.ndarray) else train.x
    if train.classes:
        class_masks = train.y == np.unique(train.y)[:, None]
        class_sizes = class_masks.sum(axis=1, keepdims=True)
        contrasts = (class_masks - class_masks.mean(axis=1, keepdims=True)) / np.sqrt(class_sizes)
    else:
        centred = (train.y - train.y.mean())[None]
        contrasts = centred * invert_nonzero(np.linalg.norm(centred, axis=1))
    explained_squares = ((contrasts @ x) ** 2).sum(axis=0)
    variances = compute_column_variances(x)
    if not isinstance(x, np.ndarray):  # Uncentred, a constant feature has a variance of rounding error.
        variances[np.sqrt(variances) <= 1e-12 * np.abs(x.mean(axis=0))] = 0
    return np.asarray(explained_squares * invert_nonzero(len(train) * variances))
