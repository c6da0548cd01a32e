"""Single fits and grid.py's search, against LIBSVM's programs and scikit-learn-intelex.

The Intel extension is used if this Python has it, or if HPCVAL_INTEL_PYTHON names one that does.
"""

import importlib.util
import os
import re
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn.datasets import dump_svmlight_file

from benchmarks.datasets import generate_land_cover
from benchmarks.measurement import Measurement
from benchmarks.paths import create_temporary_directory, get_reference_path
from benchmarks.timing import (
    HPCVAL_COMMAND,
    build_mpi_launcher,
    run_command,
    time_command,
)
from hpcval.batch.data.formats.libsvm import read_libsvm
from hpcval.batch.data.formats.source_file import SourceFile

LIBSVM_COMMAND = [*HPCVAL_COMMAND, "libsvm"]
INTEL_FIT_SCRIPT = """
import sys, time, numpy as np
from sklearnex.svm import SVC
x, y, x_test, y_test = np.load(sys.argv[1]).values()
model = SVC(C=float(sys.argv[2]), gamma=float(sys.argv[3]))
start = time.perf_counter()
model.fit(x, y)
print(time.perf_counter() - start, (model.predict(x_test) == y_test).sum())
"""


def run_benchmarks(full: bool) -> Iterator[Measurement]:
    with create_temporary_directory() as directory:
        _write_data_files(directory, "a9a.xz", "a9a.t.xz", scaled=False)
        yield from _compare_single_fit(
            directory, "a9a", "1", "0.05", with_libsvm=full or not _find_intel_python()
        )
        yield _compare_rank_counts(directory, "a9a", "1", "0.05", target="")
        if full:
            x, y = generate_land_cover(80_000)
            dump_svmlight_file(x, y % 2, str(directory / "train"), zero_based=False)
            yield _compare_rank_counts(directory, "80,000 x 55, two classes", "1", "0.001", target="1.5x")
        _write_data_files(directory, "letter.gz", "letter.t.gz", scaled=True)
        yield from _compare_single_fit(directory, "scaled letter", "16", "4", with_libsvm=True)
        _write_data_files(directory, "satimage", "satimage.t", scaled=True)
        yield _compare_with_svm_grid(directory, full)


def _write_data_files(directory: Path, train_name: str, test_name: str, scaled: bool) -> None:
    """Write the uncompressed files "train" and "test" to `directory`, range-scaled if `scaled`."""
    for name, source_name, range_flag in (("train", train_name, "-s"), ("test", test_name, "-r")):
        source_path = get_reference_path(source_name)
        if scaled:
            command = [*LIBSVM_COMMAND, "scale", range_flag, directory / "range", source_path]
            (directory / name).write_text(run_command(command))
        else:
            with SourceFile.from_path(source_path).open_stream() as stream:
                (directory / name).write_bytes(stream.read())


def _find_intel_python() -> str | None:
    return sys.executable if importlib.util.find_spec("sklearnex") else os.environ.get("HPCVAL_INTEL_PYTHON")


def _count_correct(directory: Path, model_name: str) -> int:
    """Return the number of test rows that the model file `model_name` classifies correctly."""
    stdout = run_command([*LIBSVM_COMMAND, "predict", "test", model_name, "out"], cwd=directory)
    return int(re.findall(r"\((\d+)/", stdout)[0])


def _compare_single_fit(
    directory: Path, name: str, c: str, gamma: str, with_libsvm: bool
) -> Iterator[Measurement]:
    workload, flags = f"One fit, {name}", ["-q", "-c", c, "-g", gamma, "train"]
    seconds, _ = time_command([*LIBSVM_COMMAND, "train", *flags, "hpcval.model"], cwd=directory)
    correct_count = _count_correct(directory, "hpcval.model")
    peer_runs = {}
    if with_libsvm:
        peer_runs["svm-train"] = (
            time_command(["svm-train", *flags, "libsvm.model"], cwd=directory)[0],
            _count_correct(directory, "libsvm.model"),
        )
    if intel_python := _find_intel_python():
        peer_runs["Intel extension, float32, fit only"] = _time_intel_fit(directory, intel_python, c, gamma)
    min_peer_seconds = min(peer_seconds for peer_seconds, _ in peer_runs.values())
    for peer_name, (peer_seconds, peer_correct_count) in peer_runs.items():
        target = "2x" if intel_python else "2x (the Intel extension is not installed, and may be faster)"
        agreement = f"{correct_count:,} and {peer_correct_count:,} test rows correct"
        yield Measurement(
            workload,
            seconds,
            peer_name,
            peer_seconds,
            target if peer_seconds == min_peer_seconds else "",
            agreement,
        )


def _time_intel_fit(directory: Path, intel_python: str, c: str, gamma: str) -> tuple[float, int]:
    train, test = (read_libsvm(directory / name) for name in ("train", "test"))
    arrays = [
        array
        for rows in (train, test)
        for array in (rows.to_matrix(1, train.max_index, sparse=False), rows.labels)
    ]
    np.savez(directory / "arrays.npz", *(array.astype(np.float32) for array in arrays))
    _, stdout = time_command([intel_python, "-c", INTEL_FIT_SCRIPT, "arrays.npz", c, gamma], cwd=directory)
    seconds, correct_count = stdout.split()
    return float(seconds), int(correct_count)


def _compare_rank_counts(directory: Path, name: str, c: str, gamma: str, target: str) -> Measurement:
    train_command = [*LIBSVM_COMMAND, "train", "-q", "-c", c, "-g", gamma, "train"]
    one_rank_seconds, two_rank_seconds = (
        time_command(
            [*build_mpi_launcher(rank_count), *train_command, f"model{rank_count}"],
            core_count=rank_count,
            cwd=directory,
        )[0]
        for rank_count in (1, 2)
    )
    is_identical = (directory / "model1").read_bytes() == (directory / "model2").read_bytes()
    return Measurement(
        f"One fit, {name}, two ranks",
        two_rank_seconds,
        "one rank",
        one_rank_seconds,
        target,
        "identical models" if is_identical else "MODELS DIFFER",
    )


def _compare_with_svm_grid(directory: Path, full: bool) -> Measurement:
    flags = ["-gnuplot", "null", "train"]
    seconds, stdout = time_command([*LIBSVM_COMMAND, "grid", *flags], cwd=directory)
    subgrid_flags = [] if full else ["-log2c", "-3,13,8", "-log2g", "1,-11,-6"]
    peer_command = ["svm-grid", "-svmtrain", shutil.which("svm-train") or "svm-train", *subgrid_flags, *flags]
    peer_seconds, peer_stdout = time_command(peer_command, cwd=directory)
    accuracies, peer_accuracies = _parse_accuracies(stdout), _parse_accuracies(peer_stdout)
    max_difference = max(abs(accuracies[point] - accuracy) for point, accuracy in peer_accuracies.items())
    peer_name = (
        "svm-grid"
        if full
        else f"svm-grid, extrapolated from {len(peer_accuracies)} of {len(accuracies)} points"
    )
    agreement = f"accuracies within {max_difference:.2f} percentage points, on different folds"
    return Measurement(
        "grid, scaled satimage",
        seconds,
        peer_name,
        peer_seconds * len(accuracies) / len(peer_accuracies),
        "30x",
        agreement,
    )


def _parse_accuracies(output: str) -> dict[tuple[float, float], float]:
    """Return the accuracy for each `(log2_c, log2_gamma)` in grid.py's output."""
    rows = (map(float, line.split()[1:4]) for line in output.splitlines() if line.startswith("[local]"))
    return {(log2_c, log2_gamma): accuracy for log2_c, log2_gamma, accuracy in rows}
