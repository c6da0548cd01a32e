"""Rendering of line, point and bar charts as matplotlib figures."""

import math
from collections.abc import Sequence
from itertools import cycle
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from hpcval.batch.analysis.chart import Chart, Series
from hpcval.batch.output.report.axes import (
    add_titled_axes,
    create_figure,
    escape_mathtext,
    set_x_tick_labels,
    truncate_middle,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.figure import Figure, SubFigure

PANEL_WIDTH_INCHES = 6.4
PANEL_HEIGHT_INCHES = 4.2
"""Includes two rows of legend."""
LEGEND_ROW_HEIGHT_INCHES = 0.2
MAX_LEGEND_ROW_LENGTH = 72
SERIES_COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555")
"""The colour-blind-safe palette of Okabe and Ito."""
SERIES_MARKERS = "os^Dv"
LINE_STYLES = ("-", "--", "-.", ":")
MAX_RANKED_BARS = 20
MAX_OPAQUE_POINTS = 100
MAX_MARKED_POINTS = 40
"""A line with more points has an error band instead of markers and error bars."""
MAX_PLAIN_LOG_RATIO = 100
"""A log axis whose limits differ by a smaller factor has plain numbers instead of powers of ten."""


class _LegendLayout(NamedTuple):
    labels: list[str]
    column_count: int
    row_count: int


def draw_charts(*charts: Chart) -> Figure:
    """Return a figure with one panel per chart, in up to two columns."""
    row_count, column_count = math.ceil(len(charts) / 2), min(2, len(charts))
    extra_legend_rows = max(max(0, _compute_legend_layout(chart).row_count - 2) for chart in charts)
    panel_height_inches = PANEL_HEIGHT_INCHES + LEGEND_ROW_HEIGHT_INCHES * extra_legend_rows
    figure = create_figure(PANEL_WIDTH_INCHES * column_count, panel_height_inches * row_count)
    panels = figure.subfigures(row_count, column_count, squeeze=False).flat
    for panel, chart in zip(panels, charts, strict=False):
        (_draw_ranking if chart.is_ranking else _draw_chart)(panel, chart)
    return figure


def _draw_chart(panel: SubFigure, chart: Chart) -> None:
    axes = add_titled_axes(panel, chart.title)
    axes.set(xlabel=escape_mathtext(chart.x_label), ylabel=escape_mathtext(chart.y_label))
    axes.set(xscale="log" if chart.log_x else "linear", yscale="log" if chart.log_y else "linear")
    bar_series = [series for series in chart.series if series.style == "bars"]
    handles = []
    for series, color, marker, line_style in zip(
        chart.series, cycle(SERIES_COLORS), cycle(SERIES_MARKERS), cycle(LINE_STYLES)
    ):
        if series.style == "bars":
            handles.append(_draw_bars(axes, series, color, bar_series))
        elif series.style == "reference":
            y = _replace_none_with_nan(series.y)
            handles += axes.plot(series.x, y, color="#777777", linestyle=":", linewidth=1.2)
        else:
            handles.append(_draw_line(axes, series, color, marker, line_style))
    for mark, line_style in zip(chart.marks, cycle(LINE_STYLES[::-1])):
        handles.append(axes.axvline(mark.x, color="#333333", linestyle=line_style, linewidth=1))
    if chart.ticks:
        set_x_tick_labels(axes, chart.ticks)
        axes.set_xlim(-0.5, len(chart.ticks) - 0.5)
    elif not chart.log_x and all(x.is_integer() for series in chart.series for x in series.x):
        axes.locator_params("x", integer=True)
    for axis in (axes.xaxis, axes.yaxis):
        _label_narrow_log_axis(axis)
    labels, column_count, _ = _compute_legend_layout(chart)
    if labels:
        panel.legend(
            handles, labels, loc="outside lower center", ncols=column_count, frameon=False, fontsize=9
        )
    _style_axes(axes)


def _draw_ranking(panel: SubFigure, chart: Chart) -> None:
    (series,), names = chart.series, chart.ticks or []
    bar_count = min(len(names), MAX_RANKED_BARS)
    axes = add_titled_axes(
        panel, chart.title + (f": {bar_count} of {len(names):,}" * (bar_count < len(names)))
    )
    error = _replace_none_with_nan(series.error[:bar_count]) if series.error else None
    values = _replace_none_with_nan(series.y[:bar_count])
    axes.barh(range(bar_count), values, xerr=error, color=SERIES_COLORS[0], error_kw={"elinewidth": 0.9})
    axes.set_yticks(range(bar_count), [escape_mathtext(truncate_middle(name)) for name in names[:bar_count]])
    axes.set(xlabel=escape_mathtext(chart.y_label), ylim=(bar_count - 0.5, -0.5))
    _style_axes(axes)


def _label_narrow_log_axis(axis: Axis) -> None:
    """Put ticks at 1, 2 and 5 times the powers of ten, where matplotlib would write 20 as 2 x 10^1."""
    from matplotlib.ticker import LogLocator, NullFormatter

    low, high = axis.get_data_interval()
    if axis.get_scale() == "log" and 0 < high < MAX_PLAIN_LOG_RATIO * low:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axis.set_major_formatter("{x:,g}")
        axis.set_minor_formatter(NullFormatter())


def _style_axes(axes: Axes) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e6e6e6", linewidth=0.6)
    axes.set_axisbelow(True)


def _compute_legend_layout(chart: Chart) -> _LegendLayout:
    names = [series.name for series in chart.series] + [mark.name for mark in chart.marks]
    labels = [escape_mathtext(truncate_middle(name, MAX_LEGEND_ROW_LENGTH)) for name in names]
    entry_length = 8 + max(map(len, labels), default=0)  # The handle and padding take about 8 characters.
    column_count = max(1, min(len(labels), MAX_LEGEND_ROW_LENGTH // entry_length))
    return _LegendLayout(labels, column_count, math.ceil(len(labels) / column_count))


def _replace_none_with_nan(values: Sequence[float | None]) -> list[float]:
    return [math.nan if value is None else value for value in values]


def _draw_line(axes: Axes, series: Series, color: str, marker: str, line_style: str) -> Any:
    """Draw a "line" or "points" series and return its legend handle."""
    y = np.array(_replace_none_with_nan(series.y))
    error = np.array(_replace_none_with_nan(series.error)) if series.error else None
    if series.style == "line" and len(y) > MAX_MARKED_POINTS:
        if error is not None:
            axes.fill_between(series.x, y - error, y + error, color=color, alpha=0.18, linewidth=0)
        return axes.plot(series.x, y, color=color, linestyle=line_style, linewidth=1.5)[0]
    properties: dict[str, Any] = {
        "marker": marker,
        "markersize": 4,
        "linestyle": line_style if series.style == "line" else "none",
        "elinewidth": 0.9,
    }
    if len(y) > MAX_OPAQUE_POINTS:
        properties |= {"alpha": 0.35, "markeredgewidth": 0}
    return axes.errorbar(series.x, y, error, color=color, capsize=2, **properties)


def _draw_bars(axes: Axes, series: Series, color: str, bar_series: Sequence[Series]) -> Any:
    """Draw `series` at its offset in the group of all `bar_series` and return its legend handle."""
    spacings = np.diff(np.unique([x for other in bar_series for x in other.x]))
    bar_width = 0.8 * (spacings.min() if spacings.size else 1) / len(bar_series)
    x = np.array(series.x) + bar_width * (bar_series.index(series) - (len(bar_series) - 1) / 2)
    error = _replace_none_with_nan(series.error) if series.error else None
    return axes.bar(x, _replace_none_with_nan(series.y), bar_width, yerr=error, color=color)
