"""The output of `hpcval results` and `hpcval test` on a benchmark, in each format."""

import json

from hpcval.batch.benchmark.summary import BenchmarkSummary
from hpcval.batch.output.benchmark.records import FLAT_COLUMNS, list_flat_records, serialize_benchmark
from hpcval.batch.output.benchmark.sentences import (
    collect_benchmark_warnings,
    describe_problems,
    describe_test_status,
    format_heading,
)
from hpcval.batch.output.benchmark.tables import build_tables
from hpcval.batch.output.escaping import escape_latex, escape_markdown, escape_unprintable
from hpcval.batch.output.plain_text import wrap_paragraph
from hpcval.batch.output.text_table import format_csv

FORMAT_NAMES = ("table", "json", "csv", "markdown", "latex")


def format_benchmark(summary: BenchmarkSummary, output_format: str, with_warnings: bool = True) -> str:
    """`with_warnings` adds the notes on the data, which `hpcval batch` has already printed."""
    if output_format == "json":
        return json.dumps(serialize_benchmark(summary), allow_nan=False)
    if output_format == "csv":
        records = list_flat_records(serialize_benchmark(summary))
        return format_csv([FLAT_COLUMNS, *(record.values() for record in records)])
    format_title, format_sentence = {
        "latex": (_format_latex_title, lambda text: f"% {escape_unprintable(text)}"),
        "markdown": (
            lambda title: f"### {escape_markdown(title)}\n",
            lambda text: f"- {escape_markdown(text)}",
        ),
    }.get(output_format, (wrap_paragraph, wrap_paragraph))
    warnings = collect_benchmark_warnings(summary.results.benchmark) if with_warnings else []
    closing_sentences = [
        *(f"Note: {warning}" for warning in warnings),
        *describe_problems(summary),
        *describe_test_status(summary),
    ]
    blocks = [
        format_sentence(format_heading(summary)).removeprefix("- "),
        *(
            f"{format_title(item.title)}\n{item.table.render(output_format, item.notes).rstrip()}"
            for item in build_tables(summary)
        ),
        "\n".join(map(format_sentence, closing_sentences)),
    ]
    return "\n\n".join(blocks)


def _format_latex_title(title: str) -> str:
    return rf"\bigskip\noindent {escape_latex(title)}\par\nopagebreak\noindent"
