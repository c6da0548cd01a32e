"""Unlabelled rows of tables, as a `Dataset` in the training data's columns whose targets are all 0."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hpcval.batch.data.dataset import Dataset
from hpcval.batch.data.feature_statistics import FeatureStatistics
from hpcval.batch.data.input_check import InputChecker
from hpcval.batch.data.schema import Schema
from hpcval.batch.data.tables import role_columns
from hpcval.batch.data.tables.categories import Categories
from hpcval.batch.data.tables.column_parser import ColumnParser
from hpcval.batch.data.tables.dataset_builder import check_no_summary_row, create_column_parser
from hpcval.batch.data.tables.feature_matching import assign_training_names, match_features
from hpcval.batch.data.tables.table import Table
from hpcval.engine.errors import InputError
from hpcval.engine.rows import Array, Rows, stack_rows


def parse_rows_without_target(table: Table, training: Dataset) -> Dataset:
    """Return the rows of `table`, from which `training` was built, that it lacks."""
    row_indices = np.setdiff1d(np.arange(training.source_row_count), training.source_indices)
    return _parse_rows(table, training.schema, row_indices)


def parse_unlabelled_table(table: Table, training: Dataset) -> Dataset:
    """Return all rows of another table, ignoring any target. Their `source_indices` are -1."""
    check_no_summary_row(table, "remove it")
    schema, table = training.schema, assign_training_names(table, training.schema)
    dataset = _parse_rows(table, schema, np.arange(len(table)))
    if statistics := FeatureStatistics.from_rows(training.rows):
        checker = InputChecker(schema, statistics)
        checker.add_rows(dataset.rows.x)
        if error := checker.find_error(allows_shifted_features=True):
            raise InputError(f"{table.source}: {error}")
    return replace(dataset, notes=tuple(table.notes), source_indices=np.full(len(table), -1))


def concatenate_unlabelled(parts: Sequence[Dataset], training: Dataset) -> Dataset:
    """Join `parts`, with group codes that continue those of `training`. Absent values are NaN."""
    group_names, group_codes = training.schema.group_names, []
    for part in parts:
        if part.rows.groups is not None:
            group_names, codes = Categories(part.schema.group_names, part.rows.groups).align_to(group_names)
            group_codes.append(codes)
    x, groups = stack_rows(*(part.rows.x for part in parts)), np.concatenate([*group_codes, np.zeros(0, int)])
    coordinates = [_fill_absent(part.coordinates, (len(part.rows), 2)) for part in parts]
    return Dataset(
        key="",
        rows=Rows(x, np.zeros(x.shape[0], np.int32), groups=groups if group_codes else None),
        schema=replace(training.schema, group_names=group_names),
        notes=tuple(note for part in parts for note in part.notes),
        coordinates=np.concatenate(coordinates),
        times=np.concatenate([_fill_absent(part.times, (len(part.rows),)) for part in parts]),
        source_indices=np.concatenate([part.source_indices for part in parts]),
    )


def mark_test_groups(dataset: Dataset, test_table: Table) -> Dataset:
    """Give the code -1 to the groups of a test file, whose own dataset does not keep their names."""
    schema, groups = dataset.schema, dataset.rows.groups
    table = assign_training_names(test_table, schema)
    if groups is None or not table.find_columns(schema.section.groups or ""):
        return dataset
    test_groups = _parse_groups(create_column_parser(table, schema), schema, np.arange(len(table)))
    test_mask = np.isin(groups, test_groups.align_to(schema.group_names).codes)
    return replace(dataset, rows=replace(dataset.rows, groups=np.where(test_mask, -1, groups)))


def _parse_groups(parser: ColumnParser, schema: Schema, row_indices: Array) -> Categories:
    column = schema.section.groups or ""
    is_verbatim = column in schema.section.categorical
    verbatim_indices = {parser.table.get_column_index(column, "groups")} if is_verbatim else set()
    return role_columns.parse_groups(parser, column, row_indices, verbatim_indices)


def _fill_absent(values: Array | None, shape: tuple[int, ...]) -> Array:
    return np.full(shape, np.nan) if values is None else values


def _parse_rows(table: Table, schema: Schema, row_indices: Array) -> Dataset:
    parser, section, groups = create_column_parser(table, schema), schema.section, None
    x = match_features(parser, schema)[row_indices][:, : schema.feature_count]
    if section.groups is not None:
        names, groups = _parse_groups(parser, schema, row_indices)
        schema = replace(schema, group_names=names)
    return Dataset(
        key="",
        rows=Rows(x, np.zeros(len(row_indices), np.int32), groups=groups),
        schema=schema,
        notes=(),
        coordinates=role_columns.parse_coordinates(parser, section, row_indices),
        times=role_columns.parse_time_column(parser, section, row_indices),
        source_indices=row_indices,
    )
