"""`hpcval extract`, and what the other commands do with a benchmark."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hpcval.commands.options import RunFile

if TYPE_CHECKING:
    from hpcval.batch.benchmark.definition import Benchmark
    from hpcval.batch.benchmark.summary import BenchmarkSummary
    from hpcval.batch.parallel.pool import Pool

app = typer.Typer()


@app.command("extract")
def extract_run(
    run_file: RunFile,
    output: Annotated[
        Path,
        typer.Option("--output", "-o", help="The new run file, beside the benchmark's; never overwritten."),
    ],
    dataset: Annotated[str | None, typer.Option(help="The dataset's label, if there are several.")] = None,
    method: Annotated[str | None, typer.Option(help="The method's label, if there are several.")] = None,
    draw: Annotated[int | None, typer.Option(help="The draw of the test set; by default the first.")] = None,
) -> None:
    """Write one dataset, method and draw of a benchmark as a run file, which reuses its fits and model."""
    from hpcval.batch.benchmark.extraction import write_member_run_file
    from hpcval.batch.benchmark.workload import is_benchmark_path, load_benchmark
    from hpcval.batch.output.plain_text import print_blocks
    from hpcval.engine.errors import InputError

    if not is_benchmark_path(run_file):
        raise InputError(f"{run_file}: is a single run already; a benchmark has [[dataset]] or test.repeats")
    member = load_benchmark(run_file, save=False, allow_missing_data=True).find_member(dataset, method, draw)
    write_member_run_file(member, output)
    print_blocks(f"Wrote {output}: {member}.")


def run_benchmark_batch(benchmark: Benchmark, pool: Pool, shard: tuple[int, int] | None) -> None:
    from hpcval.batch.benchmark.computing import run_benchmark
    from hpcval.batch.benchmark.outcomes import load_benchmark_results
    from hpcval.batch.benchmark.summary import summarize_benchmark
    from hpcval.batch.common.log import log_message, redirect_library_output
    from hpcval.batch.output.benchmark.formats import format_benchmark
    from hpcval.batch.output.benchmark.sentences import format_workload_summary
    from hpcval.batch.output.plain_text import print_blocks
    from hpcval.batch.output.terminal.progress import display_progress
    from hpcval.batch.runner.run import run_shard

    log_message(format_workload_summary(benchmark, pool))
    with redirect_library_output(), display_progress() as on_progress:
        if shard:
            run_shard(benchmark.plans, pool, *shard, on_progress)
            return
        benchmark = run_benchmark(benchmark, pool, on_progress)
    summary = summarize_benchmark(load_benchmark_results(benchmark))
    print_blocks(format_benchmark(summary, "table", with_warnings=False))


def score_benchmark(benchmark: Benchmark, pool: Pool, output_format: str) -> None:
    from hpcval.batch.benchmark.summary import summarize_benchmark
    from hpcval.batch.benchmark.testing import evaluate_benchmark
    from hpcval.batch.common.log import redirect_library_output
    from hpcval.batch.output.benchmark.formats import format_benchmark
    from hpcval.batch.output.plain_text import print_blocks

    with redirect_library_output():
        results = evaluate_benchmark(benchmark, pool)
    print_blocks(format_benchmark(summarize_benchmark(results), output_format))


def load_benchmark_summary(run_file: Path, metric: str | None, rule: str | None) -> BenchmarkSummary | None:
    """Return None if `run_file` is a single run."""
    from hpcval.batch.benchmark.workload import is_benchmark_path

    if not is_benchmark_path(run_file):
        return None
    from hpcval.batch.benchmark.summary import load_summary

    return load_summary(run_file, metric, rule)
