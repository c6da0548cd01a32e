"""The report's section on a scene: ground truth, folds, the predicted map and its class areas."""

from typing import NamedTuple

from hpcval.batch.data.dataset import Dataset
from hpcval.batch.data.scenes.ground_units import PixelGrid
from hpcval.batch.data.scenes.rendering import LabelImage
from hpcval.batch.output.report.map_figures import draw_map_sheet
from hpcval.batch.output.report.report_plots import ReportPlot
from hpcval.batch.output.text_table import TextTable
from hpcval.batch.results.run_results import Results
from hpcval.batch.runner import run_maps
from hpcval.batch.runner.class_areas import ClassAreaCounter
from hpcval.batch.runner.predicted_map import load_or_predict_map
from hpcval.engine.errors import InputError
from hpcval.engine.rows import Array


class SceneSection(NamedTuple):
    plots: list[ReportPlot]
    notes: list[str]
    area_table: TextTable | None = None


def build_scene_section(results: Results) -> SceneSection:
    """The section is empty if the data is not a scene."""
    plan, notes, area_table = results.plan, [], None
    if not plan.dataset.schema.is_scene:
        return SceneSection([], [])
    plots = [_plot_map("Ground truth", run_maps.render_run_truth(results), plan.dataset)]
    if results.has_final_model:
        try:
            values, step = load_or_predict_map(results)
        except InputError as error:
            notes = [f"There is no predicted map: {error}."]
        else:
            plots.append(_plot_map("Predicted map", run_maps.render_run_values(plan, values), plan.dataset))
            schema = plan.dataset.schema
            if schema.classes and schema.scene_metadata and schema.scene_metadata.tiles:
                notes = [
                    "Tiles may overlap, so class areas need `hpcval predict --areas` on a tile or a mosaic."
                ]
            elif schema.classes:
                area_table, notes = _build_area_table(results, values, step)
    if plan.test_split and (test_truth := run_maps.render_test_truth(results)):
        plots.append(_plot_map("Ground truth of the test set", test_truth, plan.test_split.dataset))
    plots.append(_plot_map("Folds", run_maps.render_run_folds(plan), plan.dataset))
    return SceneSection(plots, notes, area_table)


def _build_area_table(results: Results, class_indices: Array, step: int) -> tuple[TextTable, list[str]]:
    """`class_indices` holds every `step`-th row and column of the map. Return the table and its notes."""
    schema = results.plan.dataset.schema
    grid = PixelGrid(schema.shape, schema.crs, schema.transform)
    counter = ClassAreaCounter(grid, schema.classes, results)
    if step == 1:
        counter.add_strip(class_indices)
        areas, notes = counter.summarize_areas("This table")
    else:
        for row_index, row in enumerate(class_indices):
            strip = row.repeat(step)[None, : grid.shape[1]]
            counter.add_strip(strip.repeat(min(step, grid.shape[0] - step * row_index), axis=0))
        areas = counter.get_mapped_areas()
        notes = [
            f"These areas are from one pixel in {step} x {step}, and misclassification biases them. "
            "`hpcval predict --areas` counts every pixel, and corrects the bias if the test sample allows it."
        ]
    header = ["class", f"mapped area ({areas.unit})", "fraction"]
    digit_count, total_area = 2 if areas.unit == "ha" else 0, areas.mapped_areas.sum() or 1
    rows = [
        [name, f"{area:,.{digit_count}f}", f"{area / total_area:.1%}"]
        for name, area in zip(areas.classes, areas.mapped_areas, strict=True)
    ]
    if areas.estimate:
        header += ["estimated area", "SE", "95% low", "95% high"]
        for row_cells, *estimates in zip(rows, *areas.estimate, strict=True):
            row_cells += [f"{area:,.{digit_count}f}" for area in estimates]
        notes.append("The estimates are those of the stratified estimator of Olofsson et al. (2014).")
    return TextTable(header, rows), notes


def _plot_map(title: str, image: LabelImage, dataset: Dataset) -> ReportPlot:
    grid = PixelGrid(dataset.schema.shape, dataset.schema.crs, dataset.schema.transform)
    return ReportPlot("scene", title, draw_map_sheet(run_maps.MapSheet(grid, {title: image})))
