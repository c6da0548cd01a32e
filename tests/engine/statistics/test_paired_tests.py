"""The model confidence set and the test against the constant model, against SciPy and known truths."""

import numpy as np
import pytest
from scipy import stats

from hpcval.engine.statistics.paired_tests import compare_with_baseline, compute_confidence_set
from hpcval.engine.statistics.student_t import compute_t_critical_value, compute_t_p_values
from tests.engine.statistics.synthetic_predictions import (
    make_contenders,
    make_regression_predictions,
    make_scorers,
    make_splits,
)


def find_confidence_set(y_true, y_pred, groups=None):
    fold_ids = (np.arange(len(y_true)) if groups is None else groups) % 5
    scorer, _ = make_scorers(y_true, y_pred, make_splits(fold_ids))
    return compute_confidence_set(make_contenders(scorer, groups))


@pytest.mark.parametrize("degrees_of_freedom", [1, 2, 3, 4, 9, 10, 99, 399, 1000])
def test_t_distribution_matches_scipy(degrees_of_freedom):
    t = np.array([0, -0.3, 1, 2.2, -5, 40, np.inf])
    expected = 2 * stats.t.sf(abs(t), degrees_of_freedom)
    np.testing.assert_allclose(compute_t_p_values(t, degrees_of_freedom), expected, atol=1e-12)
    expected_quantile = stats.t.isf(0.025, degrees_of_freedom)
    assert compute_t_critical_value(0.05, degrees_of_freedom) == pytest.approx(expected_quantile, rel=1e-4)


@pytest.mark.parametrize(("row_count", "group_size"), [(120, 1), (120, 15), (20_000, 50)])
def test_two_candidates_get_the_paired_t_test_over_units(row_count, group_size):
    y_true, y_pred = make_regression_predictions(row_count, candidate_count=2)
    unit_losses = ((y_pred - y_true) ** 2).reshape(2, -1, group_size).mean(axis=2)
    p_values = find_confidence_set(y_true, y_pred, np.arange(row_count) // group_size).p_values
    assert sorted(p_values) == pytest.approx([stats.ttest_rel(*unit_losses).pvalue, 1], abs=0.03)


def test_confidence_set_matches_sequential_elimination():
    y_true, y_pred = make_regression_predictions(300, candidate_count=12)
    losses = (y_pred - y_true) ** 2
    means = losses.mean(axis=1)
    null_means = losses[:, np.random.default_rng(1).integers(300, size=(3000, 300))].mean(axis=2).T - means
    expected, members, p_value = np.ones(12), list(range(12)), 0
    while len(members) > 1:
        null_differences = null_means[:, members, None] - null_means[:, None, members]
        deviations = null_differences.std(axis=0) + np.eye(len(members))
        t = (means[members, None] - means[members]) / deviations
        p_value = max(p_value, np.mean((null_differences / deviations).max(axis=(1, 2)) >= t.max()))
        expected[members.pop(t.max(axis=1).argmax())] = p_value
    expected = [expected[means >= mean].max() for mean in means]
    assert find_confidence_set(y_true, y_pred).p_values == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize("candidate_count", [20, 300])
def test_confidence_set_covers_the_best_candidate_and_has_no_gaps(candidate_count):
    noise_levels, covered_count = np.linspace(1, 2, candidate_count)[:, None], 0
    for seed in range(25):
        y_pred = noise_levels * np.random.default_rng(seed).normal(size=(candidate_count, 200))
        members = find_confidence_set(np.zeros(200), y_pred).nonsignificant_indices
        assert members == sorted(np.argsort((y_pred**2).mean(axis=1))[: len(members)])
        assert len(members) < 0.6 * candidate_count
        covered_count += 0 in members
    assert covered_count >= 23


def test_one_extreme_prediction_does_not_admit_clearly_worse_candidates():
    y_pred = np.array([[1], [3], [1]]) * np.random.default_rng(0).normal(size=(3, 300))
    y_pred[2, 0] = 1_000
    assert find_confidence_set(np.zeros(300), y_pred).nonsignificant_indices == [0, 2]


def test_identical_candidates_are_tied():
    y_true, y_pred = make_regression_predictions(100, candidate_count=1)
    assert find_confidence_set(y_true, y_pred.repeat(3, axis=0)).p_values.tolist() == [1, 1, 1]


@pytest.mark.parametrize(("best_error", "min_rate", "max_rate"), [(0.5, 0, 0.1), (0.25, 0.9, 1)])
def test_baseline_test_holds_its_level_and_has_power(best_error, min_rate, max_rate):
    y, splits, p_values = np.arange(100) // 50, make_splits(np.arange(100) % 5), []
    true_errors = np.append(np.full(29, 0.5), best_error)[:, None]
    for seed in range(100):
        y_pred = y ^ (np.random.default_rng(seed).random((30, 100)) < true_errors)
        scorer, baseline_scorer = make_scorers(y, y_pred, splits, "error")
        p_values.append(compare_with_baseline(make_contenders(scorer), baseline_scorer).p_value)
    assert min_rate <= np.mean(np.array(p_values) < 0.05) <= max_rate
