"""Rewriting of the keys of [data] that refer to columns, for files whose columns a reader renames."""

from collections.abc import Callable
from typing import Any

from hpcval.batch.config.data_section import Column, DataSection
from hpcval.engine.errors import InputError

_SINGLE_COLUMN_KEYS = ("target", "groups", "weights", "time")
_COLUMN_LIST_KEYS = ("features", "ignore", "auxiliary", "coordinates", "categorical", "numeric")


def map_column_references(
    section: DataSection, resolve_column: Callable[[Column], list[Column]], source: object
) -> DataSection:
    """Return `section` with each column replaced by the columns that `resolve_column` returns for it."""
    updates: dict[str, Any] = {}
    for key in _COLUMN_LIST_KEYS:
        if (columns := getattr(section, key)) and isinstance(columns, list):
            updates[key] = [resolved for column in columns for resolved in resolve_column(column)]
    for key in _SINGLE_COLUMN_KEYS:
        if (column := getattr(section, key)) is not None:
            updates[key], *others = resolve_column(column)
            if others:
                raise InputError(
                    f"{source}: `{key}` = {column!r} has {len(others) + 1:,} values in each row; name one "
                    f"of them, such as {updates[key]!r}"
                )
    if len(updates.get("coordinates", ())) > 2:
        raise InputError(
            f"{source}: `coordinates` = {section.coordinates} has more than 2 values in each row"
        )
    return section.model_copy(update=updates)
