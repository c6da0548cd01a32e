"""The local backend: a job is a detached process on this host."""

import os
import platform
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, override

from hpcval.batch.jobs.backend import JobBackend, JobEnvironment, JobSpec
from hpcval.batch.jobs.exit_cause import determine_exit_cause
from hpcval.batch.jobs.records import Job, create_job_directory, load_exit_records, save_job
from hpcval.batch.jobs.slurm.environment import SlurmVariable
from hpcval.batch.jobs.status import JobStatus, read_job_progress
from hpcval.batch.store.layout import get_log_path
from hpcval.batch.store.run_state import HEARTBEAT_TIMEOUT_SECONDS, RunState
from hpcval.engine.errors import InputError
from hpcval.version import VERSION

if TYPE_CHECKING:
    from hpcval.batch.benchmark.workload import Workload
    from hpcval.batch.config.slurm_section import SlurmSection

STARTUP_GRACE_SECONDS = 1
"""For this long after submission, a job counts as running even if its process cannot be found."""


@dataclass(frozen=True)
class LocalJob(Job):
    is_local = True
    kind = "process"
    initial_run_state = "running"
    submit_options = ("--here",)

    @property
    @override
    def part_prefixes(self) -> list[str]:
        return [self.token]

    @property
    @override
    def short_label(self) -> str:
        return "local"

    @override
    def is_writer_of(self, run_state: RunState) -> bool:
        return (run_state.host, run_state.job_id) == (self.host, self.parent_job_id)


@dataclass(frozen=True)
class LocalJobSpec(JobSpec):
    is_local = True


class LocalBackend(JobBackend[LocalJob, LocalJobSpec]):
    job_class = LocalJob
    submit_verb = "Started"

    @override
    def check_available(self) -> None:
        pass

    @override
    def build_spec(self, workload: Workload, command: Sequence[str], overrides: SlurmSection) -> LocalJobSpec:
        return LocalJobSpec(workload, command)

    @override
    def rebuild_spec(self, job: LocalJob, workload: Workload) -> LocalJobSpec:
        return LocalJobSpec(workload, job.command)

    @override
    def submit(self, job: LocalJob, spec: LocalJobSpec, script: str | None) -> LocalJob:
        """Start the supervisor in a new session, so that it survives a dropped connection."""
        job = replace(job, parent_job_id=os.environ.get(SlurmVariable.JOB_ID))
        create_job_directory(job, {})
        hpcval = [sys.executable, "-P", "-m", "hpcval"]
        plan_path = str(job.plan_path)
        supervisor = [*hpcval, "supervise", f"--written-by={VERSION}", "--requeues=0", f"--part={job.token}"]
        with get_log_path(job.run_directory, job.token).open("ab") as log:
            process = subprocess.Popen(
                [*supervisor, plan_path, "--", *hpcval, job.subcommand, plan_path, *job.command[1:]],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        threading.Thread(target=process.wait, daemon=True).start()
        return save_job(replace(job, ids=[str(process.pid)]))

    @override
    def poll_statuses(self, jobs: Sequence[LocalJob]) -> list[JobStatus]:
        return [_poll_status(job) for job in jobs]

    @override
    def invalidate_cache(self) -> None:
        pass

    @override
    def cancel(self, job: LocalJob) -> None:
        if job.host != platform.node():
            raise InputError(f"{job.run_name} is running on {job.host}; cancel it there")
        if _has_live_process(job):
            os.kill(int(job.ids[0]), signal.SIGTERM)

    @override
    def read_environment(self, part: str) -> JobEnvironment:
        return JobEnvironment(part, restart_count=0)

    @override
    def requeue(self, part: str) -> None:
        raise InputError("a local job cannot be requeued")

    @override
    def is_preempted(self, part: str) -> bool:
        return False


def _poll_status(job: LocalJob) -> JobStatus:
    progress = read_job_progress(job)
    if _has_live_process(job) or _is_presumed_running(job, progress):
        return JobStatus(job, "RUNNING", f"On {job.host}.", progress=progress)
    state, explanation = determine_exit_cause(job, progress)
    return JobStatus(job, state, explanation, progress=progress)


def _has_live_process(job: LocalJob) -> bool:
    """Return whether the recorded process id still belongs to the supervisor of `job` on this host."""
    try:
        arguments = Path("/proc", str(int(job.ids[0])), "cmdline").read_bytes().split(b"\0")
    except OSError, IndexError, ValueError:
        return False
    return job.host == platform.node() and f"--part={job.token}".encode() in arguments


def _is_presumed_running(job: LocalJob, progress: RunState | None) -> bool:
    """Return whether `job` has only just started, or shows recent activity on another host."""
    if load_exit_records(job):
        return False
    age_seconds = time.time() - job.submit_time
    if job.host == platform.node():
        return age_seconds < STARTUP_GRACE_SECONDS
    return age_seconds < HEARTBEAT_TIMEOUT_SECONDS or (progress is not None and progress.is_running)
