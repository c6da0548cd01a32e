"""The standard grid and small networks with two threads and with two MPI ranks, against one core."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.measurement import Measurement, describe_table_agreement
from benchmarks.paths import create_temporary_directory, get_reference_path
from benchmarks.svm_grid import SvmGrid
from benchmarks.timing import build_mpi_launcher, time_batch, time_interleaved

NETWORK_TOMLS = {
    "6 MLPs": 'family = "mlp"\nepochs = 50\nweight_decay = { log10 = [-6, -1, 1] }',
    "2 CNNs": 'family = "cnn"\nchannels = 16\ndepth = 2\nepochs = 20\ndropout = [0, 0.2]',
}


def run_benchmarks(full: bool) -> Iterator[Measurement]:
    grids = [(SvmGrid.from_uneven_classes(), "1.7x")]
    if full:
        grids.append((SvmGrid.from_indian_pines(), "1.8x"))
    round_count = 5 if full else 3
    for grid, target in grids:
        with create_temporary_directory() as directory:
            yield from compare_core_counts(
                f"Grid on {grid.name}", grid.write_run_file(directory), target, round_count
            )
    data_path = get_reference_path("mnist1d.npz")
    for name, model_toml in NETWORK_TOMLS.items():
        with create_temporary_directory() as directory:
            run_file = directory / "run.toml"
            run_file.write_text(
                f'[data]\npath = "{data_path}:x"\ntarget = "y"\ntask = "classification"\n'
                f"[validation]\nfolds = 5\n[[model]]\n{model_toml}\n"
            )
            yield from compare_core_counts(f"{name} on MNIST-1D, 5 folds", run_file, "", round_count)


def compare_core_counts(name: str, run_file: Path, target: str, round_count: int) -> Iterator[Measurement]:
    timer = partial(time_batch, run_file)
    timers = [timer, partial(timer, 2), partial(timer, 2, build_mpi_launcher(2))]
    (serial_seconds, expected_results), *parallel_runs = time_interleaved(round_count, timers)
    for mode, (seconds, results) in zip(("2 threads", "2 ranks"), parallel_runs, strict=True):
        agreement = describe_table_agreement(results, expected_results)
        yield Measurement(f"{name}, {mode}", seconds, "1 core", serial_seconds, target, agreement)
