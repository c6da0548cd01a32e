"""Parsing of numbers with either decimal mark, thousands separators and missing-value markers."""

import re
import unicodedata
from itertools import zip_longest

import numpy as np

from hpcval.batch.data.tables.arrow_csv import MAX_ARROW_BLOCK_BYTES, read_arrow_columns
from hpcval.batch.data.tables.cells import (
    CELL_SEPARATOR,
    ArrowText,
    Cells,
    TextCells,
    convert_arrow_floats,
    get_chunks,
)
from hpcval.batch.data.tables.table import Table
from hpcval.batch.data.tables.text_table import TextTable
from hpcval.engine.rows import Array

MISSING_MARKERS = frozenset({"", "NA", "N/A", "n/a", "NaN", "nan", "null", "NULL", "?", "#N/A", "<NA>"})
NUMERIC_MISSING_MARKERS = frozenset({*map(str.lower, MISSING_MARKERS), "none", "-", "--", ".", "n.a."})
"""Lower-case markers for numeric columns, in which they cannot be category names."""

TYPED_NUMBER_SUFFIX = "\v"
"""White space appended to the value of a workbook's number cell, to which `decimal` does not apply."""

MIN_ARROW_CELL_COUNT = 2**17
"""Python converts a smaller table in less time than Arrow's compute module takes to import."""

_NUMBER_LIKE = re.compile(r"[-+\u2212]?[.,]?\d[\d.,'\u00a0\u202f]*([eE][-+]?\d+)?")
_GROUPED_NUMBER = {
    mark: re.compile(
        rf"[-+]?[1-9]\d{{0,2}}(?P<separator>[{other_mark}' ])\d{{3}}((?P=separator)\d{{3}})*([{mark}]\d*)?"
    )
    for mark, other_mark in (".,", ",.")
}
_UNAMBIGUOUS_DECIMAL_CELL = {
    mark: re.compile(
        rf"(?<![^\0]) *[-+]?(?![1-9]\d{{0,2}}[{mark}]\d{{3}} *(?![^\0]))"
        rf"(\d*|\d{{1,3}}([{other_mark}' \u00a0\u202f]\d{{3}})+)[{mark}]\d+([eE][-+]?\d+)? *(?![^\0])"
    )
    for mark, other_mark in (".,", ",.")
}
"""Finds, in joined cells, a number in which the mark cannot be a thousands separator."""
_POINT_GROUPED_CELL = re.compile(r"(?<![^\0]) *[-+]?[1-9]\d{0,2}(\.\d{3})+ *(?![^\0])")
_SHORT_INTEGER_CELL = re.compile(r"(?<![^\0]) *[-+]?[1-9]\d{0,2} *(?![^\0])")


def is_number_like(cell: str) -> bool:
    return bool(_NUMBER_LIKE.fullmatch(cell.strip()))


def is_point_grouped(cell: str) -> bool:
    """Return whether the points in `cell` can be thousands separators, as in 1.234.567."""
    return bool(_POINT_GROUPED_CELL.fullmatch(cell))


def is_missing_number(cell: str) -> bool:
    return cell.strip().lower() in NUMERIC_MISSING_MARKERS


def detect_decimal_mark(table: Table, default: str | None = None) -> str | None:
    """Return the decimal mark that some cell shows unambiguously, else `default`. 1,234 is ambiguous."""
    text_columns = [
        cells
        for index, cells in enumerate(table.columns)
        if not isinstance(cells, np.ndarray) and not table.get_declared_type(index)
    ]
    if default != "," and not _may_group_with_points(table) and not any("," in text for text in text_columns):
        return default
    # The first rows nearly always decide, so search block by block and not column by column.
    blocks = zip_longest(*map(get_chunks, text_columns), fillvalue="")
    chunks = [chunk for block in blocks for chunk in block]
    for mark, pattern in _UNAMBIGUOUS_DECIMAL_CELL.items():
        if any(mark in chunk and pattern.search(str(chunk)) for chunk in chunks):
            return mark
    return default


def find_ambiguous_point(table: Table, cells: Cells) -> int | None:
    """Return the first row with a number such as 1.123 whose point may be a thousands separator.

    This presumes that no cell of `table` shows the decimal mark. Semicolons are the delimiter of locales that
    group with points. With other delimiters, the column must also have an integer such as 884.
    """
    if not _may_group_with_points(table) or isinstance(cells, np.ndarray) or "." not in cells:
        return None
    joined = str(cells)
    match = _POINT_GROUPED_CELL.search(joined)
    if match and (_get_delimiter(table) == ";" or _SHORT_INTEGER_CELL.search(joined)):
        return joined.count(CELL_SEPARATOR, 0, match.start())
    return None


def parse_plain_column(cells: TextCells, decimal_mark: str | None, use_arrow: bool) -> Array | None:
    """Fast path: return the values if every cell is a plain number or missing, else None."""
    parts = []
    for chunk in get_chunks(cells):
        can_cast = use_arrow and decimal_mark != ","
        values = chunk.cast_to_floats() if can_cast and isinstance(chunk, ArrowText) else None
        if values is None and (values := _parse_joined_cells(str(chunk), decimal_mark, use_arrow)) is None:
            return None
        parts.append(values)
    return np.concatenate(parts)


def parse_with_arrow(joined: str, decimal_mark: str) -> Array | None:
    """Return the values of joined cells if each is a plain number or in MISSING_MARKERS, else None."""
    from pyarrow import ArrowInvalid

    # Arrow would accept nan(x) as a number, and would skip a leading byte-order mark.
    if any(character in joined for character in "\n\r(\ufeff"):
        return None
    content = f"{joined}\n".encode(errors="replace").replace(CELL_SEPARATOR.encode(), b"\n")
    if len(content) > MAX_ARROW_BLOCK_BYTES:
        return None
    parse_options = {"delimiter": "\x1f", "quote_char": False}
    convert_options = {"decimal_point": decimal_mark, "null_values": [*MISSING_MARKERS]}
    try:
        (array,) = read_arrow_columns(content, ["float64"], parse_options, convert_options)
    except ArrowInvalid:
        return None
    return convert_arrow_floats(array)


def parse_number(cell: str, decimal_mark: str | None) -> float | None:
    """Return the value, NaN if it is missing, or None for text. Without `decimal_mark`, 1,234 is text."""
    if cell.endswith(TYPED_NUMBER_SUFFIX):
        decimal_mark = "."
    if not cell.isascii():
        cell = unicodedata.normalize("NFKC", cell).replace("\u2212", "-")
    cell = cell.strip()
    if cell.lower() in NUMERIC_MISSING_MARKERS:
        return np.nan
    grouped = _GROUPED_NUMBER[decimal_mark or "."].fullmatch(cell)
    if grouped and (decimal_mark or grouped["separator"] != ","):
        cell = cell.replace(grouped["separator"], "")
    if "_" in cell or (decimal_mark == "," and "." in cell):
        return None
    try:
        return float(cell.replace(",", ".") if decimal_mark == "," else cell)
    except ValueError:
        return None


def format_numeric_label(value: float) -> str:
    """Return the shortest text that identifies `value`, such as "1" for 1.0."""
    return str(int(value)) if float(value).is_integer() else repr(float(value))


def _get_delimiter(table: Table) -> str:
    return table.delimiter if isinstance(table, TextTable) else ""


def _may_group_with_points(table: Table) -> bool:
    return _get_delimiter(table) not in ("", ",")


def _parse_joined_cells(joined: str, decimal_mark: str | None, use_arrow: bool) -> Array | None:
    if "_" in joined or (decimal_mark == "," and "." in joined):
        return None
    amortizes_call = use_arrow and len(joined) >= MIN_ARROW_CELL_COUNT / 8
    if amortizes_call and (values := parse_with_arrow(joined, decimal_mark or ".")) is not None:
        return values
    cells = (joined.replace(",", ".") if decimal_mark == "," else joined).split(CELL_SEPARATOR)
    if not MISSING_MARKERS.isdisjoint(cells):
        cells = ["nan" if cell in MISSING_MARKERS else cell for cell in cells]
    try:
        return np.fromiter(map(float, cells), np.float64, len(cells))
    except ValueError:
        return None
