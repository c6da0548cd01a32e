"""The built-in metrics."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from hpcval.engine.errors import InputError, suggest_name
from hpcval.engine.rows import Array, Rows, Task
from hpcval.engine.scoring.auc import compute_auc_terms
from hpcval.engine.scoring.average_precision import compute_average_precision_terms
from hpcval.engine.scoring.class_scores import (
    compute_kappa,
    compute_mcc,
    compute_mean_f1,
    compute_mean_recall,
)
from hpcval.engine.scoring.metric import Metric, MetricInput, compute_ratio

MIN_PROBABILITY = 1e-15


def compute_confusion_counts(y_true: Array, y_pred: Array, class_count: int) -> Array:
    """Return counts of shape (class_count, class_count), indexed by true and then by predicted class."""
    counts = np.bincount(y_true.astype(int) * class_count + y_pred, minlength=class_count**2)
    return counts.reshape(class_count, class_count)


def _build_mean_metric(
    name: str, title: str, task: Task, compute_values: Callable[[MetricInput], Array], **options: Any
) -> Metric:
    """Return the metric that is the mean of `compute_values` over rows."""

    def compute_terms(inputs: MetricInput) -> Iterator[Array]:
        return iter((compute_values(inputs), np.ones(len(inputs.y_true))))

    return Metric(name, title, task, compute_terms, compute_ratio, **options)


def _compute_squared_errors(inputs: MetricInput) -> Array:
    squared_errors: Array = np.square(inputs.y_pred - inputs.y_true)
    return squared_errors


def _compute_log_losses(inputs: MetricInput) -> Array:
    assert inputs.scores is not None
    likelihoods = inputs.scores[:, np.arange(len(inputs.y_true)), inputs.y_true].astype(float)
    losses: Array = -np.log(np.maximum(likelihoods, MIN_PROBABILITY))
    return losses


def _compute_brier_scores(inputs: MetricInput) -> Array:
    """With two classes, only one class's squared error counts, so that the score is between 0 and 1."""
    assert inputs.scores is not None
    errors = inputs.scores.astype(float) - (inputs.y_true[:, None] == np.arange(inputs.class_count))
    return np.asarray(np.square(errors).sum(axis=2) / (2 if inputs.class_count == 2 else 1))


def _compute_poisson_deviances(inputs: MetricInput) -> Array:
    """A prediction that is not positive has no deviance, which makes the score undefined."""
    y_true, y_pred = inputs.y_true, np.where(inputs.y_pred > 0, inputs.y_pred, np.nan)
    return np.asarray(2 * (y_true * np.log(np.where(y_true == 0, 1, y_true) / y_pred) - y_true + y_pred))


def _compute_r2_terms(inputs: MetricInput) -> Iterator[Array]:
    weights = inputs.weights if inputs.weights is not None and inputs.weights.any() else None
    centred = inputs.y_true - np.average(inputs.y_true, weights=weights)
    return iter((_compute_squared_errors(inputs), np.ones(len(centred)), centred, centred**2))


def _compute_r2(sums: Array) -> Array:
    residual_squares, row_count, y_sum, y_squares = np.moveaxis(sums, -1, 0)
    total_squares = y_squares - y_sum**2 / row_count
    r2: Array = np.where(total_squares > 1e-12 * y_squares, 1 - residual_squares / total_squares, np.nan)
    return r2


def _compute_class_terms(inputs: MetricInput, class_indices: Iterable[int] | None = None) -> Iterator[Array]:
    for class_index in class_indices or range(inputs.class_count):
        true_mask, predicted_mask = inputs.y_true == class_index, inputs.y_pred == class_index
        yield from (true_mask & predicted_mask, true_mask, predicted_mask)


def _build_class_metric(name: str, title: str, formula: Callable[[Array], Array]) -> Metric:
    return Metric(name, title, "classification", _compute_class_terms, formula, higher_is_better=True)


def _build_binary_metric(
    name: str, title: str, formula: Callable[[Array], Array], is_of_positives: bool
) -> Metric:
    """Return the metric that applies `formula` to the sums of the positive or the negative class alone."""

    def compute_terms(inputs: MetricInput) -> Iterator[Array]:
        assert inputs.positive_index is not None
        class_index = inputs.positive_index if is_of_positives else 1 - inputs.positive_index
        return _compute_class_terms(inputs, [class_index])

    return Metric(name, title, "classification", compute_terms, formula, True, needs_positive_class=True)


type _SegmentScorer = Callable[[Array, Array, Array], tuple[Array, Array]]
"""Maps a segment's targets, class scores and weights to numerators and denominators that sum to 1 or 0."""


def _compute_segment_terms(inputs: MetricInput, score_segment: _SegmentScorer) -> Iterator[Array]:
    """Scores of different models are not comparable, so each segment is ranked alone, with a weight of 1."""
    assert inputs.scores is not None
    row_count = len(inputs.y_true)
    weights = np.ones(row_count) if inputs.weights is None else inputs.weights
    numerators, denominators = np.zeros(inputs.y_pred.shape), np.zeros(row_count)
    for start, end in pairwise([*inputs.segment_starts, row_count]):
        numerators[:, start:end], denominators[start:end] = score_segment(
            inputs.y_true[start:end], inputs.scores[:, start:end], weights[start:end]
        )
    return iter((numerators, denominators))


def _compute_average_precision_terms(inputs: MetricInput) -> Iterator[Array]:
    positive_index = inputs.positive_index
    assert positive_index is not None

    def score_segment(y_true: Array, scores: Array, weights: Array) -> tuple[Array, Array]:
        return compute_average_precision_terms(y_true == positive_index, scores[..., positive_index], weights)

    return _compute_segment_terms(inputs, score_segment)


_build_ranking_metric = partial(
    Metric,
    task="classification",
    formula=compute_ratio,
    higher_is_better=True,
    required_output="scores",
    is_per_fold=True,
)
_MSE = _build_mean_metric("mse", "MSE", "regression", _compute_squared_errors)
METRICS = {
    metric.name: metric
    for metric in (
        _build_mean_metric("error", "error", "classification", lambda inputs: inputs.y_pred != inputs.y_true),
        _build_mean_metric(
            "accuracy",
            "accuracy",
            "classification",
            lambda inputs: inputs.y_pred == inputs.y_true,
            higher_is_better=True,
        ),
        Metric(
            "balanced-error",
            "balanced error",
            "classification",
            _compute_class_terms,
            lambda sums: 1 - compute_mean_recall(sums),
        ),
        _build_class_metric("balanced-accuracy", "balanced accuracy", compute_mean_recall),
        _build_class_metric("kappa", "kappa", compute_kappa),
        _build_class_metric("mcc", "MCC", compute_mcc),
        _build_class_metric("macro-f1", "macro F1", compute_mean_f1),
        _build_binary_metric("f1", "F1", compute_mean_f1, is_of_positives=True),
        _build_binary_metric("sensitivity", "sensitivity", compute_mean_recall, is_of_positives=True),
        _build_binary_metric("specificity", "specificity", compute_mean_recall, is_of_positives=False),
        _build_ranking_metric(
            "auc", "AUC", compute_terms=partial(_compute_segment_terms, score_segment=compute_auc_terms)
        ),
        _build_ranking_metric(
            "average-precision",
            "average precision",
            compute_terms=_compute_average_precision_terms,
            needs_positive_class=True,
        ),
        _build_mean_metric(
            "log-loss", "log loss", "classification", _compute_log_losses, required_output="probabilities"
        ),
        _build_mean_metric(
            "brier", "Brier score", "classification", _compute_brier_scores, required_output="probabilities"
        ),
        _MSE,
        Metric("rmse", "RMSE", "regression", _MSE.compute_terms, lambda sums: np.sqrt(compute_ratio(sums))),
        _build_mean_metric("mae", "MAE", "regression", lambda inputs: np.abs(inputs.y_pred - inputs.y_true)),
        Metric("r2", "R2", "regression", _compute_r2_terms, _compute_r2, True),
        _build_mean_metric("poisson-deviance", "Poisson deviance", "regression", _compute_poisson_deviances),
    )
}
DEFAULT_METRIC: dict[Task, Metric] = {"classification": METRICS["error"], "regression": METRICS["mse"]}


def check_targets(metric: Metric, rows: Rows) -> None:
    """Raise InputError if `metric` is not defined for the targets of `rows`."""
    if metric.task != rows.task:
        raise InputError(
            f"{metric.name!r} is for {metric.task}, and this is {rows.task}; change it or `task`"
        )
    if metric.needs_positive_class:
        rows.require_positive_index(repr(metric.name))
    if metric.name == "poisson-deviance" and rows.y.min() < 0:
        raise InputError(
            f"'poisson-deviance' needs targets of at least 0, and the smallest is {rows.y.min():g}"
        )


def list_defined_metrics(rows: Rows) -> list[Metric]:
    """Return the built-in metrics that are defined for the targets of `rows`."""
    metrics = []
    for metric in METRICS.values():
        with suppress(InputError):
            check_targets(metric, rows)
            metrics.append(metric)
    return metrics


def get_metric(name: str) -> Metric:
    """Look up a metric, ignoring case and separators: "log_loss" and "Log loss" both mean "log-loss"."""
    try:
        return METRICS["-".join(name.lower().replace("_", " ").split())]
    except KeyError:
        raise InputError(f"{name!r} is not a metric; {suggest_name(name, METRICS)}") from None
