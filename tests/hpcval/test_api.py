"""The Python API."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict

import hpcval
from tests.runs import (
    make_blobs,
    write_run,
)


def test_arrays_and_run_file_give_the_same_outcome(tmp_path):
    x, y = make_blobs()
    from_file = hpcval.run(write_run(tmp_path), threads=1)
    grid = {"family": "svm", "C": 2.0 ** np.arange(-1, 6, 2), "gamma": {"log2": (-3, 1, 2)}}
    from_arrays = hpcval.validate(x, y, grid)
    assert from_arrays.table == from_file.table == hpcval.results(tmp_path / "run.toml").table
    assert from_arrays.winner == from_file.winner
    assert from_arrays.predict(x).tolist() == from_file.predict(x).tolist()
    assert np.mean(from_arrays.predict(x) == y) > 0.8
    assert hpcval.results(tmp_path / "run.toml", metric="kappa").metric == "kappa"


def test_leave_one_group_out_regression_matches_sklearn():
    x, _ = make_blobs()
    y, groups = x @ [1, 2, 3, 4] + np.sin(np.arange(120)), np.arange(120) % 6
    outcome = hpcval.validate(x, y, {"family": "linear"}, groups=groups, validation={"scheme": "loocv"})
    y_pred = cross_val_predict(LinearRegression(), x, y, groups=groups, cv=LeaveOneGroupOut())
    assert outcome.winner.validation == pytest.approx(np.mean((y_pred - y) ** 2))


def test_data_frame_with_a_text_column_and_a_test_set(tmp_path):
    frame = pd.DataFrame({"size": np.arange(80.0), "colour": ["red", "blue"] * 40})
    labels = np.where(frame["colour"] == "red", "stop", "go")
    outcome = hpcval.validate(frame, labels, {"family": "tree"}, store=tmp_path, test={"fraction": 0.25})
    assert outcome.to_dict()["test"] is None
    assert outcome.test()["error"] == 0
    assert outcome.to_dict()["test"]["rows"] == 20
    assert outcome.predict(frame[["colour", "size"]]).tolist() == labels.tolist()


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        ({"gama": 1}, {}, r"^hpcval.validate: model\[1\].gama: .*did you mean 'gamma'"),
        ({}, {"validation": {"folds": 500}}, "^hpcval.validate: validation: folds = 500"),
        ({"family": "sklearn", "estimator": "sklearn.svm.SVR"}, {}, "is a regressor.*set `task`"),
        ({"C": [None, 1]}, {}, "None cannot be a run-file value"),
        ({}, {"task": "clasification"}, "did you mean 'classification'"),
        ({}, {"data": {"weights": "w"}}, "use a run file"),
        ({}, {"resources": {"threads": -1}}, "threads: -1"),
    ],
)
def test_invalid_arguments_raise_input_error(model, arguments, message):
    with pytest.raises(hpcval.InputError, match=message):
        hpcval.validate(*make_blobs(), {"family": "svm"} | model, **arguments)


def test_error_hints_use_python_syntax():
    x, y = make_blobs()
    with pytest.raises(hpcval.InputError, match=r'write \{"family": "svm"\}'):
        hpcval.validate(x, y, "svm")
    with pytest.raises(hpcval.InputError, match=r"^there is no test set; .*test=\{"):
        hpcval.validate(x, y, {"family": "svm"}).test()


def test_outcome_text_has_notes_table_and_selected_model():
    frame = pd.DataFrame({"size": np.arange(40.0) + 0.5, "day": pd.date_range("2024-01-01", periods=40)})
    outcome = hpcval.validate(frame, frame["size"] > 20, {"family": "tree", "depth": [1, 2]})
    (note,) = outcome.notes
    assert note.startswith("column 'day' holds dates")
    for expected in ("Note: column 'day'", "validation error", "The selected model is tree (depth = 1)"):
        assert expected in str(outcome)


@pytest.mark.parametrize("labels", [[False, True], ["1", "2"], [0.5, 1.5], [10, 9]])
def test_predictions_keep_the_labels_and_their_dtype(labels, monkeypatch):
    monkeypatch.setenv("PMI_SIZE", "2")  # Under a launcher, each process runs independently.
    x, y = make_blobs(40, class_count=2, spread=0.1)
    y = np.array(labels)[y - 1]
    y_pred = hpcval.validate(x, y, {"family": "svm"}, task="classification").predict(x)
    assert (y_pred.dtype, y_pred.tolist()) == (y.dtype, y.tolist())


def test_test_set_evaluation_is_logged_in_the_store_after_chdir(tmp_path, monkeypatch):
    write_run(tmp_path / "project", '[test]\nfraction = 0.5\n[[model]]\nfamily = "svm"')
    monkeypatch.chdir(tmp_path / "project")
    with pytest.raises(hpcval.InputError, match="threads: -1"):
        hpcval.run("run.toml", threads=-1)
    outcome = hpcval.run("run.toml")
    monkeypatch.chdir(tmp_path)
    outcome.test()
    assert hpcval.results("project/run.toml").to_dict()["test"]["rows"] == 60


def test_command_starts_without_importing_numpy():
    program = "import sys, hpcval.commands.app; print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"
