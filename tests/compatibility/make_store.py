"""Write `stores/format-N.tar.xz` with the hpcval on the import path.

Run `python -m tests.compatibility.make_store` once for each new store format; until that format is released,
delete its archive to write it again. The archive holds the store, the run files, the data and
`expected.json`, the output of the release that wrote it. Only the command line is used.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import h5py

from tests.compatibility import project
from tests.compatibility.command_line import (
    SLURM_JOB_ID,
    collect_listings,
    collect_run_output,
    find_plan,
    isolate_environment,
    run_command,
)

ARCHIVE_DIRECTORY = Path(__file__).parent / "stores"
TIMEOUT_SECONDS = 120


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline, f"timed out after {TIMEOUT_SECONDS} s"
        time.sleep(0.05)


def write_finished_runs(directory):
    for name in project.SMALL_STORE_RUNS:
        run_command("batch", directory / f"{name}.toml")
    for name in project.TEST_EVALUATIONS:
        if name in project.SMALL_STORE_RUNS:
            run_command("test", directory / f"{name}.toml")
    run_command("data", "import", directory / "sparse.libsvm", "--name=named", "--store", directory / "store")


def write_local_job(directory):
    """Write a finished `predict` job whose record holds its final state."""
    run_file = directory / "tree.toml"
    output_path = directory / "predictions.txt"
    run_command("submit", run_file, "--here", "--predict", directory / "table.csv", "--output", output_path)
    wait_until(lambda: "COMPLETED" in run_command("status", run_file, "--format=json"))


def write_slurm_job(directory):
    """Write a finished Slurm job whose final state is recorded only beside its log."""
    run_command("submit", directory / "slurm.toml")
    run_directory = directory / "store/runs/slurm"
    (script,) = run_directory.glob("jobs/*/*.sh")
    with (run_directory / "logs" / f"{SLURM_JOB_ID}.log").open("w") as log:
        subprocess.run(
            ["bash", script],
            env=os.environ | {"SLURM_JOB_ID": SLURM_JOB_ID},
            stdout=log,
            stderr=log,
            check=True,
            timeout=TIMEOUT_SECONDS,
        )


def write_interrupted_run(directory):
    """Send SIGTERM during a fit, so that the run leaves a checkpoint."""
    command = [sys.executable, "-m", "hpcval", "batch", directory / "interrupted.toml"]
    for delay_seconds in (0.3, 0.6, 1.2, 2.4, 4.8):  # A loaded machine may not have started the fit yet.
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
            wait_until((directory / "store/runs/interrupted/state.h5").exists)
            time.sleep(delay_seconds)
            process.terminate()
        assert process.returncode == 128 + signal.SIGTERM
        if any(directory.glob("store/checkpoints/*/*.h5")):
            return
        shutil.rmtree(directory / "store/runs/interrupted")
    raise AssertionError("the interrupted run wrote no checkpoint")


def write_store(directory):
    """Write every kind of record to `directory / "store"`, from the run files and data in `directory`."""
    write_finished_runs(directory)
    write_local_job(directory)
    write_slurm_job(directory)
    write_interrupted_run(directory)


def collect_expected_output(directory):
    names = [*project.SMALL_STORE_RUNS, "slurm"]
    return {
        "runs": {name: collect_run_output(directory, name, directory / f"{name}.toml") for name in names},
        "plans": {name: collect_run_output(directory, name, find_plan(directory, name)) for name in names},
        "listings": collect_listings(directory),
    }


def remove_installation_paths(store):
    """Replace the paths of this installation in job scripts and logs."""
    import hpcval

    for path in [*store.glob("runs/*/jobs/*/*.sh"), *store.glob("runs/*/logs/*.log")]:
        text = path.read_text()
        for installation_path in (sys.prefix, Path(hpcval.__file__).parents[1]):
            text = text.replace(str(installation_path), "/opt/hpcval")
        path.write_text(text)


def remove_owner(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def main():
    with tempfile.TemporaryDirectory() as root_name, patch.object(sys, "dont_write_bytecode", True):
        root = Path(root_name)
        directory = root / "project"
        project.write_project(directory)
        with isolate_environment(directory, root / "mocks"):
            write_store(directory)
            remove_installation_paths(directory / "store")
            # `status` updates job records, so the expected output comes from a copy.
            expected = collect_expected_output(shutil.copytree(directory, root / "copy"))
        (directory / "expected.json").write_text(json.dumps(expected, indent=1))
        with h5py.File(directory / "store/runs/svm/state.h5") as file:
            version = file.attrs["hpcval_format"]
        with tarfile.open(ARCHIVE_DIRECTORY / f"format-{version}.tar.xz", "x:xz", preset=9) as archive:
            for path in sorted(directory.iterdir()):
                archive.add(path, path.name, filter=remove_owner)


if __name__ == "__main__":
    main()
