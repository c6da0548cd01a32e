"""Reader for Excel workbooks (.xlsx)."""

import warnings
from collections.abc import Iterator
from datetime import datetime, time
from itertools import chain
from typing import Any

from hpcval.batch.data.formats.header_detection import count_matching_names
from hpcval.batch.data.formats.merged_cells import (
    MergedRange,
    fill_merged_columns,
    fill_merged_rows,
    read_merged_ranges,
)
from hpcval.batch.data.formats.source_file import SourceFile
from hpcval.batch.data.formats.table_builder import HeaderHints, Row, TableBuilder, take_sample
from hpcval.batch.data.tables.cells import format_cell
from hpcval.batch.data.tables.number_parsing import TYPED_NUMBER_SUFFIX
from hpcval.batch.data.tables.table import Table, normalize_name
from hpcval.engine.errors import InputError, suggest_name
from hpcval.engine.extras import import_optional

MAX_SHEET_ROWS = 2**20


def read_workbook_tables(source: SourceFile, sheet_name: str | None, hints: HeaderHints) -> Iterator[Table]:
    """Yield one sheet's data rows in chunks. Without `sheet_name`, the sheet is inferred from `hints`."""
    openpyxl = import_optional("openpyxl", "tables", f"{source}: reading a workbook")
    with source.decompress_to_path() as path, path.open("rb") as file, source.translate_reader_errors():
        with warnings.catch_warnings(action="ignore"):  # They concern styles and extensions, not data.
            sheets = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False).worksheets
        sheet = _find_sheet(sheets, sheet_name, source) if sheet_name else _infer_sheet(sheets, hints, source)
        description = f"{source}, sheet {sheet.title!r}"
        merged_ranges = read_merged_ranges(sheet)
        builder, rows = _detect_header(sheet, merged_ranges, description, hints)
        header_ranges = _find_header_ranges(merged_ranges, builder.first_data_line)
        header_end = max((merged.last_row for merged in header_ranges if merged.is_vertical), default=0)
        has_column_groups = any(merged.last_row < header_end for merged in header_ranges)
        if has_column_groups and hints.line_number is None:  # The names are below those of the groups.
            builder, rows = _detect_header(
                sheet, merged_ranges, description, hints._replace(line_number=header_end)
            )
        data_rows = (row for row in rows if row[0] >= max(builder.first_data_line, header_end + 1))
        yield from builder.build_from_rows(fill_merged_columns(data_rows, merged_ranges))
        builder.check_has_rows()


def _detect_header(
    sheet: Any, merged_ranges: set[MergedRange], description: str, hints: HeaderHints
) -> tuple[TableBuilder, Iterator[Row]]:
    """Return the builder and the sheet's rows.

    Merged cells are not yet filled across columns, since a filled title would look like a header.
    """
    column_count = max((len(fields) for _, fields in take_sample(_read_rows(sheet))), default=0)
    rows = (
        (row_number, fields + [""] * (column_count - len(fields)) if fields else fields)
        for row_number, fields in fill_merged_rows(_read_rows(sheet), merged_ranges)
        if row_number >= (hints.line_number or 0)
    )
    sample = take_sample(rows)
    return TableBuilder(sample, description, "row", hints), chain(sample, rows)


def _find_header_ranges(merged_ranges: set[MergedRange], first_data_row: int) -> list[MergedRange]:
    """Return the merged ranges that start in the rows of the header."""
    last_row = first_data_row - 1
    first_row = min(
        (merged.first_row for merged in merged_ranges if merged.first_row <= last_row <= merged.last_row),
        default=last_row,
    )
    return [merged for merged in merged_ranges if first_row <= merged.first_row <= last_row]


def _find_sheet(sheets: list[Any], name: str, source: SourceFile) -> Any:
    for sheet in sheets:
        if normalize_name(sheet.title) == normalize_name(name):
            return sheet
    hint = suggest_name(name, (sheet.title for sheet in sheets))
    raise InputError(f"{source}: there is no sheet {name!r}; {hint}")


def _infer_sheet(sheets: list[Any], hints: HeaderHints, source: SourceFile) -> Any:
    """Return the one sheet that holds a table with the expected columns."""

    def score_sheet(sheet: Any) -> tuple[int, bool]:
        rows = [fields for _, fields in take_sample(_read_rows(sheet))]
        name_count = max((count_matching_names(fields, hints.names) for fields in rows), default=0)
        has_table = sum(sum(map(bool, fields)) > 1 for fields in rows) > 1
        return name_count, has_table

    scores = [score_sheet(sheet) for sheet in sheets]
    best_sheets = [sheet for sheet, score in zip(sheets, scores, strict=True) if score == max(scores)]
    if len(best_sheets) > 1 and any(max(scores)):
        titles = " and ".join(repr(sheet.title) for sheet in best_sheets)
        raise InputError(
            f"{source}: sheets {titles} hold tables; set `sheet`, or write {source.path.name}:SHEET"
        )
    return best_sheets[0]


def _read_rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # Some writers store wrong dimensions, and rows outside them would be lost.
    for row_number, values in enumerate(sheet.iter_rows(values_only=True), 1):
        if row_number > MAX_SHEET_ROWS:
            raise ValueError(f"a row number exceeds Excel's maximum of {MAX_SHEET_ROWS:,}")
        fields = [_format_value(value) for value in values]
        while fields and not fields[-1]:
            fields.pop()
        yield row_number, fields


def _format_value(value: object) -> str:
    if isinstance(value, float):
        return f"{value!r}{TYPED_NUMBER_SUFFIX}"
    return format_cell(value.date() if isinstance(value, datetime) and value.time() == time() else value)
