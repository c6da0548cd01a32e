"""The evaluations (candidate x fold) to compute on some training data, and their partition into batches."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hpcval.batch.common.hashing import hash_values
from hpcval.batch.experiment.candidate import Candidate
from hpcval.batch.experiment.training_data import TrainingData
from hpcval.engine.families.shared_settings import list_wrappers
from hpcval.engine.family import ProblemSize
from hpcval.engine.rows import Array, Arrays, Rows
from hpcval.engine.scoring.out_of_fold import OutOfFoldPredictions, get_value_dtype
from hpcval.engine.splitting.split_table import SplitTable


class EvaluationBatch(NamedTuple):
    """A group of candidates that share work, on some folds. Its predictions are saved together."""

    candidate_indices: list[int]
    fold_indices: list[int]
    cost: float
    """The estimated seconds on one core."""
    problem_size: ProblemSize
    part_weights: Sequence[float] = ()
    """The relative cost of each part, if the batch is large enough to be split into several tasks."""

    @property
    def evaluation_count(self) -> int:
        return len(self.candidate_indices) * len(self.fold_indices)


@dataclass(frozen=True, eq=False)
class EvaluationSpec:
    training_data: TrainingData
    splits: SplitTable
    candidates: Sequence[Candidate]
    with_scores: bool = False
    """Whether class scores are stored beside the predictions."""
    pretrained_models: Mapping[str, Arrays] = field(default_factory=dict)
    """The stored models that candidates start from, by key."""

    @cached_property
    def key(self) -> str:
        """Identifies the data and the folds, but not the candidates, so that runs share predictions."""
        return hash_values(self.training_data.key, *self.splits.to_arrays().values())

    @property
    def evaluation_count(self) -> int:
        return len(self.candidates) * len(self.splits)

    @property
    def candidate_bytes(self) -> int:
        """The size of one candidate's stored predictions on all folds."""
        class_count = len(self.training_data.rows.classes)
        score_bytes = 4 * class_count if self.with_scores else 0
        return len(self.splits.prediction_indices) * (get_value_dtype(class_count).itemsize + score_bytes)

    @property
    def prediction_bytes(self) -> int:
        """The size of all candidates' stored predictions."""
        return len(self.candidates) * self.candidate_bytes

    def estimate_result_bytes(self, candidate_count: int, fold_indices: Sequence[int]) -> int:
        """Return the size of a task's `FoldPredictions`, whose values and scores may have 64 bits."""
        offsets, folds = self.splits.prediction_offsets, np.asarray(fold_indices)
        prediction_count = int((offsets[folds + 1] - offsets[folds]).sum())
        score_count = len(self.training_data.rows.classes) if self.with_scores else 0
        return 8 * (1 + score_count) * candidate_count * prediction_count

    def allocate_predictions(self) -> OutOfFoldPredictions:
        class_count = len(self.training_data.rows.classes)
        return OutOfFoldPredictions.allocate(self.splits, len(self.candidates), class_count, self.with_scores)

    def partition(
        self, requested_mask: Array | None = None, max_result_bytes: int | None = None
    ) -> list[EvaluationBatch]:
        """Return batches that cover `requested_mask`, shape (candidate_count, fold_count); by default all.

        Candidates are grouped before the mask is applied, so the groups are the same after an interruption.
        A batch has as few folds as `max_result_bytes` requires, but at least one.
        """
        if requested_mask is None:
            requested_mask = np.ones((len(self.candidates), len(self.splits)), bool)
        if not requested_mask.any():
            return []
        return [
            batch
            for group, problem_size in self.candidate_groups
            if requested_mask[group].any()
            for batch in self._partition_group(group, problem_size, requested_mask[group], max_result_bytes)
        ]

    @cached_property
    def candidate_groups(self) -> list[tuple[list[int], ProblemSize]]:
        compatible_indices: dict[str, list[int]] = defaultdict(list)
        for index, candidate in enumerate(self.candidates):
            wrappers = list_wrappers(candidate.family_name, candidate.params)
            key = repr((candidate.family_name, wrappers, candidate.preprocess))
            compatible_indices[key].append(index)
        groups = []
        for indices in compatible_indices.values():
            first = self.candidates[indices[0]]
            problem_size = measure_problem_size(self.training_data.get_candidate_rows(first), self.splits)
            for members in first.family.chains([self.candidates[i].params for i in indices], problem_size):
                groups.append(([indices[member] for member in members], problem_size))
        return groups

    def _partition_group(
        self, group: list[int], problem_size: ProblemSize, requested_mask: Array, max_result_bytes: int | None
    ) -> Iterator[EvaluationBatch]:
        family = self.candidates[group[0]].family
        group_params = [self.candidates[index].params for index in group]
        folds_per_batch = family.get_folds_per_task(group_params, problem_size)
        part_weights = (
            ()
            if self.with_scores or folds_per_batch > 1
            else family.get_part_weights(group_params, problem_size)
        )
        if max_result_bytes is not None and folds_per_batch > 1:
            total_bytes = self.estimate_result_bytes(len(group), range(len(self.splits)))
            folds_per_batch = max(1, min(folds_per_batch, max_result_bytes * len(self.splits) // total_bytes))
        for first_fold in range(0, len(self.splits), folds_per_batch):
            batch_mask = requested_mask[:, first_fold : first_fold + folds_per_batch]
            if indices := [index for index, mask in zip(group, batch_mask, strict=True) if mask.any()]:
                fold_indices = (first_fold + np.flatnonzero(batch_mask.any(axis=0))).tolist()
                fold_cost = family.estimate_seconds(
                    [self.candidates[index].params for index in indices], problem_size
                )
                cost = max(fold_cost, 1e-9) * len(fold_indices)
                yield EvaluationBatch(indices, fold_indices, cost, problem_size, part_weights)


def measure_problem_size(rows: Rows, splits: SplitTable) -> ProblemSize:
    """Unlabelled rows count as rows, in the proportions of the classes."""
    x_unlabelled = rows.x[:0] if rows.unlabelled is None else rows.unlabelled.x
    row_count = len(rows) + x_unlabelled.shape[0]
    class_sizes = tuple((rows.compute_class_sizes() * row_count // len(rows)).tolist())
    value_count = rows.x.size + x_unlabelled.size
    return ProblemSize(
        row_count, rows.x.shape[1], class_sizes, value_count, len(splits), splits.is_leave_one_out
    )
