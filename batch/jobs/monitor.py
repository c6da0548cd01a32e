"""Polling the statuses of jobs across backends."""

import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from hpcval.batch.jobs.backend import JobBackend
from hpcval.batch.jobs.records import Job, save_job
from hpcval.batch.jobs.registry import create_backend, load_jobs
from hpcval.batch.jobs.status import JobStatus, read_job_progress
from hpcval.batch.store.hdf5 import StoreError


class JobMonitor:
    """Polls each backend once per call. Reuse one instance, so that the backends can cache results."""

    def __init__(self) -> None:
        self._backends: dict[bool, JobBackend[Any, Any]] = {}

    def poll_statuses(self, jobs: Sequence[Job]) -> list[JobStatus]:
        """Return one status per job, in order. Jobs with a stored final status are not polled."""
        statuses: dict[int, JobStatus] = {}
        indices_by_backend: dict[bool, list[int]] = defaultdict(list)
        for index, job in enumerate(jobs):
            if job.final_status:
                state, explanation = job.final_status[:2]
                statuses[index] = JobStatus(job, state, explanation, progress=read_job_progress(job))
            else:
                indices_by_backend[job.is_local].append(index)
        for backend_key, indices in indices_by_backend.items():
            if backend_key not in self._backends:
                self._backends[backend_key] = create_backend(backend_key)
            polled = self._backends[backend_key].poll_statuses([jobs[index] for index in indices])
            for index, status in zip(indices, polled, strict=True):
                _update_job_record(jobs[index], status)
                statuses[index] = status
        return [statuses[index] for index in range(len(jobs))]

    def invalidate_cache(self) -> None:
        """Make the next poll ignore cached results, after a job is known to have changed."""
        for backend in list(self._backends.values()):
            backend.invalidate_cache()


def poll_stored_jobs(store: Path, run_name: str | None = None) -> list[JobStatus]:
    """Return the statuses of the jobs of one run, or of all runs in `store`, oldest first."""
    return JobMonitor().poll_statuses(load_jobs(store, run_name))


def _update_job_record(stored_job: Job, status: JobStatus) -> None:
    """Save newly discovered ids and the final status.

    GONE is not saved: from another cluster that shares the file system, every job appears to be GONE.
    """
    is_final = not status.is_active and status.state != "GONE"
    job = replace(status.job, final_status=[status.state, status.explanation] if is_final else None)
    if job != stored_job and job.uid == os.getuid() and job.directory.exists():
        with suppress(StoreError):
            save_job(job)
