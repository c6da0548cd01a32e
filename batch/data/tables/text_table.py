"""`TextTable`: a table that was laid out by hand or by a spreadsheet, as a text file or a worksheet."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, override

from hpcval.batch.data.tables.cells import CELL_SEPARATOR
from hpcval.batch.data.tables.table import Table, normalize_name
from hpcval.engine.errors import InputError

if TYPE_CHECKING:
    from hpcval.batch.config.data_section import Column


@dataclass(eq=False)
class TextTable(Table):
    delimiter: str = ""
    """Empty for a worksheet."""

    @override
    def get_column_index(self, column: Column, key: str) -> int:
        if isinstance(column, str) and not self.find_columns(column):
            row_names = [*map(normalize_name, str(self.columns[0]).split(CELL_SEPARATOR))]
            if row_names.count(name := normalize_name(column)) == 1:
                location = f"{self.location_unit} {self.locations[row_names.index(name)]}"
                raise build_transposition_error(f"{self.source}, {location}", column)
        return super().get_column_index(column, key)


def build_transposition_error(location: str, name: str) -> InputError:
    return InputError(
        f"{location}: {name!r} is a row, not a column, so the samples are in columns; transpose the table so "
        "that each sample is a row"
    )
