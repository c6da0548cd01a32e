"""The contour plot of a grid search."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from hpcval.batch.common.output_files import open_output
from hpcval.batch.libsvm.grid_output import PointScore
from hpcval.batch.libsvm.grid_points import GridPoint


def write_contour_plot(
    path: Path, title: str, point_scores: Sequence[PointScore], best_point: GridPoint
) -> None:
    """Write a PNG heat map of the rates, with contour lines and a marker at `best_point`."""
    from matplotlib.figure import Figure

    log2_c, column_indices = np.unique([score.point["c"] for score in point_scores], return_inverse=True)
    log2_gamma, row_indices = np.unique([score.point["g"] for score in point_scores], return_inverse=True)
    rates = np.full((len(log2_gamma), len(log2_c)), np.nan)
    rates[row_indices, column_indices] = [score.rate for score in point_scores]
    figure = Figure()
    axes = figure.add_subplot(xlabel="log2(C)", ylabel="log2(gamma)")
    figure.colorbar(axes.pcolormesh(log2_c, log2_gamma, rates, shading="nearest"), label="rate")
    if min(rates.shape) > 1 and np.nanmin(rates) < np.nanmax(rates):
        axes.contour(log2_c, log2_gamma, rates, colors="white", linewidths=0.5)
    axes.plot(best_point["c"], best_point["g"], "r*", markersize=14)
    best_c, best_gamma = 2.0 ** best_point["c"], 2.0 ** best_point["g"]
    axes.set_title(f"{title}: best C = {best_c:g}, gamma = {best_gamma:g}", parse_math=False)
    with open_output(path) as output_path:
        figure.savefig(output_path, format="png")
