"""Which features the selected model relies on: permutation importance and selection frequency."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from hpcval.batch.analysis.chart import Chart
from hpcval.batch.analysis.formatting import join_with_and
from hpcval.batch.config.study_section import ImportanceSection
from hpcval.batch.data.features import get_feature_names
from hpcval.batch.experiment.candidate import Candidate
from hpcval.batch.parallel.scheduler import Task
from hpcval.batch.runner.progress import Progress
from hpcval.batch.runner.tasks import estimate_refit_bytes
from hpcval.batch.studies.context import REDRAWN_FOLD_COUNT, StudyContext
from hpcval.batch.studies.series import build_series
from hpcval.engine.context import TaskContext
from hpcval.engine.rows import Array, Arrays, Rows
from hpcval.engine.scoring.class_scores import compute_nanmean
from hpcval.engine.scoring.metric import Metric
from hpcval.engine.scoring.metrics import get_metric
from hpcval.engine.splitting.split_table import SplitTable
from hpcval.engine.studies.importance import FoldImportance, measure_fold_importance

MAX_NAMED_FEATURES = 3


class FeatureImportance(NamedTuple):
    """The columns of a table with a row for each input feature, the most important first."""

    feature: list[str]
    importance: Array
    """The mean increase of the loss over folds and repeats."""
    se: Array
    """Its standard error over folds."""
    selected: Array
    """The fraction of the folds that select the feature."""


@dataclass(frozen=True)
class _FoldMeasurer:
    """The picklable body of a task."""

    candidate: Candidate
    build_metric: Callable[[], Metric]
    rows: Rows
    splits: SplitTable
    repeat_count: int
    seed: int
    pretrained_models: Mapping[str, Arrays]

    def __call__(self, fold_index: int, context: TaskContext) -> FoldImportance:
        candidate = self.candidate
        context = replace(context, seed=candidate.seed or 0, pretrained_models=self.pretrained_models)
        return measure_fold_importance(
            candidate.family,
            candidate.params,
            candidate.preprocess,
            self.build_metric(),
            self.rows,
            self.splits,
            fold_index,
            self.repeat_count,
            self.seed,
            context,
        )


def _get_metric_builder(context: StudyContext) -> Callable[[], Metric]:
    """Return a picklable function that gives the plan's metric within a task."""
    plan = context.plan
    if plan.user_scores and plan.metric.name == plan.user_scores.name:
        return plan.user_scores.get_task_metric_builder()
    return partial(get_metric, plan.metric.name)


def compute_feature_importance(context: StudyContext, options: ImportanceSection) -> FeatureImportance:
    plan, candidate, splits = context.plan, context.selected_candidate, context.bounded_splits
    if splits.is_leave_one_out:  # Most metrics are undefined on a single row.
        fold_count = max(2, min(REDRAWN_FOLD_COUNT, len(splits) // 4))
        splits = context.draw_splits(scheme="kfold", folds=fold_count, repeats=1)
    rows = plan.training_data.get_candidate_rows(candidate)
    measure_fold = _FoldMeasurer(
        candidate,
        _get_metric_builder(context),
        rows,
        splits,
        options.repeats,
        context.seed,
        plan.pretrained_models,
    )
    memory_bytes = estimate_refit_bytes(rows)
    tasks = [Task(partial(measure_fold, index), memory_bytes=memory_bytes) for index in range(len(splits))]
    results: dict[int, FoldImportance] = {}
    for finished in context.pool.run_tasks(tasks):
        results.update(finished)
        if context.on_progress:
            context.on_progress(Progress(len(results), len(tasks)))
    increases, selected_masks = (
        np.column_stack(arrays) for arrays in zip(*(results[index] for index in sorted(results)), strict=True)
    )
    means, fold_counts = compute_nanmean(increases), (~np.isnan(increases)).sum(axis=1)
    with np.errstate(invalid="ignore", divide="ignore"):
        errors = np.sqrt(compute_nanmean((increases - means[:, None]) ** 2) / (fold_counts - 1))
    names, order = (
        get_feature_names(plan.dataset.schema, candidate.preprocess),
        np.argsort(-means, kind="stable"),
    )
    return FeatureImportance(
        [names[index] for index in order], means[order], errors[order], selected_masks.mean(axis=1)[order]
    )


def run_importance_study(context: StudyContext, options: ImportanceSection) -> list[Chart]:
    return build_importance_charts(context, compute_feature_importance(context, options))


def build_importance_charts(context: StudyContext, table: FeatureImportance) -> list[Chart]:
    """The second chart is omitted if every fold uses every feature."""
    metric, label, positions = (
        context.plan.metric,
        context.selected_candidate.label,
        range(len(table.feature)),
    )
    clear_indices = np.flatnonzero(table.importance > 2 * np.nan_to_num(table.se))
    finding = "No feature's importance exceeds twice its standard error."
    if len(clear_indices):
        names = [table.feature[index] for index in clear_indices[:MAX_NAMED_FEATURES]]
        finding = f"The model relies most on {join_with_and(names)}."
    charts = [
        Chart(
            title=f"Permutation importance for {label}",
            x_label="feature",
            y_label=f"{'decrease' if metric.higher_is_better else 'increase'} in validation {metric.title}",
            series=[build_series("importance", positions, table.importance, table.se, "ranking")],
            ticks=table.feature,
            sentence=f"{finding} Correlated features share their importance, and it is not a causal effect.",
        )
    ]
    if table.selected.min() < 1:
        order = np.argsort(-table.selected, kind="stable")
        always_count, never_count = (int((table.selected == fraction).sum()) for fraction in (1, 0))
        chart = Chart(
            title=f"Selection frequency for {label}",
            x_label="feature",
            y_label="fraction of the folds that select the feature",
            series=[build_series("selected", positions, table.selected[order], style="ranking")],
            ticks=[table.feature[index] for index in order],
            sentence=f"Of {len(order):,} features, every fold selects {always_count:,}, some folds select "
            f"{len(order) - always_count - never_count:,}, and none selects {never_count:,}.",
        )
        charts.append(chart)
    return charts
