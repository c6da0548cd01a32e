"""The candidates that are close enough to the best to affect the bootstrap and the confidence set."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hpcval.engine.rows import Array
from hpcval.engine.scoring.score_table import FoldScorer, ScoreTable
from hpcval.engine.statistics.resampling_units import (
    ResamplingUnits,
    compute_jackknife_influences,
    compute_norms,
)
from hpcval.engine.statistics.student_t import compute_t_critical_value

MIN_STANDARD_ERRORS_BEHIND = 5
SCREENING_LEVEL = 1e-4
"""A candidate is excluded if it is behind the best by that many standard errors and at this level."""


@dataclass(frozen=True, eq=False)
class Contenders:
    """The arrays from `indices` on have one entry per contender."""

    scorer: FoldScorer
    table: ScoreTable
    units: ResamplingUnits
    selected_index: int
    comparable_mask: Array
    """The eligible candidates that have the selected model's folds, shape (candidate_count,)."""
    indices: Array
    """Ascending indices into `table`."""
    sums: Array
    """Shape (contender_count, bucket_count, term_count)."""
    losses: Array
    influences: Array
    """Shape (contender_count, bucket_count); see `compute_jackknife_influences`."""

    @property
    def selected_local_index(self) -> int:
        """The selected model's index among the contenders."""
        return int(np.searchsorted(self.indices, self.selected_index))

    @cached_property
    def small_fold_bias(self) -> float:
        """How far the selected model's average precision is above that of its pooled predictions.

        A fold's average precision is biased upwards by about log(n) / n for n rows. Other metrics give 0.
        """
        metric = self.table.metric
        if metric.name != "average-precision":
            return 0.0
        inputs = self.scorer.metric_input.take_candidates([self.selected_index]).take_rows(
            self.units.positions
        )
        pooled_sums = metric.compute_sums(inputs._replace(segment_starts=np.zeros(1, int)))
        return max(
            0.0, float(self.table.validation[self.selected_index] - metric.score_sums(pooled_sums)[0, 0])
        )


def find_contenders(
    scorer: FoldScorer,
    table: ScoreTable,
    selected_index: int,
    groups: Array | None,
    margin: float = 0,
    times: Array | None = None,
) -> Contenders:
    """Exclude the candidates that are clearly more than `margin` behind the best.

    `groups`, of shape (row_count,), makes groups the resampling unit. `times` orders the rows of a series.
    """
    metric, fold_mask = scorer.metric, table.evaluation_mask[selected_index]
    units = ResamplingUnits.from_splits(scorer.predictions.splits, groups, fold_mask, times)
    comparable_mask = table.eligible_mask & (table.evaluation_mask == fold_mask).all(axis=1)
    comparable_indices = np.flatnonzero(comparable_mask)
    best_index = int(np.where(comparable_mask, metric.to_loss(table.validation), np.inf).argmin())
    best_sums = units.compute_sums(scorer, [best_index])
    best_loss, best_influences = compute_jackknife_influences(metric, best_sums)
    max_t = max(MIN_STANDARD_ERRORS_BEHIND, compute_t_critical_value(SCREENING_LEVEL, units.bucket_count - 1))

    # Pages that are never written take no memory.
    capacity, count = len(comparable_indices), 0
    indices, losses = np.empty(capacity, int), np.empty(capacity)
    sums = np.empty((capacity, best_sums.shape[2], units.bucket_count)).swapaxes(1, 2)
    influences = np.empty((capacity, units.bucket_count))
    for batch in units.batch_candidates(comparable_indices):
        batch_sums = units.compute_sums(scorer, batch)
        batch_losses, batch_influences = compute_jackknife_influences(metric, batch_sums)
        with np.errstate(over="ignore", invalid="ignore"):
            max_losses = best_loss + margin + max_t * compute_norms(batch_influences - best_influences)
        mask = (batch_losses <= max_losses) & np.isfinite(max_losses) | (units.bucket_count < 2)
        mask |= (batch == best_index) | (batch == selected_index)
        target = slice(count, count + int(mask.sum()))
        indices[target], losses[target] = batch[mask], batch_losses[mask]
        sums[target], influences[target] = batch_sums[mask], batch_influences[mask]
        count = target.stop
    arrays = (array[:count] for array in (indices, sums, losses, influences))
    return Contenders(scorer, table, units, selected_index, comparable_mask, *arrays)
