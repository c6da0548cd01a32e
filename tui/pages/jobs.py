"""The Jobs page: the state, progress and log of each job."""

import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import Static

from hpcval.batch.jobs.control import cancel_job, resume_job
from hpcval.batch.jobs.logs import find_latest_log, read_log_tail
from hpcval.batch.jobs.records import Job
from hpcval.batch.jobs.status import JobStatus
from hpcval.batch.store.run_identity import QUALIFIER
from hpcval.tui.pages.base import POLL_GROUP, Page
from hpcval.tui.runtime.error_text import strip_directory
from hpcval.tui.theme import ACCENT, ERROR, SUCCESS, WARNING
from hpcval.tui.widgets.bars import render_progress_bar
from hpcval.tui.widgets.canvas import Canvas
from hpcval.tui.widgets.dialogs import ConfirmDialog
from hpcval.tui.widgets.virtual_table import TableColumn, TableRow, VirtualTable

COLUMNS = [
    TableColumn("Run", min_width=10, holds_names=True),
    TableColumn("Job", min_width=8),
    TableColumn("State"),
    TableColumn("Progress"),
    TableColumn("Submitted"),
]
STATE_STYLES = {"RUNNING": ACCENT, "COMPLETED": SUCCESS, "CANCELLED": WARNING}
LOADING_MESSAGE = "Querying jobs…"


class JobsPage(Page):
    NAME = "jobs"
    HELP = (
        "The Slurm jobs and detached local jobs of the runs in this directory, newest first. They keep "
        "running when you quit. A job that is cancelled or killed keeps its finished fits, and resuming "
        "computes only the remaining fits."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "show_results", "results", tooltip="Show the run's current results"),
        Binding("x", "cancel_job", "cancel", tooltip="Cancel the job; asks first"),
        Binding("r", "resume_job", "resume", tooltip="Resubmit the run with the same request"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.job_table = VirtualTable(id="jobs", placeholder=LOADING_MESSAGE)
        self.details_label = Static(classes="hint")
        self.log_canvas = Canvas("log", auto_scroll=True)
        self.statuses: Sequence[JobStatus] | None = None
        self._log_text: str | None = None

    def compose_body(self) -> ComposeResult:
        self.job_table.add_class("panel").border_title = "Jobs"
        self.log_canvas.add_class("panel").border_title = "Log"
        yield from (self.job_table, self.details_label, self.log_canvas)

    @property
    def highlighted_status(self) -> JobStatus | None:
        index = self.job_table.row_index
        return self.statuses[index] if self.statuses and index is not None else None

    def load_content(self) -> None:
        self.statuses = None
        self.set_equivalent_command("status")
        self.poll_changes()

    def poll_changes(self) -> None:
        overview = self.workspace.overview
        self.fetch_latest(
            POLL_GROUP, overview.poll_jobs, self._show_statuses, self.job_table.show_placeholder
        )

    def _show_statuses(self, statuses: Sequence[JobStatus]) -> None:
        """Display `statuses`, with the cursor on the same job or else on the current run's latest job."""
        previous = self.highlighted_status
        if statuses == self.statuses:
            if previous and previous.is_active:
                self._load_log(previous.job)
            return

        def is_cursor_job(job: Job) -> bool:
            return (
                job.token == previous.job.token if previous else _get_run_file_name(job) == self.run_argument
            )

        self.statuses = statuses
        rows = [_format_job_row(status) for status in statuses]
        self.job_table.set_rows(COLUMNS, rows, "No jobs yet. Start one on Submit (F5).")
        matching_indices = (index for index, status in enumerate(statuses) if is_cursor_job(status.job))
        self.job_table.move_cursor(next(matching_indices, 0))

    def on_virtual_table_cursor_moved(self) -> None:
        self.refresh_bindings()
        if status := self.highlighted_status:
            self.details_label.update(Text(strip_directory(_format_job_details(status), self.directory)))
            self._load_log(status.job)

    def _load_log(self, job: Job) -> None:
        def read_log_text() -> str:
            path = find_latest_log(job)
            return (read_log_tail(path) if path else "") or "The log is empty."

        self.fetch_latest("log", read_log_text, self._show_log, self._show_log)

    def _show_log(self, text: str) -> None:
        if text != self._log_text:
            self._log_text = text
            self.log_canvas.show_text(text)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        status = self.highlighted_status
        match action:
            case "show_results":
                return status is not None
            case "cancel_job":
                return status is not None and status.is_active
            case "resume_job":
                return status is not None and _is_resumable(status)
        return True

    def action_show_results(self) -> None:
        def find_run_file(job: Job) -> Path:
            runs = self.workspace.overview.list_runs()
            return next((run.path for run in runs if run.name == job.run_name), job.plan_path)

        if status := self.highlighted_status:
            self.run_operation(
                partial(find_run_file, status.job), lambda path: self.host.open_run(path, "results")
            )

    def on_virtual_table_row_activated(self) -> None:
        self.action_show_results()

    def action_cancel_job(self) -> None:
        def refresh_statuses(_: object) -> None:
            self.workspace.overview.invalidate_job_cache()
            self.poll_changes()

        if status := self.highlighted_status:
            job = status.job
            self.open_dialog(
                ConfirmDialog(
                    f"Cancel {job.label}?", f"{job.run_name} keeps its finished fits and can be resumed."
                ),
                lambda _: self.run_operation(
                    partial(cancel_job, job), refresh_statuses, "cancel", _get_run_file_name(job)
                ),
            )

    def action_resume_job(self) -> None:
        def reload_statuses(_: Job) -> None:
            self.job_table.show_placeholder(LOADING_MESSAGE)
            self.workspace.overview.invalidate_job_cache()
            self.load_content()

        if status := self.highlighted_status:
            job = status.job
            command = "submit", _get_run_file_name(job), *job.submit_options
            self.run_operation(partial(resume_job, job), reload_statuses, *command)


def _get_run_file_name(job: Job) -> str:
    return f"{job.run_name.rpartition(QUALIFIER)[0] or job.run_name}.toml"


def _is_resumable(status: JobStatus) -> bool:
    return not status.is_active and status.state != "COMPLETED" and status.job.command[0] == "batch"


def _format_job_row(status: JobStatus) -> TableRow:
    job, run_state = status.job, status.progress
    state_style = STATE_STYLES.get(status.state, "" if status.is_active else ERROR)
    return [
        job.title,
        job.short_label,
        Text(status.state.lower().replace("_", " "), state_style),
        render_progress_bar(run_state.done_count, run_state.total_count) if run_state else "",
        time.strftime("%b %d %H:%M", time.localtime(job.submit_time)),
    ]


def _format_job_details(status: JobStatus) -> str:
    sentences = []
    if (queue_entry := status.queue_entry) and status.state == "RUNNING":
        sentences.append(
            f"{queue_entry.elapsed_time} of {queue_entry.time_limit} used, on {queue_entry.node_list}."
        )
    if run_state := status.progress:
        progress_text = f"{run_state.done_count:,} of {run_state.total_count:,} fits"
        remaining_seconds = run_state.seconds_left if status.is_active else None
        if remaining_seconds and remaining_seconds > 60:
            progress_text += f", about {remaining_seconds / 60:.0f} min left"
        sentences.append(f"{progress_text}.")
    sentences += filter(None, [status.explanation, status.job.describe_outputs()])
    if status.is_active and status.job.is_local:
        sentences.append("The job keeps running if you quit or log out.")
    return " ".join(sentences)
