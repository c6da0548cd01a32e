"""Rejection of sentinels in a table's columns and matrix, unless `missing` declares what is missing."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from hpcval.batch.data.tables.sentinels import find_sentinels, format_sentinel, is_sentinel_code
from hpcval.batch.data.tables.table import Table
from hpcval.engine.errors import InputError
from hpcval.engine.rows import Array

if TYPE_CHECKING:
    from hpcval.batch.data.tables.column_parser import ColumnParser


def accepts_missing_key(table: Table) -> bool:
    """Return False for LIBSVM text and scenes, to which `missing` does not apply."""
    return table.matrix is None or table.location_unit == "row"


def check_column_sentinels(parser: ColumnParser, column_index: int, values: Array) -> None:
    if _is_checked(parser) and (sentinels := find_sentinels(values)):
        row_index = int(np.argmax(values == sentinels[0]))
        raise parser.table.build_cell_error(row_index, column_index, _describe_sentinel(parser, sentinels[0]))


def check_matrix_sentinels(parser: ColumnParser, matrix: Array) -> None:
    if not _is_checked(parser):
        return
    for index, sentinel in _find_matrix_sentinels(matrix)[:1]:
        location = f"row {parser.table.locations[np.argmax(matrix[:, index] == sentinel)]}"
        message = _describe_sentinel(parser, sentinel)
        raise InputError(f"{parser.table.source}, {location}, feature {index + 1}: {message}")


def list_table_markers(parser: ColumnParser) -> tuple[list[str], list[str]]:
    """Return the table's sentinels and the default markers in its text columns, as TOML values.

    An error must suggest all of them, since `missing` ends the check and replaces the default markers.
    """
    table, sentinels, markers = parser.table, set[float](), set[str]()
    if isinstance(table.matrix, np.ndarray):
        sentinels.update(sentinel for _, sentinel in _find_matrix_sentinels(table.matrix))
    for column_index in range(len(table.names)):
        with suppress(InputError):
            values, text_mask = parser.parse_values(column_index)
            if text_mask.any():
                categories = parser.parse_categories(column_index)
                markers.update(parser.find_missing_markers(column_index, categories))
            else:
                sentinels.update(find_sentinels(values))
    return [*map(format_sentinel, sorted(sentinels))], [*map(json.dumps, sorted(markers - {""}))]


def _is_checked(parser: ColumnParser) -> bool:
    return parser.missing_markers is None and accepts_missing_key(parser.table)


def _find_matrix_sentinels(matrix: Array) -> Sequence[tuple[int, float]]:
    """Return `(feature_index, sentinel)` pairs."""
    if not matrix.size:
        return []
    extremes = zip(np.fmin.reduce(matrix).tolist(), np.fmax.reduce(matrix).tolist(), strict=True)
    indices = [index for index, pair in enumerate(extremes) if any(map(is_sentinel_code, pair))]
    return [(index, sentinel) for index in indices for sentinel in find_sentinels(matrix[:, index])]


def _describe_sentinel(parser: ColumnParser, sentinel: float) -> str:
    sentinels, markers = list_table_markers(parser)
    return (
        f"{format_sentinel(sentinel)} lies far outside the other values and may be a code for a missing "
        f"value; set `missing` to [{', '.join(sentinels + markers)}] if it is, or to "
        f"[{', '.join(markers)}] if it is a real value"
    )
