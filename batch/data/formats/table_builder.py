"""Assembly of the rows of a text file or a worksheet into tables. Skipped rows are reported in notes."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from hpcval.batch.data import limits
from hpcval.batch.data.formats.header_detection import HeaderDetector, count_matching_names
from hpcval.batch.data.tables.cells import Cells, join_cells
from hpcval.batch.data.tables.table import Table, generate_column_names, normalize_name
from hpcval.batch.data.tables.text_table import TextTable, build_transposition_error
from hpcval.engine.errors import InputError
from hpcval.engine.rows import Array
from hpcval.engine.text import format_count

type Row = tuple[int, list[str]]
"""The number of a row's first line, from 1, and its fields."""

MAX_SAMPLE_ROWS = 400
MAX_SAMPLE_CELLS = 200_000
CHUNK_CELL_COUNT = 2**17
"""Small enough that a chunk's cells are still in the CPU cache when they are joined."""


class HeaderHints(NamedTuple):
    """What is known about a table's header before the table is read."""

    names: Sequence[str] = ()
    """Column names that the header should contain."""
    line_number: int | None = None
    """The header's line; 0 if there is no header, None if unknown."""
    keeps_empty_rows: bool = False
    """Whether an empty row is a row of missing values, as in a file to predict, and is not skipped."""


def is_blank_row(fields: Sequence[str]) -> bool:
    return not any(map(str.strip, fields))


def count_lines(fields: Sequence[str]) -> int:
    """Return the number of lines that a row of a text file spans. Quoted fields may contain newlines."""
    return 1 + "".join(fields).count("\n")


def take_sample(rows: Iterable[Row]) -> list[Row]:
    """Return the first rows, for header detection. A run of blank rows counts as one."""
    sample: list[Row] = []
    cell_count = 0
    for line_number, fields in rows:
        if not is_blank_row(fields) or (sample and not is_blank_row(sample[-1][1])):
            sample.append((line_number, fields))
            cell_count += len(fields)
        if len(sample) >= MAX_SAMPLE_ROWS or (cell_count > MAX_SAMPLE_CELLS and len(sample) >= 12):
            break
    return sample


class TableBuilder:
    """Detects the header in `sample`, then builds tables from the rows from `first_data_line` onwards.

    `unit` is "line" for a text file and "row" for a worksheet. All tables share one list of notes.
    """

    def __init__(
        self, sample: Sequence[Row], source: str, unit: str, hints: HeaderHints, delimiter: str = ""
    ) -> None:
        self._source, self._unit, self._delimiter = source, unit, delimiter
        rows = [row for row in sample if not is_blank_row(row[1])]
        if not rows or (hints.line_number and rows[0][0] != hints.line_number):
            subject = (
                f"{unit} {hints.line_number}, which `header` names," if hints.line_number else "the table"
            )
            raise InputError(f"{source}: {subject} is empty; check the file")
        detector = HeaderDetector([fields for _, fields in rows])
        limits.check_column_count(detector.column_count, source)
        header_index = self._find_header(detector, rows, hints)
        start_index = detector.find_headerless_start() if header_index is None else header_index
        start_line = rows[start_index][0]

        self._has_header = header_index is not None
        self._notes = (
            [f"the table starts at {unit} {start_line}; earlier {unit}s are skipped"] if start_index else []
        )
        header_rows: list[Row] = []
        if self._has_header:
            names = detector.get_names(start_index)
            header_rows = rows[start_index : start_index + 1 + detector.count_extra_rows(start_index)]
            self._check_row_names(header_rows, hints.names)
            last_line, last_fields = header_rows[-1]
            self.first_data_line = last_line + (count_lines(last_fields) if unit == "line" else 1)
            self._notes += [
                f"{unit} {line_number} is a further header {unit}, such as units, and is skipped"
                for line_number, _ in header_rows[1:]
            ]
        else:
            names = [""] * detector.column_count
            self.first_data_line = start_line
            self._notes.append("the table has no header, so its columns are numbered")
        self.names = [
            name or default for name, default in zip(names, generate_column_names(len(names)), strict=True)
        ]
        # In a single column, a cell that equals the name may be a value.
        self.header_fields = [fields for _, fields in header_rows] if len(names) > 1 else []
        """The fields of each header line. Concatenated files repeat these lines."""
        self._normalized_headers = [*map(_normalize_fields, self.header_fields)]
        self._header_texts = {text for fields in self._normalized_headers for text in fields}
        self._header_starts = {
            spelling
            for field in [*(self.header_fields or [[]])[0], *(fields[0] for fields in self.header_fields)]
            for spelling in (field, field.strip(), field.lower(), field.upper(), field.capitalize())
        }
        """The first fields of the rows that may repeat a header line, in any column order."""
        self._keeps_empty_rows = hints.keeps_empty_rows
        self.pending_line_numbers: list[int] = []
        """Blank lines that become rows of missing values once a data row follows."""
        self.empty_row_locations: list[int] = []
        self._has_rows = False
        self._skipped_kinds: set[str] = set()
        self._pending_notes: list[str] = []
        """Notes on skipped rows. They are published once a data row follows, so trailing ones get none."""

    def build_from_columns(
        self, line_numbers: Array, columns: list[Cells], blank_line_numbers: Sequence[int]
    ) -> Table:
        """Return a table from columns that contain only data rows, read without `blank_line_numbers`."""
        self._publish_notes()
        if blank_line_numbers:
            self._record_skipped(f"empty {self._unit}s", blank_line_numbers[0])
            if blank_line_numbers[0] < line_numbers[-1]:
                self._publish_notes()
        return self._build_table(line_numbers, columns)

    def build_from_rows(self, rows: Iterable[Row]) -> Iterator[Table]:
        """Yield `rows` in chunks, without blank rows and comments. Reject a row of the wrong length."""
        data_rows = self._filter_rows(rows)
        while chunk := list(islice(data_rows, max(64, CHUNK_CELL_COUNT // len(self.names)))):
            line_numbers, row_fields = zip(*chunk, strict=True)
            yield self._build_table(np.array(line_numbers), [*map(join_cells, zip(*row_fields, strict=True))])

    def check_has_rows(self) -> None:
        if not self._has_rows:
            raise InputError(f"{self._source}: the table has a header but no rows; export it again")

    def _build_table(self, line_numbers: Array, columns: list[Cells]) -> Table:
        self._has_rows = True
        return TextTable(
            self._source,
            self.names,
            columns,
            line_numbers,
            self._unit,
            has_header=self._has_header,
            notes=self._notes,
            empty_row_locations=self.empty_row_locations,
            delimiter=self._delimiter,
        )

    def _find_header(self, detector: HeaderDetector, rows: Sequence[Row], hints: HeaderHints) -> int | None:
        """Return the header's index in `rows`, or None if there is no header."""
        if hints.line_number is not None:
            return 0 if hints.line_number else None
        if (header_index := detector.find_by_names(hints.names)) is not None:
            if detector.is_transposed_row(header_index, hints.names[0]):
                location = f"{self._source}, {self._unit} {rows[header_index][0]}"
                raise build_transposition_error(location, hints.names[0])
            return header_index
        if (header_index := detector.find_by_content()) is None:
            ambiguous_index = detector.find_numeric_header()
        else:
            ambiguous_index = header_index if detector.is_ambiguous(header_index) else None
        if ambiguous_index is not None:
            line_number = rows[ambiguous_index][0]
            raise InputError(
                f"{self._source}, {self._unit} {line_number}: this may be a header or a row of data; name "
                f"`target` as it is written there, or set header = {line_number}, or header = 0 if there is "
                "no header"
            )
        return header_index

    def _check_row_names(self, header_rows: Sequence[Row], expected_names: Sequence[str]) -> None:
        """Reject a further header line that starts with an expected name that the first one lacks."""
        for line_number, fields in header_rows[1:]:
            if count_matching_names(fields[:1], expected_names) > count_matching_names(
                header_rows[0][1], expected_names
            ):
                raise build_transposition_error(f"{self._source}, {self._unit} {line_number}", fields[0])

    def _filter_rows(self, rows: Iterable[Row]) -> Iterator[Row]:
        column_count, unit, header_starts = len(self.names), self._unit, self._header_starts
        for row in rows:
            line_number, fields = row
            if not (fields and fields[0].strip()) and is_blank_row(fields):
                if not self._keeps_empty_rows:
                    self._record_skipped(f"empty {unit}s", line_number)
                    if len(fields) > 1 or unit == "row":
                        self.empty_row_locations.append(line_number)
                    continue
                self.pending_line_numbers.append(line_number)
                if len(fields) > 1:
                    yield from self._flush_empty_rows()
            elif fields[0] in header_starts and self._is_repeated_header(row):
                self._record_skipped("repeated headers", line_number)
            elif len(fields) != column_count and fields[0].startswith("#"):
                self._record_skipped("comments", line_number)
            elif len(fields) < column_count or any(map(str.strip, fields[column_count:])):
                actual = format_count(len(fields), "field")
                raise InputError(
                    f"{self._source}, {unit} {line_number}: {actual}, starting with "
                    f"{fields[0][:40]!r}, where the table has {column_count}; correct or remove the {unit}, "
                    "or set `delimiter` or `header` if they were detected incorrectly"
                )
            else:
                if self._pending_notes:
                    self._publish_notes()
                if self.pending_line_numbers:
                    yield from self._flush_empty_rows()
                yield row if len(fields) == column_count else (line_number, fields[:column_count])

    def _flush_empty_rows(self) -> list[Row]:
        line_numbers, self.pending_line_numbers = self.pending_line_numbers, []
        return [(line_number, [""] * len(self.names)) for line_number in line_numbers]

    def _is_repeated_header(self, row: Row) -> bool:
        """Return whether `row` equals a header line. Reject the column names in another order."""
        line_number, fields = row
        names = self._normalized_headers[0]
        if (last_field := normalize_name(fields[-1])) and last_field not in self._header_texts:
            return False
        if (normalized := _normalize_fields(fields)) in self._normalized_headers:
            return True
        if sorted(normalized) == sorted(names):
            raise InputError(
                f"{self._source}, {self._unit} {line_number}: the header is repeated with its columns in "
                "another order; give all parts of the table the same column order"
            )
        return False

    def _record_skipped(self, kind: str, line_number: int) -> None:
        if kind not in self._skipped_kinds:
            self._skipped_kinds.add(kind)
            self._pending_notes.append(f"{kind} are skipped, such as {self._unit} {line_number}")

    def _publish_notes(self) -> None:
        self._notes += self._pending_notes
        self._pending_notes = []


def _normalize_fields(fields: Sequence[str]) -> list[str]:
    """Return the normalised names, without trailing empty fields."""
    names = [*map(normalize_name, fields)]
    while names and not names[-1]:
        names.pop()
    return names
