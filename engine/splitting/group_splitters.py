"""Stratified splitters that keep groups whole. They are vectorised, since most groups may be single rows.

`groups` holds the group ids and `strata` the class indices or None, each of shape (row_count,).
"""

import numpy as np

from hpcval.engine.rows import Array
from hpcval.engine.splitting.split_table import Split
from hpcval.engine.splitting.splitters import allocate_holdout_counts, split_by_stratum_counts

STRATIFIED_DRAW_COUNT = 8


def assign_group_strata(group_indices: Array, strata: Array | None) -> Array:
    """Return, for each group, the class of which it holds the largest fraction. Indices must be dense."""
    group_strata = np.zeros(group_indices.max() + 1, int)
    if strata is None or len(group_strata) == len(group_indices):
        group_strata[group_indices] = 0 if strata is None else strata
        return group_strata
    class_sizes = np.bincount(strata)
    pair_ids, counts = np.unique(
        group_indices.astype(np.int64) * len(class_sizes) + strata, return_counts=True
    )
    pair_groups, pair_strata = np.divmod(pair_ids, len(class_sizes))
    order = np.lexsort((-counts / class_sizes[pair_strata], pair_groups))
    first_pairs = order[np.unique(pair_groups[order], return_index=True)[1]]
    group_strata[:] = pair_strata[first_pairs]
    return group_strata


def split_group_kfold(
    groups: Array, strata: Array | None, fold_count: int, repeat_count: int, seed: int
) -> list[Split]:
    """Assign groups to folds round-robin: by stratum, then by size, and otherwise in random order."""
    rng = np.random.RandomState(seed)
    _, group_indices, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    group_strata, splits = assign_group_strata(group_indices, strata), []
    for repeat_index in range(repeat_count):
        group_folds = np.empty(len(sizes), int)
        order = np.lexsort((rng.permutation(len(sizes)), -sizes, group_strata))
        group_folds[order] = np.arange(len(sizes)) % fold_count
        row_folds = group_folds[group_indices]
        splits += [
            Split(np.flatnonzero(row_folds == fold_index), repeat_index=repeat_index)
            for fold_index in range(fold_count)
        ]
    return splits


def split_group_holdout(groups: Array, strata: Array | None, fraction: float, seed: int) -> Split:
    """Hold out `fraction` of the groups.

    With `strata`, several draws are made, and the one nearest to `fraction` of every class is returned.
    """
    group_ids, group_indices = np.unique(groups, return_inverse=True)

    def draw_rows(group_strata: Array, draw_seed: int) -> Array:
        counts = allocate_holdout_counts(np.bincount(group_strata), fraction)
        group_mask = np.zeros(len(group_ids), bool)
        group_mask[split_by_stratum_counts(group_strata, counts, draw_seed).validation_indices] = True
        return np.flatnonzero(group_mask[group_indices])

    single_stratum = np.zeros(len(group_ids), int)
    if strata is None:
        return Split(draw_rows(single_stratum, seed))
    group_strata, class_sizes = assign_group_strata(group_indices, strata), np.bincount(strata)
    if allocate_holdout_counts(np.bincount(group_strata), fraction).sum() < max(
        1, round(fraction * len(group_ids))
    ):
        group_strata = single_stratum  # Too many strata consist of one group.

    def measure_imbalance(row_indices: Array) -> tuple[int, float]:
        fractions = np.bincount(strata[row_indices], minlength=len(class_sizes)) / np.maximum(class_sizes, 1)
        return int((fractions == 1).sum()), float(((fractions - fraction) ** 2).sum())

    seeds = np.random.RandomState(seed).randint(2**31, size=STRATIFIED_DRAW_COUNT).tolist()
    return Split(min((draw_rows(group_strata, draw_seed) for draw_seed in seeds), key=measure_imbalance))


def exclude_shared_groups(split: Split, groups: Array | None) -> Split:
    """Return `split` without the training rows that share a group with a validation row."""
    if groups is None:
        return split
    unused_mask = np.isin(groups, groups[split.validation_indices])
    unused_mask[split.unused_indices] = True
    unused_mask[split.validation_indices] = False
    return split._replace(unused_indices=np.flatnonzero(unused_mask))
