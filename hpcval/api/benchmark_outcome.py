"""`BenchmarkOutcome`: a benchmark's results, as the Python API returns them."""

from pathlib import Path
from typing import Any

from hpcval.api.model import PathLike
from hpcval.api.outcome import Outcome
from hpcval.batch.benchmark.summary import BenchmarkSummary, summarize_benchmark
from hpcval.batch.benchmark.testing import evaluate_benchmark
from hpcval.batch.output.benchmark.formats import FORMAT_NAMES, format_benchmark
from hpcval.batch.output.benchmark.records import FLAT_COLUMNS, list_flat_records, serialize_benchmark
from hpcval.batch.parallel.launch import open_thread_pool
from hpcval.batch.results.run_results import load_results
from hpcval.engine.errors import InputError, suggest_name
from hpcval.engine.extras import import_optional


class BenchmarkOutcome:
    """A benchmark's results. They hold no test scores until `test` or `hpcval test` has run."""

    def __init__(self, summary: BenchmarkSummary, metric_name: str | None = None) -> None:
        self._summary, self._metric_name = summary, metric_name

    def __repr__(self) -> str:
        return self.to_text()

    def test(self) -> list[dict[str, Any]]:
        """Score every model on its test set, as `hpcval test` does. Return `to_dict()["benchmark"]`."""
        benchmark = self._summary.results.benchmark
        resources = benchmark.run.config.resources
        with open_thread_pool(resources.threads, resources.memory) as pool:
            self._summary = summarize_benchmark(evaluate_benchmark(benchmark, pool), self._metric_name)
        return list(self.to_dict()["benchmark"])

    def to_dict(self) -> dict[str, Any]:
        """Return everything that `hpcval results --format json` prints."""
        return serialize_benchmark(self._summary)

    def to_frame(self) -> Any:
        """Return the table of `hpcval results --format csv` as a pandas data frame."""
        pandas = import_optional("pandas", "tables", "a data frame")
        return pandas.DataFrame(list_flat_records(self.to_dict()), columns=FLAT_COLUMNS)

    def to_text(self, format: str = "table") -> str:
        """Return the output of `hpcval results --format`: table, json, csv, markdown or latex."""
        if format not in FORMAT_NAMES:
            raise InputError(f"{format!r} is not a format; {suggest_name(format, FORMAT_NAMES)}")
        return format_benchmark(self._summary, format)

    def write_report(self, path: PathLike) -> None:
        """Write the page of `hpcval report`."""
        from hpcval.batch.output.benchmark.report import write_benchmark_report

        write_benchmark_report(self._summary, Path(path))

    def get_outcome(
        self, dataset: str | None = None, method: str | None = None, draw: int | None = None
    ) -> Outcome:
        """Return one method's run on one draw, by default the first, with its candidates and final model."""
        return Outcome(load_results(self._summary.results.benchmark.find_member(dataset, method, draw).plan))
