"""Selection of the reader for a training file, a test file or a file to predict."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from hpcval.batch.config.data_section import DataSection
from hpcval.batch.data.dataset import Dataset
from hpcval.batch.data.formats import array_tables, typed_tables
from hpcval.batch.data.formats.delimited import read_delimited_tables
from hpcval.batch.data.formats.excel import read_workbook_tables
from hpcval.batch.data.formats.libsvm import build_libsvm_table, read_libsvm, read_libsvm_chunks
from hpcval.batch.data.formats.source_file import (
    ARRAY_FORMATS,
    TABLE_FORMATS,
    TYPED_TABLE_FORMATS,
    SourceFile,
)
from hpcval.batch.data.formats.table_builder import HeaderHints
from hpcval.batch.data.scenes.pixels import has_vector_labels, read_test_scene, read_training_scene
from hpcval.batch.data.scenes.raster import has_label_map
from hpcval.batch.data.schema import DatasetKind, Schema
from hpcval.batch.data.tables import unlabelled_rows
from hpcval.batch.data.tables.dataset_builder import build_test_dataset, build_training_dataset
from hpcval.batch.data.tables.table import Table, concatenate_tables
from hpcval.engine.errors import InputError
from hpcval.engine.rows import Task
from hpcval.engine.text import format_count

_COMMON_KEYS = {"path", "task", "class_names"}
_ROLE_KEYS = {"target", "features", "ignore", "groups", "weights", "auxiliary", "time", "coordinates"}
_COLUMN_KEYS = _ROLE_KEYS | {"time_format", "categorical", "numeric", "missing", "no_data"}
_LAYOUT_KEYS = _COLUMN_KEYS | {"decimal", "header", "footer"}
_SUPPORTED_KEYS = {
    "libsvm": ("LIBSVM text", {"groups", "ignore", "numeric"}),
    "text": ("a text table", _LAYOUT_KEYS | {"delimiter", "encoding"}),
    "xlsx": ("a workbook", _LAYOUT_KEYS | {"sheet"}),
    "parquet": ("a Parquet table", _COLUMN_KEYS | {"decimal", "footer"}),
    "arff": ("an ARFF file", _COLUMN_KEYS | {"decimal", "encoding"}),
    "stata": ("a Stata file", _COLUMN_KEYS | {"decimal", "encoding"}),
    "spss": ("an SPSS file", _COLUMN_KEYS | {"decimal", "encoding"}),
    "array": ("an array file", _COLUMN_KEYS | {"labels"}),
    "scene": ("a scene", {"labels", "drop_bands", "no_data", "unlabelled"}),
    "vector": (
        "a scene with vector labels",
        {"labels", "drop_bands", "no_data", "target", "groups", "missing"},
    ),
}
"""For each kind of file, its description and the keys of [data] that apply besides _COMMON_KEYS."""


def read_training_dataset(
    source: SourceFile, labels_source: SourceFile | None, section: DataSection, task_hint: Task | None
) -> Dataset:
    kind = _detect_kind(source, labels_source)
    file_kind: str = source.format if kind == "table" else kind
    if kind == "scene" and labels_source is None:
        raise InputError(
            f"{source}: this is a scene; set `labels` to its ground-truth map, polygons or points"
        )
    if kind == "scene" and labels_source and has_vector_labels(labels_source):
        file_kind = "vector"
    description, supported_keys = _SUPPORTED_KEYS[file_kind]
    if unused_keys := [
        key for key in section.list_specified_keys() if key not in _COMMON_KEYS | supported_keys
    ]:
        raise InputError(
            f"{source}: this is {description}, on which `{unused_keys[0]}` has no effect; remove the key"
        )
    schema = Schema(kind=kind, section=section)
    if kind == "scene" and labels_source:
        return read_training_scene(source, labels_source, schema, task_hint)
    return build_training_dataset(*_read_training_rows(source, labels_source, schema), task_hint)


def _read_training_rows(
    source: SourceFile, labels_source: SourceFile | None, schema: Schema
) -> tuple[Table, Schema]:
    """Return all rows of a training file that is not a scene, and `schema` with what the reader found."""
    kind, section = schema.kind, schema.section
    if kind == "libsvm":
        table, schema = _read_libsvm_training_table(source, schema)
    elif kind == "array":
        table, schema = array_tables.read_training_table(source, schema)
    else:
        table, section = _read_table(source, section)
        schema = replace(schema, section=section)
    if labels_source is not None:
        if section.target is not None:
            raise InputError(f"{source}: `labels` and `target` both give the targets; keep one of them")
        table = _attach_labels(table, labels_source, "label")
        schema = replace(schema, section=section.model_copy(update={"target": "label"}))
    return table, schema


def read_test_dataset(
    training: Dataset, source: SourceFile | None, labels_source: SourceFile | None, store: Path
) -> Dataset:
    schema = training.schema
    if schema.is_scene and labels_source is not None:
        return read_test_scene(training, source, labels_source, store)
    if source is None:
        raise InputError(
            f"{labels_source}: the data is not a scene, so [test] needs a `path` to the test rows"
        )
    if schema.is_scene and source.format not in TABLE_FORMATS:
        raise InputError(f"{source}: a test scene needs its ground-truth map; set `labels` under [test]")
    (table,) = read_matching_tables(source, schema, is_test=True)
    if labels_source is not None:
        table = _attach_labels(table, labels_source, schema.target_name)
    elif table.matrix is not None and not table.names:
        raise InputError(
            f"{source}: no variable holds the test targets; set `labels` under [test], as FILE:VARIABLE"
        )
    return build_test_dataset(table, schema)


def read_unlabelled_rows(
    training: Dataset,
    section: DataSection,
    source: SourceFile | None,
    labels_source: SourceFile | None,
    extra_source: SourceFile | None,
    test_source: SourceFile | None,
) -> Dataset:
    """Return the rows of the training file `source` that have no target, and all rows of `extra_source`."""
    schema, parts = training.schema, []
    if source:
        table, _ = _read_training_rows(source, labels_source, Schema(kind=schema.kind, section=section))
        parts.append(unlabelled_rows.parse_rows_without_target(table, training))
    if extra_source:
        (table,) = read_matching_tables(extra_source, schema, is_test=True)
        parts.append(unlabelled_rows.parse_unlabelled_table(table, training))
    dataset = unlabelled_rows.concatenate_unlabelled(parts, training)
    if test_source:
        (table,) = read_matching_tables(test_source, schema, is_test=True)
        return unlabelled_rows.mark_test_groups(dataset, table)
    return dataset


def read_matching_tables(source: SourceFile, schema: Schema, is_test: bool = False) -> Iterator[Table]:
    """Yield a file to predict in chunks, or a test file as one table, to match the training `schema`.

    The header is detected independently of the training file's, from the training column names.
    """
    if source.format == "libsvm" or (schema.kind == "libsvm" and source.has_only_labels):
        if schema.kind != "libsvm" and (schema.column_names or schema.is_scene):
            raise InputError(f"{source}: LIBSVM text has no column names; give a file like the training data")
        chunks = [read_libsvm(source.path, allow_unlabelled=True)] if is_test else read_libsvm_chunks(source)
        yield from (build_libsvm_table(chunk, source, schema) for chunk in chunks)
    elif source.format in ARRAY_FORMATS:
        yield from array_tables.read_matching_tables(source, schema, is_test)
    elif source.format in TYPED_TABLE_FORMATS:
        yield from typed_tables.read_matching_tables(source, schema, is_test)
    elif source.format in TABLE_FORMATS:
        if schema.unnamed_column_count:
            hints = HeaderHints(line_number=0)
        else:
            hints = HeaderHints([*schema.column_names, schema.target_name] if schema.kind == "table" else ())
        hints = hints._replace(keeps_empty_rows=not is_test)
        tables = _read_table_chunks(source, schema.section, hints, source.variable_name or None)
        yield from [concatenate_tables(tables)] if is_test else tables
    else:
        raise InputError(
            f"{source}: this is an image, but the training data is not a scene; give a file like the "
            "training data"
        )


def _detect_kind(source: SourceFile, labels_source: SourceFile | None) -> DatasetKind:
    if source.format in ("shapefile", "geojson"):
        raise InputError(
            f"{source}: these are polygons or points; give them as `labels`, and the image as `path`"
        )
    if source.format in ARRAY_FORMATS:
        return "scene" if labels_source is not None and has_label_map(labels_source) else "array"
    if source.format in TABLE_FORMATS:
        return "table"
    return "libsvm" if source.format == "libsvm" else "scene"


def _read_libsvm_training_table(source: SourceFile, schema: Schema) -> tuple[Table, Schema]:
    rows = read_libsvm(source.path, allow_unlabelled=True)
    schema = replace(schema, first_index=rows.first_index)
    table = build_libsvm_table(rows, source)
    if not rows.ends_with_newline:
        table.notes.append(
            "the last line has no line ending; if the file is truncated, its last value is wrong"
        )
    if "qid" in table.names and schema.section.groups is None:
        table.notes.append('rows have a qid; groups = "qid" keeps each query on one side of every split')
    return table, schema


def _read_table(source: SourceFile, section: DataSection) -> tuple[Table, DataSection]:
    """Return the table, and `section` with the table's column names."""
    if source.format in TYPED_TABLE_FORMATS:
        return typed_tables.read_training_table(source, section)
    columns = [*section.list_role_columns(), *(section.features or ()), *section.ignore]
    hints = HeaderHints([column for column in columns if isinstance(column, str)], section.header)
    chunks = _read_table_chunks(source, section, hints, source.variable_name or section.sheet)
    return concatenate_tables(chunks), section


def _read_table_chunks(
    source: SourceFile, section: DataSection, hints: HeaderHints, sheet_name: str | None
) -> Iterator[Table]:
    if source.format == "xlsx":
        return read_workbook_tables(source, sheet_name, hints)
    return read_delimited_tables(source, section, hints)


def _attach_labels(table: Table, labels_source: SourceFile, name: str) -> Table:
    """Return `table` with the targets in `labels_source` as its first column, called `name`."""
    if labels_source.format in ARRAY_FORMATS:
        labels = array_tables.read_label_table(labels_source)
    elif labels_source.format in TABLE_FORMATS:
        labels, _ = _read_table(labels_source, DataSection(path=str(labels_source)))
    else:
        raise InputError(
            f"{labels_source}: this is not a list of targets; give an array or a table with one column"
        )
    if len(labels) != len(table) or len(labels.names) > 1:
        raise InputError(
            f"{labels_source}: there are {len(labels):,} rows of "
            f"{format_count(len(labels.names), 'column')}; give one target for each of the {len(table):,} "
            f"rows of {table.source}"
        )
    other_indices = table.get_other_column_indices(name)
    return replace(
        table,
        names=[name, *(table.names[index] for index in other_indices)],
        columns=[labels.columns[0], *(table.columns[index] for index in other_indices)],
    )
