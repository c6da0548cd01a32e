"""Timing of calls and whole processes, pinned to CPU cores."""

import json
import os
import resource
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.paths import STORE_NAME

HPCVAL_COMMAND = [sys.executable, "-m", "hpcval"]
PEAK_MEMORY_SCRIPT = """
import resource, subprocess, sys
subprocess.check_call(sys.argv[1:])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


@contextmanager
def pin_to_cores(core_count: int) -> Iterator[None]:
    """Restrict this process and its children to the last `core_count` available cores."""
    original_cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(original_cores)[-core_count:])
    try:
        yield
    finally:
        os.sched_setaffinity(0, original_cores)


def time_call[T](call: Callable[[], T], core_count: int = 1) -> tuple[float, T]:
    """Return `(seconds, result)` for `call()`."""
    with pin_to_cores(core_count):
        start_time = time.perf_counter()
        result = call()
        return time.perf_counter() - start_time, result


def time_until_timeout[T](lazy_results: Iterable[T], timeout_seconds: float) -> tuple[float, list[T]]:
    """Consume `lazy_results` on one core, and return `(seconds, results)`.

    No item is started after `timeout_seconds`, in which case `seconds` is a lower bound for all the items.
    """
    results: list[T] = []
    with pin_to_cores(1):
        start_time = time.perf_counter()
        for result in lazy_results:
            results.append(result)
            if time.perf_counter() - start_time > timeout_seconds:
                break
        return time.perf_counter() - start_time, results


def time_interleaved[T](
    round_count: int, timers: Sequence[Callable[[], tuple[float, T]]]
) -> list[tuple[float, T]]:
    """Return each timer's median seconds and last result. Interleaving spreads machine noise evenly."""
    rounds = [[timer() for timer in timers] for _ in range(round_count)]
    return [(median(seconds for seconds, _ in runs), runs[-1][1]) for runs in zip(*rounds, strict=True)]


def run_command(command: Sequence[str | Path], **options: Any) -> str:
    """Return the standard output of `command`. `options` are passed to `subprocess.run`."""
    process = subprocess.run(command, capture_output=True, text=True, **options)
    if process.returncode:
        raise RuntimeError(f"{command} exited with status {process.returncode}:\n{process.stderr}")
    return process.stdout


def build_mpi_launcher(rank_count: int) -> list[str]:
    """Return an mpiexec command prefix, preferring the mpiexec that is installed with this Python."""
    search_path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    return [shutil.which("mpiexec", path=search_path) or "mpiexec", "-n", str(rank_count)]


def time_command(command: Sequence[str | Path], core_count: int = 1, **options: Any) -> tuple[float, str]:
    """Return `(seconds, stdout)` for a whole process."""
    return time_call(lambda: run_command(command, **options), core_count)


def measure_cpu_seconds(command: Sequence[str | Path]) -> tuple[float, str]:
    """Return `(cpu_seconds, stdout)` for a whole process on one core."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    _, stdout = time_command(command)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, stdout


def measure_time_and_memory(command: Sequence[str | Path]) -> tuple[float, float]:
    """Return `(seconds, peak_gigabytes)` for a process on one core.

    A small intermediate process starts `command`, because a child's peak RSS starts at its parent's RSS.
    """
    seconds, stdout = time_command([sys.executable, "-c", PEAK_MEMORY_SCRIPT, *command])
    return seconds, int(stdout.split()[-1]) * 1024 / 1e9


def read_results(run_file: Path) -> dict[str, Any]:
    results: dict[str, Any] = json.loads(
        run_command([*HPCVAL_COMMAND, "results", run_file, "--format", "json"])
    )
    return results


def remove_store(run_file: Path) -> None:
    shutil.rmtree(run_file.parent / STORE_NAME, ignore_errors=True)


def time_batch(
    run_file: Path, core_count: int = 1, launcher: Sequence[str] = (), **options: Any
) -> tuple[float, dict[str, Any]]:
    """Return the seconds that `hpcval batch` takes from an empty store, and the JSON results."""
    remove_store(run_file)
    seconds, _ = time_command([*launcher, *HPCVAL_COMMAND, "batch", run_file], core_count, **options)
    return seconds, read_results(run_file)
