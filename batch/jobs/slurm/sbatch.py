"""Submitting a job script with sbatch."""

import re
import shutil
import time
from dataclasses import replace
from pathlib import Path

from hpcval.batch.jobs.records import create_job_directory, save_job
from hpcval.batch.jobs.slurm.client import SlurmError, is_cluster_list, run_slurm_command
from hpcval.batch.jobs.slurm.job import SlurmJob
from hpcval.batch.jobs.slurm.queue import query_queue
from hpcval.batch.jobs.slurm.reasons import get_rejection_hint
from hpcval.batch.jobs.slurm.script import format_log_pattern

AMBIGUOUS_ERROR_PATTERN = r"timed out|Zero Bytes|Unexpected message|receive failure|exited with status"
"""Errors of sbatch after which the controller may still have accepted the job."""
ARRAY_DIRECTIVE = re.compile(r"^#SBATCH\s+(--array|-a)\b.*\n", re.MULTILINE)


def submit_script(job: SlurmJob, script: str) -> SlurmJob:
    """Store and submit `script`, followed by a finalizer if it is a job array. Return `job` with its ids."""
    script = script.replace("\r\n", "\n")
    is_array = ARRAY_DIRECTIVE.search(script) is not None
    scripts = {job.script_path.name: script}
    if is_array:
        scripts[job.finalizer_script_path.name] = ARRAY_DIRECTIVE.sub("", script)
    if not is_cluster_list(job.cluster_selector):  # Otherwise sbatch chooses, and reports its choice.
        job = replace(job, cluster=job.cluster_selector)
    create_job_directory(job, scripts)
    job = _run_sbatch(job, job.script_path)
    if not is_array:
        return job
    return _run_sbatch(
        job,
        job.finalizer_script_path,
        f"--dependency=afterok:{job.ids[0]}",
        "--kill-on-invalid-dep=yes",
        f"--output={format_log_pattern(job.run_directory, '%j')}",
    )


def _run_sbatch(job: SlurmJob, script_path: Path, *options: str) -> SlurmJob:
    """Run sbatch once, and save the new id. A retry could queue the job twice."""
    try:
        output = run_slurm_command("sbatch", "--parsable", *options, str(script_path), cluster=job.cluster)
    except SlurmError as error:
        if not re.search(AMBIGUOUS_ERROR_PATTERN, str(error)):
            _roll_back_submission(job)
            hint = get_rejection_hint(str(error), job.request)
            raise SlurmError(f"{error}\nNothing is queued. {hint}") from None
        job_id = _find_queued_job_id(job, script_path)
        if job_id is None:
            raise SlurmError(f"{error}\nSlurm may still have accepted the job; see `hpcval status`") from None
    else:
        job_id, _, cluster = output.strip().splitlines()[-1].partition(";")
        job = replace(job, cluster=cluster or job.cluster)
    return save_job(replace(job, ids=[*job.ids, job_id], submit_time=time.time()))


def _find_queued_job_id(job: SlurmJob, script_path: Path) -> str | None:
    entries = query_queue([job.user_name or ""], job.cluster_selector).entries
    matches = (entry.base_id for entry in entries if Path(entry.script_path).name == script_path.name)
    return next(matches, None)


def _roll_back_submission(job: SlurmJob) -> None:
    if job.ids and not is_cluster_list(job.cluster_selector):
        run_slurm_command("scancel", *job.ids, cluster=job.cluster)
    shutil.rmtree(job.directory)
