"""Comparison of several methods over several datasets by their ranks (Demsar 2006)."""

import math
from typing import NamedTuple

import numpy as np

from hpcval.engine.rows import Array
from hpcval.engine.scoring.score_table import TIE_TOLERANCE
from hpcval.engine.statistics.paired_tests import SIGNIFICANCE_LEVEL


class RankComparison(NamedTuple):
    ranks: Array
    """Shape (dataset_count, method_count). The best is 1, and tied methods share the mean of their ranks."""
    chi_square: float
    """Friedman's statistic, corrected for ties."""
    p_value: float
    f_statistic: float
    """Iman and Davenport's statistic, without a correction for ties; infinite if all datasets agree."""
    f_p_value: float
    critical_difference: float
    """The smallest difference of average ranks that Nemenyi's test calls significant."""

    @property
    def average_ranks(self) -> Array:
        return np.asarray(self.ranks.mean(axis=0))

    @property
    def is_significant(self) -> bool:
        return self.p_value < SIGNIFICANCE_LEVEL

    def find_cliques(self) -> list[list[int]]:
        """Return the maximal sets of two or more methods, best first, that do not differ significantly."""
        order = np.argsort(self.average_ranks, kind="stable")
        sorted_ranks = self.average_ranks[order]
        span = self.critical_difference if self.is_significant else math.inf
        ends = np.searchsorted(sorted_ranks, sorted_ranks + span).tolist()
        return [
            order[start:end].tolist()
            for start, end in enumerate(ends)
            if end - start > 1 and (start == 0 or end > ends[start - 1])
        ]


def compare_ranks(losses: Array) -> RankComparison:
    """Rank `losses`, shape (dataset_count, method_count), both at least 2. NaN ranks last."""
    from scipy import stats

    dataset_count, method_count = losses.shape
    filled = np.where(np.isnan(losses), np.inf, losses)
    first, second = filled[:, :, None], filled[:, None, :]
    tie_mask = np.isclose(first, second, rtol=TIE_TOLERANCE, atol=0)
    ranks = ((second < first) & ~tie_mask).sum(axis=2) + (tie_mask.sum(axis=2) + 1) / 2

    deviations, method_degrees = ranks - (method_count + 1) / 2, method_count - 1
    between_squares = dataset_count * float(np.square(deviations.mean(axis=0)).sum())
    total_squares = float(np.square(deviations).sum())
    chi_square = dataset_count * method_degrees * between_squares / total_squares if total_squares else 0.0
    residual_squares = dataset_count * method_count * (method_count**2 - 1) / 12 - between_squares
    f_statistic = (dataset_count - 1) * between_squares / residual_squares if residual_squares else math.inf
    range_quantile = stats.studentized_range.ppf(1 - SIGNIFICANCE_LEVEL, method_count, np.inf)
    return RankComparison(
        ranks,
        chi_square,
        float(stats.chi2.sf(chi_square, method_degrees)),
        f_statistic,
        float(stats.f.sf(f_statistic, method_degrees, method_degrees * (dataset_count - 1))),
        float(range_quantile * math.sqrt(method_count * (method_count + 1) / (12 * dataset_count))),
    )
