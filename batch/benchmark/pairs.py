"""The paired tests of all methods on one dataset, with Holm's correction over its pairs."""

import math
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from hpcval.batch.results.test_set_log import TestEvaluation
from hpcval.engine.rows import Array
from hpcval.engine.scoring.metric import Metric
from hpcval.engine.statistics.method_pairs import (
    adjust_holm,
    compute_resampled_standard_error,
    compute_t_p_value,
)
from hpcval.engine.statistics.paired_tests import SIGNIFICANCE_LEVEL
from hpcval.engine.statistics.resampling_units import MAX_BUCKETS


class DrawTest(NamedTuple):
    """Two methods on one test set. Every value is NaN if either has no model."""

    difference: float = math.nan
    """The first method's score minus the second's."""
    standard_error: float = math.nan
    degrees_of_freedom: float = math.nan
    p_value: float = math.nan
    """Of McNemar's test; for regression, of the paired t-test."""
    first_only_count: float = math.nan
    """The rows, or their weight, that only the first method classifies correctly."""
    second_only_count: float = math.nan
    adjusted_p_value: float = math.nan


class PairTest(NamedTuple):
    first_index: int
    second_index: int
    difference: float
    """The mean over the draws."""
    standard_error: float
    p_value: float
    adjusted_p_value: float
    draw_tests: Sequence[DrawTest]
    win_count: int
    """The draws in which the first method is significantly better."""
    loss_count: int


def compare_pairs(
    evaluations: Sequence[Sequence[TestEvaluation | None]], metric: Metric, size_ratio: float
) -> list[PairTest]:
    """`evaluations` is indexed by draw and then by method. `size_ratio` is test rows / training rows."""
    pairs = list(combinations(range(len(evaluations[0])), 2))
    if not pairs:
        return []
    tests_by_draw = []
    for draw in evaluations:
        tests = [_test_draw(draw[first], draw[second], metric) for first, second in pairs]
        adjusted = adjust_holm(np.array([test.p_value for test in tests])).tolist()
        tests_by_draw.append(
            [test._replace(adjusted_p_value=p) for test, p in zip(tests, adjusted, strict=True)]
        )
    tests_by_pair = [list(tests) for tests in zip(*tests_by_draw, strict=True)]
    combined = np.array([_combine_draws(tests, metric, size_ratio) for tests in tests_by_pair])
    adjusted = adjust_holm(combined[:, 2]).tolist()
    pair_tests = []
    for index, ((first, second), tests) in enumerate(zip(pairs, tests_by_pair, strict=True)):
        gains = [_get_gain(test, metric) for test in tests if test.adjusted_p_value < SIGNIFICANCE_LEVEL]
        difference, standard_error, p_value = combined[index].tolist()
        wins, losses = sum(gain > 0 for gain in gains), sum(gain < 0 for gain in gains)
        pair_tests.append(
            PairTest(first, second, difference, standard_error, p_value, adjusted[index], tests, wins, losses)
        )
    return pair_tests


def is_tested_by_mcnemar(metric: Metric) -> bool:
    return metric.name in ("error", "accuracy")


def _test_draw(first: TestEvaluation | None, second: TestEvaluation | None, metric: Metric) -> DrawTest:
    if first is None or second is None or first.paired is None:
        return DrawTest()
    p_value, first_only, second_only, standard_error = first.paired.get_values(second.model_key, metric.name)
    scores: Array = np.array([first.scores.get(metric.name), second.scores.get(metric.name)], float)
    difference, degrees_of_freedom = (
        float(scores[0] - scores[1]),
        min(first.paired.unit_count, MAX_BUCKETS) - 1,
    )
    if not first.classes:
        p_value = compute_t_p_value(difference, standard_error, degrees_of_freedom)
    return DrawTest(difference, standard_error, degrees_of_freedom, p_value, first_only, second_only)


def _combine_draws(
    tests: Sequence[DrawTest], metric: Metric, size_ratio: float
) -> tuple[float, float, float]:
    """Return the mean difference, its standard error and its p-value."""
    if not (tests := [test for test in tests if math.isfinite(test.difference)]):
        return math.nan, math.nan, math.nan
    differences = np.array([test.difference for test in tests])
    test_errors = np.nan_to_num([test.standard_error for test in tests])
    mean, degrees_of_freedom = float(differences.mean()), int(min(test.degrees_of_freedom for test in tests))
    if len(tests) > 1:
        standard_error = compute_resampled_standard_error(differences, test_errors, size_ratio)
        degrees_of_freedom = min(degrees_of_freedom, len(tests) - 1)
    elif is_tested_by_mcnemar(metric):
        return mean, tests[0].standard_error, tests[0].p_value
    else:
        standard_error = tests[0].standard_error
    return mean, standard_error, compute_t_p_value(mean, standard_error, degrees_of_freedom)


def _get_gain(test: DrawTest, metric: Metric) -> float:
    """Return a number that is positive if the test favours the first method."""
    if math.isnan(test.first_only_count):
        return test.difference if metric.higher_is_better else -test.difference
    return test.first_only_count - test.second_only_count
