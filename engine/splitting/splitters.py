"""Cross-validation splitters. For the same seed, the folds equal those of the named scikit-learn splitter.

`strata` holds the class indices to stratify by and `groups` the group ids, each of shape (row_count,) or
None. Plain and stratified k-fold are implemented here, because importing scikit-learn takes longer than
evaluating a small grid.
"""

import warnings

import numpy as np

from hpcval.engine.rows import Array
from hpcval.engine.splitting.split_table import Split


def split_kfold(
    row_count: int,
    fold_count: int,
    repeat_count: int,
    seed: int,
    strata: Array | None = None,
    groups: Array | None = None,
) -> list[Split]:
    """Split as shuffled (Repeated)(Stratified)KFold or (Stratified)GroupKFold."""
    rng = np.random.RandomState(seed)

    def draw_repeat() -> list[Array]:
        if groups is not None:
            return _draw_group_folds(fold_count, rng, strata, groups)
        if strata is not None:
            return _group_indices_by_value(_assign_stratified_folds(strata, fold_count, rng))
        return [np.sort(indices) for indices in np.array_split(rng.permutation(row_count), fold_count)]

    return [
        Split(validation_indices, repeat_index=repeat_index)
        for repeat_index in range(repeat_count)
        for validation_indices in draw_repeat()
        if len(validation_indices)
    ]


def split_holdout(
    row_count: int,
    fraction: float,
    repeat_count: int,
    seed: int,
    strata: Array | None = None,
    groups: Array | None = None,
) -> list[Split]:
    """Split as (Stratified|Group)ShuffleSplit. When stratifying, a class of one row stays in training."""
    from sklearn.model_selection import GroupShuffleSplit, ShuffleSplit, StratifiedShuffleSplit

    eligible_indices = np.arange(row_count)
    splitter_class = ShuffleSplit if groups is None else GroupShuffleSplit
    if strata is not None and groups is None:
        stratifiable_indices = np.flatnonzero(np.bincount(strata)[strata] > 1)
        validation_count = np.ceil(fraction * len(stratifiable_indices))
        training_count = len(stratifiable_indices) - validation_count
        if 0 < len(np.unique(strata[stratifiable_indices])) <= min(validation_count, training_count):
            eligible_indices, splitter_class = stratifiable_indices, StratifiedShuffleSplit
    splitter = splitter_class(repeat_count, test_size=fraction, random_state=seed)
    repeats = splitter.split(eligible_indices, None if strata is None else strata[eligible_indices], groups)
    return [
        Split(np.sort(eligible_indices[validation_indices]), repeat_index=repeat_index)
        for repeat_index, (_, validation_indices) in enumerate(repeats)
    ]


def split_leave_one_out(row_count: int, groups: Array | None = None) -> list[Split]:
    """Split as LeaveOneOut, or as LeaveOneGroupOut if `groups` is given."""
    fold_ids = np.arange(row_count) if groups is None else groups
    return [Split(indices) for indices in _group_indices_by_value(fold_ids)]


def split_predefined(fold_ids: Array) -> list[Split]:
    """Split as PredefinedSplit: one fold per distinct id. Rows with id -1 are always training rows."""
    return [Split(indices) for indices in _group_indices_by_value(fold_ids) if fold_ids[indices[0]] != -1]


def split_time_series(times: Array, fold_count: int, gap: int, groups: Array | None = None) -> list[Split]:
    """Split as TimeSeriesSplit, with the rows sorted by `times`."""
    time_order = np.argsort(times, kind="stable")
    fold_size = len(time_order) // (fold_count + 1)
    starts = range(len(time_order) - fold_count * fold_size, len(time_order), fold_size)
    return [split_time_window(time_order, start, start + fold_size, gap, times, groups) for start in starts]


def split_time_window(
    time_order: Array, start: int, end: int, gap: int, times: Array, groups: Array | None
) -> Split:
    """Hold out the rows `time_order[start:end]`.

    A training row must be strictly earlier than the window, must not be among the `gap` rows before it,
    and must share no group with it.
    """
    validation_indices = time_order[start:end]
    unused_mask = times >= times[validation_indices[0]]
    unused_mask[time_order[max(0, start - gap) : start]] = True
    if groups is not None:
        unused_mask |= np.isin(groups, groups[validation_indices])
    unused_mask[validation_indices] = False
    return Split(np.sort(validation_indices), np.flatnonzero(unused_mask))


def split_by_stratum_counts(strata: Array, holdout_counts: Array, seed: int) -> Split:
    """Hold out `holdout_counts[k]` random rows of stratum k. For one seed, larger counts give a superset."""
    order = np.random.RandomState(seed).permutation(len(strata))
    samples = [order[strata[order] == stratum][:count] for stratum, count in enumerate(holdout_counts)]
    return Split(np.sort(np.concatenate(samples)))


def allocate_holdout_counts(stratum_sizes: Array, fraction: float) -> Array:
    """Allocate `fraction` of all rows to the strata by the largest remainder method.

    Rounding up never takes the last row of a stratum.
    """
    counts: Array = np.floor(stratum_sizes * fraction + 1e-9).astype(int)
    shortfall = max(1, round(stratum_sizes.sum() * fraction)) - counts.sum()
    remainder_order = np.argsort(counts - stratum_sizes * fraction, kind="stable")
    incrementable_mask = counts + 1 < stratum_sizes
    incrementable_strata = remainder_order[incrementable_mask[remainder_order]]
    counts[incrementable_strata[:shortfall]] += 1
    return counts


def _group_indices_by_value(values: Array) -> list[Array]:
    """Return the indices of each distinct value, in ascending order of value."""
    order = np.argsort(values, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(values[order])) + 1)


def _assign_stratified_folds(strata: Array, fold_count: int, rng: np.random.RandomState) -> Array:
    """Assign rows to folds round-robin, class by class in order of appearance, shuffled within a class."""
    fold_indices, assigned_count = np.empty(len(strata), int), 0
    for class_indices in sorted(_group_indices_by_value(strata), key=lambda indices: indices[0]):
        assignments = np.arange(assigned_count, assigned_count + len(class_indices)) % fold_count
        fold_indices[class_indices] = rng.permutation(np.sort(assignments))
        assigned_count += len(class_indices)
    return fold_indices


def _draw_group_folds(
    fold_count: int, rng: np.random.RandomState, strata: Array | None, groups: Array
) -> list[Array]:
    from sklearn.model_selection import GroupKFold, StratifiedGroupKFold

    is_stratified = strata is not None and np.bincount(strata).max() >= fold_count
    splitter_class = StratifiedGroupKFold if is_stratified else GroupKFold
    splitter = splitter_class(fold_count, shuffle=True, random_state=rng)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # The plan reports rare classes.
        return [validation_indices for _, validation_indices in splitter.split(groups, strata, groups)]
