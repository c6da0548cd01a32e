"""Conversion of one Arrow column to cells that keep its type."""

from typing import Any

import numpy as np

from hpcval.batch.data import limits
from hpcval.batch.data.tables.cells import (
    CELL_SEPARATOR,
    ArrowText,
    Cells,
    ChunkedText,
    DeclaredType,
    convert_to_cells,
)
from hpcval.engine.errors import InputError

MAX_EXACT_INTEGER = 2**53
"""Above it, float64 merges neighbouring integers."""
_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def convert_arrow_column(column: Any, name: str, source: str) -> dict[str, Cells]:
    """Return the cells of a non-empty `pyarrow.ChunkedArray` by column name.

    A list gives the columns `name[0]`, `name[1]` and so on, and a struct gives `name.field` for each field.
    """
    import pyarrow as pa

    column_type = column.type
    if isinstance(column_type, pa.BaseExtensionType):
        return convert_arrow_column(column.cast(column_type.storage_type), name, source)
    if pa.types.is_struct(column_type) and column_type.num_fields:
        field_names = [f"{name}.{field.name}" for field in column_type]
        parts = dict(zip(field_names, column.flatten(), strict=True))
    elif pa.types.is_nested(column_type):
        parts = _split_list_column(column, name, source)
    else:
        return {name: _convert_scalar_column(column)}
    return {
        leaf_name: cells
        for part_name, part in parts.items()
        for leaf_name, cells in convert_arrow_column(part, part_name, source).items()
    }


def _split_list_column(column: Any, name: str, source: str) -> dict[str, Any]:
    """Return a column for each position in the lists. A null list gives a null at each position."""
    import pyarrow as pa
    from pyarrow import compute

    subject, hint = f"{source}: column {name!r}", "or list the column under `ignore`"
    if pa.types.is_map(column.type) or not hasattr(column.type, "value_type"):
        raise InputError(f"{subject} has the type {column.type}; give each value its own column, {hint}")
    min_length, max_length = compute.min_max(compute.list_value_length(column)).as_py().values()
    if min_length != max_length:
        raise InputError(
            f"{subject} holds lists of different lengths, from {min_length:,} to {max_length:,}; give all "
            f"lists the same length, {hint}"
        )
    if not max_length:
        return {name: pa.chunked_array([pa.nulls(len(column))])}
    limits.check_column_count(max_length, subject)
    limits.check_memory(8 * len(column) * max_length, subject)
    lists = column.combine_chunks()
    valid_mask = lists.is_valid().to_numpy(zero_copy_only=False)
    start_indices = (np.cumsum(valid_mask) - 1) * max_length
    elements = lists.flatten()
    return {
        f"{name}[{index}]": pa.chunked_array(
            [elements.take(pa.array(start_indices + index, mask=~valid_mask))]
        )
        for index in range(max_length)
    }


def _convert_scalar_column(column: Any) -> Cells:
    import pyarrow as pa
    from pyarrow import compute

    column_type, types = column.type, pa.types
    if types.is_dictionary(column_type):
        return _convert_dictionary_column(column)
    if types.is_floating(column_type) or (types.is_integer(column_type) and not column.null_count):
        return convert_to_cells(column.to_numpy())
    if types.is_integer(column_type) or types.is_decimal(column_type):
        # Arrow rounds a decimal correctly only by way of its text.
        numbers = column.cast("string") if types.is_decimal(column_type) else column
        values = convert_to_cells(numbers.cast("float64", safe=False).to_numpy())
        assert isinstance(values, np.ndarray)
        return _convert_to_text(column, None) if (np.abs(values) >= MAX_EXACT_INTEGER).any() else values
    if types.is_timestamp(column_type):
        return _convert_to_text(_format_timestamps(column), "time")
    if types.is_date(column_type):
        return _convert_to_text(column, "time")
    if types.is_duration(column_type) or types.is_time(column_type):
        ticks = column.cast(f"int{column_type.bit_width}").to_numpy()
        return convert_to_cells(ticks / _TICKS_PER_SECOND[column_type.unit])
    if types.is_boolean(column_type):
        return _convert_to_text(compute.if_else(column, "True", "False"), None)
    if types.is_null(column_type):
        return _convert_to_text(column, None)
    if column_type in (pa.string(), pa.large_string(), pa.string_view()):
        return _convert_to_text(column, "text")
    return ChunkedText([str(convert_to_cells(column.to_pylist()))], "text")


def _convert_dictionary_column(column: Any) -> Cells:
    import pyarrow as pa

    chunks: list[str | ArrowText] = []
    for chunk in column.chunks:
        if not len(chunk):
            continue
        # Arrow cannot take from a dictionary of string views, so the dictionary is converted first.
        levels = _convert_scalar_column(pa.chunked_array([chunk.dictionary])) if len(chunk.dictionary) else ""
        text = convert_to_cells(list(levels)) if isinstance(levels, np.ndarray) else levels
        level_names = pa.array(str(text).split(CELL_SEPARATOR), pa.binary())
        chunks.append(ArrowText(level_names.take(chunk.indices)))
    return ChunkedText(chunks, "category")


def _format_timestamps(column: Any) -> Any:
    """Return ISO 8601 text to the microsecond, in UTC if the column has a time zone."""
    import pyarrow as pa
    from pyarrow import compute

    microseconds = column.cast(pa.timestamp("us", "UTC" if column.type.tz else None), safe=False)
    return compute.replace_substring(microseconds.cast("string"), ".000000", "")


def _convert_to_text(column: Any, declared_type: DeclaredType | None) -> ChunkedText:
    from pyarrow import compute

    # The result is a new array with offset 0, as ArrowText requires.
    texts = compute.replace_substring(column.cast("string"), CELL_SEPARATOR, " ").cast("binary")
    return ChunkedText([ArrowText(chunk) for chunk in texts.chunks if len(chunk)], declared_type)
