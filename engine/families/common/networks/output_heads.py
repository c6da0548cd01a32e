"""The output heads and their losses: one head for the target, and one for each auxiliary target."""

from dataclasses import dataclass

import numpy as np

from hpcval.engine.errors import InputError
from hpcval.engine.families.common.networks.settings import DEFAULT_AUXILIARY_WEIGHT
from hpcval.engine.rows import Array, Rows
from hpcval.engine.settings import Params

MIN_LOGIT = -30
"""Smaller probabilities contribute no gradient, and their products are subnormal numbers, which are slow."""


@dataclass(frozen=True)
class OutputHeads:
    """A classification head uses softmax cross-entropy; a regression head uses half the squared error of
    its standardised target. For both, the gradient with respect to the outputs is prediction - target."""

    targets: Array
    """The encoded targets, shape (row_count, output_count)."""
    loss_weights: Array
    """Sample weight times head weight, and 0 for a missing target; shape (row_count, output_count)."""
    softmax_slices: tuple[slice, ...]
    """The output columns of each classification head."""

    @classmethod
    def from_rows(cls, rows: Rows, params: Params) -> OutputHeads:
        heads = [(rows.y, len(rows.classes), 1.0)]
        auxiliary_weight = params.get("auxiliary_weight", DEFAULT_AUXILIARY_WEIGHT)
        if rows.auxiliary is not None and auxiliary_weight:
            for y, class_count in zip(rows.auxiliary.T, rows.auxiliary_levels, strict=True):
                heads.append((y, class_count, auxiliary_weight))
        sample_weight = 1.0 if rows.weights is None else rows.weights / rows.weights.mean()
        targets, loss_weights, softmax_slices, start = [], [], [], 0
        for y, class_count, head_weight in heads:
            output_count = max(1, class_count)
            targets.append(_encode_target(y, class_count, params.get("label_smoothing", 0.0)))
            row_weights = head_weight * sample_weight * np.isfinite(y)
            loss_weights.append(np.repeat(row_weights[:, None], output_count, axis=1))
            if class_count:
                softmax_slices.append(slice(start, start + output_count))
            start += output_count
        return cls(
            np.hstack(targets, dtype=np.float32),
            np.hstack(loss_weights, dtype=np.float32),
            tuple(softmax_slices),
        )

    def compute_loss_gradient(self, outputs: Array, batch_indices: Array) -> Array:
        """Return the gradient of the batch's mean loss with respect to `outputs`, which it overwrites."""
        for columns in self.softmax_slices:
            # In class-major layout the reductions run over long contiguous rows: several times faster.
            logits = outputs[:, columns].T.copy()
            logits -= logits.max(axis=0)
            np.exp(np.maximum(logits, MIN_LOGIT, out=logits), out=logits)
            logits /= logits.sum(axis=0)
            outputs[:, columns] = logits.T
        outputs -= self.targets.take(batch_indices, axis=0)
        outputs *= self.loss_weights.take(batch_indices, axis=0)
        outputs *= 1 / len(batch_indices)
        return outputs


def check_auxiliary_weight(params: Params, rows: Rows) -> None:
    if "auxiliary_weight" in params and rows.auxiliary is None:
        raise InputError(
            f"auxiliary_weight = {params['auxiliary_weight']} has no effect without auxiliary targets; "
            "name them in `auxiliary` under [data]"
        )


def fit_target_scaling(y: Array) -> tuple[float, float]:
    """Return the mean and standard deviation of the finite values of `y`; the latter is never 0."""
    finite_values = y[np.isfinite(y)]
    if not len(finite_values):
        return 0.0, 1.0
    return float(finite_values.mean()), float(finite_values.std()) or 1.0


def _encode_target(y: Array, class_count: int, smoothing: float) -> Array:
    """Return smoothed one-hot labels, or the standardised target as one column."""
    if class_count:
        smoothed: Array = (y[:, None] == np.arange(class_count)) * (1 - smoothing) + smoothing / class_count
        return smoothed
    mean, std = fit_target_scaling(y)
    standardized: Array = np.nan_to_num((y - mean) / std)[:, None]
    return standardized
