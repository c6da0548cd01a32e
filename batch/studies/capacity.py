"""Training and validation error against model capacity: the interpolation threshold and double descent."""

from dataclasses import replace

import numpy as np

from hpcval.batch.analysis.chart import Chart, Mark
from hpcval.batch.analysis.formatting import format_number
from hpcval.batch.config.study_section import CapacitySection
from hpcval.batch.studies.context import StudyContext
from hpcval.batch.studies.series import build_series
from hpcval.batch.studies.sweep import Sweep, find_sweep
from hpcval.engine.rows import Array, Rows
from hpcval.engine.scoring.metric import Metric
from hpcval.engine.scoring.metrics import DEFAULT_METRIC
from hpcval.engine.scoring.out_of_fold import OutOfFoldPredictions
from hpcval.engine.scoring.score_table import FoldScorer
from hpcval.engine.studies.double_descent import find_double_descent_peak
from hpcval.engine.studies.resampling import add_label_noise

INTERPOLATION_TOLERANCE = 1e-3
"""The largest training error rate, or MSE relative to the target's variance, of an interpolating model."""


def run_capacity_study(context: StudyContext, options: CapacitySection) -> list[Chart]:
    """Training error is scored against the noisy labels, and validation error against the true ones."""
    sweep = find_sweep(context, options.setting)
    noisy_rows = add_label_noise(context.rows, options.label_noise, context.seed)
    spec = context.build_spec(sweep.candidates, context.plan.splits)
    (predictions,) = context.evaluate([replace(spec, training_data=context.replace_labels(noisy_rows))])
    table = context.build_table(predictions)
    eligible_mask = table.eligible_mask
    sweep = sweep.filter_converged(eligible_mask.tolist())
    scores, standard_errors = table.validation[eligible_mask], table.se[eligible_mask]
    training_scores = context.build_table(predictions, noisy_rows).train[eligible_mask]
    interpolating_indices = np.flatnonzero(_find_interpolating(predictions, noisy_rows)[eligible_mask])
    if len(interpolating_indices):
        point = sweep.format_point(int(interpolating_indices[0]))
        threshold = f"The training rows are first fitted exactly at {point}."
    else:
        threshold = "No candidate fits the training rows exactly: the interpolation threshold is not reached."
    description = _describe_curve(sweep, table.metric, scores, standard_errors, training_scores)
    noise = f", {100 * options.label_noise:g}% wrong labels" if options.label_noise else ""
    chart = sweep.build_chart(
        title=f"Capacity of {sweep.candidates[0].label}{noise}",
        y_label=table.metric.title,
        log_y=not table.metric.higher_is_better and bool(0 < 100 * scores.min() < scores.max()),
        series=[
            build_series("training", sweep.x, training_scores),
            build_series("validation", sweep.x, scores, standard_errors),
        ],
        marks=[Mark(name="interpolation threshold", x=sweep.x[index]) for index in interpolating_indices[:1]],
        sentence=f"{threshold} {description}",
    )
    return [chart]


def _find_interpolating(predictions: OutOfFoldPredictions, rows: Rows) -> Array:
    training_errors = FoldScorer(DEFAULT_METRIC[rows.task], predictions, rows).build_table().train
    return training_errors <= INTERPOLATION_TOLERANCE * (1 if rows.classes else float(rows.y.var()))


def _describe_curve(
    sweep: Sweep, metric: Metric, scores: Array, standard_errors: Array, training_scores: Array
) -> str:
    losses, subject = metric.to_loss(scores), f"The validation {metric.title}"
    best_index = int(losses.argmin())

    def format_score(index: int) -> str:
        return f"{format_number(scores[index], 3)} at {sweep.format_point(index)}"

    if double_descent := find_double_descent_peak(losses, standard_errors):
        first, peak, second = map(format_score, double_descent)
        return (
            f"{subject} worsens from {first} to a peak of {peak}, then improves to {second}: double descent."
        )
    best = f"{subject} is best, {format_score(best_index)}"
    if best_index == len(losses) - 1:
        return f"{best}, the highest capacity that was evaluated."
    if losses[-1] - losses[best_index] > np.nan_to_num(max(standard_errors[best_index], standard_errors[-1])):
        decline = f"{best}, and then worsens to {format_score(-1)}"
        training_losses = metric.to_loss(training_scores)
        if training_losses[-1] - training_losses[best_index] > (losses[-1] - losses[best_index]) / 2:
            return (
                f"{decline}. The training {metric.title} worsens too, so the larger models are undertrained."
            )
        return f"{decline}: overfitting."
    return f"{best}, and is not significantly worse at higher capacity."
