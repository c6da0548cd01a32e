"""Recognition of header lines that resemble data: numeric names, units, and Orange's types and roles."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from hpcval.batch.data.tables.number_parsing import (
    MISSING_MARKERS,
    is_missing_number,
    is_number_like,
    parse_number,
)
from hpcval.engine.rows import Array

MAX_EXTRA_HEADER_ROWS = 4
MIN_REFERENCE_ROWS = 8
"""Fewer rows do not establish a column's range or its levels."""

_ORANGE_TYPE = re.compile(r"|[cdst]|continuous|discrete|string|text|time|\S+( \S+)+")
_ORANGE_ROLE = re.compile(r"((class|meta|ignore|weight|[cmiw]|\S+=\S+)( |$))*")
_MEASUREMENT = re.compile(r"[<>≤≥].*|[-+$€£¥~]?\s?[\d.,]*\d\s?[^\d/]*")
"""A value with a unit or a detection limit, which is invalid data and not a header."""


def count_extra_header_rows(rows: Sequence[list[str]], numeric_indices: Sequence[int], width: int) -> int:
    """Return how many of `rows`, which follow the column names, are further header lines.

    `numeric_indices` are the numeric columns of the table, which has `width` columns.
    """
    if _has_orange_header(rows):
        return 2
    row_count = 0
    while row_count < min(MAX_EXTRA_HEADER_ROWS, len(rows) - 1):
        comparison = RowComparison(rows[row_count], rows[row_count + 1 :], numeric_indices, width)
        # Only the first extra line needs two cells of evidence: a single one may be a typing error.
        if not comparison.is_annotation(min_cell_count=1 if row_count else 2):
            break
        row_count += 1
    return row_count


def _has_orange_header(rows: Sequence[list[str]]) -> bool:
    return (
        len(rows) > 2
        and "class" in rows[1]
        and all(map(_ORANGE_TYPE.fullmatch, rows[0]))
        and all(map(_ORANGE_ROLE.fullmatch, rows[1]))
    )


class RowComparison:
    """Compares one row with the rows below it, column by column."""

    def __init__(
        self, fields: list[str], later_rows: Sequence[list[str]], numeric_indices: Sequence[int], width: int
    ) -> None:
        self._is_too_long = any(map(str.strip, fields[width:]))
        self._cells = [field.strip() for field in fields[:width]] + [""] * (width - len(fields))
        self._later_rows = [row for row in later_rows if len(row) >= width]
        self._numeric_indices = numeric_indices
        text_indices = sorted(set(range(width)).difference(numeric_indices))
        self._has_text_columns = bool(text_indices)
        self._text_indices = [index for index in text_indices if self._cells[index] not in MISSING_MARKERS]
        """The text columns in which the row has a value."""

    def is_numeric_header(self) -> bool:
        """Return whether the row, in which the numeric columns have numbers, may name the columns."""
        if len(self._later_rows) < MIN_REFERENCE_ROWS or self._has_recurring_text():
            return False
        if self._count_new_levels():
            return True
        if len(self._numbers) < 2 or len(np.unique(self._numbers)) < len(self._numbers):
            return False
        is_unusually_sorted = (
            len(self._numbers) >= 8
            and _is_monotonic(self._numbers)
            and np.mean([*map(_is_monotonic, self._later_numbers)]) < 0.1
        )
        return bool(is_unusually_sorted) or self._is_out_of_range()

    def is_annotation(self, min_cell_count: int) -> bool:
        """Return whether the row describes the columns, by at least `min_cell_count` cells."""
        if self._is_too_long or self._cells[0].startswith("#"):
            return False
        cells = [self._cells[index] for index in self._numeric_indices]
        if any(map(_MEASUREMENT.fullmatch, cells)) or any(map(is_number_like, cells)):
            return self._is_numbering_row() or self._is_wavelength_row()
        if self._has_recurring_text():
            return False
        word_indices = [index for index in self._numeric_indices if not is_missing_number(self._cells[index])]
        if any(self._count_values(index)[self._cells[index]] for index in word_indices):
            return False
        new_level_count = self._count_new_levels()
        has_only_labels = not word_indices and 0 < new_level_count == len(self._text_indices)
        if has_only_labels and len(self._cells) > 1:
            return True
        return len(word_indices) + new_level_count >= min_cell_count

    def _is_numbering_row(self) -> bool:
        """Return whether the row numbers the columns from 1, including a column of text."""
        is_range = all(cell == str(number) for number, cell in enumerate(self._cells, 1))
        return is_range and not self._has_recurring_text() and self._count_new_levels() > 0

    def _is_wavelength_row(self) -> bool:
        return (
            len(self._later_rows) >= MIN_REFERENCE_ROWS
            and len(self._numbers) >= 4
            and self._has_text_columns
            and _is_monotonic(self._numbers)
            and not self._has_recurring_text()
            and self._is_out_of_range()
        )

    def _count_values(self, column_index: int) -> Counter[str]:
        return Counter(row[column_index].strip() for row in self._later_rows)

    def _has_recurring_text(self) -> bool:
        return any(self._count_values(index)[self._cells[index]] for index in self._text_indices)

    def _count_new_levels(self) -> int:
        """Count the row's texts in columns whose other values nearly all recur. None of them recurs."""
        if len(self._later_rows) < MIN_REFERENCE_ROWS:
            return 0
        level_counts = (self._count_values(index).values() for index in self._text_indices)
        # One further singleton may be the next header line.
        return sum(list(counts).count(1) <= 1 + len(self._later_rows) // 50 for counts in level_counts)

    def _is_out_of_range(self) -> bool:
        """Return whether nearly every number lies outside its column's range by more than that range."""
        low, high = np.fmin.reduce(self._later_numbers), np.fmax.reduce(self._later_numbers)
        distances = np.maximum(low - self._numbers, self._numbers - high)
        return bool(np.mean(distances > high - low) > 0.75)

    @cached_property
    def _numbers(self) -> Array:
        return self._parse_numbers(self._cells)

    @cached_property
    def _later_numbers(self) -> Array:
        return np.array([*map(self._parse_numbers, self._later_rows[:100])])

    def _parse_numbers(self, fields: Sequence[str]) -> Array:
        """Parse the first numeric columns. The decimal mark is not known yet, so accept either."""
        cells = (fields[index].replace(",", ".") for index in self._numeric_indices[:50])
        return np.array([parse_number(cell, ".") for cell in cells], np.float64)


def _is_monotonic(numbers: Array) -> bool:
    with np.errstate(invalid="ignore", over="ignore"):
        steps = np.diff(numbers)
    return bool((steps > 0).all() or (steps < 0).all())
