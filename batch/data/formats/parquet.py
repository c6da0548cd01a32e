"""Reader for Parquet files."""

import base64
from collections.abc import Iterator
from typing import Any

from hpcval.batch.data import limits
from hpcval.batch.data.formats.source_file import SourceFile
from hpcval.batch.data.matrices import CHUNK_VALUE_COUNT


def read_parquet_chunks(source: SourceFile) -> Iterator[Any]:
    """Yield the rows as `pyarrow.Table` chunks."""
    import pyarrow as pa
    from pyarrow import parquet

    with source.decompress_to_path() as path, path.open("rb") as stream, source.translate_reader_errors():
        file = parquet.ParquetFile(stream)
        metadata = file.metadata
        if not metadata.num_rows or not metadata.num_columns:
            return
        limits.check_compression_ratio(path.stat().st_size, metadata.num_rows // 8, source)
        dictionary_indices = _find_dictionary_columns(metadata)
        for batch in file.iter_batches(_compute_chunk_row_count(metadata), use_threads=False):
            chunk = pa.table(batch)
            for index in dictionary_indices:
                chunk = chunk.set_column(index, chunk.field(index).name, chunk[index].dictionary_encode())
            yield chunk


def _compute_chunk_row_count(metadata: Any) -> int:
    """Return the number of rows that hold CHUNK_VALUE_COUNT values, counting each element of a list."""
    group = metadata.row_group(0)
    value_count = sum(group.column(index).num_values for index in range(group.num_columns))
    return int(max(1, CHUNK_VALUE_COUNT // max(group.num_columns, value_count // max(1, group.num_rows))))


def _find_dictionary_columns(metadata: Any) -> list[int]:
    """Return the columns that were written as dictionaries. Arrow restores only dictionaries of strings."""
    import pyarrow as pa

    if not (encoded_schema := (metadata.metadata or {}).get(b"ARROW:schema")):
        return []
    schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(encoded_schema)))
    return [index for index, field in enumerate(schema) if pa.types.is_dictionary(field.type)]
