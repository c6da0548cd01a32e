"""A cached list of the runs in a directory, for interfaces that refresh often."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from hpcval.batch.common.paths import DEFAULT_STORE_NAME
from hpcval.batch.jobs.monitor import JobMonitor
from hpcval.batch.jobs.records import list_job_directories
from hpcval.batch.jobs.run_summary import RunSummary, add_stored_state, resolve_run_state, summarize_run_file
from hpcval.batch.jobs.status import JobStatus
from hpcval.batch.store import layout
from hpcval.batch.store.layout import get_run_directory, list_run_names

type FileSignature = tuple[int, int, int] | None
"""Change time, size and inode; None for a missing file."""


class RunOverview:
    """The runs of `directory`. Reuse one instance: it rereads only the files that have changed."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._cache: dict[Path, tuple[list[FileSignature] | None, RunSummary]] = {}
        self._statuses: dict[str, JobStatus] = {}
        self._monitor = JobMonitor()

    def list_runs(self) -> list[RunSummary]:
        """Return the runs sorted by name, using the latest `poll_jobs` result. Never waits for a backend."""
        return [resolve_run_state(summary, self._statuses) for summary in self._load_summaries()]

    def poll_jobs(self) -> list[JobStatus]:
        """Return the statuses of the jobs of all runs, newest first."""
        jobs = [job for summary in self._load_summaries() for job in summary.jobs]
        statuses = dict(self._statuses)
        active_jobs = [job for job in jobs if job.token not in statuses or statuses[job.token].is_active]
        statuses |= {status.job.token: status for status in self._monitor.poll_statuses(active_jobs)}
        self._statuses = statuses
        return sorted((statuses[job.token] for job in jobs), key=lambda status: -status.job.submit_time)

    def invalidate_job_cache(self) -> None:
        """Make the next `poll_jobs` call query the backends, after a job is known to have changed."""
        self._monitor.invalidate_cache()

    def _load_summaries(self) -> list[RunSummary]:
        run_files = sorted(path for path in self.directory.glob("*.toml") if not path.name.startswith("."))
        summaries = list(filter(None, map(self._load_summary, run_files)))
        orphans = self._load_orphaned_runs(summaries)
        return sorted([*summaries, *orphans], key=lambda summary: summary.name.casefold())

    def _load_summary(self, run_file: Path) -> RunSummary | None:
        signatures, cached = self._cache.get(run_file, (None, None))
        if cached is not None and signatures == _stat_run_files(cached):
            return cached
        summary = summarize_run_file(run_file)
        if summary is None:
            return None
        # Stat before reading the store, so that a concurrent change invalidates the cache entry.
        signatures = _stat_run_files(
            replace(summary, name=cached.name, progress=cached.progress) if cached else summary
        )
        summary = add_stored_state(summary)
        self._cache[run_file] = signatures, summary
        return summary

    def _load_orphaned_runs(self, summaries: Sequence[RunSummary]) -> Iterator[RunSummary]:
        """Yield the runs in the default store that are not among `summaries`."""
        store = self.directory / DEFAULT_STORE_NAME
        listed_names = {summary.name for summary in summaries if summary.store.resolve() == store.resolve()}
        for name in set(list_run_names(store)) - listed_names:
            run_directory = get_run_directory(store, name)
            stub = RunSummary(name, run_directory, store, note="Its run file is not in this directory.")
            cached_signatures, summary = self._cache.get(run_directory, (None, stub))
            signatures = _stat_run_files(stub)
            if signatures != cached_signatures:
                summary = add_stored_state(stub)
                self._cache[run_directory] = signatures, summary
            if summary.progress:
                yield replace(summary, path=layout.get_plan_path(run_directory, summary.progress.plan_key))


def _stat_run_files(summary: RunSummary) -> list[FileSignature]:
    """Return the signatures of the files on which `summary` depends."""
    run_directory = summary.run_directory
    job_records = map(layout.get_job_record_path, list_job_directories(run_directory))
    data_files = (
        [summary.path.parent / name for name in summary.progress.input_versions] if summary.progress else []
    )
    dependencies = (
        summary.path,
        run_directory.parent,
        layout.get_state_path(run_directory),
        *job_records,
        *data_files,
    )
    return [_stat_file(path) for path in dependencies]


def _stat_file(path: Path) -> FileSignature:
    try:
        stat = path.stat()
    except OSError, ValueError:
        return None
    return stat.st_ctime_ns, stat.st_size, stat.st_ino
