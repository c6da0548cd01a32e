"""Selecting a backend, and loading job records as instances of its job class."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from hpcval.batch.jobs.backend import JobBackend
from hpcval.batch.jobs.exit_cause import load_final_exit_record
from hpcval.batch.jobs.records import Job, list_job_directories
from hpcval.batch.store import hdf5
from hpcval.batch.store.layout import get_job_record_path, get_run_directory, list_run_names


def create_backend(is_local: bool) -> JobBackend[Any, Any]:
    if is_local:
        from hpcval.batch.jobs.local import LocalBackend

        return LocalBackend()
    from hpcval.batch.jobs.slurm.backend import SlurmBackend

    return SlurmBackend()


def load_jobs(store: Path, run_name: str | None = None) -> list[Job]:
    """Return the jobs of one run, or of all runs in `store`, oldest first."""
    jobs: list[Job] = []
    for name in [run_name] if run_name else list_run_names(store):
        for directory in list_job_directories(get_run_directory(store, name)):
            with hdf5.skip_damaged_file():
                record = hdf5.read_record(get_job_record_path(directory)).metadata
                job_class = create_backend(record.get("local", False)).job_class
                jobs.append(_detach_copied_job(job_class.from_record(directory, record)))
    return sorted(jobs, key=lambda job: job.submit_time)


def _detach_copied_job(job: Job) -> Job:
    """Mark an unfinished job as ended if its store is a copy, so that the copy never cancels or awaits it."""
    original = Path(job.original_directory or job.directory)
    if (
        job.final_status
        or not original.exists()
        or original.samefile(job.directory)
        or load_final_exit_record(job)
    ):
        return job
    return replace(job, final_status=["GONE", f"This store is a copy; the job belongs to {original}."])
