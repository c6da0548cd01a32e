"""Installed outside the checkout, hpcval runs the demo."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def run_command(*command, **options):
    process = subprocess.run(command, capture_output=True, text=True, **options)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_package_runs_the_demo(tmp_path, source):
    clone, venv = tmp_path / "clone", tmp_path / "venv"
    run_command("git", "clone", "-q", ROOT, clone)
    if source == "wheel":
        run_command(
            sys.executable, "-m", "build", "--outdir", tmp_path / "dist", clone
        )  # Builds from the sdist.
    run_command(sys.executable, "-m", "venv", venv)
    package = next(tmp_path.glob("dist/*.whl")) if source == "wheel" else f"git+{clone.as_uri()}"
    run_command(venv / "bin" / "pip", "install", "-q", package)
    shutil.move(clone / "examples", tmp_path)
    shutil.rmtree(clone)
    assert "The selected model is svm" in run_command(
        venv / "bin" / "hpcval", "batch", "examples/demo.toml", cwd=tmp_path
    )
    run_command(venv / "bin" / "hpcval", "report", "examples/demo.toml", cwd=tmp_path)
    installed_names = {path.name for path in venv.glob("lib/*/site-packages/*")}
    assert not installed_names & {"engine", "batch", "tui", "tests", "benchmarks"}
    assert list(venv.glob("lib/*/site-packages/hpcval/tui/**/*.tcss"))
