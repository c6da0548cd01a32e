"""Rendering of a chart in characters. Each series has its own marker, so colour is optional."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle, pairwise

from rich.console import Console, ConsoleOptions, RenderResult
from rich.text import Text

from hpcval.batch.analysis.chart import Chart, Series
from hpcval.batch.output.escaping import escape_unprintable
from hpcval.batch.output.terminal.text_ranking import render_ranking_lines

SERIES_MARKERS = "ox+#@%&="
SERIES_COLORS = ("cyan", "yellow", "magenta", "green", "red", "blue")
BRAILLE_BASE = 0x2800
BRAILLE_DOT_BITS = ((1, 8), (2, 16), (4, 32), (64, 128))
"""The bit of each dot in a Braille character, by dot row and dot column."""


@dataclass(frozen=True)
class TextChart:
    """A Rich renderable. The size includes title, axes and legend; `chart.sentence` is not rendered."""

    chart: Chart
    width: int | None = None
    """None for the available width."""
    height: int = 18
    ascii_only: bool = False
    """Implied if the console's encoding is not Unicode."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        width = min(self.width or options.max_width, options.max_width)
        render_lines = render_ranking_lines if self.chart.is_ranking else _render_lines
        for line in render_lines(self.chart, width, self.height, self.ascii_only or options.ascii_only):
            line.plain = line.plain.encode(options.encoding, "replace").decode(options.encoding)
            line.truncate(width, overflow="crop")
            line.rstrip()
            yield line


@dataclass(frozen=True)
class _AxisScale:
    """Maps data values to axis coordinates in [0, 1]. `low` and `high` are log10 values if `is_log`."""

    low: float
    high: float
    is_log: bool

    @classmethod
    def from_values(cls, values: Sequence[float], is_log: bool, padding: float = 0) -> _AxisScale:
        scaled = [math.log10(value) if is_log else value for value in values if _is_plottable(value, is_log)]
        low, high = min(scaled, default=0), max(scaled, default=0)
        if not padding and low == high:
            padding = abs(low) / 10 or 1
        return cls(low - padding, high + padding, is_log)

    def normalize(self, value: float) -> float:
        if self.is_log:
            value = math.log10(value) if value > 0 else self.low
        return min(1, max(0, (value - self.low) / (self.high - self.low)))

    def compute_ticks(self, max_interval_count: int) -> list[tuple[float, str]]:
        """Return `(axis_coordinate, label)` pairs at round values."""
        span = self.high - self.low
        min_step = span / max(1, max_interval_count)
        magnitude = 10.0 ** math.floor(math.log10(min_step))
        step = next(magnitude * factor for factor in (1, 2, 5, 10) if magnitude * factor >= min_step * 0.999)
        if self.is_log:
            step = max(step, 1)
        multiples = range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        values, precision = [multiple * step for multiple in multiples], 6
        if len(values) < 2:
            values, precision = [self.low, self.high], 3
        return [
            ((value - self.low) / span, f"{10**value if self.is_log else value:.{precision}g}")
            for value in values
        ]


class _Canvas:
    """A grid of `(character, style)` cells. Methods take axis coordinates, with y pointing up."""

    def __init__(self, width: int, height: int, ascii_only: bool) -> None:
        self.width, self.height, self.ascii_only = width, height, ascii_only
        self.cells = [[(" ", "")] * width for _ in range(height)]

    def to_column(self, x: float) -> int:
        return round(x * (2 * self.width - 1)) // 2

    def to_row(self, y: float) -> int:
        return round((1 - y) * (4 * self.height - 1)) // 4

    def draw_vertical_line(self, x: float, y_low: float, y_high: float, character: str, style: str) -> None:
        for row in range(self.to_row(y_high), self.to_row(y_low) + 1):
            self.cells[row][self.to_column(x)] = character, style

    def draw_line(self, start: tuple[float, float], end: tuple[float, float], style: str) -> None:
        """Draw in Braille dots, of which a cell has 2 columns and 4 rows."""
        (x0, y0), (x1, y1) = (
            (x * (2 * self.width - 1), (1 - y) * (4 * self.height - 1)) for x, y in (start, end)
        )
        step_count = 1 + int(max(abs(x1 - x0), abs(y1 - y0)))
        for step in range(step_count + 1):
            column, dot_column = divmod(round(x0 + (x1 - x0) * step / step_count), 2)
            row, dot_row = divmod(round(y0 + (y1 - y0) * step / step_count), 4)
            code_point = max(BRAILLE_BASE, ord(self.cells[row][column][0]))
            code_point |= BRAILLE_DOT_BITS[dot_row][dot_column]
            self.cells[row][column] = "." if self.ascii_only else chr(code_point), style


def _is_plottable(value: float | None, is_log: bool) -> bool:
    return value is not None and abs(value) < 1e300 and (value > 0 or not is_log)


def _collect_points(chart: Chart, series: Series) -> list[tuple[float, float, float]]:
    """Return the plottable `(x, y, error)` triples of `series`."""
    points = zip(series.x, series.y, series.error or [0] * len(series.x), strict=True)
    return [
        (x, y or 0, error if error and _is_plottable(error, False) else 0)
        for x, y, error in points
        if _is_plottable(x, chart.log_x) and _is_plottable(y, chart.log_y)
    ]


def _fit_scales(chart: Chart) -> tuple[_AxisScale, _AxisScale]:
    points = [point for series in chart.series for point in _collect_points(chart, series)]
    x_values = [x for x, _, _ in points] + [mark.x for mark in chart.marks]
    y_values = [y + sign * error for _, y, error in points for sign in (-1, 0, 1)]
    if any(series.style == "bars" for series in chart.series):
        y_values.append(0)
    x_scale = _AxisScale.from_values(x_values, chart.log_x, padding=0.5 if chart.ticks else 0)
    return x_scale, _AxisScale.from_values(y_values, chart.log_y)


def _render_lines(chart: Chart, width: int, height: int, ascii_only: bool) -> Iterator[Text]:
    x_scale, y_scale = _fit_scales(chart)
    legend_lines = _render_legend(chart, width)[: max(1, height // 5)]
    row_count = max(2, height - 5 - len(legend_lines))  # 5 lines: title, y label, x axis, x ticks, x label.
    y_ticks = y_scale.compute_ticks(max(2, row_count // 2))
    margin = max(len(label) for _, label in y_ticks)
    canvas = _Canvas(max(2, width - margin - 2), row_count, ascii_only)
    _draw_series(chart, canvas, x_scale, y_scale)
    y_labels = {canvas.to_row(y): label for y, label in y_ticks}
    if chart.ticks:
        x_ticks = [(x_scale.normalize(x), escape_unprintable(label)) for x, label in enumerate(chart.ticks)]
    else:
        x_ticks = x_scale.compute_ticks(canvas.width // 9)
    vertical, tick, corner, horizontal = "|++-" if ascii_only else "│┤└─"
    indent = " " * (margin + 2)

    yield Text(escape_unprintable(chart.title), "bold")
    yield Text(_format_axis_label(chart.y_label, chart.log_y))
    for row, cells in enumerate(canvas.cells):
        y_axis = f"{y_labels.get(row, ''):>{margin}} {tick if row in y_labels else vertical}"
        yield Text.assemble(y_axis, *cells)
    yield Text(" " * (margin + 1) + corner + horizontal * canvas.width)
    yield Text(indent + _format_tick_labels(x_ticks, canvas))
    yield Text(indent + _format_axis_label(chart.x_label, chart.log_x).center(canvas.width))
    yield from legend_lines


def _assign_styles(chart: Chart) -> Iterator[tuple[Series, str, str]]:
    """Yield each series with its marker and its colour."""
    for series, marker, color in zip(chart.series, cycle(SERIES_MARKERS), cycle(SERIES_COLORS)):
        yield (series, ".", "") if series.style == "reference" else (series, marker, color)


def _draw_series(chart: Chart, canvas: _Canvas, x_scale: _AxisScale, y_scale: _AxisScale) -> None:
    """Draw lines before markers, and the series in reverse, so that the first one's markers are on top."""
    layers = []
    for series, marker, color in _assign_styles(chart):
        points = [(x_scale.normalize(x), y, error) for x, y, error in _collect_points(chart, series)]
        layers.append((series.style, marker, color, points))
    layers.reverse()

    def draw_span(x: float, y_low: float, y_high: float, character: str, color: str) -> None:
        canvas.draw_vertical_line(x, y_scale.normalize(y_low), y_scale.normalize(y_high), character, color)

    for mark in chart.marks:
        canvas.draw_vertical_line(x_scale.normalize(mark.x), 0, 1, ":", "")
    for style, _, color, points in layers:
        if style in ("line", "reference"):
            for start, end in pairwise((x, y_scale.normalize(y)) for x, y, _ in points):
                canvas.draw_line(start, end, color)
    for layer_index, (style, marker, color, points) in enumerate(layers):
        if style == "reference":
            continue
        stride = 1 + 4 * len(points) // canvas.width if style == "line" else 1
        for x, y, error in points[layer_index % stride :: stride]:
            if style == "bars":
                x = min(1, max(0, x + ((len(layers) - 1) / 2 - layer_index) / canvas.width))
                draw_span(x, min(0, y), max(0, y), marker, color)
            draw_span(x, y - error, y + error, "|", color)
            draw_span(x, y, y, marker, color)


def _format_axis_label(label: str, is_log: bool) -> str:
    return escape_unprintable(f"{label} (log scale)" if is_log else label)


def _format_tick_labels(ticks: Sequence[tuple[float, str]], canvas: _Canvas) -> str:
    """Centre each label under its tick, skipping any that would touch the previous one."""
    line = ""
    for x, label in ticks:
        start = max(0, min(canvas.to_column(x) - len(label) // 2, canvas.width - len(label)))
        if start > len(line) or not line:
            line = line.ljust(start) + label
    return line


def _render_legend(chart: Chart, width: int) -> list[Text]:
    entries = [
        Text.assemble((marker, color), " ", escape_unprintable(series.name))
        for series, marker, color in _assign_styles(chart)
    ]
    entries += [Text(f": {escape_unprintable(mark.name)}") for mark in chart.marks]
    lines: list[Text] = []
    for entry in entries:
        if lines and lines[-1].cell_len + 3 + entry.cell_len <= width:
            lines[-1] += Text("   ") + entry
        else:
            lines.append(entry)
    return lines
