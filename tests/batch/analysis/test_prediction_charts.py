"""Charts of the selected model's out-of-fold predictions, and nested estimates by model."""

import numpy as np
import pytest

from hpcval.batch.analysis.prediction_charts import build_prediction_charts
from hpcval.batch.output.results_json import serialize_results
from tests.runs import make_blobs, run_batch, write_run

LINEAR = "[[model]]\nfamily = 'linear'\nlambda = [0.01, 1]\n"


def build_charts(directory, text, data):
    results = run_batch(write_run(directory, text, data))
    return results, build_prediction_charts(results, results.selected_index)


@pytest.mark.parametrize(("metric", "chart_index"), [("auc", 0), ("average-precision", 1)])
def test_legend_has_the_score_of_the_table(tmp_path, metric, chart_index):
    text = f"positive = 1\n[select]\nmetric = '{metric}'\n{LINEAR}"
    results, charts = build_charts(tmp_path, text, make_blobs(80, 2, spread=3))
    assert [chart.title for chart in charts] == [
        f"{name} for class 1" for name in ("ROC curve", "Precision-recall curve", "Calibration")
    ]
    assert f"{results.table.validation[results.selected_index]:.3f})" in charts[chart_index].series[0].name


def test_decision_values_get_no_calibration_chart(tmp_path):
    _, charts = build_charts(tmp_path, "[select]\nmetric = 'auc'\n[[model]]\nfamily = 'svm'", make_blobs(45))
    assert [len(chart.series) for chart in charts] == [4, 3]


def test_leave_one_out_scores_are_pooled(tmp_path):
    text = f"[validation]\nscheme = 'loocv'\n[select]\nmetric = 'brier'\n{LINEAR}"
    assert "pooled" in build_charts(tmp_path, text, make_blobs(12, 2))[1][0].sentence


def test_browsing_computes_no_scores(tmp_path):
    assert build_charts(tmp_path, LINEAR, make_blobs(30, 2))[1] == []


def test_regression_chart_has_the_validation_error(tmp_path):
    x = make_blobs(40)[0]
    results, (chart,) = build_charts(tmp_path, LINEAR, (x[:, 1:], x[:, 0]))
    points = chart.series[0]
    assert sorted(points.y) == sorted(x[:, 0])
    assert np.square(np.subtract(points.x, points.y)).mean() == pytest.approx(results.table.validation.min())


def test_nested_estimate_of_a_model_equals_that_of_its_own_run(tmp_path):
    tables, data = [LINEAR, "[[model]]\nfamily = 'tree'\ndepth = [1, 3]\n"], make_blobs(60, spread=2)

    def run_nested(name, text):
        validation = "[validation]\nnested = true\nfolds = 3\ninner_folds = 2\n"
        return serialize_results(run_batch(write_run(tmp_path, validation + text, data, name)))

    combined = run_nested("both", "".join(tables))
    for index, (table, model) in enumerate(zip(tables, combined["models"], strict=True)):
        expected = run_nested(f"single{index}", table)["decision"]["nested"]
        assert model["nested"] == expected | {"chosen": [2 * index + chosen for chosen in expected["chosen"]]}
        assert (
            f"{model['label']} {expected['value']:.2%}" in combined["decision"]["sentences"]["nested_models"]
        )
