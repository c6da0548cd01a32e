"""Render a heat map of scores. Every cell prints its score and marker, so colour is never required."""

import numpy as np
from rich.text import Text

from hpcval.batch.analysis.formatting import PERCENT_METRICS
from hpcval.batch.analysis.heat_map import HeatMap
from hpcval.batch.output.candidate_table import build_heat_map_table, format_marker_legend
from hpcval.tui.state.results_snapshot import ResultsSnapshot
from hpcval.tui.theme import ACCENT, MUTED

LEVEL_QUANTILES = (0.1, 0.3, 0.5, 0.75)
"""The quantiles of the loss that separate the levels, from best to worst."""
LEVEL_STYLES = (
    "black on bright_yellow",
    "black on green",
    "black on cyan",
    "bright_white on blue",
    "bright_white on magenta",
)
LEVEL_HATCHES = "#+:. "
"""The fill character of each level on a terminal without colour."""
MAX_CELL_HEIGHT = 3
MAX_CELL_PADDING = 6


def render_shaded_heat_map(
    snapshot: ResultsSnapshot, score_map: HeatMap, has_color: bool, width: int, height: int
) -> Text:
    metric = snapshot.results.plan.metric
    table = build_heat_map_table(snapshot.results, snapshot.decision, score_map)
    losses = metric.to_loss(score_map.scores)
    finite_losses = losses[np.isfinite(losses)]
    levels = np.searchsorted(
        np.quantile(finite_losses, LEVEL_QUANTILES) if len(finite_losses) else [], losses
    )
    column_count = len(score_map.column_labels)
    label_width = max(map(len, (score_map.row_hyperparameter, *score_map.row_labels)))
    margin = " " * (label_width + 1)
    text_width = max(len(text) for row in (table.header, *table.rows) for text in row[1:])
    cell_width = max(text_width, min(text_width + MAX_CELL_PADDING, (width - len(margin)) // column_count))
    cell_height = max(1, min(MAX_CELL_HEIGHT, (height - 4) // len(table.rows)))

    def format_cell(text: str, level: int | None, total_width: int = cell_width) -> tuple[str, str]:
        """Return the padded text and the style of a cell. A cell without a `level` is not shaded."""
        if text:
            text = text.rjust(text_width).center(min(total_width, text_width + 1))
        if level is None:
            return text.center(total_width), ""
        style = f"bold {LEVEL_STYLES[level]}" if "*" in text else LEVEL_STYLES[level]
        return text.center(total_width, " " if has_color else LEVEL_HATCHES[level]), style

    column_header = "".join(format_cell(label, None)[0] for label in table.header[1:])
    lines = [
        Text(f"{score_map.title}, in %" if metric.name in PERCENT_METRICS else score_map.title, "bold"),
        Text((margin + score_map.column_hyperparameter.center(cell_width * column_count)).rstrip(), ACCENT),
        Text.assemble((score_map.row_hyperparameter.rjust(label_width), ACCENT), " ", (column_header, MUTED)),
    ]
    for (label, *texts), row_losses, row_levels in zip(table.rows, losses, levels, strict=True):
        cell_levels = [
            int(level) if np.isfinite(loss) else None
            for loss, level in zip(row_losses, row_levels, strict=True)
        ]
        cells = map(format_cell, texts, cell_levels, strict=True)
        score_line = Text.assemble((label.rjust(label_width), MUTED), " ", *cells)
        blank_line = Text.assemble(margin, *(format_cell("", level) for level in cell_levels))
        middle_index = (cell_height - 1) // 2
        lines += [score_line if index == middle_index else blank_line for index in range(cell_height)]
    color_scale = (format_cell("", level, 2) for level in range(len(LEVEL_STYLES)))
    marker_legend = format_marker_legend([text[-1:] for row in table.rows for text in row[1:]])
    lines.append(Text.assemble("best ", *color_scale, " worst   ", (marker_legend, MUTED)))
    return Text("\n", no_wrap=True).join(lines)
