"""The views of the Results page. Each is built in a worker thread and returns a renderer for a canvas."""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import permutations
from typing import NamedTuple, Self

from rich.console import Group
from rich.text import Text

from hpcval.batch.analysis.chart import Chart, Mark, Series
from hpcval.batch.analysis.fold_aggregation import pool_confusion_matrix
from hpcval.batch.analysis.formatting import format_score
from hpcval.batch.analysis.heat_map import build_heat_map, choose_heat_map_axes
from hpcval.batch.analysis.hyperparameters import find_plottable_hyperparameters, get_model_grid_points
from hpcval.batch.analysis.validation_curve import build_validation_curve
from hpcval.batch.output.confusion_tables import format_confusion_blocks, get_test_confusion_matrix
from hpcval.batch.results.run_results import Results, load_results
from hpcval.engine.families.registry import get_family
from hpcval.engine.scoring.confusion_matrix import ConfusionMatrix
from hpcval.tui.runtime.commands import run_hpcval
from hpcval.tui.state.results_snapshot import ResultsSnapshot
from hpcval.tui.theme import ACCENT, MUTED
from hpcval.tui.views.confusion import render_confusion_matrix
from hpcval.tui.views.heat_map import render_shaded_heat_map
from hpcval.tui.views.renderables import render_captioned_chart, render_text_table
from hpcval.tui.widgets.bars import render_bar
from hpcval.tui.widgets.canvas import Renderer
from hpcval.tui.widgets.scene_map import needs_letters, render_scene_map

PREDICTED_MAP_VIEW = "Map"
MAX_DISPLAYED_FOLDS = 200
FOLD_BAR_WIDTH = 40


@dataclass(frozen=True)
class ViewRequest:
    snapshot: ResultsSnapshot
    candidate_index: int
    variant: str
    """The variant that the user last selected. It may be unavailable for this candidate."""
    has_unicode: bool
    color_count: int
    width: int

    @property
    def results(self) -> Results:
        return self.snapshot.results

    def resolve_variant(self, variants: Sequence[str]) -> str:
        """Return the requested variant if it is in `variants`, or else the first of them."""
        return self.variant if self.variant in variants else variants[0]


class ViewContent(NamedTuple):
    renderer: Renderer
    variants: Sequence[str] = ()
    """The alternatives that the user can select, such as pairs of axes."""

    @classmethod
    def from_message(cls, message: str, variants: Sequence[str] = ()) -> Self:
        return cls(lambda width, height: Text(message, MUTED), variants)


def build_heat_map_view(request: ViewRequest) -> ViewContent:
    names = find_plottable_hyperparameters(request.results, request.candidate_index)
    points = get_model_grid_points(request.results.plan, request.candidate_index)
    default_axes = choose_heat_map_axes(points, names)
    pairs = sorted(permutations(names, 2), key=lambda pair: pair != default_axes)
    axes_by_variant = {f"{y_name} by {x_name}": (y_name, x_name) for y_name, x_name in pairs}
    if variants := list(axes_by_variant):
        axes = axes_by_variant[request.resolve_variant(variants)]
        max_axis_length = max(11, (request.width - 8) // 7)
        if score_map := build_heat_map(request.results, request.candidate_index, axes, max_axis_length):
            has_color = request.color_count > 0
            return ViewContent(
                partial(render_shaded_heat_map, request.snapshot, score_map, has_color), variants
            )
    return ViewContent.from_message(
        "A heat map needs two hyperparameters that vary within this candidate's family."
    )


def build_validation_curve_view(request: ViewRequest) -> ViewContent:
    if not (names := find_plottable_hyperparameters(request.results, request.candidate_index)):
        return ViewContent.from_message(
            "A validation curve needs a hyperparameter that varies within this candidate's family."
        )
    chart = build_validation_curve(request.results, request.candidate_index, request.resolve_variant(names))
    return ViewContent(partial(render_captioned_chart, chart, request.has_unicode), names)


def build_fold_scores_view(request: ViewRequest) -> ViewContent:
    table, metric = request.results.table, request.results.plan.metric
    scores = table.fold_scores[request.candidate_index].tolist()
    max_score = max((abs(score) for score in scores if not math.isnan(score)), default=0) or 1
    pooled_score = format_score(metric, table.validation[request.candidate_index])
    standard_error = format_score(metric, table.se[request.candidate_index])
    title = f"Validation {metric.title} by fold; pooled {pooled_score}, standard error {standard_error}"
    lines = [Text(title, "bold")]
    for fold_index, score in enumerate(scores[:MAX_DISPLAYED_FOLDS]):
        score_bar = "" if math.isnan(score) else render_bar(max(0, score) / max_score, FOLD_BAR_WIDTH)
        label = f"fold {fold_index + 1:<5}"
        lines.append(Text.assemble((label, MUTED), f"{format_score(metric, score):>10}  ", score_bar))
    if len(scores) > MAX_DISPLAYED_FOLDS:
        lines.append(Text(f"The JSON export has all {len(scores):,} folds.", MUTED))
    return ViewContent(lambda width, height: Text("\n").join(lines))


def build_confusion_view(request: ViewRequest) -> ViewContent:
    results = request.results
    test_evaluation = results.test_evaluation if request.candidate_index == results.selected_index else None
    test_matrix = get_test_confusion_matrix(test_evaluation)
    matrices: dict[str, ConfusionMatrix | None] = {"test set": test_matrix} if test_matrix else {}
    matrices["out-of-fold predictions"] = pool_confusion_matrix(results, request.candidate_index)
    variants = list(matrices)
    variant = request.resolve_variant(variants)
    if (matrix := matrices[variant]) is None:
        return ViewContent.from_message("Regression has no confusion matrix.")
    summary, _, class_table = format_confusion_blocks(matrix, _is_scene(results))
    heading = Text.assemble((f"Confusion matrix of the {variant}\n", "bold"), summary)
    header, _, body = class_table.partition("\n")
    class_scores = Text.assemble((header, f"bold {ACCENT}"), "\n", body, no_wrap=True)
    return ViewContent(
        lambda width, height: Group(heading, "", render_confusion_matrix(matrix, width), "", class_scores),
        variants,
    )


def build_training_curve_view(request: ViewRequest) -> ViewContent:
    from hpcval.batch.studies.training_curves import MISSING_CURVE_HINT, build_training_curve_charts

    charts = {
        chart.y_label: chart
        for chart in build_training_curve_charts(request.results, request.candidate_index)
    }
    if not (variants := list(charts)):
        results, candidate_index = request.results, request.candidate_index
        if not get_family(results.plan.candidates[candidate_index].family_name).has_training_curves:
            return ViewContent.from_message(
                "Only neural networks and boosting have training curves. Select one in the table."
            )
        if candidate_index in results.failures or not results.predictions.done_mask[candidate_index].any():
            return ViewContent.from_message("This candidate has no training curve yet.")
        return ViewContent.from_message(f"This candidate has no training curve: {MISSING_CURVE_HINT}.")
    chart = charts[request.resolve_variant(variants)]
    return ViewContent(partial(render_captioned_chart, chart, request.has_unicode), variants)


def build_coefficients_view(request: ViewRequest) -> ViewContent:
    from hpcval.batch.analysis.coefficients import load_final_coefficients
    from hpcval.batch.output.coefficient_table import build_coefficient_table

    variants = ["coefficients", "coefficient path"]
    if request.resolve_variant(variants) == "coefficients":
        table = render_text_table(build_coefficient_table(load_final_coefficients(request.results)))
        return ViewContent(lambda width, height: table, variants)
    # The coefficient path needs further fits, so a subprocess computes it.
    run = request.results.plan.run
    options = "--coefficients", "--format=json", *request.snapshot.selection_options
    if not (path := json.loads(run_hpcval(run.directory, "results", run.path, *options))["path"]):
        return ViewContent.from_message("A coefficient path needs several values of lambda.", variants)
    series = [Series(name=name, x=path["lambda"], y=values) for name, values in path["scaled"].items()]
    chart = Chart(title="Coefficient path", x_label="lambda", y_label="scaled", series=series, log_x=True)
    chart.marks = [Mark(name="selected", x=request.results.selected_candidate.params["lambda"])]
    return ViewContent(partial(render_captioned_chart, chart, request.has_unicode), variants)


def build_scene_view(request: ViewRequest) -> ViewContent:
    from hpcval.tui.views.scene import LABEL_MAP_LOADERS

    map_name, use_letters, variants = _resolve_map_variant(request, list(LABEL_MAP_LOADERS))
    return ViewContent(
        partial(render_scene_map, LABEL_MAP_LOADERS[map_name](request.results), use_letters), variants
    )


def build_predicted_map_view(request: ViewRequest) -> ViewContent:
    from hpcval.tui.views.scene import build_predicted_map_renderer

    _, use_letters, variants = _resolve_map_variant(request, ["predicted"])
    return ViewContent(build_predicted_map_renderer(request.results, use_letters), variants)


def _resolve_map_variant(request: ViewRequest, map_names: list[str]) -> tuple[str, bool, list[str]]:
    """Return `(map_name, use_letters, variants)`."""
    if needs_letters(request.has_unicode, request.color_count):
        return request.resolve_variant(map_names), True, map_names
    variants = [*map_names, *(f"{name}, in letters" for name in map_names)]
    map_name, _, letters_suffix = request.resolve_variant(variants).partition(",")
    return map_name, bool(letters_suffix), variants


def build_predictions_view(request: ViewRequest) -> ViewContent:
    from hpcval.batch.analysis.prediction_charts import build_prediction_charts

    if not request.results.has_final_selection:
        return ViewContent.from_message("These plots show the selected model, once the run is complete.")
    charts = build_prediction_charts(load_results(request.results.plan), request.results.selected_index or 0)
    if not (variants := [chart.title for chart in charts]):
        return ViewContent.from_message(
            "The store lacks the selected model's class scores. To compute them, export its predictions "
            "with x on Decision (F8)."
        )
    chart = charts[variants.index(request.resolve_variant(variants))]
    return ViewContent(partial(render_captioned_chart, chart, request.has_unicode), variants)


class ViewSpec(NamedTuple):
    build_content: Callable[[ViewRequest], ViewContent]
    is_applicable: Callable[[Results], bool] | None = None
    """None if the view applies to every run."""
    is_per_candidate: bool = True
    """Whether the content depends on the candidate under the cursor."""


def _is_classification(results: Results) -> bool:
    return bool(results.plan.training_data.rows.classes)


def _is_regression(results: Results) -> bool:
    return not _is_classification(results)


def _has_training_curves(results: Results) -> bool:
    return any(space.family.has_training_curves for space in results.plan.run.search_spaces)


def _has_coefficients(results: Results) -> bool:
    return results.has_final_selection and results.selected_candidate.family.has_coefficients


def _is_scene(results: Results) -> bool:
    return results.plan.dataset.schema.is_scene


VIEWS = {
    "Heat map": ViewSpec(build_heat_map_view),
    "Curves": ViewSpec(build_validation_curve_view),
    "Folds": ViewSpec(build_fold_scores_view),
    "Confusion": ViewSpec(build_confusion_view, _is_classification),
    "Epochs": ViewSpec(build_training_curve_view, _has_training_curves),
    "Weights": ViewSpec(build_coefficients_view, _has_coefficients, is_per_candidate=False),
    "Scene": ViewSpec(build_scene_view, _is_scene, is_per_candidate=False),
    "ROC": ViewSpec(build_predictions_view, _is_classification, is_per_candidate=False),
    "Observed": ViewSpec(build_predictions_view, _is_regression, is_per_candidate=False),
    PREDICTED_MAP_VIEW: ViewSpec(build_predicted_map_view, _is_scene, is_per_candidate=False),
}


def list_applicable_views(results: Results | None) -> list[str]:
    """Return the names of the views that apply to `results`, or to every run if `results` is None."""
    return [
        name
        for name, view in VIEWS.items()
        if view.is_applicable is None or (results is not None and view.is_applicable(results))
    ]
