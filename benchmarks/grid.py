"""SVM grids with 10 folds, against GridSearchCV and, with --full, a precomputed-kernel loop."""

import os
import warnings
from collections.abc import Iterator
from statistics import geometric_mean

import numpy as np
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVC

from benchmarks.datasets import load_reference_data
from benchmarks.measurement import Measurement
from benchmarks.svm_grid import FOLD_COUNT, SvmGrid, describe_error_differences
from benchmarks.timing import time_call, time_until_timeout
from hpcval.engine.families.svm.bindings import get_instruction_set

BASELINE_TIMEOUT_SECONDS = 200
AVX2_ENVIRONMENT = {
    "HPCVAL_ISA": "avx2",
    "OPENBLAS_CORETYPE": "Haswell",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4",
}


def run_benchmarks(full: bool) -> Iterator[Measurement]:
    warnings.filterwarnings("ignore", "The least populated class")
    yield compare_with_grid_search(SvmGrid.from_reference_data("heart_scale"), FOLD_COUNT)
    if not full:
        return
    yield compare_with_grid_search(SvmGrid.from_reference_data("svmguide3"), FOLD_COUNT)
    yield compare_with_grid_search(SvmGrid.from_reference_data("dna"), 1)
    satimage, ratios = SvmGrid.from_reference_data("satimage"), []
    for grid in (
        satimage,
        SvmGrid.from_indian_pines(),
        *map(SvmGrid.from_first_rows, ("letter.gz", "a9a.xz")),
    ):
        measurement = compare_with_kernel_loop(grid)
        yield measurement
        ratios.append(measurement.ratio)
        if get_instruction_set() == "avx512":
            yield measure_without_avx512(grid, measurement.value)
    yield Measurement("Geometric mean of the four grids", geometric_mean(ratios), target="40x", unit="x")
    for grid in (
        SvmGrid("abalone, SVR", load_reference_data("abalone"), is_regression=True),
        SvmGrid("satimage, polynomial kernel", satimage.data, "polynomial"),
        SvmGrid("satimage, linear kernel", satimage.data, "linear", gamma_values=[1.0]),
    ):
        yield compare_with_kernel_loop(grid)


def compare_with_kernel_loop(grid: SvmGrid) -> Measurement:
    """Time the precomputed-kernel loop on the first fold, and multiply by FOLD_COUNT."""
    seconds, results = grid.time_hpcval()
    split = grid.build_splits()[0]
    fold_seconds, peer_losses = time_until_timeout(
        grid.compute_baseline_losses(split), BASELINE_TIMEOUT_SECONDS
    )
    losses = grid.get_fold_scores(results)[..., 0].T.ravel() * len(split[1])
    differences = np.abs(losses[: len(peer_losses)] - peer_losses)
    if grid.is_regression:
        agreement = f"first fold: MSE within {np.max(differences / peer_losses):.2%}"
    else:
        agreement = f"first fold: {describe_error_differences(differences)}"
    if unconverged_count := sum(not candidate["converged"] for candidate in results["candidates"]):
        agreement += f"; {unconverged_count} not converged"
    peer_name = f"precomputed-kernel loop, 1 fold x {FOLD_COUNT}"
    if len(peer_losses) < len(losses):
        peer_name += f" (timed out after {len(peer_losses)} of {len(losses)} candidates)"
    return Measurement(
        f"Grid on {grid.name}", seconds, peer_name, FOLD_COUNT * fold_seconds, "20x", agreement
    )


def compare_with_grid_search(grid: SvmGrid, timed_fold_count: int) -> Measurement:
    """Time GridSearchCV on the first `timed_fold_count` folds, and extrapolate to FOLD_COUNT."""
    seconds, results = grid.time_hpcval()
    splits = grid.build_splits()[:timed_fold_count]
    fold_sizes = [len(validation_indices) for _, validation_indices in splits]
    param_grid = {"svc__C": grid.c_values, "svc__gamma": grid.gamma_values}
    search = GridSearchCV(make_pipeline(MinMaxScaler((-1, 1)), SVC()), param_grid, cv=splits, refit=False)
    peer_seconds, _ = time_call(lambda: search.fit(*grid.data))
    peer_error_counts = sum(
        (1 - search.cv_results_[f"split{fold_index}_test_score"]) * fold_size
        for fold_index, fold_size in enumerate(fold_sizes)
    )
    error_counts = (grid.get_fold_scores(results)[..., :timed_fold_count] @ fold_sizes).ravel()
    peer_name = "GridSearchCV"
    if timed_fold_count < FOLD_COUNT:
        peer_name += f" (extrapolated from {timed_fold_count} of {FOLD_COUNT} folds)"
    return Measurement(
        f"Grid on {grid.name}",
        seconds,
        peer_name,
        peer_seconds * FOLD_COUNT / timed_fold_count,
        "10x, or 2 s",
        describe_error_differences(np.abs(error_counts - peer_error_counts)),
    )


def measure_without_avx512(grid: SvmGrid, avx512_seconds: float) -> Measurement:
    seconds, _ = grid.time_hpcval(env=os.environ | AVX2_ENVIRONMENT)
    return Measurement(f"Grid on {grid.name}, AVX2", seconds, "AVX-512", avx512_seconds, "0.67x")
