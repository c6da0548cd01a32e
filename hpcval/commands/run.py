"""The commands that check and compute a run."""

import re
import sys
from pathlib import Path
from typing import Annotated

import typer

from hpcval.commands.benchmark import run_benchmark_batch, score_benchmark
from hpcval.commands.data import (
    KeysOption,
    LabelsOption,
    TargetOption,
    TaskOption,
    build_data_section,
    explain_key_options,
)
from hpcval.commands.options import Format, FormatOption, Memory, RunFile, Threads, open_workload_and_pool

app = typer.Typer()


@app.command("init")
def create_run_file(
    data: Annotated[
        list[str], typer.Argument(help="The data file, or a scene's band files.", show_default=False)
    ],
    target: TargetOption = None,
    labels: LabelsOption = None,
    task: TaskOption = None,
    keys: KeysOption = None,
    metric: Annotated[
        str | None, typer.Option(help="The metric; by default one that suits the target.")
    ] = None,
    families: Annotated[
        list[str] | None,
        typer.Option("--family", help="A family to tune, in place of the main ones; repeatable."),
    ] = None,
    output: Annotated[Path, typer.Option("--output", "-o", help="The run file; never overwritten.")] = Path(
        "run.toml"
    ),
) -> None:
    """Write a commented run file that suits the data: a test set, a metric and the main model families."""
    from hpcval.batch.common.log import log_message
    from hpcval.batch.planner.initial_run_file import write_initial_run_file

    section = build_data_section(keys, path=data, target=target, labels=labels, task=task)
    with explain_key_options():
        dataset = write_initial_run_file(section, output, metric, families or ())
    for note in dataset.notes:
        log_message(f"Note: {note}")
    log_message(f"Wrote {output}. Review it, then run `hpcval batch` on it.")


@app.command("check")
def check_run(run_file: RunFile) -> None:
    """Check the run file and its data; show the plan and its expected time and memory."""
    from hpcval.batch.benchmark.estimates import estimate_workload
    from hpcval.batch.benchmark.workload import get_plans, load_workload, verify_workload
    from hpcval.batch.common.log import redirect_library_output
    from hpcval.batch.jobs.slurm.request import check_request
    from hpcval.batch.output.benchmark.sentences import format_workload_summary
    from hpcval.batch.output.plan_summary import describe_devices

    workload = load_workload(run_file, save=False)
    with redirect_library_output():
        verify_workload(workload)
    check_request(workload.run)
    print(format_workload_summary(workload), *describe_devices(get_plans(workload)), sep="\n", flush=True)
    with redirect_library_output():
        estimate = estimate_workload(workload, is_timed=True)
    print(estimate)


@app.command("batch")
def run_batch(
    run_file: RunFile,
    threads: Threads = None,
    memory: Memory = None,
    shard_text: Annotated[
        str | None,
        typer.Option("--share", metavar="K/N", help="Compute only the K-th of N shards, as in a job array."),
    ] = None,
) -> None:
    """Cross-validate, select a model and refit it; alone, or under srun or mpiexec. Resumes."""
    shard = None if shard_text is None else _parse_shard(shard_text)
    with open_workload_and_pool(run_file, threads, memory) as (workload, pool):
        from hpcval.batch.experiment.plan import Plan

        if not isinstance(workload, Plan):
            run_benchmark_batch(workload, pool, shard)
            return
        from hpcval.batch.common.log import log_message, redirect_library_output
        from hpcval.batch.output.plain_text import print_blocks
        from hpcval.batch.output.plan_summary import format_plan_summary
        from hpcval.batch.output.terminal.batch_summary import format_batch_summary
        from hpcval.batch.output.terminal.progress import display_progress
        from hpcval.batch.runner.run import run_plan, run_shard

        log_message(format_plan_summary(workload, pool))
        if has_studies := bool(workload.run.config.study.model_fields_set):
            from hpcval.batch.output.terminal.studies import print_charts
            from hpcval.batch.studies.dispatch import check_studies, run_studies

            check_studies(workload)
        with redirect_library_output(), display_progress() as on_progress:
            if shard:
                run_shard([workload], pool, *shard, on_progress)
                return
            results = run_plan(workload, pool, on_progress, stores_oof_scores=True)
            charts = run_studies(results.plan, pool, on_progress) if has_studies else []
        print_blocks(format_batch_summary(results))
        if charts:
            print_charts(charts)


@app.command("test")
def score_test_set(
    run_file: RunFile, format: FormatOption = Format.table, threads: Threads = None, memory: Memory = None
) -> None:
    """Score the final model, or all of a benchmark's, on the held-out test set, and log that."""
    from hpcval.batch.common.log import redirect_library_output
    from hpcval.batch.experiment.plan import Plan
    from hpcval.batch.output.plain_text import print_blocks
    from hpcval.batch.output.terminal.test_evaluation import print_test_evaluation
    from hpcval.batch.output.terminal.test_formats import format_test_evaluation
    from hpcval.batch.results.run_results import load_results
    from hpcval.batch.runner.test_evaluation import evaluate_test_set

    with open_workload_and_pool(run_file, threads, memory, allow_missing_data=True) as (workload, pool):
        if not isinstance(workload, Plan):
            score_benchmark(workload, pool, format)
            return
        results = load_results(workload)
        with redirect_library_output():
            test_evaluation = evaluate_test_set(results, pool)
        if format == Format.table:
            print_test_evaluation(results, test_evaluation)
        else:
            print_blocks(format_test_evaluation(load_results(workload), test_evaluation, format))


@app.command("splits")
def export_splits(
    run_file: RunFile,
    numbers: Annotated[
        bool, typer.Option("--numbers", help='Print a fold number for each row, for scheme = "predefined".')
    ] = False,
) -> None:
    """Print the test set and the folds as CSV."""
    from hpcval.batch.output.split_export import iter_fold_number_lines, iter_split_csv_lines
    from hpcval.batch.planner.plan_builder import load_plan_for_browsing

    sys.stdout.writelines(
        (iter_fold_number_lines if numbers else iter_split_csv_lines)(load_plan_for_browsing(run_file))
    )


@app.command("example")
def create_example() -> None:
    """Write a ready example, digits.toml and its data, into this directory."""
    from hpcval.batch.site.example import write_example

    print(write_example(Path()))


def _parse_shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d{1,9})/(\d{1,9})", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise typer.BadParameter(
            f"{text!r} is not of the form K/N with 1 <= K <= N, such as 2/8", param_hint="--share"
        )
    return int(match[1]), int(match[2])
