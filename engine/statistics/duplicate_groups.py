"""Groups of rows with identical or nearly identical features, where coincidence does not explain them."""

import numpy as np

from hpcval.engine.rows import Array, Matrix, dense
from hpcval.engine.statistics.duplicates import hash_column_ranges, hash_rows, shuffle_columns
from hpcval.engine.statistics.near_duplicates import find_near_pairs

PROBE_FEATURES = 12
"""Rows are first compared in this many evenly spaced features, and in full only if those collide."""
COLUMN_RANGE_COUNT = 8
WINDOW_WIDTHS = (1, 2, 3, 4)
MIN_DISTINCT_ROWS = 6
"""Fewer distinct rows are the levels of one factor."""
MIN_DISTINCT_VALUES = 20
"""A single feature with fewer is not continuous."""
CORRELATION_FACTOR = 4
"""The factor by which correlated features may exceed the chance count of independent ones."""
MIN_POINT_MASS_FRACTION = 0.05
MIN_POINT_MASS_ROWS = 10


def find_duplicate_groups(x: Matrix, y: Array) -> Array | None:
    """Return an id for each row, shape (row_count,), that identical or nearly identical rows of `x` share.

    Return None if there are no such rows, or no more than chance gives.
    """
    row_indices = np.arange(len(y))
    first_indices = _find_first_occurrences(x)
    sizes = np.bincount(first_indices)
    # A frequent row with several targets, such as an empty document, is a point mass and not a copy.
    mixed_mask = np.bincount(first_indices, y != y[first_indices]) > 0
    point_mass_mask = mixed_mask & (sizes >= max(MIN_POINT_MASS_ROWS, MIN_POINT_MASS_FRACTION * len(y)))
    group_ids = np.where(point_mass_mask[first_indices], row_indices, first_indices)
    distinct_indices = np.flatnonzero(sizes)
    if len(pairs := find_near_pairs(x, distinct_indices)):
        has_copies, group_ids = True, _label_components(pairs[:, 0], pairs[:, 1], len(y))[group_ids]
    elif x.shape[1] == 1:  # With several targets, a repeated value is a replicate.
        has_copies = _has_excess_ties(dense(x)[distinct_indices, 0], int(((sizes > 1) & ~mixed_mask).sum()))
    else:
        group_count = int(((sizes > 1) & ~point_mass_mask).sum())
        has_copies = (
            group_count > 0
            and len(distinct_indices) >= MIN_DISTINCT_ROWS
            and not _is_reproduced_by_shuffling(x, sizes[distinct_indices])
            and group_count > CORRELATION_FACTOR * _estimate_chance_pairs(x, distinct_indices)
        )
    return np.unique(group_ids, return_inverse=True)[1].astype(np.int32) if has_copies else None


def merge_groups(first_ids: Array, second_ids: Array) -> Array:
    """Return ids, dense from 0, that rows share if they are connected through either set of ids."""
    offset = int(first_ids.max()) + 1
    components = _label_components(first_ids, offset + second_ids, offset + int(second_ids.max()) + 1)
    return np.unique(components[first_ids], return_inverse=True)[1].astype(np.int32)


def _label_components(first_nodes: Array, second_nodes: Array, node_count: int) -> Array:
    """Return the connected component of each node, given the two ends of each edge."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    edges = coo_array((np.ones(len(first_nodes)), (first_nodes, second_nodes)), shape=(node_count,) * 2)
    components: Array = connected_components(edges, directed=False)[1]
    return components


def _has_excess_ties(distinct_values: Array, tie_count: int) -> bool:
    """Return whether one feature has more ties than its resolution explains.

    By chance, equal values are rarer than values that are one step of the resolution apart.
    """
    if len(distinct_values) < MIN_DISTINCT_VALUES:
        return False
    steps = np.diff(np.sort(distinct_values[~np.isnan(distinct_values)]))
    return bool(tie_count > CORRELATION_FACTOR * np.count_nonzero(steps < 1.5 * steps.min()))


def _find_first_occurrences(x: Matrix) -> Array:
    """Return the index of the first row that equals each row."""
    first_indices = np.arange(x.shape[0])
    probe_hashes = hash_rows(x[:, :: -(-x.shape[1] // PROBE_FEATURES)])
    sorted_hashes = np.sort(probe_hashes)
    repeated_hashes = sorted_hashes[1:][sorted_hashes[1:] == sorted_hashes[:-1]]
    if not len(repeated_hashes):
        return first_indices
    colliding_indices = np.flatnonzero(np.isin(probe_hashes, repeated_hashes))
    _, first_positions, ids = np.unique(
        hash_rows(x, colliding_indices), return_index=True, return_inverse=True
    )
    first_indices[colliding_indices] = colliding_indices[first_positions[ids]]
    return first_indices


def _is_reproduced_by_shuffling(x: Matrix, sizes: Array) -> bool:
    """Return whether independent columns give about as many repeated rows, and about as few unique ones.

    `sizes` holds the number of occurrences of each distinct row of `x`.
    """
    if not (shuffled := shuffle_columns([x])):
        return False
    chance_sizes = np.unique(hash_rows(shuffled[0]), return_counts=True)[1]
    has_few_repeats = (sizes - 1).sum() <= 2 * (chance_sizes - 1).sum()
    return bool(
        has_few_repeats and (chance_sizes == 1).sum() <= CORRELATION_FACTOR * ((sizes == 1).sum() + 1)
    )


def _estimate_chance_pairs(x: Matrix, distinct_indices: Array) -> float:
    """Estimate the number of pairs of rows that are identical by chance, from the pairs that nearly are.

    If m pairs differ only in a range of columns, in which two rows agree with probability p, then about
    m p / (1 - p) pairs agree there too. Copies add identical pairs without adding near ones.
    """
    range_hashes = hash_column_ranges(x, COLUMN_RANGE_COUNT, distinct_indices)
    row_hashes, pair_count = range_hashes.sum(axis=0), len(distinct_indices) * (len(distinct_indices) - 1) / 2
    estimate = 0.0
    # Windows of several ranges cover the one-hot columns of a variable, which never differ singly.
    windows = (
        range_hashes[start : start + width].sum(axis=0)
        for width in WINDOW_WIDTHS
        for start in range(len(range_hashes) - width + 1)
    )
    for hashes in windows:
        if near_pair_count := _count_equal_pairs(row_hashes - hashes):
            probability = min(0.5, _count_equal_pairs(hashes) / pair_count)
            estimate = max(estimate, near_pair_count * probability / (1 - probability))
    return estimate


def _count_equal_pairs(values: Array) -> int:
    counts = np.unique(values, return_counts=True)[1]
    return int((counts * (counts - 1) // 2).sum())
