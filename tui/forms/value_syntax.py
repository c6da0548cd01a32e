"""Parse and format the text of a form field: TOML without punctuation, as in `1, 10` or `log2 -5 15 2`."""

import re
import tomllib
from typing import Any, Literal

from hpcval.batch.config.editor import format_toml_value

type InputKind = Literal["text", "name", "paths", "list", "value"]
"""How input is parsed. `text` is a literal string; `name` is too, unless it is an integer, and so is `paths`,
unless it is a TOML list; `list` gives a list even for one item; `value` is a scalar, a list or a range."""


def parse_field_text(text: str, kind: InputKind) -> Any:
    """Return the value of `text`, or None if it is blank.

    Text that does not parse is returned as a string, for the run file's validation to report.
    """
    text = text.strip()
    if not text:
        return None
    if kind == "paths" and text[0] == "[" and isinstance(paths := _parse_item(text), list):
        return paths
    if kind in ("text", "name", "paths"):
        is_toml_literal = text[0] == '"' or (kind == "name" and re.fullmatch(r"-?\d+", text))
        return _parse_item(text) if is_toml_literal else text
    if range_match := re.fullmatch(r"(log2|log10|linear|log_uniform|uniform)[ =]+([-+.\d][-+.\de, ]*)", text):
        scale, bounds = range_match.groups()
        return {scale: [_parse_item(bound) for bound in bounds.replace(",", " ").split()]}
    if text[0] in "[{" and isinstance(collection := _parse_item(text), list | dict):
        return collection
    items = _parse_item(f"[{text}]")
    if not isinstance(items, list):
        parts = re.findall(r'(?:"[^"]*"|[^,])+', text)
        items = [_parse_item(part.strip()) for part in parts if part.strip()]
    return items if kind == "list" or len(items) != 1 else items[0]


def format_field_text(value: Any, kind: InputKind) -> str:
    """Return the shortest text that `parse_field_text` parses back to `value`."""
    if value is None:
        return ""
    if isinstance(value, list):
        text = ", ".join(map(_format_item, value))
    elif isinstance(value, dict) and len(value) == 1:
        ((scale, bounds),) = value.items()
        text = " ".join([scale, *map(_format_item, bounds if isinstance(bounds, list) else [])])
    else:
        text = _format_item(value)
    is_round_trip = text.isprintable() and repr(parse_field_text(text, kind)) == repr(value)
    return text if is_round_trip else format_toml_value(value)


def _format_item(value: Any) -> str:
    return value if isinstance(value, str) else format_toml_value(value)


def _parse_item(text: str) -> Any:
    """Return `text` parsed as one TOML value, or else as a string. Unlike TOML, accept `.5` for `0.5`."""
    text = re.sub(r"^(-?)\.(?=\d+$)", r"\g<1>0.", text)
    if "," in text and text[0] not in '[{"':
        return text
    try:
        return tomllib.loads(f"item = [{text}]")["item"][0]
    except ValueError, IndexError, RecursionError:
        return text
