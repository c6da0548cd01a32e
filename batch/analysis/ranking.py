"""Ranking of candidates by validation score."""

from collections.abc import Iterable

import numpy as np

from hpcval.batch.results.run_results import Results


def rank_candidates(results: Results) -> list[int]:
    """Return all candidate indices, best first. Eligible ones lead, and the selected model wins a tie."""
    losses = results.plan.metric.to_loss(results.table.validation)
    unselected_mask = np.arange(len(losses)) != results.selected_index
    return [int(index) for index in np.lexsort((unselected_mask, losses, ~results.table.eligible_mask))]


def sort_worst_first(results: Results, candidate_indices: Iterable[int]) -> list[int]:
    requested_indices = set(candidate_indices)
    return [index for index in reversed(rank_candidates(results)) if index in requested_indices]


def find_top_candidates(results: Results, count: int) -> list[int]:
    """Return the indices of the best `count` candidates, then the selected model's if it is not one."""
    indices = rank_candidates(results)[:count]
    if results.selected_index is not None and results.selected_index not in indices:
        indices.append(results.selected_index)
    return indices


def find_best_per_label(results: Results) -> list[int]:
    """Return the index of the selected model, then that of the best candidate of each other label."""
    indices = rank_candidates(results)
    if results.selected_index is not None:
        indices.insert(0, results.selected_index)
    best_by_label: dict[str, int] = {}
    for index in indices:
        best_by_label.setdefault(results.plan.candidates[index].label, index)
    return list(best_by_label.values())


def find_best_per_table(results: Results) -> list[int]:
    """Return the index of the best candidate of each [[model]] table."""
    ranks = np.argsort(rank_candidates(results)).tolist()
    return [min(indices, key=ranks.__getitem__) for indices in results.plan.candidate_indices_by_model]
