"""Model selection, `hpcval results` on a large store, and `hpcval report`."""

import contextlib
import io
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.measurement import Measurement
from benchmarks.paths import create_temporary_directory
from benchmarks.run_files import format_scene_run_file
from benchmarks.timing import (
    HPCVAL_COMMAND,
    run_command,
    time_call,
    time_command,
)
from hpcval.batch.output.terminal.results import print_results
from hpcval.batch.planner.plan_builder import load_plan_for_browsing
from hpcval.batch.results.run_results import load_results


def run_benchmarks(full: bool) -> Iterator[Measurement]:
    with create_temporary_directory() as directory:
        if full:
            run_file = _run_batch(directory / "pines.toml", format_scene_run_file())
            yield Measurement(
                "Selection and table, standard grid, 10,249 rows", _time_selection(run_file), target="0.15 s"
            )
            yield Measurement(
                "`report`, standard grid, 10,249 rows", time_command([*HPCVAL_COMMAND, "report", run_file])[0]
            )
        for row_count in (200_000, 2_000_000) if full else (200_000,):
            run_file = _run_ridge_grid(directory, row_count, lambda_count=100)
            yield Measurement(
                f"Selection and table, 100 candidates, {row_count:,} rows", _time_selection(run_file)
            )
        for lambda_count in (10_000, 100_000) if full else (10_000,):
            run_file = _run_ridge_grid(directory, 1000, lambda_count)
            for output_format in ("table", "json"):
                seconds, _ = time_command([*HPCVAL_COMMAND, "results", run_file, "--format", output_format])
                workload = (
                    f"`results --format {output_format}`, {10 * lambda_count:,} candidate-folds, 1,000 rows"
                )
                yield Measurement(workload, seconds, target="2 s" if lambda_count == 10_000 else "")


def _run_batch(run_file: Path, run_file_text: str) -> Path:
    run_file.write_text(run_file_text)
    run_command([*HPCVAL_COMMAND, "batch", run_file])
    return run_file


def _run_ridge_grid(directory: Path, row_count: int, lambda_count: int) -> Path:
    """Run a fine ridge grid and return its run file. Nearly equal scores are the bootstrap's worst case."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(row_count, 10))
    np.savez(directory / f"{row_count}.npz", x=x, y=x @ rng.normal(size=10) + 2 * rng.normal(size=row_count))
    lambda_range = f"{{ log10 = [-4, {2 - 6 / lambda_count!r}, {6 / lambda_count!r}] }}"
    run_file_text = (
        f'[data]\npath = "{row_count}.npz"\n[[model]]\nfamily = "linear"\nlambda = {lambda_range}\n'
    )
    return _run_batch(directory / f"ridge-{row_count}-{lambda_count}.toml", run_file_text)


def _time_selection(run_file: Path) -> float:
    """Return the seconds that `hpcval batch` takes to analyse and print results whose scores are computed."""
    results = load_results(load_plan_for_browsing(run_file))
    assert results.has_final_selection
    with contextlib.redirect_stdout(io.StringIO()):
        return time_call(lambda: print_results(results))[0]
