"""Error counts of the standard grid on all ten folds, against LIBSVM's. Runs only with --full."""

import warnings
from collections.abc import Iterator

import numpy as np

from benchmarks.measurement import Measurement
from benchmarks.svm_grid import SvmGrid, describe_error_differences


def run_benchmarks(full: bool) -> Iterator[Measurement]:
    warnings.filterwarnings("ignore", "The least populated class")
    if full:
        yield compare_error_counts(SvmGrid.from_reference_data("satimage"))
        yield compare_error_counts(SvmGrid.from_indian_pines())


def compare_error_counts(grid: SvmGrid) -> Measurement:
    _, results = grid.time_hpcval()
    splits = grid.build_splits()
    fold_sizes = [len(validation_indices) for _, validation_indices in splits]
    error_counts = (grid.get_fold_scores(results) @ fold_sizes).T.ravel()
    expected_counts = np.sum([list(grid.compute_baseline_losses(split)) for split in splits], axis=0)
    differences = np.abs(error_counts - expected_counts)
    return Measurement(
        f"Maximum difference from LIBSVM's error count, {grid.name}",
        round(differences.max()),
        target=f"{int(0.0015 * len(grid.data[1]))} rows",
        agreement=describe_error_differences(differences),
        unit="rows",
    )
