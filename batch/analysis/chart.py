"""Backend-independent chart data, which the terminal, the TUI and the report each render.

Records are stored with studies and printed by `hpcval study --format json`, so their keys must not change.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Self

from pydantic import BaseModel

from hpcval.engine.rows import Array

MIN_LOG_SCALE_RATIO = 30


class Series(BaseModel):
    name: str
    x: list[float]
    y: list[float | None]
    error: list[float | None] | None = None
    """Half-length of each point's error bar."""
    style: str = "line"
    """One of "line", "points", "bars", "reference" (a plain line) and "ranking" (a bar for each tick)."""

    def to_record(self) -> dict[str, Any]:
        return {"name": self.name, "x": self.x, "y": self.y, "error": self.error, "style": self.style}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        return cls(
            name=record["name"], x=record["x"], y=record["y"], error=record["error"], style=record["style"]
        )


class Mark(BaseModel):
    """A labelled vertical line, such as at the selected model or the early-stopping epoch."""

    name: str
    x: float

    def to_record(self) -> dict[str, Any]:
        return {"name": self.name, "x": self.x}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        return cls(name=record["name"], x=record["x"])


class Chart(BaseModel):
    title: str
    x_label: str
    y_label: str
    series: list[Series]
    log_x: bool = False
    log_y: bool = False
    ticks: list[str] | None = None
    """Tick labels for x = 0, 1, 2, ... if the x axis is categorical."""
    marks: list[Mark] = []
    sentence: str = ""
    """The caption, which interprets the chart."""

    @property
    def is_ranking(self) -> bool:
        """Whether the chart is drawn as horizontal bars, for as many of its first ticks as fit."""
        return any(series.style == "ranking" for series in self.series)

    def to_record(self) -> dict[str, Any]:
        return {
            "title": self.title,
            "x_label": self.x_label,
            "y_label": self.y_label,
            "series": [series.to_record() for series in self.series],
            "log_x": self.log_x,
            "log_y": self.log_y,
            "ticks": self.ticks,
            "marks": [mark.to_record() for mark in self.marks],
            "sentence": self.sentence,
        }

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        return cls(
            title=record["title"],
            x_label=record["x_label"],
            y_label=record["y_label"],
            series=[Series.from_record(series) for series in record["series"]],
            log_x=record["log_x"],
            log_y=record["log_y"],
            ticks=record["ticks"],
            marks=[Mark.from_record(mark) for mark in record["marks"]],
            sentence=record["sentence"],
        )


def to_optional_floats(values: Array) -> list[float | None]:
    """Convert a 1-D array to a list in which NaN and infinite values are None."""
    return [value if math.isfinite(value) else None for value in values.tolist()]


def needs_log_scale(values: Sequence[float]) -> bool:
    """Return whether there are at least 3 `values`, all positive, that span `MIN_LOG_SCALE_RATIO`."""
    return len(values) > 2 and 0 < MIN_LOG_SCALE_RATIO * min(values) <= max(values)
