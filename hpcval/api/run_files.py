"""The functions that work on a run file or a store."""

from pathlib import Path
from typing import Any

from hpcval.api.benchmark_outcome import BenchmarkOutcome
from hpcval.api.model import PathLike as PathLike
from hpcval.api.outcome import Outcome
from hpcval.batch.benchmark.computing import run_benchmark
from hpcval.batch.benchmark.definition import Benchmark
from hpcval.batch.benchmark.outcomes import load_benchmark_results
from hpcval.batch.benchmark.summary import load_summary, summarize_benchmark
from hpcval.batch.benchmark.workload import is_benchmark_path, load_workload
from hpcval.batch.common.paths import DEFAULT_STORE_NAME
from hpcval.batch.config.section_validation import validate_section
from hpcval.batch.config.sections import ResourcesSection
from hpcval.batch.jobs.verification import Verification, verify_store
from hpcval.batch.parallel.launch import open_thread_pool
from hpcval.batch.planner.plan_builder import load_plan_for_browsing, override_selection
from hpcval.batch.results.run_results import load_results
from hpcval.batch.runner.run import run_plan


def run(path: PathLike, threads: int | None = None) -> Outcome | Any:
    """Cross-validate, select and refit, as `hpcval batch` does. [study] tables are ignored.

    For a benchmark, return a `BenchmarkOutcome`. Its type is `Any`, so that single runs need no narrowing.
    """
    requested = validate_section(ResourcesSection, {"threads": threads}, Path("hpcval.run"))
    workload = load_workload(Path(path).absolute(), save=True)
    resources = workload.run.config.resources
    with open_thread_pool(requested.threads or resources.threads, resources.memory) as pool:
        if isinstance(workload, Benchmark):
            return BenchmarkOutcome(
                summarize_benchmark(load_benchmark_results(run_benchmark(workload, pool)))
            )
        return Outcome(run_plan(workload, pool, stores_oof_scores=True))


def results(path: PathLike, metric: str | None = None, rule: str | None = None) -> Outcome | Any:
    """Load the stored results of a run file, as `run` returns them. `metric` and `rule` override [select]."""
    if is_benchmark_path(Path(path)):
        return BenchmarkOutcome(load_summary(Path(path).absolute(), metric, rule), metric)
    return Outcome(
        load_results(override_selection(load_plan_for_browsing(Path(path).absolute()), metric, rule))
    )


def verify(store: PathLike = DEFAULT_STORE_NAME) -> Verification:
    """Check every file of `store` against its checksums, as `hpcval verify` does."""
    return verify_store(Path(store))
