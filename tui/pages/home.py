"""The Home page: the runs in the directory."""

import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import Static

from hpcval.batch.analysis.formatting import PERCENT_METRICS
from hpcval.batch.jobs.run_summary import RunSummary
from hpcval.batch.store.layout import RECORD_SUFFIX
from hpcval.tui.pages.base import POLL_GROUP, Page
from hpcval.tui.runtime.error_text import strip_directory
from hpcval.tui.state.run_files import create_run_file
from hpcval.tui.theme import ACCENT, ERROR, MUTED, SUCCESS, WARNING
from hpcval.tui.widgets.bars import render_progress_bar
from hpcval.tui.widgets.dialogs import ConfirmDialog, InputDialog
from hpcval.tui.widgets.virtual_table import TableColumn, TableRow, VirtualTable

COLUMNS = [
    TableColumn("Run", min_width=12, holds_names=True),
    TableColumn("State"),
    TableColumn("Progress"),
    TableColumn("Score", align_right=True),
    TableColumn("Metric"),
    TableColumn("Models", min_width=7),
    TableColumn("Data", min_width=6, holds_names=True),
]
STATE_STYLES = {"finished": SUCCESS, "failed": ERROR, "damaged": ERROR, "stopped": WARNING, "running": ACCENT}
PAGE_BY_STATE = {
    "new": "configure",
    "invalid": "configure",
    "edited": "configure",
    "outdated": "configure",
    "queued": "jobs",
    "failed": "jobs",
}
"""The page that Enter opens for a run in each state. Other states open Results."""
WELCOME_TEXT = Text.assemble(
    ("Select a model and its hyperparameters by cross-validation.\n\n", "bold"),
    "This directory has no runs yet.\n\n",
    ("  e", f"bold {ACCENT}"),
    "  Try the example: an SVM and a linear model on handwritten digits\n",
    ("  n", f"bold {ACCENT}"),
    "  Create a run from your own data file\n",
    ("  ?", f"bold {ACCENT}"),
    "  Show help, on any page",
)


class HomePage(Page):
    NAME = "home"
    HELP = (
        "A run file defines a dataset, its splits and the candidate models. The other pages show the run "
        "under the cursor. Score is the validation score of the selected model. The line that begins with "
        "$ at the bottom of each page is the equivalent command."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "open_run", "open", tooltip="Open the run on the page that suits its state"),
        Binding("n", "app.show_page('data')", "new run", tooltip="Create a run from a data file"),
        Binding("c", "copy_run", "copy", tooltip="Copy the run file under another name"),
        Binding(
            "x", "remove_results", show=False, tooltip="Remove the run's results from the store; asks first"
        ),
        Binding("v", "verify_store", show=False, tooltip="Check the run's store for damaged files"),
        Binding("e", "write_example", "example", tooltip="Write the example run to this directory"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.run_table = VirtualTable(id="runs", placeholder="Searching for runs…")
        self.details_label = Static(classes="hint")
        self.runs: Sequence[RunSummary] | None = None

    def compose_body(self) -> ComposeResult:
        self.run_table.add_class("panel").border_title = Text(f"Runs in {self.directory.name or '/'}")
        yield from (self.run_table, self.details_label, Static(WELCOME_TEXT, id="welcome", classes="panel"))

    @property
    def highlighted_run(self) -> RunSummary | None:
        index = self.run_table.row_index
        return self.runs[index] if self.runs and index is not None else None

    def load_content(self) -> None:
        self.set_equivalent_command("status")
        self.runs = None
        self.poll_changes()

    def poll_changes(self) -> None:
        self.fetch_latest(
            POLL_GROUP, self.workspace.overview.list_runs, self._show_runs, self.run_table.show_placeholder
        )
        if self.runs:
            self._poll_active_jobs()

    def _poll_active_jobs(self) -> None:
        def query_scheduler() -> list[RunSummary]:
            self.workspace.overview.poll_jobs()
            return self.workspace.overview.list_runs()

        has_active_jobs = any(not job.final_status for run in self.runs or () for job in run.jobs)
        if has_active_jobs and not self.is_fetching("slurm"):
            self.fetch_latest("slurm", query_scheduler, self._show_runs, lambda message: None)

    def _show_runs(self, runs: Sequence[RunSummary]) -> None:
        if runs == self.runs or not self.is_current:
            return
        is_first_load = self.runs is None
        self.runs = runs
        self.set_class(not runs, "empty")
        self.run_table.set_rows(COLUMNS, [_format_run_row(run) for run in runs], "")
        paths = [run.path for run in runs]
        self.run_table.move_cursor(
            paths.index(self.run_file) if self.run_file in paths else self.run_table.cursor
        )
        self.refresh_bindings()
        if runs:
            self.run_table.focus()
        if is_first_load:
            self._poll_active_jobs()

    def on_virtual_table_cursor_moved(self) -> None:
        if (run := self.highlighted_run) and self.is_current:
            self.workspace.run_file = run.path
            self.details_label.update(_format_run_details(run, self.directory))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return (
            action not in ("open_run", "copy_run", "remove_results", "verify_store")
            or self.highlighted_run is not None
        )

    async def action_open_run(self) -> None:
        if run := self.highlighted_run:
            await self.host.open_run(run.path, PAGE_BY_STATE.get(run.state, "results"))

    async def on_virtual_table_row_activated(self) -> None:
        await self.action_open_run()

    def action_write_example(self) -> None:
        self.run_command(lambda name: self.host.open_run(self.directory / name, "configure"), "example")

    def action_verify_store(self) -> None:
        if run := self.highlighted_run:
            self.run_command(self.notify, "verify", f"--store={run.store}")

    def action_remove_results(self) -> None:
        if run := self.highlighted_run:
            message = (
                "This permanently deletes its fits, models, study charts and job logs. "
                "The run file and the test-set log remain."
            )
            command = (
                "remove",
                "--yes",
                f"--store={run.store}",
                "--",
                run.path if run.path.suffix == ".toml" else run.name,
            )
            self.open_dialog(
                ConfirmDialog(f"Remove the results of {run.name}?", message),
                lambda _: self.run_command(self.notify, *command),
            )

    def action_copy_run(self) -> None:
        def write_copy(source_path: Path, name: str) -> Path:
            from hpcval.batch.config.editor import RunFileEditor
            from hpcval.batch.store.hdf5 import read_metadata

            is_stored_plan = source_path.suffix == RECORD_SUFFIX
            text = (
                read_metadata(source_path)["text"] if is_stored_plan else RunFileEditor.open(source_path).text
            )
            return create_run_file(self.directory, name, text)

        def start_copy(source_path: Path, name: str) -> None:
            self.run_operation(
                partial(write_copy, source_path, name), lambda path: self.host.open_run(path, "configure")
            )

        if run := self.highlighted_run:
            message = "Name of the copy. It reuses the fits that both runs have in common."
            self.open_dialog(
                InputDialog(f"Copy {run.name}", message, f"{run.name}-2"), partial(start_copy, run.path)
            )


def _format_run_row(run: RunSummary) -> TableRow:
    progress_bar, score_text, metric_name = Text(), "", ""
    if run.state not in ("edited", "outdated") and (run_state := run.progress):
        progress_bar = render_progress_bar(run_state.done_count, run_state.total_count)
        if run_state.score is not None:
            metric_name = run_state.metric
            score_text = format(run_state.score, ".2%" if metric_name in PERCENT_METRICS else ".4g")
    state_text = Text(run.state, STATE_STYLES.get(run.state, ""))
    return [
        run.name,
        state_text,
        progress_bar,
        score_text,
        metric_name,
        ", ".join(run.families),
        run.data_source,
    ]


def _format_run_details(run: RunSummary, directory: Path) -> Text:
    summary = run.path.name if run.path.suffix == ".toml" else run.name
    if run_state := run.progress:
        timestamp = time.strftime("%Y-%m-%d %H:%M", time.localtime(run_state.updated_at))
        summary += f": {run_state.done_count:,} of {run_state.total_count:,} fits at {timestamp}"
    return Text.assemble((summary, MUTED), "\n", strip_directory(run.note, directory))
