"""Compute the evaluations that the store lacks, and save them as they finish."""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from hpcval.batch.common.hashing import hash_values
from hpcval.batch.experiment.evaluation_spec import EvaluationBatch, EvaluationSpec
from hpcval.batch.parallel.errors import TaskFailure
from hpcval.batch.parallel.pool import Pool
from hpcval.batch.parallel.scheduler import Task
from hpcval.batch.runner.failures import call_reporting_failure
from hpcval.batch.runner.memory_budget import MemoryBudget, divide_memory
from hpcval.batch.runner.prediction_buffer import MAX_FILES_AFTER_COMPACTION, PredictionBuffer
from hpcval.batch.runner.progress import Progress, ProgressCallback
from hpcval.batch.runner.tasks import build_part_tasks, build_task
from hpcval.batch.runner.thresholds import derive_from_stored_scores
from hpcval.batch.store.checkpoints import CheckpointStore
from hpcval.engine.scoring.out_of_fold import Failure, OutOfFoldPredictions

SAVE_INTERVAL_SECONDS = 1.0
"""Tasks that finish within this time share a file, which reduces the load on the metadata server."""
MIN_INTERVAL_TO_SAVE_RATIO = 20
"""On a slow file system the interval grows, so that saving takes at most 1/20 of the time."""


class _PendingBatch:
    """A batch that is being computed. Its finished parts are checkpointed until all of them are done.

    Each task is identified by a suffix of the checkpoint key: "" for a whole batch, "-<index>" for a part.
    """

    def __init__(
        self, buffer: PredictionBuffer, batch: EvaluationBatch, checkpoints: CheckpointStore
    ) -> None:
        self.buffer, self.batch, self.checkpoints = buffer, batch, checkpoints
        spec = buffer.spec
        candidate_keys = [spec.candidates[index].key for index in batch.candidate_indices]
        self.key = hash_values(spec.key, candidate_keys, batch.fold_indices, spec.with_scores)
        self._part_results = checkpoints.load(self.key) if batch.part_weights else {}
        # Two jobs together may have saved every part. One is then repeated, which triggers the combination.
        if self._part_results and len(self._part_results) == len(batch.part_weights):
            self._part_results.popitem()
        self._unsaved_suffixes: list[str] = []
        self._is_finished = False
        self.isolated_batches: list[EvaluationBatch] = []
        """After a failure of several candidates, a batch for each, to find those that cause it."""

    def build_remaining_tasks(self, budget: MemoryBudget) -> dict[str, Task[Any]]:
        spec, batch = self.buffer.spec, self.batch
        tasks: dict[str, Task[Any]] = {"": build_task(spec, batch)}
        if batch.part_weights:
            tasks = {f"-{index}": task for index, task in enumerate(build_part_tasks(spec, batch))}
        fit_bytes = budget.fit_bytes.get(spec.candidates[batch.candidate_indices[0]].family_name, 0)
        return {
            suffix: replace(
                task,
                call=self.checkpoints.make_resumable(self.key + suffix, task.call),
                memory_bytes=task.memory_bytes + fit_bytes,
            )
            for suffix, task in tasks.items()
            if suffix not in self._part_results
        }

    def add_result(self, suffix: str, result: Any) -> int:
        """Add one task's result. Return the number of evaluations that it completes."""
        self._unsaved_suffixes.append(suffix)
        if self._is_finished:  # Another part has failed.
            return 0
        if isinstance(result, TaskFailure):
            return self._add_failure(*result.args)
        if part_count := len(self.batch.part_weights):
            self._part_results[suffix] = result
            if len(self._part_results) < part_count:
                return 0
            family = self.buffer.spec.candidates[self.batch.candidate_indices[0]].family
            parts = [self._part_results.pop(f"-{index}") for index in range(part_count)]
            result = family.combine_parts(parts, self.batch.problem_size)
        self._is_finished = True
        return self.buffer.put(self.batch, result)

    def _add_failure(self, failure: Failure) -> int:
        self._is_finished, batch = True, self.batch
        if len(batch.candidate_indices) == 1:
            return self.buffer.put_failure(batch, failure)
        self.isolated_batches = [
            batch._replace(candidate_indices=[index], part_weights=()) for index in batch.candidate_indices
        ]
        return 0

    def update_checkpoints(self) -> None:
        """Save new part results and discard superseded checkpoints. Call it after `buffer.save`."""
        if self._is_finished:
            superseded_suffixes = {*self._unsaved_suffixes, ""}
        else:
            superseded_suffixes = set(self._unsaved_suffixes)
            self.checkpoints.add(
                self.key, {suffix: self._part_results[suffix] for suffix in self._unsaved_suffixes}
            )
        for suffix in superseded_suffixes:
            self.checkpoints.discard(self.key + suffix)
        self._unsaved_suffixes.clear()


def load_buffers(store: Path, specs: Sequence[EvaluationSpec], pool: Pool) -> list[PredictionBuffer]:
    """Return a buffer for each spec. Raise InputError if the memory budget of `pool` is too small."""
    max_resident_bytes = divide_memory(specs, pool).max_resident_bytes
    return [PredictionBuffer(store, spec, max_resident_bytes) for spec in specs]


def extend_buffers(buffers: Sequence[PredictionBuffer], specs: Sequence[EvaluationSpec], pool: Pool) -> None:
    max_resident_bytes = divide_memory(specs, pool).max_resident_bytes
    for buffer, spec in zip(buffers, specs, strict=True):
        buffer.extend(spec, max_resident_bytes)


def compute_predictions(
    store: Path, specs: Sequence[EvaluationSpec], pool: Pool, on_progress: ProgressCallback | None = None
) -> list[OutOfFoldPredictions]:
    """Return all predictions of each spec, computing only those that the store lacks.

    A candidate's own exception is recorded in its predictions.
    """
    buffers = load_buffers(store, specs, pool)
    evaluate_missing(store, buffers, pool, on_progress, records_failures=True)
    compact_result_files(buffers)
    return [buffer.predictions for buffer in buffers]


def compact_result_files(buffers: Sequence[PredictionBuffer]) -> None:
    for buffer in buffers:
        buffer.prediction_store.compact(MAX_FILES_AFTER_COMPACTION)


def evaluate_missing(
    store: Path,
    buffers: Sequence[PredictionBuffer],
    pool: Pool,
    on_progress: ProgressCallback | None,
    records_failures: bool = False,
) -> None:
    """Compute the requested evaluations that are missing. Finished tasks are saved even on an exception.

    With `records_failures`, a candidate's own exception is stored instead of raised.
    """
    for buffer in buffers:
        missing_mask = buffer.requested_mask & ~buffer.predictions.done_mask
        for batch, predictions in derive_from_stored_scores(buffer.prediction_store, missing_mask):
            buffer.put(batch, predictions)
        buffer.save()
    checkpoints = CheckpointStore(store)
    budget = divide_memory([buffer.spec for buffer in buffers], pool)
    batches = [
        _PendingBatch(buffer, batch, checkpoints)
        for buffer in buffers
        for batch in buffer.find_missing_batches(budget.max_result_bytes)
    ]
    while batches:
        _run_batches(batches, buffers, pool, budget, on_progress, records_failures)
        batches = [
            _PendingBatch(pending.buffer, batch, checkpoints)
            for pending in batches
            for batch in pending.isolated_batches
        ]


def _run_batches(
    batches: Sequence[_PendingBatch],
    buffers: Sequence[PredictionBuffer],
    pool: Pool,
    budget: MemoryBudget,
    on_progress: ProgressCallback | None,
    records_failures: bool,
) -> None:
    queue = [
        (batch, suffix, task)
        for batch in batches
        for suffix, task in batch.build_remaining_tasks(budget).items()
    ]
    total_cost, done_fraction = sum(task.cost for _, _, task in queue), 0.0
    total_count = sum(int(buffer.requested_mask.sum()) for buffer in buffers)
    done_count = sum(int((buffer.requested_mask & buffer.predictions.done_mask).sum()) for buffer in buffers)
    start_time = time.monotonic()
    next_save_time, unsaved_batches = start_time + SAVE_INTERVAL_SECONDS, set[_PendingBatch]()

    def save_finished() -> None:
        for buffer in buffers:
            buffer.save()
        while unsaved_batches:
            unsaved_batches.pop().update_checkpoints()

    tasks = [
        replace(task, call=partial(call_reporting_failure, task.call)) if records_failures else task
        for _, _, task in queue
    ]
    try:
        for finished in pool.run_tasks(tasks, budget.reserved_bytes):
            for task_index, result in finished:
                batch, suffix, task = queue[task_index]
                done_count += batch.add_result(suffix, result)
                done_fraction += task.cost / total_cost
                unsaved_batches.add(batch)
                del result  # The task's memory is given to the next one.
            if unsaved_batches and (save_time := time.monotonic()) >= next_save_time:
                save_finished()
                save_seconds = time.monotonic() - save_time
                next_save_time = save_time + max(
                    SAVE_INTERVAL_SECONDS, MIN_INTERVAL_TO_SAVE_RATIO * save_seconds
                )
            if on_progress:
                elapsed_seconds = time.monotonic() - start_time
                seconds_left = elapsed_seconds * max(0, 1 / done_fraction - 1) if done_fraction else None
                on_progress(Progress(done_count, total_count, seconds_left))
    finally:
        with pool.interrupt.handle_signals():
            save_finished()
