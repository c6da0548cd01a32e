"""The page tabs at the top of the screen and the key hints at the bottom."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from rich.style import Style
from rich.text import Text
from textual.widgets import Static

from hpcval.tui.theme import ACCENT, MUTED


class PageTab(NamedTuple):
    function_key: str
    letter: str
    summary: str


PAGE_TABS = {
    "home": PageTab("f2", "H", "List the runs in this directory"),
    "data": PageTab("f3", "D", "Browse, preview and import datasets"),
    "configure": PageTab("f4", "C", "Edit the splits, models and hyperparameter grids"),
    "submit": PageTab("f5", "S", "Submit the run to Slurm, or run it on this host"),
    "jobs": PageTab("f6", "J", "Monitor, cancel and resume jobs"),
    "results": PageTab("f7", "R", "Score table, heat map and validation curves"),
    "decision": PageTab("f8", "E", "The selected model; test, predict and report"),
    "studies": PageTab("f9", "T", "Learning curve, bias and variance, and more"),
}
MIN_WIDTH_FOR_PADDING = 100
MIN_WIDTH_FOR_APP_NAME = 110
PINNED_HINT_COUNT = 2
"""The last key hints, help and quit, are kept when the line is too short for all hints."""


class ClickableBar(Static):
    """A line of clickable text that keeps its styles instead of taking Textual's link style."""

    def on_mount(self) -> None:
        self.auto_links = False


class PageTabBar(ClickableBar):
    def __init__(self, active_page: str) -> None:
        super().__init__()
        self.active_page = active_page

    def render(self) -> Text:
        line = Text(" ", no_wrap=True).join(self._render_tab(name, tab) for name, tab in PAGE_TABS.items())
        if self.size.width >= MIN_WIDTH_FOR_APP_NAME:
            return Text.assemble((" hpcval  ", "bold"), line)
        return line

    def _render_tab(self, name: str, tab: PageTab) -> Text:
        padding = " " if self.size.width >= MIN_WIDTH_FOR_PADDING else ""
        is_active = name == self.active_page
        key = tab.function_key.upper()
        text = Text.assemble(padding, (key, "" if is_active else MUTED), " ", name.title(), padding)
        letter_index = text.plain.lower().index(tab.letter.lower())
        text.stylize("underline", letter_index, letter_index + 1)
        if is_active:
            text.stylize(f"bold reverse {ACCENT}")
        else:
            text.stylize(Style(meta={"@click": f"app.show_page({name!r})"}))
        return text


class KeyHintBar(ClickableBar):
    """The active key bindings. Textual's Footer mounts a widget per key, which slows every focus change."""

    def on_mount(self) -> None:
        self.screen.bindings_updated_signal.subscribe(self, lambda _: self.refresh())

    def render(self) -> Text:
        bindings = [active.binding for active in self.screen.active_bindings.values() if active.binding.show]
        first_bindings = {binding.action: binding for binding in reversed(bindings)}
        hints = []
        for binding in reversed(first_bindings.values()):
            key = self.app.get_key_display(binding)
            hint = Text.assemble((key, f"bold {ACCENT}"), f" {binding.description}")
            hints.append(hint.on(click=f"app.simulate_key({binding.key!r})"))
        while (line := Text("  ").join(hints)).cell_len > self.size.width and len(hints) > PINNED_HINT_COUNT:
            del hints[-PINNED_HINT_COUNT - 1]
        return Text(" " if line.cell_len < self.size.width else "") + line


def render_view_tabs(
    names: Sequence[str], active_name: str, width: int, keys: Mapping[str, str] | None = None
) -> Text:
    """Render tabs whose key is their number, or that in `keys`. A click calls the action `show_view`."""
    tabs = [
        _render_view_tab(index, (keys or {}).get(name, str(index + 1)), name, name == active_name)
        for index, name in enumerate(names)
    ]
    line = Text(" ").join(tabs)
    return line if line.cell_len <= width else Text().join(tabs)


def _render_view_tab(view_index: int, key: str, name: str, is_active: bool) -> Text:
    if is_active:
        text = Text(f" {key} {name} ")
        text.stylize(f"bold reverse {ACCENT}")
    else:
        text = Text.assemble(" ", (key, f"bold {ACCENT}"), f" {name}")
        text.stylize(Style(meta={"@click": f"screen.show_view({view_index})"}))
    return text
