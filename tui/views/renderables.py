"""Convert the charts and text tables of `hpcval.batch` to Rich renderables."""

import textwrap

from rich.console import Group, RenderableType
from rich.text import Text

from hpcval.batch.analysis.chart import Chart
from hpcval.batch.output.terminal.text_chart import TextChart
from hpcval.batch.output.text_table import TextTable
from hpcval.tui.theme import ACCENT

MIN_CHART_HEIGHT = 10


def render_captioned_chart(chart: Chart, has_unicode: bool, width: int, height: int) -> RenderableType:
    caption_lines = [Text(line) for line in textwrap.wrap(chart.sentence, width)]
    chart_height = max(MIN_CHART_HEIGHT, min(height - len(caption_lines), width // 3))
    return Group(TextChart(chart, width, chart_height, ascii_only=not has_unicode), *caption_lines)


def render_text_table(table: TextTable) -> Text:
    header, _, body = table.to_text().partition("\n")
    return Text.assemble((header, f"bold {ACCENT}"), "\n", body, no_wrap=True, overflow="ellipsis")
