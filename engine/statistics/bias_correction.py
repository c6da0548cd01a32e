"""Bootstrap bias-corrected cross-validation (BBC-CV; Tsamardinos, Greasidou and Borboudakis 2018).

The selected model's validation score is optimistically biased, because the selection used that score. The
correction resamples the stored out-of-fold predictions, repeats the selection on each resample, and scores
the selected candidate on the out-of-bag units.
"""

from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from hpcval.engine.rows import Array
from hpcval.engine.scoring.metric import Metric
from hpcval.engine.scoring.score_table import TIE_TOLERANCE, FoldScorer, SelectionRule
from hpcval.engine.scoring.user_metric import is_user_metric
from hpcval.engine.statistics.adaptive_rounds import find_selectable_contenders
from hpcval.engine.statistics.contenders import Contenders
from hpcval.engine.statistics.intervals import Interval, compute_interval
from hpcval.engine.statistics.paired_tests import (
    BaselineComparison,
    compare_with_baseline,
)
from hpcval.engine.statistics.resampling_units import RESAMPLE_COUNT as RESAMPLE_COUNT

MIN_UNITS = 5
MIN_DEFINED_FRACTION = 0.25
"""The fraction of resamples that must have a defined out-of-bag score."""
MAX_VARIANCE_RATIO = 3
"""Dependent folds give a ratio of up to about 2, and its estimate scatters. More is a real difference."""
OUT_OF_BAG_TAIL = 0.03
"""The fraction of out-of-bag scores beyond each bound. They spread 1.31 times as far as a score on all units,
so the bounds lie 2.5 standard errors out, which allows for the dependence between folds."""
FORWARD_OUT_OF_BAG_TAIL = 0.06
"""Forward folds do not train on each other's rows, so their bounds lie 2 standard errors out."""


class CorrectedEstimate(NamedTuple):
    """The selected model's expected score on new data, with its confidence interval."""

    value: float
    low: float
    high: float
    """NaN, like `low`, if there are too few independent units."""
    unit_count: int
    """The number of rows or groups that were resampled."""
    baseline_comparison: BaselineComparison


def compute_corrected_estimate(
    contenders: Contenders,
    rule: SelectionRule,
    complexity_key: Callable[[int], Any],
    baseline_scorer: FoldScorer,
    round_indices: Array | None = None,
) -> CorrectedEstimate | None:
    """Correct the score of the model that `rule` selected from a complete table for selection bias.

    `round_indices` gives the round in which an adaptive search proposed each candidate. Return None if there
    are too few units.
    """
    table, units, sums = contenders.table, contenders.units, contenders.sums
    if units.unit_count < MIN_UNITS:
        return None
    metric, draw_counts = table.metric, _draw_resamples(units.bucket_count)
    margins = np.nan_to_num(table.se[contenders.indices]) if rule == "one-se" else np.zeros(len(sums))
    get_complexity = cache(lambda local_index: complexity_key(int(contenders.indices[local_index])))
    if round_indices is None:
        selections = _select_per_resample(metric, sums, margins, draw_counts, get_complexity)
    else:
        indices = np.flatnonzero(find_selectable_contenders(contenders, round_indices))
        local_selections = _select_per_resample(
            metric, sums[indices], margins[indices], draw_counts, lambda index: get_complexity(indices[index])
        )
        selections = indices[local_selections]

    # All scores below are out-of-bag, with shape (RESAMPLE_COUNT,).
    out_of_bag = (draw_counts == 0).astype(float)
    reselected_scores = np.empty(RESAMPLE_COUNT)
    for local_index in np.unique(selections):
        resample_mask = selections == local_index
        reselected_scores[resample_mask] = metric.score_sums(out_of_bag[resample_mask] @ sums[local_index])
    selected_scores = metric.score_sums(out_of_bag @ sums[contenders.selected_local_index])
    # Subtracting the selected model's score on the same resample cancels Monte Carlo noise.
    corrections = reselected_scores - selected_scores
    if metric.required_output == "scores":
        # If the variance is k times the bootstrap's, it is k times the out-of-bag deviation that leaves a
        # score uncorrelated with the in-bag score, and hence with the selection.
        scores = table.validation[contenders.indices]
        differences = scores[selections] - scores[contenders.selected_local_index]
        corrections = differences + _estimate_variance_ratio(contenders) * (corrections - differences)
    defined_mask = ~np.isnan(corrections)
    if defined_mask.mean() < MIN_DEFINED_FRACTION:
        return None
    value = float(table.validation[contenders.selected_index] + corrections[defined_mask].mean())
    value = _clip_score(metric, value - contenders.small_fold_bias)
    low, high = _widen_interval(contenders, value, reselected_scores[defined_mask])
    return CorrectedEstimate(
        value, low, high, units.unit_count, compare_with_baseline(contenders, baseline_scorer)
    )


def compute_validation_interval(contenders: Contenders) -> Interval:
    """Return the interval of the selected model's validation score, where no selection has biased it."""
    table, out_of_bag = contenders.table, _draw_resamples(contenders.units.bucket_count) == 0
    scores = table.metric.score_sums(out_of_bag @ contenders.sums[contenders.selected_local_index])
    value = float(table.validation[contenders.selected_index])
    return _widen_interval(contenders, value, np.append(scores[~np.isnan(scores)], value))


def _estimate_variance_ratio(contenders: Contenders) -> float:
    """Return the variance of the contenders' scores relative to what resampling the units explains.

    Two rows in different folds each help to predict the other, so their chance agreement counts twice. No
    resampling of stored predictions shows that, but the spread of the scores does.
    """
    if contenders.units.times is not None or len(contenders.scorer.predictions.splits) == 1:
        return 1.0
    resampling_variance = contenders.influences.var(axis=0).sum()
    if not resampling_variance > 0:
        return 1.0
    return float(np.clip(contenders.losses.var() / resampling_variance, 1, MAX_VARIANCE_RATIO))


def _widen_interval(contenders: Contenders, value: float, out_of_bag_scores: Array) -> Interval:
    """Return the union of the percentile interval and the interval for a fixed model.

    The first allows for the selection and for shared training rows. It cannot reach beyond the observed
    losses, so the second takes over for few units, few errors and heavy tails.
    """
    metric = contenders.table.metric
    inputs = contenders.scorer.metric_input.take_candidates([contenders.selected_index])
    interval = compute_interval(metric, inputs, contenders.units, value)
    if np.isnan(interval.low):
        return interval
    tail = OUT_OF_BAG_TAIL if contenders.units.times is None else FORWARD_OUT_OF_BAG_TAIL
    low, high = np.quantile(out_of_bag_scores, [tail, 1 - tail])
    low -= contenders.small_fold_bias
    if metric.name == "r2":  # Its percentiles are skewed downwards, and its validation score is pessimistic.
        low, high = value - (high - low) / 2, value + (high - low) / 2
    return Interval(
        _clip_score(metric, min(low, interval.low)), _clip_score(metric, max(high, interval.high))
    )


def _clip_score(metric: Metric, score: float) -> float:
    """Return `score` within its range, which first-order ranking terms and a recentred R2 can leave."""
    if metric.required_output == "scores":
        score = max(score, 0)
    return float(min(score, 1) if metric.higher_is_better and not is_user_metric(metric.name) else score)


@lru_cache(maxsize=4)
def _draw_resamples(bucket_count: int) -> Array:
    """Return how often each bucket is drawn, shape (RESAMPLE_COUNT, bucket_count)."""
    draws = np.random.default_rng(0).integers(bucket_count, size=(RESAMPLE_COUNT, bucket_count))
    draws += bucket_count * np.arange(RESAMPLE_COUNT)[:, None]
    return np.bincount(draws.ravel(), minlength=draws.size).reshape(draws.shape).astype(float)


def _iterate_in_bag_losses(metric: Metric, sums: Array, draw_counts: Array) -> Iterator[tuple[Array, Array]]:
    """Yield for each batch of resamples the losses, shape (batch_size, candidate_count), and the highest
    loss that ties with the minimum, shape (batch_size, 1)."""
    candidate_count, _, term_count = sums.shape
    # A term that is equal for all candidates, such as the row count, is summed once.
    terms = [term[:, :1] if (term == term[:, :1]).all() else term for term in sums.T]
    batch_size = max(1, min(len(draw_counts), 2**21 // (candidate_count * term_count)))
    totals = np.empty((term_count, batch_size, candidate_count))
    for start in range(0, len(draw_counts), batch_size):
        weights = draw_counts[start : start + batch_size]
        for total, term in zip(totals, terms, strict=True):
            total[: len(weights)] = weights @ term
        loss = metric.to_loss(metric.score_sums(np.moveaxis(totals[:, : len(weights)], 0, -1)))
        loss[np.isnan(loss)] = np.inf
        min_loss = loss.min(axis=1, keepdims=True)
        yield loss, min_loss + TIE_TOLERANCE * np.abs(min_loss)


def _select_per_resample(
    metric: Metric, sums: Array, margins: Array, draw_counts: Array, complexity_key: Callable[[int], Any]
) -> Array:
    """Return for each resample the simplest candidate within the best candidate's margin."""
    selections = []
    for loss, tie_threshold in _iterate_in_bag_losses(metric, sums, draw_counts):
        # Few of the candidates are within any margin, so only those are sorted by complexity.
        shortlist = np.flatnonzero((loss <= tie_threshold + margins.max()).any(axis=0)).tolist()
        order = np.array(sorted(shortlist, key=complexity_key))
        best_indices = order[(loss[:, order] <= tie_threshold).argmax(axis=1)]
        within_margin = loss[:, order] <= tie_threshold + margins[best_indices, None]
        selections.append(order[within_margin.argmax(axis=1)])
    return np.concatenate(selections)
