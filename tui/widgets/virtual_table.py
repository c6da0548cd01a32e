"""A table with a row cursor that renders only its visible rows.

Unlike Textual's DataTable it keeps no per-row state, so filling or sorting 100,000 rows does not delay keys.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from rich.cells import cell_len
from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from hpcval.tui.theme import ACCENT, MUTED
from hpcval.tui.widgets.abbreviation import abbreviate_names

TableRow = Sequence[str | Text]
"""Strings are displayed literally, never as markup. A row with a single cell spans all columns."""
COLUMN_SPACING = 2
MAX_CELL_WIDTH = 60
HEADER_STYLE = ACCENT + Style(bold=True)
CURSOR_STYLE = ACCENT + Style(reverse=True)


class TableColumn(NamedTuple):
    title: str = ""
    align_right: bool = False
    min_width: int | None = None
    """The width to which the column may shrink if the table does not fit. If None, it never shrinks."""
    width: int | None = None
    """If None, the width of the widest cell."""
    holds_names: bool = False
    """Whether cells that do not fit are shortened by `abbreviate_names`, and not cut at the end."""


class VirtualTable(ScrollView, can_focus=True):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "move_rows(-1)", "Up", show=False),
        Binding("down,j", "move_rows(1)", "Down", show=False),
        Binding("pageup", "move_pages(-1)", "Page up", show=False),
        Binding("pagedown", "move_pages(1)", "Page down", show=False),
        Binding("home", "move_to_first", "First", show=False),
        Binding("end", "move_to_last", "Last", show=False),
    ]

    @dataclass
    class CursorMoved(Message):
        table: VirtualTable

    @dataclass
    class RowActivated(Message):
        """The row under the cursor was clicked, which is equivalent to Enter."""

        table: VirtualTable

    def __init__(self, id: str | None = None, placeholder: str = "") -> None:
        """`placeholder` is displayed while the table has no rows."""
        super().__init__(id=id)
        self.placeholder = placeholder
        self.columns: Sequence[TableColumn] = ()
        self.rows: Sequence[TableRow] = ()
        self.row_order: Sequence[int] = ()
        """The indices into `rows` of the displayed rows, in display order."""
        self.cursor = 0
        """An index into `row_order`."""
        self.column_widths: list[int] = []
        self._max_cell_widths: list[int] = []
        self._abbreviations: dict[int, dict[str, str]] = {}
        """By column index, for the columns that hold names."""

    @property
    def row_index(self) -> int | None:
        """The index into `rows` of the row under the cursor, or None if no row is displayed."""
        return self.row_order[self.cursor] if self.row_order else None

    @property
    def header_height(self) -> int:
        return 1 if any(column.title for column in self.columns) else 0

    def set_rows(
        self, columns: Sequence[TableColumn], rows: Sequence[TableRow], placeholder: str | None = None
    ) -> None:
        placeholder = self.placeholder if placeholder is None else placeholder
        if (columns, rows, placeholder) == (self.columns, self.rows, self.placeholder):
            return
        self.rows, self.placeholder = rows, placeholder
        self._max_cell_widths = []
        for column_index in range(len(columns)):
            texts = {str(row[column_index]) for row in rows if len(row) > 1}
            self._max_cell_widths.append(min(MAX_CELL_WIDTH, max(map(cell_len, texts), default=0)))
        self.set_row_order(columns, range(len(rows)))

    def show_placeholder(self, placeholder: str | None = None) -> None:
        """Remove all rows and columns, and display `placeholder` or else the previous placeholder."""
        self.set_rows([], [], placeholder)

    def set_row_order(self, columns: Sequence[TableColumn], row_order: Sequence[int]) -> None:
        """Display only the rows with the indices `row_order`, in that order."""
        self.columns, self.row_order = columns, row_order
        self.cursor = max(0, min(self.cursor, len(row_order) - 1))
        self._fit_columns()

    def move_cursor(self, cursor: int) -> None:
        previous_cursor = self.cursor
        self.cursor = max(0, min(cursor, len(self.row_order) - 1))
        self._scroll_to_cursor()
        for position in (previous_cursor, self.cursor):
            self.refresh_line(position + self.header_height)
        self.post_message(self.CursorMoved(self))

    def action_move_rows(self, row_count: int) -> None:
        self.move_cursor(self.cursor + row_count)

    def action_move_pages(self, page_count: int) -> None:
        self.action_move_rows(page_count * max(1, self.size.height - 2))

    def action_move_to_first(self) -> None:
        self.move_cursor(0)

    def action_move_to_last(self) -> None:
        self.move_cursor(len(self.row_order) - 1)

    def on_click(self, event: events.Click) -> None:
        if (offset := event.get_content_offset(self)) and offset.y >= self.header_height:
            position = offset.y - self.header_height + self.scroll_offset.y
            if position == self.cursor:
                self.post_message(self.RowActivated(self))
            elif position < len(self.row_order):
                self.move_cursor(position)

    def on_resize(self) -> None:
        self._fit_columns()
        self.call_after_refresh(self._scroll_to_cursor)

    def on_focus(self) -> None:
        self.refresh()

    def on_blur(self) -> None:
        self.refresh()

    def _scroll_to_cursor(self) -> None:
        if self.size.height:
            margin = min(1, self.cursor)
            region = Region(self.scroll_offset.x, self.cursor - margin, 1, 1 + margin + self.header_height)
            self.scroll_to_region(region, animate=False, immediate=True, force=True)

    def _fit_columns(self) -> None:
        """Compute the column widths, shrinking columns from the right until the table fits."""
        widths = self.column_widths = [
            column.width or max(cell_len(column.title), cell_width)
            for column, cell_width in zip(self.columns, self._max_cell_widths, strict=True)
        ]
        total_spacing = COLUMN_SPACING * len(widths)
        excess = sum(widths) + total_spacing + 1 - self.size.width
        for index, column in reversed(list(enumerate(self.columns))):
            if column.min_width is not None and excess > 0:
                reduction = min(excess, max(0, widths[index] - column.min_width))
                widths[index] -= reduction
                excess -= reduction
        self._abbreviations = {}
        for index in (index for index, column in enumerate(self.columns) if column.holds_names):
            names = [str(row[index]) for row in self.rows]
            self._abbreviations[index] = dict(
                zip(names, abbreviate_names(names, max(1, widths[index])), strict=True)
            )
        total_width = sum(widths) + total_spacing if self.row_order else 0
        self.virtual_size = Size(total_width, max(1, len(self.row_order)) + self.header_height)
        self.refresh()

    def render_line(self, y: int) -> Strip:
        left, top = self.scroll_offset
        position = y + top - self.header_height
        width = self.scrollable_content_region.width
        segments, style = [], self.rich_style
        if not self.row_order:
            lines = Text(self.placeholder).wrap(self.app.console, max(1, width - COLUMN_SPACING))
            segments = [Segment(f"  {line}") for line in lines[y : y + 1]]
            style += MUTED
        elif y < self.header_height:
            segments = self._render_row("  ", [column.title for column in self.columns])
            style += HEADER_STYLE
        elif position < len(self.row_order):
            has_cursor = position == self.cursor and self.can_focus
            segments = self._render_row("▸ " if has_cursor else "  ", self.rows[self.row_order[position]])
            if has_cursor and self.has_focus:
                segments = list(Segment.strip_styles(segments))
                style += CURSOR_STYLE
        return Strip(Segment.apply_style(segments, style)).crop_extend(left, left + width, style).simplify()

    def _render_row(self, gutter: str, row: TableRow) -> list[Segment]:
        full_width = self.scrollable_content_region.width - COLUMN_SPACING
        widths = self.column_widths if len(row) > 1 else [full_width]
        segments = [Segment(gutter)]
        for index, (cell, width, column) in enumerate(zip(row, widths, self.columns, strict=False)):
            text = self._abbreviations.get(index, {}).get(str(cell), str(cell))
            if isinstance(cell, Text):
                styled_text = cell if text == cell.plain else Text(text, cell.style)
                cell_segments = list(Text.assemble(styled_text).render(self.app.console))
            else:
                cell_segments = [Segment(text)]
            segments += _fit_cell(cell_segments, max(1, width), column.align_right)
        return segments


def _fit_cell(segments: list[Segment], width: int, align_right: bool) -> list[Segment]:
    """Truncate or pad `segments` to `width`, and append the column spacing."""
    segments = [Segment(text.replace("\n", " ").replace("\t", " "), style) for text, style, _ in segments]
    padding = width - sum(segment.cell_length for segment in segments)
    if padding < 0:
        ellipsis = Segment("…" + " " * COLUMN_SPACING, segments[-1].style)
        return [*Segment.adjust_line_length(segments, width - 1), ellipsis]
    left_padding, right_padding = (padding, 0) if align_right else (0, padding)
    return [Segment(" " * left_padding), *segments, Segment(" " * (right_padding + COLUMN_SPACING))]
