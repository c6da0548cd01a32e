"""The Decision page: review the selected model, extend the grid, evaluate the test set, predict, report."""

from functools import partial
from typing import ClassVar

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container

from hpcval.batch.analysis.grid_refinement import GridChange, propose_finer_grid
from hpcval.batch.analysis.range_edges import propose_wider_space
from hpcval.batch.config.errors import ConfigKey
from hpcval.batch.jobs.registry import load_jobs
from hpcval.batch.jobs.slurm.client import has_slurm
from hpcval.batch.output.confusion_tables import get_test_confusion_matrix
from hpcval.engine.text import format_count
from hpcval.tui.pages.decision_maps import DecisionMapsPage
from hpcval.tui.state.results_snapshot import ResultsSnapshot
from hpcval.tui.theme import MUTED
from hpcval.tui.views.confusion import render_confusion_matrix
from hpcval.tui.views.registry import ViewContent, ViewRequest, build_heat_map_view
from hpcval.tui.views.selection_summary import (
    render_selection_summary,
    render_test_set_warning,
    render_tied_candidates,
)
from hpcval.tui.widgets.canvas import Canvas, Renderer
from hpcval.tui.widgets.dialogs import ConfirmDialog


class DecisionPage(DecisionMapsPage):
    NAME = "decision"
    HELP = (
        "The validation score of the selected model is optimistically biased, because the model was selected "
        "on that score; report the estimate that is corrected for selection bias. Changing the rule or the "
        "metric refits nothing, and changes the run file only when you save. Evaluate the test set once, "
        "when the selection is final: the test-set log records every evaluation."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("r", "toggle_rule", "rule", tooltip="Switch the rule between best and one-se"),
        Binding("m", "select_metric", "metric", tooltip="Change the selection metric"),
        Binding("s", "save_selection", show=False, tooltip="Save this rule and metric in the run file"),
        Binding("w", "extend_grid(True)", "widen", tooltip="Widen the grid and submit the new candidates"),
        Binding("f", "extend_grid(False)", "refine", tooltip="Refine the grid and submit the new candidates"),
        Binding("t", "evaluate_test_set", "test", tooltip="Evaluate the held-out test set; asks first"),
        Binding("p", "predict_file", "predict", tooltip="Predict a file with the final model"),
        Binding("a", "write_maps", "maps", tooltip="Write a scene's maps, class areas and figure"),
        Binding("b", "predict_file(True)", show=False, tooltip="Predict the class probabilities of a file"),
        Binding("x", "export_file", show=False, tooltip="Export the model, or its out-of-fold predictions"),
        Binding("o", "write_report", "report", tooltip="Write the HTML report"),
        Binding("l", "export_libsvm_model", show=False, tooltip="Export the final SVM as a LIBSVM model"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.summary_canvas = Canvas("selection-summary")
        self.ties_canvas = Canvas("tied-candidates")

    def compose_body(self) -> ComposeResult:
        self.summary_canvas.add_class("panel").border_title = "Decision"
        self.ties_canvas.add_class(
            "panel"
        ).border_title = "Not significantly different from the selected model"
        yield from (self.heading, Container(self.summary_canvas, self.ties_canvas, id="decision"))

    def show_placeholder(self, message: str) -> None:
        self.summary_canvas.show_text(message, MUTED)
        self.ties_canvas.show_text("")

    def show_snapshot(self, snapshot: ResultsSnapshot) -> None:
        panel_width, color_count = self.size.width // 2 - 4, self.host.color_count

        def build_parts() -> tuple[Table, RenderableType, Renderer]:
            map_view = ViewContent.from_message("")
            if snapshot.decision and self.is_wide:
                selected_index = snapshot.results.selected_index or 0
                request = ViewRequest(snapshot, selected_index, "", False, color_count, panel_width)
                if (content := build_heat_map_view(request)).variants:
                    map_view = content
            return render_selection_summary(snapshot), render_tied_candidates(snapshot), map_view.renderer

        def show_parts(parts: tuple[Table, RenderableType, Renderer]) -> None:
            summary, tied_candidates, render_map = parts

            def render_panel(width: int, height: int) -> RenderableType:
                is_wide = self.is_wide
                summary.padding = (0, 2, 1, 0) if is_wide else (0, 1, 0, 0)
                summary.collapse_padding = False
                if confusion := get_test_confusion_matrix(snapshot.results.test_evaluation):
                    matrix = Group(
                        Text("Confusion matrix of the test set", "bold"),
                        render_confusion_matrix(confusion, width),
                    )
                    return Group(summary, "", matrix, "", "" if is_wide else tied_candidates)
                return Group(summary, "", render_map(width, height // 3) if is_wide else tied_candidates)

            self.summary_canvas.set_renderer(render_panel)
            self.ties_canvas.show_text(tied_candidates)

        title = "Decision"
        if snapshot.decision and snapshot.decision.diagnostics:
            title += f", with {format_count(len(snapshot.decision.diagnostics), 'diagnostic')}"
        self.summary_canvas.border_title = title
        self.set_equivalent_command("results", self.run_argument, *self.selection_options)
        self.fetch_latest("summary", build_parts, show_parts, self.show_placeholder)

    def action_save_selection(self) -> None:
        if (snapshot := self.snapshot) and snapshot.unsaved_selection:
            self.run_operation(partial(self.update_run_file, snapshot, {}), lambda _: self.poll_changes())

    def action_extend_grid(self, widen: bool) -> None:
        """Widen the grid beyond the selected model if `widen`; otherwise refine it around that model."""

        def propose_changes(snapshot: ResultsSnapshot, selected_index: int) -> tuple[list[GridChange], bool]:
            """Return the changes, and whether to run locally, as the latest job of the run did."""
            plan = snapshot.results.plan
            jobs = [job for job in load_jobs(plan.run.store, plan.run.name) if job.command[0] == "batch"]
            changes = (
                propose_wider_space(snapshot.results, selected_index)
                if widen
                else propose_finer_grid(plan, selected_index)
            )
            return changes, jobs[-1].is_local if jobs else not has_slurm()

        def confirm_changes(snapshot: ResultsSnapshot, proposal: tuple[list[GridChange], bool]) -> None:
            changes, is_local = proposal
            if not changes:
                self.notify(
                    "The selected model is not on an extensible edge of the grid."
                    if widen
                    else "The grid cannot be refined further."
                )
                return

            def submit_run(_: None) -> None:
                command = "submit", self.run_argument, *(["--here"] if is_local else [])
                self.run_command(lambda _: self.host.action_show_page("results"), *command)

            lines = "\n".join(f"  {change.toml_line}" for change in changes)
            location = "on this host" if is_local else "by Slurm"
            message = (
                f"This sets in {self.run_argument}:\n\n{lines}\n\n"
                f"Only the new candidates are evaluated, {location}."
            )
            values: dict[ConfigKey, object] = {change.key: change.value for change in changes}
            self.open_dialog(
                ConfirmDialog("Widen the grid?" if widen else "Refine the grid?", message),
                lambda _: self.run_operation(partial(self.update_run_file, snapshot, values), submit_run),
            )

        if (snapshot := self.snapshot) and snapshot.decision and snapshot.results.is_complete:
            self.run_operation(
                partial(propose_changes, snapshot, snapshot.decision.selected_index),
                partial(confirm_changes, snapshot),
            )
        else:
            self.notify("Wait until the run is complete.")

    def action_evaluate_test_set(self) -> None:
        def confirm_evaluation(snapshot: ResultsSnapshot) -> None:
            if snapshot.results.plan.test_split is None:
                self.notify("This run has no test set; define one on Configure (F4).")
                return
            run_locally = partial(self.run_command, notify_evaluated, "test", self.run_argument)
            self.open_dialog(
                ConfirmDialog("Evaluate the held-out test set?", render_test_set_warning(snapshot)),
                lambda _: self._prompt_backend(run_locally, "--test"),
            )

        def notify_evaluated(_: str) -> None:
            self.poll_changes()
            self.notify("Evaluated the test set and updated the test-set log.")

        self._require_saved_selection(confirm_evaluation)
