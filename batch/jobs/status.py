"""The status of a job. All backends use Slurm's state names."""

import platform
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from hpcval.batch.jobs.records import Job
from hpcval.batch.store.layout import get_plan_path
from hpcval.batch.store.plan_rounds import are_same_run
from hpcval.batch.store.run_state import RunState, read_state

RESUBMIT_HINT = "Completed work is saved; submit again to resume."
TERMINAL_STATES = {
    "COMPLETED": "",
    "CANCELLED": f"The job was cancelled. {RESUBMIT_HINT}",
    "TIMEOUT": f"The job reached its time limit. {RESUBMIT_HINT} A longer `time` needs fewer time slots.",
    "DEADLINE": f"The job could not finish before its deadline. {RESUBMIT_HINT}",
    "OUT_OF_MEMORY": f"Out of memory: raise `memory` in [slurm], or lower `cpus`. {RESUBMIT_HINT}",
    "NODE_FAIL": f"A node failed; the run was not the cause. {RESUBMIT_HINT}",
    "BOOT_FAIL": f"A node failed to boot; the run was not the cause. {RESUBMIT_HINT}",
    "PREEMPTED": f"The job was preempted by another job. {RESUBMIT_HINT}",
    "REVOKED": "Another cluster of the federation started the job.",
    "FAILED": f"The job failed; see `hpcval log`. {RESUBMIT_HINT}",
    "GONE": f"The job no longer exists and left no exit record. {RESUBMIT_HINT}",
}
"""The default explanation of each terminal state. A job in any other state is running or may still run."""


class QueueEntry(NamedTuple):
    """A scheduler's description of one job, with each field as the scheduler prints it."""

    job_id: str
    """For example 23, 23_1 or 23_[2-8]."""
    state: str
    reason: str
    elapsed_time: str
    time_limit: str
    start_time: str
    node_list: str
    script_path: str

    @property
    def base_id(self) -> str:
        """`job_id` without array indices."""
        return self.job_id.partition("_")[0]


@dataclass(frozen=True)
class JobStatus:
    job: Job
    state: str
    """A Slurm job state, or SUBMITTED (not yet in the queue), UNKNOWN (cannot be determined) or GONE."""
    explanation: str = ""
    """Why the job is pending or has ended, and what the user can do."""
    queue_entry: QueueEntry | None = None
    progress: RunState | None = None

    @property
    def is_active(self) -> bool:
        """Whether the job is running or may still run."""
        return self.state not in TERMINAL_STATES


def read_job_progress(job: Job) -> RunState | None:
    """Return the run state if `job` wrote it, else None."""
    run_state = read_state(job.store, job.run_name) if job.subcommand == "batch" else None
    if run_state is None or not job.is_writer_of(run_state):
        return None
    return (
        run_state
        if are_same_run(job.plan_path, get_plan_path(job.run_directory, run_state.plan_key))
        else None
    )


def is_writer_alive(run_state: RunState) -> bool:
    """Return whether `run_state` has a recent heartbeat from a process that is not known to have exited."""
    if not run_state.is_running:
        return False
    return run_state.host != platform.node() or Path("/proc", str(run_state.pid)).exists()
