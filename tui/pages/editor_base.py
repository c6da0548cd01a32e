"""The base class of pages that edit the run file, with autosave, undo and validation during typing."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from hpcval.batch.benchmark.workload import parse_run_file
from hpcval.batch.config.benchmark_file import BenchmarkFile
from hpcval.batch.config.editor import ConcurrentEditError, RunFileEditor
from hpcval.batch.config.errors import ConfigError, ConfigIssue, ConfigKey
from hpcval.batch.config.run_file import Run
from hpcval.batch.store.layout import RECORD_SUFFIX
from hpcval.engine.errors import InputError
from hpcval.tui.forms.fields import FormField
from hpcval.tui.forms.form import Form
from hpcval.tui.pages.base import AUTOSAVE_GROUP_PREFIX, NO_RUN_FILE_MESSAGE, NO_RUN_MESSAGE, Page
from hpcval.tui.runtime.error_text import format_exception_message, strip_directory
from hpcval.tui.state.plan_preview import PlanPreview
from hpcval.tui.widgets.dialogs import ConfirmDialog

PLAN_DEBOUNCE_SECONDS = 0.15
TIMING_DEBOUNCE_SECONDS = 1.5
TIMING_GROUP = "timing"


class EditorPage(Page):
    def __init__(self) -> None:
        super().__init__()
        self.form = Form()
        self.editor: RunFileEditor | None = None
        self.issues: Sequence[ConfigIssue] = ()
        self._undo_stack: list[str] = []
        """The text after each final edit. A non-final edit is applied to the last text."""
        self._stashed_values: dict[ConfigKey, Any] = {}
        """The values of keys that were removed because another edit made them inactive."""

    def build_fields(self, content: dict[str, Any]) -> list[FormField]:
        """Return the form's fields for the parsed run file `content`."""
        raise NotImplementedError

    def handle_text_change(self, editor: RunFileEditor) -> None:
        """Update the page after the text has been loaded, edited or saved."""
        raise NotImplementedError

    def handle_validation(self, issues: list[ConfigIssue]) -> None:
        """Display the outcome of one stage of `validate_text`. `issues` is empty if the stage passed."""
        raise NotImplementedError

    def show_plan_preview(self, plan_preview: PlanPreview) -> None:
        raise NotImplementedError

    @property
    def unavailable_message(self) -> str:
        """The reason that there is no run file to edit, or an empty string."""
        if self.run_file is None:
            return NO_RUN_MESSAGE
        return NO_RUN_FILE_MESSAGE if self.run_file.suffix == RECORD_SUFFIX else ""

    def reset_content(self) -> None:
        self.editor, self.issues = None, ()
        self._undo_stack, self._stashed_values = [], {}
        self.form.expanded_keys.clear()
        self.form.show_fields([])

    def load_content(self) -> None:
        self.refresh_bindings()
        if (path := self.run_file) is None or self.unavailable_message:
            return
        if (editor := self.workspace.editors.get(path)) and editor.has_unsaved_changes:
            self._attach_editor(editor)
        else:
            self.fetch_latest("open", partial(RunFileEditor.resume, path), self._attach_editor)

    def _attach_editor(self, editor: RunFileEditor) -> None:
        if self.editor and self.editor.has_unsaved_changes:
            editor = self.editor
        self.editor = self.workspace.editors[editor.path] = editor
        if self._undo_stack[-1:] != [editor.text]:
            self._undo_stack, self._stashed_values = [editor.text], {}
        self.refresh_bindings()
        self.update_form(self.issues)
        self.handle_text_change(editor)

    def _list_current_fields(self) -> list[FormField]:
        """Return the form's fields, or none if the text is not valid TOML."""
        with suppress(ConfigError):
            return self.build_fields(self.editor.content) if self.editor else []
        return []

    def update_form(self, issues: Sequence[ConfigIssue]) -> None:
        self.issues = issues
        self.form.show_fields(self._list_current_fields(), issues)

    def apply_edit(self, edit: Callable[[RunFileEditor], object], is_final: bool = True) -> None:
        """Apply `edit` to the text of the last final edit, then autosave and redisplay it."""
        if (editor := self.editor) is None:
            return
        displayed_text, editor.text = editor.text, self._undo_stack[-1]
        try:
            edit(editor)
        except TypeError, ValueError, AttributeError, LookupError:
            editor.text = displayed_text
            self.notify(
                "The form cannot edit this part of the run file; edit it as text.", severity="warning"
            )
        if is_final and editor.text != self._undo_stack[-1]:
            self._undo_stack.append(editor.text)
        self.schedule_autosave(editor.path, editor.save_draft)
        self.update_form(self.issues)
        self.handle_text_change(editor)

    def _restore_last_text(self) -> None:
        self.apply_edit(lambda editor: None)

    def schedule_autosave(self, path: Path, write_draft: Callable[[], None]) -> None:
        group = f"{AUTOSAVE_GROUP_PREFIX} {path}"
        self.fetch_latest(group, write_draft, lambda _: None, partial(self.notify, severity="error"))

    def on_form_edited(self, event: Form.Edited) -> None:
        def update_key(editor: RunFileEditor) -> None:
            was_inactive = {field.key: field.is_inactive for field in self._list_current_fields()}
            if event.value is not None:
                editor.set(event.key, event.value)
            else:
                editor.remove(event.key)
                if len(event.key) == 2 and editor.content.get(str(event.key[0])) == {}:
                    editor.remove(event.key[:1])
            if event.is_final:
                self._stash_inactive_values(editor, was_inactive)

        self.apply_edit(update_key, event.is_final)

    def _stash_inactive_values(self, editor: RunFileEditor, was_inactive: dict[ConfigKey, bool]) -> None:
        """Remove the keys that an edit has made inactive, and restore those that it has reactivated."""
        for field in self._list_current_fields():
            key, is_set = field.key, field.value is not None
            if field.is_inactive and is_set and was_inactive.get(key) is False:
                self._stashed_values[key] = field.value
                editor.remove(key)
            elif (
                not field.is_inactive and not is_set and was_inactive.get(key) and key in self._stashed_values
            ):
                editor.set(key, self._stashed_values.pop(key))

    def on_form_edit_cancelled(self) -> None:
        self._restore_last_text()

    def action_undo_edit(self) -> None:
        if len(self._undo_stack) > 1:
            self._undo_stack.pop()
        self._restore_last_text()

    def action_save_file(self, next_page: str = "") -> None:
        self.save_file(lambda: self.host.action_show_page(next_page) if next_page else self.notify("Saved."))

    def save_file(self, on_saved: Callable[[], object], overwrite: bool = False) -> None:
        """Save the run file. Unless `overwrite`, ask for confirmation if it has changed on disk."""
        if (editor := self.editor) is None:
            return

        def try_save() -> bool:
            try:
                if editor.has_unsaved_changes:
                    editor.save(overwrite)
            except ConcurrentEditError:
                return False
            return True

        def handle_result(is_saved: bool) -> object:
            self.handle_text_change(editor)
            if is_saved:
                return on_saved()
            message = f"{editor.path.name} has changed on disk since you began to edit it."
            self.open_dialog(
                ConfirmDialog("Overwrite it?", message), lambda _: self.save_file(on_saved, overwrite=True)
            )
            return None

        self.run_operation(try_save, handle_result)

    def validate_text(self, editor: RunFileEditor) -> None:
        """Check the text in stages of rising cost: parse it, plan it with the data, and time sample fits.

        Each stage starts only if the previous stage passed and the text has not changed since.
        """
        text = editor.text

        def start_stage[T](
            group: str, function: Callable[[], T], on_success: Callable[[T], None], debounce_seconds: float
        ) -> None:
            def collect_issues() -> T | list[ConfigIssue]:
                try:
                    return function() if text == editor.text else []
                except ConfigError as error:
                    return error.issues
                except (InputError, OSError) as error:
                    key = ("data",) if group == "plan" else ()
                    return [ConfigIssue(key, format_exception_message(error, self.directory))]

            def handle_outcome(outcome: T | list[ConfigIssue]) -> None:
                if text != editor.text:
                    return
                if isinstance(outcome, list):
                    self.handle_validation(
                        [
                            ConfigIssue(key, strip_directory(message, self.directory))
                            for key, message in outcome
                        ]
                    )
                else:
                    self.handle_validation([])
                    on_success(outcome)

            def handle_error(message: str) -> None:
                handle_outcome([ConfigIssue((), message)])

            self.fetch_latest(group, collect_issues, handle_outcome, handle_error, debounce_seconds)

        def start_planning(run: Run | BenchmarkFile) -> None:
            start_stage("plan", partial(PlanPreview.from_run, run), start_timing, PLAN_DEBOUNCE_SECONDS)

        def start_timing(plan_preview: PlanPreview) -> None:
            self.show_plan_preview(plan_preview)
            if plan_preview.needs_timing:
                measure_estimate = partial(plan_preview.measure_estimate, editor)
                start_stage(TIMING_GROUP, measure_estimate, self.show_plan_preview, TIMING_DEBOUNCE_SECONDS)

        start_stage("parse", partial(parse_run_file, text, editor.path), start_planning, 0)
