"""The summary of one run, from its run file, its stored state and its jobs. No data or results are read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from hpcval.batch.common.paths import DEFAULT_STORE_NAME, resolve_path
from hpcval.batch.jobs.records import Job
from hpcval.batch.jobs.registry import load_jobs
from hpcval.batch.jobs.status import JobStatus
from hpcval.batch.store import hdf5
from hpcval.batch.store.input_versions import find_changed_inputs
from hpcval.batch.store.layout import get_plan_path, get_run_directory, get_state_path
from hpcval.batch.store.run_identity import find_run_name
from hpcval.batch.store.run_state import RunState, read_state
from hpcval.engine.errors import InputError


@dataclass(frozen=True)
class RunSummary:
    name: str
    path: Path
    """The run file or, if that no longer exists, the latest plan in the store."""
    store: Path
    data_source: str = ""
    families: tuple[str, ...] = ()
    progress: RunState | None = None
    jobs: Sequence[Job] = ()
    state: str = "new"
    """One of new, queued, running, finished, stopped, failed, invalid, damaged, edited (the run file changed
    after the last execution) and outdated (the data or a family changed after the last execution)."""
    note: str = ""

    @property
    def run_directory(self) -> Path:
        return get_run_directory(self.store, self.name)


def summarize_run_file(path: Path) -> RunSummary | None:
    """Summarize a run file without validating it. Return None for other files, such as pyproject.toml."""
    from hpcval.batch.config.toml_files import MAX_RUN_FILE_BYTES, parse_toml, read_text

    summary = RunSummary(path.stem, path, path.parent / DEFAULT_STORE_NAME)
    try:
        if not path.is_file() or path.stat().st_size > MAX_RUN_FILE_BYTES:
            return None
        document = parse_toml(read_text(path), path)
        if not document.keys() & {"data", "dataset", "model"}:
            return None
        store = resolve_path(path.parent, str(document.get("store", DEFAULT_STORE_NAME)))
    except InputError as error:
        return replace(summary, state="invalid", note=str(error))
    except (OSError, ValueError) as error:
        return replace(summary, state="invalid", note=f"{path}: {error}")
    data_tables = _list_tables(document.get("data", document.get("dataset")))
    model_tables = _list_tables(document.get("model"))
    data_source = ", ".join(
        str(table.get("label") or table.get("path") or table.get("name") or "") for table in data_tables
    )
    families = dict.fromkeys(str(table.get("family", "?")) for table in model_tables)
    return replace(summary, store=store, data_source=data_source, families=tuple(families))


def add_stored_state(summary: RunSummary) -> RunSummary:
    """Return `summary` with its stored name, progress and jobs, marked if edited, outdated or damaged."""
    try:
        if summary.path.is_file():
            summary = replace(summary, name=find_run_name(summary.store, summary.path))
        if (state_path := get_state_path(summary.run_directory)).exists():
            hdf5.verify_record(state_path)
        progress = read_state(summary.store, summary.name)
        summary = replace(summary, progress=progress, jobs=load_jobs(summary.store, summary.name))
        if summary.state != "new" or progress is None or not summary.path.is_file():
            return summary
        if _is_edited(summary.path, get_plan_path(summary.run_directory, progress.plan_key)):
            note = "The run file has changed since it last ran. Completed fits are reused."
            return replace(summary, state="edited", note=note)
        return _mark_if_outdated(summary, progress)
    except (InputError, OSError, TypeError, ValueError, KeyError) as error:
        return replace(summary, state="damaged", note=str(error))


def resolve_run_state(summary: RunSummary, statuses: Mapping[str, JobStatus]) -> RunSummary:
    """Return `summary` with its final `state` and `note`. `statuses` is keyed by job token."""
    if summary.state in ("invalid", "damaged"):
        return summary
    progress = summary.progress
    batch_jobs = [job for job in summary.jobs if job.subcommand == "batch"]
    if batch_jobs:
        latest_job = batch_jobs[-1]
        if job_summary := _apply_job_status(summary, latest_job, statuses.get(latest_job.token)):
            return job_summary
    if progress and progress.is_running:
        return replace(summary, state="running")
    if progress is None or summary.state in ("edited", "outdated"):
        return summary
    state = progress.phase if progress.phase in ("finished", "failed") else "stopped"
    return replace(summary, state=state, note=progress.message or summary.note)


def _apply_job_status(summary: RunSummary, job: Job, status: JobStatus | None) -> RunSummary | None:
    """Return `summary` in the state that `job` implies, or None if the stored progress determines it."""
    progress = summary.progress
    is_job_newer = progress is None or job.submit_time > progress.updated_at
    is_unfinished = progress is not None and progress.phase != "finished"
    if status and status.is_active and (is_job_newer or is_unfinished):
        state = "running" if status.state == "RUNNING" else "queued"
        return replace(summary, state=state, note=status.explanation)
    if is_job_newer and not status and not job.final_status:
        return replace(summary, state=job.initial_run_state)

    final_status = [status.state, status.explanation] if status and not status.is_active else job.final_status
    if not final_status or final_status[0] == "COMPLETED":
        return None
    wrote_progress = progress and (progress.job_id in job.ids or (status and status.progress))
    if is_job_newer or (wrote_progress and is_unfinished):
        state = "stopped" if final_status[0] == "CANCELLED" else "failed"
        return replace(summary, state=state, note=final_status[1])
    return None


def _list_tables(value: Any) -> list[dict[str, Any]]:
    return [table for table in (value if isinstance(value, list) else [value]) if isinstance(table, dict)]


def _is_edited(run_file: Path, plan_path: Path) -> bool:
    """Return whether `run_file` differs from the plan's copy outside the [slurm] table."""
    from hpcval.batch.config.toml_files import parse_toml, read_text

    if not plan_path.exists():
        return False
    current_document = parse_toml(read_text(run_file), run_file)
    pinned_document = parse_toml(hdf5.read_record(plan_path, with_arrays=False).metadata["text"], run_file)
    return current_document | {"slurm": None} != pinned_document | {"slurm": None}


def _mark_if_outdated(summary: RunSummary, progress: RunState) -> RunSummary:
    from hpcval.batch.experiment.candidate import Candidate
    from hpcval.engine.user_code.search_path import search_modules_in

    candidates = (Candidate.from_record(record) for record in progress.family_versions)
    try:
        with search_modules_in(summary.path.parent):
            changed_families = dict.fromkeys(
                f"the family {candidate.family_name}" for candidate in candidates if candidate.is_outdated
            )
    except InputError as error:  # The package of a plug-in family has been uninstalled.
        return replace(summary, state="invalid", note=str(error))
    if changes := ", ".join(
        [*find_changed_inputs(progress.input_versions, summary.path.parent), *changed_families]
    ):
        return replace(summary, state="outdated", note=f"Changed since it last ran: {changes}. Run it again.")
    return summary
