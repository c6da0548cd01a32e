"""The Data page: assign the previewed dataset's column roles, and import it or create a run from it."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import ClassVar

from textual.binding import Binding, BindingType

from hpcval.batch.common.paths import list_names, resolve_path
from hpcval.batch.config.data_section import DataSection
from hpcval.batch.data.catalog import derive_dataset_name
from hpcval.batch.data.preview import Preview
from hpcval.tui.forms.fields import FormField, iter_section_fields
from hpcval.tui.forms.value_syntax import format_field_text, parse_field_text
from hpcval.tui.pages.data_base import DataBrowserPage
from hpcval.tui.pages.predictions import predict_with_exported_model
from hpcval.tui.state.initial_run import create_initial_run
from hpcval.tui.state.scene_files import ImageFile, list_matching_images
from hpcval.tui.widgets.dialogs import InputDialog, SelectDialog

SCENE_PROMPTS = {"labels": "Select the ground-truth map", "path": "Select the map's cube"}


class DataPage(DataBrowserPage):
    NAME = "data"
    HELP = (
        "Move to a file to preview it, and press n to create a run from it. Enter opens a directory or "
        "focuses the file's columns, where t, g and space assign their roles. Nothing is written until "
        "you create a run or import."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("n", "create_run", "new run", tooltip="Create a run from this dataset"),
        Binding("enter", "open_item", show=False, tooltip="Open the directory, or focus the file's columns"),
        Binding("t", "assign_role('target')", "target", tooltip="Select the target column"),
        Binding("g", "assign_role('groups')", "groups", tooltip="Select the group column for splitting"),
        Binding("space", "toggle_feature", "ignore", tooltip="Use or ignore the column under the cursor"),
        Binding("i", "import_dataset", "import", tooltip="Import the dataset into the store under a name"),
        Binding("s", "toggle_store", "store", tooltip="Switch between files and the store's datasets"),
        Binding("o", "edit_option", "options", tooltip="Set a reader option: labels, task, delimiter..."),
        Binding("p", "predict_file", show=False, tooltip="Predict the file with an exported model"),
        Binding(
            "b", "predict_file(True)", show=False, tooltip="Predict probabilities with an exported model"
        ),
        Binding("slash", "prompt_directory", show=False, tooltip="Go to a directory by its path"),
        Binding("backspace,escape", "go_back", show=False, tooltip="Focus the files, then go up a directory"),
    ]

    def _require_complete_config(self, callback: Callable[[Preview], object]) -> None:
        """Prompt for each key of [data] that the reader still needs, then call `callback`."""

        def prompt_missing_key(dataset_preview: Preview) -> None:
            if not (key := dataset_preview.missing_key):
                callback(dataset_preview)
                return
            retry = partial(self._require_complete_config, callback)
            if key in SCENE_PROMPTS:
                find_images = partial(
                    list_matching_images, self.data_config["path"], self._file_paths, self.directory
                )
                self.run_operation(find_images, partial(self._prompt_scene_file, key, retry))
                return
            title, options = {
                "target": ("Select the target column", self.dataset_panel.column_options),
                "task": ("Select the task", [("classification", ""), ("regression", "")]),
            }[key]
            self.open_dialog(
                SelectDialog(title, options), lambda values: self._set_data_key(key, values[0], retry)
            )

        self._require_preview(prompt_missing_key)

    def _prompt_scene_file(
        self, key: str, on_loaded: Callable[[], object], images: Sequence[ImageFile]
    ) -> None:
        """Ask for the cube's map if `key` is "labels", or for the map's cube if it is "path"."""

        def apply_path(path: str) -> None:
            if path and key == "path":
                self.data_config["labels"] = self.data_config["path"]
            self.dataset_panel.clear_columns()
            self._set_data_key(key, path or self.data_config.get(key), on_loaded)

        title = SCENE_PROMPTS[key]
        if images:
            options = [(image.path, image.describe_size()) for image in images]
            self.open_dialog(SelectDialog(title, options), lambda paths: apply_path(paths[0]))
        else:
            message = "No file in this directory has a matching size. Enter a path."
            self.open_dialog(InputDialog(title, message), apply_path)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "toggle_feature" or self.dataset_panel.column_table.has_focus

    def action_open_item(self) -> None:
        if self.dataset_panel.column_table.has_focus:
            self.action_assign_role("target")
        elif self.current_item and self.current_item.directory:
            self._browse_directory(self.current_item.directory)
        else:
            self._require_preview(lambda _: self.dataset_panel.column_table.focus())

    def on_virtual_table_row_activated(self) -> None:
        self.action_open_item()

    def action_assign_role(self, role: str) -> None:
        def toggle_role(column: str) -> None:
            self.data_config["ignore"] = [
                name for name in self.data_config.get("ignore", []) if name != column
            ]
            self._set_data_key(role, None if self.data_config.get(role) == column else column)

        def prompt_column(_: Preview) -> None:
            dialog = SelectDialog(f"Select the {role} column", self.dataset_panel.column_options)
            self.open_dialog(dialog, lambda columns: toggle_role(columns[0]))

        if self.dataset_panel.column_table.has_focus and self.dataset_panel.highlighted_column:
            toggle_role(self.dataset_panel.highlighted_column)
        else:
            self._require_preview(prompt_column)

    def action_toggle_feature(self) -> None:
        if column := self.dataset_panel.highlighted_column:
            ignored_columns = self.data_config.get("ignore", [])
            if column in ignored_columns:
                self._set_data_key("ignore", [name for name in ignored_columns if name != column])
            else:
                self._set_data_key("ignore", [*ignored_columns, column])

    def action_edit_option(self) -> None:
        def prompt_value(field: FormField) -> None:
            dialog = InputDialog(
                field.label, field.description, format_field_text(field.value, field.input_kind)
            )
            self.open_dialog(dialog, partial(apply_value, field))

        def apply_value(field: FormField, text: str) -> None:
            self.dataset_panel.clear_columns()
            if text.strip() or field.label != "path":
                self._set_data_key(field.label, parse_field_text(text, field.input_kind))

        if "path" in self.data_config:
            fields = {field.label: field for field in iter_section_fields(DataSection, (), self.data_config)}
            options = [(key, field.description) for key, field in fields.items() if key != "name"]
            self.open_dialog(
                SelectDialog("Reader options", options), lambda keys: prompt_value(fields[keys[0]])
            )

    def action_predict_file(self, with_probabilities: bool = False) -> None:
        if names := list_names(self.data_config.get("path")):
            predict_with_exported_model(
                self, [resolve_path(Path(), name) for name in names], with_probabilities
            )
        else:
            self.notify("Move to the file to predict first.")

    def _prompt_name(self, title: str, message: str, on_accept: Callable[[Preview, str], object]) -> None:
        def open_name_dialog(dataset_preview: Preview) -> None:
            default_name = self.data_config.get("name") or derive_dataset_name(
                Path(list_names(self.data_config["path"])[0])
            )
            self.open_dialog(InputDialog(title, message, default_name), partial(on_accept, dataset_preview))

        self._require_complete_config(open_name_dialog)

    def action_import_dataset(self) -> None:
        def start_import(_: Preview, name: str) -> None:
            command = "data", "import", *self._build_data_arguments(), f"--name={name}"
            self.run_command(
                lambda _: self.notify(f"Imported as {name}; press s to list the store."), *command
            )

        if not self.is_browsing_store:
            self._prompt_name("Import", "Name of the dataset in the store.", start_import)

    def action_create_run(self) -> None:
        def start_creation(_: Preview, name: str) -> None:
            data_config = dict(self.data_config)

            def write_file() -> Path:
                return create_initial_run(self.directory, name, data_config)

            self.run_operation(write_file, lambda path: self.host.open_run(path, "configure"))

        self._prompt_name(
            "New run", "Name of the run. This writes NAME.toml to this directory.", start_creation
        )
