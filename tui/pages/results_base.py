"""The base class of pages that display a results snapshot and refresh it while the run progresses."""

from functools import partial
from pathlib import Path

from rich.text import Text
from textual.widgets import Static

from hpcval.batch.config.editor import RunFileEditor
from hpcval.batch.config.errors import ConfigKey
from hpcval.engine.errors import InputError
from hpcval.engine.scoring.metrics import list_defined_metrics
from hpcval.tui.pages.base import NO_RUN_FILE_MESSAGE, NO_RUN_MESSAGE, POLL_GROUP, Page
from hpcval.tui.state.results_snapshot import ResultsSnapshot, load_snapshot
from hpcval.tui.theme import ACCENT, MUTED, WARNING
from hpcval.tui.widgets.bars import render_progress_bar
from hpcval.tui.widgets.dialogs import SelectDialog


class SnapshotPage(Page):
    def __init__(self) -> None:
        super().__init__()
        self.snapshot: ResultsSnapshot | None = None
        self.heading = Static(id="heading")
        self._placeholder: str | None = None

    def show_snapshot(self, snapshot: ResultsSnapshot) -> None:
        raise NotImplementedError

    def show_placeholder(self, message: str) -> None:
        """Display `message` instead of results."""
        raise NotImplementedError

    @property
    def selection_options(self) -> list[str]:
        return self.snapshot.selection_options if self.snapshot else []

    def reset_content(self) -> None:
        self._clear_snapshot("Loading…" if self.run_file else NO_RUN_MESSAGE)

    def poll_changes(self) -> None:
        if path := self.run_file:
            overrides = self.workspace.selection_overrides.get(path, {})
            load = partial(load_snapshot, path, overrides, self.workspace.snapshot)
            self.fetch_latest(POLL_GROUP, load, self._set_snapshot, self._clear_snapshot)

    def _set_snapshot(self, snapshot: ResultsSnapshot) -> None:
        if snapshot is not self.snapshot:
            self.snapshot = self.workspace.snapshot = snapshot
            self._placeholder = None
            self.heading.update(_render_heading(snapshot))
            self.refresh_bindings()
            self.show_snapshot(snapshot)

    def _clear_snapshot(self, message: str) -> None:
        if message != self._placeholder:
            self.snapshot, self._placeholder = None, message
            self.heading.update(Text(f" {self.run_file.stem if self.run_file else ''}", "bold"))
            self.set_equivalent_command("results", self.run_argument)
            self.refresh_bindings()
            self.show_placeholder(message)

    def _override_selection(self, key: str, value: str) -> None:
        """Display the results with `select.key = value`. The override is kept only if they load."""

        def keep_override(path: Path, snapshot: ResultsSnapshot) -> None:
            self.workspace.selection_overrides[path] = overrides
            self._set_snapshot(snapshot)

        if (path := self.run_file) is not None:
            overrides = self.workspace.selection_overrides.get(path, {}) | {key: value}
            load = partial(load_snapshot, path, overrides, self.snapshot)
            self.fetch_latest(POLL_GROUP, load, partial(keep_override, path))

    def action_toggle_rule(self) -> None:
        if self.snapshot:
            self._override_selection(
                "rule", "one-se" if self.snapshot.results.plan.rule == "best" else "best"
            )

    def action_select_metric(self) -> None:
        if self.snapshot:
            current = self.snapshot.results.plan.metric
            metrics = list_defined_metrics(self.snapshot.results.plan.scored_rows)
            options = [(metric.name, metric.title) for metric in metrics]
            self.open_dialog(
                SelectDialog("Selection metric", options, [current.name]),
                lambda names: self._override_selection("metric", names[0]),
            )

    def update_run_file(self, snapshot: ResultsSnapshot, changes: dict[ConfigKey, object]) -> None:
        """Write the displayed metric and rule, and `changes`, to the run file. Call it in a thread."""
        path = snapshot.saved_plan.run.path
        if path != self.run_file:  # A plan that was loaded from the store has the path of its original file.
            raise InputError(NO_RUN_FILE_MESSAGE)
        editor = RunFileEditor.open(path)
        for name, selected_value in snapshot.unsaved_selection.items():
            editor.set(("select", name), selected_value)
        for key, value in changes.items():
            editor.set(key, value)
        editor.save()
        self.workspace.selection_overrides.pop(editor.path, None)


def _render_heading(snapshot: ResultsSnapshot) -> Text:
    results, plan = snapshot.results, snapshot.results.plan
    done_count, total_count = results.progress
    if results.is_complete:
        progress_text = Text(f"{total_count:,} fits", MUTED)
    else:
        progress_text = render_progress_bar(done_count, total_count) + f" of {total_count:,} fits"
    return Text.assemble(
        " ",
        (plan.run.name, "bold"),
        "  ",
        progress_text,
        ("  metric ", MUTED),
        (plan.metric.name, ACCENT),
        ("  rule ", MUTED),
        (plan.rule, ACCENT),
        (" (not saved)" if snapshot.unsaved_selection else "", WARNING),
    )
