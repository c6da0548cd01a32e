"""Construction of a `Dataset` from a table of any format, by assigning roles to its columns."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from hpcval.batch.config.data_section import Column, DataSection
from hpcval.batch.data.dataset import Dataset
from hpcval.batch.data.schema import Schema
from hpcval.batch.data.tables import role_columns, targets
from hpcval.batch.data.tables.booleans import align_categories, parse_numbers_or_booleans
from hpcval.batch.data.tables.categories import Categories
from hpcval.batch.data.tables.cells import CELL_SEPARATOR, get_chunks
from hpcval.batch.data.tables.column_parser import ColumnParser
from hpcval.batch.data.tables.feature_columns import list_numeric_columns, parse_training_features
from hpcval.batch.data.tables.feature_matching import assign_training_names, match_features
from hpcval.batch.data.tables.identifier_checks import (
    check_matrix_identifiers,
    clear_ignored_features,
    hash_identifier_column,
    list_matrix_features,
)
from hpcval.batch.data.tables.number_parsing import detect_decimal_mark
from hpcval.batch.data.tables.subject_columns import check_subject_columns
from hpcval.batch.data.tables.table import Table
from hpcval.engine.errors import InputError
from hpcval.engine.rows import Array, Matrix, Rows, Task
from hpcval.engine.text import format_count

_SUMMARY_LABEL = re.compile(r"((grand|sub) ?)?(totals?|sum|summe|gesamt|mean|average):?", re.IGNORECASE)


class MissingTargetError(InputError):
    """`target` is not set and cannot be inferred. `table` lets a preview show the columns."""

    def __init__(self, message: str, table: Table) -> None:
        super().__init__(message)
        self.table = table

    def __reduce__(self) -> tuple[Any, ...]:
        """Send only the message to other MPI ranks."""
        return InputError, self.args


def build_training_dataset(table: Table, schema: Schema, task_hint: Task | None) -> Dataset:
    """Return a dataset without a key. `schema` holds what the reader knows, and is completed here."""
    table = _drop_footer(table, schema.section.footer)
    section = _resolve_column_names(table, schema.section)
    parser = create_column_parser(table, schema)
    verbatim_indices = {table.get_column_index(column, "categorical") for column in section.categorical}
    target_index = table.get_column_index(section.target or "", "target")
    target = targets.parse_target(
        parser, target_index, section.task, task_hint, target_index in verbatim_indices
    )
    row_indices = _find_labelled_rows(target, table)
    labels, y = targets.take_target_rows(target, row_indices)
    if section.class_names and not labels:
        raise InputError(
            f'{table.source}: `class_names` needs classes; remove it, or set task = "classification"'
        )
    classes = targets.resolve_class_names(labels, section, table.source)
    schema = replace(
        schema, section=section, labels=labels, classes=classes, decimal_mark=parser.decimal_mark
    )

    x: Matrix
    if table.matrix is None:
        x, schema = parse_training_features(parser, schema, row_indices, y, verbatim_indices)
    else:
        matrix = parser.parse_matrix()
        x = matrix if len(row_indices) == len(table) else matrix[row_indices]
    if not x.shape[1]:
        raise InputError(f"{table.source}: no row has a feature; check the file")
    schema = replace(schema, feature_count=x.shape[1], is_sparse=not isinstance(x, np.ndarray))
    offsets = np.searchsorted(table.locations, table.empty_row_locations)
    schema = replace(schema, empty_row_offsets=tuple(offsets[offsets < len(table)].tolist()))
    x = clear_ignored_features(x, schema)

    groups = None
    if section.groups is not None:
        group_names, groups = role_columns.parse_groups(parser, section.groups, row_indices, verbatim_indices)
        schema = replace(schema, group_names=group_names)
    auxiliary, auxiliary_levels = role_columns.parse_auxiliary_targets(
        parser, section, row_indices, verbatim_indices
    )
    weights = role_columns.parse_weights(parser, section, row_indices)
    rows = Rows(x, y, classes, schema.level_counts, groups, weights, auxiliary, auxiliary_levels)
    if table.matrix is None and not section.features:
        declared_indices = verbatim_indices | list_numeric_columns(table, section)
        check_subject_columns(rows, schema, {table.names[index] for index in declared_indices}, table.source)
    elif table.matrix is not None and not schema.is_scene and section.numeric != "all":
        check_matrix_identifiers(x, y, schema, table.source)
        declared_names = {schema.feature_names[index] for index in list_matrix_features(schema, "numeric")}
        check_subject_columns(rows, schema, declared_names, table.source)
    return _assemble_dataset(rows, parser, schema, row_indices)


def build_test_dataset(table: Table, schema: Schema) -> Dataset:
    """Return a dataset without a key, whose new classes and groups are numbered after those of `schema`."""
    check_no_summary_row(table, "remove it")
    table = assign_training_names(table, schema)
    parser, section = create_column_parser(table, schema), schema.section
    x = match_features(parser, schema)
    target_index = 0 if table.matrix is not None else table.get_column_index(schema.target_name, "target")
    labels = schema.labels
    if labels:
        verbatim = schema.target_name in section.categorical or not targets.are_numeric_labels(labels)
        target = parser.parse_categories(target_index, verbatim, labels)
        row_indices = _find_labelled_rows(target, table)
        labels, y = align_categories(target.take_rows(row_indices), labels)
    else:
        values = parse_numbers_or_booleans(parser, target_index)
        row_indices = _find_labelled_rows(values, table)
        y = values[row_indices]
    name_by_label = section.class_names if isinstance(section.class_names, dict) else {}
    new_classes = tuple(name_by_label.get(label, label) for label in labels[len(schema.labels) :])
    if new_classes:
        table.notes.append(
            f"{format_count(len(new_classes), 'class')} that the training data lacks, such as "
            f"{new_classes[0]!r}, can never be predicted"
        )
    groups = None
    if section.groups is not None and table.find_columns(section.groups):
        groups = role_columns.parse_test_groups(parser, schema, row_indices)
    rows = Rows(x[row_indices], y, schema.classes + new_classes, schema.level_counts, groups)
    return _assemble_dataset(rows, parser, schema, row_indices)


def create_column_parser(table: Table, schema: Schema) -> ColumnParser:
    """Return a parser with the configured decimal mark, else the detected one, else that of `schema`."""
    section = schema.section
    decimal_mark = section.decimal or detect_decimal_mark(table, schema.decimal_mark)
    if decimal_mark == "," and not section.decimal:
        table.notes.append("numbers are read with a decimal comma")
    return ColumnParser(table, decimal_mark, section.missing)


def _assemble_dataset(rows: Rows, parser: ColumnParser, schema: Schema, row_indices: Array) -> Dataset:
    table = parser.table
    coordinates = role_columns.parse_coordinates(parser, schema.section, row_indices)
    times = role_columns.parse_time_column(parser, schema.section, row_indices)
    if isinstance(rows.x, np.ndarray) and np.isnan(rows.x.max()):
        table.notes.append(_describe_missing_values(np.isnan(rows.x).sum(axis=0), schema))
    identifiers = hash_identifier_column(table, schema, row_indices)
    return Dataset(
        "",
        rows,
        schema,
        tuple(table.notes),
        coordinates,
        times,
        row_indices,
        len(table),
        identifiers=identifiers,
    )


def _describe_missing_values(missing_counts: Array, schema: Schema) -> str:
    feature_indices = np.flatnonzero(missing_counts)
    parts = [f"{missing_counts[index]:,} in {schema.feature_names[index]!r}" for index in feature_indices[:5]]
    if len(feature_indices) > len(parts):
        parts.append(f"{missing_counts.sum():,} in total")
    return f"missing values: {', '.join(parts)}"


def _resolve_column_names(table: Table, section: DataSection) -> DataSection:
    """Return `section` with the column of each role under its exact name in `table`."""

    def resolve_name(column: Column, key: str) -> str:
        return table.names[table.get_column_index(column, key)]

    single_columns = section.model_dump(include={"target", "groups", "weights", "time"}, exclude_none=True)
    resolved: dict[str, Any] = {key: resolve_name(column, key) for key, column in single_columns.items()}
    for key in ("auxiliary", "coordinates", "categorical"):
        if columns := getattr(section, key):
            resolved[key] = [resolve_name(column, key) for column in columns]
    if section.target is None:
        resolved["target"] = _infer_target_name(table)
    section = section.model_copy(update=resolved)
    if section.target in section.auxiliary:
        raise InputError(f"{table.source}: {section.target!r} is the target; remove it from `auxiliary`")
    return section


def _infer_target_name(table: Table) -> str:
    if table.matrix is not None and (table.location_unit == "line" or len(table.names) == 1):
        return table.names[0]
    indices = [index for name in targets.DEFAULT_TARGET_NAMES for index in table.find_columns(name)]
    if len(indices) == 1:
        name = table.names[indices[0]]
        table.notes.append(f"{name!r} is used as the target; set `target` to use another column")
        return name
    if table.has_header:
        choices = ", ".join(table.names[:30])
    else:
        choices = f"1 to {len(table.names)}, as there is no header"
    raise MissingTargetError(
        f"{table.source}: set `target` to the column to predict; choose from {choices}", table
    )


def _drop_footer(table: Table, footer: int | None) -> Table:
    if footer is None:
        check_no_summary_row(table, "set footer = 1 to skip it, or footer = 0 to keep it")
    if not footer:
        return table
    if footer >= len(table):
        raise InputError(f"{table.source}: footer = {footer} leaves none of the {len(table)} rows; lower it")
    table.notes.append(f"`footer` skips {format_count(footer, 'row')} at the end")
    return table.take_first_rows(len(table) - footer)


def check_no_summary_row(table: Table, hint: str) -> None:
    """Reject a last row with a label such as "Total" that appears nowhere else in its column."""
    if table.matrix is not None:
        return
    for column_index, cells in enumerate(table.columns):
        if isinstance(cells, np.ndarray):
            continue
        last_cell = str(get_chunks(cells)[-1]).rpartition(CELL_SEPARATOR)[2]
        if _SUMMARY_LABEL.fullmatch(last_cell.strip()):
            earlier_cells = str(cells).rpartition(CELL_SEPARATOR)[0]
            if earlier_cells and last_cell not in earlier_cells.split(CELL_SEPARATOR):
                message = f"the last row, {last_cell.lstrip()!r}, looks like a summary; {hint}"
                raise table.build_cell_error(-1, column_index, message)


def _find_labelled_rows(target: Categories | Array, table: Table) -> Array:
    present_mask = targets.get_present_mask(target)
    noun = "pixel" if table.location_unit == "pixel" else "row"
    if not present_mask.any():
        raise InputError(f"{table.source}: no {noun} has a target; check the file and `target`")
    if not present_mask.all():
        table.notes.append(
            f"{noun}s without a target are skipped: {len(table) - present_mask.sum():,} of {len(table):,}, "
            f"the first at {table.location_unit} {table.locations[present_mask.argmin()]}"
        )
    return np.flatnonzero(present_mask)
