"""The output of `hpcval study`: charts with their captions."""

from collections.abc import Sequence

from rich.console import Console

from hpcval.batch.analysis.chart import Chart
from hpcval.batch.output.plain_text import LINE_WIDTH, print_blocks, wrap_paragraph
from hpcval.batch.output.terminal.text_chart import TextChart


def print_charts(charts: Sequence[Chart]) -> None:
    console = Console()
    for chart in charts:
        console.print("", TextChart(chart, min(console.width, LINE_WIDTH)))
        print_blocks(wrap_paragraph(chart.sentence))
