"""The part of the Data page that browses files and the store, and previews a dataset."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Horizontal

from hpcval.batch.common.paths import DEFAULT_STORE_NAME, list_names, resolve_path
from hpcval.batch.config.editor import format_toml_value
from hpcval.batch.data.preview import Preview
from hpcval.tui.pages.base import Page
from hpcval.tui.state.initial_run import parse_data_config
from hpcval.tui.state.scene_files import preview_file
from hpcval.tui.widgets.data_browser import (
    BrowserItem,
    format_item_row,
    list_directory_items,
    list_store_items,
)
from hpcval.tui.widgets.dataset_panel import DatasetPanel
from hpcval.tui.widgets.dialogs import InputDialog
from hpcval.tui.widgets.virtual_table import TableColumn, VirtualTable

MAX_AUTO_PREVIEW_BYTES = 2**24
"""A larger file is read only when the user presses Enter."""
PREVIEW_DEBOUNCE_SECONDS = 0.15
SOURCE_KEYS = ("path", "name")
KEYS_WITH_OPTIONS = ("target", "labels", "task")
"""The keys of [data] that have a dedicated command-line option; the others use --set."""
FILE_COLUMNS = [TableColumn(min_width=8, holds_names=True), TableColumn(align_right=True)]
EXPORTED_MODEL_HINT = "An exported model. To use it, move to the file to predict and press p."
LONG_NAME_LENGTH = 16
"""A longer file name widens the list of files."""


class DataBrowserPage(Page):
    def __init__(self) -> None:
        super().__init__()
        self.file_table = VirtualTable(id="files")
        self.dataset_panel = DatasetPanel()
        self.browsed_directory: Path | None = None
        self.is_browsing_store = False
        self.items: Sequence[BrowserItem] = ()
        self.current_item: BrowserItem | None = None
        self.data_config: dict[str, Any] = {}
        """The [data] table of `current_item`, with the user's changes."""
        self.dataset_preview: Preview | None = None

    def compose_body(self) -> ComposeResult:
        yield Horizontal(self.file_table.add_class("panel"), self.dataset_panel)

    def load_content(self) -> None:
        directory = self.browsed_directory = self.browsed_directory or self.directory
        if self.is_browsing_store:
            self.file_table.border_title = Text("Store")
            self.fetch_latest(
                "list", partial(list_store_items, self.directory / DEFAULT_STORE_NAME), self._show_items
            )
        else:
            self.file_table.border_title = Text(f"{directory.name}/")
            self.fetch_latest(
                "list", partial(list_directory_items, directory, self.directory), self._show_items
            )

    def _show_items(self, items: Sequence[BrowserItem]) -> None:
        placeholder = "No imported datasets." if self.is_browsing_store else "No files."
        self.items = items
        self.file_table.set_class(any(len(item.name) > LONG_NAME_LENGTH for item in items), "long-names")
        self.file_table.set_rows(FILE_COLUMNS, list(map(format_item_row, items)), placeholder)
        if self.current_item in items:
            self.file_table.move_cursor(items.index(self.current_item))
        else:
            self.file_table.move_cursor(
                next((index for index, item in enumerate(items) if item.data_config), 0)
            )

    def on_virtual_table_cursor_moved(self, event: VirtualTable.CursorMoved) -> None:
        index = self.file_table.row_index
        item = None if index is None else self.items[index]
        if event.table is not self.file_table or (item is not None and item == self.current_item):
            return
        self.current_item, self.dataset_preview = item, None
        self.data_config = dict(item.data_config) if item else {}
        if item and item.data_config and item.size_bytes <= MAX_AUTO_PREVIEW_BYTES:
            self.dataset_panel.show_placeholder(item.name, "Loading…")
            self._load_preview(debounce_seconds=PREVIEW_DEBOUNCE_SECONDS)
        else:
            self.fetch_latest("preview", lambda: None, lambda _: None)  # Supersedes a pending preview.
            self.set_equivalent_command("data", "list")
            hint = (
                "Press Enter to read this file." if self.data_config else "Move to a data file to preview it."
            )
            self.dataset_panel.show_placeholder("", hint)

    @property
    def _file_paths(self) -> list[str]:
        return [item.data_config["path"] for item in self.items if "path" in item.data_config]

    def _build_data_arguments(self) -> list[str]:
        """Return the arguments of `hpcval data show` and `import` that correspond to `data_config`."""
        arguments = [*list_names(self.data_config.get("path") or self.data_config["name"])]
        for key, value in self.data_config.items():
            if key in KEYS_WITH_OPTIONS and not isinstance(value, list):
                arguments.append(f"--{key}={value}")
            elif key not in SOURCE_KEYS:
                arguments.append(f"--set={key}={format_toml_value(value)}")
        return arguments

    def _load_preview(
        self, on_loaded: Callable[[], object] = lambda: None, debounce_seconds: float = 0
    ) -> None:
        data_config, file_paths = dict(self.data_config), self._file_paths

        def read_dataset() -> Preview | None:
            """Return None for an exported model."""
            from hpcval.batch.results.model_files import is_exported_model

            names = list_names(data_config.get("path"))
            if any(is_exported_model(resolve_path(self.directory, name)) for name in names):
                return None
            return preview_file(parse_data_config(data_config), file_paths, self.directory)

        def show_dataset(dataset_preview: Preview | None) -> None:
            if dataset_preview is None:
                self.dataset_panel.show_placeholder("", EXPORTED_MODEL_HINT)
                return
            self.dataset_preview = dataset_preview
            self.dataset_panel.show_preview(dataset_preview, data_config)
            on_loaded()

        self.dataset_preview = None
        self.set_equivalent_command("data", "show", *self._build_data_arguments())
        self.fetch_latest(
            "preview", read_dataset, show_dataset, self.dataset_panel.show_error, debounce_seconds
        )

    def _set_data_key(self, key: str, value: Any, on_loaded: Callable[[], object] = lambda: None) -> None:
        """Set `key` of [data], or remove it if `value` is None or empty, and reload the preview."""
        data_config = self.data_config | {key: value}
        self.data_config = {name: item for name, item in data_config.items() if item not in (None, [])}
        self._load_preview(on_loaded)

    def _require_preview(self, callback: Callable[[Preview], object]) -> None:
        """Call `callback` with the preview, loading it first if necessary."""
        if not self.data_config:
            self.notify("Move to a data file first.")
        elif self.dataset_preview:
            callback(self.dataset_preview)
        else:
            self._load_preview(lambda: self._require_preview(callback))

    def action_go_back(self) -> None:
        if not self.file_table.has_focus:
            self.file_table.focus()
        elif directory := self.browsed_directory:
            self._browse_directory(directory if self.is_browsing_store else directory.parent)

    def _browse_directory(self, directory: Path) -> None:
        self.browsed_directory, self.is_browsing_store = directory, False
        self.file_table.focus()
        self.load_content()

    def action_prompt_directory(self) -> None:
        def open_path(text: str) -> None:
            self.run_operation(
                lambda: resolve_path(self.directory, text).resolve(strict=True), self._browse_directory
            )

        self.open_dialog(InputDialog("Go to a directory", "For example: ~/data or /scratch"), open_path)

    def action_toggle_store(self) -> None:
        self.is_browsing_store = not self.is_browsing_store
        self.file_table.focus()
        self.load_content()
