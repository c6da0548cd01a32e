"""The commands that show results."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hpcval.commands.benchmark import load_benchmark_summary
from hpcval.commands.options import Format, FormatOption, RunFile

if TYPE_CHECKING:
    from hpcval.batch.results.run_results import Results

app = typer.Typer()


class PlotFormat(StrEnum):
    pdf = "pdf"
    png = "png"
    svg = "svg"


MetricOption = Annotated[str | None, typer.Option(help="Score with this metric instead of the run file's.")]
RuleOption = Annotated[str | None, typer.Option(help="Select by this rule: best or one-se.")]


@app.command("results")
def show_results(
    run_file: RunFile,
    format: FormatOption = Format.table,
    metric: MetricOption = None,
    rule: RuleOption = None,
    show_all: Annotated[bool, typer.Option("--all", help="List every candidate, however many.")] = False,
    coefficients: Annotated[
        bool,
        typer.Option("--coefficients", help="Show the selected linear model's coefficients and their path."),
    ] = False,
) -> None:
    """Show the validation table and the decision, also mid-run."""
    from hpcval.batch.output.plain_text import print_blocks
    from hpcval.batch.output.terminal.results import RESULT_FORMATTERS, format_results

    if not coefficients and (summary := load_benchmark_summary(run_file, metric, rule)):
        from hpcval.batch.output.benchmark.formats import format_benchmark

        print_blocks(format_benchmark(summary, format))
        return
    results = _load_stored_results(run_file, metric, rule)
    if coefficients:
        from hpcval.batch.output.terminal.coefficients import print_coefficients

        print_coefficients(results, format)
    else:
        print_blocks(
            format_results(results, show_all)
            if format == Format.table
            else RESULT_FORMATTERS[format](results)
        )


@app.command("compare")
def compare_runs(
    run_files: Annotated[list[Path], typer.Argument(metavar="RUN.TOML...", help="Two or more run files.")],
    format: FormatOption = Format.table,
    metric: MetricOption = None,
    rule: RuleOption = None,
) -> None:
    """Compare the selected models of runs on the same data, with a paired test if they share splits."""
    from hpcval.batch.analysis.comparison import compare_selected_models
    from hpcval.batch.output.plain_text import print_blocks
    from hpcval.batch.output.terminal.comparison import format_comparison

    print_blocks(
        format_comparison(
            compare_selected_models([_load_stored_results(path, metric, rule) for path in run_files]), format
        )
    )


@app.command("report")
def create_report(
    run_file: RunFile,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            help="The page; by default RUN-report.html beside the run file, or here for a plan.",
        ),
    ] = None,
    plots: Annotated[
        list[PlotFormat] | None,
        typer.Option(help="Also write each plot as a file, in a directory beside the page."),
    ] = None,
    metric: MetricOption = None,
    rule: RuleOption = None,
) -> None:
    """Write one self-contained HTML page on a run, and its plots."""
    from hpcval.batch.output.benchmark.report import write_benchmark_report
    from hpcval.batch.output.plain_text import print_blocks
    from hpcval.batch.output.report.html_report import write_report
    from hpcval.batch.store.layout import RECORD_SUFFIX

    def choose_path(run_name: str) -> Path:
        is_pinned = run_file.suffix == RECORD_SUFFIX  # It may name any directory as that of its run file.
        return output or Path(f"{run_name if is_pinned else run_file.with_suffix('')}-report.html")

    if summary := load_benchmark_summary(run_file, metric, rule):
        paths = write_benchmark_report(summary, choose_path(summary.results.benchmark.run.name), plots or ())
    else:
        results = _load_stored_results(run_file, metric, rule)
        paths = write_report(results, choose_path(results.plan.run.name), plots or ())
    print_blocks("\n".join(map(str, paths)))


def _load_stored_results(run_file: Path, metric: str | None, rule: str | None) -> Results:
    from hpcval.batch.common.log import log_message
    from hpcval.batch.planner.plan_builder import load_plan_for_browsing, override_selection
    from hpcval.batch.results.run_results import load_results, needs_class_scores

    results = load_results(override_selection(load_plan_for_browsing(run_file), metric, rule))
    if needs_class_scores(results):
        name = results.plan.metric.name
        log_message(
            f"Note: {name} needs class scores, which the stored fits did not keep, so they must be fitted "
            f'again: set metric = "{name}" under [select] in {run_file}, and run `hpcval batch`.'
        )
    return results
