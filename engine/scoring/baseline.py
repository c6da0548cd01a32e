"""The constant baseline, whose out-of-fold predictions follow in closed form."""

import numpy as np

from hpcval.engine.rows import Array, Rows
from hpcval.engine.scoring.metric import Metric
from hpcval.engine.scoring.out_of_fold import OutOfFoldPredictions
from hpcval.engine.scoring.score_table import FoldScorer
from hpcval.engine.splitting.split_table import SplitTable


def build_baseline_scorer(metric: Metric, splits: SplitTable, rows: Rows) -> FoldScorer:
    """Return the scorer of a model that predicts each fold's training mean, or the overall class prior.

    A per-fold prior would be too weak a baseline: under leave-one-out with two balanced classes, the
    majority class of the training rows is always wrong.
    """
    with_scores = metric.required_output != "values"
    predictions = OutOfFoldPredictions.allocate(splits, 1, len(rows.classes), with_scores)
    predictions.done_mask[:] = True
    weights = np.ones(len(rows)) if rows.weights is None else rows.weights
    if rows.classes:
        class_weights = np.bincount(rows.y, weights, len(rows.classes))
        predictions.values[:] = class_weights.argmax()
        if predictions.scores is not None:
            predictions.scores[:] = class_weights / weights.sum()
    else:
        fold_indices, row_indices = list_non_training_rows(splits)
        training_sums, training_weights = (
            term.sum() - np.bincount(fold_indices, term[row_indices]) for term in (weights * rows.y, weights)
        )
        with np.errstate(divide="ignore", invalid="ignore"):
            predictions.values[:] = (training_sums / training_weights)[splits.prediction_fold_indices]
    return FoldScorer(metric, predictions, rows)


def list_non_training_rows(splits: SplitTable) -> tuple[Array, Array]:
    """Return `(fold_indices, row_indices)` of all validation rows, followed by all unused rows."""
    unused_fold_indices = np.repeat(np.arange(len(splits)), np.diff(splits.unused_offsets))
    return (
        np.concatenate([splits.prediction_fold_indices[splits.validation_mask], unused_fold_indices]),
        np.concatenate([splits.prediction_indices[splits.validation_mask], splits.unused_indices]),
    )
