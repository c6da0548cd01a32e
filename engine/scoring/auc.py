"""The one-vs-rest AUC as sums over rows, so that it can be resampled like a mean."""

from typing import NamedTuple

import numpy as np

from hpcval.engine.rows import Array


class SortedScores(NamedTuple):
    """Each candidate's rows by ascending score. Arrays have shape (candidate_count, row_count)."""

    order: Array
    is_tie_start: Array
    undefined_mask: Array
    """The candidates with a NaN score, shape (candidate_count,)."""

    @classmethod
    def from_scores(cls, scores: Array) -> SortedScores:
        order = np.argsort(scores, axis=1)
        sorted_scores = np.take_along_axis(scores, order, axis=1)
        is_tie_start = np.ones(scores.shape, bool)
        is_tie_start[:, 1:] = sorted_scores[:, 1:] != sorted_scores[:, :-1]
        return cls(order, is_tie_start, np.isnan(sorted_scores[:, -1]))

    def sum_below(self, values: Array) -> Array:
        """Return for each sorted row the sum of the non-negative `values` of the rows that score lower."""
        return np.maximum.accumulate(np.where(self.is_tie_start, values.cumsum(axis=1) - values, 0), axis=1)

    def sum_up_to(self, values: Array) -> Array:
        """Like `sum_below`, including the rows with the same score."""
        tie_end_sums = np.where(np.roll(self.is_tie_start, -1, axis=1), values.cumsum(axis=1), np.inf)
        return np.minimum.accumulate(tie_end_sums[:, ::-1], axis=1)[:, ::-1]

    def restore_order(self, sorted_values: Array) -> Array:
        values = np.empty(self.order.shape)
        np.put_along_axis(values, self.order, sorted_values, axis=1)
        values[self.undefined_mask] = np.nan
        return values


def compute_auc_terms(y_true: Array, scores: Array, weights: Array) -> tuple[Array, Array]:
    """Return `(numerators, denominators)`, whose sums have the ratio of the macro-averaged AUC.

    `scores` has shape (candidate_count, row_count, class_count). The denominators sum to 1, or to 0 if
    `y_true` has a single class.

    The AUC is the mean placement of the minority rows among the majority rows (DeLong et al. 1988). Each
    minority row carries its own placement, so a resample recomputes that mean from the rows that it draws,
    even if a fold has a single one. Each majority row carries its first-order influence, which sums to 0.
    """
    numerators, denominators = np.zeros(scores.shape[:2]), np.zeros(len(y_true))
    present_classes = np.unique(y_true[weights > 0])
    if len(present_classes) < 2:
        return numerators, denominators
    for class_index in present_classes:
        positive_mask = y_true == class_index
        side_weights = np.where(positive_mask, weights[positive_mask].sum(), weights[~positive_mask].sum())
        fractions = weights / side_weights
        placements = _compute_placements(scores[:, :, class_index], positive_mask, fractions)
        minority_mask = positive_mask if 2 * positive_mask.sum() <= len(y_true) else ~positive_mask
        auc = (placements * (fractions * minority_mask)).sum(axis=1, keepdims=True)
        numerators += fractions * (placements - auc * ~minority_mask)
        denominators += fractions * minority_mask
    return numerators / len(present_classes), denominators / len(present_classes)


def _compute_placements(scores: Array, positive_mask: Array, fractions: Array) -> Array:
    """Return for each row the fraction of the other side that it is ranked correctly against."""
    ranking = SortedScores.from_scores(scores)

    def sum_lower_fractions(side_mask: Array) -> Array:
        """Return the sum of the `fractions` of `side_mask` that score lower. A tie counts half."""
        side_fractions = (fractions * side_mask)[ranking.order]
        up_to = ranking.sum_up_to(side_fractions)
        midpoints: Array = (ranking.sum_below(side_fractions) + up_to) / (2 * up_to[:, -1:])
        return midpoints

    below_positives, below_negatives = sum_lower_fractions(~positive_mask), sum_lower_fractions(positive_mask)
    return ranking.restore_order(np.where(positive_mask[ranking.order], below_positives, 1 - below_negatives))
