"""The resource estimate of `hpcval check`, against the usage of `hpcval batch` on one core."""

import os
import subprocess
from collections.abc import Iterator

from benchmarks.measurement import Measurement
from benchmarks.paths import STORE_NAME, create_temporary_directory, get_reference_path
from benchmarks.run_files import SINGLE_FOLD, format_run_file, format_scene_run_file
from benchmarks.timing import HPCVAL_COMMAND, pin_to_cores
from hpcval.batch.benchmark.estimates import estimate_in_subprocess
from hpcval.batch.results.cleanup import measure_size


def run_benchmarks(full: bool) -> Iterator[Measurement]:
    for name, run_file_text in generate_cases(full):
        yield compare_with_estimate(name, run_file_text)


def generate_cases(full: bool) -> Iterator[tuple[str, str]]:
    """Yield `(name, run_file_text)`."""
    satimage_path = get_reference_path("satimage")
    yield "satimage", format_run_file(satimage_path)
    a9a_path = get_reference_path("a9a.xz")
    yield "a9a, one candidate", format_run_file(a9a_path, SINGLE_FOLD, 'family = "svm"\nC = 1\ngamma = 0.05')
    if full:
        logistic_toml = 'family = "linear"\nlambda = { log10 = [-4, 0, 0.5] }'
        yield "satimage, logistic", format_run_file(satimage_path, model_toml=logistic_toml)
        yield "satimage, forest", format_run_file(satimage_path, model_toml='family = "forest"\ntrees = 100')
        yield "Indian Pines", format_scene_run_file()
        yield "letter", format_run_file(get_reference_path("letter.gz"), 'task = "classification"')
        yield "abalone, SVR", format_run_file(get_reference_path("abalone"), 'task = "regression"')
        yield "a9a, one fold", format_run_file(a9a_path, SINGLE_FOLD)


def compare_with_estimate(name: str, run_file_text: str) -> Measurement:
    """Compare CPU time, which equals wall time on an idle core, and report memory and disk usage."""
    with create_temporary_directory() as directory, pin_to_cores(1):
        run_file = directory / "run.toml"
        run_file.write_text(run_file_text)
        estimate = estimate_in_subprocess(run_file)
        command = [*HPCVAL_COMMAND, "batch", run_file, "--threads", "1"]
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        if process.returncode:
            raise RuntimeError(f"{command} failed with wait status {process.returncode}")
        disk_bytes = measure_size([directory / STORE_NAME])
    agreement = (
        f"memory {usage.ru_maxrss / 2**10:,.0f} MiB, "
        f"predicted {estimate.predict_memory_bytes(1, 1) / 2**20:,.0f}; "
        f"disk {disk_bytes / 2**20:.1f} MiB, predicted {estimate.disk_bytes / 2**20:.1f}"
    )
    cpu_seconds = usage.ru_utime + usage.ru_stime
    return Measurement(
        f"Estimate for {name}", cpu_seconds, "predicted", estimate.predict_seconds(1), "0.5x to 2x", agreement
    )
