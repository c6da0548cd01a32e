"""The table of candidates, preformatted so that sorting and filtering need no access to the results."""

import math
import operator
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

from rich.text import Text

from hpcval.batch.analysis.ranking import rank_candidates
from hpcval.batch.output.candidate_table import (
    INELIGIBLE_MARKER,
    SELECTED_MARKER,
    build_candidate_table,
    format_marker_legend,
)
from hpcval.batch.output.text_table import TextTable
from hpcval.tui.state.results_snapshot import ResultsSnapshot
from hpcval.tui.theme import SUCCESS, WARNING
from hpcval.tui.widgets.virtual_table import TableColumn, TableRow

COMPARISON_OPERATORS: dict[str, Callable[[Any, Any], bool]] = {
    "<=": operator.le,
    ">=": operator.ge,
    "<": operator.lt,
    ">": operator.gt,
    "=": partial(math.isclose, rel_tol=1e-5),
}
MARKER_STYLES = {SELECTED_MARKER: f"bold {SUCCESS}", INELIGIBLE_MARKER: str(WARNING)}
LEADING_COLUMN_COUNT = 4
"""The marker, the validation score, its standard error and the training score."""


def build_scores_first_table(snapshot: ResultsSnapshot, candidate_indices: Sequence[int]) -> TextTable:
    """Return the results table with the score columns left of the hyperparameters, which may be many."""
    table = build_candidate_table(snapshot.results, snapshot.decision, candidate_indices)
    column_count = len(table.header)
    se_index = column_count - 2 if table.header[-1] == "note" else column_count - 1
    training_index, validation_index = se_index - 2, se_index - 1
    parameter_indices = range(1, training_index)
    column_order = [0, validation_index, se_index, training_index, *parameter_indices]
    column_order += range(se_index + 1, column_count)
    titles = [table.header[index] for index in column_order]
    titles[1], titles[3] = "validation", "training"
    rows = [[row[index] for index in column_order] for row in table.rows]
    text_column_indices = {
        *table.left_aligned_columns,
        *(index for index in parameter_indices if any(row[index][:1].isalpha() for row in table.rows)),
    }
    return TextTable(titles, rows, [column_order.index(index) for index in text_column_indices])


@dataclass(frozen=True)
class CandidateTable:
    """One row per candidate, best first."""

    candidate_indices: list[int]
    titles: list[str]
    columns: list[TableColumn]
    rows: list[TableRow]
    column_texts: list[list[str]]
    column_values: list[list[float]]
    """The numeric value of each of `column_texts`, or NaN."""
    marker_legend: str

    @classmethod
    def from_snapshot(cls, snapshot: ResultsSnapshot) -> Self:
        candidate_indices = rank_candidates(snapshot.results)
        table = build_scores_first_table(snapshot, candidate_indices)
        titles = list(table.header)
        columns = [
            TableColumn(title, index not in table.left_aligned_columns) for index, title in enumerate(titles)
        ]
        rows: list[TableRow] = [
            [Text(text, MARKER_STYLES[row[0]]) for text in row] if row[0] in MARKER_STYLES else row
            for row in table.rows
        ]
        column_texts = [list(texts) for texts in zip(*table.rows, strict=True)]
        column_values = [_parse_column(texts) for texts in column_texts]
        return cls(
            candidate_indices,
            titles,
            columns,
            rows,
            column_texts,
            column_values,
            format_marker_legend(column_texts[0]),
        )

    def filter_and_sort(
        self, query: str, sort_title: str, descending: bool
    ) -> tuple[list[TableColumn], list[int]]:
        """Return the columns, with an arrow on `sort_title`, and the sorted indices of the matching rows.

        Non-numeric cells sort after numeric ones. If `sort_title` is not a column, keep the rank order.
        """
        row_indices: Sequence[int] = range(len(self.rows))
        for term in re.sub(r"\s*([<>]=?|=)\s*", r"\1", query).split():
            row_indices = list(filter(self._build_predicate(term), row_indices))
        if sort_title not in self.titles:
            return self.columns, list(row_indices)
        column_index = self.titles.index(sort_title)
        values, texts = self.column_values[column_index], self.column_texts[column_index]
        numeric_indices = [index for index in row_indices if not math.isnan(values[index])]
        numeric_indices.sort(key=values.__getitem__, reverse=descending)
        text_indices = [index for index in row_indices if math.isnan(values[index])]
        text_indices.sort(key=texts.__getitem__, reverse=descending)
        columns = list(self.columns)
        columns[column_index] = columns[column_index]._replace(
            title=sort_title + ("↓" if descending else "↑")
        )
        return columns, numeric_indices + text_indices

    def _build_predicate(self, term: str) -> Callable[[int], bool]:
        """Return a test of a row index. `term` is a substring of any cell, or a comparison such as C>=8."""
        comparison = re.fullmatch(r"(\w+)([<>]=?|=)(.*)", term)
        titles = [title.lower() for title in self.titles]
        if not comparison or comparison[1].lower() not in titles:
            return self._find_rows_containing(term.lower()).__contains__
        title, symbol, operand_text = comparison.groups()
        column_index = titles.index(title.lower())
        texts, values = self.column_texts[column_index], self.column_values[column_index]
        operand, is_satisfied = _parse_number(operand_text), COMPARISON_OPERATORS[symbol]
        if math.isnan(operand):
            return lambda index: texts[index].startswith(operand_text)
        return lambda index: is_satisfied(values[index], operand)

    def _find_rows_containing(self, substring: str) -> set[int]:
        matches = {text for texts in self.column_texts for text in set(texts) if substring in text.lower()}
        return {index for texts in self.column_texts for index, text in enumerate(texts) if text in matches}


def _parse_column(texts: list[str]) -> list[float]:
    value_by_text = {text: _parse_number(text) for text in set(texts)}
    return list(map(value_by_text.__getitem__, texts))


def _parse_number(text: str) -> float:
    """Return the displayed value of a cell (8.21 for "8.21%", 8 for "2^3"), or NaN if it is not numeric."""
    try:
        return 2.0 ** float(text[2:]) if text.startswith("2^") else float(text.rstrip("%").replace(",", ""))
    except ValueError, OverflowError:
        return math.nan
