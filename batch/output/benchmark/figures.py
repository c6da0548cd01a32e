"""The figures of a benchmark: the critical-difference plot, and each draw's test score."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from hpcval.batch.analysis.formatting import PERCENT_METRICS
from hpcval.batch.benchmark.summary import DatasetSummary, compute_mean_and_sd
from hpcval.batch.output.benchmark.sentences import get_metric_title
from hpcval.batch.output.report.axes import add_titled_axes, create_figure, escape_mathtext, truncate_middle
from hpcval.engine.statistics.method_ranks import RankComparison

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ACCENT_COLOR = "#0072b2"
ROW_INCHES = 0.27
CLIQUE_SPACING_ROWS = 0.45


def draw_critical_difference(comparison: RankComparison, labels: Sequence[str]) -> Figure:
    """Draw the average ranks on an axis, with a bar over each clique (Demsar 2006, figure 1a)."""
    ranks, cliques, method_count = comparison.average_ranks, comparison.find_cliques(), len(labels)
    left_count, first_row = (method_count + 1) // 2, 1 + CLIQUE_SPACING_ROWS * len(cliques)
    row_count = first_row + left_count - 0.5
    figure = create_figure(8, 1.0 + ROW_INCHES * row_count)
    axes = figure.add_subplot()
    margin = 0.04 * (method_count - 1)
    axes.set(xlim=(1, method_count), ylim=(row_count, 0), yticks=[])
    axes.set_xticks(range(1, method_count + 1, 1 + method_count // 16))
    axes.xaxis.tick_top()
    axes.spines[["left", "right", "bottom"]].set_visible(False)
    for position, index in enumerate(ranks.argsort(kind="stable").tolist()):
        is_left = position < left_count
        row = first_row + (position if is_left else method_count - 1 - position)
        end = 1 - margin if is_left else method_count + margin
        axes.plot(
            [ranks[index], ranks[index], end], [0, row, row], color="#444", linewidth=0.9, clip_on=False
        )
        text = f" {escape_mathtext(truncate_middle(labels[index]))} ({ranks[index]:.2f}) "
        axes.text(end, row, text, ha="right" if is_left else "left", va="center", fontsize=10)
    for clique_index, clique in enumerate(cliques, 1):
        ends, row = ranks[[clique[0], clique[-1]]], CLIQUE_SPACING_ROWS * clique_index
        axes.plot(ends, [row, row], color=ACCENT_COLOR, linewidth=4, clip_on=False)
    critical_difference, row = comparison.critical_difference, -1.5
    if critical_difference <= method_count - 1:
        axes.plot([1, 1 + critical_difference], [row, row], color="#444", marker="|", clip_on=False)
    axes.text(1, row - 0.3, f"critical difference {critical_difference:.2f}", va="bottom", fontsize=9)
    return figure


def draw_test_scores(dataset: DatasetSummary, labels: Sequence[str]) -> Figure:
    """Draw each method's score in every draw, with the mean and standard deviation."""
    metric_title = get_metric_title(dataset, dataset.metric)
    is_percent = dataset.metric.name in PERCENT_METRICS
    scores = dataset.get_test_scores(dataset.metric) * (100 if is_percent else 1)
    figure = create_figure(6, 1.3 + 0.4 * len(labels))
    axes = add_titled_axes(figure, f"{dataset.label}: test {metric_title}")
    for row, method_scores in enumerate(scores):
        mean, sd = compute_mean_and_sd(method_scores)
        axes.plot(method_scores, np.full(len(method_scores), row + 0.22), "o", color="#999", markersize=3)
        axes.errorbar(mean, row, xerr=np.nan_to_num(sd), fmt="s", color=ACCENT_COLOR, capsize=3)
    axes.set_yticks(range(len(labels)), [escape_mathtext(truncate_middle(label)) for label in labels])
    axes.set(ylim=(len(labels) - 0.4, -0.6), xlabel=escape_mathtext(metric_title) + " (%)" * is_percent)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="x", color="#e8ecef")
    return figure
