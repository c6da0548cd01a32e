"""Splitting of delimited text into fields with Arrow.

Arrow accepts any quoting and treats padding as data, so text passes through `normalize_records` first.
The text must have been read with universal newlines, so that it contains no carriage return.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from hpcval.batch.data.formats.table_builder import Row
from hpcval.batch.data.tables.arrow_csv import read_arrow_columns
from hpcval.batch.data.tables.cells import CELL_SEPARATOR, ArrowText

WHITE_SPACE = " "
"""The delimiter that stands for any run of spaces and tabs."""

_QUOTED_FIELD = r'"[^"]*+(?:""[^"]*+)*+"'
# Neither byte occurs in UTF-8.
_RECORD_END = b"\xff"
_COMMA = b"\xfe"


class NormalizedText(NamedTuple):
    records: str
    """Complete, correctly quoted records, each ending in a newline."""
    remainder: str = ""
    """The text from the first record with an unclosed or malformed quoted field."""
    is_malformed: bool = False
    """Whether text follows that field's closing quote. If not, further lines may still close the field."""


def normalize_records(text: str, delimiter: str) -> NormalizedText:
    """Check the quoting of `text`, which ends in a newline, and remove the padding that Arrow would keep.

    Padding is the spaces around a quoted field and, if `delimiter` is WHITE_SPACE, all redundant white space.
    """
    if delimiter != WHITE_SPACE and not any(character in text for character in f'"\ufeff{CELL_SEPARATOR}'):
        return NormalizedText(text)
    text = f"\n{text}".replace("\n\ufeff", "\n").replace(CELL_SEPARATOR, " ")
    if delimiter == WHITE_SPACE:
        text = "\n".join(map(str.strip, text.split("\n"))).replace("\t", " ")
        if '"' not in text:
            text = _collapse_spaces(text)
    has_space_runs = delimiter == WHITE_SPACE and "  " in text
    if '"' not in text or (not has_space_runs and _has_only_enclosing_quotes(text, delimiter)):
        return NormalizedText(text[1:])

    # Each match adds four parts: the preceding delimiter, then either a quoted field or, if that is invalid,
    # the rest of the text, and then the unquoted text up to the next match.
    boundary = f"[{re.escape(delimiter)}\n]"
    padding = "" if delimiter == WHITE_SPACE else " *+"
    pattern = f'({boundary}) *+(?:({_QUOTED_FIELD}){padding}(?={boundary})|(".*))'
    parts = [part or "" for part in re.split(pattern, text, flags=re.DOTALL)]
    if has_space_runs:
        parts[::4] = _collapse_spaces(CELL_SEPARATOR.join(parts[::4])).split(CELL_SEPARATOR)
    if len(parts) == 1 or not (invalid_tail := parts[-2]):
        return NormalizedText("".join(parts)[1:])
    index = next(index for index in reversed(range(len(parts))) if index % 4 < 2 and "\n" in parts[index])
    before, newline, after = parts[index].rpartition("\n")
    return NormalizedText(
        records="".join([*parts[:index], before, newline])[1:],
        remainder="".join([after, *parts[index + 1 :]]),
        is_malformed=re.match(_QUOTED_FIELD, invalid_tail) is not None,
    )


def split_rows(records: str, delimiter: str, first_line_number: int) -> Iterator[Row]:
    """Yield the line number and the fields, without leading spaces, of each record. Lengths may vary."""
    if not records:
        return
    # Arrow needs rows of equal length, so it gets one field per row: each delimiter becomes a line ending,
    # and each newline becomes a marker row. Inside a quoted field both stay data, and are restored.
    substitutions = [(b"\n", b"\r" + _RECORD_END + b"\r"), (delimiter.encode(), b"\r"), (b",", _COMMA)]
    content = records.encode()
    for original, substitute in substitutions:
        content = content.replace(original, substitute)
    (array,) = read_fields(content, ",", 1)
    joined = ArrowText(array).join_bytes() + b"\0"
    for original, substitute in substitutions:
        if substitute[:1] in joined:  # Searching for one byte is much faster.
            joined = joined.replace(substitute, original)
    text = joined.replace(b"\0" + _RECORD_END + b"\0", b"\r").decode()

    line_number = first_line_number
    for record in text.split("\r")[:-1]:
        fields = record.split(CELL_SEPARATOR)
        yield line_number, [field.lstrip(" ") for field in fields] if " " in record else fields
        line_number += 1 + record.count("\n")


def read_fields(content: bytes, delimiter: str, column_count: int) -> list[Any]:
    """Return one binary Arrow array per column, with null for an empty field."""
    parse_options = {"delimiter": delimiter, "newlines_in_values": True}
    convert_options = {"null_values": [""], "strings_can_be_null": True}
    return read_arrow_columns(content, ["binary"] * column_count, parse_options, convert_options)


def is_arrow_delimiter(delimiter: str) -> bool:
    return delimiter.isascii() and delimiter != "\0"


def _has_only_enclosing_quotes(text: str, delimiter: str) -> bool:
    """Return whether every quote encloses a whole field or is doubled inside one: the usual, fast case."""
    if not is_arrow_delimiter(delimiter):
        return False
    codes = np.frombuffer(text.encode(), np.uint8)
    quote_indices = np.flatnonzero(codes == ord('"'))
    neighbours = np.concatenate([codes[quote_indices[0::2] - 1], codes[quote_indices[1::2] + 1]])
    return len(quote_indices) % 2 == 0 and bool(np.isin(neighbours, [*f'{delimiter}"\n'.encode()]).all())


def _collapse_spaces(text: str) -> str:
    while "  " in text:
        text = text.replace("  ", " ")
    return text
