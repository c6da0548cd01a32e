"""Detection of duplicate rows on both sides of a split, which a model can predict by memorisation."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hpcval.engine.rows import Array, Matrix
from hpcval.engine.scoring.baseline import list_non_training_rows
from hpcval.engine.splitting.split_table import SplitTable

PREFIX_FEATURES = 8
"""Most rows differ within this many leading features, so only colliding rows are hashed in full."""
MAX_CHANCE_MATCH_FEATURES = 16
"""With at most this many features, rows may be equal by chance."""


class DuplicateCounts(NamedTuple):
    validation: int
    """The number of rows that some fold validates on while it trains on a duplicate."""
    test: int
    """The number of test rows with a duplicate among the non-test rows."""


def count_duplicates(x: Matrix, splits: SplitTable, x_test: Matrix | None) -> DuplicateCounts:
    """Count the duplicates across `splits` of `x`, and between `x` and `x_test`.

    A count is reported as 0 unless it exceeds twice the chance count, obtained by shuffling every column.
    """
    matrices = [x] if x_test is None else [x, x_test]
    counts = _count_exact_matches(matrices, splits)
    if any(counts) and (shuffled := shuffle_columns(matrices)):
        chance_counts = _count_exact_matches(shuffled, splits)
        return DuplicateCounts(
            _count_if_above_chance(counts.validation, chance_counts.validation),
            _count_if_above_chance(counts.test, chance_counts.test),
        )
    return counts


def find_matching_rows(x: Matrix, known_hashes: Array) -> Array:
    """Return the indices of the rows whose hash is in `known_hashes`, or none if chance explains them."""
    match_indices = np.flatnonzero(np.isin(hash_rows(x), known_hashes))
    if len(match_indices) and (shuffled := shuffle_columns([x])):
        chance_count = int(np.isin(hash_rows(shuffled[0]), known_hashes).sum())
        return match_indices[: _count_if_above_chance(len(match_indices), chance_count)]
    return match_indices


def hash_rows(x: Matrix, row_indices: Array | None = None, first_column: int = 0) -> Array:
    """Return a uint64 hash of each row at `row_indices`, by default of all rows.

    Zeros do not contribute, so the hash is independent of zero padding and of dense or sparse storage.
    `first_column` is the offset of `x` within a wider matrix.
    """
    row_indices = np.arange(x.shape[0]) if row_indices is None else row_indices
    chunk_size = max(1, 2**18 * x.shape[0] // max(1, x.size))
    hashes = [
        _hash_chunk(x[row_indices[start : start + chunk_size]], first_column)
        for start in range(0, len(row_indices), chunk_size)
    ]
    return np.concatenate([np.zeros(0, np.uint64), *hashes])


def hash_column_ranges(x: Matrix, range_count: int, row_indices: Array) -> Array:
    """Return the hashes of the rows within up to `range_count` ranges of columns, shape (range, row).

    They sum to `hash_rows`, so subtracting one gives the hash of the row without that range.
    """
    bounds = np.linspace(0, x.shape[1], min(range_count, x.shape[1]) + 1).astype(int)
    return np.array([hash_rows(x[:, start:end], row_indices, start) for start, end in pairwise(bounds)])


def shuffle_columns(matrices: Sequence[Matrix]) -> list[Array]:
    """Shuffle each column independently. Return [] if a matrix is sparse or too wide for chance matches."""
    if not all(isinstance(x, np.ndarray) and x.shape[1] <= MAX_CHANCE_MATCH_FEATURES for x in matrices):
        return []
    rng = np.random.default_rng(0)
    return [rng.permuted(np.asarray(x), axis=0) for x in matrices]


def _count_if_above_chance(count: int, chance_count: int) -> int:
    return count if count > 2 * chance_count else 0


def _count_exact_matches(matrices: Sequence[Matrix], splits: SplitTable) -> DuplicateCounts:
    all_ids = _assign_row_ids(matrices)
    row_ids, test_ids = all_ids[: splits.row_count], all_ids[splits.row_count :]
    id_counts = np.bincount(row_ids, minlength=len(all_ids))
    fold_indices, row_indices = list_non_training_rows(splits)
    duplicated = np.flatnonzero(id_counts[row_ids[row_indices]] > 1)
    fold_indices, row_indices = fold_indices[duplicated], row_indices[duplicated]
    # A fold trains on a duplicate unless all rows with that id are outside its training set.
    _, pair_indices, non_training_counts = np.unique(
        fold_indices * len(all_ids) + row_ids[row_indices], return_inverse=True, return_counts=True
    )
    in_training_mask = non_training_counts[pair_indices] < id_counts[row_ids[row_indices]]
    leaked_mask = in_training_mask & (duplicated < splits.validation_mask.sum())
    return DuplicateCounts(len(np.unique(row_indices[leaked_mask])), int((id_counts[test_ids] > 0).sum()))


def _assign_row_ids(matrices: Sequence[Matrix]) -> Array:
    """Return an id for each row of the concatenated `matrices`, equal for equal rows."""
    hashes = [_hash_chunk(x[:, :PREFIX_FEATURES]) for x in matrices]
    _, prefix_ids, prefix_counts = np.unique(np.concatenate(hashes), return_inverse=True, return_counts=True)
    collision_masks = np.split(prefix_counts[prefix_ids] > 1, [len(hashes[0])])
    for x, row_hashes, collision_mask in zip(matrices, hashes, collision_masks, strict=False):
        row_hashes[collision_mask] = hash_rows(x, np.flatnonzero(collision_mask))
    return np.unique(np.concatenate(hashes), return_inverse=True)[1]


def _hash_chunk(x: Matrix, first_column: int = 0) -> Array:
    if isinstance(x, np.ndarray):
        hashes: Array = _hash_entries(x, first_column + np.arange(x.shape[1])).sum(axis=1)
        return hashes
    entry_hashes = _hash_entries(x.data, first_column + x.indices)
    return np.diff(np.concatenate([np.zeros(1, np.uint64), entry_hashes.cumsum()])[x.indptr])


def _hash_entries(values: Array, column_indices: Array) -> Array:
    bits = np.add(values, 0.0, dtype=float).view(np.uint64)  # Adding zero turns -0.0 into 0.0.
    bits ^= bits >> 32
    bits *= (2 * column_indices.astype(np.uint64) + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits ^= bits >> 29
    bits *= np.uint64(0xBF58476D1CE4E5B9)
    bits ^= bits >> 32
    return bits
