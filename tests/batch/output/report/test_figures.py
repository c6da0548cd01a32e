"""Layout and saving of matplotlib figures."""

from xml.etree import ElementTree

import pytest
from matplotlib.text import Text

from hpcval.batch.analysis.chart import Chart, Series
from hpcval.batch.analysis.heat_map import build_heat_map
from hpcval.batch.output.report.chart_figures import draw_charts
from hpcval.batch.output.report.figure_files import encode_figure, save_charts
from hpcval.batch.output.report.matrix_figures import draw_heat_map
from hpcval.batch.results.run_results import Results
from hpcval.engine.errors import InputError
from tests.batch.output.helpers import LINEAR, make_random_chart


def test_heat_map_title_fits_figure_with_long_labels(evaluate_table, regression_columns):
    sections = LINEAR + "degree = [1, 2]\nlambda = { log10 = [-4, 0, 1.5] }"
    results: Results = evaluate_table(regression_columns, sections)
    figure = draw_heat_map(build_heat_map(results, 0), results.plan.metric, [" "] * 6)
    figure.draw_without_rendering()
    (title,) = [text for text in figure.findobj(Text) if "Validation MSE" in text.get_text()]
    assert 0 <= title.get_window_extent().x0 < title.get_window_extent().x1 <= figure.bbox.width


@pytest.mark.slow
def test_random_charts_are_saved_and_invalid_paths_rejected(tmp_path):
    save_charts([make_random_chart(seed) for seed in range(5)], tmp_path / "all.svg")
    assert list(ElementTree.parse(tmp_path / "all.svg").getroot().itertext()).count("selected model") == 5
    for name, expected_message in (("plot.doc", "must end in"), ("all.svg/plot.svg", "cannot be written")):
        with pytest.raises(InputError, match=expected_message):
            save_charts([make_random_chart(0)], tmp_path / name)


@pytest.mark.filterwarnings("error")
def test_long_labels_do_not_collapse_axes():
    series = [Series(name=f"{'long name ' * 20}{index}", x=[0, 1], y=[1, 2]) for index in range(16)]
    chart = Chart(title="t", x_label="x", y_label="y", series=series, ticks=["a" * 200, "b" * 200])
    figure = draw_charts(chart)
    encode_figure(figure, "png")
    extent = figure.axes[0].get_window_extent()
    assert min(extent.width, extent.height) > figure.dpi


def test_narrow_log_axis_has_plain_labels():
    series = [Series(name="validation", x=[5, 10, 20], y=[3, 2, 1])]
    (axes,) = draw_charts(Chart(title="t", x_label="x", y_label="y", series=series, log_x=True)).axes
    low, high = axes.get_xlim()
    labels = [text for text in axes.get_xticklabels(which="both") if low <= text.get_position()[0] <= high]
    assert [text.get_text() for text in labels if text.get_text()] == ["5", "10", "20"]
