"""Paired tests over resampling units: the model confidence set, and the test against the constant model.

Both allow for the number of candidates through the null distribution of a maximum of t statistics, which a
multiplier bootstrap of the units' influences gives.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from hpcval.engine.rows import Array
from hpcval.engine.scoring.score_table import TIE_TOLERANCE, FoldScorer
from hpcval.engine.statistics.contenders import Contenders
from hpcval.engine.statistics.resampling_units import (
    RESAMPLE_COUNT,
    compute_jackknife_influences,
    compute_norms,
)
from hpcval.engine.statistics.student_t import compute_t_critical_value

SIGNIFICANCE_LEVEL = 0.05
MAX_REPRESENTATIVES = 100
"""The null distributions use at most this many contenders, which bounds the cost of a fine grid."""
MAX_STANDARD_ERROR_RATIO = 5
"""A contender is unstable if its standard error exceeds the best contender's by more than this factor."""
AUC_ERROR_INFLATION = 1.3
"""On noise, folds that train on each other's rows agree by chance, which up to doubles the variance of the
AUC. With other metrics, the cost of fitting noise offsets that."""


class ConfidenceSet(NamedTuple):
    p_values: Array
    """The highest level at which each candidate is in the set, shape (candidate_count,); NaN if it is
    ineligible or was scored on other folds."""
    nonsignificant_indices: list[int]
    """The members at `SIGNIFICANCE_LEVEL`, the selected model, and all that score as well as a stable one."""


class BaselineComparison(NamedTuple):
    p_value: float
    gain_margin: float
    """How far the true gain over the baseline may exceed its estimate, at `SIGNIFICANCE_LEVEL`."""


def compute_confidence_set(contenders: Contenders) -> ConfidenceSet:
    """Return the model confidence set of Hansen, Lunde and Nason (2011), with the range statistic."""
    table = contenders.table
    p_values = np.where(contenders.comparable_mask, 0.0, np.nan)
    p_values[contenders.indices] = (
        _compute_elimination_p_values(contenders) if contenders.units.bucket_count > 1 else 1
    )
    # A candidate inherits the p-value of any that scores no better, so the set has no gaps in the ranking.
    inheritable_p_values = p_values.copy()
    inheritable_p_values[_find_unstable_indices(contenders)] = 0
    indices = np.flatnonzero(contenders.comparable_mask)
    losses = table.metric.to_loss(table.validation)
    worst_first = indices[np.argsort(-losses[indices])]
    tie_limits = losses[worst_first] - TIE_TOLERANCE * np.abs(losses[worst_first])
    last_ties = np.searchsorted(-losses[worst_first], -tie_limits, side="right") - 1
    inherited_p_values = np.maximum.accumulate(inheritable_p_values[worst_first])[last_ties]
    p_values[worst_first] = np.maximum(p_values[worst_first], inherited_p_values)
    p_values[worst_first[-1]] = 1
    member_mask = (p_values >= SIGNIFICANCE_LEVEL) | (losses <= losses[contenders.selected_index])
    member_mask &= contenders.comparable_mask
    return ConfidenceSet(p_values, np.flatnonzero(member_mask).tolist())


def compare_with_baseline(contenders: Contenders, baseline_scorer: FoldScorer) -> BaselineComparison:
    """Test, one-sided, that the selected model is better than the baseline.

    Its t statistic is compared with the maximum over the contenders (White 2000; Hansen 2005).
    """
    metric, units = baseline_scorer.metric, contenders.units
    (baseline_loss,), baseline_influences = compute_jackknife_influences(
        metric, units.compute_sums(baseline_scorer, [0])
    )
    gain = baseline_loss - contenders.losses[contenders.selected_local_index] - contenders.small_fold_bias
    order = np.argsort(contenders.losses, kind="stable")
    local_indices = np.append(
        order[_select_representative_ranks(len(order))], contenders.selected_local_index
    )
    with np.errstate(all="ignore"):
        influences = baseline_influences - contenders.influences[local_indices]
        standard_errors = compute_norms(influences)
        gain_error = standard_errors[-1] * (AUC_ERROR_INFLATION if metric.required_output == "scores" else 1)
        null_statistics = np.nan_to_num(_draw_null_losses(influences) / standard_errors[:, None])
        p_value = float(np.mean(~(null_statistics.max(axis=0) < gain / gain_error)))
    return BaselineComparison(
        p_value if gain > TIE_TOLERANCE * abs(baseline_loss) else 1.0,
        float(gain_error * compute_t_critical_value(2 * SIGNIFICANCE_LEVEL, units.bucket_count - 1)),
    )


def _find_unstable_indices(contenders: Contenders) -> Array:
    """Return the contenders whose loss comes from a few extreme predictions, as a polynomial's can.

    No test rejects them however badly they score, which says nothing about the candidates that score better.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        standard_errors = compute_norms(contenders.influences)
        max_standard_error = MAX_STANDARD_ERROR_RATIO * standard_errors[contenders.losses.argmin()]
    unstable_indices: Array = contenders.indices[standard_errors > max_standard_error]
    return unstable_indices


def _compute_elimination_p_values(contenders: Contenders) -> Array:
    """Return the p-value at which each contender is eliminated.

    The procedure removes the candidate with the largest t against any other. By the triangle inequality
    that rival is removed later, so the statistics and the order can be computed before any test.
    """
    ranking = np.argsort(contenders.losses, kind="stable")
    with np.errstate(over="ignore", invalid="ignore"):
        influences = contenders.influences - contenders.influences[ranking[0]]
    rival_indices = ranking[_select_representative_ranks(len(ranking))]
    differences = contenders.losses[:, None] - contenders.losses[rival_indices]
    tie_mask = differences <= TIE_TOLERANCE * np.abs(contenders.losses[ranking[0]])
    with np.errstate(all="ignore"):
        t = differences / _compute_paired_errors(influences, influences[rival_indices])
    statistics = np.where(tie_mask | np.isnan(t), 0, t).max(axis=1)

    order = np.argsort(statistics, kind="stable")  # The reverse of the order of elimination.
    ranks = _select_representative_ranks(len(order))
    influences = influences[order[ranks]]
    null_losses, standard_errors = (
        _draw_null_losses(influences),
        _compute_paired_errors(influences, influences),
    )
    precisions = 1 / np.where(standard_errors > 0, standard_errors, np.inf)
    p_values, null_ranges = np.ones(len(order)), np.zeros(RESAMPLE_COUNT)
    for step in range(1, len(ranks)):
        null_t = np.abs(null_losses[:step] - null_losses[step]) * precisions[step, :step, None]
        null_ranges = np.fmax(null_ranges, null_t.max(axis=0))
        tested = slice(ranks[step - 1] + 1, ranks[step] + 1)
        smaller_counts = np.searchsorted(np.sort(null_ranges), statistics[order[tested]])
        p_values[tested] = 1 - smaller_counts / RESAMPLE_COUNT
    result = np.empty(len(order))
    result[order] = np.maximum.accumulate(p_values[::-1])[::-1]
    return result


def _compute_paired_errors(first: Array, second: Array) -> Array:
    """Return the standard error of the difference of each pair; 0 where it is only rounding error."""
    with np.errstate(over="ignore", invalid="ignore"):
        variance_sums = compute_norms(first)[:, None] ** 2 + compute_norms(second) ** 2
        variances = variance_sums - 2 * first @ second.T
        standard_errors: Array = np.sqrt(np.where(variances > 1e-13 * variance_sums, variances, 0))
        return standard_errors


def _select_representative_ranks(count: int) -> Array:
    """Return all ranks below `count`, or `MAX_REPRESENTATIVES` from first to last, denser at the start."""
    skipped_count = max(0, count - MAX_REPRESENTATIVES)
    steps = np.arange(count - skipped_count)
    ranks: Array = steps + np.rint(skipped_count * np.linspace(0, 1, len(steps)) ** 2).astype(int)
    return ranks


def _draw_null_losses(influences: Array) -> Array:
    """Return centred losses of shape (candidate_count, RESAMPLE_COUNT)."""
    with np.errstate(over="ignore", invalid="ignore"):
        losses: Array = influences @ _draw_multipliers(influences.shape[1])
    return losses


@lru_cache(maxsize=4)
def _draw_multipliers(bucket_count: int) -> Array:
    """Draw from the multivariate t distribution, which allows for the estimated standard errors."""
    rng, degrees_of_freedom = np.random.default_rng(0), bucket_count - 1
    scales = np.sqrt(rng.chisquare(degrees_of_freedom, RESAMPLE_COUNT) / degrees_of_freedom)
    return rng.standard_normal((bucket_count, RESAMPLE_COUNT)) / scales
