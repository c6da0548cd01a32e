"""Row identifiers: rejection of those that would leak, `ignore` for a matrix, and their checksums."""

import math
import zlib

import numpy as np

from hpcval.batch.data.schema import Schema
from hpcval.batch.data.tables import non_features
from hpcval.batch.data.tables.cells import CELL_SEPARATOR
from hpcval.batch.data.tables.table import Table
from hpcval.engine.errors import InputError
from hpcval.engine.rows import Array, Matrix

MIN_Z_SCORE = 3
MAX_IDENTIFIER_CANDIDATES = 2
MIN_STORED_FRACTION = 0.75
ARRAYS_PATH = "arrays"
"""The `path` of data from the Python API, whose columns are indexed from 0."""


def is_associated(values: Array, y: Array, is_classification: bool) -> bool:
    """Test whether the target follows a trend along `values`, or comes in runs. NaN values are skipped."""
    present_mask = ~np.isnan(values)
    y = y[present_mask][np.argsort(values[present_mask], kind="stable")]
    row_count = len(y)
    if is_classification:
        series = (y == np.argsort(-np.bincount(y))[:10, None]).astype(float)
    else:
        series = np.searchsorted(np.sort(y), y)[None].astype(float)
    series -= series.mean(axis=1, keepdims=True)
    square_sums = np.square(series).sum(axis=1)
    with np.errstate(invalid="ignore"):
        serial_correlation = (series[:, 1:] * series[:, :-1]).sum() / square_sums.sum()
        trends = series @ np.linspace(-1, 1, row_count) / np.sqrt(square_sums * row_count / 3)
    return bool(
        np.fmax.reduce(np.append(np.abs(trends), serial_correlation)) * math.sqrt(row_count) > MIN_Z_SCORE
    )


def build_identifier_error(source: str, description: str, reference: str) -> InputError:
    return InputError(
        f"{source}: {description} has a different integer in each row, like an identifier, and is associated "
        f"with the target. Set ignore = [{reference}] if it identifies the rows, since it would leak the "
        f"target, or numeric = [{reference}] if it is a measurement"
    )


def extract_filled_columns(x: Matrix) -> tuple[Array, Array]:
    """Return the indices and the dense values of the columns that can identify rows or subjects.

    In a sparse matrix, those are the columns that at least `MIN_STORED_FRACTION` of the rows store.
    """
    if isinstance(x, np.ndarray):
        return np.arange(x.shape[1]), x
    indices = np.flatnonzero(np.bincount(x.indices) >= MIN_STORED_FRACTION * x.shape[0])
    return indices, x[:, indices].toarray()


def check_matrix_identifiers(matrix: Matrix, y: Array, schema: Schema, source: str) -> None:
    """Raise InputError for an undeclared feature of a matrix that looks like an identifier and would leak."""
    feature_indices, x = extract_filled_columns(matrix)
    head, declared_indices = x[:64], list_matrix_features(schema, "numeric")
    integer_mask = (head == np.round(head)).all(axis=0)
    distinct_mask = (
        (np.diff(np.sort(head, axis=0), axis=0) != 0).mean(axis=0) > 0.8 if len(head) > 1 else False
    )
    indices = [
        index
        for index in np.flatnonzero(integer_mask & distinct_mask).tolist()
        if non_features.classify_identifier("", x[~np.isnan(x[:, index]), index], ())
    ]
    if len(indices) == matrix.shape[1]:  # The evenly spaced abscissa of a curve.
        return
    for index in indices:
        feature_index = int(feature_indices[index])
        if feature_index not in declared_indices and is_associated(x[:, index], y, bool(schema.labels)):
            number = get_first_feature_number(schema) + feature_index
            raise build_identifier_error(source, f"feature {number}", str(number))


def hash_identifier_column(table: Table, schema: Schema, row_indices: Array) -> Array | None:
    """Return checksums of the first column without a role whose cells are distinct, preferring ID names."""
    used_names = {*schema.column_names, *schema.section.list_role_columns()}
    indices = [index for index, name in enumerate(table.names) if name not in used_names]
    indices.sort(key=lambda index: not non_features.has_identifier_name(table.names[index]))
    for index in indices[:MAX_IDENTIFIER_CANDIDATES] if schema.kind == "table" else ():
        cells = table.columns[index]
        texts = (
            map(str, cells.tolist()) if isinstance(cells, np.ndarray) else str(cells).split(CELL_SEPARATOR)
        )
        checksums = np.array([zlib.crc32(text.encode(errors="replace")) for text in texts], np.uint32)
        checksums = checksums[row_indices]
        if len(np.unique(checksums)) >= non_features.MIN_DISTINCT_FRACTION * len(checksums):
            return checksums
    return None


def clear_ignored_features(x: Matrix, schema: Schema) -> Matrix:
    """Return `x` with zeros in the features of a matrix that `ignore` lists, so that no index shifts."""
    if schema.kind == "table" or not (indices := list_matrix_features(schema, "ignore")):
        return x
    x = x.copy()
    if isinstance(x, np.ndarray):
        x[:, indices] = 0
    else:
        x.data[np.isin(x.indices, indices)] = 0
        x.eliminate_zeros()
    return x


def list_matrix_features(schema: Schema, key: str) -> list[int]:
    """Return the indices of the features of a matrix that `key` of [data] lists by number."""
    numbers, first_number = getattr(schema.section, key), get_first_feature_number(schema)
    if numbers == "all":
        return list(range(schema.feature_count))
    for number in numbers:
        if number not in range(first_number, first_number + schema.feature_count):
            raise InputError(
                f"`{key}` lists {number!r}, but the features of this matrix are numbered {first_number} to "
                f"{first_number + schema.feature_count - 1}; give those numbers"
            )
    return [number - first_number for number in numbers]


def get_first_feature_number(schema: Schema) -> int:
    return 0 if schema.section.path == ARRAYS_PATH else schema.first_index
