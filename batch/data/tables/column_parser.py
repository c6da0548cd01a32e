"""Conversion of a table's columns to numbers, categories or times. Ambiguous values are errors."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

import numpy as np

from hpcval.batch.data.tables import number_parsing
from hpcval.batch.data.tables.categories import Categories, normalize_spelling
from hpcval.batch.data.tables.cells import CELL_SEPARATOR, factorize_cells
from hpcval.batch.data.tables.number_parsing import (
    MISSING_MARKERS,
    find_ambiguous_point,
    format_numeric_label,
    is_number_like,
    is_point_grouped,
    parse_number,
    parse_plain_column,
)
from hpcval.batch.data.tables.sentinel_checks import (
    accepts_missing_key,
    check_column_sentinels,
    check_matrix_sentinels,
)
from hpcval.batch.data.tables.table import Table
from hpcval.engine.context import SingleEntryCache
from hpcval.engine.errors import InputError
from hpcval.engine.rows import Array, Matrix

_NUMBER_WITH_UNIT = re.compile(r"[$€£¥]\s?-?[\d.,]+|-?[\d.,]*\d\s?(?P<unit>[^\d\s.,][^\d]{0,7})")
_IDENTIFIER_DIGITS = re.compile(r" *(0\d|\d{16})")
"""Digits that a float would not preserve: a leading zero, or at least 16 of them."""
_INTEGER = re.compile(r"\+?(-?[0-9]+)(\.0*)?")


@dataclass(frozen=True, eq=False)
class ColumnParser:
    """Parses the columns of `table` by index. Every returned array has shape (row_count,)."""

    table: Table
    decimal_mark: str | None = None
    missing_markers: Sequence[str | float] | None = None
    """The value of `missing` in [data]."""
    _factorization_cache: SingleEntryCache = field(default_factory=SingleEntryCache, init=False)

    def parse_numbers(self, column_index: int) -> Array:
        """Return the column as float64, with NaN for missing values."""
        values, text_mask = self.parse_values(column_index)
        if text_mask.any():
            raise self._build_number_error(int(text_mask.argmax()), column_index, "remove the row")
        self._check_numbers(column_index, values)
        return values

    def parse_if_numeric(self, column_index: int, is_feature: bool = True) -> Array | None:
        """Return the values, or None for a text column. A few words among numbers are an error."""
        if self.table.get_declared_type(column_index):
            return None
        values, text_mask = self.parse_values(column_index)
        if not text_mask.any():
            self._check_numbers(column_index, values)
            return values
        texts, codes = self._factorize(column_index)
        words = {texts[code].strip() for code in np.flatnonzero(np.bincount(codes[text_mask])).tolist()}
        numbers = values[~np.isnan(values)]
        if len(numbers) >= text_mask.sum() or len(np.unique(numbers)) > len(words) or _are_quantities(words):
            hint = "list the column under `categorical` if its values are categories"
            if is_feature:
                hint += ", or under `ignore` if they are identifiers"
            raise self._build_number_error(int(text_mask.argmax()), column_index, hint)
        return None

    def parse_matrix(self) -> Matrix:
        """Return `table.matrix`, with NaN for the numbers under `missing`."""
        table, matrix = self.table, self.table.matrix
        assert matrix is not None
        if not isinstance(matrix, np.ndarray) or not accepts_missing_key(table):
            return matrix
        if self.missing_markers:
            masked: Array = np.where(np.isin(matrix, self._parse_markers()), np.nan, matrix)
            return masked
        check_matrix_sentinels(self, matrix)
        return matrix

    def check_numeric_labels(self, column_index: int) -> None:
        """Reject a sentinel among class labels that are numbers."""
        values, text_mask = self.parse_values(column_index)
        if not text_mask.any():
            check_column_sentinels(self, column_index, values)

    def find_missing_markers(self, column_index: int, categories: Categories) -> dict[str, Array]:
        """Return the row indices of each text that `categories`, the parsed column, treats as missing."""
        row_indices = np.flatnonzero(categories.codes < 0)
        if not len(row_indices) or isinstance(self.table.columns[column_index], np.ndarray):
            return {}
        texts, codes = self._factorize(column_index)
        markers = np.array([text.strip() for text in texts], object)[codes[row_indices]]
        return {marker: row_indices[markers == marker] for marker in dict.fromkeys(markers)}

    def parse_categories(
        self, column_index: int, verbatim: bool = True, known_names: Sequence[str] = ()
    ) -> Categories:
        """Return the column as categories.

        Unless `verbatim`, a numeric column is compared by value, provided that it has no codes such as 007.
        `known_names`, the training levels, are values even if they are default markers such as NA.
        """
        cells, is_declared = self.table.columns[column_index], self.table.get_declared_type(column_index)
        if not isinstance(cells, np.ndarray):
            raw_texts, codes = self._factorize(column_index)
            if not verbatim and not is_declared and not any(map(_IDENTIFIER_DIGITS.match, raw_texts)):
                values, text_mask = self.parse_values(column_index)
                cells = cells if text_mask.any() else values
        if not isinstance(cells, np.ndarray):
            texts = [self._normalize_category(text) for text in raw_texts]
        else:
            values, codes = np.unique(cells, return_inverse=True)
            texts = ["" if np.isnan(value) else format_numeric_label(value) for value in values]
        has_default_markers = self.missing_markers is None and not is_declared
        markers = MISSING_MARKERS - {*known_names} if has_default_markers else self._format_markers()
        names = sorted(set(texts) - {"", *markers})
        if all(is_number_like(name) and parse_number(name, ".") is not None for name in names):
            names.sort(key=lambda name: parse_number(name, ".") or 0.0)
        code_by_name = {name: code for code, name in enumerate(names)}
        new_codes = np.array([code_by_name.get(text, -1) for text in texts], np.int32)
        return Categories(tuple(names), new_codes[codes])

    def check_spelling(self, column_index: int, categories: Categories) -> None:
        """Reject variant spellings such as `Red` and `red.`, which would silently be two categories."""
        if self.table.get_declared_type(column_index) == "category":
            return
        first_spellings: dict[str, str] = {}
        for code, name in enumerate(categories.names):
            if (first_spelling := first_spellings.setdefault(normalize_spelling(name), name)) != name:
                raise self.table.build_cell_error(
                    int(np.argmax(categories.codes == code)),
                    column_index,
                    f"{name!r} and {first_spelling!r} differ only in letter case or spelling; use one "
                    "spelling, or list the column under `categorical` if they are different",
                )

    def parse_times(self, column_index: int, time_format: str | None) -> Array:
        """Return numbers unchanged, and dates as Unix time. A date without a time zone is in UTC."""
        if self.table.get_declared_type(column_index) == "time":
            time_format = None
        values, text_mask = self.parse_values(column_index)
        if isinstance(self.table.columns[column_index], np.ndarray) or not (time_format or text_mask.any()):
            return values
        texts, codes = self._factorize(column_index)
        timestamps = []
        for code, text in enumerate(map(str.strip, texts)):
            try:
                timestamps.append(np.nan if text in MISSING_MARKERS else _parse_timestamp(text, time_format))
            except ValueError, OverflowError, re.error:
                expected = repr(time_format) if time_format else "2024-01-31 or 2024-01-31T09:30"
                raise self.table.build_cell_error(
                    int(np.argmax(codes == code)),
                    column_index,
                    f"{text!r} is not a date like {expected}; correct it, or set `time_format`, as in "
                    '"%d/%m/%Y"',
                ) from None
        times: Array = np.array(timestamps)[codes]
        return times

    def parse_values(self, column_index: int) -> tuple[Array, Array]:
        """Return each cell's value, and a mask of the cells that are text."""
        table, cells = self.table, self.table.columns[column_index]
        text_mask, markers = np.zeros(len(table), bool), self._format_markers()
        # Arrow has a fixed cost per column, so it does not pay off for a wide table with few rows.
        use_arrow = len(table) * min(len(table.names), len(table)) > number_parsing.MIN_ARROW_CELL_COUNT
        values = (
            cells.astype(np.float64)
            if isinstance(cells, np.ndarray)
            else parse_plain_column(cells, self.decimal_mark, use_arrow)
        )
        if values is None:
            texts, codes = self._factorize(column_index)
            numbers = [
                np.nan if text.strip() in markers else parse_number(text, self.decimal_mark) for text in texts
            ]
            values = np.array(numbers, np.float64)[codes]
            text_mask = np.array([number is None for number in numbers])[codes]
        if markers:
            values[np.isin(values, self._parse_markers())] = np.nan
        if np.isinf(values).any() and not text_mask.any():
            message = 'the value is infinite; correct it, or set missing = ["inf", "-inf"]'
            raise table.build_cell_error(int(np.isinf(values).argmax()), column_index, message)
        return values, text_mask

    def _check_numbers(self, column_index: int, values: Array) -> None:
        cells = self.table.columns[column_index]
        if self.decimal_mark is None and (row_index := find_ambiguous_point(self.table, cells)) is not None:
            cell = str(cells).split(CELL_SEPARATOR)[row_index].strip()
            message = (
                f'the decimal mark of {cell!r} is ambiguous; set `decimal` to "," if the point separates '
                'thousands, or to "." if it is the decimal mark'
            )
            raise self.table.build_cell_error(row_index, column_index, message)
        check_column_sentinels(self, column_index, values)

    def _parse_markers(self) -> Array:
        """Return the numbers under `missing`, each also as float32 stores it."""
        values = np.array([parse_number(marker, ".") for marker in self._format_markers()], np.float64)
        with np.errstate(over="ignore"):
            rounded = values[(values != np.round(values)) | (np.abs(values) > 2**53)].astype(np.float32)
        return np.concatenate([values, rounded[np.isfinite(rounded) & (rounded != 0)]])

    def _factorize(self, column_index: int) -> tuple[list[str], Array]:
        cells = self.table.columns[column_index]
        assert not isinstance(cells, np.ndarray)
        return self._factorization_cache.get_or_compute(column_index, lambda: factorize_cells(cells))

    def _format_markers(self) -> set[str]:
        return {
            marker.strip() if isinstance(marker, str) else format_numeric_label(marker)
            for marker in self.missing_markers or ()
        }

    def _normalize_category(self, text: str) -> str:
        text = unicodedata.normalize("NFC", text.strip())
        integer = _INTEGER.fullmatch(text.replace(",", ".") if self.decimal_mark == "," else text)
        return integer[1] if integer else text

    def _build_number_error(self, row_index: int, column_index: int, hint: str) -> InputError:
        texts, codes = self._factorize(column_index)
        cell = texts[codes[row_index]].strip()
        if is_number_like(cell) and ("," in cell or self.decimal_mark == "," or is_point_grouped(cell)):
            message = f"the decimal mark of {cell!r} is ambiguous; use one mark throughout and set `decimal`"
        else:
            message = f"{cell[:60]!r} is not a number; write a number without a unit, list it under `missing`"
        return self.table.build_cell_error(row_index, column_index, f"{message}, or {hint}")


def _are_quantities(words: set[str]) -> bool:
    """Return whether `words` are measurements in one unit, or numbers with an ambiguous decimal mark."""
    if all(is_number_like(word) and ("," in word or word.count(".") == 1) for word in words):
        return True
    if all(map(is_point_grouped, words)):
        return True
    matches = [match for word in words if (match := _NUMBER_WITH_UNIT.fullmatch(word))]
    has_one_unit = len(matches) == len(words) and len({match["unit"] for match in matches}) == 1
    return has_one_unit and (len(words) > 20 or any(re.search(r"\d[.,]\d", word) for word in words))


def _parse_timestamp(text: str, time_format: str | None) -> float:
    if time_format:
        parsed = datetime.strptime(text, time_format)
    else:
        parsed = datetime.fromisoformat(text.replace("/", "-"))
    return parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp()
