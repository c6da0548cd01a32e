"""Tables from the formats that declare a type for each column: Parquet, ARFF, Stata and SPSS."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

from hpcval.batch.config.data_section import Column, DataSection
from hpcval.batch.data import limits
from hpcval.batch.data.formats.arff import read_arff_chunks
from hpcval.batch.data.formats.arrow_tables import (
    convert_matching_columns,
    convert_training_columns,
    list_named_columns,
)
from hpcval.batch.data.formats.parquet import read_parquet_chunks
from hpcval.batch.data.formats.source_file import SourceFile
from hpcval.batch.data.formats.stata_spss import KnownLevels, read_stata_spss_chunks
from hpcval.batch.data.schema import Schema
from hpcval.batch.data.tables.table import Table
from hpcval.batch.data.tables.targets import DEFAULT_TARGET_NAMES
from hpcval.engine.errors import InputError


def read_training_table(source: SourceFile, section: DataSection) -> tuple[Table, DataSection]:
    """Return the table, and `section` with each list or struct column replaced by its elements."""
    numeric_columns = [section.weights, section.time]
    if section.task == "regression":
        numeric_columns += [section.target] if section.target else DEFAULT_TARGET_NAMES
    known_levels: KnownLevels = {column: () for column in numeric_columns if column is not None}
    rows = _concatenate_chunks(_read_chunks(source, section, known_levels), source)
    with source.translate_reader_errors():
        table, section = convert_training_columns(list_named_columns(rows), len(rows), str(source), section)
        index_columns = (rows.schema.pandas_metadata or {}).get("index_columns", ())
    return replace(table, index_names=tuple(name for name in index_columns if isinstance(name, str))), section


def read_matching_tables(source: SourceFile, schema: Schema, is_test: bool) -> Iterator[Table]:
    """Yield a file to predict in chunks, or a test file as one table."""
    level_names = schema.level_names or [()] * len(schema.column_names)
    known_levels: dict[Column, Collection[str]] = dict(zip(schema.column_names, level_names, strict=False))
    known_levels[schema.target_name] = schema.labels
    chunks = _read_chunks(source, schema.section, known_levels)
    row_number = 1
    for chunk in [_concatenate_chunks(chunks, source)] if is_test else chunks:
        with source.translate_reader_errors():
            table = convert_matching_columns(
                list_named_columns(chunk), len(chunk), str(source), schema, row_number
            )
        yield table
        row_number += len(chunk)


def _read_chunks(source: SourceFile, section: DataSection, known_levels: KnownLevels) -> Iterator[Any]:
    """Yield at least one `pyarrow.Table`, and none that is empty."""
    encoding = section.encoding if "encoding" in section.list_specified_keys() else None
    if source.format == "parquet":
        chunks = read_parquet_chunks(source)
    elif source.format == "arff":
        chunks = read_arff_chunks(source, encoding)
    else:
        chunks = read_stata_spss_chunks(source, encoding, known_levels)
    chunks = filter(len, chunks)
    if (first_chunk := next(chunks, None)) is None:
        raise InputError(f"{source}: the table has no rows; export it again")
    yield first_chunk
    yield from chunks


def _concatenate_chunks(chunks: Iterator[Any], source: SourceFile) -> Any:
    import pyarrow as pa

    tables, row_count, total_bytes = [], 0, 0
    for chunk in chunks:
        tables.append(chunk)
        row_count += len(chunk)
        total_bytes += chunk.get_total_buffer_size() + 8 * len(chunk) * chunk.num_columns
        limits.check_memory(total_bytes, f"{source}: the rows up to row {row_count:,}")
    return pa.concat_tables(tables)
