"""Paired tests of two methods on one dataset: on one test set, and over several draws of it."""

import math

import numpy as np

from hpcval.engine.rows import Array
from hpcval.engine.statistics.student_t import compute_t_p_values


def compute_mcnemar_p_value(first_only_count: int, second_only_count: int) -> float:
    """Return McNemar's exact p-value, from the numbers of rows that only one model classifies correctly."""
    from scipy.special import bdtr

    discordant_count = first_only_count + second_only_count
    if not discordant_count:
        return 1.0
    return min(1.0, 2 * float(bdtr(min(first_only_count, second_only_count), discordant_count, 0.5)))


def compute_clustered_mcnemar_p_value(cluster_differences: Array) -> float:
    """Return the p-value of McNemar's test for clustered rows (Obuchowski 1998).

    `cluster_differences`, shape (cluster_count,), is the first model's number of correct rows in each
    cluster minus the second's.
    """
    square_sum = float(cluster_differences @ cluster_differences)
    if not square_sum:
        return 1.0
    chi_square = (1 - 1 / len(cluster_differences)) * float(cluster_differences.sum()) ** 2 / square_sum
    return math.erfc(math.sqrt(chi_square / 2))


def compute_t_p_value(difference: float, standard_error: float, degrees_of_freedom: int) -> float:
    """Return the two-sided p-value; NaN if a nonzero `difference` has no standard error."""
    if difference == 0:
        return 1.0
    if not standard_error > 0 or degrees_of_freedom < 1:
        return math.nan
    return float(compute_t_p_values(np.array([difference / standard_error]), degrees_of_freedom)[0])


def compute_resampled_standard_error(differences: Array, test_errors: Array, size_ratio: float) -> float:
    """Return the standard error of the mean of `differences`, one for each of two or more draws.

    `test_errors` are the standard errors of the differences within their test sets, and `size_ratio` is
    test rows / training rows. Draws share rows, so part of the variance does not shrink with their number:

    - With `size_ratio` <= 1, it is `size_ratio` times the variance between draws (Nadeau and Bengio 2003).
    - With a larger ratio that term grows without bound, although the variance between draws then comes from
      training sets that hardly overlap. Their overlap adds 1 / `size_ratio` times that variance, and the
      test rows, which most draws share, add their sampling variance.

    Neither can be less than the sampling variance of a test set of all rows.
    """
    draw_variance = float(np.var(differences, ddof=1))
    row_variance = float(np.mean(np.square(test_errors))) * size_ratio / (1 + size_ratio)
    if size_ratio <= 1:
        shared_variance = max(draw_variance * size_ratio, row_variance)
    else:
        shared_variance = draw_variance / size_ratio + row_variance
    return math.sqrt(draw_variance / len(differences) + shared_variance)


def adjust_holm(p_values: Array) -> Array:
    """Return Holm's step-down adjustment of `p_values`, shape (test_count,). NaN is not counted as a test."""
    test_count = int(np.isfinite(p_values).sum())
    order = np.argsort(p_values)[:test_count]
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(test_count, 0, -1)).clip(max=1)
    return adjusted
