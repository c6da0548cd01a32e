"""The error and loss recorded during an iterative fit. A boosting round counts as an epoch."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from hpcval.engine.rows import Array, Rows

CURVE_COLUMNS = ("epoch", "training_error", "training_loss", "validation_error", "validation_loss")
DIVERGENCE_FACTOR = 10
MAX_CURVE_ROWS = 1_000
"""A curve is computed on at most this many training rows, and as many validation rows."""

type CurvePoints = Sequence[Sequence[float]] | Array
"""A point per recorded epoch, with `CURVE_COLUMNS`; the last two are absent without validation rows."""


class EpochMetrics(NamedTuple):
    error: float
    """The misclassification rate, or the mean squared error."""
    loss: float
    """The mean cross-entropy, or half the mean squared error."""


def compute_epoch_metrics(outputs: Array, y_true: Array) -> EpochMetrics:
    """Score logits of shape (row_count, class_count), or regression outputs of shape (row_count,)."""
    if outputs.ndim == 1:
        mean_squared_error = float(np.mean((outputs - y_true) ** 2))
        return EpochMetrics(mean_squared_error, mean_squared_error / 2)
    shifted = outputs - outputs.max(axis=1, keepdims=True)
    losses = np.log(np.exp(shifted).sum(axis=1)) - shifted[np.arange(len(y_true)), y_true]
    return EpochMetrics(float(np.mean(outputs.argmax(axis=1) != y_true)), float(losses.mean()))


def sample_curve_rows(rows: Rows) -> Rows:
    """Return at most `MAX_CURVE_ROWS` evenly spaced rows."""
    if len(rows) <= MAX_CURVE_ROWS:
        return rows
    return rows.take(np.linspace(0, len(rows) - 1, MAX_CURVE_ROWS).astype(int))


def is_recorded_epoch(epoch: int) -> bool:
    """Record every epoch up to 16, then eight per doubling: 90 points for 10,000 epochs."""
    return epoch % (1 << max(0, epoch.bit_length() - 4)) == 0


def has_diverged(points: CurvePoints) -> bool:
    """Return whether the final training loss is NaN, or over `DIVERGENCE_FACTOR` times the initial one."""
    column = CURVE_COLUMNS.index("training_loss")
    is_bounded = points[-1][column] <= DIVERGENCE_FACTOR * points[0][column] + 1e-6
    return not is_bounded


def build_curve_note(points: CurvePoints, best_epoch: int | None) -> dict[str, Any]:
    """Return the `Model.note` entries "curve" (finite points, to four digits) and "best_epoch"."""
    finite_points = [point for point in points if np.isfinite(point).all()]
    columns = zip(*finite_points, strict=True)
    curve = {
        name: [int(value) if name == "epoch" else float(f"{value:.4g}") for value in column]
        for name, column in zip(CURVE_COLUMNS, columns, strict=False)
    }
    note: dict[str, Any] = {"curve": curve} if curve else {}
    if best_epoch is not None:
        note["best_epoch"] = best_epoch
    return note
