"""Matching of the columns of a test or prediction file to the training features."""

from dataclasses import replace
from difflib import get_close_matches

import numpy as np

from hpcval.batch.data.matrices import convert_to_matrix
from hpcval.batch.data.schema import Schema
from hpcval.batch.data.tables.booleans import align_categories, parse_numbers_or_booleans
from hpcval.batch.data.tables.cells import CELL_SEPARATOR, Cells
from hpcval.batch.data.tables.column_parser import ColumnParser
from hpcval.batch.data.tables.feature_columns import stack_columns
from hpcval.batch.data.tables.identifier_checks import clear_ignored_features
from hpcval.batch.data.tables.table import Table, generate_column_names
from hpcval.engine.errors import InputError
from hpcval.engine.rows import Matrix
from hpcval.engine.text import format_count


def match_features(parser: ColumnParser, schema: Schema) -> Matrix:
    """Return the table's features in training order. A level unseen in training is a missing value."""
    table = parser.table
    if table.matrix is not None:
        _check_matrix(table, table.matrix.shape[1], schema)
        return clear_ignored_features(parser.parse_matrix(), schema)
    columns = []
    for feature_index, column_index in enumerate(_find_feature_columns(table, schema)):
        levels = schema.level_names[feature_index] if schema.level_names else ()
        if schema.date_feature_names and schema.column_names[feature_index] in schema.date_feature_names:
            columns.append(parser.parse_times(column_index, schema.section.time_format))
            continue
        if not levels:
            columns.append(parse_numbers_or_booleans(parser, column_index))
            continue
        names, codes = align_categories(parser.parse_categories(column_index, known_names=levels), levels)
        if unseen_levels := names[len(levels) :]:
            table.notes.append(
                f"column {table.names[column_index]!r} has levels that the training data lacks, such as "
                f"{unseen_levels[0]!r}; they are treated as missing values"
            )
        columns.append(np.where((codes < 0) | (codes >= len(levels)), np.nan, codes))
    x = convert_to_matrix(stack_columns(columns), table.source, schema.is_sparse)
    return clear_ignored_features(x, schema)


def assign_training_names(table: Table, schema: Schema) -> Table:
    """Number the columns of a headerless table as in the training file. The target may be absent."""
    column_count = schema.unnamed_column_count
    if table.has_header or not column_count:
        return table
    if len(table.names) >= column_count and all(map(_is_blank_column, table.columns[column_count:])):
        return table
    non_target_names = [name for name in generate_column_names(column_count) if name != schema.target_name]
    for names in (non_target_names, list(schema.column_names)):
        if len(names) == len(table.names):
            return replace(table, names=names)
    raise InputError(
        f"{table.source}: there are {len(table.names)} columns; give the training file's {column_count}, "
        "with or without the target"
    )


def _is_blank_column(cells: Cells) -> bool:
    return not isinstance(cells, np.ndarray) and not str(cells).strip(CELL_SEPARATOR + " ")


def _find_feature_columns(table: Table, schema: Schema) -> list[int]:
    if schema.kind == "table":
        return _find_columns_by_name(table, schema)
    if schema.is_scene and all(map(table.find_columns, schema.feature_names)):
        return [table.get_column_index(name, "features") for name in schema.feature_names]
    indices = table.get_other_column_indices(schema.target_name)
    if len(indices) != schema.feature_count:
        raise InputError(
            f"{table.source}: there are {len(indices):,} columns; give the {schema.feature_count:,} training "
            f"features in order, and name the target, if there is one, {schema.target_name!r}"
        )
    return indices


def _find_columns_by_name(table: Table, schema: Schema) -> list[int]:
    if not table.has_header and not schema.unnamed_column_count:
        raise InputError(
            f"{table.source}: no header names the training columns; add one with "
            f"{', '.join(schema.feature_names[:10])}"
        )
    if missing_names := [name for name in schema.column_names if not table.find_columns(name)]:
        unused_names = set(table.names).difference(schema.column_names, [schema.target_name])
        similar_names = get_close_matches(missing_names[0], sorted(unused_names), n=1)
        hint = f"rename {similar_names[0]!r} if it is that column" if similar_names else "add it"
        raise InputError(
            f"{table.source}: there is no column {missing_names[0]!r}, which the training data has; {hint}"
        )
    name_by_index = {table.get_column_index(name, "features"): name for name in schema.column_names}
    if colliding_names := set(schema.column_names).difference(name_by_index.values()):
        raise InputError(
            f"{table.source}: one column matches both {min(colliding_names)!r} and another feature; give both"
        )
    return list(name_by_index)


def _check_matrix(table: Table, feature_count: int, schema: Schema) -> None:
    if schema.level_names:
        raise InputError(f"{table.source}: the training data has text columns; give a table with their names")
    are_both_libsvm = schema.kind == "libsvm" and table.location_unit == "line"
    if feature_count != schema.feature_count and not are_both_libsvm:
        raise InputError(
            f"{table.source}: rows have {format_count(feature_count, 'feature')}; give the "
            f"{schema.feature_count:,} of the training data"
        )
    if feature_count > schema.feature_count:
        table.notes.append("some feature indices lie outside those of the training data")
