"""Rendering of a ranking as horizontal bars of characters."""

from collections.abc import Iterator

from rich.text import Text

from hpcval.batch.analysis.chart import Chart
from hpcval.batch.analysis.formatting import format_number
from hpcval.batch.output.escaping import escape_unprintable


def render_ranking_lines(chart: Chart, width: int, height: int, ascii_only: bool) -> Iterator[Text]:
    """Yield at most `height` lines. A negative value has no bar."""
    (series,), names = chart.series, chart.ticks or []
    bar_count = len(names) if len(names) <= height - 2 else height - 3
    labels = [Text(escape_unprintable(name)) for name in names[:bar_count]]
    value_texts = [
        ("-" if value is None else format_number(value, 3))
        + (f" (SE {format_number(error, 2)})" if error else "")
        for value, error in zip(series.y[:bar_count], series.error or [None] * bar_count, strict=False)
    ]
    label_width = min(width // 3, max(label.cell_len for label in labels))
    value_width = max(map(len, value_texts))
    bar_width = max(1, width - label_width - value_width - 4)
    max_value = max(max(value or 0 for value in series.y), 0) or 1
    yield Text(escape_unprintable(chart.title), "bold")
    yield Text(escape_unprintable(chart.y_label))
    for label, value, value_text in zip(labels, series.y, value_texts, strict=False):
        label.truncate(label_width, overflow="crop" if ascii_only else "ellipsis", pad=True)
        bar = ("#" if ascii_only else "█") * round(bar_width * max(value or 0, 0) / max_value)
        yield Text.assemble(label, f"  {value_text:<{value_width}}  ", (bar, "cyan"))
    if bar_count < len(names):
        yield Text(f"and {len(names) - bar_count:,} more; see --format json")
