"""A user's function as the metric: its scores, its direction, its interval, and browsing without it."""

import json
import pickle
import sys

import numpy as np
import pytest
from sklearn.metrics import fbeta_score

from hpcval import validate
from hpcval.batch.analysis.comparison import compare_selected_models
from hpcval.batch.analysis.selection import summarize_selection
from hpcval.batch.output.terminal.results import RESULT_FORMATTERS
from hpcval.batch.parallel.launch import open_pool
from hpcval.batch.planner.plan_builder import load_plan_for_browsing, override_selection
from hpcval.batch.results.run_results import Results, load_results
from hpcval.batch.runner.test_evaluation import evaluate_test_set
from hpcval.engine.errors import InputError
from tests.runs import make_blobs, run_batch, write_run

GRID = '[[model]]\nfamily = "linear"\nlambda = [0.01, 1, 1000]\n'
F2_SOURCE = """
from pathlib import Path
from sklearn.metrics import fbeta_score
Path(__file__).with_name("imported").touch()
def score(y_true, y_pred):
    return fbeta_score(y_true, y_pred, beta=2, pos_label=2)
"""
MSE_SOURCE = "def score(y_true, y_pred):\n    return {sign}((y_true - y_pred) ** 2).mean()\n"


@pytest.fixture(autouse=True)
def unload_module():
    yield
    sys.modules.pop("my_metrics", None)


def write_metric_run(directory, source, data, sections="[validation]\nfolds = 3\n"):
    (directory / "my_metrics.py").write_text(source)
    return write_run(directory, f'{sections}[select]\nmetric = "my_metrics:score"\n{GRID}', data)


def make_regression(row_count=300):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(row_count, 3)).round(4)
    return x, (x[:, 0] + rng.normal(size=row_count)).round(4)


def test_scores_are_stored_and_browsing_imports_nothing(tmp_path):
    x, y = make_blobs(90, 2)
    results = run_batch(path := write_metric_run(tmp_path, F2_SOURCE, (x, y)))
    splits = results.plan.splits
    for fold_index, score in enumerate(results.table.fold_scores[0]):
        positions = splits.get_positions([fold_index])
        positions = positions[splits.validation_mask[positions]]
        y_true, y_pred = y[splits.prediction_indices[positions]], results.predictions.values[0, positions] + 1
        assert score == pytest.approx(fbeta_score(y_true, y_pred, beta=2, pos_label=2))
    expected = RESULT_FORMATTERS["json"](results)
    (tmp_path / "imported").unlink()
    del sys.modules["my_metrics"]
    assert RESULT_FORMATTERS["json"](load_results(load_plan_for_browsing(path))) == expected
    assert not (tmp_path / "imported").exists()


@pytest.mark.parametrize("sign", ["", "-"])
def test_mean_squared_error_matches_the_built_in_metric(tmp_path, sign):
    sections = "[test]\nfraction = 0.2\n[validation]\nnested = true\nfolds = 5\ninner_folds = 2\n"
    path = write_metric_run(tmp_path, MSE_SOURCE.format(sign=sign), make_regression(), sections)
    run_batch(path)
    results, factor = load_results(load_plan_for_browsing(path)), -1 if sign else 1
    built_in = Results(
        override_selection(results.plan, "mse", None), results.predictions, results.nested_predictions
    )
    assert results.selected_index == built_in.selected_index
    assert factor * results.table.validation == pytest.approx(built_in.table.validation)
    assert factor * results.nested_estimate.score == pytest.approx(built_in.nested_estimate.score)
    summary, expected_summary = summarize_selection(results), summarize_selection(built_in)
    expected = expected_summary.estimate
    assert summary.estimate.high - summary.estimate.low == pytest.approx(
        expected.high - expected.low, rel=0.5
    )
    assert [item.kind for item in summary.diagnostics] == [item.kind for item in expected_summary.diagnostics]
    with open_pool() as pool:
        scores = evaluate_test_set(results, pool).scores
    assert factor * scores["my_metrics:score"] == pytest.approx(scores["mse"])


def test_edited_function_is_not_shown_with_old_scores(tmp_path):
    path = write_metric_run(tmp_path, MSE_SOURCE.format(sign=""), make_regression(60))
    first_scores = run_batch(path).table.validation
    (tmp_path / "my_metrics.py").write_text(MSE_SOURCE.format(sign="2 * "))
    record = json.loads(RESULT_FORMATTERS["json"](load_results(load_plan_for_browsing(path))))
    assert [candidate["validation"] for candidate in record["candidates"]] == [None] * 3
    assert run_batch(path).table.validation == pytest.approx(2 * first_scores)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def score(y_true, y_pred):\n    return 1", "distinguishes them"),
        ("def score(y_true):\n    return 1", "not a usable function"),
        ("", "cannot be imported"),
    ],
)
def test_unusable_function_is_refused(tmp_path, source, message):
    with pytest.raises(InputError, match=f"select.metric.*{message}"):
        run_batch(write_metric_run(tmp_path, source, make_regression(60)))


def test_validate_takes_a_callable():
    x, y = make_regression(60)
    options = {"family": "linear", "lambda": [0.01, 1000]}
    outcome = validate(
        x, y, options, select={"metric": lambda y_true, y_pred: np.abs(y_true - y_pred).mean()}
    )
    assert outcome.winner.validation == pytest.approx(
        validate(x, y, options, select={"metric": "mae"}).winner.validation
    )


def test_outcome_with_a_lambda_pickles():
    x, y = make_blobs(30)
    select = {"metric": lambda y_true, y_pred: (y_true != y_pred).mean()}
    outcome = validate(x, y, {"family": "tree"}, cv=2, select=select)
    assert pickle.loads(pickle.dumps(outcome)).table == outcome.table


def test_runs_in_different_stores_are_compared_without_the_function(tmp_path):
    x, y = make_regression(90)
    paths = []
    for name, features in (("all", x), ("first", x[:, :1])):
        (tmp_path / name).mkdir()
        paths.append(write_metric_run(tmp_path / name, MSE_SOURCE.format(sign="-"), (features, y)))
        run_batch(paths[-1])
        del sys.modules["my_metrics"]

    def compare_runs(metric=None):
        plans = [override_selection(load_plan_for_browsing(path), metric, None) for path in paths]
        return compare_selected_models(list(map(load_results, plans)))

    actual, expected = compare_runs(), compare_runs("mse")
    assert actual.best_run_index == expected.best_run_index and "my_metrics" not in sys.modules
    assert 0 < actual.paired_result.p_values.min() < 1
    assert actual.paired_result.p_values == pytest.approx(expected.paired_result.p_values, abs=0.1)
    paths[1].with_name("my_metrics.py").write_text(MSE_SOURCE.format(sign="-2 * "))
    with pytest.raises(InputError, match="the source of 'my_metrics:score' differs"):
        compare_runs()
