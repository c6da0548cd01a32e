"""Cells of the CSV files that hold one line for each row of the data."""

import re
from collections.abc import Collection, Iterable, Sequence

SPREADSHEET_FORMULA_PREFIXES = ("=", "+", "-", "@")
_SIGN_OR_NUMBER = re.compile(r"[+-]\d*\.?\d*")


def format_label_cell(label: str) -> str:
    """Return a class label as a cell, prefixed with an apostrophe if a spreadsheet would evaluate it."""
    if label.lstrip().startswith(SPREADSHEET_FORMULA_PREFIXES) and not _SIGN_OR_NUMBER.fullmatch(label):
        label = f"'{label}"
    return '"{}"'.format(label.replace('"', '""')) if re.search(r'[",\r\n]', label) else label


def join_columns(columns: Iterable[Sequence[object]]) -> str:
    """Return one line for each row of `columns`, whose elements are numbers or formatted cells."""
    return "".join(f"{','.join(map(str, row))}\n" for row in zip(*columns, strict=True))


def name_class_columns(classes: Sequence[str], other_names: Collection[str]) -> list[str]:
    """Return a column name for each class. If one is among `other_names`, all get the prefix "class_"."""
    prefix = "class_" if any(name in other_names for name in classes) else ""
    return [prefix + name for name in classes]
