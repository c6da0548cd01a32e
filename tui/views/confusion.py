"""Render a confusion matrix as compactly as the width requires."""

from rich.cells import cell_len
from rich.text import Text

from hpcval.batch.analysis.formatting import format_percent
from hpcval.batch.output.confusion_tables import build_confusion_matrix_table
from hpcval.batch.output.escaping import escape_unprintable
from hpcval.engine.scoring.confusion_matrix import ConfusionMatrix
from hpcval.tui.theme import ACCENT, MUTED
from hpcval.tui.widgets.abbreviation import abbreviate_names

MAX_DISPLAYED_CLASSES = 100
MIN_NAME_WIDTH = 6
HEADER_STYLE = f"bold {ACCENT}"


def render_accuracy_lines(confusion: ConfusionMatrix) -> Text:
    scores = {
        "Test overall accuracy": format_percent(confusion.overall_accuracy),
        "Test average accuracy": format_percent(confusion.average_accuracy),
        "Test kappa": f"{confusion.kappa:.4f}".replace("nan", "undefined"),
    }
    return Text("\n").join(Text.assemble(f"{name:<22}", (score, "bold")) for name, score in scores.items())


def render_confusion_matrix(confusion: ConfusionMatrix, width: int) -> Text:
    """If the full table exceeds `width`, number the columns and shorten the names. The rest scrolls."""
    if len(confusion.classes) > MAX_DISPLAYED_CLASSES:
        return Text("The confusion matrix is in `hpcval results --format json`.", MUTED)
    header, *lines = build_confusion_matrix_table(confusion).to_text().split("\n")
    if cell_len(header) > width:
        header, *lines = _format_compact_lines(confusion, width)
    return Text.assemble((header, HEADER_STYLE), "\n", "\n".join(lines), no_wrap=True)


def _format_compact_lines(confusion: ConfusionMatrix, width: int) -> list[str]:
    numbers = [str(number) for number in range(1, len(confusion.classes) + 1)]
    rows = [numbers, *([str(count or ".") for count in counts] for counts in confusion.counts)]
    widths = [1 + max(map(len, column)) for column in zip(*rows, strict=True)]
    number_width, labels = len(numbers[-1]), numbers
    if list(confusion.classes) != numbers:
        name_width = max(MIN_NAME_WIDTH, width - sum(widths) - number_width - 1)
        names = abbreviate_names([escape_unprintable(name) for name in confusion.classes], name_width)
        labels = [f"{number:>{number_width}} {name}" for number, name in zip(numbers, names, strict=True)]
    label_width = max(len("true"), *map(cell_len, labels))
    corner = "true \\ predicted" if label_width >= len("true \\ predicted") else "true"
    return [
        label + " " * (label_width - cell_len(label)) + "".join(map(str.rjust, cells, widths, strict=True))
        for label, cells in zip([corner, *labels], rows, strict=True)
    ]
