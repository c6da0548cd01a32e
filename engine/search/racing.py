"""Racing: after each stage of folds, drop the candidates that are significantly worse than the best."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hpcval.engine.rows import Array, Task
from hpcval.engine.search.fold_score_race import find_inferior_by_fold_scores
from hpcval.engine.search.space import SearchPoint, SearchSpace
from hpcval.engine.search.strategy import SearchHistory, SearchState, SearchStrategy
from hpcval.engine.statistics.resampling_units import (
    ResamplingUnits,
    compute_jackknife_influences,
    compute_norms,
)
from hpcval.engine.statistics.student_t import compute_t_critical_value

FIRST_STAGE_FOLD_COUNT = 3


@dataclass(frozen=True)
class Race:
    """The rule by which candidates are dropped. By default it keeps what the one-se rule may select."""

    first_fold_count: int = FIRST_STAGE_FOLD_COUNT
    significance_level: float = 0.01
    """One-sided."""
    margin: float = 1.5
    """How far behind the best a dropped candidate must be, in standard errors of the best's final score."""
    max_won_fraction: float = 0.25
    """A candidate that beats the best on more of the folds stays: a test over rows cannot see that a fit
    varies with the training rows or with the period."""
    tests_final_score: bool = False
    """Whether the test is about the score on all folds, of which part is known, or the score on new data."""

    def replay(
        self, history: SearchHistory, candidate_indices: Array, finished_indices: Sequence[int] = ()
    ) -> tuple[Array, int]:
        """Replay the finished stages of a race of `candidate_indices`, which ascend.

        They also compete with `finished_indices`, which have all folds. Return for each the fold count after
        which it was dropped, or 0, and the fold count that the others need now.
        """
        done_mask = history.predictions.done_mask[candidate_indices]
        dropped_after, fold_count = np.zeros(len(candidate_indices), int), self.first_fold_count
        find_inferior = (
            find_inferior_by_fold_scores if history.races_fold_scores else self._find_inferior_candidates
        )
        while fold_count < done_mask.shape[1] and done_mask[dropped_after == 0, :fold_count].all():
            active_indices = candidate_indices[dropped_after == 0]
            rival_indices = np.union1d(active_indices, np.array(finished_indices, int))
            inferior_indices = find_inferior(history, rival_indices, fold_count)
            dropped_after[np.isin(candidate_indices, inferior_indices)] = fold_count
            fold_count += max(1, fold_count // 3)
        return dropped_after, fold_count

    def _find_inferior_candidates(self, history: SearchHistory, indices: Array, fold_count: int) -> Array:
        """Return those of `indices` that did not converge, or are behind the best by more than the margin.

        The test is a paired t-test with the jackknife standard error over the validation rows, or groups.
        """
        losses = history.compute_losses(indices, fold_count)
        if not np.isfinite(losses).any():
            return indices[:0]
        scorer, splits, best_index = history.scorer, history.predictions.splits, indices[losses.argmin()]
        converged_mask = history.predictions.converged[indices, :fold_count].all(axis=1)
        inferior_indices = [indices[~converged_mask]]
        units = ResamplingUnits.from_splits(splits, history.rows.groups, np.arange(len(splits)) < fold_count)
        if units.bucket_count < FIRST_STAGE_FOLD_COUNT:
            return inferior_indices[0]

        def compute_influences(batch: Array | list[int]) -> Array:
            return compute_jackknife_influences(scorer.metric, units.compute_sums(scorer, batch))[1]

        def compute_fold_losses(batch: Array | list[int]) -> Array:
            return scorer.metric.to_loss(scorer.metric.score_sums(scorer.validation_sums[batch, :fold_count]))

        best_influences = compute_influences([best_index])
        row_fraction = units.row_count / len(np.unique(splits.prediction_indices[splits.validation_mask]))
        margin = self.margin * compute_norms(best_influences) * math.sqrt(row_fraction)
        critical_value = compute_t_critical_value(2 * self.significance_level, units.bucket_count - 1)
        if self.tests_final_score:
            critical_value *= math.sqrt(1 - fold_count / len(splits))
        for batch in units.batch_candidates(indices[converged_mask]):
            with np.errstate(over="ignore", invalid="ignore"):
                standard_errors = compute_norms(compute_influences(batch) - best_influences)
            excess_losses = losses[np.searchsorted(indices, batch)] - losses.min() - margin
            won_fractions = (compute_fold_losses(batch) < compute_fold_losses([best_index])).mean(axis=1)
            is_behind = np.isfinite(excess_losses) & (excess_losses > critical_value * standard_errors)
            inferior_indices.append(batch[is_behind & (won_fractions <= self.max_won_fraction)])
        return np.concatenate(inferior_indices)


@dataclass(frozen=True)
class RacingSearch(SearchStrategy):
    is_adaptive = True

    base: SearchStrategy
    """The strategy that proposes the candidates."""

    def count_points(self, space: SearchSpace) -> int:
        return self.base.count_points(space)

    def propose_initial_points(self, space: SearchSpace, task: Task, seed: int) -> list[SearchPoint]:
        return self.base.propose_initial_points(space, task, seed)

    def replay(self, history: SearchHistory) -> SearchState:
        candidate_count, fold_count = history.predictions.done_mask.shape
        dropped_after, current_count = Race().replay(history, np.arange(candidate_count))
        requested_counts = np.where(dropped_after, dropped_after, current_count)
        return SearchState(np.arange(fold_count) < requested_counts[:, None], dropped_after)
