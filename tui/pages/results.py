"""The Results page: the table of candidates, and views of the candidate under the cursor."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container, Vertical

from hpcval.tui.pages.results_dialogs import open_comparison_dialog, open_export_dialog
from hpcval.tui.pages.results_table import RANK_ORDER, CandidateTablePage
from hpcval.tui.state.results_snapshot import ResultsSnapshot
from hpcval.tui.theme import MIN_WIDE_LAYOUT_WIDTH
from hpcval.tui.views.candidate_table import CandidateTable
from hpcval.tui.views.registry import (
    PREDICTED_MAP_VIEW,
    VIEWS,
    ViewContent,
    ViewRequest,
    list_applicable_views,
)
from hpcval.tui.widgets.canvas import Canvas
from hpcval.tui.widgets.dialogs import SelectDialog
from hpcval.tui.widgets.navigation import ClickableBar, render_view_tabs

TABLE_VIEW = "Table"
MIN_TABLE_WIDTH = 66
CURSOR_DEBOUNCE_SECONDS = 0.12


class ResultsPage(CandidateTablePage):
    NAME = "results"
    HELP = (
        "One row per candidate, best first, updated while the job runs. Training and validation are the "
        "metric on the training rows and on the held-out rows of the folds; SE is the standard error. Views "
        "show the candidate under the cursor. A filter has words and comparisons: svm C>=8 gamma<2^-3."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        *(Binding(str(index + 1), f"show_view({index})", show=False) for index in range(9)),
        Binding("v,enter", "show_next_view", show=False, tooltip="Show the next view; or press its number"),
        Binding("p", "show_predicted_map", "map", tooltip="Show the predicted map of a scene"),
        Binding("s", "sort_table", "sort", tooltip="Sort by a column; repeat to reverse the order"),
        Binding("slash", "filter_table", "filter", tooltip="Filter the table as you type"),
        Binding("a", "select_variant", show=False, tooltip="Change the view's axes or content"),
        Binding("m", "select_metric", "metric", tooltip="Change the selection metric"),
        Binding("r", "toggle_rule", show=False, tooltip="Switch the rule between best and one-se"),
        Binding("asterisk", "move_to_selected", show=False, tooltip="Go to the selected model"),
        Binding("c", "compare_runs", "compare", tooltip="Compare this run with others"),
        Binding("x", "export_table", "export", tooltip="Export the table as CSV, JSON, Markdown or LaTeX"),
        Binding("escape", "go_back", show=False),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.view_tabs = ClickableBar(id="views")
        self.upper_canvas, self.lower_canvas = Canvas("upper-chart"), Canvas("lower-chart")
        self.active_view = TABLE_VIEW
        self._last_selected_index: int | None = None
        """While results arrive, the cursor follows the selected model until the user moves it."""
        self._requested_variants: dict[str, str] = defaultdict(str)
        self._available_variants: dict[str, Sequence[str]] = defaultdict(tuple)

    def compose_body(self) -> ComposeResult:
        table = Vertical(self.table_widget.add_class("panel"), self.filter_input, id="table")
        charts = Vertical(
            self.upper_canvas.add_class("panel"), self.lower_canvas.add_class("panel"), id="charts"
        )
        yield from (self.heading, self.view_tabs, Container(table, charts, id="results"))

    @property
    def view_names(self) -> list[str]:
        return [TABLE_VIEW, *list_applicable_views(self.snapshot.results if self.snapshot else None)]

    @property
    def _table_width(self) -> int:
        """The width of the table in the wide layout: that of its columns, within limits."""
        return min(max(MIN_TABLE_WIDTH, self.table_widget.virtual_size.width + 5), self.size.width * 3 // 5)

    @property
    def _variant_view(self) -> str:
        """The view whose variant the key `a` changes."""
        return "Curves" if self.active_view == TABLE_VIEW else self.active_view

    def show_placeholder(self, message: str) -> None:
        self.candidate_table, self.sort_title = None, RANK_ORDER
        self.filter_input.value = ""
        self.table_widget.show_placeholder(message)
        self.table_widget.border_title = self.table_widget.border_subtitle = ""
        self.action_show_view(0)

    def show_snapshot(self, snapshot: ResultsSnapshot) -> None:
        def show_table(table: CandidateTable) -> None:
            cursor_index = self.highlighted_index
            if cursor_index is None or self._last_selected_index in (None, cursor_index):
                cursor_index = snapshot.results.selected_index
            self._last_selected_index = snapshot.results.selected_index
            self.candidate_table = table
            self.table_widget.set_rows(table.columns, table.rows, "No candidate matches the filter.")
            done_count, _ = snapshot.results.progress
            subtitle = table.marker_legend if done_count else "F5 submits the run; F6 shows its job"
            self.table_widget.border_subtitle = Text(subtitle)
            self._filter_and_sort_rows(cursor_index)
            self._resize_table()
            names = self.view_names
            self.action_show_view(
                names.index(self.active_view) if self.active_view in names else 0, focus=False
            )

        self.fetch_latest(
            "table", partial(CandidateTable.from_snapshot, snapshot), show_table, self.show_placeholder
        )

    def action_show_view(self, view_index: int, focus: bool = True) -> None:
        if view_index >= len(names := self.view_names):
            return
        if names[view_index] != self.active_view:
            self.upper_canvas.scroll_to(0, 0, animate=False)
        self.active_view = names[view_index]
        self.set_class(view_index > 0, "view-open")
        view_options = ["--coefficients"] if self.active_view == "Weights" else []
        self.set_equivalent_command("results", self.run_argument, *self.selection_options, *view_options)
        self._draw_view_tabs()
        if focus:
            self.set_focus(self.upper_canvas if view_index > 0 and not self.is_wide else self.table_widget)
        self.refresh_bindings()
        self._draw_views()

    def _draw_view_tabs(self) -> None:
        keys = {PREDICTED_MAP_VIEW: "p"}
        self.view_tabs.update(render_view_tabs(self.view_names, self.active_view, self.size.width, keys))

    def action_show_predicted_map(self) -> None:
        self.action_show_view(self.view_names.index(PREDICTED_MAP_VIEW))

    def action_show_next_view(self) -> None:
        self.action_show_view((self.view_names.index(self.active_view) + 1) % len(self.view_names))

    def on_virtual_table_cursor_moved(self) -> None:
        if self.active_view == TABLE_VIEW or VIEWS[self.active_view].is_per_candidate:
            self._draw_views(CURSOR_DEBOUNCE_SECONDS)

    def on_resize(self) -> None:
        self._resize_table()
        self._draw_view_tabs()
        self.call_after_refresh(self._draw_views)

    def _resize_table(self) -> None:
        is_wide = self.size.width >= MIN_WIDE_LAYOUT_WIDTH
        self.query_one("#table").styles.width = self._table_width if is_wide else "1fr"

    def _draw_views(self, debounce_seconds: float = 0) -> None:
        if self.active_view != TABLE_VIEW:
            self._draw_view(self.upper_canvas, self.active_view, debounce_seconds)
        elif self.is_wide:
            self._draw_view(self.upper_canvas, "Heat map", debounce_seconds)
            self._draw_view(self.lower_canvas, "Curves", debounce_seconds)

    def _draw_view(self, canvas: Canvas, view_name: str, debounce_seconds: float) -> None:
        if (snapshot := self.snapshot) is None or (candidate_index := self.highlighted_index) is None:
            canvas.border_title = canvas.border_subtitle = ""
            canvas.show_text("")
            return
        view, variant = VIEWS[view_name], self._requested_variants[view_name]
        width = self.size.width - (self._table_width if self.is_wide else 0) - 4
        request = ViewRequest(
            snapshot, candidate_index, variant, self.host.has_unicode, self.host.color_count, width
        )

        def build_view() -> tuple[str, ViewContent]:
            decision = snapshot.decision
            title = (
                decision.format_candidate_name(candidate_index)
                if decision and view.is_per_candidate
                else view_name
            )
            return title, view.build_content(request)

        def show_content(title: str, content: ViewContent) -> None:
            self._available_variants[view_name] = content.variants
            active_variant = request.resolve_variant(content.variants) if content.variants else ""
            if active_variant and not view.is_per_candidate:
                title = f"{title}: {active_variant}"
            alternatives = [name for name in content.variants if name != active_variant]
            canvas.border_title = Text(title)
            canvas.border_subtitle = Text(
                _format_variant_hint(alternatives) if view_name == self._variant_view else ""
            )
            canvas.set_renderer(content.renderer)

        def show_failure(message: str) -> None:
            show_content(view_name, ViewContent.from_message(message, self._available_variants[view_name]))

        self.fetch_latest(
            str(canvas.id), build_view, lambda result: show_content(*result), show_failure, debounce_seconds
        )

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "filter_table" and self.filter_input.has_focus:
            return False
        if action == "show_predicted_map":
            return PREDICTED_MAP_VIEW in self.view_names
        if action == "select_variant":
            is_view_visible = self.active_view != TABLE_VIEW or self.is_wide
            return is_view_visible and len(self._available_variants[self._variant_view]) > 1
        return action not in ("sort_table", "filter_table") or self.active_view == TABLE_VIEW or self.is_wide

    def action_select_variant(self) -> None:
        def apply_variant(variants: list[str]) -> None:
            self._requested_variants[view_name] = variants[0]
            self._draw_views()

        view_name = self._variant_view
        options = [(variant, "") for variant in self._available_variants[view_name]]
        self.open_dialog(
            SelectDialog(view_name, options, [self._requested_variants[view_name]]), apply_variant
        )

    def action_go_back(self) -> None:
        if self.active_view == TABLE_VIEW or self.filter_input.has_focus:
            self.remove_class("filtered")
            self.filter_input.value = ""
        self.action_show_view(0)

    def action_compare_runs(self) -> None:
        if self.snapshot:
            open_comparison_dialog(self, self.snapshot)

    def action_export_table(self) -> None:
        if self.snapshot:
            open_export_dialog(self, self.snapshot)


def _format_variant_hint(variants: list[str]) -> str:
    if not variants:
        return ""
    return f"press a for {' or '.join(variants[:2])}{' …' if len(variants) > 2 else ''}"
