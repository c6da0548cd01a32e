"""A confusion matrix and its per-class scores as text."""

from hpcval.batch.analysis.formatting import format_percent
from hpcval.batch.output.text_table import TextTable
from hpcval.batch.results.test_set_log import TestEvaluation
from hpcval.engine.scoring.confusion_matrix import ConfusionMatrix

MAX_PRINTED_CLASSES = 30
MAX_HEADER_LENGTH = 60
"""If the class labels are longer than this in total, the matrix numbers its columns instead."""


def get_test_confusion_matrix(test_evaluation: TestEvaluation | None) -> ConfusionMatrix | None:
    """Return None if there is no evaluation, or if the task is regression."""
    if test_evaluation is None or test_evaluation.confusion_matrix is None:
        return None
    return ConfusionMatrix(test_evaluation.classes, test_evaluation.confusion_matrix)


def describe_accuracy(confusion: ConfusionMatrix, is_scene: bool) -> str:
    overall, average = format_percent(confusion.overall_accuracy), format_percent(confusion.average_accuracy)
    kappa = f"{confusion.kappa:.4f}".replace("nan", "undefined")
    if is_scene:
        return f"Overall accuracy {overall}, average accuracy {average}, kappa {kappa}."
    return f"Accuracy {overall}, balanced accuracy {average}, kappa {kappa}."


def build_class_score_table(confusion: ConfusionMatrix, is_scene: bool) -> TextTable:
    names = (
        ["producer's accuracy (recall)", "user's accuracy (precision)"]
        if is_scene
        else ["recall", "precision"]
    )
    header = ["class", "support", *names, "F1"]
    class_scores = zip(confusion.recall, confusion.precision, confusion.f1, strict=True)
    rows = [
        [label, f"{support:,}", *map(format_percent, scores)]
        for label, support, scores in zip(confusion.classes, confusion.support, class_scores, strict=True)
    ]
    return TextTable(header, rows)


def build_confusion_matrix_table(confusion: ConfusionMatrix) -> TextTable:
    row_labels = column_labels = list(confusion.classes)
    if sum(map(len, row_labels)) > MAX_HEADER_LENGTH:
        column_labels = [f"({number})" for number in range(1, len(row_labels) + 1)]
        row_labels = [f"{number} {label}" for number, label in zip(column_labels, row_labels, strict=True)]
    rows = [
        [label, *(str(count or ".") for count in counts)]
        for label, counts in zip(row_labels, confusion.counts, strict=True)
    ]
    return TextTable(["true \\ predicted", *column_labels], rows)


def format_confusion_blocks(confusion: ConfusionMatrix, is_scene: bool) -> list[str]:
    """Return three blocks of text: the accuracy sentence, the matrix and the per-class scores."""
    if len(confusion.classes) <= MAX_PRINTED_CLASSES:
        matrix = build_confusion_matrix_table(confusion).to_text()
    else:
        matrix = "The confusion matrix is in `hpcval results --format json`."
    return [
        describe_accuracy(confusion, is_scene),
        matrix,
        build_class_score_table(confusion, is_scene).to_text(),
    ]
