"""The part of the Results page that filters and sorts the table of candidates."""

from rich.text import Text

from hpcval.engine.text import format_count
from hpcval.tui.pages.results_base import SnapshotPage
from hpcval.tui.state.results_snapshot import ResultsSnapshot
from hpcval.tui.views.candidate_table import CandidateTable
from hpcval.tui.widgets.dialogs import SelectDialog
from hpcval.tui.widgets.text_inputs import LineInput
from hpcval.tui.widgets.virtual_table import VirtualTable

RANK_ORDER = "rank"


class CandidateTablePage(SnapshotPage):
    def __init__(self) -> None:
        super().__init__()
        self.table_widget = VirtualTable("candidates")
        self.filter_input = LineInput(placeholder="Filter, for example: svm C>=8 validation<10", id="filter")
        self.candidate_table: CandidateTable | None = None
        self.sort_title, self.is_descending = RANK_ORDER, False

    @property
    def highlighted_index(self) -> int | None:
        """The index of the candidate under the cursor."""
        table, row_index = self.candidate_table, self.table_widget.row_index
        return table.candidate_indices[row_index] if table and row_index is not None else None

    def _filter_and_sort_rows(self, candidate_index: int | None = None) -> None:
        """Apply the filter and the sort order, and move to `candidate_index` or else to the first row."""
        if (table := self.candidate_table) is None or self.snapshot is None:
            return
        columns, row_order = table.filter_and_sort(
            self.filter_input.value, self.sort_title, self.is_descending
        )
        self.table_widget.set_row_order(columns, row_order)
        self.table_widget.border_title = Text(
            _format_table_title(self.snapshot, len(row_order), len(table.rows))
        )
        indices = table.candidate_indices
        row_index = indices.index(candidate_index) if candidate_index in indices else None
        self.table_widget.move_cursor(row_order.index(row_index) if row_index in row_order else 0)

    def action_sort_table(self) -> None:
        def apply_sort(titles: list[str]) -> None:
            self.is_descending = titles[0] == self.sort_title and not self.is_descending
            self.sort_title = titles[0]
            self._filter_and_sort_rows()

        if self.candidate_table:
            options = [
                (RANK_ORDER, "best first"),
                *((title, "") for title in self.candidate_table.titles[1:]),
            ]
            self.open_dialog(SelectDialog("Sort by", options, [self.sort_title]), apply_sort)

    def action_filter_table(self) -> None:
        self.add_class("filtered").set_focus(self.filter_input)

    def on_input_changed(self) -> None:
        self._filter_and_sort_rows()

    def on_input_submitted(self) -> None:
        self.set_class(bool(self.filter_input.value), "filtered").set_focus(self.table_widget)

    def action_move_to_selected(self) -> None:
        if self.snapshot:
            self._filter_and_sort_rows(self.snapshot.results.selected_index)


def _format_table_title(snapshot: ResultsSnapshot, visible_count: int, total_count: int) -> str:
    title = f"{format_count(total_count, 'candidate')} by {snapshot.results.plan.metric.title}"
    if visible_count < total_count:
        title = f"{visible_count:,} of {title}"
    if snapshot.needs_refit:
        return f"{title}; this metric needs a refit: see F8"
    done_count, _ = snapshot.results.progress
    return title if done_count else f"{title}; nothing is computed yet"
