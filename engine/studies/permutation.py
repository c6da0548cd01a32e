"""Label permutation for a permutation test, which preserves the dependence within groups."""

from dataclasses import replace

import numpy as np

from hpcval.engine.rows import Array, Rows

MIN_BETWEEN_FRACTION = 0.25
"""If this fraction of the target's variance lies between groups, groups also exchange their labels."""
MIN_STRATUM_GROUPS = 8


def permute_labels(rows: Rows, rng: np.random.Generator) -> Rows:
    """Return `rows` with the targets permuted.

    Labels are shuffled within groups. That leaves differences between groups in place, and so has no power
    against a signal at the group level. If those differences are large, each group therefore also receives
    the labels of a random other group, so that group effects are still not mistaken for signal.
    """
    groups = np.zeros(len(rows)) if rows.groups is None else rows.groups
    _, first_indices, group_indices = np.unique(groups, return_index=True, return_inverse=True)
    if (rows.y == rows.y[first_indices][group_indices]).all():
        source_indices = rng.permutation(first_indices)[group_indices]
    else:
        source_indices = np.empty(len(rows), int)
        shuffled_within_groups = np.lexsort((rng.random(len(rows)), group_indices))
        source_indices[np.argsort(group_indices, kind="stable")] = shuffled_within_groups
        if _compute_between_fraction(rows, group_indices) >= MIN_BETWEEN_FRACTION:
            source_indices = _exchange_groups(rows.y, group_indices, rng)[source_indices]
    auxiliary = None if rows.auxiliary is None else rows.auxiliary[source_indices]
    return replace(rows, y=rows.y[source_indices], auxiliary=auxiliary)


def _compute_between_fraction(rows: Rows, group_indices: Array) -> float:
    """Return the fraction of the variance of the target, or of the class indicators, between group means."""
    group_sizes, between_squares, total_squares = np.bincount(group_indices), 0.0, 0.0
    for values in (rows.y == label for label in np.unique(rows.y)) if rows.classes else [rows.y]:
        centred = values - values.mean()
        between_squares += (np.bincount(group_indices, centred) ** 2 / group_sizes).sum()
        total_squares += centred @ centred
    return between_squares / total_squares


def _exchange_groups(y: Array, group_indices: Array, rng: np.random.Generator) -> Array:
    """Return for each row a source row in a random group of similar size.

    Between groups of equal size this is a permutation, and the test is exact. Otherwise a group receives
    evenly spaced quantiles of the source group's labels.
    """
    sizes = np.bincount(group_indices)
    starts, strata = np.cumsum(sizes) - sizes, _stratify_by_size(sizes)
    source_groups = np.empty(len(sizes), int)
    source_groups[np.argsort(strata, kind="stable")] = np.lexsort((rng.random(len(sizes)), strata))
    sorted_indices = np.lexsort((y, group_indices))
    sorted_groups = group_indices[sorted_indices]
    ranks, sorted_sources = np.arange(len(y)) - starts[sorted_groups], source_groups[sorted_groups]
    offsets = rng.integers(sizes[source_groups])[sorted_groups]
    source_ranks = (ranks * sizes[sorted_sources] + offsets) // sizes[sorted_groups]
    source_indices = np.empty(len(y), int)
    source_indices[sorted_indices] = sorted_indices[starts[sorted_sources] + source_ranks]
    return source_indices


def _stratify_by_size(sizes: Array) -> Array:
    """Return each group's stratum: a range of sizes with at least `MIN_STRATUM_GROUPS` groups, or all."""
    distinct_sizes, size_counts = np.unique(sizes, return_counts=True)
    boundaries, assigned_count = [], 0
    for size, cumulative_count in zip(distinct_sizes, np.cumsum(size_counts), strict=True):
        if min(cumulative_count - assigned_count, len(sizes) - cumulative_count) >= MIN_STRATUM_GROUPS:
            boundaries.append(size)
            assigned_count = int(cumulative_count)
    return np.searchsorted(boundaries, sizes)
