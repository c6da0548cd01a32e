"""The permutation test of the best score.

The whole search is repeated for each permutation. The best of many candidates beats chance even on permuted
labels, so a test of the selected model alone would be anti-conservative.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hpcval.batch.analysis.chart import Chart, Mark
from hpcval.batch.analysis.formatting import format_number
from hpcval.batch.config.study_section import PermutationSection
from hpcval.batch.experiment.evaluation_spec import EvaluationSpec
from hpcval.batch.runner.progress import Progress
from hpcval.batch.studies.context import StudyContext
from hpcval.batch.studies.series import build_series
from hpcval.engine.errors import InputError
from hpcval.engine.rows import Array
from hpcval.engine.scoring.score_table import TIE_TOLERANCE
from hpcval.engine.statistics.paired_tests import SIGNIFICANCE_LEVEL
from hpcval.engine.studies.permutation import permute_labels

MAX_VALUES_IN_MEMORY = 2**25
"""Permutations are computed in chunks of about this many predicted values."""


def run_permutation_test(context: StudyContext, options: PermutationSection) -> list[Chart]:
    # Candidates that were proposed from the scores on the true labels would favour those labels.
    plan = replace(context.plan, candidates=context.plan.first_round_candidates, trials=())
    context, permutation_count, metric = replace(context, plan=plan), options.permutations, plan.metric
    (observed_loss,) = _compute_best_losses(context, [plan.spec])
    if np.isinf(observed_loss):
        raise InputError(
            "no candidate converged with a defined score; scale the data, or try less extreme hyperparameters"
        )
    values_per_row = 1 + len(context.rows.classes) if plan.spec.with_scores else 1
    value_count = len(plan.candidates) * len(plan.splits.prediction_indices) * values_per_row
    chunk_size, null_losses = max(1, MAX_VALUES_IN_MEMORY // value_count), []
    for start in range(0, permutation_count, chunk_size):
        chunk = range(start, min(permutation_count, start + chunk_size))
        specs = [_build_permuted_spec(context, index) for index in chunk]
        null_losses += _compute_best_losses(_scale_progress(context, chunk, permutation_count), specs)
    extreme_count = sum(loss <= observed_loss + TIE_TOLERANCE * abs(observed_loss) for loss in null_losses)
    p_value = (1 + extreme_count) / (1 + permutation_count)
    observed_score = float(metric.to_loss(np.array(observed_loss)))
    null_scores = metric.to_loss(np.array([loss for loss in null_losses if np.isfinite(loss)]))
    chart = Chart(
        title=f"Permutation test, {permutation_count:,} permutations",
        x_label=f"best validation {metric.title}",
        y_label="permutations",
        series=[build_series("shuffled labels", *_compute_histogram(null_scores), style="bars")],
        marks=[Mark(name="true labels", x=observed_score)],
        sentence=f"The best candidate's {metric.title} is {format_number(observed_score, 4)}. The same "
        f"search did as well on {extreme_count:,} of {permutation_count:,} permutations of the labels: "
        f"p = {p_value:.3g}, {_describe_significance(p_value, permutation_count)}.",
    )
    return [chart]


def _build_permuted_spec(context: StudyContext, permutation_index: int) -> EvaluationSpec:
    """Folds that were stratified by the true labels are redrawn for the permuted ones."""
    plan = context.plan
    rows = permute_labels(context.rows, np.random.default_rng([context.seed, permutation_index]))
    is_stratified = rows.classes and plan.run.config.validation.scheme in ("kfold", "holdout")
    splits = context.draw_splits(rows.y) if is_stratified else plan.splits
    return replace(plan.spec, training_data=context.replace_labels(rows), splits=splits)


def _compute_best_losses(context: StudyContext, specs: Sequence[EvaluationSpec]) -> list[float]:
    best_losses = []
    for predictions, spec in zip(context.evaluate(specs), specs, strict=True):
        table = context.build_table(predictions, spec.training_data.rows)
        losses = table.metric.to_loss(table.validation)
        best_losses.append(float(losses[table.eligible_mask].min(initial=np.inf)))
    return best_losses


def _scale_progress(context: StudyContext, chunk: range, permutation_count: int) -> StudyContext:
    """Return a context that reports the progress of `chunk` relative to all permutations."""

    def report_progress(progress: Progress) -> None:
        if context.on_progress:
            done_count = progress.done_count + progress.total_count * chunk.start // len(chunk)
            context.on_progress(Progress(done_count, progress.total_count * permutation_count // len(chunk)))

    return context if len(chunk) == permutation_count else replace(context, on_progress=report_progress)


def _compute_histogram(scores: Array) -> tuple[Array, Array]:
    """Return bar positions and heights. Few distinct scores get a bar each, since bins would alias them."""
    values, counts = np.unique(scores.round(12), return_counts=True)
    if len(values) <= min(40, len(scores) / 2):
        return values, counts
    heights, edges = np.histogram(scores, 15)
    return (edges[:-1] + edges[1:]) / 2, heights


def _describe_significance(p_value: float, permutation_count: int) -> str:
    if (permutation_count + 1) * SIGNIFICANCE_LEVEL < 1:
        return "but at least 19 permutations are needed to reach the 5% level"
    if p_value <= SIGNIFICANCE_LEVEL:
        return "so the score is better than chance at the 5% level"
    return "so the score is not significantly better than chance at the 5% level"
