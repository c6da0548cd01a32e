"""Runs on this host: background jobs, concurrent processes and a full disk."""

import os
import subprocess
from dataclasses import replace

import pytest

from hpcval.batch.jobs.control import cancel_job, resume_job
from hpcval.batch.jobs.registry import load_jobs
from tests.cluster.shell_session import BLOCKING_GRID, BLOCKING_GRID_FIT_COUNT, SELECTION_MESSAGE


@pytest.mark.slow
def test_local_job_is_deduplicated_cancelled_and_resumed(local_shell, get_serial_results, monkeypatch):
    local_shell.write_run_file(BLOCKING_GRID + "[resources]\nthreads = 1\n")
    local_shell.block_fits()
    assert "Started process" in local_shell.run_command("SLURM_JOB_ID=5 hpcval submit run.toml --here")
    (worker_pid,) = local_shell.wait_until_blocked()
    assert os.getsid(worker_pid) != os.getsid(0)
    assert "No new job" in local_shell.run_command("hpcval submit run.toml --here")
    assert "cancel it first" in local_shell.run_command("hpcval remove run --yes", exit_code=2)
    local_shell.run_command("hpcval cancel")
    assert (status := local_shell.wait_for_job())["state"] == "CANCELLED" and status["done"] == 4
    local_shell.unblock_fits()
    for name in ("BLOCK_FILE", "PYTHONPATH"):
        monkeypatch.setenv(name, local_shell.env[name])
    resume_job(load_jobs(local_shell.directory / "hpcval-store")[0])
    assert local_shell.wait_for_job()[
        "state"
    ] == "COMPLETED" and SELECTION_MESSAGE in local_shell.run_command("hpcval log")
    assert (
        local_shell.read_results() == get_serial_results(BLOCKING_GRID)
        and local_shell.count_fits() == BLOCKING_GRID_FIT_COUNT + 1
    )

    unrelated_process = subprocess.Popen(["sleep", "60"])
    cancel_job(
        replace(load_jobs(local_shell.directory / "hpcval-store")[0], ids=[str(unrelated_process.pid)])
    )
    unrelated_process.kill()
    assert unrelated_process.wait() == -9


@pytest.mark.slow
def test_concurrent_runs_share_a_store_and_block_removal(local_shell, get_serial_results):
    local_shell.write_run_file(BLOCKING_GRID)
    local_shell.block_fits()
    jobs = [local_shell.start_command("hpcval batch run.toml --threads 1") for _ in range(2)]
    local_shell.wait_until_blocked(2)
    assert "being computed" in local_shell.run_command("hpcval remove run.toml --yes", exit_code=2)
    local_shell.unblock_fits()
    assert [(job.communicate(), job.returncode)[1] for job in jobs] == [0, 0]
    assert local_shell.read_results() == get_serial_results(BLOCKING_GRID)


@pytest.mark.slow
def test_run_resumes_after_a_full_disk(local_shell, get_serial_results, require):
    store = local_shell.directory / "hpcval-store"
    store.mkdir()
    is_mounted = subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m", "none", store]).returncode == 0
    require(is_mounted, "permission to mount a small file system")
    try:
        local_shell.write_run_file(BLOCKING_GRID)
        local_shell.block_fits()
        job = local_shell.start_command("hpcval batch run.toml --threads 1")
        local_shell.wait_until_blocked()
        local_shell.run_command("cat /dev/zero > hpcval-store/filler", exit_code=1)
        local_shell.unblock_fits()
        output = job.communicate()[1]
        assert job.returncode == 2 and "No space left on device" in output and "Traceback" not in output
        assert "No space left" in local_shell.run_command("hpcval submit run.toml --here", exit_code=2)
        assert not list(store.rglob("*.tmp"))
        (store / "filler").unlink()
        initial_fit_count = local_shell.count_fits()
        local_shell.run_command("hpcval batch run.toml")
        assert (
            local_shell.read_results() == get_serial_results(BLOCKING_GRID)
            and local_shell.count_fits() - initial_fit_count <= BLOCKING_GRID_FIT_COUNT
        )
    finally:
        subprocess.run(["umount", "--lazy", store], check=True)
