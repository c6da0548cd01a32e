"""Horizontal bars drawn with text."""

from rich.text import Text

from hpcval.tui.theme import ACCENT, MUTED

PROGRESS_BAR_WIDTH = 10


def render_bar(fraction: float, width: int) -> Text:
    filled_width = min(width, int(fraction * width + 1e-9))
    return Text.assemble(("■" * filled_width, ACCENT), ("·" * (width - filled_width), MUTED))


def render_progress_bar(done_count: int, total_count: int) -> Text:
    if not total_count:
        return Text()
    percent = done_count * 100 // total_count
    return Text.assemble(render_bar(done_count / total_count, PROGRESS_BAR_WIDTH), f" {percent:3}%")
