"""The commands that explain a run: why a model fails, and how far its score can be trusted."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hpcval.commands.options import (
    COMMAND_LINE,
    Memory,
    RunFile,
    Threads,
    open_limited_pool,
    open_plan_and_pool,
)

if TYPE_CHECKING:
    from hpcval.batch.analysis.chart import Chart
    from hpcval.batch.config.base_section import Section

app = typer.Typer(
    no_args_is_help=True, help="Explain a run: overfitting, more data, bias and variance, chance."
)


def _check_format(name: str) -> str:
    if name not in ("text", "json"):
        raise typer.BadParameter(f"{name!r} is not known; choose from text, json")
    return name


PlotOption = Annotated[Path | None, typer.Option(help="Also draw to this .png, .pdf or .svg file.")]
FormatOption = Annotated[
    str, typer.Option(callback=_check_format, metavar="text|json", help="Charts, or their numbers.")
]
SettingOption = Annotated[
    str | None, typer.Option(help="The hyperparameter to vary; by default that with the most values.")
]


@app.command("learning-curve")
def run_learning_curve(
    run_file: RunFile,
    points: Annotated[int | None, typer.Option(help="Sizes to try, each half of the next.")] = None,
    plot: PlotOption = None,
    format: FormatOption = "text",
    threads: Threads = None,
    memory: Memory = None,
) -> None:
    """Error against training-set size: would more data help?"""
    _run_study("learning-curve", run_file, plot, format, threads, memory, points=points)


@app.command("bias-variance")
def run_bias_variance(
    run_file: RunFile,
    setting: SettingOption = None,
    repeats: Annotated[int | None, typer.Option(help="Random halvings of each fold's training rows.")] = None,
    plot: PlotOption = None,
    format: FormatOption = "text",
    threads: Threads = None,
    memory: Memory = None,
) -> None:
    """Bias and variance against a capacity or lambda."""
    _run_study("bias-variance", run_file, plot, format, threads, memory, setting=setting, repeats=repeats)


@app.command("capacity")
def run_capacity(
    run_file: RunFile,
    setting: SettingOption = None,
    label_noise: Annotated[
        float | None, typer.Option(help="The fraction of training labels to corrupt.")
    ] = None,
    plot: PlotOption = None,
    format: FormatOption = "text",
    threads: Threads = None,
    memory: Memory = None,
) -> None:
    """Error against capacity: interpolation and double descent."""
    _run_study("capacity", run_file, plot, format, threads, memory, setting=setting, label_noise=label_noise)


@app.command("variability")
def run_variability(
    run_file: RunFile,
    repeats: Annotated[int | None, typer.Option(help="Draws of each scheme.")] = None,
    folds: Annotated[int | None, typer.Option(help="The k of k-fold; the holdout is one k-th.")] = None,
    plot: PlotOption = None,
    format: FormatOption = "text",
    threads: Threads = None,
    memory: Memory = None,
) -> None:
    """Repeated holdout against repeated k-fold."""
    _run_study("variability", run_file, plot, format, threads, memory, repeats=repeats, folds=folds)


@app.command("permutation")
def run_permutation(
    run_file: RunFile,
    permutations: Annotated[
        int | None, typer.Option(help="Permutations of the labels; each repeats the whole run.")
    ] = None,
    plot: PlotOption = None,
    format: FormatOption = "text",
    threads: Threads = None,
    memory: Memory = None,
) -> None:
    """Is the best score better than chance?"""
    _run_study("permutation", run_file, plot, format, threads, memory, permutations=permutations)


@app.command("importance")
def run_importance(
    run_file: RunFile,
    repeats: Annotated[int | None, typer.Option(help="Permutations of each feature in each fold.")] = None,
    plot: PlotOption = None,
    format: FormatOption = "text",
    threads: Threads = None,
    memory: Memory = None,
) -> None:
    """Which features does the selected model rely on?"""
    _run_study("importance", run_file, plot, format, threads, memory, repeats=repeats)


@app.command("polynomial")
def run_polynomial(
    run_file: Annotated[
        Path | None,
        typer.Argument(metavar="[RUN.TOML]", help="A run that provides the seed and stores the charts."),
    ] = None,
    show: Annotated[
        str | None, typer.Option(help="overfitting, penalties, best-lambda, bias-variance or all.")
    ] = None,
    complexity: Annotated[int | None, typer.Option(help="The order of the target.")] = None,
    decay: Annotated[
        float | None, typer.Option(help="How fast its coefficients fall with the order.")
    ] = None,
    noise: Annotated[float | None, typer.Option(help="The standard deviation of the noise.")] = None,
    rows: Annotated[int | None, typer.Option(help="The size of each training sample.")] = None,
    degree: Annotated[int | None, typer.Option(help="The order of the fitted polynomial.")] = None,
    targets: Annotated[int | None, typer.Option(help="The number of random target functions.")] = None,
    plot: PlotOption = None,
    format: FormatOption = "text",
    threads: Threads = None,
    memory: Memory = None,
) -> None:
    """Noise, overfitting and lambda on a known target."""
    overrides = {"show": show, "complexity": complexity, "noise": noise, "rows": rows, "degree": degree}
    overrides |= {"decay": decay, "targets": targets}
    if run_file:
        _run_study("polynomial", run_file, plot, format, threads, memory, **overrides)
    else:
        _check_plot(plot, [])
        _show_charts(_run_standalone_polynomial(threads, memory, overrides), format, plot)


@app.command("epochs")
def run_epochs(
    run_file: RunFile,
    plot: PlotOption = None,
    format: FormatOption = "text",
    threads: Threads = None,
    memory: Memory = None,
) -> None:
    """Error and loss by epoch for the best network or boosting."""
    from hpcval.batch.output.terminal.progress import display_progress
    from hpcval.batch.studies.dispatch import run_epochs_study

    with open_plan_and_pool(run_file, threads, memory) as (plan, pool), display_progress() as on_progress:
        _check_plot(plot, plan.run.input_paths)
        charts = run_epochs_study(plan, pool, on_progress)
    _show_charts(charts, format, plot)


@app.command("show")
def show_studies(run_file: RunFile, plot: PlotOption = None, format: FormatOption = "text") -> None:
    """Show the studies that are in the store, computing nothing."""
    from hpcval.batch.planner.plan_builder import load_plan_for_browsing
    from hpcval.batch.studies.chart_store import load_study_charts
    from hpcval.engine.errors import InputError

    plan = load_plan_for_browsing(run_file)
    _check_plot(plot, plan.run.input_paths)
    if not (charts := load_study_charts(plan)):
        raise InputError(f"{run_file}: has no study of its current data and grid; see `hpcval study --help`")
    _show_charts(charts, format, plot)


def _merge_options(name: str, configured: Section | None, overrides: dict[str, Any]) -> Any:
    """Return the options of the study `name`. Command-line values override those of the run file."""
    from hpcval.batch.config.section_validation import validate_section
    from hpcval.batch.studies.options import STUDY_SECTIONS

    content = (configured.model_dump() if configured else {}) | {
        key: value for key, value in overrides.items() if value is not None
    }
    return validate_section(STUDY_SECTIONS[name], content, COMMAND_LINE)


def _check_plot(plot: Path | None, inputs: list[Path]) -> None:
    from hpcval.batch.common.output_files import check_outputs

    if plot and plot.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise typer.BadParameter(f"{str(plot)!r} must end in .png, .pdf or .svg", param_hint="--plot")
    check_outputs([plot] if plot else [], inputs)


def _run_study(
    name: str,
    run_file: Path,
    plot: Path | None,
    format: str,
    threads: int | None,
    memory: str | None,
    **overrides: Any,
) -> None:
    from hpcval.batch.output.terminal.progress import display_progress
    from hpcval.batch.studies.context import StudyContext
    from hpcval.batch.studies.dispatch import run_study
    from hpcval.batch.studies.options import get_requested_studies

    with open_plan_and_pool(run_file, threads, memory) as (plan, pool), display_progress() as on_progress:
        options = _merge_options(name, get_requested_studies(plan.run).get(name), overrides)
        _check_plot(plot, plan.run.input_paths)
        charts = run_study(StudyContext(plan, pool, on_progress), name, options)
    _show_charts(charts, format, plot)


def _run_standalone_polynomial(
    threads: int | None, memory: str | None, overrides: dict[str, Any]
) -> list[Chart]:
    from hpcval.batch.output.terminal.progress import display_progress
    from hpcval.batch.studies.polynomial import PolynomialStudy

    with open_limited_pool(threads, memory) as pool, display_progress() as on_progress:
        return PolynomialStudy(_merge_options("polynomial", None, overrides), 0, pool, on_progress).run()


def _show_charts(charts: list[Chart], format: str, plot: Path | None) -> None:
    import json

    from hpcval.batch.output.terminal.studies import print_charts

    if format == "json":
        print(json.dumps([chart.to_record() for chart in charts]))
    else:
        print_charts(charts)
    if plot:
        from hpcval.batch.output.report.figure_files import save_charts

        save_charts(charts, plot)
