"""The variability of a validation score over random splits of the same rows."""

import numpy as np

from hpcval.batch.analysis.chart import Chart
from hpcval.batch.analysis.formatting import format_number
from hpcval.batch.config.study_section import VariabilitySection
from hpcval.batch.experiment.plan import Plan
from hpcval.batch.studies.context import StudyContext
from hpcval.batch.studies.series import build_series
from hpcval.engine.errors import InputError
from hpcval.engine.rows import Array
from hpcval.engine.scoring.out_of_fold import OutOfFoldPredictions
from hpcval.engine.scoring.score_table import FoldScorer


def check_variability_study(plan: Plan) -> None:
    if plan.run.config.validation.scheme == "forward":
        raise InputError(
            'random splits would train on the future; this study does not suit scheme = "forward"'
        )


def run_variability_study(context: StudyContext, options: VariabilitySection) -> list[Chart]:
    fold_count, repeat_count, candidate = options.folds, options.repeats, context.selected_candidate
    holdout_splits = context.draw_splits(scheme="holdout", fraction=1 / fold_count, repeats=repeat_count)
    kfold_splits = context.draw_splits(scheme="kfold", folds=fold_count, repeats=repeat_count)
    specs = [context.build_spec([candidate], splits) for splits in (holdout_splits, kfold_splits)]
    holdout_scores, kfold_scores = (
        _score_repeats(context, predictions) for predictions in context.evaluate(specs)
    )
    scores_by_scheme = {
        f"holdout of {1 / fold_count:.0%}": holdout_scores,
        f"{fold_count}-fold": kfold_scores,
    }
    metric_title = context.plan.metric.title
    chart = Chart(
        title=f"Split variability of {candidate.label}",
        x_label="draw of the split",
        y_label=f"validation {metric_title}",
        series=[build_series(name, range(1, len(y) + 1), y) for name, y in scores_by_scheme.items()],
        sentence=f"Over {repeat_count} draws, one holdout gives the {metric_title} as "
        f"{_describe_range(holdout_scores)}, and one {fold_count}-fold as {_describe_range(kfold_scores)}. "
        "Only the split varies; new data would add variance to both.",
    )
    return [chart]


def _score_repeats(context: StudyContext, predictions: OutOfFoldPredictions) -> Array:
    """Return the pooled validation score of each repeat; NaN if one of its fits failed."""
    scorer = FoldScorer(context.plan.metric, predictions, context.rows)
    repeat_indices = predictions.splits.repeat_indices
    folds_by_repeat = (np.flatnonzero(repeat_indices == index) for index in np.unique(repeat_indices))
    scores = np.concatenate(
        [scorer.compute_pooled_scores(scorer.validation_sums[:, folds], folds) for folds in folds_by_repeat]
    )
    failed_fold_indices = [fold_index for _, fold_index in predictions.failures]
    return np.where(np.isin(np.unique(repeat_indices), repeat_indices[failed_fold_indices]), np.nan, scores)


def _describe_range(scores: Array) -> str:
    scores = scores[np.isfinite(scores)]
    if len(scores) < 2:
        return "mostly undefined"
    low, high = format_number(scores.min(), 4), format_number(scores.max(), 4)
    return f"{low} to {high} (standard deviation {format_number(scores.std(ddof=1), 2)})"
