"""Selection and typing of a training table's feature columns."""

import json
import re
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from hpcval.batch.config.data_section import DataSection
from hpcval.batch.data import limits
from hpcval.batch.data.schema import Schema
from hpcval.batch.data.tables import non_features
from hpcval.batch.data.tables.column_parser import ColumnParser
from hpcval.batch.data.tables.identifier_checks import build_identifier_error, is_associated
from hpcval.batch.data.tables.table import Table
from hpcval.engine.errors import InputError
from hpcval.engine.rows import Array
from hpcval.engine.text import format_count

MAX_SPELL_CHECKED_LEVELS = 50
_ROW_NAMES_HEADER = re.compile(r"|column 1|Unnamed: 0|\.\.\.1|__index_level_\d+__")


def parse_training_features(
    parser: ColumnParser, schema: Schema, row_indices: Array, y: Array, verbatim_indices: Collection[int]
) -> tuple[Array, Schema]:
    """Return `x` for the rows in `row_indices`, whose targets are `y`, and `schema` with its columns.

    `x` has shape (len(row_indices), feature_count). `verbatim_indices` are the `categorical` columns.
    """
    table, section, row_count = parser.table, schema.section, len(row_indices)
    numeric_indices = list_numeric_columns(table, section)
    column_indices = _select_columns(table, section)
    limits.check_memory(
        8 * row_count * len(column_indices),
        f"{table.source}: {row_count:,} rows of {len(column_indices):,} features",
    )
    columns, names, level_names, first_note_index = [], [], [], len(table.notes)
    date_names = []
    for column_index in column_indices:
        name = table.names[column_index]
        is_measurement = bool(section.features) or column_index in numeric_indices
        if not is_measurement and table.has_header and _ROW_NAMES_HEADER.fullmatch(name):
            _add_exclusion_note(table, name, "has no name and is assumed to hold row names")
            continue
        values, levels = _parse_feature(parser, column_index, row_indices, column_index in verbatim_indices)
        if not section.features and np.isnan(values).all():
            if not re.fullmatch(r"column \d+", name):  # A trailing delimiter needs no note.
                _add_exclusion_note(table, name, "is empty")
            continue
        is_verbatim, is_only_column = column_index in verbatim_indices, len(column_indices) == 1
        if (
            is_measurement
            and not is_verbatim
            and levels
            and _holds_dates(table, column_index, values, levels)
        ):
            values, levels = parser.parse_times(column_index, section.time_format)[row_indices], ()
            date_names.append(name)
        elif levels and column_index in numeric_indices and section.numeric != "all":
            values, levels = parser.parse_numbers(column_index)[row_indices], ()
        elif not (is_measurement or is_verbatim) and _exclude_non_feature(
            table, column_index, values, levels, row_indices, is_only_column, y, bool(schema.labels)
        ):
            continue
        _check_levels(table, name, levels, row_count)
        table.get_column_index(name, "features")  # Rejects a duplicate name.
        columns.append(values)
        names.append(name)
        level_names.append(levels)
    if not names:
        reasons = table.notes[first_note_index:][:3] or ["check `delimiter`, `target` and `ignore`"]
        raise InputError(f"{table.source}: no feature column is left; {'. '.join(reasons)}")
    return stack_columns(columns), replace(
        schema,
        column_names=tuple(names),
        level_names=tuple(level_names) if any(level_names) else (),
        date_feature_names=tuple(date_names),
        unnamed_column_count=0 if table.has_header else len(table.names),
    )


def list_numeric_columns(table: Table, section: DataSection) -> set[int]:
    """Return the indices of the columns under `numeric`."""
    if section.numeric == "all":
        return set(range(len(table.names)))
    return {table.get_column_index(column, "numeric") for column in section.numeric}


def stack_columns(columns: Sequence[Array]) -> Array:
    """Like `np.column_stack`, but in blocks of rows that stay in the CPU cache while they are filled."""
    x = np.empty((len(columns[0]), len(columns)))
    step = max(512, 2**16 // len(columns))
    for start in range(0, len(x), step):
        x[start : start + step] = np.array([column[start : start + step] for column in columns]).T
    return x


def _select_columns(table: Table, section: DataSection) -> list[int]:
    excluded_indices = {table.get_column_index(column, "target") for column in section.list_role_columns()}
    if section.features is None:
        excluded_indices |= {table.get_column_index(column, "ignore") for column in section.ignore}
        return [index for index in range(len(table.names)) if index not in excluded_indices]
    indices = [table.get_column_index(column, "features") for column in section.features]
    targets = (section.target or "", *section.auxiliary)
    target_indices = [table.get_column_index(column, "target") for column in targets]
    for position, index in enumerate(indices):
        if index in target_indices or index in indices[:position]:
            reason = "is a target" if index in target_indices else "is named twice"
            raise InputError(f"{table.source}: {table.names[index]!r} {reason}; remove it from `features`")
    return indices


def _parse_feature(
    parser: ColumnParser, column_index: int, row_indices: Array, verbatim: bool
) -> tuple[Array, tuple[str, ...]]:
    """Return the values and no levels for a numeric column, or the codes and the levels for a text column."""
    if not verbatim and (values := parser.parse_if_numeric(column_index)) is not None:
        return values[row_indices] if len(row_indices) < len(values) else values, ()
    categories = parser.parse_categories(column_index)
    if not verbatim and len(categories.names) <= MAX_SPELL_CHECKED_LEVELS:
        parser.check_spelling(column_index, categories)
    categories = categories.take_rows(row_indices)
    return categories.to_floats(), categories.names


def _check_levels(table: Table, name: str, levels: Sequence[str], row_count: int) -> None:
    if len(levels) > limits.MAX_LEVEL_COUNT:
        raise InputError(
            f"{table.source}: column {name!r} has {len(levels):,} distinct values, such as "
            f"{levels[0][:40]!r}, and the limit is {limits.MAX_LEVEL_COUNT:,}; list it under `ignore`"
        )
    if levels:
        note = f"column {name!r} is text with {format_count(len(levels), 'level')}"
        if len(levels) > max(20, row_count / 2):
            note += "; it may be an identifier that belongs under `ignore`"
        table.notes.append(note)


def _exclude_non_feature(
    table: Table,
    column_index: int,
    values: Array,
    levels: Sequence[str],
    row_indices: Array,
    is_only_column: bool,
    y: Array,
    is_classification: bool,
) -> bool:
    """Return whether the column holds dates or identifies the rows, and add a note if so."""
    name = table.names[column_index]
    present = values[~np.isnan(values)] if np.isnan(values.max()) else values
    if _holds_dates(table, column_index, values, levels):
        table.notes.append(
            f"column {name!r} holds dates, so it is not a feature; name it as `time` to validate on later "
            "rows or as `groups` to keep each date on one side of every split, or list it under `numeric` "
            "or `features` to use it"
        )
    elif name in table.index_names:
        _add_exclusion_note(table, name, "is the index of the data frame")
    elif table.has_header and not levels and non_features.is_row_counter(name, values, row_indices):
        _add_exclusion_note(table, name, "counts the rows")
    elif is_only_column and not non_features.has_identifier_name(name):
        return False  # The evenly spaced abscissa of a curve.
    elif (evidence := non_features.classify_identifier(name, present, levels)) == "certain":
        _add_exclusion_note(table, name, "identifies the rows")
    elif evidence == "possible":
        if is_associated(values, y, is_classification):
            raise build_identifier_error(
                table.source, f"column {name!r}", json.dumps(name, ensure_ascii=False)
            )
        _add_exclusion_note(table, name, "looks like an identifier and shows no association with the target")
    else:
        return False
    return True


def _holds_dates(table: Table, column_index: int, values: Array, levels: Sequence[str]) -> bool:
    present = values[~np.isnan(values)] if np.isnan(values.max()) else values
    is_declared = table.get_declared_type(column_index) == "time"
    return is_declared or non_features.is_date_column(table.names[column_index], present, levels)


def _add_exclusion_note(table: Table, name: str, reason: str) -> None:
    table.notes.append(
        f"column {name!r} {reason}, so it is not a feature; list it under `features` to use it"
    )
