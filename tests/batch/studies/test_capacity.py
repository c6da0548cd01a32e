"""The capacity study."""

import numpy as np
import pytest

from tests.batch.studies.linear_data import LINEAR_TABLE, make_linear_data
from tests.command_line import invoke_hpcval
from tests.runs import read_results_json


def test_least_squares_error_peaks_at_the_interpolation_threshold(run_study, write_csv_run):
    text = "[validation]\nfolds = 5\n[preprocess]\nselect = [2, 10, 20, 30, 39, 60, 200]\n" + LINEAR_TABLE
    (chart,) = run_study("capacity", write_csv_run(text, **make_linear_data(50, 200, noise=0.3)))
    assert chart["marks"] == [{"name": "interpolation threshold", "x": 39}]
    assert np.argmax(chart["series"]["validation"]["y"]) == 4
    assert "double descent" in chart["sentence"]


def test_label_noise_affects_training_labels_only(run_study, write_csv_run):
    x = make_linear_data(1000, 1)["x"]
    path = write_csv_run('[[model]]\nfamily = "tree"\ndepth = [1, "none"]\n', x, y=x[:, 0] > 0)
    (chart,) = run_study("capacity", path, "--label-noise", 0.2)
    assert chart["ticks"] == ["1", "none"]
    assert chart["series"]["training"]["y"] == pytest.approx([0.2, 0], abs=0.02)
    assert chart["series"]["validation"]["y"] == pytest.approx([0, 0.2], abs=0.03)


@pytest.mark.parametrize(
    ("model", "ending"),
    [
        ('family = "linear"\ndegree = [1, 4]', ": overfitting."),
        (
            'family = "mlp"\nwidth = 4\ndepth = [1, 30]\noptimizer = "sgd"\nrate = 0.1\nepochs = 20',
            "are undertrained.",
        ),
    ],
)
def test_overfitting_is_reported_only_if_the_training_error_does_not_worsen(
    run_study, write_csv_run, model, ending
):
    path = write_csv_run(f"[validation]\nfolds = 3\n[[model]]\n{model}\n", **make_linear_data(90, 3))
    assert run_study("capacity", path)[0]["sentence"].endswith(ending)


def test_sweep_passes_through_the_selected_candidate(run_study, write_csv_run):
    path = write_csv_run(
        LINEAR_TABLE + "degree = [1, 2]\nlambda = [0.01, 0.1, 10]\n", **make_linear_data(100, 3)
    )
    (chart,) = run_study("capacity", path)
    results = read_results_json(invoke_hpcval, path)
    degree = results["candidates"][results["selected"]]["params"]["degree"]
    sweep_scores = [
        candidate["validation"]
        for candidate in results["candidates"]
        if candidate["params"]["degree"] == degree
    ]
    assert chart["series"]["validation"]["y"] == pytest.approx(sweep_scores[::-1])
    assert run_study("capacity", path, "--setting", "degree")[0]["series"]["validation"]["x"] == [1, 2]


def test_best_score_at_the_highest_capacity_is_stated_without_an_exponent(run_study, write_csv_run):
    data = make_linear_data(40, 2)
    path = write_csv_run(LINEAR_TABLE + "lambda = [0.01, 100]\n", data["x"], y=100 * data["y"])
    (chart,) = run_study("capacity", path)
    score = chart["series"]["validation"]["y"][-1]
    assert chart["sentence"].endswith(
        f"{score:,.0f} at lambda = 0.01, the highest capacity that was evaluated."
    )
