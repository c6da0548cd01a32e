"""Validate a section with pydantic, and translate its errors into issues with a hint."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from hpcval.batch.config.base_section import Section
from hpcval.batch.config.errors import ConfigError, ConfigIssue, ConfigKey
from hpcval.engine.errors import suggest_name

REQUIRED_TABLE_HINTS = {
    "data": 'a line [data], and under it a line such as path = "cars.csv"',
    "model": 'a line [[model]], and under it a line such as family = "svm"',
}
_UNION_MEMBER = re.compile(r"str|int|float|bool|constrained-\w+|\w+\[.*\]")


def validate_section[S: Section](section: type[S], content: Mapping[str, Any], path: Path) -> S:
    """Return `content` as a `section`, or raise a ConfigError that names `path`."""
    try:
        return section.model_validate(content)
    except ValidationError as error:
        errors = _merge_union_errors(error.errors())
        raise ConfigError(path, [_translate_error(section, details) for details in errors]) from None


def get_subsections(root: type[Section]) -> dict[str, type[Section]]:
    """Return the tables within `root`, by key."""
    return {
        name: annotation
        for name, field in root.model_fields.items()
        for annotation in (field.annotation, *get_args(field.annotation))
        if isinstance(annotation, type) and issubclass(annotation, Section)
    }


def build_key_hints(root: type[Section]) -> dict[str, str]:
    """Return, for each key of `root` or of its tables, the hint to show if it appears in the wrong table."""
    tables_by_key: dict[str, list[str]] = {}
    for table_name, table in get_subsections(root).items():
        for key in table.model_fields:
            tables_by_key.setdefault(key, []).append(f"[{table_name}]")
    hints = {key: f"it belongs under {' or '.join(tables)}" for key, tables in tables_by_key.items()}
    hints["datasets"] = "write each dataset of a benchmark as a table headed [[dataset]]"
    return hints | dict.fromkeys(root.model_fields, "move it to the top of the file, above the first table")


def _merge_union_errors(errors: list[ErrorDetails]) -> list[ErrorDetails]:
    """Pydantic reports a key that takes several types once for each. Keep the error that suits the value."""
    merged: dict[ConfigKey, ErrorDetails] = {}
    for details in errors:
        is_unknown_key, location = details["type"] == "extra_forbidden", details["loc"]
        key = tuple(part for part in location if is_unknown_key or not _UNION_MEMBER.fullmatch(str(part)))
        is_misspelt = details["type"] == "literal_error" and isinstance(details["input"], str)
        if key not in merged or is_misspelt:
            merged[key] = {**details, "loc": key}
    return list(merged.values())


def _translate_error(root: type[Section], details: ErrorDetails) -> ConfigIssue:
    key, error_type, value, message = details["loc"], details["type"], details["input"], details["msg"]
    if error_type == "extra_forbidden":
        return ConfigIssue(key, f"is not a known key; {_suggest_key(root, key)}")
    if error_type == "missing":
        return ConfigIssue(key, f"is missing; add {REQUIRED_TABLE_HINTS.get(str(key[-1]), 'it')}")
    if error_type == "value_error":
        return ConfigIssue(key, message.removeprefix("Value error, "))
    if error_type == "literal_error":
        choices = message.split("'")[1::2]
        return ConfigIssue(key, f"{value!r} is not known; {suggest_name(str(value), choices)}")
    if key == ("model",):
        return ConfigIssue(key, "write each model as a table headed [[model]], with two brackets")
    if error_type == "list_type" and isinstance(value, str | int | float):
        return ConfigIssue(key, f"{value!r} is not a list; write {json.dumps([value], ensure_ascii=False)}")
    requirement = "should be a table" if error_type == "model_type" else message.removeprefix("Input ")
    return ConfigIssue(key, f"{value!r} is not valid: it {requirement}")


def _suggest_key(root: type[Section], key: ConfigKey) -> str:
    section, unknown_name = root, str(key[-1])
    for table_name in key[:-1]:
        section = get_subsections(section)[str(table_name)]
    return build_key_hints(root).get(unknown_name) or suggest_name(unknown_name, section.model_fields)
