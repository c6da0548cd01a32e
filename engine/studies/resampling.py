"""Subsampled training sets and label noise."""

from dataclasses import replace

import numpy as np

from hpcval.engine.errors import InputError
from hpcval.engine.rows import Array, Rows
from hpcval.engine.splitting.split_table import Split, SplitTable


def subsample_training_sets(rows: Rows, splits: SplitTable, fraction: float, seed: int) -> SplitTable:
    """Keep `fraction` of each fold's training rows. For one seed, a larger fraction gives a superset."""
    if fraction == 1:
        return splits

    def subsample_fold(fold_index: int) -> Split:
        rng = np.random.default_rng([seed, fold_index])
        order = _shuffle_rows(rows, splits.get_training_indices(fold_index), rng)
        return _restrict_training_set(splits, fold_index, order[: max(1, round(fraction * len(order)))])

    return SplitTable.from_splits(splits.row_count, map(subsample_fold, range(len(splits))))


def split_training_halves(rows: Rows, splits: SplitTable, repeat_count: int, seed: int) -> SplitTable:
    """Halve each fold's training set at random, `repeat_count` times.

    Folds 2i and 2i + 1 of the result have the same validation rows, and share no training row or group.
    """
    rng, halves = np.random.default_rng(seed), []
    for fold_index in list(range(len(splits))) * repeat_count:
        order = _shuffle_rows(rows, splits.get_training_indices(fold_index), rng)
        boundaries = 1 + np.flatnonzero(np.diff(order if rows.groups is None else rows.groups[order]))
        if len(boundaries):
            midpoint = boundaries[np.abs(boundaries - len(order) / 2).argmin()]
            halves += [
                _restrict_training_set(splits, fold_index, half) for half in np.split(order, [midpoint])
            ]
    if not halves:
        raise InputError("no fold has two training rows or groups to halve; use more data or more folds")
    return SplitTable.from_splits(splits.row_count, halves)


def add_label_noise(rows: Rows, fraction: float, seed: int) -> Rows:
    """Give `fraction` of the rows a different class or, for regression, the target of a random row."""
    rng, y, class_count = np.random.default_rng(seed), rows.y.copy(), len(rows.classes)
    noisy_indices = rng.permutation(len(y))[: round(fraction * len(y))]
    if class_count:
        offsets = rng.integers(1, max(2, class_count), len(noisy_indices))
        y[noisy_indices] = (y[noisy_indices] + offsets) % class_count
    else:
        y[noisy_indices] = rng.choice(rows.y, len(noisy_indices))
    return replace(rows, y=y)


def _shuffle_rows(rows: Rows, row_indices: Array, rng: np.random.Generator) -> Array:
    """Shuffle `row_indices` so that groups are contiguous or, without groups, every slice is stratified."""
    row_indices = rng.permutation(row_indices)
    if rows.groups is not None:
        group_ids, group_indices = np.unique(rows.groups[row_indices], return_inverse=True)
        return row_indices[np.argsort(rng.permutation(len(group_ids))[group_indices], kind="stable")]
    quantiles = np.zeros(len(row_indices))
    for class_index in range(len(rows.classes)):
        member_indices = np.flatnonzero(rows.y[row_indices] == class_index)
        quantiles[member_indices] = (np.arange(len(member_indices)) + 0.5) / max(1, len(member_indices))
    return row_indices[np.argsort(quantiles, kind="stable")]


def _restrict_training_set(splits: SplitTable, fold_index: int, training_indices: Array) -> Split:
    validation_indices = splits.get_validation_indices(fold_index)
    unused_mask = np.ones(splits.row_count, bool)
    unused_mask[training_indices] = unused_mask[validation_indices] = False
    return Split(validation_indices, np.flatnonzero(unused_mask), int(splits.repeat_indices[fold_index]))
