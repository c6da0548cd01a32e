"""The output of `hpcval status` and `hpcval runs`, as text tables and JSON."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from rich.filesize import decimal

from hpcval.batch.jobs.logs import find_latest_log, replace_control_characters
from hpcval.batch.jobs.run_summary import RunSummary, add_stored_state
from hpcval.batch.jobs.status import JobStatus, QueueEntry
from hpcval.batch.results.cleanup import find_orphans, measure_disk_usage, measure_size
from hpcval.batch.runner.resource_estimate import format_duration
from hpcval.batch.store.input_versions import find_changed_inputs
from hpcval.batch.store.layout import get_datasets_directory, get_run_directory
from hpcval.batch.store.run_identity import find_run_name, read_origin
from hpcval.batch.store.run_state import RunState


def select_current_statuses(statuses: Sequence[JobStatus]) -> list[JobStatus]:
    """Return the active jobs and the latest job of each run. `statuses` must be ordered oldest first."""
    latest = {status.job.run_directory: status for status in statuses}
    return [status for status in statuses if status.is_active or latest[status.job.run_directory] is status]


def format_status_table(statuses: Sequence[JobStatus]) -> Iterator[str]:
    rows = [("RUN", "JOB", "STATE", "TIME", "PROGRESS"), *map(_format_status_row, statuses)]
    header, *lines = _align_columns(rows)
    yield header
    for line, status in zip(lines, statuses, strict=True):
        yield line
        if status.explanation:
            yield replace_control_characters(f"  {status.explanation}")
        if outputs := status.job.describe_outputs():
            yield replace_control_characters(f"  {outputs}")


def format_usage_table(store: Path) -> Iterator[str]:
    rows = [("RUN", "OWN", "SHARED", "PROGRESS")]
    usages = measure_disk_usage(store)
    run_files = _find_run_files(store, [usage.run_name for usage in usages])
    for run_name, exclusive_bytes, shared_bytes in usages:
        progress = _describe_run(store, run_name, run_files.get(run_name))
        shared_size = decimal(shared_bytes) if shared_bytes else ""
        rows.append((run_name, decimal(exclusive_bytes), shared_size, progress))
    yield from _align_columns(rows)
    shared_stems = {path.stem for name, path in run_files.items() if name != path.stem}
    for run_name, run_file in run_files.items():
        if run_file.stem in shared_stems:
            yield replace_control_characters(f"The run file of {run_name} is {run_file}.")
    total_size = decimal(measure_size([store]))
    dataset_size = decimal(measure_size([get_datasets_directory(store)]))
    yield f"{store} uses {total_size} in total, including {dataset_size} of datasets (`hpcval data list`)."
    if orphaned_bytes := measure_size(find_orphans(store)):
        yield f"{decimal(orphaned_bytes)} belongs to no run (`hpcval remove --leftovers`)."


def serialize_status(status: JobStatus) -> dict[str, Any]:
    """Return one element of the output of `hpcval status --format json`."""
    job, progress = status.job, status.progress
    log_path = find_latest_log(job)
    return {
        "run": job.run_name,
        "command": job.subcommand,
        "ids": job.ids,
        "local": job.is_local,
        "state": status.state,
        "live": status.is_active,
        "explanation": status.explanation,
        "done": progress.done_count if progress else None,
        "total": progress.total_count if progress else None,
        **({"outputs": [*map(str, job.output_paths)]} if job.output_paths else {}),
        "log": str(log_path) if log_path else None,
    }


def _find_run_files(store: Path, run_names: Sequence[str]) -> dict[str, Path]:
    """Return the run file of each run that has one. Those in the working directory may have been moved."""
    run_files = {
        name: origin.find_run_file(store) or Path(origin.absolute_path)
        for name in run_names
        if (origin := read_origin(store, name))
    }
    missing_names = {path.name for path in run_files.values() if not path.exists()}
    for path in filter(Path.is_file, map(Path, missing_names)):
        if (name := find_run_name(store, path)) in run_files:
            run_files[name] = path.absolute()
    return run_files


def _describe_run(store: Path, run_name: str, run_file: Path | None) -> str:
    """Return the run's progress, without the score if its run file or its data has changed."""
    is_readable = run_file is not None and os.access(run_file, os.R_OK)
    path = run_file if run_file and is_readable else get_run_directory(store, run_name)
    summary = add_stored_state(RunSummary(run_name, path, store))
    if summary.state == "damaged":
        return "damaged; see `hpcval verify`"
    if summary.progress is None:
        return "not started"
    progress_text = _format_progress(summary.progress, is_active=True)
    if summary.state not in ("edited", "outdated") or summary.progress.phase != "finished":
        return progress_text
    if summary.state == "edited" or find_changed_inputs(summary.progress.input_versions, path.parent):
        return f"{summary.state}. {summary.note}"
    return f"{progress_text}  {summary.note}"


def _format_status_row(status: JobStatus) -> tuple[str, str, str, str, str]:
    job = status.job
    return (
        job.title,
        job.label.removeprefix("job "),
        status.state,
        _format_time(status.queue_entry) if status.queue_entry else "",
        _format_progress(status.progress, status.is_active) if status.progress else "",
    )


def _format_time(entry: QueueEntry) -> str:
    if entry.state != "PENDING":
        return f"{entry.elapsed_time} of {entry.time_limit}"
    return f"starts {entry.start_time}" if entry.start_time[:1].isdigit() else ""


def _format_progress(run_state: RunState, is_active: bool) -> str:
    if run_state.phase == "finished":
        score = run_state.score
        return (
            f"finished: {run_state.total_count:,} fits"
            if score is None
            else f"finished: {run_state.metric} {score:.4g}"
        )
    fit_counts = f"{run_state.done_count:,} of {run_state.total_count:,} fits"
    if not (is_active and run_state.is_running):
        return fit_counts
    if run_state.phase == "refitting":
        return "refitting the selected model"
    if run_state.seconds_left:
        return f"{fit_counts}, about {format_duration(run_state.seconds_left)} left"
    return fit_counts


def _align_columns(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows)
    return [replace_control_characters(line) for line in lines]
