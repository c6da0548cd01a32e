"""Wrapping and printing of plain text."""

import sys
import textwrap

from hpcval.batch.output.escaping import escape_unencodable, escape_unprintable

LINE_WIDTH = 100


def wrap_paragraph(text: str, prefix: str = "") -> str:
    """Escape `text` and wrap it to `LINE_WIDTH`, with a hanging indent after `prefix`."""
    return textwrap.fill(
        escape_unprintable(text),
        LINE_WIDTH,
        initial_indent=prefix,
        subsequent_indent=" " * len(prefix),
        break_long_words=False,
        break_on_hyphens=False,
    )


def print_blocks(*blocks: str) -> None:
    """Print the non-empty `blocks`, separated by blank lines, escaping what stdout cannot encode."""
    print(escape_unencodable("\n\n".join(filter(None, blocks)), sys.stdout.encoding or "utf-8"))
