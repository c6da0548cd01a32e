"""The selected model against the reference model, on a sample of the validation rows."""

from typing import NamedTuple

import numpy as np

from hpcval.batch.results.run_results import Results
from hpcval.engine.rows import Array
from hpcval.engine.splitting.split_table import SplitTable
from hpcval.engine.statistics.paired_tests import SIGNIFICANCE_LEVEL
from hpcval.engine.statistics.reference_model import compute_improvement_t, predict_out_of_fold
from hpcval.engine.statistics.student_t import compute_t_critical_value

MIN_ROWS = 20
MAX_ROWS = 1_000
MIN_UNITS = 5
FOLD_COUNT = 5
MIN_PROBABILITY = 0.02
"""Least squares on class indicators can predict values outside [0, 1]."""


class ReferenceComparison(NamedTuple):
    score: float
    """The reference model's validation score in the plan's metric."""
    is_significant: bool
    """Whether its squared error or error rate is significantly lower than the selected model's."""


def compare_with_reference(
    results: Results, selected_index: int, fit_residuals: bool
) -> ReferenceComparison | None:
    """Return None if there are too few validation rows or independent units.

    With `fit_residuals`, a regression's reference model corrects the selected model instead of replacing it.
    """
    plan, splits = results.plan, results.plan.splits
    positions = get_first_repeat_positions(splits)
    if len(positions) > MAX_ROWS:
        positions = np.sort(np.random.default_rng(0).choice(positions, MAX_ROWS, replace=False))
    rows = plan.scored_rows.take(splits.prediction_indices[positions])
    unit_indices, fold_indices = _assign_units_and_folds(results, positions, rows.groups)
    unit_count = int(unit_indices.max()) + 1
    if len(rows) < MIN_ROWS or unit_count < MIN_UNITS:
        return None
    y_pred, scores = results.predictions.values[selected_index, positions], None
    with np.errstate(all="ignore"):
        if rows.classes:
            indicators = (rows.y[:, None] == np.arange(len(rows.classes))).astype(float)
            outputs = predict_out_of_fold(rows.x, indicators, fold_indices)
            y_reference, scores = outputs.argmax(axis=1), outputs
            if plan.metric.required_output == "probabilities":
                scores = outputs.clip(MIN_PROBABILITY / len(rows.classes), 1)
                scores /= scores.sum(axis=1, keepdims=True)
            losses, reference_losses = ((values != rows.y).astype(float) for values in (y_pred, y_reference))
        else:
            offsets = y_pred if fit_residuals else np.zeros(len(rows))
            residuals = predict_out_of_fold(rows.x, (rows.y - offsets)[:, None], fold_indices)
            y_reference = offsets + residuals[:, 0]
            losses, reference_losses = (np.square(values - rows.y) for values in (y_pred, y_reference))
        if rows.weights is not None:
            losses, reference_losses = losses * rows.weights, reference_losses * rows.weights
        t_statistic = compute_improvement_t(losses, reference_losses, unit_indices)
    return ReferenceComparison(
        plan.metric.score_predictions(rows, y_reference, scores),
        t_statistic > compute_t_critical_value(SIGNIFICANCE_LEVEL, unit_count - 1),
    )


def get_first_repeat_positions(splits: SplitTable) -> Array:
    """Return the positions of the first repeat's validation predictions, in which no row occurs twice."""
    first_repeat_mask = splits.repeat_indices[splits.prediction_fold_indices] == splits.repeat_indices[0]
    return np.flatnonzero(splits.validation_mask & first_repeat_mask)


def _assign_units_and_folds(results: Results, positions: Array, groups: Array | None) -> tuple[Array, Array]:
    """Return each position's independent unit, and its fold in the reference model's cross-validation."""
    plan = results.plan
    if plan.run.config.validation.scheme == "forward":
        row_indices = plan.splits.prediction_indices[positions]
        time_order = np.argsort(plan.row_metadata.time_order_key[row_indices], kind="stable")
        period_indices = np.argsort(time_order) * 2 * FOLD_COUNT // len(positions)
        return period_indices, period_indices // 2
    unit_ids, unit_indices = np.unique(positions if groups is None else groups, return_inverse=True)
    unit_folds = np.random.default_rng(0).permutation(len(unit_ids)) % FOLD_COUNT
    return unit_indices, unit_folds[unit_indices]
