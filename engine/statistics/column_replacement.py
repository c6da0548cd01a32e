"""Rows with one input column taken from other rows, for measures of permutation importance."""

from collections.abc import Callable

import numpy as np

from hpcval.engine.patches import PatchMatrix
from hpcval.engine.rows import Array, Matrix


def build_column_replacer(x: Matrix, row_indices: Array, donor_indices: Array) -> Callable[[int], Matrix]:
    """Return a function that gives the rows `row_indices` with one column from the rows `donor_indices`.

    A column of patches is a band. It is replaced in the whole patch, and so keeps a real spatial structure.
    """
    if isinstance(x, PatchMatrix):
        pixel_indices, side = x.list_pixel_indices(), x.side
        replace_band = build_column_replacer(
            x.pixels, pixel_indices[row_indices].ravel(), pixel_indices[donor_indices].ravel()
        )
        return lambda index: PatchMatrix.from_disjoint_patches(replace_band(index), side)
    original, donors = x[row_indices], x[donor_indices]

    def replace_column(index: int) -> Matrix:
        if isinstance(original, np.ndarray):
            replaced = original.copy()
            replaced[:, index] = donors[:, index]
            return replaced
        from scipy.sparse import csr_array, hstack

        parts = [original[:, :index], donors[:, index : index + 1], original[:, index + 1 :]]
        return csr_array(hstack(parts, format="csr"))

    return replace_column
