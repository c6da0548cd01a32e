"""Growth of time and memory with input size: each workload at a typical size and at ten times that size.

Each call runs in a fork with all libraries imported, so start-up time does not mask growth. A ratio
of 10 is linear. `--full` makes the sizes five times as large.
"""

import contextlib
import importlib
import multiprocessing
import os
import pkgutil
import resource
from collections.abc import Iterator
from pathlib import Path

import hpcval
from benchmarks.measurement import Measurement
from benchmarks.paths import create_temporary_directory
from benchmarks.timing import (
    time_call,
)
from benchmarks.workload_steps import Workload
from benchmarks.workloads import list_workloads

LIBRARIES = "higra matplotlib.figure openpyxl pyarrow.csv pyarrow.parquet rasterio sklearn.ensemble"


def measure_workload(workload: Workload, size: int) -> tuple[float, float]:
    """Return the seconds that `workload` takes at `size`, and its increase of the peak RSS in MiB."""

    def measure_in_child() -> None:
        initial_peak_kib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        seconds, _ = time_call(call)
        sender.send((seconds, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - initial_peak_kib) / 1024))

    with (
        create_temporary_directory() as directory,
        contextlib.chdir(directory),
        Path(os.devnull).open("w") as null_output,
        Path("log").open("w", buffering=1) as log,
        contextlib.redirect_stdout(null_output),
        contextlib.redirect_stderr(log),
    ):
        call, fork_context = workload.prepare(size), multiprocessing.get_context("fork")
        receiver, sender = fork_context.Pipe(duplex=False)
        child = fork_context.Process(target=measure_in_child)
        child.start()
        child.join()
        if child.exitcode:
            raise RuntimeError(f"{workload.name} failed:\n{Path('log').read_text()}")
        return receiver.recv()


def import_all_modules() -> None:
    modules = pkgutil.walk_packages([str(Path(hpcval.__file__).parent / "batch")], "hpcval.batch.")
    # Importing the MPI modules would initialise MPI, which does not support fork.
    module_names = [module.name for module in modules if ".parallel.mpi_" not in module.name]
    for name in (*LIBRARIES.split(), *module_names):
        importlib.import_module(name)


def compare_sizes(workload: Workload, size: int) -> Measurement:
    seconds, memory_mib = measure_workload(workload, size)
    large_seconds, large_memory_mib = measure_workload(workload, 10 * size)
    description = f"{workload.name}, {size:,} {workload.unit}"
    memory_text = f"memory +{memory_mib:.0f} and +{large_memory_mib:.0f} MiB"
    return Measurement(description, seconds, "ten times the size", large_seconds, agreement=memory_text)


def run_benchmarks(full: bool) -> Iterator[Measurement]:
    import_all_modules()
    return (compare_sizes(workload, workload.size * (5 if full else 1)) for workload in list_workloads())
