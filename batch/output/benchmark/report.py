"""The output of `hpcval report` on a benchmark."""

from collections.abc import Sequence
from pathlib import Path

from hpcval.batch.benchmark.summary import BenchmarkSummary
from hpcval.batch.common.provenance import get_timestamp
from hpcval.batch.output.benchmark.figures import draw_critical_difference, draw_test_scores
from hpcval.batch.output.benchmark.sentences import (
    collect_benchmark_warnings,
    describe_problems,
    describe_test_status,
    format_heading,
)
from hpcval.batch.output.benchmark.tables import TitledTable, build_tables
from hpcval.batch.output.report.page import check_report_path, encode_plot, render_page, write_page
from hpcval.batch.output.report.report_plots import ReportPlot
from hpcval.version import VERSION


def write_benchmark_report(
    summary: BenchmarkSummary, path: Path, image_formats: Sequence[str] = ()
) -> list[Path]:
    """Write the page and its plots, as `write_page` does."""
    check_report_path(path)
    benchmark = summary.results.benchmark
    sections = [(item, _draw_plots(summary, item)) for item in build_tables(summary)]
    provenance = {"Report": f"{get_timestamp()}, hpcval {VERSION}"}
    for dataset in summary.datasets:
        data = dataset.plan.dataset
        provenance[f"Data: {dataset.label}"] = f"{data.file_name} (key {data.key})"
    html = render_page(
        "benchmark.html.j2",
        run_name=benchmark.run.name,
        run_file_text=benchmark.run.text,
        heading=format_heading(summary),
        status_sentences=[*describe_problems(summary), *describe_test_status(summary)],
        sections=[(item, list(map(encode_plot, plots))) for item, plots in sections],
        warnings=collect_benchmark_warnings(benchmark),
        provenance=provenance,
    )
    return write_page(html, path, [plot for _, plots in sections for plot in plots], image_formats)


def _draw_plots(summary: BenchmarkSummary, item: TitledTable) -> list[ReportPlot]:
    labels = summary.method_labels
    if item.kind == "overview" and (comparison := summary.rank_comparison):
        caption = "Average ranks; 1 is the best. A bar joins methods that are not significantly different."
        return [
            ReportPlot("test", "Critical difference", draw_critical_difference(comparison, labels), caption)
        ]
    if item.kind == "scores" and (dataset := item.dataset) and len(dataset.draws) > 1:
        caption = "The mean and standard deviation, and below them the score of each draw."
        return [
            ReportPlot("test", f"{dataset.label}: test scores", draw_test_scores(dataset, labels), caption)
        ]
    return []
