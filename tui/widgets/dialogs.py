"""Modal dialogs. Escape dismisses each of them with the result None."""

from collections.abc import Collection, Iterable, Sequence
from typing import ClassVar

from rich.console import RenderableType
from rich.segment import Segment
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.color import Color
from textual.containers import Vertical, VerticalScroll
from textual.renderables.background_screen import BackgroundScreen
from textual.screen import ModalScreen
from textual.widgets import Input, Static

from hpcval.tui.theme import ACCENT, MUTED
from hpcval.tui.widgets.text_inputs import LineInput
from hpcval.tui.widgets.virtual_table import TableColumn, VirtualTable


class DimmedBackground(BackgroundScreen):
    """Dim the page behind a dialog with the `dim` style. Textual blends colours, which ANSI ones cannot."""

    @classmethod
    def process_segments(cls, segments: Iterable[Segment], color: Color) -> Iterable[Segment]:
        for segment in segments:
            yield segment._replace(style=(segment.style or MUTED).clear_meta_and_links() + MUTED)


class Dialog[T](ModalScreen[T | None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss(None)", priority=True)]
    KEY_HINTS: ClassVar[dict[str, str]]

    def __init__(self, title: str, message: RenderableType = "") -> None:
        super().__init__()
        self.heading = title
        self.message = Text(message) if isinstance(message, str) else message

    def render(self) -> RenderableType:
        background = super().render()
        if isinstance(background, BackgroundScreen):
            return DimmedBackground(background.screen, background.color)
        return background

    def compose(self) -> ComposeResult:
        with Vertical(id="dialog") as container:
            container.border_title = Text(self.heading)
            container.border_subtitle = Text("  ").join(
                Text.assemble((key, f"bold {ACCENT}"), f" {description}")
                for key, description in self.KEY_HINTS.items()
            )
            yield from self.compose_body()

    def compose_body(self) -> ComposeResult:
        with VerticalScroll():
            yield Static(self.message)


class MessageDialog(Dialog[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("enter,q,question_mark,f1", "dismiss(None)")]
    KEY_HINTS: ClassVar[dict[str, str]] = {"↑↓": "scroll", "esc": "close"}


class ConfirmDialog(Dialog[bool]):
    """Only `y` confirms, so that a repeated Enter cannot confirm by accident."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("y", "dismiss(True)"), Binding("n", "dismiss(None)")]
    KEY_HINTS: ClassVar[dict[str, str]] = {"y": "yes", "n": "no"}


class InputDialog(Dialog[str]):
    KEY_HINTS: ClassVar[dict[str, str]] = {"enter": "accept", "esc": "cancel"}

    def __init__(self, title: str, message: str, initial_value: str = "") -> None:
        super().__init__(title, message)
        self.initial_value = initial_value

    def compose_body(self) -> ComposeResult:
        yield Static(self.message)
        yield LineInput(self.initial_value)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self.dismiss(event.value.strip())


class SelectDialog(Dialog[list[str]]):
    """Select from `options`, which are `(value, description)` pairs. The result is a list of one value."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("enter", "accept_selection")]
    KEY_HINTS: ClassVar[dict[str, str]] = {"enter": "select", "esc": "cancel"}

    def __init__(
        self,
        title: str,
        options: Sequence[tuple[str, str]],
        initial_values: Collection[str] = (),
        message: str = "",
    ) -> None:
        super().__init__(title, message)
        self.options, self.initial_values = options, initial_values
        self.checked_values: set[str] = set()
        self.option_table = VirtualTable(placeholder="No options are available.")
        self.option_table.cursor = next(
            (index for index, (value, _) in enumerate(options) if value in initial_values), 0
        )

    def compose_body(self) -> ComposeResult:
        if self.message:
            yield Static(self.message)
        self.show_options()
        yield self.option_table

    def format_label(self, value: str) -> str:
        return value

    def show_options(self) -> None:
        rows = [(self.format_label(value), Text(description, MUTED)) for value, description in self.options]
        self.option_table.set_rows(
            [TableColumn(min_width=20, holds_names=True), TableColumn(min_width=1, width=200)], rows
        )

    def action_accept_selection(self) -> None:
        if (index := self.option_table.row_index) is not None:
            checked_values = [value for value, _ in self.options if value in self.checked_values]
            self.dismiss(checked_values or [self.options[index][0]])

    def on_virtual_table_row_activated(self) -> None:
        self.action_accept_selection()


class MultiSelectDialog(SelectDialog):
    """The result is the checked values, or the value under the cursor if none is checked."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("space", "toggle_option")]
    KEY_HINTS: ClassVar[dict[str, str]] = {"space": "toggle", **SelectDialog.KEY_HINTS}

    def compose_body(self) -> ComposeResult:
        self.checked_values = set(self.initial_values if len(self.initial_values) > 1 else ())
        yield from super().compose_body()

    def format_label(self, value: str) -> str:
        return f"[{'x' if value in self.checked_values else ' '}] {value}"

    def action_toggle_option(self) -> None:
        if (index := self.option_table.row_index) is not None:
            self.checked_values ^= {self.options[index][0]}
            self.show_options()
