"""The split table: the training, validation and unused rows of every fold."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hpcval.engine.rows import Array, Arrays

EMPTY_INDICES = np.zeros(0, np.int32)
TRAINING_SAMPLE_ROWS = 2_000
"""The approximate number of rows, summed over all folds, on which the training score is measured."""
MAX_UNSAMPLED_ROWS = 4_000
"""If `row_count * fold_count` is at most this, the training score is measured on all training rows."""


class Split(NamedTuple):
    """One fold as a splitter returns it. Every row that it does not list is a training row."""

    validation_indices: Array
    unused_indices: Array = EMPTY_INDICES
    """Rows excluded from both sets: a spatial buffer, later time steps, or an outer fold."""
    repeat_index: int = 0


@dataclass(frozen=True, eq=False)
class SplitTable:
    """All folds in a CSR-like layout, whose size is linear in `row_count` even for leave-one-out.

    A fold predicts its validation rows, followed by a seeded sample of its training rows. Predictions are
    stored in the order of `prediction_indices`; an index into that array is called a position.
    """

    row_count: int
    prediction_indices: Array
    """The row index of each prediction, shape (prediction_count,)."""
    prediction_offsets: Array
    """The fold boundaries in `prediction_indices`, shape (fold_count + 1,)."""
    validation_mask: Array
    """Whether each prediction is for a validation row, shape (prediction_count,)."""
    unused_indices: Array
    """Each fold's `Split.unused_indices`, concatenated."""
    unused_offsets: Array
    """The fold boundaries in `unused_indices`, shape (fold_count + 1,)."""
    repeat_indices: Array
    """The repeat of each fold, shape (fold_count,)."""

    @classmethod
    def from_splits(cls, row_count: int, splits: Iterable[Split], seed: int = 0) -> SplitTable:
        """Build the table for `splits`, drawing the training samples with `seed`."""
        folds = list(splits)
        rng = np.random.RandomState(seed)
        shuffled_indices = rng.permutation(row_count)
        if row_count * len(folds) <= MAX_UNSAMPLED_ROWS:
            sample_size = row_count
        else:
            sample_size = max(1, TRAINING_SAMPLE_ROWS // len(folds))
        segments = []
        for fold in folds:
            sample = _sample_training_rows(shuffled_indices, rng.randint(row_count), fold, sample_size)
            segments += [fold.validation_indices, sample]
        unused_segments = [fold.unused_indices for fold in folds]
        return cls(
            row_count=row_count,
            prediction_indices=np.concatenate(segments).astype(np.int32),
            prediction_offsets=_compute_offsets(segments)[::2],
            validation_mask=np.repeat(np.arange(len(segments)) % 2 == 0, list(map(len, segments))),
            unused_indices=np.concatenate(unused_segments).astype(np.int32),
            unused_offsets=_compute_offsets(unused_segments),
            repeat_indices=np.array([fold.repeat_index for fold in folds], np.int32),
        )

    def __len__(self) -> int:
        return len(self.repeat_indices)

    def get_fold_slice(self, fold_index: int) -> slice:
        """Return the positions of one fold in `prediction_indices`."""
        return slice(self.prediction_offsets[fold_index], self.prediction_offsets[fold_index + 1])

    def get_positions(self, fold_indices: Sequence[int] | Array) -> Array:
        """Return the positions of several folds in `prediction_indices`, concatenated in the given order."""
        starts = self.prediction_offsets[:-1][fold_indices]
        sizes = np.diff(self.prediction_offsets)[fold_indices]
        positions: Array = np.repeat(starts - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())
        return positions

    def take_folds(self, fold_indices: Sequence[int]) -> SplitTable:
        """Return a table of the given folds as one repeat. They keep their training samples."""
        positions = self.get_positions(fold_indices)
        segments = [self.prediction_indices[self.get_fold_slice(index)] for index in fold_indices]
        unused_segments = [self.get_unused_indices(index) for index in fold_indices]
        return SplitTable(
            row_count=self.row_count,
            prediction_indices=self.prediction_indices[positions],
            prediction_offsets=_compute_offsets(segments),
            validation_mask=self.validation_mask[positions],
            unused_indices=np.concatenate(unused_segments),
            unused_offsets=_compute_offsets(unused_segments),
            repeat_indices=np.zeros(len(fold_indices), np.int32),
        )

    def get_validation_indices(self, fold_index: int) -> Array:
        fold_slice = self.get_fold_slice(fold_index)
        row_indices: Array = self.prediction_indices[fold_slice][self.validation_mask[fold_slice]]
        return row_indices

    def get_unused_indices(self, fold_index: int) -> Array:
        return self.unused_indices[self.unused_offsets[fold_index] : self.unused_offsets[fold_index + 1]]

    def get_training_indices(self, fold_index: int) -> Array:
        training_mask = np.ones(self.row_count, bool)
        training_mask[self.get_validation_indices(fold_index)] = False
        training_mask[self.get_unused_indices(fold_index)] = False
        return np.flatnonzero(training_mask)

    @property
    def prediction_fold_indices(self) -> Array:
        """The fold index of each prediction, shape (prediction_count,)."""
        return np.repeat(np.arange(len(self)), np.diff(self.prediction_offsets))

    @cached_property
    def single_row_mask(self) -> Array:
        """Whether each fold validates on exactly one row, which is then its first prediction."""
        validation_counts = np.bincount(self.prediction_fold_indices, self.validation_mask, len(self))
        mask: Array = validation_counts == 1
        return mask

    @property
    def is_leave_one_out(self) -> bool:
        """Whether most folds train on all rows but one. The others hold out a group, such as duplicates."""
        return not len(self.unused_indices) and bool(2 * self.single_row_mask.sum() > len(self))

    def to_arrays(self) -> Arrays:
        """Serialise the table. The keys and their order are part of the store format and of cache keys."""
        return {
            "rows": np.asarray(self.row_count),
            "queries": self.prediction_indices,
            "query_starts": self.prediction_offsets,
            "held_out": self.validation_mask,
            "unused": self.unused_indices,
            "unused_starts": self.unused_offsets,
            "repeat": self.repeat_indices,
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> SplitTable:
        """Deserialise the result of `to_arrays`."""
        return cls(
            row_count=int(arrays["rows"]),
            prediction_indices=arrays["queries"],
            prediction_offsets=arrays["query_starts"],
            validation_mask=arrays["held_out"],
            unused_indices=arrays["unused"],
            unused_offsets=arrays["unused_starts"],
            repeat_indices=arrays["repeat"],
        )


def _compute_offsets(segments: Sequence[Array]) -> Array:
    return np.cumsum([0, *map(len, segments)])


def _sample_training_rows(shuffled_indices: Array, start: int, split: Split, sample_size: int) -> Array:
    """Return the first `sample_size` training rows of `shuffled_indices`, read cyclically from `start`."""
    excluded_indices = np.concatenate([split.validation_indices, split.unused_indices])
    window_size = min(len(shuffled_indices), sample_size + len(excluded_indices))
    window = shuffled_indices.take(np.arange(start, start + window_size), mode="wrap")
    return np.sort(window[~np.isin(window, excluded_indices)][:sample_size])
