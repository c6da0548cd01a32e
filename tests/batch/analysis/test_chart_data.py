"""Chart records, and the heat map, validation curve and confusion matrix of a score table."""

import numpy as np
import pytest

from hpcval.batch.analysis.chart import Chart, Mark, Series
from hpcval.batch.analysis.fold_aggregation import pool_confusion_matrix
from hpcval.batch.analysis.heat_map import build_heat_map
from hpcval.batch.analysis.validation_curve import build_validation_curve
from hpcval.batch.results.run_results import Results

SVM_GRID = '[[model]]\nfamily = "svm"\nC = { log2 = [-1, 5, 2] }\ngamma = [0.1, 1, 10]\n'


def test_heat_map_curve_and_confusion_matrix_match_score_table(evaluate_table, binary_columns):
    results: Results = evaluate_table(binary_columns, SVM_GRID)
    scores, selected_index = results.table.validation.reshape(4, 3), results.selected_index
    heat_map = build_heat_map(results, selected_index)
    assert (heat_map.row_hyperparameter, heat_map.column_hyperparameter) == ("C", "gamma")
    assert heat_map.column_labels == ["0.1", "1", "10"]
    np.testing.assert_array_equal(heat_map.scores, scores)
    np.testing.assert_array_equal(build_heat_map(results, 11, max_value_count=2).scores, scores[2:, 1:])
    curve = build_validation_curve(results, selected_index, "C")
    assert curve.series[1].y == pytest.approx(100 * scores[:, selected_index % 3])
    assert [mark.x for mark in curve.marks] == [results.selected_candidate.params["C"]]
    assert 1 - pool_confusion_matrix(results, selected_index).overall_accuracy == pytest.approx(scores.min())


@pytest.mark.parametrize(
    ("model_keys", "expected_axes"),
    [
        ('family = "linear"\npenalty = ["l1", "l2"]', None),
        ('family = "linear"\npreprocess = { reduce = ["none", "pca"], components = [1, 2] }', None),
        ('family = "svm"\nkernel = ["linear", "rbf", "sigmoid"]\ngamma = [0.1, 1]', ("kernel", "gamma")),
        (
            'family = "forest"\ntrees = [2, 3]\nfeatures = { uniform = [0.1, 1] }\n'
            'leaf_size = { uniform = [1, 40] }\n[search]\nmethod = "tpe"\ncandidates = 6',
            ("features", "trees"),
        ),
    ],
)
def test_heat_map_has_crossed_axes_and_no_empty_cells(
    evaluate_table, binary_columns, model_keys, expected_axes
):
    results = evaluate_table(binary_columns, f"[validation]\nfolds = 2\n[[model]]\n{model_keys}\n")
    heat_map = build_heat_map(results, len(results.plan.candidates) - 1)
    assert (heat_map and (heat_map.row_hyperparameter, heat_map.column_hyperparameter)) == expected_axes
    assert heat_map is None or (heat_map.candidate_indices >= 0).all()


def test_chart_record_has_stable_keys_and_round_trips():
    chart = Chart(
        title="t",
        x_label="x",
        y_label="y",
        series=[Series(name="s", x=[0, 1], y=[2, None], error=[0.5, None], style="bars")],
        log_y=True,
        ticks=["a", "b"],
        marks=[Mark(name="m", x=1)],
        sentence="caption",
    )
    expected = {
        "title": "t",
        "x_label": "x",
        "y_label": "y",
        "series": [{"name": "s", "x": [0, 1], "y": [2, None], "error": [0.5, None], "style": "bars"}],
        "log_x": False,
        "log_y": True,
        "ticks": ["a", "b"],
        "marks": [{"name": "m", "x": 1}],
        "sentence": "caption",
    }
    assert chart.to_record() == expected
    assert Chart.from_record(expected) == chart


def test_validation_curve_counts_the_candidates_that_racing_dropped(evaluate_table, binary_columns):
    grid = '[[model]]\nfamily = "svm"\nC = [1e-6, 1, 2]\n[search]\nrace = true'
    results: Results = evaluate_table(binary_columns, grid)
    assert build_validation_curve(results, 1, "C").sentence.startswith("Racing dropped 1 of these")
