"""The scores that examples/indian-pines documents."""

import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import rasterio
import scipy.io

from tests.runs import read_results_json

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")]


@pytest.fixture
def example_directory(tmp_path):
    source = Path(__file__).parents[2] / "examples" / "indian-pines"
    return shutil.copytree(source, tmp_path / "example", ignore=shutil.ignore_patterns("hpcval-store"))


@pytest.mark.parametrize(
    ("name", "low", "high"),
    [
        ("bands-random", 0.795, 0.825),
        ("profiles-random", 0.94, 1),
        ("bands-blocks", 0.6, 0.79),
        ("profiles-blocks", 0.79, 0.9),
        ("bands-fields", 0.35, 0.55),
        ("profiles-fields", 0.3, 0.5),
    ],
)
def test_accuracy_is_in_the_documented_range(example_directory, hpcval, name, low, high):
    hpcval("batch", example_directory / f"{name}.toml")
    results = read_results_json(hpcval, example_directory / f"{name}.toml")
    assert low < 1 - results["candidates"][results["selected"]]["validation"] < high


def test_paper_table_is_near_the_documented_one(example_directory, hpcval):
    path = example_directory / "paper.toml"
    path.write_text(path.read_text().replace("repeats = 10", "repeats = 2"))
    hpcval("batch", path)
    records = json.loads(hpcval("test", path, "--format=json").stdout)["benchmark"]
    accuracies = [record["mean"] for record in records if record["metric"] == "accuracy"]
    assert accuracies == pytest.approx([0.675, 0.639, 0.853, 0.896], abs=0.03)


def test_map_is_identical_on_two_ranks(example_directory, hpcval, require):
    mpiexec = require(
        shutil.which("mpiexec", path=f"{Path(sys.executable).parent}:{os.environ['PATH']}"), "mpiexec"
    )
    run_path, cube_path = (
        example_directory / "workflow.toml",
        example_directory / "Indian_pines_corrected.mat",
    )
    hpcval("batch", run_path)
    assert "woods" in hpcval("test", run_path).stdout
    hpcval("predict", run_path, cube_path, "--output", example_directory / "serial.tif")
    hpcval(
        "predict",
        run_path,
        cube_path,
        "--output",
        example_directory / "parallel.tif",
        launcher=[mpiexec, "-n", 2],
    )
    with (
        rasterio.open(example_directory / "serial.tif") as serial_map,
        rasterio.open(example_directory / "parallel.tif") as parallel_map,
    ):
        y_pred = serial_map.read(1)
        assert np.array_equal(y_pred, parallel_map.read(1))
    y_true = scipy.io.loadmat(example_directory / "Indian_pines_gt.mat")["indian_pines_gt"]
    test = read_results_json(hpcval, run_path)["test"]
    non_test_error_count = (y_pred != y_true)[y_true > 0].sum() - round(test["score"] * test["rows"])
    assert 0 <= non_test_error_count < 0.1 * (np.count_nonzero(y_true) - test["rows"])
