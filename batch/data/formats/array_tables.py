"""Tables from array files: a feature matrix, and vectors for the target and the other roles."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from hpcval.batch.config.data_section import Column, DataSection
from hpcval.batch.data.formats.array_files import open_variables
from hpcval.batch.data.formats.array_variables import (
    FULL_SLICE,
    Variable,
    Variables,
    describe_unsupported,
    get_variable,
    list_eligible_variables,
    prefer_top_level,
    require_single_variable,
)
from hpcval.batch.data.formats.column_references import map_column_references
from hpcval.batch.data.formats.source_file import SourceFile
from hpcval.batch.data.matrices import convert_to_matrix, get_row_shape, split_row_range
from hpcval.batch.data.schema import Schema
from hpcval.batch.data.tables.cells import convert_to_cells
from hpcval.batch.data.tables.table import Table, generate_column_names
from hpcval.batch.data.tables.targets import DEFAULT_TARGET_NAMES
from hpcval.engine.errors import InputError
from hpcval.engine.rows import Array

_CONVENTIONAL_FEATURES_NAME = re.compile(
    r"(train(ing)?[_/]?)?(x|data|features|images|inputs)([_/]?train)?", re.IGNORECASE
)
_TRAIN = re.compile("train(ing)?", re.IGNORECASE)


def read_training_table(source: SourceFile, schema: Schema) -> tuple[Table, Schema]:
    """Return the table, and `schema` with the name and row shape of the features' variable."""
    with open_variables(source) as variables:
        section = _resolve_variable_names(schema.section, variables, source)
        schema = replace(schema, section=section)
        requested_name = source.variable_name
        match section.features:
            case [str(name)] if not requested_name and name in variables and not variables[name].is_vector:
                requested_name = name
        features = _find_features(variables, requested_name, source)
        if features is None or _is_structured(features) or isinstance(section.target, int):
            table = _read_column_table(source, variables, features, FULL_SLICE)
            return table, replace(schema, kind="table", variable_name=features.name if features else "")
        if section.features and section.features != [features.name]:
            raise InputError(f"{source}: `features` selects columns only if `target` is a column number")
        vectors = _find_row_vectors(variables, features)
        if not section.list_role_columns():
            # y_test may be as long as y_train, and is never the target unless it is named.
            candidates = [vector for name, vector in vectors.items() if "test" not in name.lower()]
            vectors = Variables(prefer_top_level(candidates))
        table = _read_matrix_table(features, vectors, FULL_SLICE, None)
    if section.target is None and section.labels is None:
        _check_target_is_readable(table, variables)
    if not table.names and section.labels is None:
        raise InputError(
            f"{source}: no variable has one target for each row of {features}; "
            f"{variables.describe_contents()}. "
            "Set `labels` to the file of targets or to a scene's ground-truth map, or `target` to a column "
            "number; rows must lie along the first axis"
        )
    return table, replace(schema, variable_name=features.name, row_shape=get_row_shape(features.shape))


def read_matching_tables(source: SourceFile, schema: Schema, is_test: bool) -> Iterator[Table]:
    """Yield a file to predict in chunks, or a test file as one table whose first column is the target."""
    with open_variables(source) as variables:
        test_name = _find_test_name(schema.variable_name, variables) if is_test else None
        default_name = test_name or schema.variable_name
        requested_name = source.variable_name or (default_name if default_name in variables else "")
        features = _find_features(variables, requested_name, source)
        if is_test or features is None:
            row_slices = [FULL_SLICE]
        else:
            row_slices = split_row_range(features.shape[0], math.prod(features.shape[1:]))
        for row_slice in row_slices:
            if features is None or _is_structured(features) or schema.unnamed_column_count:
                yield _read_column_table(source, variables, features, row_slice)
                continue
            vectors = _find_test_vectors(variables, features, schema) if is_test else {}
            table = _read_matrix_table(features, vectors, row_slice, schema.is_sparse)
            if is_test and len(variables) > 2:
                table.notes.append(f"the test rows are {features.name!r}")
            yield table


def read_label_table(source: SourceFile) -> Table:
    """Read the targets from the separate file that `labels` names."""
    with open_variables(source) as variables:
        vectors = [variable for variable in list_eligible_variables(variables, source) if variable.is_vector]
        values = require_single_variable(vectors, variables, "the targets", source).read().ravel()
    return Table(str(source), ["label"], [convert_to_cells(values)], np.arange(1, len(values) + 1), "row")


def _resolve_variable_names(section: DataSection, variables: Variables, source: SourceFile) -> DataSection:
    """Return `section` with `struct.field` as `struct/field`. Reject a name of an unsupported variable."""

    def resolve_name(column: Column) -> list[Column]:
        if isinstance(column, int) or (column in section.ignore and "." not in column):
            return [column]
        matches = variables.find_matches(column)
        return [matches[0].name if len(matches) == 1 and "." in column else column]

    return map_column_references(section, resolve_name, source)


def _check_target_is_readable(table: Table, variables: Variables) -> None:
    """Reject an unsupported variable that is named like a target, so that no other vector replaces it."""
    if any(map(table.find_columns, DEFAULT_TARGET_NAMES)):
        return
    for variable in variables.unsupported:
        if variable.name.rpartition("/")[2].lower() in DEFAULT_TARGET_NAMES:
            raise InputError(f"{table.source}: {describe_unsupported(variable)}, or set `target`")


def _find_features(variables: Variables, requested_name: str, source: SourceFile) -> Variable | None:
    """Return the features' variable, or None if the file is a table with one vector per column."""
    if requested_name:
        return get_variable(variables, requested_name, source)
    matrices = [
        variable for variable in variables.values() if not variable.is_vector or _is_structured(variable)
    ]
    if not matrices and len(variables) == 1:
        return next(iter(variables.values()))
    if not matrices and variables:
        return None
    matrices = prefer_top_level(matrices)
    conventional = [matrix for matrix in matrices if _CONVENTIONAL_FEATURES_NAME.fullmatch(matrix.name)] or [
        matrix for matrix in matrices if _CONVENTIONAL_FEATURES_NAME.fullmatch(matrix.name.rpartition("/")[2])
    ]
    return require_single_variable(conventional or matrices, variables, "the features", source)


def _is_structured(variable: Variable) -> bool:
    return len(variable.shape) == 1 and variable.read(slice(0, 1)).dtype.names is not None


def _find_row_vectors(variables: Variables, features: Variable) -> Variables:
    """Return the dense vectors that have one element per row of `features`."""
    return Variables(
        variable
        for variable in variables.values()
        if variable is not features
        and variable.is_vector
        and not variable.is_sparse
        and max(variable.shape) == features.shape[0]
    )


def _find_test_name(training_name: str, variables: Variables) -> str | None:
    """Return the name of a variable's test counterpart, such as x_test for x or x_train."""
    if _TRAIN.search(training_name):
        candidates = [_TRAIN.sub("test", training_name)]
    else:
        candidates = [f"{training_name}_test", f"test_{training_name}", f"{training_name}test"]
    return next((name for name in variables if name.lower() in map(str.lower, candidates)), None)


def _find_test_vectors(variables: Variables, features: Variable, schema: Schema) -> dict[str, Variable]:
    """Return the vectors that belong to `features`, under their training names."""
    vectors, matches = _find_row_vectors(variables, features), {}
    for training_name in map(str, schema.section.list_role_columns()):
        candidates = [_find_test_name(training_name, vectors)]
        if schema.variable_name in features.name:  # x_val pairs with y_val, as x pairs with y.
            candidates.insert(0, features.name.replace(schema.variable_name, training_name, 1))
        if name := next((candidate for candidate in candidates if candidate in vectors), None):
            matches[training_name] = vectors[name]
    if schema.target_name not in matches and len(vectors) == 1:
        return {schema.target_name: next(iter(vectors.values()))}
    return matches if schema.target_name in matches else {}


def _read_matrix_table(
    features: Variable, vectors: dict[str, Variable], row_slice: slice, sparse: bool | None
) -> Table:
    source = str(features.source)
    matrix = convert_to_matrix(features.read(row_slice), source, sparse, (row_slice.start or 0) + 1)
    columns = [convert_to_cells(vector.read().ravel()[row_slice]) for vector in vectors.values()]
    row_numbers = _get_row_numbers(features.shape[0], row_slice)
    return Table(source, list(vectors), columns, row_numbers, "row", matrix)


def _read_column_table(
    source: SourceFile, variables: Variables, matrix: Variable | None, row_slice: slice
) -> Table:
    """Read the columns of a dense or structured `matrix`, or the longest vectors if `matrix` is None."""
    if matrix is None:
        row_count = max(max(vector.shape) for vector in variables.values())
        columns = {
            name: vector.read().ravel()
            for name, vector in variables.items()
            if max(vector.shape) == row_count
        }
    elif _is_structured(matrix):
        row_count, records = matrix.shape[0], matrix.read(row_slice)
        columns = {name: records[name] for name in records.dtype.names if records[name].ndim == 1}
    elif len(matrix.shape) == 2 and not matrix.is_sparse:
        row_count = matrix.shape[0]
        columns = dict(zip(generate_column_names(matrix.shape[1]), matrix.read(row_slice).T, strict=True))
    else:
        raise InputError(f"{source}: {matrix} is not a dense matrix, so `target` must name a variable")
    return Table(
        str(source),
        list(columns),
        [convert_to_cells(values) for values in columns.values()],
        _get_row_numbers(row_count, row_slice),
        "row",
        has_header=matrix is None or len(matrix.shape) == 1,
    )


def _get_row_numbers(row_count: int, row_slice: slice) -> Array:
    return np.arange(*row_slice.indices(row_count)) + 1
