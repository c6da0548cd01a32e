"""The selected candidate's score corrected for selection bias, for scikit-learn's splits and scorers."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import get_scorer

from hpcval.engine.rows import Array, Rows
from hpcval.engine.scoring.baseline import build_baseline_scorer
from hpcval.engine.scoring.metric import Metric
from hpcval.engine.scoring.metrics import get_metric
from hpcval.engine.scoring.out_of_fold import OutOfFoldPredictions
from hpcval.engine.scoring.score_table import FoldScorer, SelectionRule
from hpcval.engine.splitting.index_pairs import is_forward_chaining
from hpcval.engine.splitting.split_table import SplitTable
from hpcval.engine.statistics.bias_correction import compute_corrected_estimate
from hpcval.engine.statistics.contenders import find_contenders
from hpcval.engine.statistics.periods import assign_periods
from hpcval.engine.statistics.resampling_units import find_validation_positions

SCORER_METRICS = {
    "accuracy": ("accuracy", 1),
    "balanced_accuracy": ("balanced-accuracy", 1),
    "matthews_corrcoef": ("mcc", 1),
    "f1": ("f1", 1),
    "recall": ("sensitivity", 1),
    "average_precision": ("average-precision", 1),
    "neg_brier_score": ("brier", -1),
    "neg_mean_poisson_deviance": ("poisson-deviance", -1),
    "f1_macro": ("macro-f1", 1),
    "roc_auc": ("auc", 1),
    "neg_log_loss": ("log-loss", -1),
    "r2": ("r2", 1),
    "neg_mean_squared_error": ("mse", -1),
    "neg_root_mean_squared_error": ("rmse", -1),
    "neg_mean_absolute_error": ("mae", -1),
}
"""By scorer name: `(metric_name, sign)`, where the scorer equals sign * metric."""


class CorrectedScore(NamedTuple):
    """The expected score on new data, and its 95% interval, which is NaN if the data are too few."""

    value: float
    low: float
    high: float


class ScorerMetric(NamedTuple):
    metric: Metric
    sign: int

    def convert_score(self, score: CorrectedScore) -> CorrectedScore:
        value, low, high = (self.sign * bound for bound in score)
        return CorrectedScore(value, *((low, high) if self.sign > 0 else (high, low)))


def find_scorer_metric(scorer: Any) -> ScorerMetric | None:
    """Return the metric that `scorer` computes, or None if it is not one of `SCORER_METRICS`."""
    attributes = ("_score_func", "_sign", "_kwargs", "_response_method")
    for scorer_name, (metric_name, sign) in SCORER_METRICS.items():
        known = get_scorer(scorer_name)
        if all(getattr(scorer, name, None) == getattr(known, name) for name in attributes):
            return ScorerMetric(get_metric(metric_name), sign)
    return None


def collect_predictions(
    responses: dict[tuple[int, int], Array],
    candidate_count: int,
    splits: SplitTable,
    labels: Array,
    metric: Metric,
) -> OutOfFoldPredictions:
    """Arrange the scorer's inputs, by (candidate_index, split_index). Training rows get no predictions."""
    with_scores = metric.required_output != "values"
    predictions = OutOfFoldPredictions.allocate(splits, candidate_count, len(labels), with_scores)
    for (candidate_index, split_index), response in responses.items():
        start = splits.prediction_offsets[split_index]
        positions = slice(start, start + len(response))
        if predictions.scores is None:
            values = np.searchsorted(labels, response) if len(labels) else response
            predictions.values[candidate_index, positions] = values.ravel()
        else:
            if response.ndim == 1:
                complement = 1 - response if metric.required_output == "probabilities" else -response
                response = np.column_stack([complement, response])
            if response.shape[1] != len(labels):
                continue
            predictions.scores[candidate_index, positions] = response
            predictions.values[candidate_index, positions] = response.argmax(axis=1)
        predictions.done_mask[candidate_index, split_index] = True
    return predictions


def compute_corrected_score(
    scorer: FoldScorer,
    rows: Rows,
    selected_index: int,
    rule: SelectionRule,
    complexity_key: Callable[[int], Any],
) -> CorrectedScore | None:
    """Resample the rows, their `rows.groups`, or periods if every split trains on earlier rows only."""
    table, splits, unit_indices = scorer.build_table(), scorer.predictions.splits, rows.groups
    if not (table.eligible_mask[selected_index] and table.evaluation_mask[selected_index].all()):
        return None
    if is_forward_chaining(splits):
        positions = find_validation_positions(splits)
        row_indices, unit_indices = splits.prediction_indices[positions], np.zeros(len(rows), int)
        unit_indices[row_indices] = assign_periods(
            row_indices,
            None if rows.groups is None else rows.groups[row_indices],
            scorer.metric_input.take_candidates([selected_index]).take_rows(positions),
        )
    margin = 2 * float(np.nan_to_num(table.se).max()) if rule == "one-se" else 0
    contenders = find_contenders(scorer, table, selected_index, unit_indices, margin)
    baseline = build_baseline_scorer(scorer.metric, splits, rows)
    estimate = compute_corrected_estimate(contenders, rule, complexity_key, baseline)
    return CorrectedScore(estimate.value, estimate.low, estimate.high) if estimate else None
