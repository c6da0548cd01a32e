"""A workload is what one run file or one job computes: a plan, or a benchmark of several."""

from dataclasses import replace
from pathlib import Path

from hpcval.batch.benchmark.definition import Benchmark
from hpcval.batch.benchmark.pinning import open_benchmark, save_benchmark
from hpcval.batch.benchmark.planning import build_benchmark
from hpcval.batch.config.benchmark_file import BenchmarkFile, parse_benchmark
from hpcval.batch.config.run_file import Run, is_benchmark_document, parse_run, read_run_file
from hpcval.batch.config.toml_files import parse_toml
from hpcval.batch.experiment.pinned_plans import open_plan, save_plan
from hpcval.batch.experiment.plan import Plan
from hpcval.batch.planner.checks import verify_candidates
from hpcval.batch.planner.plan_builder import build_plan, load_plan, load_plan_for_browsing
from hpcval.batch.store import hdf5, layout
from hpcval.batch.store.run_identity import find_run_name
from hpcval.batch.store.run_state import read_state

type Workload = Plan | Benchmark


def is_benchmark_path(path: Path) -> bool:
    """Return whether `path` is a benchmark's run file or a pinned benchmark."""
    if path.suffix == layout.RECORD_SUFFIX:
        return path.name.startswith(layout.BENCHMARK_KEY_PREFIX)
    return is_benchmark_document(parse_toml(read_run_file(path), path))


def load_workload(path: Path, save: bool, allow_missing_data: bool = False) -> Workload:
    """Load a run file, or a pinned plan or benchmark. Without `save`, nothing is written to the store.

    With `allow_missing_data`, the store's copy of the data replaces data files that no longer exist.
    """
    if is_benchmark_path(path):
        return load_benchmark(path, save, allow_missing_data)
    return (load_plan_for_browsing if allow_missing_data else load_plan)(path, save)


def load_benchmark(path: Path, save: bool, allow_missing_data: bool = False) -> Benchmark:
    if path.suffix == layout.RECORD_SUFFIX:
        return open_benchmark(path, save)
    file = parse_benchmark(read_run_file(path), path)
    lacks_data = allow_missing_data and not all(input_path.exists() for input_path in file.input_paths)
    if lacks_data and (pinned_path := _find_pinned_version(file)):
        benchmark = open_benchmark(pinned_path, save)
        return replace(benchmark, run=replace(file.run, stored_name=benchmark.run.name))
    return build_benchmark(file, save)


def parse_run_file(text: str, path: Path) -> Run | BenchmarkFile:
    return (parse_benchmark if is_benchmark_document(parse_toml(text, path)) else parse_run)(text, path)


def build_workload(file: Run | BenchmarkFile, save: bool) -> Workload:
    return build_plan(file, save) if isinstance(file, Run) else build_benchmark(file, save)


def open_workload(path: Path) -> Workload:
    """Open a pinned plan or benchmark to compute it. A plan stays at the round in which it was pinned."""
    return (open_benchmark if is_benchmark_path(path) else open_plan)(path, save=True)


def pin_workload(workload: Workload) -> Path:
    return save_benchmark(workload) if isinstance(workload, Benchmark) else save_plan(workload)


def verify_workload(workload: Workload) -> None:
    """Run the checks that may import the user's code, and those of the studies."""
    from hpcval.batch.studies.dispatch import check_studies  # Slow to import.

    for plan in get_plans(workload):
        verify_candidates(plan)
        check_studies(plan)


def get_plans(workload: Workload) -> list[Plan]:
    return workload.plans if isinstance(workload, Benchmark) else [workload]


def _find_pinned_version(file: BenchmarkFile) -> Path | None:
    """Return the benchmark that `file` last computed, unless an edit since then affects the results."""
    run = file.run
    run_name = find_run_name(run.store, run.path)
    state = read_state(run.store, run_name)
    if state is None or not state.plan_key.startswith(layout.BENCHMARK_KEY_PREFIX):
        return None
    path = layout.get_plan_path(layout.get_run_directory(run.store, run_name), state.plan_key)
    current, pinned = (
        parse_toml(text, run.path) | {"slurm": None, "resources": None}
        for text in (run.text, hdf5.read_metadata(path)["text"])
    )
    return path if current == pinned else None
