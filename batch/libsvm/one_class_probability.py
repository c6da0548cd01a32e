"""The probability that a row is normal under a one-class SVM, by Que and Lin's binning by density.

The training rows' negative decision values form five bins of equal count, and so do the others. Each of the
11 bin edges stands for a probability from 0 to 1, and the marks lie halfway between the edges.
"""

import numpy as np

from hpcval.engine.rows import Array

MARK_COUNT = 10
BINS_PER_SIDE = MARK_COUNT // 2
MIN_PROBABILITY = 0.001


def fit_density_marks(decision_values: Array) -> Array | None:
    """Return LIBSVM's prob_density_marks, or None if either sign has fewer than `BINS_PER_SIDE` values."""
    negative, positive = (
        np.sort(decision_values[mask]) for mask in (decision_values < 0, decision_values >= 0)
    )
    if min(len(negative), len(positive)) < BINS_PER_SIDE:
        return None
    steps = np.arange(BINS_PER_SIDE)
    lower_indices = steps * len(negative) // BINS_PER_SIDE
    upper_indices = (steps + 1) * len(positive) // BINS_PER_SIDE - 1
    edges = np.concatenate([negative[lower_indices], [0], positive[upper_indices]])
    return np.asarray((edges[:-1] + edges[1:]) / 2)


def compute_one_class_probabilities(decision_values: Array, density_marks: Array) -> Array:
    """Return the probabilities of normal and of outlier, shape (row_count, 2)."""
    fractions = np.searchsorted(density_marks, decision_values, side="right") / MARK_COUNT
    normal_probabilities = fractions.clip(MIN_PROBABILITY, 1 - MIN_PROBABILITY)
    return np.column_stack([normal_probabilities, 1 - normal_probabilities])
