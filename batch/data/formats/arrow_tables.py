"""Conversion of Arrow tables, the common form of all typed tables: files and data frames."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hpcval.batch.config.data_section import Column, DataSection
from hpcval.batch.data.formats.arrow_columns import convert_arrow_column
from hpcval.batch.data.formats.column_references import map_column_references
from hpcval.batch.data.schema import Schema
from hpcval.batch.data.tables.cells import Cells, ChunkedText, declare_type, factorize_cells
from hpcval.batch.data.tables.table import Table, normalize_name
from hpcval.engine.errors import InputError

type NamedColumn = tuple[str, Any]
"""A name, and a `pyarrow.ChunkedArray` or finished cells."""

MAX_NUMERIC_TEXT_LEVELS = 20
_DECIMAL_NUMBER = re.compile(r"\s*([-+]?[0-9]*\.?[0-9]+([eE][-+]?[0-9]+)?|NA|NaN|nan|\?)?\s*")


def list_named_columns(arrow_table: Any) -> list[NamedColumn]:
    return list(zip(arrow_table.column_names, arrow_table.columns, strict=True))


def convert_training_columns(
    columns: Sequence[NamedColumn], row_count: int, source: str, section: DataSection
) -> tuple[Table, DataSection]:
    """Return the table, and `section` with each list or struct column replaced by its elements."""
    header = Table(source, [name for name, _ in columns], [], np.arange(0))

    def find_indices(references: Iterable[Column]) -> set[int]:
        return {index for reference in references for index in header.find_columns(reference)}

    role_columns = section.list_role_columns()
    unused_indices = find_indices(section.ignore)
    if section.features:
        parents = [_list_parent_names(str(column)) for column in (*section.features, *role_columns)]
        used_indices = find_indices([*section.features, *(name for names in parents for name in names)])
        unused_indices = set(range(len(columns))) - used_indices
    unused_indices -= find_indices(role_columns)
    groups = _convert_columns(columns, row_count, source, lambda index: index not in unused_indices)
    table = _build_table(groups, 1, row_count, source)

    def resolve_column(column: Column) -> list[Column]:
        indices = header.find_columns(column)
        if isinstance(column, int):
            indices = [header.get_column_index(column, "column number")]
        return list(groups[indices[0]]) if len(indices) == 1 else [column]

    if table.names != header.names:
        section = map_column_references(section, resolve_column, source)
    if section.decimal:
        return _infer_text_types(table), section
    exempt_columns = [*section.categorical, *section.list_role_columns()]
    if section.task is None and section.target is not None:
        exempt_columns.remove(section.target)
    exempt_names = {name for index in unused_indices for name in groups[index]}
    exempt_names |= {table.names[index] for column in exempt_columns for index in table.find_columns(column)}
    _check_no_numeric_text(table, exempt_names)
    return table, section


def convert_matching_columns(
    columns: Sequence[NamedColumn], row_count: int, source: str, schema: Schema, first_row_number: int = 1
) -> Table:
    """Return a table to test or predict. A column that the training data did not use may have any type."""
    training_names = [*schema.column_names, *map(str, schema.section.list_role_columns())]
    used_names = {normalize_name(parent) for name in training_names for parent in _list_parent_names(name)}

    def is_used(index: int) -> bool:
        return not schema.column_names or normalize_name(columns[index][0]) in used_names

    groups = _convert_columns(columns, row_count, source, is_used)
    _check_list_lengths(groups, source, schema)
    table = _build_table(groups, first_row_number, row_count, source)
    return _infer_text_types(table) if schema.section.decimal else table


def is_numeric_text(cells: Cells) -> bool:
    """Return whether a string column holds many distinct numbers with fractions, and nothing else."""
    if not isinstance(cells, ChunkedText) or cells.declared_type != "text" or "." not in cells:
        return False
    texts, _ = factorize_cells(cells)
    return len(texts) > MAX_NUMERIC_TEXT_LEVELS and all(map(_DECIMAL_NUMBER.fullmatch, texts))


def _list_parent_names(name: str) -> list[str]:
    """Return `name` and each list or struct column of which it may be an element."""
    return [name, *(name[: match.start()] for match in re.finditer(r"[.\[]", name))]


def _convert_columns(
    columns: Sequence[NamedColumn], row_count: int, source: str, is_used: Callable[[int], bool]
) -> list[dict[str, Cells]]:
    """Return the cells by name for each of `columns`. An unused nested column is left empty."""
    missing_values = np.full(row_count, np.nan)
    groups: list[dict[str, Cells]] = []
    for index, (name, column) in enumerate(columns):
        if isinstance(column, np.ndarray | ChunkedText | str):
            groups.append({name: column})
        elif is_used(index) or not column.type.num_fields:
            groups.append(convert_arrow_column(column, name, source))
        else:
            groups.append({name: missing_values})
    return groups


def _build_table(groups: list[dict[str, Cells]], first_row_number: int, row_count: int, source: str) -> Table:
    names = [name for group in groups for name in group]
    columns = [cells for group in groups for cells in group.values()]
    return Table(source, names, columns, np.arange(row_count) + first_row_number, "row")


def _infer_text_types(table: Table) -> Table:
    """Remove the declared type of the string columns, since `decimal` states that they hold numbers."""
    columns = [
        declare_type(cells, None)
        if isinstance(cells, ChunkedText) and cells.declared_type == "text"
        else cells
        for cells in table.columns
    ]
    return replace(table, columns=columns)


def _check_no_numeric_text(table: Table, exempt_names: Collection[str]) -> None:
    for name, cells in zip(table.names, table.columns, strict=True):
        if name not in exempt_names and is_numeric_text(cells):
            raise InputError(
                f"{table.source}: column {name!r} has a string type, but holds decimal numbers; "
                'give it a numeric type or set decimal = "." under [data], or list it under `categorical`'
            )


def _check_list_lengths(groups: list[dict[str, Cells]], source: str, schema: Schema) -> None:
    """Reject a list that has more elements than in training, since its first elements would match by name."""
    training_names = {*schema.column_names, *schema.section.ignore, *schema.section.list_role_columns()}
    for first_name, *other_names in groups:
        if not (first_name.endswith("[0]") and other_names) or other_names[-1] in training_names:
            continue
        known_count = len(training_names.intersection([first_name, *other_names]))
        # `features` may select some of the elements, and the length in training is not stored.
        if known_count and not schema.section.features:
            raise InputError(
                f"{source}: column {first_name.removesuffix('[0]')!r} holds lists of "
                f"{len(other_names) + 1:,} elements; give {known_count:,}, as in the training data"
            )
