"""The results of a benchmark as last loaded from the store, with cheap detection of changes."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from hpcval.batch.benchmark.summary import BenchmarkSummary, load_summary
from hpcval.batch.output.benchmark.sentences import (
    collect_benchmark_warnings,
    describe_problems,
    describe_test_status,
)
from hpcval.batch.output.benchmark.tables import TitledTable, build_tables
from hpcval.batch.store import layout
from hpcval.tui.state.results_snapshot import stat_files


@dataclass(frozen=True, eq=False)
class BenchmarkSnapshot:
    summary: BenchmarkSummary
    tables: Sequence[TitledTable]
    status_sentences: Sequence[str]
    warnings: Sequence[str]
    metric_name: str | None
    """The metric that is displayed instead of the default one."""
    watched_paths: list[Path]
    version: object


def load_benchmark_snapshot(
    run_file: Path, metric_name: str | None, previous: BenchmarkSnapshot | None
) -> BenchmarkSnapshot:
    """If nothing has changed, return `previous` after a few `stat` calls."""
    # Stat before loading, so that a concurrent change causes another load.
    version = stat_files(previous.watched_paths) if previous else None
    if previous and (previous.version, previous.metric_name) == (version, metric_name):
        return previous
    summary = load_summary(run_file, metric_name)
    benchmark, run = summary.results.benchmark, summary.results.benchmark.run
    paths = [
        run_file,
        *(run.directory / name for name in run.input_versions),
        layout.get_state_path(layout.get_run_directory(run.store, run.name)),
        layout.get_test_log_directory(run.store),
    ]
    if version is None and summary.results.is_complete:
        version = stat_files(paths)
    sentences = [*describe_problems(summary), *describe_test_status(summary)]
    warnings = collect_benchmark_warnings(benchmark)
    return BenchmarkSnapshot(summary, build_tables(summary), sentences, warnings, metric_name, paths, version)
