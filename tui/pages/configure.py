"""The Configure page: edit the run file as a form or as text, validated against its data during typing."""

from functools import partial
from typing import Any, ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container

from hpcval.batch.config.editor import RunFileEditor
from hpcval.batch.config.errors import ConfigIssue, ConfigKey
from hpcval.engine.families.registry import discover_families, get_family
from hpcval.tui.forms.fields import FormField, build_default_model_table, iter_run_fields
from hpcval.tui.forms.plan_panel import PlanPanel
from hpcval.tui.forms.value_syntax import parse_field_text
from hpcval.tui.pages.editor_base import EditorPage
from hpcval.tui.state.plan_preview import PlanPreview
from hpcval.tui.widgets.dialogs import ConfirmDialog, InputDialog, SelectDialog
from hpcval.tui.widgets.scene_map import needs_letters
from hpcval.tui.widgets.text_inputs import TextEditor


class ConfigurePage(EditorPage):
    NAME = "configure"
    HELP = (
        "Enter edits a field or expands a heading, Left and Right cycle through the choices, and Delete "
        "restores the default, which is shown in (parentheses). A hyperparameter takes a value, a list "
        "(1, 10, 100) or a range (log2 -5 15 2: first, last, step; also log10 and linear). Edits are "
        "autosaved to a draft that survives a dropped connection; the run file changes when you save."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("s", "save_file('submit')", "save+submit", tooltip="Save the run file and open Submit"),
        Binding("w,ctrl+s", "save_file", "save", tooltip="Save the run file"),
        Binding("f", "toggle_fold_map", "folds", tooltip="Enlarge the map of the spatial folds, or go back"),
        Binding("m", "move_to_next_model", "models", tooltip="Go to the next model"),
        Binding("a", "add_model", "add", tooltip="Add a model family"),
        Binding("x", "remove_model", show=False, tooltip="Remove the model under the cursor"),
        Binding("plus", "add_key", show=False, tooltip="Add a key, such as an estimator's hyperparameter"),
        Binding("t", "set_text_mode(True)", "text", tooltip="Edit the run file as text"),
        Binding("escape", "set_text_mode(False)", "back to the form"),
        Binding("u", "undo_edit", show=False, tooltip="Undo the last edit"),
        Binding("U", "revert_file", show=False, tooltip="Discard all unsaved edits"),
        Binding("exclamation_mark", "move_to_first_error", show=False, tooltip="Go to the first error"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.text_area = TextEditor(id="run-file-text")
        self.plan_panel = PlanPanel("plan")
        self.learning_task: str | None = None
        """Classification or regression; None until the data has been loaded."""
        self.form.field_table.placeholder = "Press t to edit the run file as text."

    def compose_body(self) -> ComposeResult:
        panels = (widget.add_class("panel") for widget in (self.form, self.plan_panel, self.text_area))
        yield Container(*panels, id="configure")

    def reset_content(self) -> None:
        super().reset_content()
        self.learning_task = None
        self.plan_panel.show_placeholder(self.unavailable_message)
        self.action_set_text_mode(False)

    def build_fields(self, content: dict[str, Any]) -> list[FormField]:
        return list(iter_run_fields(content, self.learning_task))

    def handle_text_change(self, editor: RunFileEditor) -> None:
        self.set_equivalent_command("check", self.run_argument)
        title = f"{editor.path.name} (unsaved)" if editor.has_unsaved_changes else editor.path.name
        self.form.border_title = Text(title)
        self.text_area.border_title = Text(f"{title} as text")
        if not self.text_area.has_focus:
            self.text_area.sync_text(editor.text)
        if not self.form.visible_fields:
            self.action_set_text_mode(True)
        self.validate_text(editor)

    def handle_validation(self, issues: list[ConfigIssue]) -> None:
        self.update_form(issues)
        if issues:
            self.plan_panel.show_issues(issues)

    def show_plan_preview(self, plan_preview: PlanPreview) -> None:
        self.learning_task = plan_preview.plan.training_data.rows.task
        self.update_form([])
        self.plan_panel.show_preview(
            plan_preview, needs_letters(self.host.has_unicode, self.host.color_count)
        )
        self.refresh_bindings()

    def _copy_text_area(self, editor: RunFileEditor) -> None:
        editor.text = self.text_area.text

    def on_text_area_changed(self) -> None:
        if self.editor and self.text_area.text != self.editor.text:
            self.apply_edit(self._copy_text_area, is_final=False)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "set_text_mode":
            return self.has_class("fold-map") or (
                bool(self.editor) and parameters[0] != self.has_class("text-mode")
            )
        return (
            action != "toggle_fold_map" or self.has_class("fold-map") or self.plan_panel.has_class("has-map")
        )

    def action_toggle_fold_map(self) -> None:
        self.toggle_class("fold-map")
        self.set_focus(self.plan_panel if self.has_class("fold-map") else self.form.field_table)
        self.refresh_bindings()

    def action_set_text_mode(self, enabled: bool) -> None:
        self.remove_class("fold-map")
        if not enabled and self.editor:
            self.apply_edit(self._copy_text_area)
        self.set_class(enabled, "text-mode")
        self.text_area.can_focus = enabled
        self.set_focus(self.text_area if enabled else self.form.field_table)

    def action_move_to_next_model(self) -> None:
        key = self.form.highlighted_field.key if self.form.highlighted_field else ()
        self._move_to_model(int(key[1]) + 1 if key[:1] == ("model",) else 0)

    def _move_to_model(self, model_index: int) -> None:
        """Move to the heading of the model with `model_index`, modulo the number of models."""
        keys = [field.key for field in self.form.visible_fields if field.key[:1] == ("model",)]
        if keys:
            model_count = int(keys[-1][1]) + 1
            model_key = ("model", model_index % model_count)
            last_key = [key for key in keys if key[:2] == model_key][-1]
            self.form.move_to_key(last_key)  # Scrolls the model's fields into view.
            self.form.move_to_key(model_key)

    def action_add_model(self) -> None:
        def list_family_options() -> list[tuple[str, str]]:
            return [(name, get_family(name).summary) for name in discover_families()]

        def prompt_family(options: list[tuple[str, str]]) -> None:
            self.open_dialog(SelectDialog("Add a model", options), append_model)

        def append_model(family_names: list[str]) -> None:
            self.apply_edit(lambda editor: editor.add_model(build_default_model_table(family_names[0])))
            self._move_to_model(-1)

        self.run_operation(list_family_options, prompt_family)

    def action_remove_model(self) -> None:
        if (field := self.form.highlighted_field) and field.key[:1] == ("model",):
            self.apply_edit(lambda editor: editor.remove(field.key[:2]))
            self.notify("Removed the model; press u to undo.")
        else:
            self.notify("Move the cursor to the model to remove.")

    def action_add_key(self) -> None:
        def set_key(table_key: ConfigKey, assignment: str) -> None:
            name, _, value_text = assignment.partition("=")
            if name.strip() and value_text.strip():
                key = (*table_key, name.strip())
                self.apply_edit(lambda editor: editor.set(key, parse_field_text(value_text, "value")))

        if field := self.form.highlighted_field:
            table_key = field.key if field.is_heading else field.key[:-1]
            dialog = InputDialog("Add a key", "For example: n_neighbors = 1, 5, 15")
            self.open_dialog(dialog, partial(set_key, table_key))

    def action_revert_file(self) -> None:
        def copy_state(source: RunFileEditor, target: RunFileEditor) -> None:
            target.text, target.base_stamp = source.text, source.base_stamp

        def restore_saved_text(saved: RunFileEditor) -> None:
            self.apply_edit(partial(copy_state, saved))

        if editor := self.editor:
            self.open_dialog(
                ConfirmDialog(
                    "Discard the edits?", f"This reverts to the saved version of {editor.path.name}."
                ),
                lambda _: self.run_operation(partial(RunFileEditor.open, editor.path), restore_saved_text),
            )

    def action_move_to_first_error(self) -> None:
        self.form.move_to_first_error()
