"""SVMs on synthetic land cover and sparse text, both too large for a complete run of GridSearchCV."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVC

from benchmarks.datasets import generate_documents
from benchmarks.measurement import Measurement, describe_table_agreement
from benchmarks.paths import create_temporary_directory
from benchmarks.run_files import NO_SCALING, SINGLE_FOLD
from benchmarks.svm_grid import FOLD_COUNT, SvmGrid
from benchmarks.timing import (
    HPCVAL_COMMAND,
    measure_time_and_memory,
    read_results,
    remove_store,
    time_until_timeout,
)

PEER_TIMEOUT_SECONDS = 400


def run_benchmarks(full: bool) -> Iterator[Measurement]:
    grid = SvmGrid.from_land_cover(80_000 if full else 6_000)
    with create_temporary_directory() as directory:
        run_file = grid.write_run_file(directory)
        seconds, peak_gigabytes, results = measure_batch(run_file, "8GB")
        target = "20x in 8 GB" if full else ""
        measurement = compare_with_sampled_fits(grid, seconds, results, target, with_scaling=True)
        yield replace(measurement, agreement=f"{measurement.agreement}; peak {peak_gigabytes:.1f} GB")
        if full:
            yield compare_memory_limits(run_file)
    row_count = 20_000 if full else 2_000
    grid = SvmGrid(
        f"sparse text, {row_count:,} x 1,000,000, 3 x 3",
        generate_documents(row_count),
        c_values=[1, 8, 64],
        gamma_values=[2**-5, 0.25, 2],
    )
    seconds, results = grid.time_hpcval(NO_SCALING)
    yield compare_with_sampled_fits(grid, seconds, results, "5x", with_scaling=False)


def measure_batch(run_file: Path, memory_limit: str) -> tuple[float, float, dict[str, Any]]:
    """Return `(seconds, peak_gigabytes, results)` for `hpcval batch` from an empty store."""
    remove_store(run_file)
    seconds, peak_gigabytes = measure_time_and_memory(
        [*HPCVAL_COMMAND, "batch", run_file, "--memory", memory_limit]
    )
    return seconds, peak_gigabytes, read_results(run_file)


def compare_memory_limits(run_file: Path) -> Measurement:
    """Run one fold in 2 GB and in 8 GB. Folds run sequentially, so one needs as much memory as ten."""
    run_file.write_text(run_file.read_text().replace("[validation]\n", SINGLE_FOLD))
    seconds, peak_gigabytes, results = measure_batch(run_file, "2GB")
    baseline_seconds, _, expected_results = measure_batch(run_file, "8GB")
    agreement = f"{describe_table_agreement(results, expected_results)}; peak {peak_gigabytes:.1f} GB"
    workload = "One fold of that grid, and the refit, in 2 GB"
    return Measurement(workload, seconds, "in 8 GB", baseline_seconds, "finishes", agreement)


def compare_with_sampled_fits(
    grid: SvmGrid, seconds: float, results: dict[str, Any], target: str, with_scaling: bool
) -> Measurement:
    """Extrapolate GridSearchCV's time from the first fold and one candidate per row and column of `grid`."""
    x, y = grid.data
    train_indices, validation_indices = grid.build_splits()[0]
    if with_scaling:
        x = MinMaxScaler((-1, 1)).fit(x[train_indices]).transform(x)
    axis_length = len(grid.c_values)
    grid_points = [(c_index, (2 * c_index + 1) % axis_length) for c_index in range(axis_length)]

    def count_errors(c_index: int, gamma_index: int) -> int:
        estimator = SVC(C=grid.c_values[c_index], gamma=grid.gamma_values[gamma_index], cache_size=2000)
        y_pred = estimator.fit(x[train_indices], y[train_indices]).predict(x[validation_indices])
        return np.sum(y_pred != y[validation_indices])

    sample_seconds, peer_error_counts = time_until_timeout(
        (count_errors(*point) for point in grid_points), PEER_TIMEOUT_SECONDS
    )
    timed_count, fold_size = len(peer_error_counts), len(validation_indices)
    fold_scores = grid.get_fold_scores(results)
    error_counts = [fold_scores[*point, 0] * fold_size for point in grid_points[:timed_count]]
    max_difference = np.abs(np.subtract(error_counts, peer_error_counts)).max()
    peer_name = f"GridSearchCV, extrapolated from {axis_length} of {axis_length**2 * FOLD_COUNT} fits"
    if timed_count < axis_length:
        peer_name += f" (timed out after {timed_count})"
    agreement = f"those fits within {max_difference:.0f} of {fold_size:,} rows"
    peer_seconds = sample_seconds * axis_length * FOLD_COUNT
    return Measurement(f"Grid on {grid.name}", seconds, peer_name, peer_seconds, target, agreement)
