"""The page that takes the place of Results and Decision for a benchmark."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import Static

from hpcval.batch.output.benchmark.formats import format_benchmark
from hpcval.batch.output.benchmark.sentences import format_heading
from hpcval.engine.scoring.metrics import list_defined_metrics
from hpcval.tui.pages.base import POLL_GROUP, Page
from hpcval.tui.pages.results_dialogs import EXPORT_SUFFIXES
from hpcval.tui.state.benchmark_snapshot import BenchmarkSnapshot, load_benchmark_snapshot
from hpcval.tui.theme import MUTED
from hpcval.tui.views.benchmark import list_benchmark_views, render_benchmark_view
from hpcval.tui.widgets.canvas import Canvas
from hpcval.tui.widgets.dialogs import ConfirmDialog, InputDialog, SelectDialog
from hpcval.tui.widgets.navigation import ClickableBar, render_view_tabs


class BenchmarkPage(Page):
    NAME = "results"
    HELP = (
        "A benchmark tunes each method on each dataset and draw. The page shows validation scores until the "
        "test sets are evaluated, all at once. To see the candidates of one method, or to predict with it, "
        "open it as a run of its own."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        *(Binding(str(index + 1), f"show_view({index})", show=False) for index in range(5)),
        Binding("v,enter", "show_next_view", show=False, tooltip="Show the next view; or press its number"),
        Binding("t", "evaluate_test_sets", "test", tooltip="Score all models on their test sets; asks first"),
        Binding("m", "select_metric", "metric", tooltip="Change the metric of the paired tests and ranks"),
        Binding("e", "open_member", "extract", tooltip="Write one method's run file, and open it"),
        Binding("x", "export_tables", "export", tooltip="Export the tables as CSV, JSON, Markdown or LaTeX"),
        Binding("o", "write_report", "report", tooltip="Write the HTML report"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.heading, self.view_tabs = Static(id="heading"), ClickableBar(id="views")
        self.canvas = Canvas("benchmark")
        self.snapshot: BenchmarkSnapshot | None = None
        self.active_view = ""

    def compose_body(self) -> ComposeResult:
        yield from (self.heading, self.view_tabs, self.canvas.add_class("panel"))

    @property
    def metric_options(self) -> list[str]:
        return (
            [f"--metric={self.snapshot.metric_name}"] if self.snapshot and self.snapshot.metric_name else []
        )

    def reset_content(self) -> None:
        self._show_message("Loading…")

    def poll_changes(self) -> None:
        self._load_snapshot(self.snapshot.metric_name if self.snapshot else None, self._show_message)

    def _load_snapshot(self, metric_name: str | None, on_error: Callable[[str], object]) -> None:
        if path := self.run_file:
            load = partial(load_benchmark_snapshot, path, metric_name, self.snapshot)
            self.fetch_latest(POLL_GROUP, load, self._show_snapshot, on_error)

    def _show_message(self, message: str) -> None:
        self.snapshot = None
        self.heading.update(Text(f" {self.run_file.stem if self.run_file else ''}", "bold"))
        self.view_tabs.update("")
        self.canvas.show_text(message, MUTED)
        self.set_equivalent_command("results", self.run_argument)

    def _show_snapshot(self, snapshot: BenchmarkSnapshot) -> None:
        if snapshot is not self.snapshot:
            self.snapshot, names = snapshot, list_benchmark_views(snapshot)
            self.heading.update(Text(f" {format_heading(snapshot.summary)}", "bold"))
            self.set_equivalent_command("results", self.run_argument, *self.metric_options)
            self.action_show_view(names.index(self.active_view) if self.active_view in names else 0)

    def action_show_view(self, view_index: int) -> None:
        if self.snapshot and view_index < len(names := list_benchmark_views(self.snapshot)):
            if self.active_view != names[view_index]:
                self.canvas.scroll_to(0, 0, animate=False)
            self.active_view = names[view_index]
            self.view_tabs.update(render_view_tabs(names, self.active_view, self.size.width))
            self.canvas.set_renderer(partial(render_benchmark_view, self.snapshot, self.active_view))
            self.set_focus(self.canvas)

    def action_show_next_view(self) -> None:
        if self.snapshot:
            names = list_benchmark_views(self.snapshot)
            self.action_show_view((names.index(self.active_view) + 1) % len(names))

    def action_evaluate_test_sets(self) -> None:
        run_locally = partial(self.run_command, lambda _: self.poll_changes(), "test", self.run_argument)
        if self.snapshot is None or not self.snapshot.summary.results.is_complete:
            self.notify("Wait until the benchmark is complete.")
        elif self.snapshot.summary.is_tested:
            self.notify("These models have been evaluated already.")
        else:
            message = "This scores every model and is logged. Do it once, after the methods are final."
            dialog = ConfirmDialog("Evaluate the held-out test sets?", message)
            self.open_dialog(dialog, lambda _: self._prompt_backend(run_locally, "--test"))

    def action_select_metric(self) -> None:
        if self.snapshot is None or not self.snapshot.summary.is_tested:
            self.notify("Other metrics are shown once the test sets are evaluated.")
            return
        first = self.snapshot.summary.datasets[0]
        options = [(metric.name, metric.title) for metric in list_defined_metrics(first.plan.scored_rows)]
        self.open_dialog(
            SelectDialog("Compare by", options, [first.metric.name]),
            lambda names: self._load_snapshot(names[0], self.show_error),
        )

    def action_open_member(self) -> None:
        def write_run_file(dataset_label: str, method_label: str, name: str) -> None:
            path = self.directory / f"{name.removesuffix('.toml')}.toml"
            options = f"--dataset={dataset_label}", f"--method={method_label}", f"--output={path}"
            self.run_command(
                lambda _: self.host.open_run(path, "results"), "extract", self.run_argument, *options
            )

        def prompt_name(dataset_label: str, method_labels: list[str]) -> None:
            dialog = InputDialog(
                "Open as a run", "Name of its run file. It has the first draw.", f"{run_name}-one"
            )
            self.open_dialog(dialog, partial(write_run_file, dataset_label, method_labels[0]))

        def prompt_method(dataset_labels: list[str]) -> None:
            options = [(label, "") for label in benchmark.method_labels]
            self.open_dialog(SelectDialog("Method", options), partial(prompt_name, dataset_labels[0]))

        if self.snapshot:
            benchmark = self.snapshot.summary.results.benchmark
            run_name, labels = benchmark.run.name, benchmark.dataset_labels
            if len(labels) > 1:
                self.open_dialog(SelectDialog("Dataset", [(label, "") for label in labels]), prompt_method)
            else:
                prompt_method(labels)

    def action_export_tables(self) -> None:
        def start_export(format_name: str, path: Path) -> None:
            def write_file() -> None:
                path.write_text(format_benchmark(summary, format_name) + "\n", encoding="utf-8")

            command = "results", self.run_argument, f"--format={format_name}", *self.metric_options
            self.run_operation(write_file, lambda _: self.notify_file_written(path), *command)

        def prompt_path(format_names: list[str]) -> None:
            default_name = f"{summary.results.benchmark.run.name}-results.{EXPORT_SUFFIXES[format_names[0]]}"
            self.prompt_output_path("Export", default_name, partial(start_export, format_names[0]))

        if self.snapshot:
            summary = self.snapshot.summary
            self.open_dialog(SelectDialog("Export as", [(name, "") for name in EXPORT_SUFFIXES]), prompt_path)

    def action_write_report(self) -> None:
        def start_report(path: Path) -> None:
            command = "report", self.run_argument, f"--output={path}", *self.metric_options
            self.run_command(lambda _: self.notify_file_written(path), *command)

        if self.snapshot:
            default_name = f"{self.snapshot.summary.results.benchmark.run.name}-report.html"
            self.prompt_output_path("Report", default_name, start_report)
