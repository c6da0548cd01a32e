"""The status of a Slurm job, from the queue, accounting, its exit records and the run's progress."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace

from hpcval.batch.jobs.exit_cause import COMMON_LOG_PATTERNS, determine_exit_cause, load_final_exit_record
from hpcval.batch.jobs.records import load_exit_records
from hpcval.batch.jobs.slurm.job import SlurmJob
from hpcval.batch.jobs.slurm.queue import QueueSnapshot
from hpcval.batch.jobs.slurm.reasons import explain_pending_reason
from hpcval.batch.jobs.status import (
    TERMINAL_STATES,
    JobStatus,
    QueueEntry,
    is_writer_alive,
    read_job_progress,
)
from hpcval.batch.store.run_state import RunState

CONFIRMATION_TIMEOUT_SECONDS = 180.0
"""For this long, a job whose sbatch call returned no id may still appear in the queue."""
LOG_PATTERNS = COMMON_LOG_PATTERNS | {
    r"DUE TO TIME LIMIT": "TIMEOUT",
    r"DUE TO NODE FAILURE|Node failure on": "NODE_FAIL",
    r"DUE TO PREEMPTION": "PREEMPTED",
    r"JOB \d+ ON \S+ CANCELLED AT \S+ (DUE to SIGNAL [^*]+)?\*\*\*": "CANCELLED",
}
"""Slurm's messages in a job's log, the only record at a site without accounting. 25.05 adds the signal."""


def determine_status(
    job: SlurmJob, snapshot: QueueSnapshot, accounting_states: Mapping[str, Sequence[str]]
) -> JobStatus:
    """Return the status of `job`, whose `ids` gain any that only `snapshot` knows.

    `accounting_states` maps the ids of jobs that have left the queue to the states of their parts.
    """
    progress = read_job_progress(job)
    entries = snapshot.find_entries(job)
    job = replace(job, ids=list(dict.fromkeys([*job.ids, *(entry.base_id for entry in entries)])))
    if active_entries := [entry for entry in entries if entry.state not in TERMINAL_STATES]:
        entry = next((entry for entry in active_entries if entry.state == "RUNNING"), active_entries[0])
        return JobStatus(job, entry.state, _explain_active_job(job, entry), entry, progress)

    if entries:
        states = [entry.state for entry in entries]
    else:
        states = [state for job_id in job.ids for state in accounting_states.get(job_id, ())]
        if explained_state := _explain_unlisted_job(job, snapshot, states, progress):
            return JobStatus(job, *explained_state, progress=progress)
    return JobStatus(job, *determine_exit_cause(job, progress, states, LOG_PATTERNS), progress=progress)


def _explain_active_job(job: SlurmJob, entry: QueueEntry) -> str:
    sentences = [explain_pending_reason(entry.reason)] if entry.state == "PENDING" else []
    if task_count := job.request.get("array"):
        task_records = [record for part, record in load_exit_records(job).items() if "_" in part]
        completed_count = sum(record.state == "COMPLETED" for record in task_records)
        sentences.append(f"{completed_count} of {task_count} array tasks have completed.")
    return " ".join(sentences)


def _explain_unlisted_job(
    job: SlurmJob, snapshot: QueueSnapshot, accounting_states: Sequence[str], progress: RunState | None
) -> tuple[str, str] | None:
    """Return `(state, explanation)` if a job that is not in `snapshot` may still be active, else None."""
    final_record = load_final_exit_record(job)
    # After any exit other than COMPLETED, Slurm may have requeued the job itself.
    if final_record and (final_record.state == "COMPLETED" or snapshot.is_valid_for(job)):
        return None
    if snapshot.error:
        return "UNKNOWN", f"Slurm is not responding: {snapshot.error}"
    if progress and is_writer_alive(progress):
        return "RUNNING", "The job is not in the queue, but the run is reporting progress."
    has_ended = bool(accounting_states) and all(state in TERMINAL_STATES for state in accounting_states)
    if job.uid != os.getuid() and not has_ended:
        return "UNKNOWN", "The job belongs to another user and is not visible in the queue."
    if not job.ids and snapshot.query_time < job.submit_time + CONFIRMATION_TIMEOUT_SECONDS:
        return "SUBMITTED", "sbatch has not confirmed the job; it may still appear in the queue."
    if not snapshot.is_valid_for(job):
        return "SUBMITTED", "The queue has not been queried since the submission."
    return None
