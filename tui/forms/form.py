"""The form widget: a table of fields that are edited inline, each with its validation error beside it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.message import Message
from textual.widgets import Input, Static

from hpcval.batch.config.errors import ConfigIssue, ConfigKey
from hpcval.tui.forms.fields import FormField, filter_visible_fields
from hpcval.tui.forms.value_syntax import format_field_text, parse_field_text
from hpcval.tui.theme import ACCENT, ERROR, MUTED
from hpcval.tui.widgets.dialogs import MultiSelectDialog, SelectDialog
from hpcval.tui.widgets.text_inputs import LineInput
from hpcval.tui.widgets.virtual_table import COLUMN_SPACING, TableColumn, TableRow, VirtualTable

LABEL_WIDTH = 18
MIN_VALUE_WIDTH = 22
MIN_DESCRIPTION_WIDTH = 50
GRID_HINT = "A value, a list (1, 10, 100) or a range (log2 -5 15 2: first, last, step).\n"


class Form(Vertical):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "edit_field", "edit"),
        Binding("right,space", "cycle_choice(1)", show=False, priority=True),
        Binding("left", "cycle_choice(-1)", show=False, priority=True),
        Binding("delete,backspace", "reset_field", show=False),
        Binding("down,tab", "commit_and_move(1)", show=False),
        Binding("up,shift+tab", "commit_and_move(-1)", show=False),
        Binding("escape", "cancel_edit", "cancel"),
    ]

    @dataclass
    class Edited(Message):
        """A field has a new value. During typing, each message supersedes the last until one `is_final`."""

        key: ConfigKey
        value: Any
        """None removes the key."""
        is_final: bool = True

    class EditCancelled(Message):
        """The preceding non-final `Edited` messages are void."""

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id=id)
        self.field_table = VirtualTable()
        self.line_input = LineInput()
        self.line_input.display = False
        self.hint_label = Static(classes="hint")
        self.visible_fields: Sequence[FormField] = ()
        self.expanded_keys: set[ConfigKey] = set()
        self._all_fields: Sequence[FormField] = ()
        self._issues: Sequence[ConfigIssue] = ()
        self._error_messages: dict[ConfigKey, str] = {}
        self._edited_field: FormField | None = None

    def compose(self) -> ComposeResult:
        yield from (self.field_table, self.hint_label, self.line_input)

    @property
    def highlighted_field(self) -> FormField | None:
        index = self.field_table.row_index
        return None if index is None else self.visible_fields[index]

    def show_fields(self, fields: Sequence[FormField], issues: Sequence[ConfigIssue] = ()) -> None:
        """Display `fields` with their `issues`, keeping the cursor on the same key."""
        current_field = self._edited_field or self.highlighted_field
        self._all_fields, self._issues = fields, issues
        visible_fields = filter_visible_fields(fields, self.expanded_keys)
        if not self._edited_field or self._edited_field.key in [field.key for field in visible_fields]:
            self.visible_fields = visible_fields
        self._error_messages = {self._locate_issue(issue): issue.message for issue in reversed(issues)}
        value_width = self._compute_value_width()
        with_description = self.size.width - LABEL_WIDTH - value_width >= MIN_DESCRIPTION_WIDTH
        self.field_table.set_rows(
            [
                TableColumn(width=LABEL_WIDTH),
                TableColumn(width=value_width),
                TableColumn(min_width=1, width=300),
            ],
            [self._format_row(field, with_description) for field in self.visible_fields],
        )
        first_key = next((field.key for field in visible_fields if not field.is_heading), ())
        self.move_to_key(current_field.key if current_field else first_key)

    def move_to_key(self, key: ConfigKey) -> None:
        keys = [field.key for field in self.visible_fields]
        if key in keys and keys.index(key) != self.field_table.cursor:
            self.field_table.move_cursor(keys.index(key))
        self._update_hint()

    def move_to_first_error(self) -> None:
        for field in self.visible_fields:
            if field.key in self._error_messages:
                self.move_to_key(field.key)
                return

    def _compute_value_width(self) -> int:
        if self._edited_field:
            return self.field_table.column_widths[1]
        lengths = (len(format_field_text(field.value, field.input_kind)) for field in self.visible_fields)
        return max(MIN_VALUE_WIDTH, min(max(lengths, default=0), self.size.width // 2))

    def _locate_issue(self, issue: ConfigIssue) -> ConfigKey:
        """Return the key of the field that `issue` concerns, or else that of its table's heading."""
        visible_keys = {field.key for field in self.visible_fields}
        issue_key = (*issue.key, issue.message.split(" = ")[0])
        prefixes = (issue_key[:length] for length in range(len(issue_key), 0, -1))
        return next((prefix for prefix in prefixes if prefix in visible_keys), ())

    def _format_error(self, field: FormField) -> Text | None:
        message = self._error_messages.get(field.key)
        return None if message is None else Text(f"! {message}", ERROR)

    def _format_row(self, field: FormField, with_description: bool) -> TableRow:
        error = self._format_error(field)
        if field.is_heading:
            labels = field.collapsed_labels
            summary = Text(f"{len(labels)} more: {', '.join(labels)}" if labels else "", MUTED)
            title = f"{field.label:{LABEL_WIDTH}}", f"bold {ACCENT}"
            return [Text.assemble(title, " " * COLUMN_SPACING, error or summary)]
        if field.value is not None:
            value = Text(format_field_text(field.value, field.input_kind), "bold")
        elif field.default is not None:
            value = Text(f"({format_field_text(field.default, field.input_kind)})", MUTED)
        else:
            value = Text("-", MUTED)
        return [
            f"  {field.label}",
            value,
            error or Text(field.description if with_description else "", MUTED),
        ]

    def _update_hint(self) -> None:
        """Describe the field under the cursor, and position the input over its value."""
        if (field := self.highlighted_field) is None:
            return
        if field.collapsed_labels:
            prefix = "Enter shows more. "
        else:
            prefix = GRID_HINT if self._edited_field and field.is_searchable else ""
        self.hint_label.update(self._format_error(field) or Text(prefix + field.description, MUTED))
        top = self.field_table.cursor - self.field_table.scroll_offset.y
        self.line_input.styles.offset = (LABEL_WIDTH + 2 * COLUMN_SPACING, top)

    def on_resize(self) -> None:
        self.show_fields(self._all_fields, self._issues)

    def on_virtual_table_cursor_moved(self) -> None:
        self._update_hint()

    def on_virtual_table_row_activated(self) -> None:
        self.action_edit_field()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return (action in ("cancel_edit", "commit_and_move")) == bool(self._edited_field)

    def action_edit_field(self) -> None:
        if (field := self.highlighted_field) is None:
            return
        if field.is_heading:
            self.expanded_keys ^= {field.key}
            self.show_fields(self._all_fields, self._issues)
        elif field.choices:
            self._open_choice_dialog(field)
        else:
            value = field.suggested_grid if field.value is None else field.value
            self._open_input(field, format_field_text(value, field.input_kind))

    def action_cycle_choice(self, step: int) -> None:
        if (field := self.highlighted_field) and field.choices:
            value = field.default if field.value is None else field.value
            index = field.choices.index(value) + step if value in field.choices else 0
            self.post_message(self.Edited(field.key, field.choices[index % len(field.choices)]))

    def action_reset_field(self) -> None:
        if (field := self.highlighted_field) and field.value is not None:
            self.post_message(self.Edited(field.key, None))

    def action_commit_and_move(self, step: int) -> None:
        self._commit_input()
        self.field_table.action_move_rows(step)

    def action_cancel_edit(self) -> None:
        self._close_input()
        self.post_message(self.EditCancelled())

    def _open_choice_dialog(self, field: FormField) -> None:
        choices = {format_field_text(choice, "value").strip('"'): choice for choice in field.choices}
        value = field.default if field.value is None else field.value
        current_values = value if isinstance(value, list) else [value]
        current_labels = [label for label, choice in choices.items() if choice in current_values]

        def apply_selection(labels: list[str] | None) -> None:
            if labels:
                values = [choices[label] for label in labels]
                self.post_message(self.Edited(field.key, values if len(values) > 1 else values[0]))

        dialog_class = MultiSelectDialog if field.is_searchable else SelectDialog
        options = [(label, "") for label in choices]
        dialog = dialog_class(field.label, options, current_labels, field.description)
        self.app.push_screen(dialog, apply_selection)

    def _open_input(self, field: FormField, text: str) -> None:
        self._edited_field = field
        self.line_input.display = True
        self.line_input.styles.width = self.field_table.column_widths[1]
        self.line_input.select_on_focus = False
        with self.line_input.prevent(Input.Changed):
            self.line_input.value = text
        self.line_input.select_all()
        self.screen.set_focus(self.line_input)
        self._update_hint()

    def _close_input(self) -> None:
        self._edited_field = None
        self.screen.set_focus(self.field_table)
        self.line_input.display = False
        self._update_hint()

    def _commit_input(self) -> None:
        if field := self._edited_field:
            self._close_input()
            value = parse_field_text(self.line_input.value, field.input_kind)
            self.post_message(self.Edited(field.key, value))

    def on_key(self, event: events.Key) -> None:
        """Start editing on a digit. Letters are left to the key bindings."""
        if self._edited_field or not event.key.isdigit():
            return
        if (field := self.highlighted_field) and not field.is_heading:
            event.stop()
            self._open_input(field, "")
            self.line_input.insert_text_at_cursor(event.key)

    def on_input_changed(self, event: Input.Changed) -> None:
        if field := self._edited_field:
            value = parse_field_text(event.value, field.input_kind)
            self.post_message(self.Edited(field.key, value, is_final=False))

    def on_input_submitted(self) -> None:
        self._commit_input()

    def on_input_blurred(self) -> None:
        self._commit_input()
