"""Fixtures: small run directories, and the TUI opened on them."""

import os
import shutil
from contextlib import asynccontextmanager
from pathlib import Path

import numpy as np
import pytest
import tomlkit

from hpcval.batch.config.editor import RunFileEditor
from hpcval.tui.app import HpcvalApp
from hpcval.tui.state import initial_run
from tests.command_line import invoke_hpcval
from tests.tui.driver import RUN_FILE_TEXT, wait_until_idle


def write_flowers_csv(path):
    """Write three overlapping classes, with class and column names that look like Rich markup."""
    rng = np.random.RandomState(0)
    class_indices = np.arange(90) % 3
    x = np.array([[0, 0], [3, 0], [0, 3]])[class_indices] + rng.normal(size=(90, 2))
    labels = np.array(["[red]", "rose", "[/]lily"])[class_indices]
    rows = (
        f"{petal:.2f},{sepal:.2f},plot{index % 10},{label}"
        for index, ((petal, sepal), label) in enumerate(zip(x, labels, strict=True))
    )
    path.write_text("\n".join(["[b]petal,sepal,plot,kind", *rows, ""]))


@pytest.fixture
def data_directory(tmp_path):
    """A directory with a data file and no run file."""
    directory = tmp_path / "garden"
    directory.mkdir()
    write_flowers_csv(directory / "flowers.csv")
    return directory


@pytest.fixture
def new_run(data_directory):
    """A directory with a run that has not been computed."""
    (data_directory / "flowers.toml").write_text(RUN_FILE_TEXT)
    return data_directory


@pytest.fixture(scope="session")
def _finished_run_template(tmp_path_factory):
    directory = tmp_path_factory.mktemp("finished")
    write_flowers_csv(directory / "flowers.csv")
    (directory / "flowers.toml").write_text(RUN_FILE_TEXT)
    invoke_hpcval("batch", "flowers.toml", "--threads=1", cwd=directory)
    return directory


@pytest.fixture
def finished_run(_finished_run_template, tmp_path):
    """A directory with a finished run."""
    return Path(shutil.copytree(_finished_run_template, tmp_path / "garden"))


@pytest.fixture
def no_slurm(monkeypatch):
    directories = os.environ["PATH"].split(os.pathsep)
    without_sbatch = (directory for directory in directories if not Path(directory, "sbatch").exists())
    monkeypatch.setenv("PATH", os.pathsep.join(without_sbatch))


@pytest.fixture
def slurm_environment(slurm, monkeypatch):
    for name, value in slurm.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def open_app(monkeypatch, tmp_path):
    """A context manager that opens the TUI. Timing sample fits starts a process, so it is off by default."""
    monkeypatch.setattr("hpcval.tui.pages.base.POLL_INTERVAL_SECONDS", 0.3)
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))

    @asynccontextmanager
    async def run_app(directory, size=(80, 24), has_unicode=True, with_timing=False):
        delay_seconds = 0 if with_timing else 3600
        monkeypatch.setattr("hpcval.tui.pages.editor_base.TIMING_DEBOUNCE_SECONDS", delay_seconds)
        async with HpcvalApp(directory, has_unicode).run_test(size=size) as pilot:
            await wait_until_idle(pilot)
            yield pilot

    return run_app


@pytest.fixture
def small_initial_run(monkeypatch):
    """Make a new run one small grid, for the tests that compute it."""

    def format_small_run_file(data_table, dataset):
        svm = {"family": "svm", "C": {"log2": [-5, 15, 2]}, "gamma": {"log2": [-15, 3, 2]}}
        model = svm if dataset.rows.classes else {"family": "linear", "lambda": {"log10": [-4, 2, 0.5]}}
        editor = RunFileEditor(Path(), tomlkit.dumps({"data": data_table}), "")
        return editor.set(("test", "fraction"), 0.2).set(("validation", "folds"), 5).add_model(model).text

    monkeypatch.setattr(initial_run, "format_initial_run_file", format_small_run_file)
