"""The views of a scene: its ground truth, its folds and its predicted map."""

from collections.abc import Callable
from functools import partial
from weakref import WeakKeyDictionary

from rich.console import Group, RenderableType
from rich.text import Text

from hpcval.batch.data.scenes.rendering import LabelImage
from hpcval.batch.output.confusion_tables import get_test_confusion_matrix
from hpcval.batch.output.test_set_text import describe_test_score
from hpcval.batch.results.run_results import Results
from hpcval.batch.runner import run_maps
from hpcval.tui.theme import MUTED
from hpcval.tui.views.confusion import render_accuracy_lines, render_confusion_matrix
from hpcval.tui.widgets.canvas import Renderer
from hpcval.tui.widgets.scene_map import render_scene_map

LABEL_MAP_LOADERS: dict[str, Callable[[Results], LabelImage]] = {
    "ground truth": run_maps.render_run_truth,
    "folds": lambda results: run_maps.render_run_folds(results.plan),
}
_predicted_maps: WeakKeyDictionary[Results, LabelImage] = WeakKeyDictionary()


def build_predicted_map_renderer(results: Results, use_letters: bool) -> Renderer:
    """Predict the scene, once for each `results`, and show the test scores with it."""
    if results not in _predicted_maps:
        _predicted_maps[results] = run_maps.render_run_prediction(results)
    return partial(_render_predicted_map, results, _predicted_maps[results], use_letters)


def _render_predicted_map(
    results: Results, image: LabelImage, use_letters: bool, width: int, height: int
) -> RenderableType:
    evaluation = results.test_evaluation
    if (confusion := get_test_confusion_matrix(evaluation)) is None:
        captions = [Text(f"{describe_test_score(results, evaluation)}\n")] if evaluation else []
        return render_scene_map(image, use_letters, width, height, captions)
    captions = [render_accuracy_lines(confusion), Text("Scroll down for the confusion matrix.\n", MUTED)]
    scene_map = render_scene_map(image, use_letters, width, height, captions)
    return Group(scene_map, "", render_confusion_matrix(confusion, width))
