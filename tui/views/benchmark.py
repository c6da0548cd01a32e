"""The views of a benchmark: its tables, and the critical-difference plot as text."""

import textwrap
from collections.abc import Sequence

from rich.cells import set_cell_size
from rich.style import StyleType
from rich.text import Text

from hpcval.engine.statistics.method_ranks import RankComparison
from hpcval.tui.state.benchmark_snapshot import BenchmarkSnapshot
from hpcval.tui.theme import ACCENT, MUTED, WARNING
from hpcval.tui.views.renderables import render_text_table

TABLE_KINDS_BY_VIEW = {"Overview": "overview", "Scores": "scores", "Classes": "classes", "Pairs": "pairs"}
NOTES_VIEW = "Notes"
MAX_LABEL_WIDTH = 24
MAX_AXIS_WIDTH = 80
MAX_PARAGRAPH_WIDTH = 110


def list_benchmark_views(snapshot: BenchmarkSnapshot) -> list[str]:
    kinds = {item.kind for item in snapshot.tables}
    return [*(name for name, kind in TABLE_KINDS_BY_VIEW.items() if kind in kinds), NOTES_VIEW]


def render_benchmark_view(snapshot: BenchmarkSnapshot, view_name: str, width: int, height: int) -> Text:
    """Tables keep their width and scroll, while sentences wrap."""

    def wrap_text(text: str, style: StyleType = "") -> Text:
        return Text(textwrap.fill(text, min(width, MAX_PARAGRAPH_WIDTH)), style)

    summary, parts = snapshot.summary, []
    if view_name == NOTES_VIEW:
        parts += [wrap_text(warning, WARNING) for warning in snapshot.warnings]
    for item in snapshot.tables:
        if item.kind == TABLE_KINDS_BY_VIEW.get(view_name, "log"):
            parts.append(Text("\n").join([wrap_text(item.title, "bold"), render_text_table(item.table)]))
            if item.kind == "overview" and (comparison := summary.rank_comparison):
                parts.append(render_rank_plot(comparison, summary.method_labels, width))
            parts += [wrap_text(" ".join(item.notes), MUTED)] if item.notes else []
    if view_name in (NOTES_VIEW, list_benchmark_views(snapshot)[0]):
        parts.append(wrap_text(" ".join(snapshot.status_sentences)))
    return Text("\n\n", no_wrap=True).join(parts)


def render_rank_plot(comparison: RankComparison, labels: Sequence[str], width: int) -> Text:
    """Draw each average rank with half the critical difference on either side."""
    ranks, half_width = comparison.average_ranks, comparison.critical_difference / 2
    label_width = min(MAX_LABEL_WIDTH, max(Text(label).cell_len for label in labels))
    axis_width = max(10, min(MAX_AXIS_WIDTH, width - label_width - 9))

    def get_column(rank: float) -> int:
        return round((axis_width - 1) * min(1, max(0, (rank - 1) / (len(labels) - 1))))

    lines = [Text("Average ranks; methods whose bars overlap do not differ significantly", "bold")]
    for index in ranks.argsort(kind="stable").tolist():
        start, centre, end = (get_column(ranks[index] + offset) for offset in (-half_width, 0, half_width))
        bar = " " * start + "-" * (centre - start) + "o" + "-" * (end - centre)
        lines.append(
            Text.assemble(set_cell_size(labels[index], label_width), f" {ranks[index]:5.2f}  ", (bar, ACCENT))
        )
    axis = "1 (best)".ljust(axis_width - len(str(len(labels)))) + str(len(labels))
    return Text("\n").join([*lines, Text(" " * (label_width + 8) + axis, MUTED)])
