"""Convert evaluation batches into tasks that any rank can run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from hpcval.batch.experiment.evaluation_spec import EvaluationBatch, EvaluationSpec
from hpcval.batch.parallel.scheduler import Task
from hpcval.engine.context import TaskContext
from hpcval.engine.family import Family, FoldPredictions
from hpcval.engine.rows import Arrays, Rows
from hpcval.engine.settings import Params
from hpcval.engine.splitting.folds import FoldSet

RESULT_COPY_COUNT = 2
"""A family holds the predictions of its candidates or folds while it concatenates them."""


@dataclass(frozen=True)
class _BatchEvaluator:
    """The picklable body of a task."""

    family: Family
    folds: FoldSet
    candidates: Sequence[Params]
    with_scores: bool
    seed: int
    pretrained_models: Mapping[str, Arrays]

    @classmethod
    def from_batch(cls, spec: EvaluationSpec, batch: EvaluationBatch) -> _BatchEvaluator:
        candidates = [spec.candidates[index] for index in batch.candidate_indices]
        preprocess, seed = candidates[0].preprocess, max(candidate.seed or 0 for candidate in candidates)
        folds = FoldSet(
            spec.training_data.get_candidate_rows(candidates[0]), spec.splits, batch.fold_indices, preprocess
        )
        params = [candidate.params for candidate in candidates]
        return cls(candidates[0].family, folds, params, spec.with_scores, seed, spec.pretrained_models)

    def __call__(self, context: TaskContext) -> FoldPredictions:
        return self.family.score_folds(
            self.folds, self.candidates, self._bind_context(context), self.with_scores
        )

    def evaluate_part(self, part_index: int, context: TaskContext) -> Arrays:
        (fold_index,) = self.folds.fold_indices
        fold = self.folds.prepare_fold(fold_index, context)
        return self.family.score_part(fold, self.candidates, part_index, self._bind_context(context))

    def _bind_context(self, context: TaskContext) -> TaskContext:
        return replace(context, seed=self.seed, pretrained_models=self.pretrained_models)


def estimate_refit_bytes(rows: Rows) -> int:
    return estimate_fold_bytes(rows.x.size + (rows.unlabelled.x.size if rows.unlabelled else 0))


def estimate_fold_bytes(stored_value_count: int) -> int:
    """Return the memory of a worker's fold: up to three float64 copies of the rows, during preprocessing."""
    return 3 * 8 * stored_value_count


def build_task(spec: EvaluationSpec, batch: EvaluationBatch) -> Task[FoldPredictions]:
    """Return one task for the whole batch."""
    candidate = spec.candidates[batch.candidate_indices[0]]
    fold_key = (spec.key, batch.fold_indices[0], repr(candidate.preprocess), candidate.unlabelled_key)
    evaluator = _BatchEvaluator.from_batch(spec, batch)
    result_bytes = spec.estimate_result_bytes(len(batch.candidate_indices), batch.fold_indices)
    memory_bytes = (
        estimate_fold_bytes(batch.problem_size.stored_value_count) + RESULT_COPY_COUNT * result_bytes
    )
    process_bytes = candidate.family.estimate_process_bytes(candidate.params)
    return Task(evaluator, batch.cost, fold_key, memory_bytes, result_bytes, process_bytes)


def build_part_tasks(spec: EvaluationSpec, batch: EvaluationBatch) -> list[Task[Arrays]]:
    """Return one task for each of `batch.part_weights`."""
    whole, evaluator = build_task(spec, batch), _BatchEvaluator.from_batch(spec, batch)
    total_weight = sum(batch.part_weights)
    return [
        Task(
            partial(evaluator.evaluate_part, index),
            whole.cost * weight / total_weight,
            whole.group,
            whole.memory_bytes,
            process_bytes=whole.process_bytes,
        )
        for index, weight in enumerate(batch.part_weights)
    ]
