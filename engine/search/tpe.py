"""Tree-structured Parzen estimator search, in rounds of fixed size, with racing inside each round."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from hpcval.engine.rows import Array, Task
from hpcval.engine.search.optuna_sampler import suggest_points
from hpcval.engine.search.racing import Race
from hpcval.engine.search.random_search import RandomSearch
from hpcval.engine.search.space import SearchPoint, SearchSpace
from hpcval.engine.search.strategy import SearchHistory, SearchState, SearchStrategy
from hpcval.engine.search.trial import Trial

MIN_RANDOM_POINT_COUNT = 10
"""The first round is a random sample of at least this size."""
FIRST_STAGE_FOLD_FRACTION = 0.2
PRUNING_RACE = Race(significance_level=0.1, margin=0, max_won_fraction=0.5, tests_final_score=True)
"""After the first round, a candidate matters only if it can become the best, so it is dropped sooner."""


@dataclass(frozen=True)
class TpeSearch(SearchStrategy):
    """Each search space is searched and raced on its own."""

    is_adaptive = True
    adds_candidates = True

    point_count: int
    """Per search space."""
    round_size: int
    is_racing: bool

    @property
    def first_round_size(self) -> int:
        return min(self.point_count, max(MIN_RANDOM_POINT_COUNT, self.round_size))

    def count_points(self, space: SearchSpace) -> int:
        return RandomSearch(self.point_count).count_points(_merge_all_paths(space))

    def propose_initial_points(self, space: SearchSpace, task: Task, seed: int) -> list[SearchPoint]:
        space, search = _merge_all_paths(space), RandomSearch(self.point_count)
        if not search.is_exhaustive(space):
            search = RandomSearch(self.first_round_size)
        return search.propose_initial_points(space, task, seed)

    def propose_next_points(self, space: SearchSpace, history: SearchHistory, seed: int) -> list[SearchPoint]:
        space = _merge_all_paths(space)
        trials = [trial for trial in history.trials if trial.model_index == space.model_index]
        count = min(self.round_size, self.point_count - len(trials))
        if count <= 0 or RandomSearch(self.point_count).is_exhaustive(space):
            return []
        losses = _estimate_trial_losses(history, trials)
        observations = [(trial.point, loss) for trial, loss in zip(trials, losses, strict=True)]
        round_seed = int(np.random.SeedSequence([seed, len(trials)]).generate_state(1)[0])
        return suggest_points(space, history.rows.task, observations, count, round_seed)

    def count_future_points(self, trials: Sequence[Trial]) -> int:
        """A first round of another size has enumerated its space."""
        is_sampled = sum(trial.round_index == 0 for trial in trials) == self.first_round_size
        return self.point_count - len(trials) if is_sampled else 0

    def replay(self, history: SearchHistory) -> SearchState:
        splits = history.predictions.splits
        if not self.is_racing or splits.is_leave_one_out:
            return super().replay(history)
        candidate_count, fold_count = history.predictions.done_mask.shape
        requested_counts, active_mask = np.zeros(candidate_count, int), np.zeros(candidate_count, bool)
        for model_index in {trial.model_index for trial in history.trials}:
            trials = [trial for trial in history.trials if trial.model_index == model_index]
            fold_counts = _get_final_fold_counts(history, trials)
            open_trials = [trial for trial in trials if trial.dropped_after is None]
            open_indices = np.array(
                [index for trial in open_trials for index in trial.candidate_indices], int
            )
            if (new_indices := np.unique(open_indices[fold_counts[open_indices] == 0])).size:
                first_count = math.ceil(FIRST_STAGE_FOLD_FRACTION * fold_count)
                race = replace(
                    PRUNING_RACE if trials[-1].round_index else Race(), first_fold_count=first_count
                )
                best_indices = _find_best_candidate(history, fold_counts)
                dropped_after, current_count = race.replay(history, new_indices, best_indices)
                fold_counts[new_indices] = np.where(dropped_after, dropped_after, current_count)
                active_mask[new_indices[dropped_after == 0]] = True
            requested_counts = np.maximum(requested_counts, fold_counts)
        return SearchState(
            np.arange(fold_count) < requested_counts[:, None],
            np.where(active_mask | (requested_counts >= fold_count), 0, requested_counts),
        )


def _merge_all_paths(space: SearchSpace) -> SearchSpace:
    return space.merge_paths(space.model.specified_values)


def _get_final_fold_counts(history: SearchHistory, trials: Sequence[Trial]) -> Array:
    """Return the fold count of each candidate of the finished `trials`, and 0 for all other candidates."""
    candidate_count, fold_count = history.predictions.done_mask.shape
    fold_counts = np.zeros(candidate_count, int)
    for trial in trials:
        if trial.dropped_after is not None:
            fold_counts[list(trial.candidate_indices)] = [
                count or fold_count for count in trial.dropped_after
            ]
    return fold_counts


def _find_best_candidate(history: SearchHistory, fold_counts: Array) -> list[int]:
    """Return the index of the best converged candidate that has all folds, or [] if there is none."""
    fold_count = len(history.predictions.splits)
    indices = np.flatnonzero(fold_counts == fold_count)
    losses = history.compute_losses(indices, fold_count)
    return [int(indices[losses.argmin()])] if np.isfinite(losses).any() else []


def _estimate_trial_losses(history: SearchHistory, trials: Sequence[Trial]) -> list[float]:
    """Return how far each trial's best candidate is behind the overall best, on the folds that it has."""
    fold_counts = _get_final_fold_counts(history, trials)
    excess_losses = np.full(len(fold_counts), np.inf)
    if best_indices := _find_best_candidate(history, fold_counts):
        for fold_count in np.unique(fold_counts[fold_counts > 0]).tolist():
            indices = np.flatnonzero(fold_counts == fold_count)
            losses = history.compute_losses(np.append(indices, best_indices), fold_count)
            if np.isfinite(losses[-1]):
                excess_losses[indices] = np.maximum(losses[:-1] - losses[-1], 0)
    return [float(excess_losses[list(trial.candidate_indices)].min()) for trial in trials]
