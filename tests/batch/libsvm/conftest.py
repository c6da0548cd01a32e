"""Fixtures that run hpcval's commands and LIBSVM's programs, and write small datasets for both."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from hpcval.commands.libsvm import app


@pytest.fixture(autouse=True)
def _use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run_hpcval():
    """Run an `hpcval libsvm` command line in this process, and return its result."""

    def run_command(command_line):
        result = CliRunner().invoke(app, command_line.split(), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result

    return run_command


@pytest.fixture
def run_libsvm(require):
    """Run a command line with svm-train, svm-predict, svm-scale or svm-grid; return its standard output."""

    def run_command(command_line):
        command, *args = command_line.split()
        program = require(shutil.which(f"svm-{command}"), f"svm-{command}")
        if command == "grid":
            args = ["-svmtrain", shutil.which("svm-train"), "-gnuplot", "null", *args]
        return subprocess.run([program, *args], capture_output=True, text=True, check=True).stdout

    return run_command


@pytest.fixture
def write_rows():
    """Write `x` and `y` to a file in LIBSVM's format."""

    def write_rows(file_name, x, y, first_index=1):
        lines = []
        for label, row in zip(y, x, strict=True):
            pairs = " ".join(f"{index}:{value:.6g}" for index, value in enumerate(row, first_index) if value)
            lines.append(f"{label:g} {pairs}\n")
        Path(file_name).write_text("".join(lines))

    return write_rows


@pytest.fixture
def make_data(write_rows):
    """Write the files `train` and `test`: overlapping classes, or a noisy function if `labels` is empty."""

    def make_data(labels=(7, -2, 3), row_count=120, precomputed=False, seed=0):
        rng = np.random.default_rng(seed)
        class_indices = np.arange(2 * row_count) % max(1, len(labels))
        x = rng.normal(size=(2 * row_count, 5)) / 2 + np.eye(5)[class_indices]
        x[rng.random(x.shape) < 0.2] = 0
        if labels:
            y = np.array(labels)[class_indices]
        else:
            y = np.sin(x[:, 0]) + x[:, 1] + rng.normal(size=len(x)) / 5
        if precomputed:
            x = np.column_stack([np.arange(len(x)) + 1, np.exp(x @ x[:row_count].T / 4)])
        for file_name, row_slice in (("train", slice(row_count)), ("test", slice(row_count, None))):
            write_rows(file_name, x[row_slice], y[row_slice], first_index=0 if precomputed else 1)

    return make_data
