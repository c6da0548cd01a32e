"""Comparison of the selected models of several runs on the same data."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hpcval.batch.analysis.selection import SelectionSummary, summarize_selection
from hpcval.batch.experiment.plan import Plan
from hpcval.batch.results.resampling import assign_validation_units
from hpcval.batch.results.run_results import Results
from hpcval.engine.errors import InputError
from hpcval.engine.scoring.out_of_fold import OutOfFoldPredictions
from hpcval.engine.scoring.score_table import FoldScorer
from hpcval.engine.scoring.user_metric import is_user_metric
from hpcval.engine.statistics.contenders import find_contenders
from hpcval.engine.statistics.paired_tests import ConfidenceSet, compute_confidence_set


@dataclass(frozen=True, eq=False)
class RunComparison:
    summaries: Sequence[SelectionSummary]
    best_run_index: int
    """The run whose selected model has the best validation score."""
    paired_result: ConfidenceSet | None
    """The confidence set of the runs' selected models; None if the runs' splits differ."""

    @property
    def run_names(self) -> list[str]:
        """The runs' names, or their paths if the names are not unique."""
        runs = [summary.results.plan.run for summary in self.summaries]
        has_unique_names = len({run.name for run in runs}) == len(runs)
        return [run.name if has_unique_names else str(run.path) for run in runs]

    @property
    def paired_test_name(self) -> str | None:
        if self.paired_result is None:
            return None
        return self.summaries[0].paired_test_name


def compare_selected_models(runs: Sequence[Results]) -> RunComparison:
    """Compare complete runs. Their features may differ; their rows, targets and metric must be equal."""
    if len(runs) < 2:
        raise InputError(f"a comparison requires at least two runs; got {len(runs)}. Name another run file")
    reference_plan, summaries = runs[0].plan, []
    for results in runs:
        _check_comparable(reference_plan, results.plan)
        # `selected_candidate` raises InputError if the run is incomplete or has no eligible candidate.
        summary = results.selected_candidate and summarize_selection(results)
        assert summary
        summaries.append(summary)
    metric = reference_plan.metric
    losses = [metric.to_loss(results.table.validation[results.selected_index]) for results in runs]
    best_run_index = int(np.argmin(losses))
    if not all(_has_same_splits(reference_plan, results.plan) for results in runs):
        return RunComparison(summaries, best_run_index, None)

    rows, splits = reference_plan.scored_rows, reference_plan.splits
    fold_indices = list(range(len(splits)))
    predictions = OutOfFoldPredictions.allocate(
        splits, len(runs), len(rows.classes), reference_plan.spec.with_scores
    )
    for run_index, summary in enumerate(summaries):
        run_predictions = summary.results.predictions.take([summary.selected_index], fold_indices)
        predictions.put([run_index], fold_indices, run_predictions)
    scoring = FoldScorer(metric, predictions, rows)
    unit_indices = assign_validation_units(reference_plan, scoring, best_run_index)
    contenders = find_contenders(scoring, scoring.build_table(), best_run_index, unit_indices)
    return RunComparison(summaries, best_run_index, compute_confidence_set(contenders))


def _check_comparable(reference_plan: Plan, plan: Plan) -> None:
    expected, actual = reference_plan.dataset, plan.dataset
    has_same_rows = np.array_equal(expected.source_indices, actual.source_indices)
    if not (has_same_rows and np.array_equal(expected.rows.y, actual.rows.y)):
        raise InputError(
            f"{plan.run.path}: its rows or targets ({len(actual.rows):,} rows) differ from those of "
            f"{reference_plan.run.path} ({len(expected.rows):,} rows); use the same [data] section in both"
        )
    if reference_plan.metric.name != plan.metric.name:
        raise InputError(
            f"{plan.run.path}: select.metric is {plan.metric.name!r}, but {reference_plan.metric.name!r} in "
            f"{reference_plan.run.path}; set one metric for both with --metric"
        )
    if is_user_metric(plan.metric.name) and plan.user_scores and reference_plan.user_scores:
        if plan.user_scores.source_digest != reference_plan.user_scores.source_digest:
            raise InputError(
                f"{plan.run.path}: the source of {plan.metric.name!r} differs from that of "
                f"{reference_plan.run.path}; use one module for both, or a built-in metric with --metric"
            )
        reference_plan.user_scores.add_scores(plan.user_scores)


def _has_same_splits(reference_plan: Plan, plan: Plan) -> bool:
    expected, actual = reference_plan.splits.to_arrays(), plan.splits.to_arrays()
    return np.array_equal(reference_plan.non_test_indices, plan.non_test_indices) and all(
        np.array_equal(expected[name], actual[name]) for name in expected
    )
