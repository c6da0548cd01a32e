"""The fast path for text tables: Arrow splits a block into columns and converts them in the same pass."""

import re
from collections.abc import Collection, Sequence
from functools import cache, partial
from typing import Any, Literal, NamedTuple

import numpy as np

from hpcval.batch.data.formats.field_splitting import is_arrow_delimiter, read_fields
from hpcval.batch.data.tables.arrow_csv import read_arrow_columns
from hpcval.batch.data.tables.cells import ArrowText
from hpcval.batch.data.tables.converted_text import DictionaryText, FloatText
from hpcval.batch.data.tables.number_parsing import MISSING_MARKERS, is_number_like, parse_plain_column
from hpcval.engine.rows import Array

type ColumnType = Literal["float64", "dictionary", "binary"]

MAX_DICTIONARY_FRACTION = 0.25
"""A column is dictionary-encoded if at most this fraction of its sampled cells is distinct."""


class Block(NamedTuple):
    columns: list[ArrowText]
    line_indices: Array
    """Shape (row_count,): each row's line in the block, from 0."""
    blank_line_indices: list[int]


def infer_column_types(rows: Sequence[Sequence[str]], label_indices: Collection[int]) -> list[ColumnType]:
    """Choose a conversion for each column from sample `rows`. This affects only the speed.

    The columns in `label_indices` may be needed as text even if they hold numbers.
    """
    column_types: list[ColumnType] = []
    for index, cells in enumerate(zip(*rows, strict=True)):
        if index not in label_indices and parse_plain_column("\0".join(cells), ".", False) is not None:
            column_types.append("float64")
        elif any("," in cell and is_number_like(cell) for cell in cells):
            return []  # With a decimal comma, every numeric column is parsed from its text.
        else:
            has_levels = len(set(cells)) <= MAX_DICTIONARY_FRACTION * len(cells)
            column_types.append("dictionary" if has_levels else "binary")
    return column_types


class BlockSplitter:
    """Splits blocks of normalised records in which each line is blank or one row of `column_count` fields."""

    def __init__(
        self,
        delimiter: str,
        column_count: int,
        header_fields: Sequence[Sequence[str]] = (),
        column_types: Sequence[ColumnType] = (),
    ) -> None:
        self._delimiter, self._column_count, self._column_types = delimiter, column_count, column_types
        escaped = re.escape(delimiter)
        separator = f'[ "]*{escaped}[ "]*'
        header_starts = (separator.join(re.escape(name.strip()) for name in row[:2]) for row in header_fields)
        line = "|".join([rf'[\s"{escaped}]*?\n', *(f'[ "]*+(?i:{start})' for start in header_starts)])
        self._special_line, self._later_special_line = re.compile(line), re.compile(f"\n(?={line})")

    def split(self, records: str) -> Block | None:
        """Return None if a line needs to be examined separately, as a comment or a repeated header does."""
        from pyarrow import ArrowInvalid

        if not is_arrow_delimiter(self._delimiter) or not (remainder := self._remove_blank_lines(records)):
            return None
        records, blank_line_indices = remainder
        first_line = records[: records.index("\n")]
        surplus_count = 0 if '"' in first_line else first_line.count(self._delimiter) + 1 - self._column_count
        if surplus_count > 0:
            trailer = self._delimiter * surplus_count + "\n"
            records = records.replace(trailer, "\n") if records.count(trailer) == records.count("\n") else ""
        if not records or surplus_count < 0:
            return None
        try:
            columns, row_count = self._read_columns(records)
        except ArrowInvalid:
            return None
        if '"' in records and row_count != records.count("\n"):
            return None
        line_indices = np.delete(np.arange(row_count + len(blank_line_indices)), blank_line_indices)
        return Block(columns, line_indices, blank_line_indices)

    def _remove_blank_lines(self, records: str) -> tuple[str, list[int]] | None:
        """Return the other lines and the blank lines' indices, or None if there is another special line."""
        starts = [0] if self._special_line.match(records) else []
        starts += [match.end() for match in self._later_special_line.finditer(records)]
        parts, line_indices, offset, line_index = [], [], 0, -1
        for start in starts:
            end = records.index("\n", start) + 1
            if records[start:end].replace(self._delimiter, "").strip():
                return None
            parts.append(records[offset:start])
            line_index += parts[-1].count("\n") + 1
            line_indices.append(line_index)
            offset = end
        records = "".join([*parts, records[offset:]])
        return (records, line_indices) if records else None

    def _read_columns(self, records: str) -> tuple[list[ArrowText], int]:
        """Return the columns and the row count."""
        from pyarrow import ArrowInvalid

        content = records.encode()
        read_texts = cache(partial(read_fields, content, self._delimiter, self._column_count))
        # Arrow would accept nan(x) as a number.
        if self._column_types and not ("(" in records and "nan(" in records.lower()):
            try:
                arrays = self._convert_fields(content)
            except ArrowInvalid:
                read_texts()  # Raises if the rows are irregular, which says nothing about the types.
                self._column_types = ()
            else:
                character_count = len(content) // self._column_count
                columns = [
                    ArrowText(array)
                    if column_type == "binary"
                    else (FloatText if column_type == "float64" else DictionaryText)(
                        array, partial(_read_column_text, read_texts, index), character_count
                    )
                    for index, (array, column_type) in enumerate(zip(arrays, self._column_types, strict=True))
                ]
                return columns, len(arrays[0])
        return [*map(ArrowText, read_texts())], len(read_texts()[0])

    def _convert_fields(self, content: bytes) -> list[Any]:
        import pyarrow as pa

        arrow_types = {"float64": pa.float64(), "binary": pa.binary()}
        arrow_types["dictionary"] = pa.dictionary(pa.int32(), pa.binary())
        return read_arrow_columns(
            content,
            [arrow_types[column_type] for column_type in self._column_types],
            {"delimiter": self._delimiter, "newlines_in_values": True},
            {"null_values": [*MISSING_MARKERS], "strings_can_be_null": False},
        )


def _read_column_text(read_texts: Any, column_index: int) -> Any:
    return read_texts()[column_index]
