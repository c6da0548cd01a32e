"""The merged cells of a worksheet. The file stores a value only in the first cell of each range."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from hpcval.batch.data.formats.table_builder import Row

_MERGE_ELEMENT = re.compile(rb"""<(?:\w+:)?mergeCell\s[^>]*?ref=["']([A-Z]+\d+:[A-Z]+\d+)["']""")
_BLOCK_BYTES = 2**20
_MAX_ELEMENT_BYTES = 256


class MergedRange(NamedTuple):
    """Row and column numbers count from 1 and are inclusive."""

    first_column: int
    first_row: int
    last_column: int
    last_row: int

    @property
    def is_vertical(self) -> bool:
        return self.last_row > self.first_row


def read_merged_ranges(sheet: Any) -> set[MergedRange]:
    """Scan the sheet's XML, since openpyxl's streaming mode does not report merged cells."""
    from openpyxl.utils import range_boundaries

    references: set[bytes] = set()
    with sheet._get_source() as stream:
        text = b""
        while block := stream.read(_BLOCK_BYTES):
            text = text[-_MAX_ELEMENT_BYTES:] + block
            if b"mergeCell" in text:
                references.update(_MERGE_ELEMENT.findall(text))
    return {MergedRange(*range_boundaries(reference.decode())) for reference in references}


def fill_merged_rows(rows: Iterable[Row], ranges: Iterable[MergedRange]) -> Iterator[Row]:
    """Copy the value of each range down its first column."""
    values: dict[MergedRange, str] = {}
    for (row_number, fields), row_ranges in _pair_with_ranges(rows, ranges):
        for merged in row_ranges:
            index = merged.first_column - 1
            if value := values.setdefault(merged, fields[index] if index < len(fields) else ""):
                fields += [""] * (index + 1 - len(fields))
                fields[index] = value
        yield row_number, fields


def fill_merged_columns(rows: Iterable[Row], ranges: Iterable[MergedRange]) -> Iterator[Row]:
    """Copy the value of each range across its columns, except in a caption, which is alone in its row."""
    for (row_number, fields), row_ranges in _pair_with_ranges(rows, ranges):
        if row_ranges and sum(map(bool, fields)) > 1:
            for merged in row_ranges:
                for index in range(merged.first_column, min(merged.last_column, len(fields))):
                    fields[index] = fields[merged.first_column - 1]
        yield row_number, fields


def _pair_with_ranges(
    rows: Iterable[Row], ranges: Iterable[MergedRange]
) -> Iterator[tuple[Row, list[MergedRange]]]:
    """Yield each of the ascending `rows` with the ranges that span it."""
    pending = sorted(ranges, key=lambda merged: -merged.first_row)
    active: list[MergedRange] = []
    for row in rows:
        while pending and pending[-1].first_row <= row[0]:
            active.append(pending.pop())
        active = [merged for merged in active if merged.last_row >= row[0]]
        yield row, active
