"""The training-curves study."""

import numpy as np

from tests.batch.studies.linear_data import make_linear_data


def test_training_curves_mark_the_early_stopping_epoch(run_study, write_csv_run):
    text = '[[model]]\nfamily = "constant"\n[[model]]\nfamily = "mlp"\nearly_stopping = true\npatience = 4\n'
    _, loss_chart = run_study(
        "epochs", write_csv_run(text + "rate = 0.03\n", **make_linear_data(100, 20, noise=3))
    )
    inner_series = loss_chart["series"]["inner split"]
    assert loss_chart["marks"] == [{"name": "stopping point", "x": inner_series["x"][-1] - 4}]
    assert inner_series["x"][1 + np.argmin(inner_series["y"][1:])] == loss_chart["marks"][0]["x"]


def test_curves_of_another_candidate_than_the_selected_one_are_named(run_study, write_csv_run):
    text = '[validation]\nfolds = 2\n[[model]]\nfamily = "linear"\n'
    text += '[[model]]\nfamily = "mlp"\nepochs = [1, 3]\n'
    error_chart, _ = run_study("epochs", write_csv_run(text, **make_linear_data(40, 2, noise=0.01)))
    assert "the best candidate that has, mlp (epochs = 3). Training error" in error_chart["sentence"]
