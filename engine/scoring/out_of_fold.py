"""The predictions of all candidates on all folds. An evaluation is one candidate on one fold."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from hpcval.engine.family import FoldPredictions
from hpcval.engine.rows import Array
from hpcval.engine.splitting.split_table import SplitTable

MAX_SCORE = 1e38
"""Class scores are clipped to this magnitude, because they are stored in float32."""


class Failure(NamedTuple):
    """The exception that ended an evaluation."""

    cause: str
    traceback: str
    """Empty for an `InputError`, whose message is complete."""


@dataclass(frozen=True, eq=False)
class OutOfFoldPredictions:
    """Arrays that are filled in place as evaluations finish, in the order of `splits.prediction_indices`.

    In a large run, `values` and `scores` are read-only `BlockArray`s. Index their candidate axis first, and
    process a few candidates at a time.
    """

    splits: SplitTable
    values: Array
    """Shape (candidate_count, prediction_count); zero for unfinished evaluations."""
    scores: Array | None
    """Shape (candidate_count, prediction_count, class_count)."""
    done_mask: Array
    """The finished evaluations, shape (candidate_count, fold_count)."""
    converged: Array
    """Shape (candidate_count, fold_count); true for unfinished evaluations."""
    notes: dict[tuple[int, int], dict[str, Any]]
    """Each non-empty `Model.note`, by (candidate_index, fold_index)."""
    failures: dict[tuple[int, int], Failure] = field(default_factory=dict)
    """By (candidate_index, fold_index). A failed evaluation is done, not converged, and has no values."""

    @classmethod
    def allocate(
        cls, splits: SplitTable, candidate_count: int, class_count: int, with_scores: bool
    ) -> OutOfFoldPredictions:
        """Return arrays with no finished evaluation. `class_count` is 0 for regression."""
        shape = (candidate_count, len(splits.prediction_indices))
        return cls(
            splits,
            np.zeros(shape, get_value_dtype(class_count)),
            np.zeros((*shape, class_count), np.float32) if with_scores else None,
            np.zeros((candidate_count, len(splits)), bool),
            np.ones((candidate_count, len(splits)), bool),
            {},
        )

    def put(
        self, candidate_indices: Sequence[int], fold_indices: Sequence[int], source: FoldPredictions
    ) -> None:
        """Copy `source` to the given candidates and folds. A candidate whose index is -1 is skipped."""
        positions = self._get_positions(fold_indices)
        for source_index, candidate_index in enumerate(candidate_indices):
            if candidate_index < 0:
                continue
            self.values[candidate_index, positions] = source.values[source_index]
            if self.scores is not None and source.scores is not None:
                self.scores[candidate_index, positions] = source.scores[source_index].clip(
                    -MAX_SCORE, MAX_SCORE
                )
        self.mark_done(candidate_indices, fold_indices, source)

    def mark_done(
        self, candidate_indices: Sequence[int], fold_indices: Sequence[int], source: FoldPredictions
    ) -> None:
        """Like `put`, but copy neither values nor scores."""
        candidate_array = np.asarray(candidate_indices)
        source_mask = candidate_array >= 0
        evaluations = np.ix_(candidate_array[source_mask], fold_indices)
        self.done_mask[evaluations], self.converged[evaluations] = True, source.converged[source_mask]
        self.notes.update(
            {
                (candidate_indices[source_index], fold_indices[source_fold_index]): note
                for (source_index, source_fold_index), note in source.notes.items()
                if candidate_indices[source_index] >= 0
            }
        )

    def mark_failed(self, candidate_index: int, fold_indices: Sequence[int], failure: Failure) -> None:
        """Record `failure` for those of the candidate's folds that have no predictions."""
        for fold_index in fold_indices:
            evaluation = candidate_index, fold_index
            if not self.done_mask[evaluation] or evaluation in self.failures:
                self.done_mask[evaluation], self.converged[evaluation] = True, False
                self.failures[evaluation] = failure

    def clear_failures(self, first_index: int = 0) -> None:
        """Make the failed evaluations of the candidates from `first_index` on missing, to retry them."""
        for evaluation in [evaluation for evaluation in self.failures if evaluation[0] >= first_index]:
            del self.failures[evaluation]
            self.done_mask[evaluation], self.converged[evaluation] = False, True

    def append_candidates(self, other: OutOfFoldPredictions) -> OutOfFoldPredictions:
        """Return a copy with the candidates of `other`, which has no failures, after its own."""
        offset = len(self.values)
        return OutOfFoldPredictions(
            self.splits,
            np.concatenate([self.values, other.values]),
            None
            if self.scores is None or other.scores is None
            else np.concatenate([self.scores, other.scores]),
            np.concatenate([self.done_mask, other.done_mask]),
            np.concatenate([self.converged, other.converged]),
            self.notes
            | {(offset + index, fold_index): note for (index, fold_index), note in other.notes.items()},
            dict(self.failures),
        )

    def take(self, candidate_indices: Sequence[int], fold_indices: Sequence[int]) -> FoldPredictions:
        """Return the evaluations at the given ascending indices, as views if both are contiguous."""
        candidates = to_slice(candidate_indices) or list(candidate_indices)
        positions = self._get_positions(fold_indices)
        selection = (
            (candidates, positions)
            if isinstance(positions, slice)
            else (np.array(candidate_indices)[:, None], positions)
        )
        local_candidates = {index: local_index for local_index, index in enumerate(candidate_indices)}
        local_folds = {index: local_index for local_index, index in enumerate(fold_indices)}
        return FoldPredictions(
            self.values[selection],
            self.converged[np.ix_(candidate_indices, fold_indices)],
            None if self.scores is None else self.scores[selection],
            {
                (local_candidates[candidate_index], local_folds[fold_index]): note
                for (candidate_index, fold_index), note in self.notes.items()
                if candidate_index in local_candidates and fold_index in local_folds
            },
        )

    def get_notes(self, candidate_index: int) -> list[dict[str, Any]]:
        """Return the candidate's non-empty `Model.note` values in fold order."""
        return [
            self.notes[candidate_index, fold_index]
            for fold_index in range(len(self.splits))
            if (candidate_index, fold_index) in self.notes
        ]

    def _get_positions(self, fold_indices: Sequence[int]) -> slice | Array:
        if fold_slice := to_slice(fold_indices):
            offsets = self.splits.prediction_offsets
            return slice(offsets[fold_slice.start], offsets[fold_slice.stop])
        return self.splits.get_positions(list(fold_indices))


def get_value_dtype(class_count: int) -> np.dtype[Any]:
    """Return the dtype of stored predictions. `class_count` is 0 for regression."""
    return np.min_scalar_type(class_count) if class_count else np.dtype(float)


def convert_to_stored_dtypes(source: FoldPredictions, class_count: int) -> FoldPredictions:
    """Return `source` with the values that `OutOfFoldPredictions.put` would hold."""
    scores = None
    if source.scores is not None:
        scores = source.scores.clip(-MAX_SCORE, MAX_SCORE, out=np.empty(source.scores.shape, np.float32))
    values = source.values.astype(get_value_dtype(class_count), copy=False)
    return replace(source, values=values, scores=scores)


def to_slice(sorted_indices: Sequence[int]) -> slice | None:
    """Return the slice equivalent to `sorted_indices`, or None if they are not contiguous."""
    first, last = sorted_indices[0], sorted_indices[-1]
    return slice(first, last + 1) if last - first == len(sorted_indices) - 1 else None
