"""`Table`: the named columns that a reader yields, before they have a type or a role."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from hpcval.batch.data import limits
from hpcval.batch.data.tables.cells import (
    Cells,
    DeclaredType,
    concatenate_cells,
    get_declared_type,
    take_first_cells,
)
from hpcval.engine.errors import InputError, suggest_name
from hpcval.engine.rows import Array, Matrix

if TYPE_CHECKING:
    from hpcval.batch.config.data_section import Column


@dataclass(eq=False)
class Table:
    source: str
    """The file's name in messages."""
    names: list[str]
    columns: list[Cells]
    locations: Array
    """Shape (row_count,): each row's position in the file, for messages."""
    location_unit: str = "line"
    """What `locations` counts: "line", "row" or "pixel"."""
    matrix: Matrix | None = None
    """Shape (row_count, feature_count): the features, if the file stores them apart from the columns."""
    has_header: bool = True
    notes: list[str] = field(default_factory=list)
    index_names: tuple[str, ...] = ()
    """The columns that the file declares to be a pandas index."""
    empty_row_locations: Sequence[int] = ()
    """The skipped rows of empty cells. Unlike a blank line, other programs count such a row."""

    def __len__(self) -> int:
        return len(self.locations)

    def get_column_index(self, column: Column, key: str) -> int:
        """Return the index of the one column that matches `column`, the value of `key` in [data]."""
        if indices := self.find_columns(column):
            if len(indices) > 1:
                raise InputError(
                    f"{self.source}: columns {indices[0] + 1} and {indices[1] + 1} are both named "
                    f"{column!r}; rename one"
                )
            return indices[0]
        if isinstance(column, int):
            raise InputError(f"{self.source}: `{key}` = {column}, but the columns are 1 to {len(self.names)}")
        if not self.has_header:
            hint = "no header was found, so give the column's number, or the header's line as `header`"
        else:
            hint = suggest_name(column, self.names) if self.names else "add it"
        raise InputError(f"{self.source}: there is no column {column!r} for `{key}`; {hint}")

    def find_columns(self, column: Column) -> list[int]:
        """Return the indices of the columns that match a name or a number. An exact name takes precedence."""
        if isinstance(column, int):
            if not 0 < abs(column) <= len(self.names):
                return []
            return [column - 1 if column > 0 else len(self.names) + column]
        indices = self._indices_by_name.get(normalize_name(column), [])
        return [index for index in indices if self.names[index] == column] or indices

    def get_other_column_indices(self, name: str) -> list[int]:
        """Return the indices of the columns that do not match `name`."""
        excluded_indices = self.find_columns(name)
        return [index for index in range(len(self.names)) if index not in excluded_indices]

    def get_declared_type(self, column_index: int) -> DeclaredType | None:
        """Return the type that the file declares for a column, or None for numbers and untyped text."""
        return get_declared_type(self.columns[column_index])

    def build_cell_error(self, row_index: int, column_index: int, message: str) -> InputError:
        location = f"{self.location_unit} {self.locations[row_index]}, column {self.names[column_index]!r}"
        return InputError(f"{self.source}, {location}: {message}")

    def take_first_rows(self, row_count: int) -> Table:
        columns = [take_first_cells(cells, row_count) for cells in self.columns]
        return replace(self, columns=columns, locations=self.locations[:row_count])

    @cached_property
    def _indices_by_name(self) -> dict[str, list[int]]:
        indices: dict[str, list[int]] = {}
        for index, name in enumerate(self.names):
            indices.setdefault(normalize_name(name), []).append(index)
        return indices


def normalize_name(name: str) -> str:
    """Normalise letter case, spacing and Unicode form, which do not distinguish names."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def generate_column_names(column_count: int) -> list[str]:
    return [f"column {index + 1}" for index in range(column_count)]


def concatenate_tables(chunks: Iterable[Table]) -> Table:
    """Concatenate the chunks of one file. The result has the notes of the last chunk."""
    tables, total_bytes = [], 0
    for chunk in chunks:
        tables.append(chunk)
        total_bytes += sum(len(cells) + 8 * len(chunk) for cells in chunk.columns)
        description = f"{chunk.source}: the rows up to {chunk.location_unit} {chunk.locations[-1]}"
        limits.check_memory(total_bytes, description)
    columns = [concatenate_cells(parts) for parts in zip(*(table.columns for table in tables), strict=True)]
    locations = np.concatenate([table.locations for table in tables])
    return replace(tables[-1], columns=columns, locations=locations)
