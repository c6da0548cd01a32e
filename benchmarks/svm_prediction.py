"""`hpcval predict` on synthetic land cover, against svm-predict with the same model, in CPU time."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from sklearn.datasets import dump_svmlight_file

from benchmarks.datasets import generate_land_cover
from benchmarks.measurement import Measurement
from benchmarks.paths import create_temporary_directory
from benchmarks.svm_grid import SvmGrid
from benchmarks.timing import (
    HPCVAL_COMMAND,
    measure_cpu_seconds,
    measure_time_and_memory,
    run_command,
    time_interleaved,
)


def run_benchmarks(full: bool) -> Iterator[Measurement]:
    if full:
        yield from measure_prediction(80_000, 700_000, sample_size=10_000, full=True)
    else:
        yield from measure_prediction(10_000, 70_000, sample_size=3_000, full=False)


def measure_prediction(
    train_count: int, row_count: int, sample_size: int, full: bool
) -> Iterator[Measurement]:
    """The model is selected on one fold. svm-predict is given `sample_size` rows, already scaled."""
    x, y = generate_land_cover(row_count, seed=1)
    with create_temporary_directory() as directory:
        grid = SvmGrid.from_land_cover(train_count)
        run_file = grid.write_run_file(directory, validation_toml='scheme = "holdout"\nfraction = 0.1')
        run_command([*HPCVAL_COMMAND, "batch", run_file])
        run_command([*HPCVAL_COMMAND, "libsvm", "export", run_file, "model", "range"], cwd=directory)
        for name, size in (("sample", sample_size), ("rows", row_count)):
            dump_svmlight_file(x[:size], y[:size], str(directory / name), zero_based=False)
        scaled_text = run_command(["svm-scale", "-r", "range", "sample"], cwd=directory)
        (directory / "scaled").write_text(scaled_text)
        (directory / "first_row").write_text(scaled_text[: scaled_text.index("\n") + 1])
        command = [*HPCVAL_COMMAND, "predict", run_file, "--output", directory / "predictions"]
        commands = [
            [*command, directory / "rows"],
            *(
                ["svm-predict", directory / name, directory / "model", directory / "expected"]
                for name in ("first_row", "scaled")
            ),
        ]
        timers = [partial(measure_cpu_seconds, arguments) for arguments in commands]
        (seconds, _), (load_seconds, _), (sample_seconds, _) = time_interleaved(3 if full else 1, timers)
        y_pred = (directory / "predictions").read_text().split()[:sample_size]
        mismatch_count = np.sum(np.array(y_pred) != (directory / "expected").read_text().split())
        yield Measurement(
            f"Predicting {row_count:,} rows with a model of {train_count:,}, CPU time",
            seconds,
            f"svm-predict (extrapolated from {sample_size:,} rows)",
            load_seconds + (sample_seconds - load_seconds) * row_count / sample_size,
            "30x" if full else "30x at 700,000 rows",
            f"{mismatch_count} of {sample_size:,} predictions differ",
        )
        if full:
            dump_svmlight_file(x[::3], y[::3], str(directory / "third"), zero_based=False)
            peak, third_peak = (
                measure_time_and_memory([*command, directory / name])[1] for name in ("rows", "third")
            )
            workload = f"Peak memory, predicting {row_count:,} rows"
            yield Measurement(workload, peak, "a third of the rows", third_peak, "1x", unit="GB")
