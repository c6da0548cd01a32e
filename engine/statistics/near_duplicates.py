"""Pairs of rows that are far closer than chance allows, such as a row and its rounded copy.

A pair's distance is divided by the distance to the rows' other neighbours. If the rows have a locally smooth
density in m dimensions, a fraction r^m of these ratios is below r. Chance therefore puts at least three times
as many pairs between r and 4 r as below r, whereas copies leave that shell empty.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hpcval.engine.rows import Array, Matrix

NEIGHBOUR_RANK = 8
MAX_RATIOS = (0.1, 0.025, 0.006, 0.0015)
"""The values of r that are tested, in this order."""
SHELL_FACTOR = 4
MIN_EXCESS_PAIRS = 3
WINDOW_SIZE = 256
"""Rows are sorted by a random projection, and compared within overlapping windows of this many."""
SCREENING_WINDOW_COUNT = 4
MIN_ROW_COUNT = 3 * NEIGHBOUR_RANK
CHUNK_VALUE_COUNT = 2**18
SKETCH_WIDTH = 16


def find_near_pairs(matrix: Matrix, row_indices: Array) -> Array:
    """Return the near duplicates among `row_indices` as rows of `matrix`, shape (pair_count, 2).

    There are none unless a few windows hold more of them than chance gives.
    """
    if len(row_indices) < MIN_ROW_COUNT:
        return np.zeros((0, 2), int)
    x = matrix if isinstance(matrix, np.ndarray) else _sketch_sparse_rows(matrix)
    centres, inverse_scales = _estimate_centres_and_scales(x, row_indices)

    def standardize_rows(indices: Array) -> Array:
        values: Array = x[indices] - centres
        values *= inverse_scales
        np.copyto(values, 0, where=np.isnan(values))
        return values

    def compare_windows(starts: Sequence[int]) -> tuple[Array, Array]:
        windows = (order[start : start + WINDOW_SIZE] for start in starts)
        pairs, ratios = zip(
            *(_list_close_pairs(standardize_rows(rows), rows) for rows in windows), strict=True
        )
        unique_pairs, first_positions = np.unique(np.concatenate(pairs), axis=0, return_index=True)
        return unique_pairs, np.concatenate(ratios)[first_positions]

    with np.errstate(all="ignore"):
        direction = np.random.default_rng(0).normal(size=int(x.shape[1]))
        chunks = np.array_split(row_indices, 1 + len(row_indices) * x.shape[1] // CHUNK_VALUE_COUNT)
        order = row_indices[
            np.argsort(np.concatenate([standardize_rows(rows) @ direction for rows in chunks]))
        ]
        starts = range(0, max(1, len(order) - WINDOW_SIZE // 2), WINDOW_SIZE // 2)
        step = -(-len(starts) // SCREENING_WINDOW_COUNT)
        pairs, ratios = compare_windows(starts[step // 2 :: step])
        for max_ratio in MAX_RATIOS:
            near_count = np.count_nonzero(ratios < max_ratio)
            shell_count = np.count_nonzero(ratios < SHELL_FACTOR * max_ratio) - near_count
            if near_count >= 2 * shell_count + MIN_EXCESS_PAIRS:
                pairs, ratios = compare_windows(starts)
                near_pairs: Array = pairs[ratios < max_ratio]
                return near_pairs
    return pairs[:0]


def _sketch_sparse_rows(x: Any) -> Array:
    """Project the CSR matrix `x` at random to `SKETCH_WIDTH` columns, which roughly preserves distances.

    Each feature adds to one column. Large features are scaled down, so that they do not hide the others.
    """
    from scipy.sparse import csr_array

    feature_count, rng = x.shape[1], np.random.default_rng(0)
    scales = np.full(feature_count, np.median(np.abs(x.data[:: x.nnz // 1000 + 1])) or 1.0)
    np.maximum.at(scales, x.indices, np.abs(x.data))
    columns = rng.integers(SKETCH_WIDTH, size=feature_count)
    entries = rng.normal(size=feature_count) / scales, columns, np.arange(feature_count + 1)
    sketch: Array = (x @ csr_array(entries, shape=(feature_count, SKETCH_WIDTH))).toarray()
    return sketch


def _estimate_centres_and_scales(x: Array, row_indices: Array) -> tuple[Array, Array]:
    """Return a value of each column, and the inverse of its median non-zero difference between rows."""
    sample_size = min(len(row_indices), WINDOW_SIZE, max(MIN_ROW_COUNT, CHUNK_VALUE_COUNT // x.shape[1]))
    sample = x[np.random.default_rng(0).choice(row_indices, sample_size, replace=False)]
    with np.errstate(all="ignore"):
        differences = np.abs(np.diff(sample, axis=0))
    differences = np.sort(np.where(differences > 0, differences, np.inf), axis=0)
    medians = differences[np.isfinite(differences).sum(axis=0) // 2, np.arange(x.shape[1])]
    return np.nan_to_num(np.fmin.reduce(sample)), 1 / np.where(np.isfinite(medians), medians, 1)


def _list_close_pairs(values: Array, row_indices: Array) -> tuple[Array, Array]:
    """Return the pairs of `row_indices` within the largest shell, and their distance ratios."""
    values -= values.mean(axis=0)
    products = values @ values.T
    norms = products.diagonal()
    distances = np.maximum(norms[:, None] + norms - 2 * products, 0)  # Squared.
    neighbour_distances = np.partition(distances, NEIGHBOUR_RANK, axis=1)[:, NEIGHBOUR_RANK]
    ratios = distances / np.minimum(neighbour_distances[:, None], neighbour_distances)
    first, second = np.nonzero(np.triu(ratios < (SHELL_FACTOR * MAX_RATIOS[0]) ** 2, 1))
    return np.column_stack([row_indices[first], row_indices[second]]), np.sqrt(ratios[first, second])
