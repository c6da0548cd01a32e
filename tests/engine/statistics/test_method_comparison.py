"""Paired tests and ranks of methods, against SciPy, statsmodels and Demsar's worked example."""

import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.multitest import multipletests

from hpcval.engine.statistics.method_pairs import (
    adjust_holm,
    compute_clustered_mcnemar_p_value,
    compute_mcnemar_p_value,
    compute_resampled_standard_error,
    compute_t_p_value,
)
from hpcval.engine.statistics.method_ranks import compare_ranks

# Table 6 of Demsar (2006): the AUC, in thousandths, of four variants of C4.5 on 14 datasets. The paper ranks
# the two printed values 975 by digits that it does not print, which 975.1 stands for.
DEMSAR_AUC = np.array(
    [
        [763, 599, 954, 628, 882, 936, 661, 583, 775, 1000, 940, 619, 972, 957],
        [768, 591, 971, 661, 888, 931, 668, 583, 838, 1000, 962, 666, 981, 978],
        [771, 590, 968, 654, 886, 916, 609, 563, 866, 1000, 965, 614, 975.1, 946],
        [798, 569, 967, 657, 898, 931, 685, 625, 875, 1000, 962, 669, 975, 970],
    ]
).T


def test_ranks_reproduce_demsars_example():
    comparison = compare_ranks(-DEMSAR_AUC)
    assert comparison.average_ranks == pytest.approx([3.143, 2.000, 2.893, 1.964], abs=5e-4)
    assert comparison.f_statistic == pytest.approx(3.69, abs=0.005)
    assert comparison.critical_difference == pytest.approx(1.25, abs=0.005)
    assert comparison.is_significant and comparison.f_p_value < 0.05
    assert comparison.find_cliques() == [[3, 1, 2, 0]]  # Nemenyi's test separates no pair at 5%.


@pytest.mark.parametrize("shape", [(2, 3), (9, 4), (30, 7)])
def test_friedman_test_matches_scipy_with_ties(shape):
    losses = np.random.default_rng(0).integers(0, 5, shape) + np.arange(shape[1]) // 2 * 1.0
    comparison, expected = compare_ranks(losses), stats.friedmanchisquare(*losses.T)
    assert comparison.ranks == pytest.approx(stats.rankdata(losses, axis=1))
    assert (comparison.chi_square, comparison.p_value) == pytest.approx((expected.statistic, expected.pvalue))


def test_ranks_handle_rounding_missing_scores_and_full_agreement():
    assert compare_ranks(np.array([[0.1 + 0.2, 0.3, np.nan]] * 2)).ranks[0].tolist() == [1.5, 1.5, 3]
    assert compare_ranks(np.ones((3, 2))).p_value == 1
    unanimous = compare_ranks(np.tile(np.arange(4.0), (12, 1)))
    assert unanimous.f_p_value == 0 and unanimous.find_cliques() == [[0, 1], [1, 2], [2, 3]]


@pytest.mark.parametrize("counts", [(0, 1), (3, 12), (7, 7), (480, 560)])
def test_mcnemar_test_matches_statsmodels(counts):
    table = [[0, counts[0]], [counts[1], 0]]
    assert compute_mcnemar_p_value(*counts) == pytest.approx(mcnemar(table, exact=True).pvalue)
    # With a cluster for each of many rows, the clustered statistic is the asymptotic one.
    differences = np.repeat([1.0, -1.0, 0.0], [*counts, 10**6])
    expected = mcnemar(table, exact=False, correction=False).pvalue
    assert compute_clustered_mcnemar_p_value(differences) == pytest.approx(expected, rel=1e-4)


def test_clustered_mcnemar_test_keeps_its_level_where_the_plain_one_does_not():
    rng = np.random.default_rng(0)
    wins = rng.binomial(20, rng.beta(1, 1, (1000, 30)))  # 30 clusters of 20 discordant rows.
    clustered = [compute_clustered_mcnemar_p_value(2.0 * row - 20) < 0.05 for row in wins]
    plain = [compute_mcnemar_p_value(row.sum(), 600 - row.sum()) < 0.05 for row in wins]
    assert 0.025 < np.mean(clustered) < 0.065 and np.mean(plain) > 0.4


def test_holm_adjustment_matches_statsmodels():
    p_values = np.random.default_rng(0).beta(0.3, 3, 15)
    adjusted = adjust_holm(np.append(p_values, np.nan))
    assert adjusted[:-1] == pytest.approx(multipletests(p_values, method="holm")[1]) and np.isnan(
        adjusted[-1]
    )


def test_resampled_test_is_nadeau_and_bengios_for_a_small_test_set():
    differences = np.random.default_rng(0).normal(0.02, 0.02, 10)
    standard_error = compute_resampled_standard_error(differences, np.full(10, 0.01), 0.25)
    t = stats.ttest_1samp(differences, 0).statistic / np.sqrt(1 + 10 * 0.25)
    assert compute_t_p_value(differences.mean(), standard_error, 9) == pytest.approx(2 * stats.t.sf(t, 9))


@pytest.mark.parametrize("training_count", [10, 100, 160])
def test_resampled_test_keeps_its_level_when_draws_share_rows(training_count):
    """Two nearest-mean classifiers each use one of two equally informative features."""
    rng, trial_count, draw_count, row_count = np.random.default_rng(0), 400, 10, 200
    signs = np.resize([1, -1], row_count)
    x = 0.5 * signs + rng.normal(size=(trial_count, 2, row_count))
    differences, errors = np.empty((2, trial_count, draw_count))
    for draw in range(draw_count):
        pair_mask = rng.permutation(row_count // 2) < training_count // 2
        mask = np.repeat(pair_mask, 2)
        thresholds = x[..., mask].mean(axis=-1, keepdims=True)
        correct = ((x[..., ~mask] - thresholds) * signs[~mask] > 0) * 1.0
        row_differences = correct[:, 0] - correct[:, 1]
        differences[:, draw], errors[:, draw] = (
            row_differences.mean(axis=1),
            stats.sem(row_differences, axis=1),
        )
    ratio = row_count / training_count - 1
    p_values = [
        compute_t_p_value(
            values.mean(), compute_resampled_standard_error(values, error, ratio), draw_count - 1
        )
        for values, error in zip(differences, errors, strict=True)
    ]
    assert 0.005 < np.mean(np.array(p_values) < 0.05) < 0.06
    assert np.mean(stats.ttest_1samp(differences, 0, axis=1).pvalue < 0.05) > 0.2
