"""Groups, weights, auxiliary targets, coordinates and times.

Each function returns values for `row_indices` only. `verbatim_indices` are the `categorical` columns.
"""

import numpy as np

from hpcval.batch.config.data_section import Column, DataSection
from hpcval.batch.data.schema import Schema
from hpcval.batch.data.tables.categories import Categories
from hpcval.batch.data.tables.column_parser import ColumnParser
from hpcval.batch.data.tables.table import Table
from hpcval.batch.data.tables.targets import get_present_mask, parse_target, take_target_rows
from hpcval.engine.rows import Array


def parse_groups(
    parser: ColumnParser, column: Column, row_indices: Array, verbatim_indices: set[int]
) -> Categories:
    """Return the groups as written, so that 1.1 and 1.10 are distinct."""
    column_index = parser.table.get_column_index(column, "groups")
    groups = parser.parse_categories(column_index, column_index in verbatim_indices)
    _take_required(groups.to_floats(), parser.table, column_index, row_indices, "group")
    if column_index not in verbatim_indices:
        groups = parser.parse_categories(
            column_index
        )  # The first pass found the missing numbers, such as ".".
        parser.check_spelling(column_index, groups)
    return groups.take_rows(row_indices)


def parse_test_groups(parser: ColumnParser, schema: Schema, row_indices: Array) -> Array:
    """Return a test file's group codes, which follow the training codes. A shared group is an error."""
    table, column = parser.table, schema.section.groups or ""
    column_index = table.get_column_index(column, "groups")
    verbatim_indices = {column_index} if column in schema.section.categorical else set()
    names, codes = parse_groups(parser, column, row_indices, verbatim_indices).align_to(schema.group_names)
    if len(shared_indices := np.flatnonzero(codes < len(schema.group_names))):
        raise table.build_cell_error(
            row_indices[shared_indices[0]],
            column_index,
            f"group {names[codes[shared_indices[0]]]!r} is in the training data too; keep each group in one "
            "file, or rename it if it is another group",
        )
    return codes


def parse_weights(parser: ColumnParser, section: DataSection, row_indices: Array) -> Array | None:
    if section.weights is None:
        return None
    table = parser.table
    column_index = table.get_column_index(section.weights, "weights")
    weights = _take_required(parser.parse_numbers(column_index), table, column_index, row_indices, "weight")
    if weights.min() < 0 or not weights.any():
        message = f"the weight is {weights.min():g}; weights must be non-negative and not all zero"
        raise table.build_cell_error(row_indices[weights.argmin()], column_index, message)
    return weights


def parse_auxiliary_targets(
    parser: ColumnParser, section: DataSection, row_indices: Array, verbatim_indices: set[int]
) -> tuple[Array | None, tuple[int, ...]]:
    """Return the values, shape (row_count, target_count) with NaN for missing, and each target's class count.

    Text and `categorical` columns are classes. Other columns are continuous, with a class count of 0.
    """
    columns, class_counts = [], []
    for column in section.auxiliary:
        column_index = parser.table.get_column_index(column, "auxiliary")
        target = parse_target(parser, column_index, None, "regression", column_index in verbatim_indices)
        labels, values = take_target_rows(target, row_indices)
        columns.append(np.where(get_present_mask(target)[row_indices], values, np.nan))
        class_counts.append(len(labels))
    return np.column_stack(columns) if columns else None, tuple(class_counts)


def parse_coordinates(parser: ColumnParser, section: DataSection, row_indices: Array) -> Array | None:
    table = parser.table
    if not section.coordinates or not all(map(table.find_columns, section.coordinates)):
        return None
    column_indices = [table.get_column_index(column, "coordinates") for column in section.coordinates]
    axes = [
        _take_required(parser.parse_numbers(index), table, index, row_indices, "coordinate")
        for index in column_indices
    ]
    return np.column_stack(axes)


def parse_time_column(parser: ColumnParser, section: DataSection, row_indices: Array) -> Array | None:
    if section.time is None or not parser.table.find_columns(section.time):
        return None
    column_index = parser.table.get_column_index(section.time, "time")
    times = parser.parse_times(column_index, section.time_format)
    return _take_required(times, parser.table, column_index, row_indices, "time")


def _take_required(values: Array, table: Table, column_index: int, row_indices: Array, role: str) -> Array:
    if len(missing_indices := row_indices[np.isnan(values[row_indices])]):
        message = f"the row has no {role}; give it one, or remove the row"
        raise table.build_cell_error(missing_indices[0], column_index, message)
    return values[row_indices]
