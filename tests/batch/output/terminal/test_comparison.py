"""The output of `hpcval compare`."""

import pytest

from hpcval.batch.analysis.comparison import compare_selected_models
from hpcval.batch.output.results_json import serialize_results
from hpcval.batch.output.terminal.comparison import format_comparison, serialize_comparison
from hpcval.batch.output.terminal.results import RESULT_FORMATTERS
from hpcval.batch.planner.plan_builder import load_plan
from hpcval.batch.results.run_results import Results, load_results
from hpcval.engine.errors import InputError
from tests.batch.output.helpers import LINEAR
from tests.command_line import invoke_hpcval


def test_paired_test_across_runs_equals_that_within_one_run(evaluate_table, regression_columns):
    strong_penalty, weak_penalty = LINEAR + "lambda = 0.3\n", LINEAR + "lambda = 0.01\n"
    runs = [
        evaluate_table(regression_columns, strong_penalty, "strong"),
        evaluate_table(regression_columns, weak_penalty, "weak"),
    ]
    record = serialize_comparison(compare_selected_models(runs))
    combined_record = serialize_results(evaluate_table(regression_columns, strong_penalty + weak_penalty))
    assert record["best"] == combined_record["selected"] == 1
    assert record["runs"][0]["p_value"] == pytest.approx(combined_record["candidates"][0]["p_value"])


def test_runs_with_different_features_get_paired_test(evaluate_table, regression_columns):
    base: Results = evaluate_table(regression_columns, LINEAR, "base")
    subset: Results = evaluate_table(regression_columns, LINEAR, "subset", data_keys='features = ["c"]')
    output = invoke_hpcval("compare", base.plan.run.path, subset.plan.run.path).stdout
    assert "It is significantly better than subset" in output


def test_runs_with_different_splits_are_listed_without_test(evaluate_table, regression_columns):
    base = evaluate_table(regression_columns, LINEAR, "base")
    reseeded = evaluate_table(regression_columns, LINEAR, "reseeded", top_level_keys="seed = 1")
    comparison = compare_selected_models([base, reseeded])
    assert comparison.paired_result is None
    for output_format in RESULT_FORMATTERS:
        assert "reseeded" in format_comparison(comparison, output_format)


def test_incomparable_runs_are_rejected(evaluate_table, write_table_run, regression_columns):
    base = evaluate_table(regression_columns, LINEAR, "base")
    negated = evaluate_table(regression_columns | {"y": -regression_columns["y"]}, LINEAR, "negated")
    other_metric = evaluate_table(regression_columns, LINEAR + '[select]\nmetric = "mae"', "mae")
    unstarted_path = write_table_run(regression_columns, LINEAR + "degree = 2", "new")
    for other_runs, expected_message in (
        ([negated], "rows or targets"),
        ([other_metric], "--metric"),
        ([load_results(load_plan(unstarted_path, save=False))], "hpcval batch"),
        ([], "two runs"),
    ):
        with pytest.raises(InputError, match=expected_message):
            compare_selected_models([base, *other_runs])
