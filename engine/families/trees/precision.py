"""Features and targets at scales that scikit-learn's trees cannot resolve.

Those trees compare features in single precision, and treat values within 1e-7 as equal. A feature that this
would blur is an "exact feature": the tree is grown on its ranks, and its thresholds are in double precision.
"""

import numpy as np

from hpcval.engine.preprocessing.scaling import compute_column_ranges, fit_target_standardization
from hpcval.engine.rows import Array, Matrix, Rows, dense

FEATURE_THRESHOLD = 1e-7
"""scikit-learn's constant of the same name."""
MAX_MERGED_FRACTION = 0.25
"""The fraction of the gaps between a sample's adjacent distinct values that may be unresolved."""
DENSE_SAMPLE_ROWS = 256
SPARSE_SAMPLE_VALUES = 2**16
MIN_TARGET_DEVIATION = 1e-5
"""Relative to max(1, |mean|). A node is a leaf if its variance, from raw sums of squares, is under 2e-16."""


def convert_to_float32(x: Matrix) -> Matrix:
    """Return the features as scikit-learn's trees compare them: finite or NaN, in single precision."""
    with np.errstate(over="ignore"):
        converted = x.astype(np.float32)
    if isinstance(converted, np.ndarray):
        return np.nan_to_num(converted, copy=False, nan=np.nan)
    indices, indptr = converted.indices.astype(np.int32), converted.indptr.astype(np.int32)
    return type(converted)(
        (np.nan_to_num(converted.data, nan=np.nan), indices, indptr), shape=converted.shape
    )


def round_features(x: Matrix, exact_features: Array | None) -> Matrix:
    """Return `x` as the thresholds expect it: rounded to single precision, except for `exact_features`."""
    rounded = convert_to_float32(x)
    if exact_features is None:
        return rounded
    exact_mask = np.isin(np.arange(x.shape[1]), exact_features)
    if isinstance(x, np.ndarray):
        return np.where(exact_mask, x, dense(rounded))
    mixed = x.copy()
    mixed.data = np.where(exact_mask[x.indices], x.data, dense(convert_to_float32(x.data)))
    return mixed


def find_exact_features(x: Matrix) -> Array:
    """Return the indices of the features of which scikit-learn would merge many distinct values."""
    values, column_indices = _sample_sorted_values(x)
    magnitudes = np.zeros(x.shape[1])
    np.fmax.at(magnitudes, column_indices, np.abs(values))
    gap_columns, rounded = column_indices[1:], dense(convert_to_float32(values)).astype(float)
    with np.errstate(over="ignore"):
        gap_mask = np.diff(values) > 4 * np.finfo(float).eps * magnitudes[gap_columns]
    gap_mask &= gap_columns == column_indices[:-1]
    merged_mask = gap_mask & (np.diff(rounded) <= FEATURE_THRESHOLD)
    gap_counts, merged_counts = (
        np.bincount(gap_columns[mask], minlength=x.shape[1]) for mask in (gap_mask, merged_mask)
    )
    return np.flatnonzero(merged_counts > MAX_MERGED_FRACTION * gap_counts)


def replace_with_ranks(x: Matrix, feature_indices: Array) -> Matrix:
    """Return a copy of `x` with those features' values replaced by signed ranks, so that 0 stays 0."""

    def compute_ranks(values: Array) -> Array:
        levels = np.unique(np.append(values, 0))
        ranks = np.searchsorted(levels, values) - np.searchsorted(levels, 0)
        return np.where(np.isnan(values), np.nan, ranks)

    if isinstance(x, np.ndarray):
        ranked = x.copy()
        for feature_index in feature_indices:
            ranked[:, feature_index] = compute_ranks(x[:, feature_index])
        return ranked
    by_column = x.tocsc()
    for feature_index in feature_indices:
        entries = slice(*by_column.indptr[feature_index : feature_index + 2])
        by_column.data[entries] = compute_ranks(by_column.data[entries])
    return by_column.tocsr()


def fit_target_transform(train: Rows) -> tuple[float, float] | None:
    """Return the target's `(mean, deviation)` if a tree must be grown on the standardised target."""
    if train.classes:
        return None
    mean, deviation = fit_target_standardization(train.y)
    return (mean, deviation) if deviation < MIN_TARGET_DEVIATION * max(1, abs(mean)) else None


def needs_rescaling(rows: Rows) -> bool:
    return bool(len(find_exact_features(rows.x)) or fit_target_transform(rows))


def _sample_sorted_values(x: Matrix) -> tuple[Array, Array]:
    """Return a sample of the values and their column indices, sorted by column and then by value."""
    if isinstance(x, np.ndarray):
        sample = np.vstack([x[:: -(-len(x) // DENSE_SAMPLE_ROWS)], compute_column_ranges(x)])
        return np.sort(sample.T).ravel(), np.repeat(np.arange(x.shape[1]), len(sample))
    entries = x[:: 1 + x.nnz // SPARSE_SAMPLE_VALUES].tocoo()
    present_columns = np.unique(entries.col)
    values = np.concatenate([entries.data, np.zeros(len(present_columns))])
    column_indices = np.concatenate([entries.col, present_columns])
    order = np.lexsort((values, column_indices))
    return values[order], column_indices[order]
