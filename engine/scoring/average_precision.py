"""Average precision as sums over rows, so that it can be resampled like a mean."""

import numpy as np

from hpcval.engine.rows import Array
from hpcval.engine.scoring.auc import SortedScores


def compute_average_precision_terms(
    positive_mask: Array, scores: Array, weights: Array
) -> tuple[Array, Array]:
    """Return `(numerators, denominators)`, whose sums have the ratio of the average precision.

    `scores` has shape (candidate_count, row_count). The denominators sum to 1, or to 0 if a side is empty.

    Each positive row carries the precision at its own score. Every row also carries its first-order
    influence on the precision of the positive rows that it outranks, which sums to 0.
    """
    if not (weights[positive_mask].any() and weights[~positive_mask].any()):
        return np.zeros(scores.shape), np.zeros(len(weights))
    fractions = weights * positive_mask / weights[positive_mask].sum()
    ranking = SortedScores.from_scores(scores)
    sorted_weights, is_positive = weights[ranking.order], positive_mask[ranking.order]
    sorted_fractions = fractions[ranking.order]

    def sum_from_score(values: Array) -> Array:
        return np.asarray(values.sum(axis=1, keepdims=True) - ranking.sum_below(values))

    predicted_weights = np.where(sorted_fractions > 0, sum_from_score(sorted_weights), 1)
    precisions = sum_from_score(sorted_weights * is_positive) / predicted_weights
    slopes = sorted_fractions / predicted_weights
    influences = is_positive * ranking.sum_up_to(slopes) - ranking.sum_up_to(slopes * precisions)
    return ranking.restore_order(sorted_fractions * precisions + sorted_weights * influences), fractions
