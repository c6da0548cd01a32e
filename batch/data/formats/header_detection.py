"""Detection of the header among a table's first rows. It may follow a title, or be absent."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from itertools import filterfalse, takewhile

from hpcval.batch.data.formats.header_rows import RowComparison, count_extra_header_rows
from hpcval.batch.data.tables.number_parsing import is_missing_number, is_number_like
from hpcval.batch.data.tables.table import normalize_name

MAX_MATCHED_NAMES = 50
"""This many names suffice to distinguish the header from any other row."""


def estimate_column_count(rows: Sequence[Sequence[str]]) -> int:
    """Return the most common field count in the second half of `rows`, which is below any title."""
    return Counter(map(len, rows[len(rows) // 2 :])).most_common(1)[0][0]


def count_matching_names(fields: Sequence[str], names: Sequence[str]) -> int:
    """Return how many of `names` are among `fields`."""
    if not names:
        return 0
    line = normalize_name(" ".join(fields))
    candidates = {name for name in map(normalize_name, names[:MAX_MATCHED_NAMES]) if name in line}
    if not candidates:
        return 0
    return len(candidates & {normalize_name(field.removeprefix("# ")) for field in fields})


class HeaderDetector:
    """Heuristics over the first non-blank rows of a table. Every index refers to `rows`."""

    def __init__(self, rows: Sequence[list[str]]) -> None:
        self.rows, self.column_count = rows, estimate_column_count(rows)

    def find_by_names(self, names: Sequence[str]) -> int | None:
        """Return the row that has most of `names`. This also finds a numeric header, such as wavelengths."""
        match_counts = [count_matching_names(fields, names) for fields in self.rows]
        candidates = (
            index
            for index, match_count in enumerate(match_counts)
            if match_count
            and self._can_be_header(index)
            and (index <= self._first_data_index or not self._is_data(index))
        )
        return max(
            candidates,
            key=lambda index: (match_counts[index], *self._score_header(index), -index),
            default=None,
        )

    def find_by_content(self) -> int | None:
        """Return the most plausible header above the first row of data."""
        if self._first_data_index == len(self.rows):
            # All columns are text. A header's names do not recur in their columns.
            header_index = next(filter(self._can_be_header, range(len(self.rows))), 0)
            return None if self._has_recurring_name(header_index) else header_index
        if self._is_range_header(self._first_data_index):
            return self._first_data_index
        candidates = list(filter(self._can_be_header, range(self._first_data_index)))
        if len(candidates) > 1 and self._has_recurring_name(candidates[-1]):
            candidates.pop()  # It is a row of data with an invalid number.
        return max(candidates, key=lambda index: (*self._score_header(index), index), default=None)

    def is_ambiguous(self, header_index: int) -> bool:
        """Return whether the header could equally be a valid or an invalid row of data."""
        fields = self.rows[header_index]
        if 2 * sum(map(is_number_like, fields)) < self.column_count:
            return False
        return bool(fields[0]) or not self._is_range_header(header_index)

    def find_numeric_header(self) -> int | None:
        """Return the first row of data if it differs from the others as a header of wavelengths would."""
        if (index := self._first_data_index) == len(self.rows):
            return None
        later_rows = self._list_later_rows(index)
        comparison = RowComparison(
            self.rows[index], later_rows, self._numeric_column_indices, self.column_count
        )
        return index if comparison.is_numeric_header() else None

    def count_extra_rows(self, header_index: int) -> int:
        """Return the number of further header lines, such as units, directly below the names."""
        rows = list(takewhile(self.rows[header_index].__ne__, self.rows[header_index + 1 :]))
        return count_extra_header_rows(rows, self._numeric_column_indices, self.column_count)

    def is_transposed_row(self, index: int, name: str) -> bool:
        """Return whether the row holds the values of `name`, below a header that names the samples."""
        first_field, *values = self.rows[index]
        if not index or normalize_name(first_field) != normalize_name(name):
            return False
        sample_names, row_names = self.rows[index - 1][1:], [row[0] for row in self.rows[index:]]
        return (
            len(set(sample_names) - {""}) == len(values) == self.column_count - 1 > 1
            and len(set(row_names)) == len(row_names)
            and 0 not in self._numeric_column_indices
            and (len(set(values)) < len(values) or all(map(is_number_like, values)))
        )

    def find_headerless_start(self) -> int:
        """Return the first row that is not a title. An invalid row counts, so that it is not skipped."""
        return next(filterfalse(self._is_title, range(len(self.rows))), 0)

    def get_names(self, header_index: int) -> list[str]:
        fields = self._strip_header(header_index)
        names = [unicodedata.normalize("NFC", " ".join(field.split())) for field in fields]
        data_rows = self.rows[header_index + 1 :]
        # R writes no header field above its row names, which are distinct.
        row_names = {row[0] for row in data_rows if len(row) == self.column_count}
        has_row_names = (
            len(names) == self.column_count - 1 > 1
            and len(row_names) == len(data_rows)
            and any(row[-1].strip() for row in data_rows)
        )
        return ["", *names] if has_row_names else names

    def _list_later_rows(self, index: int) -> list[list[str]]:
        """Return the rows below `index`, except its copies, since concatenated files repeat their header."""
        return [fields for fields in self.rows[index + 1 :] if fields != self.rows[index]]

    def _has_recurring_name(self, index: int) -> bool:
        return any(
            name == cell != ""
            for fields in self._list_later_rows(index)
            for name, cell in zip(self.rows[index], fields, strict=False)
        )

    def _strip_header(self, index: int) -> list[str]:
        """Remove surplus empty fields and a prefix: the `#` of NumPy and gnuplot, or a word like `Data:`."""
        first_field, *other_fields = self.rows[index]
        if len(other_fields) == self.column_count and re.fullmatch(r"[#%]+|\w+:", first_field):
            return other_fields
        fields = [first_field.removeprefix("# "), *other_fields]
        while len(fields) > self.column_count and not fields[-1].strip():
            fields.pop()
        return fields

    @cached_property
    def _numeric_column_indices(self) -> list[int]:
        later_rows = [row for row in self.rows[len(self.rows) // 2 :] if len(row) == self.column_count][-20:]
        columns = (list(filterfalse(is_missing_number, column)) for column in zip(*later_rows, strict=True))
        return [
            index for index, cells in enumerate(columns) if 2 * sum(map(is_number_like, cells)) > len(cells)
        ]

    @cached_property
    def _first_data_index(self) -> int:
        return next(filter(self._is_data, range(len(self.rows))), len(self.rows))

    @cached_property
    def _max_filled_count(self) -> int:
        """The most non-empty cells in a row. Unlike `column_count`, it excludes a sheet's empty margins."""
        return max(sum(map(bool, fields)) for fields in self.rows)

    def _is_data(self, index: int) -> bool:
        fields = self.rows[index]
        if len(fields) != self.column_count:
            return False
        cells = [fields[column_index] for column_index in self._numeric_column_indices]
        return any(map(str.strip, cells)) and all(
            is_number_like(cell) or is_missing_number(cell) for cell in cells
        )

    def _is_title(self, index: int) -> bool:
        fields = self.rows[index]
        if self._is_data(index) or 2 * sum(map(is_number_like, fields)) > len(fields):
            return False
        return fields[0].startswith("#") or not self._can_be_header(index)

    def _can_be_header(self, index: int) -> bool:
        """Require nearly all fields, and distinct names for half of them (more than half if over two)."""
        if len(self.rows[index]) < self.column_count - 1:
            return False
        field_count = min(self.column_count, 20, self._max_filled_count)
        doubled_name_count = 2 * self._count_distinct_names(index)
        return (
            doubled_name_count > field_count
            if self._max_filled_count > 2
            else doubled_name_count >= field_count
        )

    def _score_header(self, index: int) -> tuple[bool, bool, int]:
        """Return a sort key that is higher for a more plausible header."""
        fields = self._strip_header(index)
        has_no_numbers = not any(map(is_number_like, fields))
        return len(fields) <= self.column_count, has_no_numbers, self._count_distinct_names(index)

    def _count_distinct_names(self, index: int) -> int:
        return len({field.strip() for field in self._strip_header(index)} - {""})

    def _is_range_header(self, index: int) -> bool:
        """Return whether the row is pandas's default header: 0, 1, 2..."""
        numbers = [field for field in self.rows[index] if is_number_like(field)]
        return len(numbers) > 2 and numbers == [str(number) for number in range(len(numbers))]
