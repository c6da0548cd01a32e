"""The predictions of a run that is being computed."""

from pathlib import Path

import numpy as np

from hpcval.batch.experiment.evaluation_spec import EvaluationBatch, EvaluationSpec
from hpcval.batch.results.prediction_store import BLOCK_BYTES, PredictionStore
from hpcval.engine.family import FoldPredictions
from hpcval.engine.rows import Array
from hpcval.engine.scoring.out_of_fold import Failure, OutOfFoldPredictions, convert_to_stored_dtypes

SAVES_PER_COMPACTION = 200
MAX_FILES_AFTER_COMPACTION = 4


class PredictionBuffer:
    """The predictions of `spec`, with a record of which are not yet saved.

    Values and scores above `max_resident_bytes` are readable only after `save`, which releases their memory.
    """

    def __init__(self, store: Path, spec: EvaluationSpec, max_resident_bytes: int | None = None) -> None:
        self.spec, self.prediction_store = spec, PredictionStore(store, spec)
        self.prediction_store.remove_damaged_files()
        predictions = self.prediction_store.load(max_resident_bytes)
        predictions.clear_failures()
        self._set_predictions(predictions)
        self._unsaved_results: list[tuple[EvaluationBatch, FoldPredictions]] = []
        self._unsaved_failures: list[tuple[EvaluationBatch, Failure]] = []
        self._unsaved_bytes = self._save_count = 0

    def extend(self, spec: EvaluationSpec, max_resident_bytes: int) -> None:
        """Change to `spec`, which appends candidates. Call it after `save`."""
        old_count = len(self.spec.candidates)
        self.spec = self.prediction_store.spec = spec
        if self.is_resident and spec.prediction_bytes <= max_resident_bytes:
            new_keys = [candidate.key for candidate in spec.candidates[old_count:]]
            new_predictions = self.prediction_store.load_candidates(new_keys)
            new_predictions.clear_failures()
            predictions = self.predictions.append_candidates(new_predictions)
        else:
            predictions = self.prediction_store.load(max_resident_bytes)
            predictions.clear_failures(old_count)
        self._set_predictions(predictions)

    def _set_predictions(self, predictions: OutOfFoldPredictions) -> None:
        self.predictions = predictions
        self.is_resident = isinstance(self.predictions.values, np.ndarray)
        self.requested_mask: Array = np.ones_like(self.predictions.done_mask)
        """Shape (candidate_count, fold_count). Narrow it to compute only some evaluations."""
        self._unsaved_mask: Array = np.zeros_like(self.predictions.done_mask)

    def find_missing_batches(self, max_result_bytes: int | None = None) -> list[EvaluationBatch]:
        return self.spec.partition(self.requested_mask & ~self.predictions.done_mask, max_result_bytes)

    def put(self, batch: EvaluationBatch, result: FoldPredictions) -> int:
        """Add the result of `batch`. Return the number of evaluations that were not done before."""
        evaluations = np.ix_(batch.candidate_indices, batch.fold_indices)
        new_count = int((~self.predictions.done_mask[evaluations]).sum())
        self._unsaved_mask[evaluations] = True
        if self.is_resident:
            self.predictions.put(batch.candidate_indices, batch.fold_indices, result)
            return new_count
        result = convert_to_stored_dtypes(result, len(self.spec.training_data.rows.classes))
        self.predictions.mark_done(batch.candidate_indices, batch.fold_indices, result)
        self._unsaved_results.append((batch, result))
        self._unsaved_bytes += sum(
            array.nbytes for array in (result.values, result.scores) if array is not None
        )
        if self._unsaved_bytes >= BLOCK_BYTES // 2:
            self.save()
        return new_count

    def put_failure(self, batch: EvaluationBatch, failure: Failure) -> int:
        """Like `put`, for a batch of one candidate that has failed."""
        (candidate_index,) = batch.candidate_indices
        new_count = int((~self.predictions.done_mask[candidate_index, batch.fold_indices]).sum())
        self.predictions.mark_failed(candidate_index, batch.fold_indices, failure)
        self._unsaved_failures.append((batch, failure))
        return new_count

    def save(self) -> None:
        if self._unsaved_failures:
            self.prediction_store.save_failures(self._unsaved_failures)
            self._unsaved_failures = []
        if self._unsaved_mask.any():
            if self.is_resident:
                self.prediction_store.save(self.predictions, self._unsaved_mask)
            else:
                self.prediction_store.save_batches(self._unsaved_results)
            self._unsaved_mask[:], self._unsaved_results, self._unsaved_bytes = False, [], 0
            self._save_count += 1
            if self._save_count % SAVES_PER_COMPACTION == 0:
                self.prediction_store.compact(MAX_FILES_AFTER_COMPACTION)
