"""Matching of True and False in one file to 1 and 0 in another."""

from collections.abc import Sequence

import numpy as np

from hpcval.batch.data.tables.categories import Categories
from hpcval.batch.data.tables.column_parser import ColumnParser
from hpcval.engine.errors import InputError
from hpcval.engine.rows import Array

_VALUE_BY_NAME = {"false": 0, "true": 1, "0": 0, "1": 1}


def align_categories(categories: Categories, known_names: Sequence[str]) -> Categories:
    """Like `Categories.align_to`. If `known_names` are booleans, either notation of a boolean matches."""
    name_by_value = {_VALUE_BY_NAME.get(name.lower()): name for name in known_names}
    if None not in name_by_value and len(name_by_value) == len(known_names):
        names = (name_by_value.get(_VALUE_BY_NAME.get(name.lower()), name) for name in categories.names)
        categories = categories._replace(names=tuple(names))
    return categories.align_to(known_names)


def parse_numbers_or_booleans(parser: ColumnParser, column_index: int) -> Array:
    """Like `ColumnParser.parse_numbers`, but read a column of True and False as 1 and 0."""
    try:
        return parser.parse_numbers(column_index)
    except InputError:
        names, codes = parser.parse_categories(column_index)
        if not all(name.lower() in _VALUE_BY_NAME for name in names):
            raise
    values = np.array([*(_VALUE_BY_NAME[name.lower()] for name in names), np.nan])
    return values.take(codes)
