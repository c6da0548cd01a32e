"""The units and weights behind a run's corrected, nested and test intervals."""

import numpy as np
import pytest
from scipy import stats

from hpcval.batch.output.results_json import serialize_results
from hpcval.batch.output.terminal.results import format_results
from hpcval.batch.parallel.launch import open_pool
from hpcval.batch.results.run_results import load_results
from hpcval.batch.runner.test_evaluation import evaluate_test_set
from tests.batch.output.helpers import LINEAR, TEST_SECTION, normalize_whitespace

RIDGE = LINEAR + "lambda = [0.01, 0.1]\n"


def evaluate_test(results):
    """Return the results as read back from the store after a test-set evaluation."""
    with open_pool() as pool:
        evaluate_test_set(results, pool)
    return load_results(results.plan)


def make_linear_columns(noise, **role_columns):
    x = np.random.default_rng(1).normal(size=len(noise))
    return {"a": x, "y": 2 * x + noise, **role_columns}


def test_test_score_and_nested_estimate_have_intervals(evaluate_table, binary_columns):
    sections = "[validation]\nfolds = 5\nnested = true\n" + TEST_SECTION + RIDGE
    results = evaluate_test(evaluate_table(binary_columns, sections))
    record = serialize_results(results)
    test, nested = record["test"], record["decision"]["nested"]
    expected = stats.binomtest(round(test["score"] * 45), 45).proportion_ci(method="wilson")
    assert (test["low"], test["high"]) == pytest.approx(tuple(expected), abs=1e-3)
    assert nested["low"] < nested["value"] < nested["high"]
    for bounds in (test, nested):
        text = f"95% confidence interval {bounds['low']:.2%} to {bounds['high']:.2%}"
        assert text in normalize_whitespace(format_results(results))


def test_rows_of_weight_zero_affect_no_score(evaluate_table):
    rng = np.random.default_rng(0)
    weights = rng.integers(4, size=400)
    columns = make_linear_columns(rng.normal(size=400) + 50 * (weights == 0), w=weights)
    results = evaluate_test(evaluate_table(columns, TEST_SECTION + RIDGE, data_keys='weights = "w"'))
    record = serialize_results(results)
    for bounds in (record["decision"]["corrected"], record["test"]):
        assert 0.5 < bounds["low"] < 1 < bounds["high"] < 2.5
    assert record["decision"]["constant"] == pytest.approx(5, rel=0.25)


def test_periods_follow_the_time_column_and_not_the_file_order(evaluate_table):
    rng = np.random.default_rng(0)
    columns = make_linear_columns(np.convolve(rng.normal(size=409), np.ones(10), "valid"), t=np.arange(400))
    order = rng.permutation(400)
    estimates = [
        serialize_results(evaluate_table(table, RIDGE, name, data_keys='time = "t"'))["decision"]["corrected"]
        for name, table in (("sorted", columns), ("shuffled", {key: columns[key][order] for key in columns}))
    ]
    assert estimates[0]["unit"] == "period"
    assert estimates[0]["units"] < 20
    assert estimates[1] == pytest.approx(estimates[0])


def test_too_few_groups_give_no_95_percent_claim(evaluate_table):
    columns = make_linear_columns(np.random.default_rng(0).normal(size=140), g=np.arange(140) // 20)
    sections = "[validation]\nfolds = 5\n" + TEST_SECTION + RIDGE
    results = evaluate_test(evaluate_table(columns, sections, data_keys='groups = "g"'))
    record, text = serialize_results(results), normalize_whitespace(format_results(results))
    for bounds in (record["decision"]["corrected"], record["test"]):
        assert (bounds["low"], bounds["high"]) == (None, None)
    assert "95%" not in text
    assert text.count("fewer than 6 independent groups") == 2
