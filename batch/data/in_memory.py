"""Datasets from the Python API's arrays, sparse matrices and data frames."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from hpcval.batch.config.data_section import DataSection
from hpcval.batch.data import catalog
from hpcval.batch.data.dataset import Dataset
from hpcval.batch.data.formats.data_frames import (
    convert_matching_frame,
    convert_series,
    convert_training_frame,
    is_data_frame,
    is_series,
)
from hpcval.batch.data.matrices import convert_to_matrix, get_row_shape
from hpcval.batch.data.schema import Schema
from hpcval.batch.data.tables.cells import Cells, convert_to_cells
from hpcval.batch.data.tables.dataset_builder import build_test_dataset, build_training_dataset
from hpcval.batch.data.tables.identifier_checks import ARRAYS_PATH
from hpcval.batch.data.tables.table import Table
from hpcval.batch.data.tables.unlabelled_rows import (
    concatenate_unlabelled,
    parse_rows_without_target,
    parse_unlabelled_table,
)
from hpcval.engine.errors import InputError
from hpcval.engine.rows import Task

# The parentheses avoid a collision with the columns of a data frame.
_TARGET_COLUMN = "(y)"


def build_dataset_from_arrays(
    x: Any,
    y: Any,
    groups: Any = None,
    task: Task | None = None,
    store: Path | None = None,
    task_hint: Task | None = None,
    training: Dataset | None = None,
    time: Any = None,
    column_lists: Mapping[str, Any] | None = None,
    missing: Sequence[str | float] | None = None,
    weights: Any = None,
) -> Dataset:
    """Return a dataset, saved to `store` if that is given. With `training`, return a test set for it.

    `x` has shape (row_count, feature_count); `y`, `groups`, `time` and `weights` have shape (row_count,).
    The last three may instead name a column of a data frame. `column_lists` holds the labels of a data
    frame's columns under the keys `features`, `ignore`, `categorical` and `numeric` of [data]. For an
    array, `ignore` and `numeric` hold column indices.
    """
    role_values = {training.schema.target_name if training else _TARGET_COLUMN: y}
    keys = _resolve_column_lists(x, column_lists or {})
    for key, value in {"groups": groups, "time": time, "weights": weights}.items():
        if isinstance(value, str):
            keys[key] = value
        elif value is not None:
            keys[key] = f"({key})"
            role_values[keys[key]] = value
    section = DataSection(
        path=ARRAYS_PATH,
        target=_TARGET_COLUMN,
        task=task,
        footer=0,
        missing=None if missing is None else [*missing],
        **keys,
    )
    if training is None and is_data_frame(x):
        table, section = convert_training_frame(x, section)
    else:
        table = build_table_from_arrays(x, training.schema if training else None)
    table = _prepend_columns(table, role_values)
    if training:
        dataset = build_test_dataset(table, training.schema)
    else:
        row_shape = get_row_shape(getattr(x, "shape", ()))
        schema = Schema(
            kind="table" if table.matrix is None else "array", section=section, row_shape=row_shape
        )
        dataset = build_training_dataset(table, schema, task_hint)
    dataset = dataset.with_content_key()
    return dataset if store is None else catalog.save_dataset(dataset, store)


def build_unlabelled_from_arrays(
    training: Dataset, x: Any, groups: Any, time: Any, x_unlabelled: Any
) -> Dataset | None:
    """Return the rows of `x` that `training` lacks and those of `x_unlabelled`; None if there are none.

    `training` was built from `x`, `groups` and `time`.
    """
    schema, parts = training.schema, []
    if training.source_row_count > len(training.rows):
        values = {"(groups)": groups, "(time)": time}
        vectors = {name: value for name, value in values.items() if not isinstance(value, str | None)}
        table = _prepend_columns(build_table_from_arrays(x, schema), vectors)
        parts.append(parse_rows_without_target(table, training))
    if x_unlabelled is not None:
        if not isinstance(groups, str | None):
            raise InputError("x_unlabelled has no `groups`; add its rows to x, with None as their target")
        table = replace(build_table_from_arrays(x_unlabelled, schema), source="x_unlabelled")
        parts.append(parse_unlabelled_table(table, training))
    return concatenate_unlabelled(parts, training).with_content_key() if parts else None


def build_table_from_arrays(x: Any, training_schema: Schema | None = None) -> Table:
    """Return `x` as a table. A data frame keeps its columns if the training data had columns."""
    if is_data_frame(x) and training_schema and training_schema.kind == "table":
        table = convert_matching_frame(x, training_schema)
    else:
        try:
            values = x if hasattr(x, "tocsr") else np.asarray(x, None if np.iscomplexobj(x) else np.float64)
        except (TypeError, ValueError) as error:
            raise InputError(f"x: {error}; give rows of numbers, or a data frame if there is text") from error
        if not values.ndim:
            raise InputError("x: this is a single value; give one row of numbers for each target")
        matrix = convert_to_matrix(values, "x", training_schema.is_sparse if training_schema else None)
        table = Table("x", [], [], np.arange(1, matrix.shape[0] + 1), "row", matrix)
    if not len(table):
        raise InputError("x: there are no rows; give at least one")
    return table


def _resolve_column_lists(x: Any, column_lists: Mapping[str, Any]) -> dict[str, Any]:
    """Return the lists that are given, with each column label as a name."""
    names_by_key: dict[str, Any] = {}
    for key, labels in column_lists.items():
        if key == "numeric" and isinstance(labels, str) and labels == "all":
            names_by_key[key] = labels
        elif labels is not None:
            labels = [labels] if np.isscalar(labels) else list(labels)
            are_indices = key in ("ignore", "numeric") and all(
                isinstance(label, Integral) for label in labels
            )
            if not (is_data_frame(x) or are_indices):
                raise InputError(f"x: `{key}` names columns, but x has no column names; give a data frame")
            names_by_key[key] = list(map(str if is_data_frame(x) else int, labels))
    if "features" in names_by_key and (not names_by_key["features"] or names_by_key.get("ignore")):
        raise InputError("x: `features` needs at least one column, and excludes `ignore`; give one of them")
    return names_by_key


def _prepend_columns(table: Table, values_by_name: Mapping[str, Any]) -> Table:
    columns = [_convert_vector(values, name, len(table)) for name, values in values_by_name.items()]
    return replace(table, names=[*values_by_name, *table.names], columns=[*columns, *table.columns])


def _convert_vector(values: Any, name: str, row_count: int) -> Cells:
    if np.shape(values) not in ((row_count,), (row_count, 1)):
        raise InputError(
            f"{name.strip('()')} has shape {np.shape(values)}; give one value for each of {row_count:,} rows"
        )
    if is_series(values):
        return convert_series(values)
    return convert_to_cells(np.asarray(values).ravel())
