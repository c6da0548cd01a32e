"""Render the selected model, the statistics behind it, the candidates tied with it and the test-set log."""

from datetime import datetime

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from hpcval.batch.output.confusion_tables import describe_accuracy, get_test_confusion_matrix
from hpcval.batch.output.selection_text import describe_outcome, describe_selection
from hpcval.batch.output.test_set_text import build_test_set_log_table, describe_test_set_status
from hpcval.batch.output.text_table import TextTable
from hpcval.tui.state.results_snapshot import ResultsSnapshot
from hpcval.tui.theme import ACCENT, MUTED, SUCCESS, WARNING
from hpcval.tui.views.candidate_table import LEADING_COLUMN_COUNT, build_scores_first_table
from hpcval.tui.views.renderables import render_text_table

TOPIC_LABELS = {
    "choice": "Score",
    "other_rule": "Rule",
    "ties": "Ties",
    "estimate": "Estimate",
    "nested": "Nested",
    "nested_models": "By model",
    "failures": "Failures",
}
MAX_DISPLAYED_TIES = 40
REFIT_MESSAGE = (
    "This metric needs class scores, which the stored fits lack. Press s to save the metric, then submit "
    "(F5) to refit."
)
PENDING_MESSAGE = "No model is selected yet. Submit (F5) computes the missing fits; Jobs (F6) shows progress."


def render_selection_summary(snapshot: ResultsSnapshot) -> Table:
    """Return a grid with one labelled row per topic."""
    results, decision = snapshot.results, snapshot.decision
    grid = Table.grid()
    if snapshot.needs_refit:
        grid.add_row(Text(REFIT_MESSAGE, WARNING))
        return grid
    if decision is None:
        message = " ".join(describe_outcome(results, None)) if results.is_complete else PENDING_MESSAGE
        grid.add_row(Text(message))
        return grid
    grid.add_column(style=f"bold {ACCENT}", no_wrap=True)
    selected_name = Text(decision.format_candidate_name(decision.selected_index), f"bold {SUCCESS}")
    grid.add_row("Selected" if results.is_complete else "Interim", selected_name)
    for topic, sentence in describe_selection(decision).items():
        grid.add_row(TOPIC_LABELS.get(topic, ""), Text(sentence))
    if test_text := " ".join(describe_test_set_status(results)):
        grid.add_row(
            "Test", Text(test_text.replace("`hpcval test`", "t"), "bold" if results.test_evaluation else "")
        )
    if confusion := get_test_confusion_matrix(results.test_evaluation):
        grid.add_row("", Text(describe_accuracy(confusion, results.plan.dataset.schema.is_scene), "bold"))
    for diagnostic in decision.diagnostics:
        lines = [
            Text(diagnostic.message),
            *(Text(f"  {change.toml_line}", MUTED) for change in diagnostic.changes),
        ]
        if diagnostic.kind == "edge":
            lines.append(Text("Press w to widen the grid and evaluate the new candidates.", "bold"))
        grid.add_row(Text("Diagnostic", WARNING), Text("\n").join(lines))
    if snapshot.unsaved_selection:
        grid.add_row(
            "", Text("This rule or metric differs from the run file's; press s to save it.", WARNING)
        )
    return grid


def render_tied_candidates(snapshot: ResultsSnapshot) -> Text:
    """Render the selected model and the candidates not significantly different from it, with p-values."""
    if (decision := snapshot.decision) is None or snapshot.needs_refit:
        return Text()
    tied_indices = decision.tied_indices[:MAX_DISPLAYED_TIES]
    table = build_scores_first_table(snapshot, [decision.selected_index, *tied_indices])
    p_value_column = ["p", "", *(f"{decision.paired_result.p_values[index]:.2f}" for index in tied_indices)]
    header, *rows = (
        [*row[:LEADING_COLUMN_COUNT], p_value, *row[LEADING_COLUMN_COUNT:]]
        for row, p_value in zip([table.header, *table.rows], p_value_column, strict=True)
    )
    text_column_indices = [
        index if index < LEADING_COLUMN_COUNT else index + 1 for index in table.left_aligned_columns
    ]
    text = render_text_table(TextTable(header, rows, text_column_indices))
    if omitted_count := len(decision.tied_indices) - len(tied_indices):
        text.append(f"\nand {omitted_count:,} more, marked ~ in Results (F7)", MUTED)
    return text


def render_test_set_warning(snapshot: ResultsSnapshot) -> RenderableType:
    """Render the warning that precedes a test-set evaluation, with the log of earlier evaluations."""
    results, decision = snapshot.results, snapshot.decision
    name = decision.format_candidate_name(decision.selected_index) if decision else ""
    test_row_count = len(results.plan.test_split or ())
    warning = (
        f"This evaluates {name} on {test_row_count:,} test rows and adds a permanent entry to "
        "the test-set log. Changing the model after seeing a test score biases that score optimistically.\n"
    )
    if not results.test_log:
        return Text(warning + "\nThe test-set log is empty.")
    log_table = build_test_set_log_table(results, results.test_log)
    table = Table(box=None, pad_edge=False, padding=(0, 1, 0, 0))
    for title in log_table.header:
        table.add_column(Text(title), header_style=f"bold {ACCENT}", overflow="fold")
    for timestamp, *cells in log_table.rows:
        table.add_row(f"{datetime.fromisoformat(timestamp).astimezone():%Y-%m-%d %H:%M}", *map(Text, cells))
    return Group(Text(warning), table)
