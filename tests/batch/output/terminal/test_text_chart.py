"""Rendering of charts in characters."""

import io
import re

import pytest
from rich.console import Console

from hpcval.batch.analysis.chart import Chart, Series
from hpcval.batch.output.terminal.text_chart import TextChart
from tests.batch.output.helpers import SPECIAL_STRINGS, make_random_chart


@pytest.mark.parametrize("seed", range(30))
@pytest.mark.parametrize(("width", "height"), [(24, 9), (76, 15), (110, 40)])
def test_chart_respects_size_and_encoding(seed, width, height):
    stream = io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True)
    Console(file=stream, width=200).print(TextChart(make_random_chart(seed), width, height))
    lines = stream.buffer.getvalue().decode().splitlines()
    assert len(lines) == height
    assert all(len(line) <= width and line.isprintable() for line in lines)
    assert lines[0] == SPECIAL_STRINGS[2]


def test_points_are_drawn_at_their_coordinates():
    chart = Chart(title="", x_label="", y_label="", series=[Series(name="s", x=[0, 5, 10], y=[10, 0, 10])])
    stream = io.StringIO()
    Console(file=stream).print(TextChart(chart, 45, 16, ascii_only=True))
    lines = stream.getvalue().splitlines()
    assert re.fullmatch(r"10 \+o.{39}o", lines[2])
    assert re.fullmatch(r" 0 \+.{20}o.*", lines[11])
