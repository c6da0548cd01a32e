"""The table of cross-validation scores, its standard errors, and the model selection rules."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from hpcval.engine.rows import Array, Rows
from hpcval.engine.scoring.class_scores import compute_nanmean
from hpcval.engine.scoring.metric import Metric, MetricInput
from hpcval.engine.scoring.out_of_fold import OutOfFoldPredictions

SelectionRule = Literal["best", "one-se"]
TIE_TOLERANCE = 1e-10
"""The relative difference below which two scores are equal up to rounding error."""
_SINGLE_REPEAT = np.zeros(1, int)


@dataclass(frozen=True, eq=False)
class ScoreTable:
    """Scores over the evaluations in `evaluation_mask`; NaN where undefined.

    Arrays have shape (candidate_count,) unless stated otherwise.
    """

    metric: Metric
    train: Array
    validation: Array
    """Pooled over the validation predictions of each repeat, then averaged over the repeats."""
    se: Array
    """The standard error of `validation`."""
    fold_scores: Array
    """Shape (candidate_count, fold_count)."""
    evaluation_mask: Array
    """The evaluations included in the scores, shape (candidate_count, fold_count)."""
    converged: Array

    @property
    def eligible_mask(self) -> Array:
        """The selectable candidates: of those that converged and have a score, those with the most folds."""
        valid_mask = self.converged & np.isfinite(self.validation)
        fold_counts = self.evaluation_mask.sum(axis=1)
        eligible_mask: Array = valid_mask & (fold_counts == fold_counts[valid_mask].max(initial=0))
        return eligible_mask

    def select_candidate(self, rule: SelectionRule, complexity_key: Callable[[int], Any]) -> int | None:
        """Return the index of the selected candidate, or None if none is eligible.

        It minimises `complexity_key` among the candidates that tie with the best score ("best") or are
        within one standard error of it ("one-se").
        """
        if not self.eligible_mask.any():
            return None
        loss = np.where(self.eligible_mask, self.metric.to_loss(self.validation), np.inf)

        def find_simplest(margin: float) -> int:
            indices = np.flatnonzero(loss <= loss.min() + margin + TIE_TOLERANCE * abs(loss.min()))
            return min(indices.tolist(), key=complexity_key)

        best_index = find_simplest(0)
        return best_index if rule == "best" else find_simplest(np.nan_to_num(self.se[best_index]))


class FoldScorer:
    """A metric's per-fold sums, from which a `ScoreTable` is built for any subset of the folds.

    `validation_sums` and `training_sums` have shape (candidate_count, fold_count, term_count).
    """

    def __init__(self, metric: Metric, predictions: OutOfFoldPredictions, rows: Rows) -> None:
        self.metric, self.predictions = metric, predictions
        self.metric_input = _build_metric_input(predictions, rows)
        sums = metric.compute_sums(self.metric_input)
        self.validation_sums, self.training_sums = sums[:, 0::2], sums[:, 1::2]
        for evaluation in predictions.failures:
            self.validation_sums[evaluation] = self.training_sums[evaluation] = np.nan

    def build_table(
        self, fold_indices: Array | slice = slice(None), evaluation_mask: Array | None = None
    ) -> ScoreTable:
        """Score the finished evaluations in the folds `fold_indices`.

        `evaluation_mask`, of shape (candidate_count, total fold count), restricts them further.
        """
        done_mask = self.predictions.done_mask
        mask = (done_mask if evaluation_mask is None else done_mask & evaluation_mask)[:, fold_indices]
        validation_sums = np.where(mask[..., None], self.validation_sums[:, fold_indices], 0)
        training_sums = np.where(mask[..., None], self.training_sums[:, fold_indices], 0)
        fold_scores = self.metric.score_sums(validation_sums)
        return ScoreTable(
            self.metric,
            self.compute_pooled_scores(training_sums, fold_indices),
            self.compute_pooled_scores(validation_sums, fold_indices),
            self._compute_standard_error(validation_sums, fold_scores, mask, fold_indices),
            fold_scores,
            mask,
            np.logical_and.reduce(self.predictions.converged[:, fold_indices] | ~mask, axis=1),
        )

    def compute_pooled_scores(self, sums: Array, fold_indices: Array | slice = slice(None)) -> Array:
        """Pool `sums` (axis 1 follows `fold_indices`) by repeat, and return the mean of their scores."""
        repeat_starts = self._find_repeat_starts(fold_indices)
        return compute_nanmean(self.metric.score_sums(np.add.reduceat(sums, repeat_starts, axis=1)))

    def _find_repeat_starts(self, fold_indices: Array | slice) -> Array:
        return np.flatnonzero(np.diff(self.predictions.splits.repeat_indices[fold_indices], prepend=-1))

    def _compute_standard_error(
        self, sums: Array, fold_scores: Array, evaluation_mask: Array, fold_indices: Array | slice
    ) -> Array:
        """Return the standard error of the pooled score. Repeats reuse the rows, so they do not reduce it.

        It is the jackknife's over the folds of a repeat, or over the rows of a single holdout. For a mean,
        the fold scores serve as the pseudo-values.
        """
        splits, repeat_starts = self.predictions.splits, self._find_repeat_starts(fold_indices)
        fold_count = evaluation_mask.shape[1]
        if fold_count == 1:
            return self._compute_holdout_error(int(np.arange(len(splits))[fold_indices][0]), evaluation_mask)
        if len(repeat_starts) == fold_count:  # Repeated holdout: Nadeau and Bengio's (2003) correction.
            validation_count = splits.validation_mask.sum()
            training_count = len(splits) * splits.row_count - validation_count - len(splits.unused_indices)
            inflation = 1 + (~np.isnan(fold_scores)).sum(axis=1) * validation_count / training_count
            standard_errors: Array = _compute_error_of_mean(fold_scores, _SINGLE_REPEAT) * np.sqrt(inflation)
            return standard_errors
        if self.metric.is_mean and (self.metric_input.weights is None or self.metric.is_per_fold):
            return _compute_error_of_mean(fold_scores, repeat_starts)
        return self._compute_jackknife_error(sums, evaluation_mask, repeat_starts)

    def _compute_holdout_error(self, fold_index: int, evaluation_mask: Array) -> Array:
        positions = np.arange(*self.metric_input.segment_starts[2 * fold_index : 2 * fold_index + 2])
        standard_errors, batch_size = [], max(1, 2**16 // len(positions))
        for start in range(0, len(evaluation_mask), batch_size):
            batch = slice(start, start + batch_size)
            inputs = self.metric_input.take_candidates(batch)
            sums = self.metric.compute_sums(inputs, np.arange(len(positions)), positions)
            mask = np.broadcast_to(evaluation_mask[batch], sums.shape[:2])
            standard_errors.append(self._compute_jackknife_error(sums, mask, _SINGLE_REPEAT))
        return np.concatenate(standard_errors)

    def _compute_jackknife_error(self, sums: Array, mask: Array, repeat_starts: Array) -> Array:
        with np.errstate(invalid="ignore", over="ignore"):
            replicates = self.metric.score_sums(_broadcast_repeat_sums(sums, repeat_starts) - sums)
            mask = mask & ~np.isnan(replicates)
            pseudo_values = (1 - _broadcast_repeat_sums(mask, repeat_starts)) * replicates
        return _compute_error_of_mean(np.where(mask, pseudo_values, np.nan), repeat_starts)


def _build_metric_input(predictions: OutOfFoldPredictions, rows: Rows) -> MetricInput:
    """Segments 2f and 2f + 1 of the result are the validation rows and the training sample of fold f."""
    splits = predictions.splits
    segment_starts = np.flatnonzero(np.diff(splits.validation_mask, prepend=False))
    return MetricInput.from_rows(
        rows, splits.prediction_indices, predictions.values, predictions.scores, segment_starts
    )


def _broadcast_repeat_sums(values: Array, repeat_starts: Array) -> Array:
    """Return, broadcastable against `values`, the sum along axis 1 over each entry's repeat."""
    sums: Array = np.add.reduceat(values, repeat_starts, axis=1, dtype=float)
    if len(repeat_starts) == 1:
        return sums
    return sums.repeat(np.diff(repeat_starts, append=values.shape[1]), axis=1)


def _compute_error_of_mean(values: Array, repeat_starts: Array) -> Array:
    """Return the standard error of one repeat's mean of `values`, from their variance within repeats.

    `values` has shape (candidate_count, fold_count); NaN is ignored.
    """
    defined_mask = ~np.isnan(values)
    counts = np.add.reduceat(defined_mask, repeat_starts, axis=1, dtype=int)
    with np.errstate(all="ignore"):
        sums = _broadcast_repeat_sums(np.where(defined_mask, values, 0), repeat_starts)
        deviations = values - sums / _broadcast_repeat_sums(defined_mask, repeat_starts)
        variances = np.nansum(deviations**2, axis=1) / (counts - 1).clip(min=0).sum(axis=1)
        standard_errors = np.sqrt(variances / counts.max(axis=1))
    defined_errors: Array = np.where(np.isfinite(standard_errors), standard_errors, np.nan)
    return defined_errors
