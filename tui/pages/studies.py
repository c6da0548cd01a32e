"""The Studies page: configure and run studies, and view their stored charts."""

from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container, Vertical
from textual.widgets import Static

from hpcval.batch.analysis.chart import Chart
from hpcval.batch.config.errors import ConfigError, ConfigIssue, ConfigKey
from hpcval.batch.config.section_validation import validate_section
from hpcval.batch.studies.chart_store import load_study_charts
from hpcval.batch.studies.options import STUDY_SECTIONS
from hpcval.tui.forms.fields import collapse_whitespace, iter_section_fields
from hpcval.tui.forms.form import Form
from hpcval.tui.pages.results_base import SnapshotPage
from hpcval.tui.state.results_snapshot import ResultsSnapshot
from hpcval.tui.theme import MUTED
from hpcval.tui.views.renderables import render_captioned_chart
from hpcval.tui.widgets.canvas import Canvas
from hpcval.tui.widgets.virtual_table import TableColumn, VirtualTable

NO_CHARTS_MESSAGE = "No study is stored for the current version of this run. Select one and press r."


class StudiesPage(SnapshotPage):
    NAME = "studies"
    HELP = (
        "A study refits the run's models under other conditions to explain their behaviour. Move to a study, "
        "set its options (tab), and run it on this host or add it to the run file for a job. Its charts stay "
        "in the store while the data and the grid are unchanged, and are included in the report."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("r,enter", "run_study", "run here", tooltip="Run the study on this host"),
        Binding("s", "submit_study", "submit", tooltip="Add the study to the run file and open Submit"),
        Binding("v", "cycle_chart(1)", "charts", tooltip="Show the next stored chart"),
        Binding("V", "cycle_chart(-1)", show=False),
        Binding("escape", "go_back", "back"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.study_table = VirtualTable("studies")
        self.description_label = Static(id="study-description")
        self.form = Form()
        self.chart_canvas = Canvas("chart")
        self.options_by_study: dict[str, dict[str, Any]] = {name: {} for name in STUDY_SECTIONS}
        self.charts: Sequence[Chart] = ()
        self.chart_index = 0

    def compose_body(self) -> ComposeResult:
        self.study_table.add_class("panel").border_title = "Studies"
        rows = [
            (name, Text(collapse_whitespace(section.__doc__), MUTED))
            for name, section in STUDY_SECTIONS.items()
        ]
        self.study_table.set_rows([TableColumn(), TableColumn(min_width=1, width=200)], rows)
        options = Vertical(
            self.study_table, self.description_label, self.form.add_class("panel"), id="study-options"
        )
        yield from (self.heading, Container(options, self.chart_canvas.add_class("panel"), id="study"))

    @property
    def study_name(self) -> str:
        return list(STUDY_SECTIONS)[self.study_table.cursor]

    @property
    def study_options(self) -> dict[str, Any]:
        return self.options_by_study[self.study_name]

    @property
    def command_arguments(self) -> list[str]:
        options = (f"--{key.replace('_', '-')}={value}" for key, value in self.study_options.items())
        return ["study", self.study_name, self.run_argument, *options]

    def show_placeholder(self, message: str) -> None:
        self._set_charts([])
        self.chart_canvas.show_text(message, MUTED)
        self.form.border_subtitle = Text(message.partition("\n")[0])
        self.action_go_back()
        self._show_options(self.study_options)

    def show_snapshot(self, snapshot: ResultsSnapshot) -> None:
        self._show_options(self.study_options)
        self._set_charts(self.charts)
        self._load_charts(snapshot)

    def poll_changes(self) -> None:
        super().poll_changes()
        if self.snapshot and not self.is_fetching("charts"):
            self._load_charts(self.snapshot)

    def _load_charts(self, snapshot: ResultsSnapshot) -> None:
        def update_charts(charts: Sequence[Chart]) -> None:
            if charts != self.charts:
                self._set_charts(charts)

        load = partial(load_study_charts, snapshot.saved_plan)
        self.fetch_latest("charts", load, update_charts, self.chart_canvas.show_text)

    def _set_charts(self, charts: Sequence[Chart]) -> None:
        """Replace the charts, and display the first new one."""
        self.chart_index = next((index for index, chart in enumerate(charts) if chart not in self.charts), 0)
        self.charts = charts
        self.form.border_subtitle = f"{len(charts)} stored; press v to view" if charts else ""
        self._draw_chart()

    def _draw_chart(self) -> None:
        if self.charts:
            chart = self.charts[self.chart_index]
            self.chart_canvas.border_title = f"Chart {self.chart_index + 1} of {len(self.charts)}"
            self.chart_canvas.set_renderer(partial(render_captioned_chart, chart, self.host.has_unicode))
        else:
            self.chart_canvas.border_title = "Charts"
            self.chart_canvas.show_text(NO_CHARTS_MESSAGE, MUTED)

    def on_virtual_table_cursor_moved(self, event: VirtualTable.CursorMoved) -> None:
        if event.table is self.study_table:
            self._show_options(self.study_options)

    def _show_options(self, options: dict[str, Any]) -> None:
        section = STUDY_SECTIONS[self.study_name]
        issues: list[ConfigIssue] = []
        try:
            validate_section(section, options, self.directory)
        except ConfigError as error:
            issues = error.issues
        self.description_label.update(Text(collapse_whitespace(section.__doc__)))
        self.form.border_title = f"Options of {self.study_name}"
        self.form.show_fields(list(iter_section_fields(section, (), options)), issues)
        self.set_equivalent_command(*self.command_arguments)

    def on_form_edited(self, event: Form.Edited) -> None:
        options = self.study_options | {str(event.key[0]): event.value}
        options = {key: value for key, value in options.items() if value is not None}
        if event.is_final:
            self.options_by_study[self.study_name] = options
        self._show_options(options)

    def on_form_edit_cancelled(self) -> None:
        self._show_options(self.study_options)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "go_back":
            return not self.study_table.has_focus
        is_form_hidden = self.has_class("chart-open") and self.has_class("narrow")
        return action not in ("run_study", "submit_study") or not is_form_hidden

    def action_run_study(self) -> None:
        def show_new_charts(charts: Sequence[Chart]) -> None:
            self._set_charts(charts)
            self.action_cycle_chart(0)

        if snapshot := self.snapshot:
            load = partial(load_study_charts, snapshot.saved_plan)
            self.run_command(lambda _: self.run_operation(load, show_new_charts), *self.command_arguments)

    def action_submit_study(self) -> None:
        if snapshot := self.snapshot:
            changes: dict[ConfigKey, object] = {
                ("study", self.study_name.replace("-", "_")): self.study_options
            }
            self.run_operation(
                partial(self.update_run_file, snapshot, changes),
                lambda _: self.host.action_show_page("submit"),
            )

    def action_cycle_chart(self, step: int) -> None:
        if self.charts and (self.has_class("chart-open") or self.is_wide):
            self.chart_index = (self.chart_index + step) % len(self.charts)
        self.add_class("chart-open").set_focus(self.chart_canvas)
        self._draw_chart()

    def action_go_back(self) -> None:
        self.remove_class("chart-open").set_focus(self.study_table)
