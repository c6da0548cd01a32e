"""Queries of squeue and sacct, cached and rate-limited to spare the controller."""

import json
import os
import platform
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from hpcval.batch.common.atomic_write import write_atomically
from hpcval.batch.jobs.records import load_exit_records
from hpcval.batch.jobs.slurm.client import SlurmError, is_cluster_list, run_slurm_command
from hpcval.batch.jobs.slurm.job import SlurmJob
from hpcval.batch.jobs.status import QueueEntry

MIN_POLL_SECONDS = 2.0
MAX_POLL_SECONDS = 60.0
BACKOFF_FACTOR = 1.5
RECORD_SEPARATOR, FIELD_SEPARATOR = "\x1e", "\x1f"
"""Control characters, because reasons and paths can contain any printable separator."""
SQUEUE_FIELDS = ("%i", "%T", "%r", "%M", "%l", "%S", "%N", "%o")
"""In the order of the fields of QueueEntry."""


class QueueSnapshot(NamedTuple):
    """The result of one squeue call."""

    query_time: float
    users: list[str]
    entries: list[QueueEntry]
    error: str = ""

    def find_entries(self, job: SlurmJob) -> list[QueueEntry]:
        """Return the entries of `job` in order of id. They are matched by script name, as ids are reused."""
        script_names = (job.script_path.name, job.finalizer_script_path.name)
        matches = (entry for entry in self.entries if Path(entry.script_path).name in script_names)
        return sorted(matches, key=lambda entry: (len(entry.base_id), entry.base_id))

    def is_valid_for(self, job: SlurmJob) -> bool:
        """Return whether this snapshot would list `job` if the controller knew it."""
        return not self.error and self.query_time > job.submit_time and job.user_name in self.users


class QueueCache:
    """Caches one cluster's query results, with exponential backoff while the queue does not change."""

    def __init__(self, cluster: str = "") -> None:
        self._cluster = cluster
        self._snapshot = QueueSnapshot(0, [], [])
        self._poll_seconds = 0.0
        self._accounting_states: dict[str, list[str]] = {}

    def invalidate(self) -> None:
        self._poll_seconds = 0.0

    def get_snapshot(self, jobs: Sequence[SlurmJob]) -> QueueSnapshot:
        """Return the cached snapshot if it is recent, else run one query for all `jobs`."""
        previous = self._snapshot
        users = sorted(set(filter(None, (job.user_name for job in jobs))))
        has_new_event = not previous.error and any(
            previous.query_time <= _get_last_event_time(job) <= time.time() for job in jobs
        )
        if users and (has_new_event or time.time() >= previous.query_time + self._poll_seconds):
            self._snapshot = _query_with_rate_limit(users, self._cluster)
            if _list_job_states(previous) == _list_job_states(self._snapshot):
                backoff_seconds = BACKOFF_FACTOR * self._poll_seconds
                self._poll_seconds = min(MAX_POLL_SECONDS, max(MIN_POLL_SECONDS, backoff_seconds))
            else:
                self._poll_seconds = MIN_POLL_SECONDS
        return self._snapshot

    def get_accounting_states(self, jobs: Sequence[SlurmJob]) -> dict[str, list[str]]:
        """Return, by job id, the last states of jobs that have left the queue. Each id is queried once."""
        job_ids = [job_id for job in jobs for job_id in job.ids if job_id.isdecimal()]
        if new_ids := [job_id for job_id in job_ids if job_id not in self._accounting_states]:
            self._accounting_states |= _query_accounting(new_ids, self._cluster)
        return self._accounting_states


def query_queue(users: Sequence[str], cluster: str) -> QueueSnapshot:
    """Run squeue. Filtering by user instead of by id also finds a job whose id sbatch never returned."""
    query_time = time.time()
    filters = ("--all", "--noheader", "--states=all", f"--user={','.join(users)}")
    output_format = RECORD_SEPARATOR + FIELD_SEPARATOR.join(SQUEUE_FIELDS)
    try:
        output = run_slurm_command("squeue", *filters, f"--format={output_format}", cluster=cluster)
    except SlurmError as error:
        return QueueSnapshot(query_time, list(users), [], str(error))
    rows = (record.removesuffix("\n").split(FIELD_SEPARATOR) for record in output.split(RECORD_SEPARATOR))
    entries = [QueueEntry(*row) for row in rows if len(row) == len(SQUEUE_FIELDS)]
    return QueueSnapshot(query_time, list(users), entries)


def _list_job_states(snapshot: QueueSnapshot) -> list[tuple[str, str, str]]:
    return [(entry.job_id, entry.state, entry.reason) for entry in snapshot.entries]


def _get_last_event_time(job: SlurmJob) -> float:
    """Return the time of the submission or of the latest exit, allowing Slurm time to register an exit."""
    exit_times = (record.exit_time + MIN_POLL_SECONDS for record in load_exit_records(job).values())
    return max([job.submit_time, *exit_times])


def _query_accounting(job_ids: Sequence[str], cluster: str) -> dict[str, list[str]]:
    """Return the states that sacct reports for each id. Without accounting, every list is empty."""
    states: dict[str, list[str]] = {job_id: [] for job_id in job_ids}
    if is_cluster_list(cluster):
        return states  # Another cluster may have a job with the same id.
    with suppress(SlurmError):
        output = run_slurm_command(
            "sacct", "-X", "-n", "-P", f"--jobs={','.join(job_ids)}", "--format=JobID,State", cluster=cluster
        )
        for job_id, state in re.findall(r"^(\d+)[^|]*\|(\w+)", output, re.MULTILINE):
            states.setdefault(job_id, []).append(state)
    return states


def _query_with_rate_limit(users: list[str], cluster: str) -> QueueSnapshot:
    """Query the queue. If `poll_seconds` is set, a user's processes share the result through a file."""
    from hpcval.batch.jobs.slurm.defaults import read_min_poll_seconds

    min_poll_seconds = read_min_poll_seconds()
    if not min_poll_seconds:
        return query_queue(users, cluster)
    cache_home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    cache_path = Path(cache_home, "hpcval", f"queue-{platform.node()}-{quote(cluster, safe='')}.json")
    with suppress(OSError, ValueError):
        query_time, cached_users, rows, error = json.loads(cache_path.read_text())
        if 0 <= time.time() - query_time < min_poll_seconds:
            return QueueSnapshot(query_time, cached_users, [QueueEntry(*row) for row in rows], error)
    snapshot = query_queue(users, cluster)
    with suppress(OSError):
        cache_path.parent.mkdir(parents=True, exist_ok=True)
        with write_atomically(cache_path) as temporary_path:
            temporary_path.write_text(json.dumps(snapshot))
    return snapshot
