"""The action of the Decision page that writes a scene's maps, class areas and figure."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from hpcval.batch.common.paths import resolve_path
from hpcval.tui.pages.decision_outputs import DecisionOutputsPage
from hpcval.tui.runtime.commands import run_hpcval
from hpcval.tui.runtime.error_text import strip_directory
from hpcval.tui.state.results_snapshot import ResultsSnapshot
from hpcval.tui.widgets.dialogs import ConfirmDialog, InputDialog, MessageDialog, MultiSelectDialog


class MapProduct(NamedTuple):
    option: str
    suffix: str
    description: str


MAP_PRODUCTS = {
    "map": MapProduct("output", ".tif", "the prediction, as a Cloud-Optimised GeoTIFF"),
    "figure": MapProduct("figure", ".pdf", "the maps with legends and scale bars"),
    "applicability": MapProduct("applicability", ".tif", "where the cross-validation score holds"),
    "uncertainty": MapProduct("uncertainty", ".tif", "the entropy of the class probabilities"),
    "areas": MapProduct("areas", ".csv", "the area of each class"),
}


class DecisionMapsPage(DecisionOutputsPage):
    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "write_maps" or bool(
            self.snapshot and self.snapshot.results.plan.dataset.schema.is_scene
        )

    def action_write_maps(self) -> None:
        def prompt_products(snapshot: ResultsSnapshot, input_paths: list[Path]) -> None:
            results, candidate = snapshot.results, snapshot.results.selected_candidate
            has_classes = bool(results.plan.dataset.schema.classes)
            supports = {
                "areas": has_classes,
                "uncertainty": has_classes and candidate.family.calibrated(candidate.params),
            }
            options = [
                (name, product.description)
                for name, product in MAP_PRODUCTS.items()
                if supports.get(name, True)
            ]
            self.open_dialog(
                MultiSelectDialog("Files to write", options, ["map", "figure"]),
                partial(prompt_prefix, results.plan.run.name, input_paths),
            )

        def prompt_prefix(run_name: str, input_paths: list[Path], names: list[str]) -> None:
            dialog = InputDialog("Maps", "The start of the files' paths, as in START-map.tif.", run_name)
            self.open_dialog(
                dialog,
                lambda prefix: self.run_operation(
                    partial(_resolve_outputs, self.directory, prefix or run_name, names),
                    lambda outputs: confirm_overwrite(input_paths, *outputs),
                ),
            )

        def confirm_overwrite(input_paths: list[Path], options: list[str], existing_names: list[str]) -> None:
            command: list[str | Path] = ["predict", self.run_argument, *options, "--", *input_paths]
            run_command = partial(run_hpcval, self.directory, *command, returns_log=True)
            run_locally = partial(self.run_operation, run_command, show_log, *command)
            start = partial(
                self._prompt_backend, run_locally, *(f"--predict={path}" for path in input_paths), *options
            )
            if existing_names:
                dialog = ConfirmDialog("Replace the files?", f"These exist: {', '.join(existing_names)}.")
                self.open_dialog(dialog, lambda _: start())
            else:
                start()

        def show_log(log_text: str) -> None:
            self.app.push_screen(MessageDialog("Maps", strip_directory(log_text, self.directory)))

        self._prompt_prediction_input(prompt_products)


def _resolve_outputs(directory: Path, prefix: str, names: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return the options of `hpcval predict`, and the names of the files that already exist."""
    paths = {
        MAP_PRODUCTS[name].option: resolve_path(directory, f"{prefix}-{name}{MAP_PRODUCTS[name].suffix}")
        for name in names
    }
    options = [f"--{option}={path}" for option, path in paths.items()]
    return options, [path.name for path in paths.values() if path.exists()]
