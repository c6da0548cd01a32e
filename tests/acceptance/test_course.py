"""The course's run files on MNIST-1D, checked against the claims of its README."""

import importlib.util
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.runs import (
    read_results_json,
)

COURSE_DIRECTORY = Path(__file__).parents[2] / "examples" / "course"
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def course_directory(tmp_path_factory, require):
    require(importlib.util.find_spec("mnist1d"), "the mnist1d package")
    directory = tmp_path_factory.mktemp("course")
    for path in (*COURSE_DIRECTORY.glob("*.toml"), *COURSE_DIRECTORY.glob("*.py")):
        shutil.copy(path, directory)
    subprocess.run([sys.executable, directory / "make_data.py"], check=True)
    return directory


def evaluate_test_error(hpcval, path):
    hpcval("test", path)
    return read_results_json(hpcval, path)["test"]["score"]


def test_generated_data_matches_the_published_dataset(course_directory, reference):
    published = np.load(reference / "mnist1d.npz")
    for name, suffix in (("train", ""), ("test", "_test")):
        generated = np.loadtxt(course_directory / f"mnist1d-{name}.csv", delimiter=",", skiprows=1)
        np.testing.assert_allclose(
            generated, np.column_stack([published[f"y{suffix}"], published[f"x{suffix}"]]), atol=1e-6
        )


def test_plain_sgd_reaches_zero_training_error_while_validation_loss_rises(
    course_directory, run_study, hpcval
):
    error, loss = (chart["series"] for chart in run_study("epochs", course_directory / "overfit.toml"))
    assert error["training"]["y"][-1] == 0
    assert 0.33 <= error["validation"]["y"][-1] <= 0.42
    assert loss["validation"]["y"][-1] > 1.5 * min(loss["validation"]["y"])
    assert 0.33 <= evaluate_test_error(hpcval, course_directory / "overfit.toml") <= 0.42


def test_selected_regularisers_halve_the_test_error(course_directory, hpcval):
    hpcval("batch", course_directory / "regularisers.toml")
    assert evaluate_test_error(hpcval, course_directory / "regularisers.toml") <= 0.20


def test_selected_cnn_has_at_most_7_percent_test_error(torch, course_directory, hpcval):
    hpcval("batch", course_directory / "cnn.toml")
    assert evaluate_test_error(hpcval, course_directory / "cnn.toml") <= 0.07


def test_width_sweep_shows_double_descent(course_directory, run_study):
    (chart,) = run_study("capacity", course_directory / "double-descent.toml")
    width, error = (np.array(chart["series"]["validation"][axis]) for axis in "xy")
    threshold = chart["marks"][0]["x"]
    peak = error[(threshold / 2 <= width) & (width <= threshold)].max()
    assert peak > error[width < threshold / 2].min() + 0.03
    assert peak > error[-1] + 0.08
    assert "double descent" in chart["sentence"]


@pytest.mark.parametrize(
    "command", re.findall(r"^hpcval (study .*)", (COURSE_DIRECTORY / "README.md").read_text(), re.M)
)
def test_each_lesson_command_writes_a_plot(course_directory, hpcval, request, command):
    arguments = shlex.split(command)
    if {"cnn.toml", "tangent.toml"} & set(arguments):
        request.getfixturevalue("torch")
    hpcval(*arguments, cwd=course_directory)
    assert (course_directory / arguments[-1]).read_bytes().startswith(b"\x89PNG")
