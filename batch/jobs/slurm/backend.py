"""The Slurm implementation of JobBackend."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, override

from hpcval.batch.jobs.backend import JobBackend, JobEnvironment
from hpcval.batch.jobs.records import save_job
from hpcval.batch.jobs.slurm.client import SlurmError, has_slurm, is_cluster_list, run_slurm_command
from hpcval.batch.jobs.slurm.environment import SlurmVariable
from hpcval.batch.jobs.slurm.job import SlurmJob
from hpcval.batch.jobs.slurm.queue import QueueCache, query_queue
from hpcval.batch.jobs.slurm.status import determine_status
from hpcval.batch.jobs.status import TERMINAL_STATES, JobStatus, is_writer_alive
from hpcval.batch.store.run_state import read_state
from hpcval.engine.errors import InputError

if TYPE_CHECKING:
    from hpcval.batch.benchmark.workload import Workload
    from hpcval.batch.config.slurm_section import SlurmSection
    from hpcval.batch.jobs.slurm.job_spec import SlurmJobSpec


class SlurmBackend(JobBackend[SlurmJob, "SlurmJobSpec"]):
    job_class = SlurmJob
    submit_verb = "Submitted"

    def __init__(self) -> None:
        self._queue_by_cluster: dict[str, QueueCache] = {}

    @override
    def check_available(self) -> None:
        if not has_slurm():
            raise SlurmError(
                "sbatch is not on the PATH; load the site's Slurm module, or use `hpcval submit --here`"
            )

    @override
    def build_spec(self, workload: Workload, command: Sequence[str], overrides: SlurmSection) -> SlurmJobSpec:
        from hpcval.batch.jobs.slurm.job_spec import estimate_job_spec

        return estimate_job_spec(workload, command, overrides)

    @override
    def rebuild_spec(self, job: SlurmJob, workload: Workload) -> SlurmJobSpec:
        from hpcval.batch.jobs.slurm.job_spec import restore_job_spec

        return restore_job_spec(job, workload)

    @override
    def submit(self, job: SlurmJob, spec: SlurmJobSpec, script: str | None) -> SlurmJob:
        from hpcval.batch.jobs.slurm.sbatch import submit_script

        job = replace(job, request=spec.request.model_dump(exclude_none=True))
        return submit_script(job, spec.script if script is None else script)

    @override
    def poll_statuses(self, jobs: Sequence[SlurmJob]) -> list[JobStatus]:
        statuses: dict[int, JobStatus] = {}
        for cluster in dict.fromkeys(job.cluster_selector for job in jobs):
            indices = [index for index, job in enumerate(jobs) if job.cluster_selector == cluster]
            queue = self._queue_by_cluster.setdefault(cluster, QueueCache(cluster))
            statuses.update(zip(indices, _poll_queue(queue, [jobs[index] for index in indices]), strict=True))
        return [statuses[index] for index in range(len(jobs))]

    @override
    def invalidate_cache(self) -> None:
        for queue in list(self._queue_by_cluster.values()):
            queue.invalidate()

    @override
    def cancel(self, job: SlurmJob) -> None:
        cluster = job.cluster_selector
        if is_cluster_list(cluster):
            raise InputError(
                f"{job.label} has no recorded cluster, and with SLURM_CLUSTERS={cluster} scancel could end "
                "another cluster's job with the same id; set SLURM_CLUSTERS to the job's cluster"
            )
        snapshot = query_queue([job.user_name or ""], cluster)
        if snapshot.error:
            raise SlurmError(snapshot.error)
        entries = snapshot.find_entries(job)
        run_state = read_state(job.store, job.run_name)
        if not entries and run_state and job.is_writer_of(run_state) and is_writer_alive(run_state):
            raise InputError(
                f"{job.label} is running on {run_state.host} but is not in this queue; cancel it there"
            )
        if active_ids := {entry.base_id for entry in entries if entry.state not in TERMINAL_STATES}:
            if os.getuid() not in (job.uid, 0):
                raise InputError(f"{job.label} belongs to {job.user_name}; only that user can cancel it")
            run_slurm_command("scancel", *sorted(active_ids, reverse=True), cluster=cluster)
        # A job that never started writes no exit record.
        if all(entry.state == "PENDING" for entry in entries) and job.uid == os.getuid():
            save_job(replace(job, final_status=["CANCELLED", TERMINAL_STATES["CANCELLED"]]))

    @override
    def read_environment(self, part: str) -> JobEnvironment:
        # The last task of an array has the array's own job id, which to scontrol means all of its tasks.
        if array_task_id := os.environ.get(SlurmVariable.ARRAY_TASK_ID):
            job_id = f"{os.environ[SlurmVariable.ARRAY_JOB_ID]}_{array_task_id}"
        else:
            job_id = os.environ.get(SlurmVariable.JOB_ID, "outside")
        return JobEnvironment(job_id, int(os.environ.get(SlurmVariable.RESTART_COUNT, 0)))

    @override
    def requeue(self, part: str) -> None:
        run_slurm_command("scontrol", "requeue", part, cluster="")

    @override
    def is_preempted(self, part: str) -> bool:
        try:
            description = run_slurm_command("scontrol", "show", "job", part, cluster="")
        except SlurmError:
            return False
        return re.search(r"\sPreemptTime=\d", description) is not None


def _poll_queue(queue: QueueCache, jobs: Sequence[SlurmJob]) -> list[JobStatus]:
    """Return one status per job. All `jobs` belong to the cluster of `queue`."""
    snapshot = queue.get_snapshot(jobs)
    purged_jobs = [job for job in jobs if snapshot.is_valid_for(job) and not snapshot.find_entries(job)]
    accounting_states = queue.get_accounting_states(purged_jobs)
    return [determine_status(job, snapshot, accounting_states) for job in jobs]
