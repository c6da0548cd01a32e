"""The interface of a search: which candidates exist, and which of their folds are evaluated."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from hpcval.engine.rows import Array, Rows, Task
from hpcval.engine.scoring.metric import Metric
from hpcval.engine.scoring.out_of_fold import OutOfFoldPredictions
from hpcval.engine.scoring.score_table import FoldScorer
from hpcval.engine.search.space import SearchPoint, SearchSpace
from hpcval.engine.search.trial import Trial


@dataclass(frozen=True, eq=False)
class SearchHistory:
    """Everything that a strategy may base a decision on."""

    metric: Metric
    rows: Rows
    points: Sequence[SearchPoint]
    """The hyperparameters of each candidate so far, with defaults filled in."""
    predictions: OutOfFoldPredictions
    """The stored predictions of those candidates. Other runs may have added evaluations to them."""
    trials: Sequence[Trial] = ()
    """In order of proposal. Empty unless the strategy `adds_candidates`."""
    races_fold_scores: bool = False
    """Whether a race follows the rule of version 0.1.0."""

    @cached_property
    def scorer(self) -> FoldScorer:
        return FoldScorer(self.metric, self.predictions, self.rows)

    def compute_losses(self, candidate_indices: Array, fold_count: int) -> Array:
        """Return the losses on the first `fold_count` folds; infinite if undefined or not converged."""
        sums = self.scorer.validation_sums[candidate_indices, :fold_count]
        losses = self.metric.to_loss(self.scorer.compute_pooled_scores(sums, slice(fold_count)))
        converged_mask = self.predictions.converged[candidate_indices, :fold_count].all(axis=1)
        return np.where(converged_mask & ~np.isnan(losses), losses, np.inf)

    def replace_trials(self, trials: Sequence[Trial]) -> SearchHistory:
        """Return a copy that shares `scorer`."""
        history = replace(self, trials=trials)
        vars(history)["scorer"] = self.scorer
        return history


@dataclass(frozen=True, eq=False)
class SearchState:
    requested_mask: Array
    """Shape (candidate_count, fold_count): the evaluations of finished rounds and of the current round."""
    dropped_after: Array
    """Shape (candidate_count,): the fold count after which a candidate was dropped, or 0."""


class SearchStrategy(ABC):
    """A stateless search. Every method is a pure function of its arguments.

    The runner calls `replay`, computes the requested evaluations that are missing, and repeats until none
    is. It then appends the candidates from `propose_next_points` and starts over, until there is no new one.
    An interrupted search therefore resumes from the stored predictions alone.
    """

    is_adaptive: ClassVar[bool] = False
    """Whether later evaluations depend on earlier scores. Such a search cannot be split into shards."""
    adds_candidates: ClassVar[bool] = False
    """Whether `propose_next_points` can return any."""

    @abstractmethod
    def count_points(self, space: SearchSpace) -> int:
        """Return an upper bound on the number of points that the search takes from `space`."""

    @abstractmethod
    def propose_initial_points(self, space: SearchSpace, task: Task, seed: int) -> list[SearchPoint]:
        """Return the points of `space` that are evaluated before any score is known."""

    def propose_next_points(self, space: SearchSpace, history: SearchHistory, seed: int) -> list[SearchPoint]:
        """Return further points of `space`, once every requested evaluation in `history` is done."""
        return []

    def count_future_points(self, trials: Sequence[Trial]) -> int:
        """Return an upper bound on the points that follow the `trials` of one search space."""
        return 0

    def replay(self, history: SearchHistory) -> SearchState:
        """Return the evaluations that the search has requested so far; by default, all of them."""
        done_mask = history.predictions.done_mask
        return SearchState(np.ones_like(done_mask), np.zeros(len(done_mask), int))
