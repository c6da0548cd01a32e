"""The commands that put the selected model to use."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from hpcval.commands.map_options import ApplicabilityPath, AreasPath, FigurePath, UncertaintyPath
from hpcval.commands.options import (
    Force,
    Memory,
    Probabilities,
    RunFile,
    Threads,
    open_limited_pool,
    open_plan_and_pool,
)

app = typer.Typer()


@app.command("predict")
def predict_from_file(
    source: Annotated[
        Path,
        typer.Argument(
            metavar="RUN.TOML|MODEL.H5", help="A run file or an exported model.", show_default=False
        ),
    ],
    files: Annotated[
        list[Path],
        typer.Argument(
            help="The rows or the scene to predict; or the scene's band files.", show_default=False
        ),
    ],
    output: Annotated[
        list[Path] | None,
        typer.Option("--output", "-o", help="Write here; for a scene, a .png or .tif map. May be repeated."),
    ] = None,
    probabilities: Probabilities = False,
    uncertainty: UncertaintyPath = None,
    applicability: ApplicabilityPath = None,
    areas: AreasPath = None,
    figure: FigurePath = None,
    force: Force = False,
    trust: Annotated[
        list[str] | None,
        typer.Option(metavar="PACKAGE", help="Let an exported model run this package's code; repeatable."),
    ] = None,
    threads: Threads = None,
    memory: Memory = None,
) -> None:
    """Predict a file with the final model: one line for each row."""
    from hpcval.batch.common.log import log_message, redirect_library_output
    from hpcval.batch.results.model_files import is_model_path, read_model_file
    from hpcval.batch.results.run_results import load_results
    from hpcval.batch.runner.map_request import MapRequest
    from hpcval.batch.runner.prediction import predict_file
    from hpcval.batch.runner.refit import load_or_fit_final_model

    outputs, request = output or [], MapRequest(uncertainty, applicability, areas, figure)
    with ExitStack() as stack:
        if is_model_path(source):
            pool, results = stack.enter_context(open_limited_pool(threads, memory)), None
            final_model, inputs = read_model_file(source, trust or ()).final_model, [source]
        else:
            plan, pool = stack.enter_context(
                open_plan_and_pool(source, threads, memory, allow_missing_data=True)
            )
            with redirect_library_output():
                results = load_results(plan)
                final_model = load_or_fit_final_model(results, pool)
            inputs = [plan.run.path, *plan.run.input_paths]
        sheet = predict_file(
            final_model, files, outputs, inputs, pool, force, probabilities, request, results
        )
        if sheet and figure:
            from hpcval.batch.output.report.figure_files import save_figure
            from hpcval.batch.output.report.map_figures import draw_map_sheet

            save_figure(draw_map_sheet(sheet), figure)
        if paths := [*outputs, *request.paths.values()]:
            log_message(f"Wrote {', '.join(map(str, paths))}.")


@app.command("export")
def export_selected_model(
    run_file: RunFile,
    model: Annotated[
        Path | None,
        typer.Option(metavar="FILE.H5", help="Write the final model, which predicts without the store."),
    ] = None,
    predictions: Annotated[
        Path | None,
        typer.Option(metavar="FILE.CSV", help="Write the out-of-fold predictions and class scores."),
    ] = None,
    include_rows: Annotated[
        bool,
        typer.Option("--include-rows", help="Allow a model that can be stored only as its training rows."),
    ] = False,
    threads: Threads = None,
    memory: Memory = None,
) -> None:
    """Write the selected model, or its out-of-fold predictions, to a file."""
    from hpcval.batch.common.log import log_message, redirect_library_output
    from hpcval.batch.results.run_results import load_results
    from hpcval.batch.runner.export import export_run

    if not (model or predictions):
        raise typer.BadParameter("give --model FILE.h5, --predictions FILE.csv, or both")
    with open_plan_and_pool(run_file, threads, memory, allow_missing_data=True) as (plan, pool):
        with redirect_library_output():
            notes = export_run(load_results(plan), pool, model, predictions, include_rows)
        for note in notes:
            print(note, flush=True)
        log_message(f"Wrote {' and '.join(str(path) for path in (model, predictions) if path)}.")
