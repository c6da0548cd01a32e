"""The `constant` family: a baseline that ignores the features."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np

from hpcval.engine.context import TaskContext
from hpcval.engine.family import Family, FoldPredictions, Model, Prediction, ProblemSize
from hpcval.engine.rows import Array, Matrix, Rows
from hpcval.engine.settings import Params
from hpcval.engine.splitting.folds import FoldSet

MAX_FOLDS_PER_TASK = 100


class ConstantFamily(Family):
    """The model holds the array "mean" in regression, and "shares" (the class priors) in classification."""

    name = "constant"
    summary = "A baseline that predicts the training mean, or the most frequent class."
    settings = ()
    rank = 0
    is_baseline = True
    scale = "none"

    def fit(self, train: Rows, params: Params, context: TaskContext) -> Model:
        if train.classes:
            return Model({"shares": _compute_class_priors(train)})
        return Model({"mean": np.asarray(np.average(train.y, weights=train.weights))})

    def predict(
        self, model: Model, params: Params, x: Matrix, context: TaskContext, with_scores: bool
    ) -> Prediction:
        row_count = x.shape[0]
        if "mean" in model.arrays:
            return Prediction(np.full(row_count, model.arrays["mean"]))
        class_priors = model.arrays["shares"]
        y_pred = np.full(row_count, class_priors.argmax(), np.int32)
        return Prediction(y_pred, np.tile(class_priors, (row_count, 1)) if with_scores else None)

    def get_folds_per_task(self, candidates: Sequence[Params], problem_size: ProblemSize) -> int:
        if problem_size.is_leave_one_out:
            return problem_size.fold_count
        return min(problem_size.fold_count, MAX_FOLDS_PER_TASK)

    def estimate_seconds(self, candidates: Sequence[Params], problem_size: ProblemSize) -> float:
        return 1e-7 if problem_size.is_leave_one_out else 1e-8 * problem_size.row_count

    def estimate_memory_bytes(self, candidates: Sequence[Params], problem_size: ProblemSize) -> int:
        return 32 * problem_size.row_count

    def score_folds(
        self, folds: FoldSet, candidates: Sequence[Params], context: TaskContext, with_scores: bool
    ) -> FoldPredictions:
        """Evaluate the folds without copying or preprocessing the features, which are never read."""
        rows, splits, results = folds.rows, folds.splits, []
        featureless_rows = Rows(np.zeros((len(rows), 0)), rows.y, rows.classes, weights=rows.weights)
        closed_form_indices = set(folds.select_leave_one_out().fold_indices)
        for has_closed_form, fold_indices in groupby(folds.fold_indices, closed_form_indices.__contains__):
            subset = FoldSet(featureless_rows, splits, list(fold_indices), {"scale": "none"})
            if has_closed_form:
                results.append(_predict_leave_one_out(subset, len(candidates), with_scores))
            else:
                results.append(super().score_folds(subset, candidates, context, with_scores))
        return FoldPredictions.from_folds(results)


def _compute_class_priors(train: Rows) -> Array:
    class_weights = np.bincount(train.y, train.weights, len(train.classes))
    return np.asarray(class_weights / class_weights.sum())


def _predict_leave_one_out(folds: FoldSet, candidate_count: int, with_scores: bool) -> FoldPredictions:
    """Average all rows but one from prefix and suffix sums.

    Subtracting the left-out row from the total instead would suffer from cancellation.
    """
    rows, splits, fold_indices = folds.rows, folds.splits, np.array(folds.fold_indices)
    sample_weight = np.ones(len(rows)) if rows.weights is None else rows.weights
    targets = rows.y[:, None] == np.arange(len(rows.classes)) if rows.classes else rows.y[:, None]
    padded = np.pad(np.column_stack([targets * sample_weight[:, None], sample_weight]), ((1, 1), (0, 0)))
    prediction_counts = np.diff(splits.prediction_offsets)[fold_indices]
    left_out_indices = np.repeat(
        splits.prediction_indices[splits.prediction_offsets[fold_indices]], prediction_counts
    )
    prefix_sums, suffix_sums = padded.cumsum(axis=0), padded[::-1].cumsum(axis=0)[::-1]
    sums = prefix_sums[left_out_indices] + suffix_sums[left_out_indices + 2]
    means = np.tile(sums[:, :-1] / sums[:, -1:], (candidate_count, 1, 1))
    y_pred = means.argmax(axis=2).astype(np.int32) if rows.classes else means[:, :, 0]
    converged = np.ones((candidate_count, len(fold_indices)), bool)
    return FoldPredictions(y_pred, converged, means if with_scores else None)
