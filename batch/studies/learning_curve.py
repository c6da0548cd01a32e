"""The learning curve: the selected model's score against the number of training rows."""

from collections.abc import Sequence

import numpy as np

from hpcval.batch.analysis.chart import Chart
from hpcval.batch.analysis.formatting import format_number
from hpcval.batch.config.study_section import LearningCurveSection
from hpcval.batch.studies.context import StudyContext
from hpcval.batch.studies.series import build_series
from hpcval.engine.errors import InputError
from hpcval.engine.scoring.score_table import ScoreTable
from hpcval.engine.studies.resampling import subsample_training_sets


def run_learning_curve_study(context: StudyContext, options: LearningCurveSection) -> list[Chart]:
    splits, rows, candidate = context.bounded_splits, context.rows, context.selected_candidate
    full_size = np.mean([len(splits.get_training_indices(fold_index)) for fold_index in range(len(splits))])
    min_size = max(5, 2 * len(rows.classes), 2 * candidate.preprocess.get("components", 0))
    fractions = [
        fraction for fraction in 0.5 ** np.arange(options.points)[::-1] if fraction * full_size >= min_size
    ]
    if len(fractions) < 2:
        raise InputError(
            f"a learning curve needs {2 * min_size} training rows, and the folds have {full_size:.0f}"
        )
    specs = [
        context.build_spec([candidate], subsample_training_sets(rows, splits, fraction, context.seed))
        for fraction in fractions
    ]
    tables = [context.build_table(predictions) for predictions in context.evaluate(specs)]
    sizes = [round(fraction * full_size) for fraction in fractions]
    training_scores, validation_scores, standard_errors = np.transpose(
        [
            (table.train[0], table.validation[0], table.se[0]) if table.converged[0] else (np.nan,) * 3
            for table in tables
        ]
    )
    chart = Chart(
        title=f"Learning curve of {candidate.label}",
        x_label="training rows",
        y_label=context.plan.metric.title,
        log_x=True,
        series=[
            build_series("training", sizes, training_scores),
            build_series("validation", sizes, validation_scores, standard_errors),
        ],
        sentence=_describe_last_doubling(sizes[-2:], *tables[-2:]),
    )
    return [chart]


def _describe_last_doubling(sizes: Sequence[int], half: ScoreTable, full: ScoreTable) -> str:
    """Both sizes are scored on the same folds, so the gain is tested on the paired fold scores."""
    metric, half_score, full_score = full.metric, half.validation[0], full.validation[0]
    if not (half.eligible_mask[0] and full.eligible_mask[0]):
        return "The largest fits did not converge or have no score, so the curve is inconclusive."
    fold_gains = (half.fold_scores - full.fold_scores)[0]
    fold_gains = fold_gains[np.isfinite(fold_gains)]
    gain_se = fold_gains.std(ddof=1) / np.sqrt(len(fold_gains)) if len(fold_gains) > 1 else full.se[0]
    change = (
        f"Doubling the training rows from {sizes[0]:,} to {sizes[1]:,} took the validation {metric.title} "
        f"from {format_number(half_score, 4)} to {format_number(full_score, 4)}"
    )
    training = f"The training {metric.title} is {format_number(full.train[0], 4)}."
    gain = metric.to_loss(half_score - full_score)
    if gain > 2 * np.nan_to_num(gain_se):
        return f"{change}, over twice its standard error: more data would probably help. {training}"
    if gain > min(gain_se, full.se[0]):
        return f"{change}, a gain that is not significant: more data may help. {training}"
    no_gain = f"{change}, no clear gain. {training}"
    if metric.to_loss(full_score - full.train[0]) > 2 * np.nan_to_num(full.se[0]):
        return f"{no_gain} That gap is overfitting: regularise, or find much more data."
    return f"{no_gain} The curves have met: try a more flexible model or better features."
