"""Confidence intervals against closed forms, and their coverage where the truth is known."""

import numpy as np
import pytest
from scipy import optimize, signal, stats

from hpcval.engine.rows import Rows
from hpcval.engine.scoring.baseline import build_baseline_scorer
from hpcval.engine.scoring.metric import MetricInput
from hpcval.engine.scoring.metrics import METRICS
from hpcval.engine.scoring.out_of_fold import OutOfFoldPredictions
from hpcval.engine.scoring.score_table import FoldScorer
from hpcval.engine.statistics.bias_correction import compute_corrected_estimate
from hpcval.engine.statistics.intervals import compute_interval
from hpcval.engine.statistics.periods import assign_periods
from hpcval.engine.statistics.resampling_units import ResamplingUnits
from hpcval.engine.statistics.residual_scale import measure_autocorrelation_time
from tests.engine.statistics.synthetic_predictions import make_contenders, make_splits


def compute_model_interval(metric_name, y_true, y_pred, scores=None, groups=None):
    metric, indices = METRICS[metric_name], np.arange(len(y_true))
    classes = ("0", "1") if metric.task == "classification" else ()
    rows = Rows(np.zeros((len(y_true), 0)), y_true, classes, positive_index=1)
    inputs, score = (
        MetricInput.from_model(rows, y_pred, scores),
        metric.score_predictions(rows, y_pred, scores),
    )
    return compute_interval(metric, inputs, ResamplingUnits.from_rows(indices, indices, groups), score)


def estimate_auc(y, scores, fold_ids):
    """Return the table and the corrected estimate for `scores` of shape (candidate_count, row_count)."""
    splits, rows = make_splits(fold_ids), Rows(np.zeros((len(y), 1)), y, ("a", "b"))
    predictions = OutOfFoldPredictions.allocate(splits, len(scores), 2, True)
    predictions.done_mask[:] = True
    predictions.scores[:] = np.stack([-scores, scores], axis=-1)[:, splits.prediction_indices]
    contenders = make_contenders(FoldScorer(METRICS["auc"], predictions, rows))
    baseline_scorer = build_baseline_scorer(METRICS["auc"], splits, rows)
    return contenders.table, compute_corrected_estimate(contenders, "best", int, baseline_scorer)


def draw_autoregression(rng, row_count, correlation):
    innovations = rng.normal(size=row_count + 300) * np.sqrt(1 - correlation**2)
    return signal.lfilter([1], [1, -correlation], innovations)[300:]


def make_regression_input(residuals):
    return MetricInput.from_model(
        Rows(np.zeros((len(residuals), 0)), np.zeros(len(residuals))), residuals, None
    )


def test_corrected_auc_is_at_chance_on_noise_with_few_positives():
    y, outcomes = (np.arange(150) < 12).astype(int), []
    for seed in range(25):
        table, estimate = estimate_auc(
            y, np.random.default_rng(seed).normal(size=(24, 150)), np.arange(150) % 10
        )
        outcomes.append((table.validation.max(), estimate.value, estimate.low < 0.5 < estimate.high))
    uncorrected_auc, corrected_auc, coverage = np.mean(outcomes, axis=0)
    assert uncorrected_auc > 0.65
    assert corrected_auc == pytest.approx(0.5, abs=0.025)
    assert coverage >= 0.95


def test_corrected_auc_matches_a_bootstrap_that_counts_pairs_within_folds():
    rng, y, fold_ids = np.random.default_rng(0), (np.arange(150) < 10).astype(int), np.arange(150) % 5
    scores = rng.normal(size=(24, 150)) + 0.5 * y
    pair_mask = (y[:, None] > y) & (fold_ids[:, None] == fold_ids)
    positive_indices, negative_indices = np.nonzero(pair_mask)
    is_concordant = scores[:, positive_indices] > scores[:, negative_indices]
    out_of_bag_aucs = []
    for counts in rng.multinomial(150, np.full(150, 1 / 150), size=2000):
        selected_index = (is_concordant @ (counts[positive_indices] * counts[negative_indices])).argmax()
        if (out_of_bag_mask := counts[positive_indices] + counts[negative_indices] == 0).any():
            out_of_bag_aucs.append(is_concordant[selected_index, out_of_bag_mask].mean())
    assert estimate_auc(y, scores, fold_ids)[1].value == pytest.approx(np.mean(out_of_bag_aucs), abs=0.025)


def test_perfect_auc_has_newcombes_interval():
    y = (np.arange(100) < 8).astype(int)

    def compute_excess(auc):
        variance = auc * (1 - auc) * (1 + 49 * ((1 - auc) / (2 - auc) + auc / (1 + auc))) / (8 * 92)
        return 1 - auc - 1.96 * np.sqrt(variance)

    _, estimate = estimate_auc(y, y[None].astype(float), np.arange(100) % 4)
    assert estimate[:3] == pytest.approx((1, optimize.brentq(compute_excess, 0.5, 0.999), 1), abs=1e-3)


@pytest.mark.parametrize("error_count", [1, 12, 40])
def test_error_rate_has_wilsons_interval(error_count):
    y = np.arange(80) % 2
    interval = compute_model_interval("error", y, y ^ (np.arange(80) < error_count))
    assert interval == pytest.approx(
        stats.binomtest(error_count, 80).proportion_ci(method="wilson"), abs=2e-4
    )


@pytest.mark.parametrize("metric_name", ["error", "balanced-error", "kappa", "macro-f1"])
def test_perfect_predictions_have_an_interval_of_positive_width(metric_name):
    y = np.arange(60) % 2
    low, high = compute_model_interval(metric_name, y, y)
    assert 0.04 < high - low < 0.2


def test_interval_covers_the_mse_of_lognormal_errors():
    y_pred, true_mse = np.full(200, np.exp(0.5)), (np.e - 1) * np.e
    samples = np.random.default_rng(0).lognormal(size=(300, 200))
    low, high = np.transpose([compute_model_interval("mse", y_true, y_pred) for y_true in samples])
    assert np.mean((low <= true_mse) & (true_mse <= high)) >= 0.9


def test_interval_covers_the_mse_of_eight_groups():
    groups = np.arange(80) // 10
    samples = np.random.default_rng(0).normal(size=(300, 8))[:, groups]
    low, high = np.transpose([compute_model_interval("mse", y, 0 * y, groups=groups) for y in samples])
    assert np.mean((low <= 1) & (high >= 1)) >= 0.9


@pytest.mark.parametrize(("metric_name", "true_score"), [("error", 0.3), ("mse", 1)])
def test_interval_covers_with_groups_of_unequal_size(metric_name, true_score):
    rng, intervals = np.random.default_rng(0), []
    groups = np.arange(11).repeat([110, 35, 25, 15, 12, 10, 8, 6, 5, 3, 2])
    for _ in range(300):
        if metric_name == "error":
            y_true = (rng.random(len(groups)) < rng.beta(0.6, 1.4, 11)[groups]).astype(int)
        else:
            y_true = rng.normal(size=11)[groups]
        intervals.append(compute_model_interval(metric_name, y_true, 0 * y_true, groups=groups))
    low, high = np.transpose(intervals)
    assert np.mean((low <= true_score) & (true_score <= high)) >= 0.9


@pytest.mark.parametrize("groups", [np.arange(100) % 5, np.minimum(np.arange(100), 12)])
def test_few_or_very_unequal_groups_give_no_interval(groups):
    y_true = np.random.default_rng(0).normal(size=100)
    assert np.isnan(compute_model_interval("mse", y_true, 0 * y_true, groups=groups)).all()


@pytest.mark.parametrize("correlation", [0, 0.5, 0.9])
def test_autocorrelation_time_matches_that_of_an_autoregression(correlation):
    series = draw_autoregression(np.random.default_rng(0), 50_000, correlation)
    assert measure_autocorrelation_time(series) == pytest.approx(
        (1 + correlation) / (1 - correlation), rel=0.15
    )


def test_interval_over_periods_covers_the_mse_of_autocorrelated_errors():
    rng, intervals = np.random.default_rng(0), []
    for _ in range(300):
        times = rng.permutation(400)
        residuals = draw_autoregression(rng, 400, 0.95)[times]
        periods = assign_periods(times, None, make_regression_input(residuals))
        intervals.append(compute_model_interval("mse", 0 * residuals, residuals, groups=periods))
    low, high = np.transpose([interval for interval in intervals if not np.isnan(interval.low)])
    assert len(low) > 200
    assert np.mean((low <= 1) & (high >= 1)) >= 0.9


def test_drifting_errors_give_no_interval():
    residuals = np.linspace(0, 1, 300)
    periods = assign_periods(np.arange(300), None, make_regression_input(residuals))
    assert np.isnan(compute_model_interval("mse", 0 * residuals, residuals, groups=periods)).all()


def test_periods_keep_equal_times_and_groups_whole():
    rng = np.random.default_rng(0)
    times, inputs = rng.permutation(600) // 6, make_regression_input(rng.normal(size=600))
    for groups in (None, times // 3):
        unit_ids, periods = times if groups is None else groups, assign_periods(times, groups, inputs)
        assert len(set(zip(unit_ids, periods, strict=True))) == len(set(unit_ids))
        assert (np.diff(periods[np.argsort(times)]) >= 0).all()
