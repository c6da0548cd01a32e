"""Reader for Weka's ARFF files, dense or sparse.

SciPy's reader rejects sparse rows and string attributes, and liac-arff rejects dates, so neither is used.
"""

import io
import re
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from functools import partial
from itertools import batched
from typing import Any

from hpcval.batch.data import limits
from hpcval.batch.data.formats.arff_header import Attribute, read_attributes, split_tokens, unquote_token
from hpcval.batch.data.formats.source_file import SourceFile
from hpcval.engine.errors import InputError
from hpcval.engine.text import format_count

CHUNK_CELL_COUNT = 2**19

type _Token = str | None
"""A value as written, or None if a sparse row omits it."""

_SPECIAL_CHARACTER = re.compile(r"""['"{}%]""")


def read_arff_chunks(source: SourceFile, encoding: str | None) -> Iterator[Any]:
    """Yield the rows as `pyarrow.Table` chunks."""
    import pyarrow as pa

    lines = _read_lines(source, encoding)
    attributes = read_attributes(lines, source)
    rows = _read_rows(lines, len(attributes), source)
    for chunk in batched(rows, max(64, CHUNK_CELL_COUNT // len(attributes)), strict=False):
        line_numbers, token_rows = zip(*chunk, strict=True)
        arrays = [
            _convert_column(tokens, attribute, line_numbers, source)
            for tokens, attribute in zip(zip(*token_rows, strict=True), attributes, strict=True)
        ]
        yield pa.table(arrays, [attribute.name for attribute in attributes])


def _read_lines(source: SourceFile, encoding: str | None) -> Iterator[tuple[int, str]]:
    # Comments are often in another encoding, so a byte that does not decode is an error only elsewhere.
    with source.open_stream() as stream, io.TextIOWrapper(stream, encoding or "utf-8-sig", "replace") as text:
        for line_number, line in enumerate(iter(partial(text.readline, limits.MAX_LINE_BYTES + 1), ""), 1):
            limits.check_line_length(len(line), source, line_number)
            if "\ufffd" in line and "\ufffd" in "".join(split_tokens(line)):
                raise InputError(
                    f"{source}, line {line_number}: this is not {encoding or 'utf-8'} text; set `encoding`, "
                    'such as "cp1252"'
                )
            yield line_number, line


def _read_rows(
    lines: Iterator[tuple[int, str]], column_count: int, source: SourceFile
) -> Iterator[tuple[int, Sequence[_Token]]]:
    for line_number, line in lines:
        tokens = split_tokens(line) if _SPECIAL_CHARACTER.search(line) else line.replace(",", " ").split()
        if not tokens:
            continue
        try:
            if len(tokens) > 3 and tokens[-3] == "{" and tokens[-1] == "}":
                raise ValueError(
                    "instance weights in braces are not supported; make them an attribute and set `weights`"
                )
            row = _expand_sparse_row(tokens, column_count) if tokens[0] == "{" else tokens
            if len(row) != column_count:
                raise ValueError(
                    f"{format_count(len(row), 'value')}, where the header has {column_count:,} attributes; "
                    "write ? for a missing value, and quote a value that contains a space"
                )
        except ValueError as error:
            raise InputError(f"{source}, line {line_number}: {error}") from None
        yield line_number, row


def _expand_sparse_row(tokens: list[str], column_count: int) -> Sequence[_Token]:
    if tokens[-1] != "}" or len(tokens) % 2:
        raise ValueError("a sparse row has the form {index value, ...}; is the line truncated?")
    row: list[_Token] = [None] * column_count
    for index_text, token in zip(tokens[1:-1:2], tokens[2:-1:2], strict=True):
        if not index_text.isdecimal() or (index := int(index_text)) >= column_count or row[index] is not None:
            raise ValueError(
                f"{index_text[:40]!r} is not a new attribute index; use each of 0 to {column_count - 1} once"
            )
        row[index] = token
    return row


def _convert_column(
    tokens: Sequence[_Token], attribute: Attribute, line_numbers: Sequence[int], source: SourceFile
) -> Any:
    import pyarrow as pa

    parse_value: Callable[[str], object]
    # A value that a sparse row omits is 0, which stands for the first level of a nominal attribute.
    default: object
    match attribute.kind:
        case "numeric":
            parse_value, default, arrow_type, expected = float, 0.0, pa.float64(), "a number"
        case "nominal":
            parse_value = {level: level for level in attribute.levels}.__getitem__
            default, arrow_type = next(iter(attribute.levels), None), pa.string()
            expected = "one of the values that its @attribute line declares"
        case "date":
            parse_value, default = partial(_parse_date, attribute.date_format), datetime(1970, 1, 1)
            arrow_type, expected = pa.timestamp("us"), "a date in the format of its @attribute line"
        case _:
            parse_value, default, arrow_type, expected = str, None, pa.string(), "a string"

    value_by_token: dict[_Token, object] = {"?": None, None: default}
    for token in dict.fromkeys(tokens):
        if token is not None and token != "?":
            try:
                value_by_token[token] = parse_value(unquote_token(token))
            except KeyError, ValueError, OverflowError, re.error:
                raise InputError(
                    f"{source}, line {line_numbers[tokens.index(token)]}, column {attribute.name!r}: "
                    f"{token[:60]!r} is not {expected}; correct it, or write ? for a missing value"
                ) from None
    array = pa.array([*map(value_by_token.__getitem__, tokens)], arrow_type)
    return array.dictionary_encode() if attribute.kind == "nominal" else array


def _parse_date(date_format: str, text: str) -> datetime:
    """Return the time in UTC, without a time zone."""
    parsed = datetime.strptime(text, date_format) if date_format else datetime.fromisoformat(text)
    return parsed.astimezone(UTC).replace(tzinfo=None) if parsed.tzinfo else parsed
