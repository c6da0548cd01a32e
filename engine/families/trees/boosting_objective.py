"""The loss of a boosting fit: LightGBM's objective and labels, and the model before the first round."""

import math
from dataclasses import dataclass

import numpy as np

from hpcval.engine.families.common.poisson import check_poisson_target
from hpcval.engine.families.common.training_curve import EpochMetrics, compute_epoch_metrics
from hpcval.engine.preprocessing.scaling import fit_target_standardization
from hpcval.engine.rows import Array, Rows
from hpcval.engine.settings import Params

ABSENT_CLASS_LOGIT = -1e3
"""The logit of a class without training rows, and the log of a Poisson mean of 0."""
MAX_LOG_MEAN = 700.0


@dataclass(frozen=True)
class Objective:
    """The raw prediction is `baseline` plus the trees' outputs. A round adds a tree per `output_columns`.

    LightGBM holds labels in single precision and has absolute thresholds, so it gets a target of unit scale.
    """

    params: Params
    labels: Array
    baseline: Array
    output_columns: Array
    initial_scores: Array
    """The baseline of `output_columns` on the scale of `labels`."""
    output_scale: float = 1.0
    """The factor from LightGBM's leaf values to the raw prediction."""
    hessian_scale: float = 1.0
    """The ratio of the original loss's second derivative to that on `labels`."""

    @property
    def has_log_link(self) -> bool:
        return bool(self.params["objective"] == "poisson")

    def compute_metrics(self, raw_prediction: Array, rows: Rows) -> EpochMetrics:
        """Score `raw_prediction` for `rows`. The Poisson loss is half the mean deviance."""
        if rows.classes:
            return compute_epoch_metrics(raw_prediction, rows.y)
        outputs = raw_prediction[:, 0]
        if not self.has_log_link:
            return compute_epoch_metrics(outputs, rows.y)
        means = invert_log_link(outputs)
        losses = rows.y * (np.log(np.where(rows.y > 0, rows.y, 1)) - outputs - 1) + means
        return EpochMetrics(compute_epoch_metrics(means, rows.y).error, float(losses.mean()))


def invert_log_link(outputs: Array) -> Array:
    return np.asarray(np.exp(np.minimum(outputs, MAX_LOG_MEAN)))


def build_objective(train: Rows, weights: Array, loss: str | None) -> Objective:
    if train.classes:
        return _build_classification_objective(train, weights)
    columns, zero = np.zeros(1, int), np.zeros(1)
    mean, deviation = fit_target_standardization(train.y, weights)
    if loss != "poisson":
        labels = np.where(weights > 0, (train.y - mean) / deviation, 0)
        return Objective({"objective": "regression"}, labels, np.array([mean]), columns, zero, deviation)
    check_poisson_target(train.y)
    params = {"objective": "poisson"}
    if mean == 0:
        return Objective(params, train.y, np.array([ABSENT_CLASS_LOGIT]), columns[:0], zero[:0])
    return Objective(params, train.y / mean, np.array([math.log(mean)]), columns, zero, hessian_scale=mean)


def _build_classification_objective(train: Rows, weights: Array) -> Objective:
    class_weights = np.bincount(train.y, weights, len(train.classes))
    present_columns = np.flatnonzero(class_weights)
    labels = np.searchsorted(present_columns, train.y).clip(max=len(present_columns) - 1)
    baseline = np.full(len(train.classes), ABSENT_CLASS_LOGIT)
    logits = np.log(class_weights[present_columns] / class_weights.sum())
    params: Params
    if len(present_columns) > 2:
        params, columns = {"objective": "multiclass", "num_class": len(present_columns)}, present_columns
        baseline[present_columns] = logits
    else:  # The logit of the first class is fixed at 0.
        params, columns = {"objective": "binary"}, present_columns[1:]
        baseline[present_columns] = logits - logits[0]
    return Objective(params, labels, baseline, columns, baseline[columns])
