"""Synthetic splits and predictions for the tests of the statistics."""

import numpy as np

from hpcval.engine.rows import Rows
from hpcval.engine.scoring.baseline import build_baseline_scorer
from hpcval.engine.scoring.metrics import METRICS
from hpcval.engine.scoring.out_of_fold import OutOfFoldPredictions
from hpcval.engine.scoring.score_table import FoldScorer
from hpcval.engine.splitting.split_table import Split, SplitTable
from hpcval.engine.statistics.contenders import find_contenders


def make_splits(fold_ids, repeat_count=1):
    """Return one fold per non-negative id, repeated identically `repeat_count` times."""
    folds = [np.flatnonzero(fold_ids == fold_id) for fold_id in range(fold_ids.max() + 1)]
    splits = [Split(indices, repeat_index=index) for index in range(repeat_count) for indices in folds]
    return SplitTable.from_splits(len(fold_ids), splits)


def make_scorers(y_true, y_pred, splits, metric_name="mse"):
    """Return `(scorer, baseline_scorer)` for `y_pred` of shape (candidate_count, row_count) in every fold."""
    metric = METRICS[metric_name]
    rows = Rows(np.zeros((len(y_true), 1)), y_true, ("a", "b") if metric.task == "classification" else ())
    predictions = OutOfFoldPredictions.allocate(splits, len(y_pred), len(rows.classes), False)
    predictions.done_mask[:], predictions.values[:] = True, y_pred[:, splits.prediction_indices]
    return FoldScorer(metric, predictions, rows), build_baseline_scorer(metric, splits, rows)


def make_contenders(scorer, groups=None, rule="best", table=None):
    table = table or scorer.build_table()
    margin = 2 * table.se[table.select_candidate("best", int)] if rule == "one-se" else 0
    return find_contenders(scorer, table, table.select_candidate(rule, int), groups, margin)


def make_regression_predictions(row_count, candidate_count=4, seed=0):
    """Return `(y_true, y_pred)`, where the noise increases with the candidate index."""
    rng = np.random.default_rng(seed)
    y_true = 3 * rng.normal(size=row_count)
    noise = rng.normal(size=(candidate_count, row_count)) * np.linspace(1, 1.2, candidate_count)[:, None]
    return y_true, y_true + noise
