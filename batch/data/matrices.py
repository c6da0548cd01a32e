"""Conversion of feature matrices to their canonical dense or CSR form."""

from typing import Any

import numpy as np

from hpcval.batch.data import limits
from hpcval.engine.errors import InputError
from hpcval.engine.rows import Array, Matrix

MAX_ALWAYS_DENSE_SIZE = 2**23
"""A matrix with at most this many elements is dense at any density, since dense products are faster."""
MAX_SPARSE_DENSITY = 0.25
CHUNK_VALUE_COUNT = 2**21
"""Files are converted and predicted in chunks of about this many values."""


def needs_sparse_storage(row_count: int, feature_count: int, stored_count: int) -> bool:
    size = row_count * feature_count
    return size > MAX_ALWAYS_DENSE_SIZE and stored_count < MAX_SPARSE_DENSITY * size


def build_matrix_from_csr(
    values: Array, indices: Array, indptr: Array, feature_count: int, sparse: bool
) -> Matrix:
    """Return a sparse or dense matrix of shape (len(indptr) - 1, feature_count) from CSR arrays."""
    row_count = len(indptr) - 1
    if sparse:
        from scipy.sparse import csr_array

        compact_indptr = indptr.astype(np.int32) if len(values) < 2**31 else indptr
        matrix = csr_array((values, indices, compact_indptr), shape=(row_count, feature_count))
        return matrix if matrix.has_sorted_indices else matrix.sorted_indices()
    limits.check_memory(8 * row_count * feature_count, f"{row_count:,} rows of {feature_count:,} features")
    x = np.zeros((row_count, feature_count))
    for row_slice in split_row_range(row_count, feature_count):
        row_starts = indptr[row_slice.start : row_slice.stop + 1]
        stored_slice = slice(row_starts[0], row_starts[-1])
        row_offsets = np.repeat(np.arange(len(row_starts) - 1) * feature_count, np.diff(row_starts))
        x[row_slice].ravel()[row_offsets + indices[stored_slice]] = values[stored_slice]
    return x


def split_row_range(row_count: int, values_per_row: int) -> list[slice]:
    """Split `range(row_count)` into slices of about CHUNK_VALUE_COUNT values."""
    step = max(1, CHUNK_VALUE_COUNT // max(1, values_per_row))
    return [slice(start, min(row_count, start + step)) for start in range(0, row_count, step)]


def get_row_shape(array_shape: tuple[int, ...]) -> tuple[int, ...]:
    """Return the axes that `convert_to_matrix` flattens; () if there is only one."""
    return tuple(map(int, array_shape[1:])) if len(array_shape) > 2 else ()


def convert_to_matrix(x: Any, source: str, sparse: bool | None = None, first_row_number: int = 1) -> Matrix:
    """Return a float64 matrix with one row per item along the first axis of `x`.

    With `sparse=None`, a dense `x` stays dense and a sparse `x` follows `needs_sparse_storage`.
    `source` and `first_row_number` locate errors.
    """
    if x.dtype.kind not in "biuf":
        raise InputError(f"{source}: the features are of type {x.dtype}; give real numbers, or use a table")
    if hasattr(x, "tocsr"):
        return _convert_through_csr(x, source, sparse)
    limits.check_memory(8 * x.size, f"{source}: {x.size:,} values")
    matrix = np.ascontiguousarray(x, np.float64).reshape(len(x), x.size // max(1, len(x)))
    if any(np.isinf(matrix[row_slice]).any() for row_slice in split_row_range(*matrix.shape)):
        row_index, feature_index = np.argwhere(np.isinf(matrix))[0]
        raise InputError(
            f"{source}, row {row_index + first_row_number}: feature {feature_index + 1} is infinite; give a "
            "finite number, or NaN for a missing value"
        )
    return _convert_through_csr(matrix, source, sparse) if sparse else matrix


def _convert_through_csr(x: Any, source: str, sparse: bool | None) -> Matrix:
    from scipy.sparse import csr_array

    row_count, feature_count = x.shape[:2]
    if feature_count > limits.MAX_FEATURE_INDEX:
        raise InputError(
            f"{source}: {feature_count:,} features are above the limit of {limits.MAX_FEATURE_INDEX:,}"
        )
    limits.check_memory(64 * row_count, f"{source}: {row_count:,} rows")
    matrix = csr_array(x, dtype=np.float64, copy=True)
    matrix.sum_duplicates()
    if not np.isfinite(matrix.data).all():
        row_number = np.searchsorted(matrix.indptr, np.isfinite(matrix.data).argmin(), side="right")
        raise InputError(
            f"{source}, row {row_number}: a value is NaN or infinite; sparse data must be finite"
        )
    if sparse is None:
        sparse = needs_sparse_storage(row_count, feature_count, matrix.nnz)
    if sparse:
        return matrix
    return build_matrix_from_csr(matrix.data, matrix.indices, matrix.indptr, feature_count, sparse=False)
