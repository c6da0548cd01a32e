"""The base class of pages: the common layout, polling, background work and dialogs."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import ClassVar, Protocol, cast

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.screen import Screen
from textual.widgets import Static

from hpcval.batch.common.paths import resolve_path
from hpcval.batch.jobs.slurm.client import has_slurm
from hpcval.tui.runtime.commands import format_command_line, run_hpcval
from hpcval.tui.runtime.error_text import format_exception_message, strip_directory
from hpcval.tui.runtime.threads import run_in_thread
from hpcval.tui.state.workspace import Workspace
from hpcval.tui.theme import MUTED
from hpcval.tui.widgets.dialogs import ConfirmDialog, Dialog, InputDialog, MessageDialog, SelectDialog
from hpcval.tui.widgets.navigation import KeyHintBar, PageTabBar

POLL_INTERVAL_SECONDS = 2.0
POLL_BACKOFF_FACTOR = 2
"""The number of intervals to skip for each interval that a poll overruns, as it may on a large run."""
POLL_GROUP = "poll"
AUTOSAVE_GROUP_PREFIX = "autosave"
"""The app waits for workers in these groups before it exits."""
BACKEND_OPTIONS = [("here", "immediately, on this host"), ("job", "through Slurm, with the run's request")]
NO_RUN_MESSAGE = "No run is selected. Select one on Home (F2), or create one from a data file (F3)."
NO_RUN_FILE_MESSAGE = "This run's file is not in the directory. On Home (F2), press c to write a copy of it."


class PageHost(Protocol):
    """What a page needs from the application."""

    workspace: Workspace
    has_unicode: bool

    @property
    def color_count(self) -> int: ...

    async def action_show_page(self, name: str) -> None: ...

    async def open_run(self, run_file: Path, page_name: str) -> None: ...


class Page(Screen[None]):
    NAME: ClassVar[str]
    HELP: ClassVar[str]

    def __init__(self) -> None:
        super().__init__(classes=self.NAME)
        self._queued_fetches: dict[str, Callable[[], Awaitable[None]] | None] = {}
        """For each group that has a worker, the fetch to run next, if any."""
        self._was_activated = False
        self._displayed_run_file: Path | None = None
        self._status_line = Static(id="status-line")
        self._equivalent_command = ""
        self._running_commands: list[str] = []
        self._polls_to_skip = 0

    @property
    def host(self) -> PageHost:
        return cast(PageHost, self.app)

    @property
    def workspace(self) -> Workspace:
        return self.host.workspace

    @property
    def directory(self) -> Path:
        return self.workspace.directory

    @property
    def run_file(self) -> Path | None:
        return self.workspace.run_file

    @property
    def run_argument(self) -> str:
        """The run file as a command-line argument, relative to `directory`."""
        name = str(self.run_file.relative_to(self.directory)) if self.run_file else "run.toml"
        return f"./{name}" if name.startswith("-") else name

    @property
    def is_wide(self) -> bool:
        return self.has_class("wide")

    def compose(self) -> ComposeResult:
        yield PageTabBar(self.NAME)
        with Vertical(id="body"):
            yield from self.compose_body()
        yield self._status_line
        yield KeyHintBar()

    def compose_body(self) -> ComposeResult:
        raise NotImplementedError

    def reset_content(self) -> None:
        """Discard the state of the previous run. Called before `load_content` if the run has changed."""

    def load_content(self) -> None:
        """Load what the page displays. Called each time the user switches to the page."""
        self.poll_changes()

    def poll_changes(self) -> None:
        """Check for changes. Called periodically while the page is active; must not redraw if none."""

    def activate_page(self) -> None:
        if not self._was_activated or self._displayed_run_file != self.run_file:
            self._was_activated, self._displayed_run_file = True, self.run_file
            self.reset_content()
        self.update_status_line()
        self.load_content()

    def on_mount(self) -> None:
        self.set_interval(POLL_INTERVAL_SECONDS, self._poll_with_backoff)

    def _poll_with_backoff(self) -> None:
        if self.is_fetching(POLL_GROUP):
            self._polls_to_skip += POLL_BACKOFF_FACTOR
        elif self._polls_to_skip:
            self._polls_to_skip -= 1
        elif self.is_active:
            self.poll_changes()

    def set_equivalent_command(self, *arguments: str | Path) -> None:
        """Display `hpcval ARGUMENTS` in the status line as the command that does what the page does."""
        if (command_line := format_command_line(*arguments)) != self._equivalent_command:
            self._equivalent_command = command_line
            self.update_status_line()

    def update_status_line(self, loading_page: str = "") -> None:
        """`loading_page` names a page that is being imported, which takes seconds on some file systems."""
        if loading_page:
            line = Text(f" Opening {loading_page.title()}…", "bold")
        elif self._running_commands:
            line = Text.assemble((" Running… ", "bold"), "$ ", self._running_commands[-1])
        else:
            line = Text(f" $ {self._equivalent_command}", MUTED)
        self._status_line.update(line)

    def is_fetching(self, group: str) -> bool:
        return group in self._queued_fetches

    def fetch_latest[T](
        self,
        group: str,
        function: Callable[[], T],
        on_success: Callable[[T], object],
        on_error: Callable[[str], object] | None = None,
        debounce_seconds: float = 0,
    ) -> None:
        """Call `function` in a thread after `debounce_seconds`, and pass its result to `on_success`.

        Fetches in one `group` never overlap. The outcome is discarded if a later fetch has been requested
        in the group or the page has switched to another run. `on_error` receives the message of an
        exception; the default is an error dialog.
        """
        run_file = self._displayed_run_file

        def is_current() -> bool:
            return self._queued_fetches[group] is None and run_file == self._displayed_run_file

        async def run_fetch() -> None:
            await asyncio.sleep(debounce_seconds)
            try:
                if self._queued_fetches[group] is None:
                    result = await run_in_thread(function)
                    if is_current():
                        on_success(result)
            except Exception as error:
                if is_current():
                    (on_error or self.show_error)(format_exception_message(error, self.directory))

        async def run_queued_fetches() -> None:
            while next_fetch := self._queued_fetches[group]:
                self._queued_fetches[group] = None
                await next_fetch()
            del self._queued_fetches[group]

        has_worker = self.is_fetching(group)
        self._queued_fetches[group] = run_fetch
        if not has_worker:
            self.run_worker(run_queued_fetches(), group=group)

    def run_operation[T](
        self, function: Callable[[], T], on_success: Callable[[T], object], *arguments: str | Path
    ) -> None:
        """Call `function` in a thread and pass its result to `on_success`, which may return a coroutine.

        Meanwhile the status line shows `hpcval ARGUMENTS`, by default the page's equivalent command, and a
        second operation with the same command line is refused.
        """
        if arguments:
            command_line = strip_directory(format_command_line(*arguments), self.directory)
        else:
            command_line = self._equivalent_command
        if command_line in self._running_commands:
            self.notify("That operation is already running.")
            return

        async def call_function() -> T:
            try:
                return await run_in_thread(function)
            finally:
                self._running_commands.remove(command_line)
                self.update_status_line()

        async def handle_outcome() -> None:
            try:
                if asyncio.iscoroutine(continuation := on_success(await call_function())):
                    await continuation
            except Exception as error:
                self.show_error(format_exception_message(error, self.directory))

        self._running_commands.append(command_line)
        self.update_status_line()
        self.run_worker(handle_outcome())

    def run_command(self, on_success: Callable[[str], object], *arguments: str | Path) -> None:
        """Run `hpcval ARGUMENTS` in a subprocess and pass its output to `on_success`."""
        self.run_operation(partial(run_hpcval, self.directory, *arguments), on_success, *arguments)

    def open_dialog[T](self, dialog: Dialog[T], on_accept: Callable[[T], object]) -> None:
        def handle_result(result: T | None) -> None:
            if result is not None:
                on_accept(result)

        self.app.push_screen(dialog, handle_result)

    def prompt_output_path(self, title: str, default_name: str, on_accept: Callable[[Path], object]) -> None:
        """Prompt for an output file, and for confirmation if it exists."""

        def check_path(text: str) -> tuple[Path, bool]:
            path = resolve_path(self.directory, text)
            return path, path.exists()

        def confirm_overwrite(checked_path: tuple[Path, bool]) -> None:
            path, exists = checked_path
            if exists:
                dialog = ConfirmDialog("Replace the file?", f"{path.name} already exists.")
                self.open_dialog(dialog, lambda _: on_accept(path))
            else:
                on_accept(path)

        self.open_dialog(
            InputDialog(title, "Path of the output file.", default_name),
            lambda text: self.run_operation(partial(check_path, text or default_name), confirm_overwrite),
        )

    def _prompt_backend(self, run_locally: Callable[[], None], *submit_options: str) -> None:
        """Call `run_locally`, or, if Slurm is available and selected, submit a job with `submit_options`."""

        def start_on_backend(backends: list[str]) -> None:
            if backends == ["here"]:
                run_locally()
            else:
                command = "submit", self.run_argument, *submit_options
                self.run_command(lambda _: self.host.action_show_page("jobs"), *command)

        def prompt_if_needed(is_slurm_available: bool) -> None:
            if is_slurm_available:
                self.open_dialog(SelectDialog("Where should it run?", BACKEND_OPTIONS), start_on_backend)
            else:
                run_locally()

        self.run_operation(has_slurm, prompt_if_needed)

    def notify_file_written(self, path: Path) -> None:
        self.notify(f"Wrote {str(path).removeprefix(f'{self.directory}/')}.")

    def show_error(self, message: str) -> None:
        self.app.push_screen(MessageDialog("Error", message).add_class("error"))
