"""Conversion of pandas, polars and Arrow tables, without importing pandas or polars."""

from typing import Any

import numpy as np

from hpcval.batch.config.data_section import DataSection
from hpcval.batch.data.formats.arrow_columns import convert_arrow_column
from hpcval.batch.data.formats.arrow_tables import (
    NamedColumn,
    convert_matching_columns,
    convert_training_columns,
    is_numeric_text,
    list_named_columns,
)
from hpcval.batch.data.schema import Schema
from hpcval.batch.data.tables.cells import (
    Cells,
    ChunkedText,
    declare_type,
    format_cell,
    join_cells,
)
from hpcval.batch.data.tables.table import Table
from hpcval.engine.errors import InputError


def is_data_frame(x: Any) -> bool:
    return hasattr(x, "columns") and (hasattr(x, "iloc") or hasattr(x, "__arrow_c_stream__"))


def is_series(values: Any) -> bool:
    return (hasattr(values, "isna") or hasattr(values, "__arrow_c_stream__")) and len(np.shape(values)) == 1


def convert_training_frame(frame: Any, section: DataSection) -> tuple[Table, DataSection]:
    """Return the table, and `section` with each list or struct column replaced by its elements."""
    return convert_training_columns(_list_frame_columns(frame), len(frame), "x", section)


def convert_matching_frame(frame: Any, training_schema: Schema) -> Table:
    return convert_matching_columns(_list_frame_columns(frame), len(frame), "x", training_schema)


def convert_series(series: Any) -> Cells:
    """Convert the pandas, polars or Arrow column that holds the targets, the groups or the times."""
    if hasattr(series, "isna"):
        column = _convert_pandas_column(series)
    else:
        import pyarrow as pa

        column = pa.chunked_array(series)
    if isinstance(column, np.ndarray | ChunkedText | str):
        return column
    if column.type.num_fields:
        raise InputError(f"y, groups and time need one value for each row; got values of type {column.type}")
    (cells,) = convert_arrow_column(column, "y", "y").values()
    return declare_type(cells, None) if isinstance(cells, ChunkedText) and is_numeric_text(cells) else cells


def _list_frame_columns(frame: Any) -> list[NamedColumn]:
    """Return the columns of `frame`, without its index."""
    if not len(frame):
        raise InputError("x: there are no rows; give at least one")
    if hasattr(frame, "iloc"):
        return [(str(name), _convert_pandas_column(series)) for name, series in frame.items()]
    import pyarrow as pa

    return list_named_columns(pa.table(frame))


def _convert_pandas_column(series: Any) -> Any:
    """Return a `pyarrow.ChunkedArray`, or cells if Arrow is not needed or has no such type."""
    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "iuf":
        return series.to_numpy()
    import pyarrow as pa

    values = getattr(series, "array", series)
    if dtype.name == "category":  # The categories may be any objects, such as intervals.
        level_names = pa.array([*map(format_cell, dtype.categories)], pa.string())
        codes = pa.array(values.codes, mask=values.codes < 0)
        return pa.chunked_array([pa.DictionaryArray.from_arrays(codes, level_names)])
    if dtype.name.startswith("period"):
        values = values.to_timestamp()
    try:
        # An array of objects needs the Series: Arrow does not read pandas' wrapper of a NumPy array.
        array = pa.array(series if isinstance(dtype, np.dtype) else values, from_pandas=True)
    except pa.ArrowException, TypeError, OverflowError:
        pairs = zip(series, series.isna(), strict=True)
        return join_cells(["" if is_missing else format_cell(value) for value, is_missing in pairs])
    return array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])
