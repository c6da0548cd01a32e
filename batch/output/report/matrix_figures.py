"""Rendering of heat maps and confusion matrices as matplotlib figures."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from hpcval.batch.analysis.heat_map import HeatMap
from hpcval.batch.output.candidate_table import SELECTED_MARKER, format_heat_map_cells, format_heat_map_title
from hpcval.batch.output.report.axes import (
    add_titled_axes,
    create_figure,
    escape_mathtext,
    set_x_tick_labels,
    truncate_middle,
)
from hpcval.engine.rows import Array
from hpcval.engine.scoring.confusion_matrix import ConfusionMatrix
from hpcval.engine.scoring.metric import Metric

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_ANNOTATED_COLUMNS = 24
"""A matrix with more columns is drawn without text in its cells."""
CELL_HEIGHT_INCHES = 0.3


def draw_heat_map(heat_map: HeatMap, metric: Metric, markers: Sequence[str]) -> Figure:
    """Draw `heat_map`, outlining the selected model. `markers` has one entry per candidate.

    Cells are shaded by rank, the best darkest, to resolve the differences among the best candidates.
    """
    candidate_indices = heat_map.candidate_indices
    row_count, column_count = candidate_indices.shape
    figure = create_figure(*_compute_figure_size(row_count, column_count, cell_width_inches=0.62))
    axes = add_titled_axes(figure, format_heat_map_title(heat_map, metric))
    losses = metric.to_loss(heat_map.scores)
    sorted_losses = np.sort(losses[~np.isnan(losses)])
    relative_ranks = np.searchsorted(sorted_losses, losses) / max(1, len(sorted_losses))
    intensities = np.where(np.isnan(losses), np.nan, (1 - relative_ranks) ** 2)
    annotations = format_heat_map_cells(heat_map, metric, [marker.strip() for marker in markers])
    _draw_matrix(axes, intensities, annotations, heat_map.row_labels, heat_map.column_labels)
    selected_mask = (candidate_indices >= 0) & (np.array(markers)[candidate_indices] == SELECTED_MARKER)
    outline_x, outline_y = np.array([[-1, 1, 1, -1, -1], [-1, -1, 1, 1, -1]]) / 2
    for row, column in np.argwhere(selected_mask):
        axes.plot(
            column + outline_x, row + outline_y, color="#e69f00", linewidth=2.5, clip_on=False, zorder=4
        )
    axes.set(
        xlabel=escape_mathtext(heat_map.column_hyperparameter),
        ylabel=escape_mathtext(heat_map.row_hyperparameter),
    )
    return figure


def draw_confusion_matrix(confusion: ConfusionMatrix, title: str) -> Figure:
    """Draw the counts, shaded by their fraction of the true class."""
    labels = [truncate_middle(label) for label in confusion.classes]
    width_inches, height_inches = _compute_figure_size(len(labels), len(labels), cell_width_inches=0.42)
    label_length = max(map(len, labels))
    figure = create_figure(width_inches + 0.06 * label_length, height_inches + 0.04 * label_length)
    axes = add_titled_axes(figure, title)
    intensities = np.sqrt(confusion.counts / np.maximum(1, confusion.support)[:, None])
    annotations = [[str(count or "") for count in row] for row in confusion.counts]
    _draw_matrix(axes, intensities, annotations, labels, labels)
    axes.set(xlabel="predicted class", ylabel="true class")
    return figure


def _compute_figure_size(row_count: int, column_count: int, cell_width_inches: float) -> tuple[float, float]:
    width_inches = 1.2 + cell_width_inches * min(column_count, MAX_ANNOTATED_COLUMNS)
    height_inches = 1.3 + CELL_HEIGHT_INCHES * min(row_count, 40)
    return max(4.6, width_inches), max(3, height_inches)


def _draw_matrix(
    axes: Axes,
    intensities: Array,
    annotations: Sequence[Sequence[str]],
    row_labels: Sequence[str],
    column_labels: Sequence[str],
) -> None:
    """Draw `intensities`, of shape `(row_count, column_count)`, with values in [0, 1] or NaN."""
    y_edges, x_edges = (np.arange(size + 1) - 0.5 for size in intensities.shape)
    axes.pcolormesh(
        x_edges, y_edges, intensities, cmap="Blues", vmin=0, vmax=1.1, edgecolors="white", linewidth=0.5
    )
    axes.set(xlim=(-0.5, len(column_labels) - 0.5), ylim=(len(row_labels) - 0.5, -0.5))
    set_x_tick_labels(axes, column_labels)
    axes.set_yticks(range(len(row_labels)), [escape_mathtext(label) for label in row_labels])
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    if len(column_labels) <= MAX_ANNOTATED_COLUMNS:
        for (row, column), intensity in np.ndenumerate(intensities):
            color = "white" if intensity > 0.62 else "#222222"
            axes.text(
                column, row, annotations[row][column], ha="center", va="center", fontsize=8, color=color
            )
