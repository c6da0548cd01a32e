"""Columns that are constant up to rounding error, such as a sum of fractions.

Scaling would amplify the rounding error to unit variance, and a model would fit it. Making such a column
exactly constant in the training rows lets every later step ignore it.
"""

import numpy as np

from hpcval.engine.rows import Array, Matrix, dense

ROUNDING_TOLERANCE = 2**-45
"""A column whose range is at most this fraction of its magnitude (128 machine epsilons) is constant."""
SCREENING_ROW_COUNT = 16


def find_constant_columns(minima: Array, maxima: Array) -> Array:
    """Return a mask of the columns whose range is zero up to rounding error."""
    return np.asarray(maxima / 2 - minima / 2 <= ROUNDING_TOLERANCE / 2 * np.abs(maxima / 2 + minima / 2))


def find_near_constant_columns(x: Matrix) -> Array:
    """Return the indices of the columns that vary, but only by rounding error. NaN is ignored."""
    if isinstance(x, np.ndarray):
        sample = x[:: max(1, len(x) // SCREENING_ROW_COUNT)]
        minima, maxima = _compute_ranges(sample)
        column_indices = np.flatnonzero(
            np.isnan(minima) | find_constant_columns(minima, maxima) & (minima != 0)
        )
    else:
        column_indices = np.flatnonzero(np.bincount(x.indices) == x.shape[0])
    if not len(column_indices):
        return column_indices
    minima, maxima = _compute_ranges(dense(x[:, column_indices]))
    return np.asarray(column_indices[find_constant_columns(minima, maxima) & (minima < maxima)])


def flatten_near_constant_columns(x: Matrix) -> Matrix:
    """Return `x`, or a copy in which each near-constant column repeats its first value. `x` has no NaN."""
    if not len(column_indices := find_near_constant_columns(x)):
        return x
    flattened, first_row = x.copy(), dense(x[:1])[0]
    if isinstance(flattened, np.ndarray):
        flattened[:, column_indices] = first_row[column_indices]
    else:
        entry_mask = np.isin(flattened.indices, column_indices)
        flattened.data[entry_mask] = first_row[flattened.indices[entry_mask]]
    return flattened


def _compute_ranges(x: Array) -> tuple[Array, Array]:
    return np.fmin.reduce(x, initial=np.nan), np.fmax.reduce(x, initial=np.nan)
