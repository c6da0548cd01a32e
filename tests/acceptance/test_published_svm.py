"""LIBSVM's results on public data, through complete runs."""

import numpy as np
import pytest
from sklearn.model_selection import KFold, StratifiedKFold

from benchmarks.datasets import load_indian_pines, read_libsvm
from benchmarks.svm_grid import SvmGrid
from tests.command_line import invoke_hpcval
from tests.runs import read_results_json


@pytest.mark.parametrize(
    ("name", "scale", "hyperparameters", "expected_correct", "row_count", "max_difference"),
    [
        ("svmguide1", "none", "", 2677, 4000, 1),
        ("svmguide1", "range", "", 3846, 4000, 1),
        ("svmguide1", "range", "C = 2\ngamma = 2", 3875, 4000, 1),
        ("svmguide3", "none", "", 1, 41, 1),
        ("svmguide3", "range", "", 5, 41, 1),
        ("svmguide3", "range", "C = 128\ngamma = 0.125", 36, 41, 1),
        ("satimage", "range", "C = 16\ngamma = 1", 1826, 2000, 3),
        ("dna", "none", "C = 8\ngamma = 0.015625", 1132, 1186, 3),
        pytest.param("letter.gz", "range", "C = 16\ngamma = 4", 4886, 5000, 3, marks=pytest.mark.slow),
    ],
)
def test_test_set_accuracy(
    tmp_path, reference, name, scale, hyperparameters, expected_correct, row_count, max_difference
):
    test_name = name.replace(".gz", ".t.gz") if name.endswith(".gz") else f"{name}.t"
    path = tmp_path / "run.toml"
    path.write_text(
        f'[data]\npath = "{reference / name}"\n[test]\npath = "{reference / test_name}"\n'
        f'[validation]\nfolds = 2\n[preprocess]\nscale = "{scale}"\n'
        f'[[model]]\nfamily = "svm"\n{hyperparameters}\n[select]\nmetric = "error"'
    )
    invoke_hpcval("batch", path)
    invoke_hpcval("test", path)
    test_evaluation = read_results_json(invoke_hpcval, path)["test"]
    assert test_evaluation["rows"] == row_count
    assert abs(round((1 - test_evaluation["score"]) * row_count) - expected_correct) <= max_difference


def compute_grid_losses(tmp_path, grid, splitter):
    """Return hpcval's and LIBSVM's loss for each candidate in `grid`, summed over the validation rows."""
    path = grid.write_run_file(tmp_path, validation_toml=f"folds = {splitter.n_splits}")
    invoke_hpcval("batch", path)
    results, splits = read_results_json(invoke_hpcval, path), list(splitter.split(*grid.data))
    assert all(candidate["converged"] for candidate in results["candidates"])
    expected = np.sum([list(grid.compute_baseline_losses(split)) for split in splits], axis=0)
    fold_sizes = [len(validation_indices) for _, validation_indices in splits]
    return (grid.get_fold_scores(results) @ fold_sizes).T.ravel(), expected


@pytest.mark.slow
@pytest.mark.parametrize("name", ["satimage", "Indian Pines"])
def test_every_candidate_of_the_standard_grid(tmp_path, reference, name):
    x, y = (
        read_libsvm(reference / name) if name == "satimage" else (array[::3] for array in load_indian_pines())
    )
    splitter = StratifiedKFold(3, shuffle=True, random_state=0)
    actual, expected = compute_grid_losses(tmp_path, SvmGrid(name, (x, y)), splitter)
    assert np.abs(actual - expected).max() <= max(3, 0.0015 * len(y)) + 1e-6


@pytest.mark.slow
def test_svr_on_abalone(tmp_path, reference):
    grid = SvmGrid(
        "abalone",
        read_libsvm(reference / "abalone"),
        is_regression=True,
        c_values=[1, 10, 100],
        gamma_values=[0.1, 0.5],
    )
    actual, expected = compute_grid_losses(tmp_path, grid, KFold(2, shuffle=True, random_state=0))
    assert actual == pytest.approx(expected, rel=1e-3)
