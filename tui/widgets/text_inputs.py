"""Text inputs whose cursor does not blink, so that an idle screen sends nothing to the terminal."""

from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.widgets import Input, TextArea


class LineInput(Input):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("enter", "submit", "accept")]

    def __init__(self, value: str = "", placeholder: str = "", id: str | None = None) -> None:
        super().__init__(value, placeholder, id=id, compact=True)
        self.cursor_blink = False


class TextEditor(TextArea):
    """A multi-line input. Tab moves the focus instead of indenting."""

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id=id, compact=True, highlight_cursor_line=False)
        self.cursor_blink = False

    def sync_text(self, text: str) -> None:
        """Load `text` if it differs from the content, without posting `TextArea.Changed`."""
        if text != self.text:
            with self.prevent(TextArea.Changed):
                self.load_text(text)
