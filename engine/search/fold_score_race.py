"""The racing rule of version 0.1.0. The tables of the plans that it pinned depend on it."""

import numpy as np

from hpcval.engine.rows import Array
from hpcval.engine.search.strategy import SearchHistory

MIN_FOLD_COUNT = 3
SIGNIFICANCE_LEVEL = 0.01


def find_inferior_by_fold_scores(history: SearchHistory, indices: Array, fold_count: int) -> Array:
    """Return those of `indices` that did not converge, or are behind the best by over its standard error.

    The test is a one-sided paired t-test on the scores of the first `fold_count` folds.
    """
    from scipy.special import stdtrit

    evaluation_mask = np.zeros_like(history.predictions.done_mask)
    evaluation_mask[indices] = True
    table = history.scorer.build_table(slice(fold_count), evaluation_mask)
    if (best_index := table.select_candidate("best", int)) is None:
        return indices[:0]
    losses = table.metric.to_loss(table.fold_scores)
    differences = (losses - losses[best_index])[:, ~np.isnan(losses[best_index])]
    if (scored_count := differences.shape[1]) < MIN_FOLD_COUNT:
        return np.flatnonzero(~table.converged)
    # A few folds can agree by chance, so the median deviation of the better half is a lower bound.
    deviations, mean_differences = differences.std(axis=1, ddof=1), differences.mean(axis=1)
    ranking = np.argsort(np.nan_to_num(mean_differences, nan=np.inf))
    better_half = ranking[: max(2, table.eligible_mask.sum() // 2)]
    deviations = np.maximum(deviations, np.nanmedian(deviations[better_half]))
    critical_value = stdtrit(scored_count - 1, 1 - SIGNIFICANCE_LEVEL)
    margins = table.se[best_index] + critical_value * deviations / np.sqrt(scored_count)
    return np.flatnonzero((mean_differences > margins) | ~table.converged)
