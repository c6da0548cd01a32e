"""The one call to Arrow's CSV reader, shared by field splitting and number conversion."""

from collections.abc import Mapping, Sequence
from typing import Any

MAX_ARROW_BLOCK_BYTES = 2**31 - 2


def read_arrow_columns(
    content: bytes,
    column_types: Sequence[Any],
    parse_options: Mapping[str, Any],
    convert_options: Mapping[str, Any],
) -> list[Any]:
    """Parse `content`, which has no header, into one contiguous Arrow array for each of `column_types`.

    The options are the keywords of `pyarrow.csv.ParseOptions` and `ConvertOptions`. An empty line is a row of
    empty fields. Raise `pyarrow.ArrowInvalid` for a row of another length or a value of another type.
    """
    from pyarrow import BufferReader, csv

    names = [str(index) for index in range(len(column_types))]
    table = csv.read_csv(
        BufferReader(content),
        csv.ReadOptions(use_threads=False, block_size=len(content) + 1, column_names=names),
        csv.ParseOptions(ignore_empty_lines=False, **parse_options),
        csv.ConvertOptions(column_types=dict(zip(names, column_types, strict=True)), **convert_options),
    )
    return [column.chunk(0) for column in table.columns]
