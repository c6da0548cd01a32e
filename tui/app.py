"""The application class: global key bindings, navigation between pages, and the entry point."""

import gc
import sys
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, ClassVar

from textual.app import SystemCommand
from textual.binding import Binding, BindingType
from textual.filter import LineFilter
from textual.screen import ModalScreen, Screen
from textual.scrollbar import ScrollBar
from textual.widgets import Input

from hpcval.engine.errors import InputError
from hpcval.tui.help_text import list_page_actions, render_help
from hpcval.tui.pages.base import AUTOSAVE_GROUP_PREFIX, Page
from hpcval.tui.runtime.encoding import SanitizingFilter, has_unicode_locale
from hpcval.tui.runtime.threads import run_in_thread, use_single_malloc_arena
from hpcval.tui.runtime.typeahead import TypeaheadApp
from hpcval.tui.state.workspace import Workspace
from hpcval.tui.theme import MIN_WIDE_LAYOUT_WIDTH, THEME, LineScrollBarRender
from hpcval.tui.widgets.dialogs import MessageDialog
from hpcval.tui.widgets.navigation import PAGE_TABS


class HpcvalApp(TypeaheadApp):
    TITLE = "hpcval"
    CSS_PATH = "app.tcss"
    BINDINGS: ClassVar[list[BindingType]] = [
        *(
            Binding(tab.function_key, f"show_page({name!r})", show=False, priority=True)
            for name, tab in PAGE_TABS.items()
        ),
        *(Binding(tab.letter, f"show_page({name!r})", show=False) for name, tab in PAGE_TABS.items()),
        Binding("question_mark,f1", "show_help", "help"),
        Binding("colon", "command_palette", show=False),
        Binding("q", "quit", "quit"),
        Binding("f10,ctrl+c", "quit", show=False, priority=True),
    ]

    def __init__(self, directory: Path, has_unicode: bool = True) -> None:
        super().__init__(ansi_color=True)  # Otherwise NO_COLOR renders black on black.
        self.workspace = Workspace(directory)
        self.has_unicode = has_unicode
        self.pages: dict[str, Page] = {}
        self._sanitizing_filter = SanitizingFilter(has_unicode)
        self.HORIZONTAL_BREAKPOINTS = [(0, "narrow"), (MIN_WIDE_LAYOUT_WIDTH, "wide")]
        self.animation_level = "none"
        self.register_theme(THEME)
        self.theme = THEME.name
        ScrollBar.renderer = LineScrollBarRender

    @property
    def color_count(self) -> int:
        """A lower bound on the number of colours that the terminal supports."""
        if self.no_color:
            return 0
        return 16 if self.console.color_system == "standard" else 256

    async def on_mount(self) -> None:
        await self.action_show_page("home")

    async def action_show_page(self, name: str) -> None:
        if name in ("results", "decision", "studies") and await run_in_thread(self.workspace.has_benchmark):
            if name == "studies":
                self.notify("A study needs one run of the benchmark; press e to extract it.")
            name = "benchmark"
        if name in self.pages or await self._import_page(name):
            await self.switch_mode(name)
            self.pages[name].activate_page()

    async def _import_page(self, name: str) -> bool:
        """Import and register the page `name`. Return False if that failed and the error is displayed."""
        current_page = self.screen if self.pages and isinstance(self.screen, Page) else None
        if current_page:
            current_page.update_status_line(loading_page=name)
        class_path = f"hpcval.tui.pages.{name}:{name.title()}Page"
        try:
            page_class = await run_in_thread(partial(resolve_name, class_path))
        except (ImportError, OSError) as error:
            if not current_page:
                raise
            current_page.update_status_line()
            current_page.show_error(
                f"{name.title()} cannot be loaded: {error}. If hpcval was updated, restart it."
            )
            return False
        page = self.pages.setdefault(name, page_class())
        self.add_mode(name, lambda: page)
        return True

    async def open_run(self, run_file: Path, page_name: str) -> None:
        self.workspace.run_file = run_file
        await self.action_show_page(page_name)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "show_page" or not isinstance(self.screen, ModalScreen)

    def action_show_help(self) -> None:
        if isinstance(self.screen, Page):
            self.push_screen(MessageDialog(f"Help: {self.screen.NAME.title()}", render_help(self.screen)))

    async def action_quit(self) -> None:
        """Wait for pending autosaves, then exit."""
        for worker in list(self.workers):
            if worker.group.startswith(AUTOSAVE_GROUP_PREFIX):
                await worker.wait()
        self.exit()

    def action_command_palette(self) -> None:
        super().action_command_palette()
        self.call_after_refresh(self._disable_cursor_blink)

    def _disable_cursor_blink(self) -> None:
        for text_input in self.screen.query(Input):
            text_input.cursor_blink = False

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        for key, description, action in list_page_actions(screen):
            yield SystemCommand(description, f"Key: {key}", partial(screen.run_action, action))
        for name, tab in PAGE_TABS.items():
            yield SystemCommand(f"Go to {name.title()}", tab.summary, partial(self.action_show_page, name))
        yield SystemCommand("Help", "List the keys of this page", self.action_show_help)
        yield SystemCommand("Quit", "Jobs keep running, and edits are autosaved", self.action_quit)

    def get_line_filters(self) -> Sequence[LineFilter]:
        return [*super().get_line_filters(), self._sanitizing_filter]

    def get_key_display(self, binding: Binding) -> str:
        return "enter" if binding.key == "enter" else super().get_key_display(binding)

    def notify(self, message: str, **options: Any) -> None:
        options["markup"] = False
        super().notify(message, **options)


def open_tui() -> None:
    """Run the TUI on the working directory, and exit with its return code."""
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise InputError("the TUI needs a terminal; use `ssh -t`, or see `hpcval --help` for the commands")
    # With many candidates in memory, a full garbage collection takes 0.1 s, and at the default switch
    # interval a thread that loads them would hold the GIL for 5 ms each time a key handler needs it.
    gc.set_threshold(5_000, 10, 100)
    sys.setswitchinterval(0.001)
    use_single_malloc_arena()
    app = HpcvalApp(Path.cwd(), has_unicode_locale())
    app.run()
    sys.exit(app.return_code)
