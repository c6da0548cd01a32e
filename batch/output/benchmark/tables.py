"""The tables of a benchmark, which the terminal, Markdown, LaTeX, the report and the TUI all show."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from hpcval.batch.analysis.formatting import format_p_value, format_percent, format_score
from hpcval.batch.benchmark.summary import BenchmarkSummary, DatasetSummary, compute_mean_and_sd
from hpcval.batch.output.benchmark.sentences import (
    describe_pair_tests,
    describe_protocol,
    describe_ranks,
    get_metric_title,
)
from hpcval.batch.output.text_table import TextTable
from hpcval.engine.rows import Array

SCENE_METRIC_ORDER = ("accuracy", "balanced-accuracy", "kappa")


class TitledTable(NamedTuple):
    kind: str
    """One of overview, scores, classes, pairs and log."""
    title: str
    table: TextTable
    notes: Sequence[str] = ()
    dataset: DatasetSummary | None = None


def build_tables(summary: BenchmarkSummary) -> list[TitledTable]:
    if not summary.is_tested:
        return [_build_validation_table(summary), *_build_log_tables(summary)]
    tables = [_build_overview_table(summary)] if len(summary.datasets) > 1 else []
    for dataset in summary.datasets:
        tables += _build_dataset_tables(dataset, summary.method_labels) if dataset.tested_evaluations else []
    return [*tables, *_build_log_tables(summary)]


def _build_validation_table(summary: BenchmarkSummary) -> TitledTable:
    rows = []
    for dataset in summary.datasets:
        metric = dataset.plan.metric
        cells = _format_cells(dataset.validation_scores, partial(format_score, metric))
        rows.append([dataset.label, metric.title, *cells])
        rows.append(["", "fit time (s)", *_format_cells(dataset.fit_seconds, _format_seconds)])
    return TitledTable(
        "overview",
        f"Validation scores of the selected models{_describe_cells(*summary.datasets)}",
        TextTable(["dataset", "metric", *summary.method_labels], rows, (0, 1)),
        ["These scores selected the models, so they are optimistically biased."],
    )


def _build_overview_table(summary: BenchmarkSummary) -> TitledTable:
    rows, notes = [], []
    for dataset in summary.datasets:
        cells = _format_cells(dataset.get_test_scores(dataset.metric), partial(format_score, dataset.metric))
        rows.append([dataset.label, get_metric_title(dataset, dataset.metric), *cells])
    if comparison := summary.rank_comparison:
        rows.append(["average rank", "", *(f"{rank:.2f}" for rank in comparison.average_ranks)])
        notes = describe_ranks(comparison, summary.method_labels)
    table = TextTable(["dataset", "metric", *summary.method_labels], rows, (0, 1))
    return TitledTable("overview", f"Test scores{_describe_cells(*summary.datasets)}", table, notes)


def _build_dataset_tables(dataset: DatasetSummary, labels: Sequence[str]) -> Iterator[TitledTable]:
    metrics, cell_text = dataset.test_metrics, _describe_cells(dataset)
    if dataset.plan.dataset.schema.is_scene:
        order = {name: index for index, name in enumerate(SCENE_METRIC_ORDER)}
        metrics = [item for item in metrics if item is dataset.metric or not item.name.endswith("error")]
        metrics.sort(key=lambda metric: order.get(metric.name, len(order)))
    rows = [
        [
            get_metric_title(dataset, metric),
            *_format_cells(dataset.get_test_scores(metric), partial(format_score, metric)),
        ]
        for metric in metrics
    ]
    rows.append(["fit time (s)", *_format_cells(dataset.fit_seconds, _format_seconds)])
    table = TextTable(["metric", *labels], rows)
    yield TitledTable(
        "scores", f"{dataset.label}: test scores{cell_text}", table, [describe_protocol(dataset)], dataset
    )
    if recalls := dataset.recall_by_class:
        rows = [[name, *_format_cells(scores, format_percent)] for name, scores in recalls.items()]
        title = f"{dataset.label}: accuracy on each class (recall){cell_text}"
        yield TitledTable("classes", title, TextTable(["class", *labels], rows))
    if dataset.pair_tests:
        rows = [
            [
                labels[test.first_index],
                labels[test.second_index],
                format_score(dataset.metric, test.difference),
                format_score(dataset.metric, test.standard_error),
                format_p_value(test.adjusted_p_value),
                str(test.win_count),
                str(test.loss_count),
            ]
            for test in dataset.pair_tests
        ]
        table = TextTable(["first", "second", "difference", "SE", "p", "wins", "losses"], rows, (0, 1))
        title = f"{dataset.label}: paired tests of {get_metric_title(dataset, dataset.metric)}"
        yield TitledTable("pairs", title, table, [describe_pair_tests(dataset)])


def _build_log_tables(summary: BenchmarkSummary) -> list[TitledTable]:
    """Return the test-set log, unless it holds nothing but the evaluation that is shown."""
    if len(log := summary.results.test_log) <= summary.is_tested:
        return []
    rows = [
        [
            entry[0].time,
            entry[0].user,
            entry[0].run_name,
            "damaged" if entry[0].damaged_path else f"{len(entry):,}",
        ]
        for entry in log
    ]
    return [TitledTable("log", "Test-set log", TextTable(["time", "user", "run", "models"], rows, range(3)))]


def _describe_cells(*datasets: DatasetSummary) -> str:
    return ", mean (SD) over the draws" if any(len(dataset.draws) > 1 for dataset in datasets) else ""


def _format_cells(scores: Array, format_value: Callable[[float], str]) -> list[str]:
    """Format each method's mean and standard deviation. `scores` has shape (method_count, draw_count)."""
    return [
        format_value(mean) + ("" if math.isnan(sd) else f" ({_format_like(format_value(mean), sd)})")
        for mean, sd in map(compute_mean_and_sd, scores)
    ]


def _format_like(mean_text: str, sd: float) -> str:
    """Format `sd` in the unit and with the decimal places of the formatted mean."""
    if "e" in mean_text:
        return f"{sd:.2g}"
    decimal_count = len(mean_text.removesuffix("%").partition(".")[2])
    return f"{sd * (100 if mean_text.endswith('%') else 1):,.{decimal_count}f}"


def _format_seconds(seconds: float) -> str:
    return "-" if math.isnan(seconds) else f"{seconds:,.{3 if seconds < 10 else 1}f}"
