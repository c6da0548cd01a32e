"""Whole runs of the `cnn` family, with and without PyTorch."""

import os
from functools import partial

import numpy as np
import pytest

import hpcval as api
from hpcval.batch.config.run_file import load_run
from hpcval.batch.planner.plan_builder import build_plan
from tests.runs import make_blobs, read_results_json, write_run

MODULE = """
from torch import nn

class Net(nn.Sequential):
    def __init__(self, output_count, width):
        super().__init__(nn.Flatten(), nn.Linear(4, width), nn.Tanh(), nn.Linear(width, output_count))
"""
RUN = """
[validation]
folds = 2
[[model]]
family = "cnn"
module = "nets:Net"
arguments = [{ width = 4 }, { width = 8 }]
rate = 0.05
epochs = [1, 20]
"""


@pytest.fixture
def without_torch(tmp_path):
    """Environment variables under which importing PyTorch fails."""
    (tmp_path / "blocked").mkdir()
    (tmp_path / "blocked" / "torch.py").write_text("raise ModuleNotFoundError('torch')")
    return {"PYTHONPATH": os.pathsep.join([str(tmp_path / "blocked"), os.environ.get("PYTHONPATH", "")])}


@pytest.mark.parametrize(
    ("row_shape", "model", "expected_image"),
    [
        ((32,), 'family = "cnn"', None),
        ((4, 8), 'family = "cnn"', [4, 8]),
        ((8, 8, 3), 'family = "cnn"\nbags = 2', [8, 8, 3]),
        ((1, 8, 6), 'family = "cnn"\nimage = [1, 8, 6]', [1, 8, 6]),
        ((4, 8), 'family = "mlp"', None),
    ],
)
def test_a_row_shape_is_the_default_image(tmp_path, row_shape, model, expected_image):
    np.savez(
        tmp_path / "x.npz", x=np.random.default_rng(0).normal(size=(40, *row_shape)), y=np.arange(40) % 2
    )
    (path := tmp_path / "run.toml").write_text(f'[data]\npath = "x.npz"\n[[model]]\n{model}')
    for _ in range(2):  # The second plan reads the dataset from the store.
        assert build_plan(load_run(path), True).candidates[0].params.get("image") == expected_image


def test_check_names_the_extra(tmp_path, hpcval, without_torch):
    process = hpcval("check", write_run(tmp_path, '[[model]]\nfamily = "cnn"'), status=2, env=without_torch)
    assert "pip install 'hpcval[torch]'" in " ".join(process.stderr.split())


@pytest.mark.slow
def test_a_module_is_computed_with_torch_and_browsed_without(torch, tmp_path, hpcval, without_torch):
    path = write_run(tmp_path, RUN)
    (tmp_path / "nets.py").write_text(MODULE)
    assert "cnn runs on " in hpcval("batch", path).stderr
    results = read_results_json(partial(hpcval, env=without_torch), path)
    assert len(results["candidates"]) == 4
    hpcval("report", path, "-o", tmp_path / "report.html", env=without_torch)
    y_pred = np.array(hpcval("predict", path, tmp_path / "data").stdout.split(), int)
    assert np.mean(y_pred == make_blobs()[1]) > 0.7


@pytest.mark.slow
def test_python_takes_a_module_class(torch, tmp_path):
    class Net(torch.nn.Linear):
        def __init__(self, output_count):
            super().__init__(4, output_count)

        def forward(self, x):
            return super().forward(x[:, 0])

    x, y = make_blobs()
    model = {"family": "cnn", "module": Net, "rate": 0.1, "epochs": 15}
    outcome = api.validate(x, y, model, validation={"folds": 2}, store=tmp_path)
    assert np.mean(outcome.predict(x) == y) > 0.7
