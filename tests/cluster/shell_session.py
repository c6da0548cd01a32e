"""Running shell commands as a given user, in a working directory of the test's own."""

import json
import os
import pwd
import shlex
import shutil
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from tests.runs import SVM_GRID, write_run

BLOCKING_GRID = (
    '[[model]]\nfamily = "sklearn"\nestimator = "blocking_estimator.BlockingEstimator"\n'
    "shrink = [0.0, 0.2, 0.4, 0.8]\n"
)
BLOCKING_GRID_FIT_COUNT = 4 * 10
FIXED_REQUEST = '[slurm]\ncpus = 1\ntime = "00:10:00"\n'
"""With both keys set, `submit` runs no trial fits."""
SELECTION_MESSAGE = "The selected model is"
"""Printed by `hpcval batch` once the run has finished."""


def wait_until(condition, description, timeout_seconds=300):
    """Poll `condition` and return its first truthy result."""
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {description}"
        time.sleep(0.2)
    return result


@dataclass
class ShellSession:
    user_name: str
    directory: Path
    env: dict
    umask: int = 0o022

    def start_command(self, command, **options):
        account = pwd.getpwnam(self.user_name)
        if account.pw_uid != os.getuid():
            options = {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []} | options
        return subprocess.Popen(
            ["bash", "-c", command],
            cwd=self.directory,
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            umask=self.umask,
            **options,
        )

    def run_command(self, command, exit_code=0, **options):
        """Assert that `command` exits with `exit_code`, where None means any nonzero code.

        Return stdout, followed by stderr if a failure is expected.
        """
        process = self.start_command(command, **options)
        stdout, stderr = process.communicate(timeout=300)
        if exit_code is None:
            assert process.returncode != 0, stdout + stderr
        else:
            assert process.returncode == exit_code, stdout + stderr
        assert exit_code == 1 or "Traceback" not in stderr, stderr
        return stdout if exit_code == 0 else stdout + stderr

    def write_run_file(self, text=SVM_GRID, name="run", **options):
        """Write a run file and its data, and return the shell-quoted file name."""
        path = write_run(self.directory, text, name=name, **options)
        return shlex.quote(path.name)

    def mock_program(self, name, script):
        """Shadow the program `name` on the PATH with a shell script."""
        path = self.directory / "bin" / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)
        self.env["PATH"] = f"{path.parent}:{self.env['PATH']}"

    def read_results(self, run="run.toml"):
        results = json.loads(self.run_command(f"hpcval results {run} --format json"))
        assert results["complete"]
        return results["selected"], results["candidates"]

    def get_job_status(self, run=""):
        return json.loads(self.run_command(f"hpcval status {run} --format json"))[-1]

    def wait_for_job(self, run=""):
        """Wait until the latest job has ended, and return its status."""

        def get_final_status():
            status = self.get_job_status(run)
            return status if status["live"] is False else None

        return wait_until(get_final_status, "the job to end")

    def list_queued_job_ids(self, options=""):
        """Return only jobs submitted from `directory`: a concurrent test may run as the same user."""
        lines = self.run_command(f"squeue --me --noheader {options} -o '%F %Z'").splitlines()
        return [line.split()[0] for line in lines if str(self.directory) in line]

    def wait_for_slurm_jobs(self):
        """Like `wait_for_job`, but poll squeue, which is cheaper than starting hpcval."""
        wait_until(lambda: not self.list_queued_job_ids(), "an empty queue")
        return self.wait_for_job()

    def block_fits(self):
        shutil.copy(Path(__file__).with_name("blocking_estimator.py"), self.directory)
        python_path = os.pathsep.join(filter(None, [str(self.directory), self.env.get("PYTHONPATH")]))
        self.env |= {"BLOCK_FILE": str(self.directory / "block"), "PYTHONPATH": python_path}
        (self.directory / "block").touch()

    def wait_until_blocked(self, process_count=1):
        """Wait until `process_count` processes are blocked and a result is saved. Return their pids."""

        def list_blocked_pids():
            return sorted(int(path.name.split(".")[1]) for path in self.directory.glob("block.*.blocked"))

        wait_until(lambda: len(list_blocked_pids()) >= process_count, "the fits to block")
        wait_until(lambda: list(self.directory.glob("hpcval-store/results/*/*.h5")), "a saved result")
        return list_blocked_pids()

    def unblock_fits(self):
        (self.directory / "block").unlink(missing_ok=True)

    def count_fits(self):
        return len((self.directory / "block.fits").read_text().splitlines())
