"""Figures of a scene's maps, with a legend and a scale bar."""

import math
from typing import TYPE_CHECKING

import numpy as np

from hpcval.batch.data.scenes.ground_units import GroundScale
from hpcval.batch.data.scenes.rendering import LabelImage
from hpcval.batch.output.report.axes import create_figure, escape_mathtext, truncate_middle
from hpcval.batch.runner.run_maps import MapSheet
from hpcval.engine.text import format_count

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAP_INCHES = 4.2
MIN_MAP_INCHES = 1.6
LEGEND_ENTRY_INCHES = 0.19
LEGEND_CHARACTER_INCHES = 0.075
MAX_LEGEND_ROWS = 20
MAX_LEGEND_ENTRIES = 60
MAX_SCALE_BAR_FRACTION = 0.4
MAX_POINT_FRACTION = 0.005
POINT_MAP_SIDE = 250


def draw_map_sheet(sheet: MapSheet) -> Figure:
    """Draw the maps two to a row, undistorted on the ground."""
    scale = GroundScale.from_grid(sheet.grid)
    height, width = scale.pixel_height * scale.shape[0], scale.pixel_width * scale.shape[1]
    map_width, map_height = (
        max(MIN_MAP_INCHES, MAP_INCHES * side / max(height, width)) for side in (width, height)
    )
    legend_width, legend_height = np.max([_measure_legend(image) for image in sheet.images.values()], axis=0)
    column_count, row_count = min(2, len(sheet.images)), math.ceil(len(sheet.images) / 2)
    figure = create_figure(
        column_count * (map_width + legend_width + 0.3), row_count * (max(map_height, legend_height) + 0.8)
    )
    cells = figure.add_gridspec(
        row_count, 2 * column_count, width_ratios=[map_width, legend_width] * column_count
    )
    for index, (title, image) in enumerate(sheet.images.items()):
        axes, legend_axes = figure.add_subplot(cells[2 * index]), figure.add_subplot(cells[2 * index + 1])
        axes.imshow(_enlarge_points(image).to_rgb(), extent=(0, width, height, 0), interpolation="none")
        axes.set(xticks=[], yticks=[], anchor="NW")
        axes.set_title(title, loc="left", fontsize=11)
        _draw_scale_bar(axes, width, scale.is_metric)
        _draw_legend(legend_axes, image)
    return figure


def _enlarge_points(image: LabelImage) -> LabelImage:
    """Give scattered labels cells that are large enough to see."""
    is_sparse = np.count_nonzero(image.image) < MAX_POINT_FRACTION * image.image.size
    return image.downsample(POINT_MAP_SIDE, POINT_MAP_SIDE) if is_sparse else image


def _measure_legend(image: LabelImage) -> tuple[float, float]:
    """Return the approximate `(width, height)` in inches."""
    names = [truncate_middle(name) for name, _ in image.build_legend()[:MAX_LEGEND_ENTRIES]]
    column_width = 0.45 + LEGEND_CHARACTER_INCHES * max(map(len, names))
    column_count = math.ceil(len(names) / MAX_LEGEND_ROWS)
    return column_count * column_width, LEGEND_ENTRY_INCHES * min(MAX_LEGEND_ROWS, len(names))


def _draw_legend(axes: Axes, image: LabelImage) -> None:
    from matplotlib.patches import Patch

    entries = image.build_legend()
    names, colours = zip(*entries[:MAX_LEGEND_ENTRIES], strict=True)
    legend = axes.legend(
        [
            Patch(facecolor=tuple(np.divide(colour, 255)), edgecolor="grey", linewidth=0.5)
            for colour in colours
        ],
        [escape_mathtext(truncate_middle(name)) for name in names],
        title=f"{len(names)} of {len(entries)}" if len(names) < len(entries) else None,
        loc="upper left",
        ncols=math.ceil(len(names) / MAX_LEGEND_ROWS),
        fontsize=9,
        frameon=False,
        borderpad=0,
        borderaxespad=0,
        handlelength=1.2,
        columnspacing=1,
    )
    legend.set_in_layout(False)
    axes.set_axis_off()


def _draw_scale_bar(axes: Axes, map_width: float, is_metric: bool) -> None:
    """Draw a bar of a round length below the map, where it hides no pixel."""
    from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

    max_length = max(MAX_SCALE_BAR_FRACTION * map_width, 0 if is_metric else 1)
    magnitude = 10 ** math.floor(math.log10(max_length))
    length = max(factor * magnitude for factor in (1, 2, 5) if factor * magnitude <= max_length * (1 + 1e-9))
    if is_metric:
        label = f"{length / 1000:,g} km" if length >= 1000 else f"{length:g} m"
    else:
        label = format_count(round(length), "pixel")
    placement = {"bbox_to_anchor": (0, -0.02), "bbox_transform": axes.transAxes, "pad": 0, "borderpad": 0}
    bar = AnchoredSizeBar(
        axes.transData,
        length,
        label,
        "upper left",
        sep=4,
        frameon=False,
        fontproperties={"size": 9},
        **placement,
    )
    bar.size_bar.get_children()[0].set(linewidth=3)
    axes.add_artist(bar).set_clip_on(False)
