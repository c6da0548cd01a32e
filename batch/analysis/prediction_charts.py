"""Charts of a candidate's out-of-fold predictions: ROC, precision-recall, calibration, and regression fit."""

import math
from typing import NamedTuple

import numpy as np

from hpcval.batch.analysis.chart import Chart, Series, to_optional_floats
from hpcval.batch.results.run_results import Results
from hpcval.batch.results.selected_scores import load_oof_scores
from hpcval.engine.rows import Array
from hpcval.engine.scoring.curves import (
    CURVE_GRID,
    RankingCurves,
    compute_calibration_curve,
    compute_ranking_curves,
    fit_calibration_slope,
)

MAX_CHARTED_CLASSES = 7
MAX_SCATTER_POINTS = 1500
MAX_BIN_COUNT = 10
MIN_BIN_ROWS = 20


class _ValidationRows(NamedTuple):
    """Each array has one element for each validation prediction with a positive weight."""

    positions: Array
    y_true: Array
    weights: Array
    fold_indices: Array
    unit_indices: Array


def build_prediction_charts(
    results: Results, candidate_index: int, scores: Array | None = None
) -> list[Chart]:
    """Return the charts of a candidate with all folds done; [] for a classifier without class scores.

    `scores` has shape (prediction_count, class_count), and defaults to the stored scores.
    """
    plan, splits, rows = results.plan, results.plan.splits, results.plan.scored_rows
    weights = np.ones(len(rows)) if rows.weights is None else rows.weights
    positions = np.flatnonzero(splits.validation_mask & (weights[splits.prediction_indices] > 0))
    row_indices = splits.prediction_indices[positions]
    validation = _ValidationRows(
        positions,
        rows.y[row_indices],
        weights[row_indices],
        splits.prediction_fold_indices[positions],
        row_indices if rows.groups is None else np.unique(rows.groups[row_indices], return_inverse=True)[1],
    )
    if not rows.classes:
        y_pred = results.predictions.values[candidate_index][positions]
        return [_build_regression_chart(validation, y_pred, plan.dataset.schema.section.target)]
    class_indices = _select_classes(validation.y_true, len(rows.classes), rows.positive_index)
    scores = load_oof_scores(results, candidate_index) if scores is None else scores
    if not class_indices or scores is None:
        return []
    scores, candidate = scores[positions].astype(float), plan.candidates[candidate_index]
    columns = {rows.classes[index]: (validation.y_true == index, scores[:, index]) for index in class_indices}
    charts = _build_ranking_charts(validation, columns)
    if candidate.family.calibrated(candidate.params):
        charts.append(_build_calibration_chart(validation, columns))
    for chart in charts:
        if len(rows.classes) == 2:
            chart.title += f" for class {rows.classes[class_indices[0]]}"
        elif len(class_indices) < len(rows.classes):
            chart.title += f" of the {len(class_indices)} largest classes, each against the rest"
        else:
            chart.title += " of each class against the rest"
    return charts


def _select_classes(y_true: Array, class_count: int, positive_index: int | None) -> list[int]:
    """Return the positive or else the smaller of two classes; of more classes, the largest."""
    sizes = np.bincount(y_true, minlength=class_count)
    if np.count_nonzero(sizes) < 2:
        return []
    if class_count == 2:
        return [int(sizes[1] <= sizes[0]) if positive_index is None else positive_index]
    largest_indices = np.argsort(-sizes, kind="stable")[:MAX_CHARTED_CLASSES]
    return sorted(index for index in largest_indices.tolist() if sizes[index])


def _build_reference(name: str, x: list[float], y: list[float | None]) -> Series:
    return Series(name=name, x=x, y=y, style="reference")


def _average_curves(
    validation: _ValidationRows, positive_mask: Array, scores: Array
) -> tuple[RankingCurves, bool]:
    """Average over the folds with both classes, as the metrics do, since their scores are not comparable.

    If most folds have one class, as under leave-one-out, pool the rows instead, and return True.
    """
    folds = np.split(np.arange(len(scores)), np.flatnonzero(np.diff(validation.fold_indices)) + 1)
    segments = [indices for indices in folds if 0 < positive_mask[indices].sum() < len(indices)]
    if is_pooled := 2 * len(segments) < len(folds):
        segments = [np.concatenate(folds)]
    curves = [
        compute_ranking_curves(positive_mask[indices], scores[indices], validation.weights[indices])
        for indices in segments
    ]
    return RankingCurves(*(np.mean(values, axis=0) for values in zip(*curves, strict=True))), is_pooled


def _build_ranking_charts(
    validation: _ValidationRows, columns: dict[str, tuple[Array, Array]]
) -> list[Chart]:
    roc_series, precision_series, grid, has_pooled_curve = [], [], CURVE_GRID.tolist(), False
    for name, (positive_mask, scores) in columns.items():
        curves, is_pooled = _average_curves(validation, positive_mask, scores)
        has_pooled_curve |= is_pooled
        rates = to_optional_floats(curves.true_positive_rates)
        roc_series.append(Series(name=f"{name} (AUC {curves.auc:.3f})", x=[0, *grid], y=[0, *rates]))
        label = f"{name} (average precision {curves.average_precision:.3f})"
        precision_series.append(Series(name=label, x=grid, y=to_optional_floats(curves.precisions)))
    if len(columns) == 1:
        prevalence = float(np.average(positive_mask, weights=validation.weights))
        precision_series.append(_build_reference(f"prevalence {prevalence:.3f}", [0, 1], [prevalence] * 2))
    sentence = "Out-of-fold scores; the curve is the mean over the folds."
    if has_pooled_curve:
        sentence = (
            "Out-of-fold scores. Where most folds have a single class, they are pooled, which tends to "
            "lower the curve."
        )
    return [
        Chart(
            title="ROC curve",
            x_label="false-positive rate (1 - specificity)",
            y_label="true-positive rate (sensitivity)",
            series=[*roc_series, _build_reference("chance", [0, 1], [0, 1])],
            sentence=sentence,
        ),
        Chart(
            title="Precision-recall curve",
            x_label="recall (sensitivity)",
            y_label="precision",
            series=precision_series,
            sentence=sentence,
        ),
    ]


def _build_calibration_chart(validation: _ValidationRows, columns: dict[str, tuple[Array, Array]]) -> Chart:
    weights, series, limit = validation.weights, [], 0.0
    bin_count = min(MAX_BIN_COUNT, max(2, len(weights) // MIN_BIN_ROWS))
    for name, (positive_mask, probabilities) in columns.items():
        curve = compute_calibration_curve(
            positive_mask, probabilities, weights, validation.unit_indices, bin_count
        )
        y, error = map(to_optional_floats, (curve.frequencies, curve.standard_errors))
        series.append(Series(name=name, x=curve.mean_probabilities.tolist(), y=y, error=error))
        limit = max(limit, curve.mean_probabilities.max(), curve.frequencies.max())
    sentence = "Out-of-fold probabilities in bins of equal size, with one standard error."
    if len(columns) == 1:
        predicted, observed = (
            np.average(values, weights=weights) for values in (probabilities, positive_mask)
        )
        sentence += f" The mean probability is {predicted:.3g}, and the observed frequency {observed:.3g}."
        if not math.isnan(slope := fit_calibration_slope(positive_mask, probabilities, weights)):
            sentence += f" The calibration slope is {slope:.2f}; below 1, the probabilities are too extreme."
    return Chart(
        title="Calibration",
        x_label="predicted probability",
        y_label="observed frequency",
        series=[*series, _build_reference("perfect calibration", [0, limit], [0, limit])],
        sentence=sentence,
    )


def _build_regression_chart(validation: _ValidationRows, y_pred: Array, target: str | int | None) -> Chart:
    point_count = len(y_pred)
    indices = np.sort(np.random.default_rng(0).permutation(point_count)[:MAX_SCATTER_POINTS])
    y_true, y_pred = validation.y_true[indices], y_pred[indices]
    low, high = float(min(y_true.min(), y_pred.min())), float(max(y_true.max(), y_pred.max()))
    name = target if isinstance(target, str) else "target"
    sample_text = f"A random {len(indices):,} of the" if len(indices) < point_count else "All"
    return Chart(
        title="Observed against predicted",
        x_label=f"predicted {name}",
        y_label=f"observed {name}",
        series=[
            Series(name="validation rows", x=y_pred.tolist(), y=y_true.tolist(), style="points"),
            _build_reference("perfect prediction", [low, high], [low, high]),
        ],
        sentence=f"{sample_text} {point_count:,} out-of-fold predictions.",
    )
