"""The dialog sequences of the Results page: compare runs, and export the table."""

from functools import partial
from pathlib import Path

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from hpcval.batch.analysis.comparison import compare_selected_models
from hpcval.batch.jobs.run_summary import RunSummary
from hpcval.batch.output.terminal.comparison import build_comparison_table, describe_comparison
from hpcval.batch.output.terminal.results import RESULT_FORMATTERS
from hpcval.batch.planner.plan_builder import load_plan_for_browsing, override_selection
from hpcval.batch.results.run_results import load_results
from hpcval.tui.pages.results_base import SnapshotPage
from hpcval.tui.state.results_snapshot import ResultsSnapshot
from hpcval.tui.theme import ACCENT
from hpcval.tui.widgets.dialogs import MessageDialog, MultiSelectDialog, SelectDialog

EXPORT_SUFFIXES = {"csv": "csv", "json": "json", "markdown": "md", "latex": "tex", "table": "txt"}


def open_export_dialog(page: SnapshotPage, snapshot: ResultsSnapshot) -> None:
    """Prompt for a format and a path, and write the results as `hpcval results` prints them."""
    plan = snapshot.results.plan

    def prompt_path(format_names: list[str]) -> None:
        default_name = f"{plan.run.name}-results.{EXPORT_SUFFIXES[format_names[0]]}"
        page.prompt_output_path("Export", default_name, partial(start_export, format_names[0]))

    def start_export(format_name: str, path: Path) -> None:
        def write_file() -> None:
            path.write_text(RESULT_FORMATTERS[format_name](load_results(plan)) + "\n", encoding="utf-8")

        command = "results", page.run_argument, f"--format={format_name}", *page.selection_options
        page.run_operation(write_file, lambda _: page.notify_file_written(path), *command)

    page.open_dialog(SelectDialog("Export as", [(name, "") for name in EXPORT_SUFFIXES]), prompt_path)


def open_comparison_dialog(page: SnapshotPage, snapshot: ResultsSnapshot) -> None:
    """Prompt for other runs, and compare them with the current run on the displayed metric."""

    def prompt_runs(runs: list[RunSummary]) -> None:
        other_runs = {run.name: run for run in runs if run.progress and run.path != page.run_file}
        options = [
            (name, f"{run.state}; {', '.join(run.families)} on {run.data_source}")
            for name, run in other_runs.items()
        ]
        page.open_dialog(
            MultiSelectDialog("Compare with", options),
            lambda names: start_comparison([other_runs[name].path for name in names]),
        )

    def start_comparison(paths: list[Path]) -> None:
        metric_option = f"--metric={snapshot.results.plan.metric.name}"
        command: list[str | Path] = ["compare", page.run_argument, *paths, metric_option]
        page.run_operation(partial(_render_side_by_side, snapshot, paths), show_table, *command)

    def show_table(table: RenderableType) -> None:
        page.app.push_screen(MessageDialog("Run comparison", table))

    page.run_operation(page.workspace.overview.list_runs, prompt_runs)


def _render_side_by_side(snapshot: ResultsSnapshot, other_paths: list[Path]) -> RenderableType:
    """Render the comparison table transposed, with one column per run."""
    current_plan = snapshot.results.plan
    other_plans = (
        override_selection(load_plan_for_browsing(path), current_plan.metric.name, None)
        for path in other_paths
    )
    comparison = compare_selected_models([load_results(plan) for plan in (current_plan, *other_plans)])
    table, grid = build_comparison_table(comparison), Table.grid(padding=(0, 2))
    for index, (title, *cells) in enumerate(zip(table.header, *table.rows, strict=True)):
        grid.add_row(Text(title, ACCENT), *(Text(cell, "bold" if index == 0 else "") for cell in cells))
    return Group(grid, Text("\n" + " ".join(describe_comparison(comparison))))
