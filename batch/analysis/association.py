"""A test of whether the selected model's out-of-fold predictions are associated with the target."""

import numpy as np

from hpcval.batch.analysis.reference_comparison import MIN_UNITS, get_first_repeat_positions
from hpcval.batch.results.resampling import assign_validation_units
from hpcval.batch.results.run_results import Results
from hpcval.engine.statistics.reference_model import compute_improvement_t
from hpcval.engine.statistics.student_t import compute_t_critical_value

TWO_SIDED_P_VALUE = 0.02
"""Stricter than a one-sided 5%: folds train on each other's rows, which widens the null distribution."""


def has_significant_association(results: Results, selected_index: int) -> bool:
    """Test the covariance of target and prediction, with a Bonferroni correction for the candidate count.

    Near the null hypothesis, its t statistic is about twice that of the loss against the constant model's.
    """
    plan, rows = results.plan, results.plan.training_data.rows
    positions = get_first_repeat_positions(plan.splits)
    row_indices = plan.splits.prediction_indices[positions]
    y_true, y_pred = rows.y[row_indices], results.predictions.values[selected_index, positions]
    units = assign_validation_units(plan, results.scoring, selected_index)
    unit_ids, unit_indices = np.unique(
        row_indices if units is None else units[row_indices], return_inverse=True
    )
    if len(unit_ids) < MIN_UNITS:
        return False
    with np.errstate(all="ignore"):
        if rows.classes:  # The dot product of the centred class indicators.
            true_prior, predicted_prior = (
                np.bincount(values, minlength=len(rows.classes)) / len(values) for values in (y_true, y_pred)
            )
            products = (y_true == y_pred) - true_prior[y_pred] - predicted_prior[y_true]
            products += true_prior @ predicted_prior
        else:
            products = (y_true - y_true.mean()) * (y_pred - y_pred.mean())
        t_statistic = compute_improvement_t(products, np.zeros(len(products)), unit_indices)
    return t_statistic > compute_t_critical_value(TWO_SIDED_P_VALUE / len(plan.candidates), len(unit_ids) - 1)
