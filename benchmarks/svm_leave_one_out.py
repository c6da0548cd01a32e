"""SVM leave-one-out on svmguide1 over a 3 x 3 grid, against refitting with scikit-learn."""

from collections.abc import Iterator
from itertools import product

import numpy as np
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVC

from benchmarks.datasets import LabelledData, read_libsvm
from benchmarks.measurement import Measurement
from benchmarks.paths import create_temporary_directory, get_reference_path
from benchmarks.run_files import format_run_file
from benchmarks.svm_grid import SvmGrid
from benchmarks.timing import time_batch, time_call

GRID_VALUES = [0.5, 2.0, 8.0]
"""The values of both C and gamma."""


def run_benchmarks(full: bool) -> Iterator[Measurement]:
    data_path = get_reference_path("svmguide1")
    with create_temporary_directory() as directory:
        run_file = directory / "run.toml"
        model_toml = f'family = "svm"\nC = {GRID_VALUES}\ngamma = {GRID_VALUES}'
        validation_toml = '[validation]\nscheme = "loocv"\nduplicates = "ignore"'  # As scikit-learn does.
        run_file.write_text(format_run_file(data_path, validation_toml, model_toml))
        seconds, results = time_batch(run_file)
    grid = SvmGrid("svmguide1", read_libsvm(data_path), c_values=GRID_VALUES, gamma_values=GRID_VALUES)
    row_count, row_step = len(grid.data[1]), 1 if full else 200
    row_indices = np.arange(0, row_count, row_step)
    sample_seconds, peer_errors = time_call(
        lambda: np.array([compute_left_out_errors(grid.data, row_index) for row_index in row_indices]).T
    )
    errors = grid.get_fold_scores(results).reshape(-1, row_count)[:, row_indices]
    yield Measurement(
        "SVM leave-one-out on svmguide1, 3 x 3",
        seconds,
        "scikit-learn" if full else f"scikit-learn (extrapolated from every {row_step}th row)",
        sample_seconds * row_count / len(row_indices),
        "200x",
        f"{np.sum(errors != peer_errors)} of {peer_errors.size} predictions differ",
    )


def compute_left_out_errors(data: LabelledData, row_index: int) -> list[bool]:
    """Return whether each candidate misclassifies row `row_index` when fitted on the other rows."""
    x, y = data
    x_train, y_train = np.delete(x, row_index, axis=0), np.delete(y, row_index)
    pipelines = (
        make_pipeline(MinMaxScaler((-1, 1)), SVC(C=c, gamma=gamma))
        for c, gamma in product(GRID_VALUES, GRID_VALUES)
    )
    return [
        pipeline.fit(x_train, y_train).predict(x[[row_index]])[0] != y[row_index] for pipeline in pipelines
    ]
