"""The dialogs that lead to `hpcval predict`, with a run's final model or with an exported model."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from hpcval.batch.common.paths import resolve_path
from hpcval.batch.data.input_check import PREDICTION_HINT
from hpcval.batch.store.layout import RECORD_SUFFIX
from hpcval.engine.errors import InputError
from hpcval.tui.pages.base import Page
from hpcval.tui.runtime.commands import run_hpcval
from hpcval.tui.widgets.dialogs import ConfirmDialog, InputDialog


class ExportedModel(NamedTuple):
    path: Path
    is_scene: bool
    untrusted_packages: list[str]


def prompt_prediction_output(
    page: Page, input_path: Path, is_scene: bool, with_probabilities: bool, callback: Callable[[Path], object]
) -> None:
    label_suffix, probability_suffix = (".png", ".tif") if is_scene else (".txt", ".csv")
    suffix = probability_suffix if with_probabilities else label_suffix
    stem = re.sub(r"[][*?]", "", input_path.stem) or "scene"
    page.prompt_output_path("Predictions", f"{stem}-predicted{suffix}", callback)


def predict_with_exported_model(page: Page, input_paths: list[Path], with_probabilities: bool) -> None:
    """Prompt for a model file, for trust in its code and for the output file, then predict on this host."""

    def prompt_model(default_name: str) -> None:
        page.open_dialog(
            InputDialog("Predict", "Path of the exported model.", default_name),
            lambda name: page.run_operation(partial(_inspect_model, page.directory, name), confirm_trust),
        )

    def confirm_trust(model: ExportedModel) -> None:
        if model.untrusted_packages:
            message = f"{model.path.name} runs code from {', '.join(model.untrusted_packages)}."
            page.open_dialog(
                ConfirmDialog("Trust the model's author?", message), lambda _: prompt_output(model)
            )
        else:
            prompt_output(model)

    def prompt_output(model: ExportedModel) -> None:
        callback = partial(start_prediction, model)
        prompt_prediction_output(page, input_paths[0], model.is_scene, with_probabilities, callback)

    def start_prediction(model: ExportedModel, output_path: Path) -> None:
        options = [f"--output={output_path}", *(f"--trust={name}" for name in model.untrusted_packages)]
        if with_probabilities:
            options.append("--probabilities")
        run_output_command(page, output_path, "predict", model.path, *options, "--", *input_paths)

    page.run_operation(partial(_find_newest_record_name, page.directory), prompt_model)


def run_output_command(page: Page, output_path: Path, *arguments: str | Path) -> None:
    """Run `hpcval ARGUMENTS`. Offer to force it if it refuses rows that fail the input check."""

    def run_command() -> str | None:
        """Return the cause of such a refusal."""
        try:
            run_hpcval(page.directory, *arguments)
        except InputError as error:
            cause, hint, _ = str(error).partition(f", {PREDICTION_HINT}")
            if not hint:
                raise
            return cause
        return None

    def handle_result(cause: str | None) -> None:
        if cause is None:
            page.notify_file_written(output_path)
        else:
            page.open_dialog(
                ConfirmDialog("Predict regardless?", f"{cause}."),
                lambda _: run_output_command(page, output_path, arguments[0], "--force", *arguments[1:]),
            )

    page.run_operation(run_command, handle_result, *arguments)


def _find_newest_record_name(directory: Path) -> str:
    paths = [path for path in directory.glob(f"*{RECORD_SUFFIX}") if path.is_file()]
    return max(paths, key=lambda path: path.stat().st_mtime).name if paths else ""


def _inspect_model(directory: Path, name: str) -> ExportedModel:
    """Read the model file `name`, without running any code that it names."""
    from hpcval.batch.results.model_files import check_model_path, read_model_file

    path = resolve_path(directory, name)
    check_model_path(path)
    final_model = read_model_file(path).final_model
    packages = final_model.candidate.family.list_untrusted_packages(final_model.params)
    return ExportedModel(path, final_model.schema.is_scene, sorted(packages))
