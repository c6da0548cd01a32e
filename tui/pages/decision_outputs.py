"""The actions of the Decision page that write files: predictions, exports and the report."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from hpcval.batch.common.paths import list_names, resolve_path
from hpcval.tui.pages.predictions import prompt_prediction_output, run_output_command
from hpcval.tui.pages.results_base import SnapshotPage
from hpcval.tui.state.results_snapshot import ResultsSnapshot
from hpcval.tui.widgets.dialogs import ConfirmDialog, InputDialog, SelectDialog

EXPORT_OPTIONS = [
    ("model", "the final model, which predicts without the store"),
    ("predictions", "its out-of-fold predictions and class scores"),
]
EXPORT_SUFFIXES = {"model": ".h5", "predictions": ".csv"}
NOTE_TIMEOUT_SECONDS = 20


class DecisionOutputsPage(SnapshotPage):
    def _require_saved_selection(self, callback: Callable[[ResultsSnapshot], object]) -> None:
        """Call `callback` once the run file, which commands read, selects the model that is displayed."""
        if (snapshot := self.snapshot) is None or not snapshot.results.has_final_selection:
            self.notify("The model selection is not final yet.")
        elif snapshot.unsaved_selection:
            keys = " and ".join(f'{key} = "{value}"' for key, value in snapshot.unsaved_selection.items())
            save_selection = partial(self.update_run_file, snapshot, {})
            self.open_dialog(
                ConfirmDialog("Save the selection first?", f"This needs {keys} in {self.run_argument}."),
                lambda _: self.run_operation(save_selection, lambda _: callback(snapshot)),
            )
        else:
            callback(snapshot)

    def _prompt_prediction_input(self, callback: Callable[[ResultsSnapshot, list[Path]], object]) -> None:
        def prompt_input(snapshot: ResultsSnapshot) -> None:
            plan = snapshot.results.plan
            dialog = InputDialog(
                "Predict",
                "Path of the file with the rows or pixels to predict; or band files, separated by commas.",
                ", ".join(list_names(plan.run.config.data.path)) if plan.dataset.schema.is_scene else "",
            )
            self.open_dialog(dialog, partial(parse_input, snapshot))

        def parse_input(snapshot: ResultsSnapshot, input_text: str) -> None:
            is_one_file = Path(self.directory, resolve_path(Path(), input_text)).is_file()
            names = [input_text] if is_one_file else input_text.split(",")
            callback(snapshot, [resolve_path(Path(), name.strip()) for name in names])

        self._require_saved_selection(prompt_input)

    def action_predict_file(self, with_probabilities: bool = False) -> None:
        flags = ["--probabilities"] if with_probabilities else []

        def prompt_output(snapshot: ResultsSnapshot, input_paths: list[Path]) -> None:
            is_scene = snapshot.results.plan.dataset.schema.is_scene
            callback = partial(start_prediction, input_paths)
            prompt_prediction_output(self, input_paths[0], is_scene, with_probabilities, callback)

        def start_prediction(input_paths: list[Path], output_path: Path) -> None:
            output_option = f"--output={output_path}"
            command: list[str | Path] = [
                "predict",
                self.run_argument,
                output_option,
                *flags,
                "--",
                *input_paths,
            ]
            run_locally = partial(run_output_command, self, output_path, *command)
            self._prompt_backend(
                run_locally, *(f"--predict={path}" for path in input_paths), output_option, *flags
            )

        self._prompt_prediction_input(prompt_output)

    def action_write_report(self) -> None:
        def start_report(path: Path) -> None:
            run_output_command(
                self, path, "report", self.run_argument, f"--output={path}", *self.selection_options
            )

        if self.snapshot:
            self.prompt_output_path(
                "Report", f"{self.snapshot.results.plan.run.name}-report.html", start_report
            )

    def action_export_file(self) -> None:
        def prompt_kind(snapshot: ResultsSnapshot) -> None:
            run_name = snapshot.results.plan.run.name
            self.open_dialog(SelectDialog("Export", EXPORT_OPTIONS), partial(prompt_output, run_name))

        def prompt_output(run_name: str, kinds: list[str]) -> None:
            (kind,) = kinds
            default_name = f"{run_name}-{kind}{EXPORT_SUFFIXES[kind]}"
            self.prompt_output_path(kind.capitalize(), default_name, partial(start_export, kind))

        def start_export(kind: str, path: Path) -> None:
            self.run_command(partial(notify_exported, path), "export", self.run_argument, f"--{kind}={path}")

        def notify_exported(path: Path, notes: str) -> None:
            self.notify_file_written(path)
            if notes:
                self.notify(notes, severity="warning", timeout=NOTE_TIMEOUT_SECONDS)

        self._require_saved_selection(prompt_kind)

    def action_export_libsvm_model(self) -> None:
        def prompt_output(snapshot: ResultsSnapshot) -> None:
            self.prompt_output_path("LIBSVM model", f"{snapshot.results.plan.run.name}.model", start_export)

        def start_export(path: Path) -> None:
            options = ["--replace"] if path.exists() else []  # The dialog has asked for confirmation.
            run_output_command(self, path, "libsvm", "export", self.run_argument, path, *options)

        self._require_saved_selection(prompt_output)
