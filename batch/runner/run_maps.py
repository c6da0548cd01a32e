"""The maps of a run's training scene, for figures and the TUI. They share one colour scale."""

from typing import NamedTuple

from hpcval.batch.data.scenes.ground_units import PixelGrid
from hpcval.batch.data.scenes.rendering import (
    LabelImage,
    ValueRange,
    find_value_range,
    render_folds,
    render_ground_truth,
    render_values,
)
from hpcval.batch.experiment.plan import Plan
from hpcval.batch.results.run_results import Results
from hpcval.batch.runner.predicted_map import MAX_DISPLAY_SIDE, load_or_predict_map
from hpcval.engine.rows import Array


class MapSheet(NamedTuple):
    """Maps of one scene, by title. They cover `grid`, possibly with fewer pixels."""

    grid: PixelGrid
    images: dict[str, LabelImage]


def find_target_range(plan: Plan) -> ValueRange:
    """Return the range of the colour scale of a continuous target. No test label affects it."""
    return find_value_range(plan.training_data.rows.y)


def render_run_folds(plan: Plan) -> LabelImage:
    image = render_folds(plan.dataset, plan.non_test_indices, plan.splits, _get_test_indices(plan))
    return image.downsample(MAX_DISPLAY_SIDE, MAX_DISPLAY_SIDE)


def render_run_truth(results: Results) -> LabelImage:
    """Test labels are hidden until the selected model has been evaluated on them."""
    plan = results.plan
    hidden_indices = None if results.test_evaluation else _get_test_indices(plan)
    image = render_ground_truth(plan.dataset, hidden_indices, find_target_range(plan))
    return image.downsample(MAX_DISPLAY_SIDE, MAX_DISPLAY_SIDE)


def render_test_truth(results: Results) -> LabelImage | None:
    """Return the labels of a separate test map, once it has been evaluated."""
    plan, test_split = results.plan, results.plan.test_split
    if not (results.test_evaluation and test_split and test_split.dataset.image_key):
        return None
    if test_split.dataset.key == plan.dataset.key:
        return None
    image = render_ground_truth(test_split.dataset, None, find_target_range(plan))
    return image.downsample(MAX_DISPLAY_SIDE, MAX_DISPLAY_SIDE)


def render_run_prediction(results: Results) -> LabelImage:
    return render_run_values(results.plan, load_or_predict_map(results).values)


def render_run_values(plan: Plan, values: Array) -> LabelImage:
    image = render_values(values, plan.dataset.schema.classes, find_target_range(plan))
    return image.downsample(MAX_DISPLAY_SIDE, MAX_DISPLAY_SIDE)


def _get_test_indices(plan: Plan) -> Array | None:
    """Return the test rows if they are drawn from the plan's dataset."""
    test_split = plan.test_split
    return test_split.row_indices if test_split and test_split.dataset.key == plan.dataset.key else None
