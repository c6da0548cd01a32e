"""Styles and the Textual theme. The terminal's 16 ANSI colours suit any palette and take few bytes."""

from typing import Any

from rich.segment import Segment, Segments
from rich.style import Style
from textual.scrollbar import ScrollBarRender
from textual.theme import Theme

ACCENT, SUCCESS, WARNING, ERROR, MUTED = map(Style.parse, ("cyan", "green", "yellow", "red", "dim"))
"""Style objects, because Textual would interpret the strings as names of RGB colours."""

MIN_WIDE_LAYOUT_WIDTH = 140
"""The terminal width, in columns, from which panels are laid out side by side."""

THEME = Theme(
    name="hpcval",
    ansi=True,
    primary="ansi_cyan",
    warning="ansi_yellow",
    error="ansi_red",
    success="ansi_green",
    foreground="ansi_default",
    background="ansi_default",
    surface="ansi_default",
    panel="ansi_default",
    boost="ansi_default",
    variables={
        "ansi-background": "ansi_default",
        "ansi-foreground": "ansi_default",
        "border": "ansi_cyan",
        "border-blurred": "ansi_bright_black",
        "block-cursor-background": "ansi_default",
        "block-cursor-text-style": "reverse",
        "block-cursor-blurred-text-style": "reverse",
        "footer-key-foreground": "ansi_cyan",
        "input-selection-foreground": "ansi_black",
        "screen-selection-background": "ansi_cyan",
        "screen-selection-foreground": "ansi_black",
        "scrollbar": "ansi_bright_black",
        "scrollbar-background": "ansi_default",
        "scrollbar-background-hover": "ansi_default",
        "scrollbar-background-active": "ansi_default",
    },
)


class LineScrollBarRender(ScrollBarRender):
    """A scroll bar drawn as a line. Textual's default uses coloured blocks, which need colour and Unicode."""

    @classmethod
    def render_bar(cls, *arguments: Any, **options: Any) -> Segments:
        scroll_bar = super().render_bar(*arguments, **options)
        thumb_character = "┃" if options["vertical"] else "━"
        for index, (text, style, _) in enumerate(scroll_bar.segments):
            if style is not None:
                character = thumb_character if style.meta.get("@mouse.down") == "grab" else " "
                scroll_bar.segments[index] = Segment(character * len(text), Style(meta=style.meta) + MUTED)
        return scroll_bar
