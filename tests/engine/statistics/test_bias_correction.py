"""The bootstrap bias correction against a reference loop, and its bias and coverage in simulations."""

from typing import NamedTuple

import numpy as np
import pytest
from scipy import stats

from hpcval.engine.rows import Rows
from hpcval.engine.scoring.metrics import METRICS
from hpcval.engine.search.grid_search import GridSearch
from hpcval.engine.search.racing import RacingSearch
from hpcval.engine.search.strategy import SearchHistory
from hpcval.engine.statistics.bias_correction import compute_corrected_estimate
from tests.engine.statistics.synthetic_predictions import (
    make_contenders,
    make_regression_predictions,
    make_scorers,
    make_splits,
)


def compute_estimate(y_true, y_pred, splits, groups=None, rule="best", metric_name="mse"):
    scorer, baseline_scorer = make_scorers(y_true, y_pred, splits, metric_name)
    return compute_corrected_estimate(make_contenders(scorer, groups, rule), rule, int, baseline_scorer)


@pytest.mark.parametrize("metric_name", ["mse", "rmse", "mae", "r2"])
def test_estimate_matches_the_reference_bootstrap_loop(metric_name):
    y_true, y_pred = make_regression_predictions(150, candidate_count=30)
    residuals = y_pred - y_true
    compute_scores = {
        "mse": lambda indices: (residuals[:, indices] ** 2).mean(axis=1),
        "rmse": lambda indices: np.sqrt((residuals[:, indices] ** 2).mean(axis=1)),
        "mae": lambda indices: abs(residuals[:, indices]).mean(axis=1),
        "r2": lambda indices: 1 - (residuals[:, indices] ** 2).mean(axis=1) / y_true[indices].var(),
    }[metric_name]
    scores = []
    for in_bag_indices in np.random.default_rng(5).integers(150, size=(3000, 150)):
        selected_index = METRICS[metric_name].to_loss(compute_scores(in_bag_indices)).argmin()
        scores.append(compute_scores(np.setdiff1d(np.arange(150), in_bag_indices))[selected_index])
    estimate = compute_estimate(y_true, y_pred, make_splits(np.arange(150) % 5), metric_name=metric_name)
    assert estimate.value == pytest.approx(np.mean(scores), abs=0.2 * np.std(scores))
    expected_interval = np.quantile(scores, [0.025, 0.975])
    if metric_name == "r2":  # Its interval is centred on the estimate.
        expected_interval += np.mean(scores) - expected_interval.mean()
    assert (estimate.low, estimate.high) == pytest.approx(expected_interval, abs=0.35 * np.std(scores))


def test_repeats_and_duplicates_within_groups_do_not_narrow_the_interval():
    y_true, y_pred = make_regression_predictions(60)
    fold_ids, groups = np.arange(60) % 5, np.arange(60).repeat(10)
    expected = compute_estimate(y_true, y_pred, make_splits(fold_ids))
    assert compute_estimate(y_true, y_pred, make_splits(fold_ids, repeat_count=8))[:4] == pytest.approx(
        expected[:4]
    )
    duplicated = y_true[groups], y_pred[:, groups], make_splits(fold_ids[groups])
    assert compute_estimate(*duplicated, groups)[:4] == pytest.approx(expected[:4])
    ungrouped = compute_estimate(*duplicated)
    assert ungrouped.high - ungrouped.low < (expected.high - expected.low) / 2


def test_estimate_uses_the_selection_rule():
    y_true, y_pred = make_regression_predictions(400, candidate_count=1)
    y_pred = y_true + (y_pred - y_true) * np.array([[1.01], [1]])
    splits, errors = make_splits(np.arange(400) % 10), ((y_pred - y_true) ** 2).mean(axis=1)
    assert compute_estimate(y_true, y_pred, splits).value == pytest.approx(errors[1])
    assert compute_estimate(y_true, y_pred, splits, rule="one-se").value == pytest.approx(errors[0])


def test_zero_errors_give_the_exact_binomial_upper_bound():
    y = np.arange(30, dtype=np.int32) % 2
    estimate = compute_estimate(y, y[None], make_splits(np.arange(30) % 5), metric_name="error")
    assert estimate[:3] == pytest.approx((0, 0, stats.binomtest(0, 30).proportion_ci().high))


def test_three_groups_give_no_estimate():
    groups = np.arange(30) % 3
    assert compute_estimate(*make_regression_predictions(30), make_splits(groups), groups) is None


class SimulationResult(NamedTuple):
    uncorrected_bias: float
    corrected_bias: float
    coverage: float
    dropped_fraction: float


def simulate_selection(seed, true_errors, with_racing, rule="best", row_count=200, group_size=1):
    """Select among classifiers whose errors are correlated, and are identical within a group."""
    rng, groups = np.random.default_rng(seed), np.arange(row_count) // group_size
    group_count = row_count // group_size
    difficulty = rng.normal(size=group_count) + rng.normal(size=(len(true_errors), group_count))
    y = rng.integers(2, size=row_count, dtype=np.int32)
    error_mask = (difficulty / np.sqrt(2) < stats.norm.ppf(true_errors)[:, None])[:, groups]
    scorer, baseline_scorer = make_scorers(y, y ^ error_mask, make_splits(groups % 10), "error")
    strategy = RacingSearch(GridSearch()) if with_racing else GridSearch()
    rows = Rows(np.zeros((row_count, 1)), y, ("a", "b"), groups=groups)
    state = strategy.replay(SearchHistory(scorer.metric, rows, (), scorer.predictions))
    table = scorer.build_table(evaluation_mask=state.requested_mask)
    selected_index = table.select_candidate(rule, int)
    estimate = compute_corrected_estimate(
        make_contenders(scorer, groups, rule, table), rule, int, baseline_scorer
    )
    true_error = true_errors[selected_index]
    return SimulationResult(
        table.validation[selected_index] - true_error,
        estimate.value - true_error,
        estimate.low <= true_error <= estimate.high,
        1 - table.eligible_mask.mean(),
    )


def average_simulations(seed_count, *args, **kwargs):
    results = [simulate_selection(seed, *args, **kwargs) for seed in range(seed_count)]
    return SimulationResult(*np.mean(results, axis=0))


@pytest.mark.parametrize("rule", ["best", pytest.param("one-se", marks=pytest.mark.slow)])
def test_estimate_is_unbiased_under_racing(rule):
    true_errors = np.linspace(0.4, 0.2, 100)
    exhaustive = average_simulations(80, true_errors, False, rule)
    raced = average_simulations(80, true_errors, True, rule)
    assert raced.dropped_fraction > 0.3
    assert raced.uncorrected_bias < -0.03
    assert abs(raced.corrected_bias) < 0.01
    assert raced.corrected_bias == pytest.approx(exhaustive.corrected_bias, abs=0.002)
    assert raced.coverage >= 0.9


@pytest.mark.slow
@pytest.mark.parametrize("with_racing", [False, True])
@pytest.mark.parametrize(
    ("true_errors", "row_count", "group_size"),
    [
        (np.full(100, 0.3), 200, 1),
        (np.linspace(0.4, 0.2, 100), 60, 1),
        (np.linspace(0.4, 0.2, 30), 2000, 1),
        (np.linspace(0.05, 0.01, 100), 100, 1),
        (np.linspace(0.4, 0.2, 100), 300, 10),
        (np.array([0.2]), 200, 1),
    ],
)
def test_interval_covers_the_true_error(true_errors, row_count, group_size, with_racing):
    result = average_simulations(200, true_errors, with_racing, row_count=row_count, group_size=group_size)
    assert result.coverage >= 0.9
