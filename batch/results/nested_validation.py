"""Nested cross-validation: the score of the whole selection procedure."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hpcval.batch.experiment.candidate import Candidate
from hpcval.batch.experiment.plan import Plan
from hpcval.batch.results.resampling import assign_validation_units, get_series_times
from hpcval.engine.scoring.out_of_fold import OutOfFoldPredictions
from hpcval.engine.scoring.score_table import FoldScorer, ScoreTable, SelectionRule
from hpcval.engine.statistics.bias_correction import compute_validation_interval
from hpcval.engine.statistics.contenders import find_contenders
from hpcval.engine.statistics.intervals import Interval


class NestedEstimate(NamedTuple):
    score: float
    standard_error: float
    selected_indices: list[int | None]
    """For each outer fold, the candidate that its inner folds selected; None if the plan's own search has not
    proposed it."""
    low: float
    high: float
    """NaN, like `low`, if there are too few independent units."""


class OuterFold(NamedTuple):
    """The candidates that an outer fold selects from."""

    candidates: Sequence[Candidate]
    inner_table: ScoreTable
    predictions: OutOfFoldPredictions
    fold_index: int
    """The index of the outer fold in `predictions`."""

    def select_candidate(self, rule: SelectionRule, model_index: int | None) -> int | None:
        allowed_mask = [model_index in (None, *candidate.model_indices) for candidate in self.candidates]
        table = replace(self.inner_table, converged=self.inner_table.converged & allowed_mask)
        return table.select_candidate(rule, lambda index: self.candidates[index].complexity)


def build_outer_folds(
    plan: Plan, predictions: OutOfFoldPredictions, inner_predictions: OutOfFoldPredictions
) -> list[OuterFold]:
    """Return outer folds that all select from the plan's candidates."""
    scoring = FoldScorer(plan.metric, inner_predictions, plan.scored_rows)
    outer_indices = inner_predictions.splits.repeat_indices
    tables = (
        scoring.build_table(np.flatnonzero(outer_indices == index)) for index in range(len(plan.splits))
    )
    return [OuterFold(plan.candidates, table, predictions, index) for index, table in enumerate(tables)]


def compute_nested_estimate(
    plan: Plan, outer_folds: Sequence[OuterFold], model_index: int | None = None
) -> NestedEstimate | None:
    """Score on each outer fold the candidate that its inner folds select, from one [[model]] or from all.

    Return None if a fold has no such score.
    """
    rows, index_by_key = plan.scored_rows, {item.key: index for index, item in enumerate(plan.candidates)}
    selected_predictions = OutOfFoldPredictions.allocate(
        plan.splits, 1, len(rows.classes), plan.spec.with_scores
    )
    selected_indices = []
    for outer_index, fold in enumerate(outer_folds):
        selected_index = fold.select_candidate(plan.rule, model_index)
        if selected_index is None or (selected_index, fold.fold_index) in fold.predictions.failures:
            return None
        selected_predictions.put(
            [0], [outer_index], fold.predictions.take([selected_index], [fold.fold_index])
        )
        selected_indices.append(index_by_key.get(fold.candidates[selected_index].key))
    scoring = FoldScorer(plan.metric, selected_predictions, rows)
    table, interval = scoring.build_table(), Interval()
    if table.eligible_mask[0]:
        unit_indices = assign_validation_units(plan, scoring, 0)
        contenders = find_contenders(scoring, table, 0, unit_indices, times=get_series_times(plan))
        interval = compute_validation_interval(contenders)
    return NestedEstimate(float(table.validation[0]), float(table.se[0]), selected_indices, *interval)
