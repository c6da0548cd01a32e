"""Nonparametric weighted feature extraction (Kuo and Landgrebe, IEEE TGRS 42(5), 2004).

NWFE is a discriminant analysis that compares each row with distance-weighted local class means, and gives
most weight to rows near a class boundary. Unlike Fisher's LDA, it can give more components than classes.
"""

import numpy as np

from hpcval.engine.preprocessing.reduction import (
    apply_projection,
    compute_squared_distances,
    sample_evenly,
    select_leading_eigenpairs,
)
from hpcval.engine.preprocessing.scaling import invert_nonzero
from hpcval.engine.rows import Array, Arrays, Rows, dense

MAX_ROWS_PER_CLASS = 1_000
"""The cost is quadratic in the row count, so a larger class is subsampled evenly."""


def fit_nwfe(train: Rows, component_count: int) -> Arrays:
    """Return the projection on the leading solutions of S_b v = mu S_w v, scaled to unit variance."""
    between, within = _compute_scatter_matrices(train)
    # The paper's regularisation is S_w = (S_w + diag S_w) / 2. The lower bound on the diagonal handles
    # features with zero within-class variance.
    diagonal = np.maximum(np.diag(within), 1e-10 * np.diag(between))
    inverse_scales = invert_nonzero(np.sqrt(diagonal))
    correlation = within * np.outer(inverse_scales, inverse_scales) / 2
    np.fill_diagonal(correlation, 1)
    whitening = np.linalg.inv(np.linalg.cholesky(correlation)) * inverse_scales
    eigenvalues, eigenvectors = np.linalg.eigh(whitening @ between @ whitening.T)
    _, loadings = select_leading_eigenpairs(eigenvalues, whitening.T @ eigenvectors, component_count)
    origin = np.asarray(train.x.mean(axis=0))
    deviations = apply_projection(train.x, {"origin": origin, "loadings": loadings}).std(axis=0)
    return {"origin": origin, "loadings": loadings * invert_nonzero(deviations)}


def _compute_scatter_matrices(train: Rows) -> tuple[Array, Array]:
    """Return the between-class and within-class scatter, each of shape (feature_count, feature_count)."""
    indices_by_class = [np.flatnonzero(train.y == label) for label in np.unique(train.y)]
    first_row = dense(train.x[:1])  # Subtracting it makes a constant feature exactly 0.
    x_by_class = [
        dense(train.x[indices[sample_evenly(len(indices), MAX_ROWS_PER_CLASS)]]) - first_row
        for indices in indices_by_class
    ]
    between, within = np.zeros((2, first_row.size, first_row.size))
    for indices, x_class in zip(indices_by_class, x_by_class, strict=True):
        for x_other in x_by_class:
            scatter = within if x_other is x_class else between
            scatter += len(indices) / len(train) * _compute_local_scatter(x_class, x_other)
    return between, within


def _compute_local_scatter(x: Array, x_other: Array) -> Array:
    """Return the scatter of `x` about its local means in `x_other`, both weighted by inverse distance."""
    mean_weights = _compute_inverse_distance_weights(np.sqrt(compute_squared_distances(x, x_other)))
    offsets = x * mean_weights.sum(axis=1, keepdims=True) - mean_weights @ x_other
    norms = np.linalg.norm(offsets, axis=1)
    row_weights = _compute_inverse_distance_weights(np.where(norms > 1e-12 * norms.max(), norms, 0))
    offsets *= np.sqrt(row_weights / len(x))[:, None]
    return np.asarray(offsets.T @ offsets)


def _compute_inverse_distance_weights(distances: Array) -> Array:
    """Return weights that sum to 1 along the last axis. Distance 0 (the row or a duplicate) has weight 0."""
    inverses = invert_nonzero(distances)
    return np.asarray(inverses * invert_nonzero(inverses.sum(axis=-1, keepdims=True)))
