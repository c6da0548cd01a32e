"""The standard grid against release 0.1.0, in CPU time. That release stands in for liquidSVM.

liquidSVM is the fastest known peer, but is not packaged. It took 4.1 to 5.0 times as long as the release on
data of the first three shapes, so a ratio of 2 here is about 10 against liquidSVM.
"""

import errno
import json
import subprocess
import sys
import tarfile
from collections.abc import Iterator, Sequence
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.datasets import generate_heavy_tails, generate_wide
from benchmarks.measurement import Measurement
from benchmarks.paths import create_temporary_directory
from benchmarks.svm_grid import SvmGrid, describe_error_differences
from benchmarks.timing import HPCVAL_COMMAND, measure_cpu_seconds, remove_store, run_command, time_interleaved

RELEASE_COMMIT = "bb67308"
REPOSITORY = Path(__file__).resolve().parent.parent


def run_benchmarks(full: bool) -> Iterator[Measurement]:
    release_command = ["env", f"PYTHONPATH={build_release()}", sys.executable, "-P", "-m", "hpcval"]
    compare = partial(compare_with_release, release_command, round_count=5 if full else 1)
    yield compare(SvmGrid("5,000 x 60, 2 classes, heavy tails", generate_heavy_tails()), "2x")
    yield compare(SvmGrid("5,000 x 800, 10 classes", generate_wide()), "2x")
    yield compare(SvmGrid.from_reference_data("satimage"), "2x")
    if full:
        yield compare(SvmGrid.from_uneven_classes(), "")
        yield compare(SvmGrid.from_reference_data("dna"), "")
        yield compare(SvmGrid.from_first_rows("letter.gz"), "")
        yield compare(SvmGrid.from_first_rows("a9a.xz"), "")
        yield compare(SvmGrid.from_indian_pines(), "")


def build_release() -> Path:
    """Return a directory with the compiled release. Without its commit, FileNotFoundError skips the topic."""
    directory = REPOSITORY / "build" / f"release-{RELEASE_COMMIT}"
    if (stamp_path := directory / "built").exists():
        return directory
    archive = subprocess.run(["git", "-C", REPOSITORY, "archive", RELEASE_COMMIT], capture_output=True)
    if archive.returncode:
        raise FileNotFoundError(errno.ENOENT, "not in the git history", f"commit {RELEASE_COMMIT}")
    with tarfile.open(fileobj=BytesIO(archive.stdout)) as files:
        files.extractall(directory)
    run_command([sys.executable, "setup.py", "build_ext", "--inplace"], cwd=directory)
    packages = [directory / "hpcval" / name for name in ("", "batch/", "engine/")]
    run_command([sys.executable, "-m", "compileall", "-q", *packages])
    stamp_path.touch()
    return directory


def compare_with_release(
    release_command: Sequence[str], grid: SvmGrid, target: str, round_count: int
) -> Measurement:
    with create_temporary_directory() as directory:
        run_file, release_run_file = grid.write_run_file(directory), directory / "release.toml"
        # The release always ignores duplicates, and rejects the key.
        release_run_file.write_text(run_file.read_text().replace('duplicates = "ignore"', ""))
        timers = [
            partial(measure_batch, HPCVAL_COMMAND, run_file),
            partial(measure_batch, release_command, release_run_file),
        ]
        (seconds, results), (release_seconds, release_results) = time_interleaved(round_count, timers)
    fold_sizes = [len(validation_indices) for _, validation_indices in grid.build_splits()]
    differences = (grid.get_fold_scores(results) - grid.get_fold_scores(release_results)) @ fold_sizes
    agreement = f"all folds: {describe_error_differences(np.abs(differences))}"
    workload = f"Grid on {grid.name}, CPU time" + (f" (medians of {round_count})" if round_count > 1 else "")
    return Measurement(workload, seconds, "release 0.1.0", release_seconds, target, agreement)


def measure_batch(command: Sequence[str], run_file: Path) -> tuple[float, dict[str, Any]]:
    """Return the CPU seconds of `batch` from an empty store, and the JSON results."""
    remove_store(run_file)
    seconds, _ = measure_cpu_seconds([*command, "batch", run_file])
    return seconds, json.loads(run_command([*command, "results", run_file, "--format", "json"]))
