"""matplotlib helpers for figures, titles and labels. matplotlib is imported on first use."""

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from hpcval.batch.output.escaping import escape_unprintable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure, SubFigure

MAX_TICK_LABEL_LENGTH = 28
"""Longer labels would collapse the axes in a constrained layout."""
MAX_UNROTATED_LABELS_LENGTH = 60
TITLE_CHARACTERS_PER_INCH = 10


def escape_mathtext(text: str) -> str:
    """Escape unprintable characters, and the dollar signs that would start matplotlib's math mode."""
    return escape_unprintable(text).replace("$", r"\$")


def truncate_middle(text: str, max_length: int = MAX_TICK_LABEL_LENGTH) -> str:
    return text if len(text) <= max_length else f"{text[: max_length // 2]}…{text[1 - max_length // 2 :]}"


def create_figure(width_inches: float, height_inches: float) -> Figure:
    from matplotlib.figure import Figure

    return Figure((width_inches, height_inches), layout="constrained")


def add_titled_axes(panel: Figure | SubFigure, title: str) -> Axes:
    """Add axes to `panel`. The title spans the panel, since long labels can make the axes too narrow."""
    axes = panel.add_subplot()
    width_inches = panel.bbox.width / panel.dpi
    wrapped_title = textwrap.fill(escape_mathtext(title), int(TITLE_CHARACTERS_PER_INCH * width_inches))
    panel.suptitle(wrapped_title, x=0.01, ha="left", fontsize=11)
    axes.tick_params(labelsize=9)
    return axes


def set_x_tick_labels(axes: Axes, labels: Sequence[str]) -> None:
    """Label x = 0, 1, 2, ..., rotating the labels if they would overlap."""
    labels = [truncate_middle(label) for label in labels]
    text_properties: dict[str, Any] = {}
    if len(labels) * max(map(len, labels)) > MAX_UNROTATED_LABELS_LENGTH:
        text_properties = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    axes.set_xticks(range(len(labels)), [escape_mathtext(label) for label in labels], **text_properties)
