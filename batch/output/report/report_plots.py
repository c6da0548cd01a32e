"""Which plots a run's report contains, and in which of its sections."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal, NamedTuple

from hpcval.batch.analysis.chart import Chart
from hpcval.batch.analysis.coefficients import build_coefficient_path_chart, has_final_coefficients
from hpcval.batch.analysis.fold_aggregation import pool_confusion_matrix
from hpcval.batch.analysis.heat_map import build_heat_map
from hpcval.batch.analysis.hyperparameters import find_plottable_hyperparameters
from hpcval.batch.analysis.prediction_charts import build_prediction_charts
from hpcval.batch.analysis.ranking import find_best_per_label
from hpcval.batch.analysis.selection import SelectionSummary
from hpcval.batch.analysis.validation_curve import build_validation_curve
from hpcval.batch.output.candidate_table import assign_markers, format_marker_legend
from hpcval.batch.output.confusion_tables import get_test_confusion_matrix
from hpcval.batch.output.report.chart_figures import draw_charts
from hpcval.batch.output.report.matrix_figures import (
    MAX_ANNOTATED_COLUMNS,
    draw_confusion_matrix,
    draw_heat_map,
)
from hpcval.batch.runner.class_scores import load_or_compute_report_scores
from hpcval.batch.studies.chart_store import load_study_charts
from hpcval.batch.studies.training_curves import build_training_curve_charts
from hpcval.engine.scoring.confusion_matrix import ConfusionMatrix

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ReportSection = Literal[
    "map", "curve", "predictions", "confusion", "test", "coefficients", "epochs", "study", "scene"
]
MAX_CURVES_PER_FAMILY = 4
MAX_PLOTTED_CLASSES = 50
MAX_SLUG_LENGTH = 60


class ReportPlot(NamedTuple):
    section: ReportSection
    title: str
    figure: Figure
    caption: str = ""

    def format_file_name(self, number: int, image_format: str) -> str:
        slug = "-".join(re.findall("[a-z0-9]+", self.title.lower()))[:MAX_SLUG_LENGTH]
        return f"{number:02}-{slug}.{image_format}"


def iter_report_plots(summary: SelectionSummary) -> Iterator[ReportPlot]:
    results = summary.results
    markers = assign_markers(results, summary)
    for candidate_index in find_best_per_label(results):
        if heat_map := build_heat_map(results, candidate_index, max_value_count=MAX_ANNOTATED_COLUMNS):
            visible_markers = [markers[index] for index in heat_map.candidate_indices.flat if index >= 0]
            figure = draw_heat_map(heat_map, results.plan.metric, markers)
            caption = f"Darker is better.   {format_marker_legend(visible_markers)}"
            yield ReportPlot("map", heat_map.title, figure, caption)
        for name in find_plottable_hyperparameters(results, candidate_index)[:MAX_CURVES_PER_FAMILY]:
            yield _plot_chart("curve", build_validation_curve(results, candidate_index, name))
        yield from (
            _plot_chart("epochs", chart) for chart in build_training_curve_charts(results, candidate_index)
        )
    if results.is_complete:
        charts = build_prediction_charts(
            results, summary.selected_index, load_or_compute_report_scores(results)
        )
        yield from (_plot_chart("predictions", chart) for chart in charts)
    validation_confusion = pool_confusion_matrix(results, summary.selected_index)
    yield from _plot_confusion_matrix("confusion", validation_confusion, "out-of-fold predictions")
    yield from _plot_confusion_matrix(
        "test", get_test_confusion_matrix(results.test_evaluation), "the test set"
    )
    if has_final_coefficients(results) and (path_chart := build_coefficient_path_chart(results)):
        yield _plot_chart("coefficients", path_chart)
    yield from (_plot_chart("study", chart) for chart in load_study_charts(results.plan))


def _plot_chart(section: ReportSection, chart: Chart) -> ReportPlot:
    return ReportPlot(section, chart.title, draw_charts(chart), chart.sentence)


def _plot_confusion_matrix(
    section: ReportSection, confusion: ConfusionMatrix | None, subject: str
) -> Iterator[ReportPlot]:
    if confusion and len(confusion.classes) <= MAX_PLOTTED_CLASSES:
        title = f"Confusion matrix of {subject}"
        figure = draw_confusion_matrix(confusion, title)
        yield ReportPlot(section, title, figure, "Shaded by the fraction of the true class.")
