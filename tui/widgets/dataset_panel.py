"""A panel with a dataset's size, columns, missing values and class balance."""

from collections.abc import Mapping
from typing import Any

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.widgets import Static

from hpcval.batch.data.preview import ColumnPreview, Preview
from hpcval.tui.theme import ACCENT, ERROR, MUTED, WARNING
from hpcval.tui.widgets.bars import render_bar
from hpcval.tui.widgets.virtual_table import TableColumn, VirtualTable

COLUMN_TABLE_LAYOUT = [
    TableColumn("Column", min_width=10),
    TableColumn("Role"),
    TableColumn("Missing", align_right=True),
    TableColumn("Values", min_width=8),
]
CLASS_TABLE_LAYOUT = [
    TableColumn("Class", min_width=10),
    TableColumn("Rows", align_right=True),
    TableColumn("Fraction", align_right=True),
    TableColumn(" "),
]
CLASS_BAR_WIDTH = 16
MISSING_KEY_HINTS = {
    "target": "Press t to select the target column.",
    "task": "The target may be categorical or continuous; n asks for the task.",
    "labels": "This is a scene; n asks for its ground-truth map.",
    "path": "This is a ground-truth map; n asks for its cube.",
}


class DatasetPanel(Vertical):
    def __init__(self) -> None:
        super().__init__(id="preview", classes="panel")
        self.summary_label = Static(id="summary")
        self.column_table = VirtualTable("columns")
        self.class_table = VirtualTable("classes")
        self._known_columns: dict[str, ColumnPreview] = {}
        """Accumulated over the previews of one file, because a preview omits non-feature columns."""

    def compose(self) -> ComposeResult:
        yield from (self.summary_label, self.column_table, self.class_table)

    @property
    def highlighted_column(self) -> str | None:
        index = self.column_table.row_index
        return None if index is None else list(self._known_columns)[index]

    @property
    def column_options(self) -> list[tuple[str, str]]:
        """The name of each column and a summary of its values, for a `SelectDialog`."""
        return [(name, column.values) for name, column in self._known_columns.items()]

    def clear_columns(self) -> None:
        self._known_columns = {}
        self.column_table.show_placeholder()
        self.class_table.display = False

    def show_placeholder(self, title: str, message: str) -> None:
        self.border_title, self.border_subtitle = Text(title), ""
        self.summary_label.update(Text(message, MUTED))
        self.clear_columns()
        self.column_table.move_cursor(0)

    def show_error(self, message: str) -> None:
        hint = "\nPress o to set the reader options."
        self.summary_label.update(Text.assemble((f"! {message}", ERROR), (hint, MUTED)))

    def show_preview(self, dataset_preview: Preview, data_config: Mapping[str, Any]) -> None:
        """Display `dataset_preview`, with the column roles that the [data] table `data_config` assigns."""
        notes = [*filter(None, [MISSING_KEY_HINTS.get(dataset_preview.missing_key)]), *dataset_preview.notes]
        lines = [Text(dataset_preview.summary, "bold"), *(Text(note, WARNING) for note in notes)]
        self.summary_label.update(Text("\n").join(lines))
        self.border_subtitle = "tab: focus the columns; space: ignore one"
        self.set_class(dataset_preview.missing_key == "path", "label-map")
        self._show_columns(dataset_preview, data_config)
        self._show_class_balance(dataset_preview)

    def _show_columns(self, dataset_preview: Preview, data_config: Mapping[str, Any]) -> None:
        target, features = dataset_preview.target, dataset_preview.columns
        if target:
            self._known_columns[target.name] = target
        self._known_columns |= {column.name: column for column in features}
        roles = {column.name: Text("feature") for column in features}
        roles |= {name: Text("ignored", MUTED) for name in data_config.get("ignore", ())}
        for role in ("groups", "weights", "time"):
            if role in data_config:
                roles[data_config[role]] = Text(role, "bold")
        if target:
            roles[target.name] = Text("target", f"bold {ACCENT}")
        rows = []
        for name, column in self._known_columns.items():
            missing_text = f"{column.missing_count:,}" if column.missing_count else ""
            rows.append((name, roles.get(name, Text("-", MUTED)), missing_text, column.values))
        self.column_table.set_rows(COLUMN_TABLE_LAYOUT, rows)

    def _show_class_balance(self, dataset_preview: Preview) -> None:
        max_count = max((count for _, count in dataset_preview.classes), default=1)
        row_count = dataset_preview.row_count
        rows = [
            (name, f"{count:,}", f"{count / row_count:.1%}", render_bar(count / max_count, CLASS_BAR_WIDTH))
            for name, count in dataset_preview.classes
        ]
        self.class_table.display = bool(rows)
        self.class_table.set_rows(CLASS_TABLE_LAYOUT, rows)
