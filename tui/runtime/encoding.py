"""Detect Unicode support, and replace the characters that the terminal cannot display safely."""

import locale
import os
import sys
import unicodedata
from functools import cache

from rich.cells import cell_len
from rich.segment import Segment
from textual.color import Color
from textual.filter import LineFilter

ASCII_REPLACEMENTS = {
    "-": "─━╌–—",  # noqa: RUF001
    "=": "═",
    "|": "│┃║▏▕▎▊",
    "#": "█▓■",
    ":": "▒",
    ".": "░·",
    ">": "▸→",
    "v": "▾↓",
    "^": "▴↑",
    "<": "←",
    "~": "…",
    "x": "×",  # noqa: RUF001
    "*": "•●★",
}
"""Each ASCII character, with the characters that it replaces."""


def has_unicode_locale() -> bool:
    """Return whether the locale is UTF-8. The C locale is not, though Python coerces it through LC_CTYPE."""
    is_coerced = sys.flags.utf8_mode and os.environ.get("LC_CTYPE") in ("C.UTF-8", "C.utf8", "UTF-8")
    return locale.getencoding().lower().replace("-", "") == "utf8" and not is_coerced


class SanitizingFilter(LineFilter):
    """The last output filter: it replaces control characters, and non-ASCII ones unless `has_unicode`."""

    def __init__(self, has_unicode: bool) -> None:
        super().__init__()
        self.has_unicode = has_unicode

    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        return [
            segment
            if segment.text.isprintable() and (self.has_unicode or segment.text.isascii())
            else segment._replace(text=self._sanitize_text(segment.text))
            for segment in segments
        ]

    def _sanitize_text(self, text: str) -> str:
        return "".join(_sanitize_character(character, self.has_unicode) for character in text)


@cache
def _sanitize_character(character: str, has_unicode: bool) -> str:
    """Return `character` if it can be displayed, or else a replacement of the same cell width."""
    if character.isprintable() and (has_unicode or character.isascii()):
        return character
    for replacement, originals in ASCII_REPLACEMENTS.items():
        if character in originals:
            return replacement
    if "\u2500" <= character <= "\u257f":  # Box drawing
        return "+"
    if "\u2580" <= character <= "\u259f":  # Block elements
        return "#"
    unaccented = unicodedata.normalize("NFKD", character)[0]
    return (unaccented if unaccented.isascii() and unaccented.isprintable() else "?") * cell_len(character)
