"""The output of `hpcval results --coefficients` in each format."""

import json
from typing import Any

from hpcval.batch.analysis.chart import to_optional_floats
from hpcval.batch.analysis.coefficients import build_coefficient_path_chart, load_final_coefficients
from hpcval.batch.output.coefficient_table import (
    COEFFICIENT_TABLE_CAPTION,
    build_coefficient_table,
    get_terms_by_scale,
    iter_coefficient_rows,
)
from hpcval.batch.output.plain_text import LINE_WIDTH, print_blocks, wrap_paragraph
from hpcval.batch.output.text_table import format_csv
from hpcval.batch.results.run_results import Results
from hpcval.engine.families.linear.coefficients import Coefficients

PATH_CHART_HEIGHT = 24


def print_coefficients(results: Results, output_format: str) -> None:
    model_coefficients = load_final_coefficients(results)
    if output_format == "json":
        print_blocks(json.dumps(_serialize_coefficients(model_coefficients, results), allow_nan=False))
    elif output_format == "csv":
        print_blocks(format_csv(iter_coefficient_rows(model_coefficients)))
    else:
        print_blocks(
            build_coefficient_table(model_coefficients).render(output_format, [COEFFICIENT_TABLE_CAPTION])
        )
    if output_format == "table" and (chart := build_coefficient_path_chart(results)):
        from rich.console import Console

        from hpcval.batch.output.terminal.text_chart import TextChart

        Console().print("", TextChart(chart, LINE_WIDTH, PATH_CHART_HEIGHT), sep="\n")
        print_blocks(wrap_paragraph(chart.sentence))


def _serialize_coefficients(model_coefficients: Coefficients, results: Results) -> dict[str, Any]:
    record: dict[str, Any] = {"outputs": model_coefficients.outputs, "original": None}
    for scale, terms in get_terms_by_scale(model_coefficients).items():
        record[scale] = {"terms": terms.names, "values": [to_optional_floats(row) for row in terms.values]}
    record["path"] = None
    if chart := build_coefficient_path_chart(results):
        values_by_term = {series.name: series.y for series in chart.series}
        record["path"] = {"lambda": chart.series[0].x, "scaled": values_by_term}
    return record
