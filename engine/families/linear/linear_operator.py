"""Products with a dense or sparse design matrix and its transpose, for the L2 solver."""

from functools import cached_property
from typing import Any

import numpy as np

from hpcval.engine.families.linear.bindings import (
    allocate_aligned,
    convert_array,
    convert_columns,
    ffi,
    is_avx2_allowed,
    lib,
)
from hpcval.engine.rows import Array, Matrix

MAX_UNPACKED_OUTPUTS = 8
"""BLAS first packs the design into a copy, which pays only with more outputs. With one, it does not pack."""


class DesignOperator:
    """A dense `x` is column-major."""

    def __init__(self, x: Matrix) -> None:
        self.x = x

    def apply(self, coef: Array) -> Array:
        """Return coef x': from shape (output_count, column_count) to (output_count, row_count)."""
        if not isinstance(self.x, np.ndarray):
            return _multiply_sparse(coef, self._sparse_rows)
        if 1 < len(coef) <= MAX_UNPACKED_OUTPUTS:
            return _multiply_dense(lib.glm_multiply_dense, coef, self.x, self.x.shape[0])
        return np.asarray(coef @ self.x.T)

    def apply_transpose(self, row_values: Array) -> Array:
        """Return row_values x: from shape (output_count, row_count) to (output_count, column_count)."""
        if not isinstance(self.x, np.ndarray):
            return _multiply_sparse(row_values, self._sparse_columns)
        if 1 < len(row_values) <= MAX_UNPACKED_OUTPUTS:
            return _multiply_dense(lib.glm_multiply_dense_transpose, row_values, self.x, self.x.shape[1])
        return np.asarray(row_values @ self.x)

    def sum_squares(self, row_values: Array) -> Array:
        """Return `apply_transpose` for the element-wise square of `x`."""
        if isinstance(self.x, np.ndarray):
            return np.array([np.einsum("n,nj,nj->j", values, self.x, self.x) for values in row_values])
        squares = np.frombuffer(ffi.buffer(self._sparse_columns["values"])) ** 2
        return _multiply_sparse(row_values, self._sparse_columns | {"values": convert_array(squares)})

    @cached_property
    def _sparse_rows(self) -> dict[str, Any]:
        return convert_columns(self.x.T)

    @cached_property
    def _sparse_columns(self) -> dict[str, Any]:
        return convert_columns(self.x)


def _multiply_dense(c_function: Any, vectors: Array, x: Array, product_length: int) -> Array:
    products = allocate_aligned((len(vectors), product_length))
    c_function(
        convert_array(vectors),
        len(vectors),
        convert_array(x.T),
        *x.shape,
        is_avx2_allowed(),
        convert_array(products),
    )
    return products


def _multiply_sparse(vectors: Array, columns: dict[str, Any]) -> Array:
    """Return vectors @ matrix. With several vectors, SciPy's product takes twice as long."""
    products, matrix = np.empty((len(vectors), columns["column_count"])), ffi.new("glm_matrix *", columns)
    if not lib.glm_multiply_sparse(
        convert_array(vectors), len(vectors), matrix, is_avx2_allowed(), convert_array(products)
    ):
        raise MemoryError
    return products
