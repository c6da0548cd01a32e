"""The help dialog's content, generated from a page's description and key bindings."""

from typing import Any, NamedTuple

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text
from textual.binding import Binding
from textual.screen import Screen

from hpcval.tui.pages.base import Page
from hpcval.tui.theme import ACCENT
from hpcval.tui.widgets.navigation import PAGE_TABS

GLOBAL_KEYS = {
    "arrows": "Move; also j and k, PgUp and PgDn, Home and End",
    "tab": "Focus the next panel",
    "esc": "Close a dialog, or cancel an edit",
    ": or ^p": "Search for an action by name",
    "? or F1": "Show this help",
    "q or F10": "Quit. Jobs keep running, and edits are autosaved",
}


class PageAction(NamedTuple):
    key: str
    description: str
    action: str


def list_page_actions(screen: Screen[Any]) -> list[PageAction]:
    """Return the actions of `screen` that have a tooltip, each with the first key that is bound to it."""
    bindings = list(Binding.make_bindings(screen.BINDINGS))
    first_bindings = {binding.action: binding for binding in reversed(bindings)}
    return [
        PageAction(screen.app.get_key_display(binding), binding.tooltip, binding.action)
        for binding in reversed(first_bindings.values())
        if binding.tooltip
    ]


def render_help(page: Page) -> RenderableType:
    sections = {
        "On this page": {action.key: action.description for action in list_page_actions(page)},
        "Pages": {
            f"{tab.function_key.upper()} or {tab.letter}": f"{name.title()}: {tab.summary}"
            for name, tab in PAGE_TABS.items()
        },
        "On every page": GLOBAL_KEYS,
    }
    parts: list[RenderableType] = [Text(page.HELP)]
    for title, descriptions in sections.items():
        table = Table.grid(padding=(0, 1))
        table.add_column(style=f"bold {ACCENT}", width=9)
        for key, description in descriptions.items():
            table.add_row(Text(key), Text(description))
        parts += [Text(f"\n{title}", "bold"), table]
    return Group(*parts)
