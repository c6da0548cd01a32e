"""Starting, resuming and cancelling jobs, and the checks that prevent conflicting jobs."""

import os
import platform
import secrets
import time
from collections.abc import Sequence
from pathlib import Path

from hpcval.batch.benchmark.workload import Workload, open_workload, pin_workload
from hpcval.batch.experiment.pinned_plans import get_pinned_path
from hpcval.batch.jobs.backend import JobSpec
from hpcval.batch.jobs.local import LocalJobSpec
from hpcval.batch.jobs.monitor import poll_stored_jobs
from hpcval.batch.jobs.records import Job, list_job_directories, list_output_paths
from hpcval.batch.jobs.registry import create_backend
from hpcval.batch.jobs.status import JobStatus, is_writer_alive
from hpcval.batch.store.layout import get_jobs_directory, get_owning_run_directory
from hpcval.batch.store.plan_rounds import are_same_run
from hpcval.batch.store.run_state import read_state
from hpcval.engine.errors import InputError


class DuplicateJobError(InputError):
    """The run has an active job with the same command or the same output file."""

    def __init__(self, status: JobStatus, workload: Workload, command: Sequence[str]) -> None:
        job = status.job
        has_same_plan = are_same_run(job.plan_path, get_pinned_path(workload))
        self.is_identical = has_same_plan and job.command == list(command)
        sentences = [f"{job.run_name} already has {job.label}, which is {status.state.lower()}."]
        if status.state in ("UNKNOWN", "SUBMITTED"):
            sentences.append(status.explanation)
        if not self.is_identical:
            if not has_same_plan:
                difference = "uses an earlier version of the run file"
            else:
                difference = "predicts different rows into the same output file"
            sentences.append(f"That job {difference}; wait for it, or stop it with `hpcval cancel`.")
        super().__init__(" ".join(sentences))


def submit_job(spec: JobSpec, script: str | None = None) -> Job:
    """Pin `spec.workload`, which must have been built with `save=True`, and submit the job to its backend.

    `script`, if given, replaces the generated job script.
    """
    backend = create_backend(spec.is_local)
    job: Job = backend.submit(_create_job(backend.job_class, spec), spec, script)
    return job


def start_local_job(workload: Workload, command: Sequence[str] = ("batch",)) -> Job:
    return submit_job(LocalJobSpec(workload, command))


def resume_job(job: Job) -> Job:
    """Submit the plan, command and request of `job` again. The stored script is untrusted and not reused."""
    workload = open_workload(job.plan_path)
    return submit_job(create_backend(job.is_local).rebuild_spec(job, workload))


def cancel_job(job: Job) -> None:
    create_backend(job.is_local).cancel(job)


def check_no_duplicate_job(workload: Workload, command: Sequence[str]) -> None:
    """Raise DuplicateJobError if an active job of the run has `command` or one of its output files."""
    output_paths = set(list_output_paths(command))
    for status in poll_stored_jobs(workload.run.store, workload.run.name):
        job = status.job
        if status.is_active and (job.command == list(command) or output_paths & set(job.output_paths)):
            raise DuplicateJobError(status, workload, command)


def check_run_is_idle(store: Path, run_name: str) -> None:
    """Raise InputError if the run has an active job or is being computed by a process."""
    statuses = poll_stored_jobs(store, run_name)
    for status in statuses:
        if status.is_active:
            raise InputError(
                f"{run_name} has {status.job.label}, which is {status.state.lower()}; cancel it first"
            )
    run_state = read_state(store, run_name)
    if run_state is None:
        return
    has_ended = any(
        status.progress == run_state and status.job.ids == [run_state.job_id] for status in statuses
    )
    if not has_ended and is_writer_alive(run_state):
        raise InputError(
            f"{run_name} is being computed by process {run_state.pid} on {run_state.host}; stop it first"
        )


def _create_job(job_class: type[Job], spec: JobSpec) -> Job:
    run_directory = get_owning_run_directory(pin_workload(spec.workload).resolve())
    # Choose the number before the duplicate check, so that `create_job_directory` fails if another
    # process submits in between.
    job_number = 1 + max((int(path.name) for path in list_job_directories(run_directory)), default=0)
    check_no_duplicate_job(spec.workload, spec.command)
    job_directory = get_jobs_directory(run_directory) / str(job_number)
    return job_class(
        directory=job_directory,
        original_directory=str(job_directory),
        token=secrets.token_hex(6),
        plan_key=spec.workload.key,
        command=list(spec.command),
        submit_time=time.time(),
        uid=os.getuid(),
        host=platform.node(),
    )
