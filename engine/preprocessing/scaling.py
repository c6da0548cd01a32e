"""Feature scaling as (x - centre) * factor. A feature that is constant in training has factor 0."""

import numpy as np

from hpcval.engine.preprocessing.constant_columns import find_constant_columns
from hpcval.engine.rows import Array, Arrays, Matrix, dense

_BLOCK_VALUES = 2**14
"""Dense arrays are processed in row blocks of about this many values, which fit in the CPU cache."""


def fit_scaling(x: Matrix, method: str) -> Arrays:
    """Return "factor" and, for dense `x`, "centre", each of shape (feature_count,).

    `method` is "range", "standard" or "common".
    """
    if method == "common":
        means = np.asarray(x.mean(axis=0))
        fitted = {"factor": compute_common_factor(means, compute_column_variances(x))}
        return fitted | {"centre": np.full(len(means), means.mean())} if isinstance(x, np.ndarray) else fitted
    if not isinstance(x, np.ndarray):
        scales = _compute_sparse_max_abs(x) if method == "range" else _compute_sparse_deviations(x)
        return {"factor": invert_nonzero(scales)}
    half_min, half_max = compute_column_ranges(x) / 2
    factor = invert_nonzero(half_max - half_min)
    if method == "range":
        return {"centre": half_min + half_max, "factor": factor}
    centre, squares = x.mean(axis=0), np.zeros(x.shape[1])
    for block_slice in _split_row_blocks(x):
        scaled = (x[block_slice] - centre) * factor  # After range scaling, squares cannot over- or underflow.
        squares += np.einsum("ij,ij->j", scaled, scaled)
    return {"centre": centre, "factor": factor * invert_nonzero(np.sqrt(squares / len(x)))}


def apply_scaling(x: Matrix, fitted: Arrays) -> Matrix:
    """Return a scaled copy of `x`, which is dense if `fitted` has a "centre"."""
    if "centre" in fitted:
        x, output = dense(x), np.empty(x.shape)
        centre, factor = (_tile_to_block(fitted[name], x) for name in ("centre", "factor"))
        for block_slice in _split_row_blocks(x):
            block = output[block_slice]
            np.subtract(x[block_slice], centre[: len(block)], out=block)
            block *= factor[: len(block)]
        return output
    if isinstance(x, np.ndarray):
        return np.asarray(x * fitted["factor"])
    scaled = x.copy()
    scaled.data *= fitted["factor"][x.indices]
    return scaled


def compute_column_ranges(x: Array, row_indices: Array | None = None) -> Array:
    """Return the column minima and maxima over `row_indices` (default: all), shape (2, feature_count)."""
    template = x if row_indices is None else x[: len(row_indices)]  # Only its shape is used.
    minima, maxima = (_tile_to_block(np.full(x.shape[1], bound), template) for bound in (np.inf, -np.inf))
    for block_slice in _split_row_blocks(template):
        block = x[block_slice if row_indices is None else row_indices[block_slice]]
        np.minimum(minima[: len(block)], block, out=minima[: len(block)])
        np.maximum(maxima[: len(block)], block, out=maxima[: len(block)])
    return np.stack([minima.min(axis=0, initial=np.inf), maxima.max(axis=0, initial=-np.inf)])


def find_unique_extreme_rows(x: Matrix) -> Array:
    """Return a mask of the rows that alone attain a feature's extreme, and so determine range scaling."""
    if isinstance(x, np.ndarray):
        extreme_mask = np.hstack([x == bounds for bounds in compute_column_ranges(x)])
        return np.asarray(extreme_mask[:, extreme_mask.sum(axis=0) == 1].any(axis=1))
    entry_mask = (np.abs(x.data) == _compute_sparse_max_abs(x)[x.indices]) & (x.data != 0)
    entry_mask &= np.bincount(x.indices[entry_mask], minlength=x.shape[1])[x.indices] == 1
    entry_row_indices = np.repeat(np.arange(x.shape[0]), np.diff(x.indptr))
    return np.bincount(entry_row_indices[entry_mask], minlength=x.shape[0]) > 0


def fit_target_standardization(y: Array, weights: Array | None = None) -> tuple[float, float]:
    """Return the weighted mean and standard deviation of `y`; the latter is 1 if `y` is constant."""
    if weights is not None and weights.any():
        y, weights = y[weights > 0], weights[weights > 0]
    else:
        weights = None
    if find_constant_columns(y.min(), y.max()):
        return float(y[0]), 1.0
    magnitude = np.abs(y).max()  # Dividing by it keeps squares from over- and underflowing.
    mean = np.average(y / magnitude, weights=weights)
    variance = np.average(np.square(y / magnitude - mean), weights=weights)
    return float(mean * magnitude), float(np.sqrt(variance) * magnitude)


def compute_common_factor(means: Array, variances: Array) -> Array:
    """Return 1 / (standard deviation of all features' values pooled), repeated for each feature."""
    deviation = np.sqrt(variances.mean() + means.var())
    return np.full(len(means), 1 / deviation if deviation > 1e-12 * abs(means.mean()) else 0.0)


def invert_nonzero(values: Array) -> Array:
    """Return 1 / `values` for non-negative `values`, with 0 where a value is zero or subnormal."""
    return np.asarray(np.divide(1, values, out=np.zeros(values.shape), where=values > np.finfo(float).tiny))


def compute_column_variances(x: Matrix) -> Array:
    """Return the population variance of each column, shape (feature_count,)."""
    if isinstance(x, np.ndarray):
        return np.asarray(x.var(axis=0))
    row_count, feature_count = x.shape
    means = np.bincount(x.indices, x.data, feature_count) / row_count
    zero_counts = row_count - np.bincount(x.indices, minlength=feature_count)
    stored_squares = np.bincount(x.indices, (x.data - means[x.indices]) ** 2, feature_count)
    return np.asarray((stored_squares + zero_counts * means**2) / row_count)


def _split_row_blocks(x: Array) -> list[slice]:
    block_row_count = _count_block_rows(x)
    return [slice(start, start + block_row_count) for start in range(0, len(x), block_row_count)]


def _count_block_rows(x: Array) -> int:
    return max(1, min(len(x), _BLOCK_VALUES // max(1, x.shape[1])))


def _tile_to_block(row: Array, x: Array) -> Array:
    """Tile `row` to the shape of a block of `x`. Broadcasting would run a short NumPy loop for each row."""
    return np.tile(row, (_count_block_rows(x), 1))


def _compute_sparse_max_abs(x: Matrix) -> Array:
    assert not isinstance(x, np.ndarray)
    max_abs = np.zeros(x.shape[1])
    np.maximum.at(max_abs, x.indices, np.abs(x.data))
    return max_abs


def _compute_sparse_deviations(x: Matrix) -> Array:
    max_abs = _compute_sparse_max_abs(x)
    deviations = np.sqrt(compute_column_variances(apply_scaling(x, {"factor": invert_nonzero(max_abs)})))
    return np.where(deviations > 1e-12, deviations * max_abs, 0)
