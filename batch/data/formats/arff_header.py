"""The header of an ARFF file, and the quoting rules that it shares with the rows."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from hpcval.batch.data import limits
from hpcval.engine.errors import InputError

_TOKEN = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|%.*|[{}'"]|[^\s,{}%'"][^\s,{}%]*""")
_ESCAPED_CHARACTERS = {"n": "\n", "r": "\r", "t": "\t"}
_JAVA_DATE_FIELD = re.compile(r"'[^']*'|([A-Za-z])\1*|%")
_STRPTIME_DIRECTIVES = {
    **{"yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "M": "%m", "dd": "%d", "d": "%d"},
    **{"HH": "%H", "H": "%H", "hh": "%I", "h": "%I", "a": "%p", "mm": "%M", "m": "%M", "ss": "%S", "s": "%S"},
    **{"SSS": "%f", "EEEE": "%A", "EEE": "%a", "Z": "%z", "X": "%z", "XX": "%z", "XXX": "%z", "%": "%%"},
}


class Attribute(NamedTuple):
    name: str
    kind: str
    """One of "numeric", "nominal", "string" and "date"."""
    levels: tuple[str, ...] = ()
    date_format: str = ""
    """For `strptime`; empty for ISO 8601."""


def split_tokens(line: str) -> list[str]:
    """Split at commas and white space, and drop a comment. Quotes are kept, and a brace is a token."""
    tokens: list[str] = _TOKEN.findall(line)
    return tokens[:-1] if tokens and tokens[-1].startswith("%") else tokens


def unquote_token(token: str) -> str:
    if token[0] not in "'\"":
        return token
    if len(token) == 1:
        raise ValueError("a quote is not closed")
    return re.sub(r"\\(.)", lambda match: _ESCAPED_CHARACTERS.get(match[1], match[1]), token[1:-1])


def read_attributes(lines: Iterator[tuple[int, str]], source: object) -> list[Attribute]:
    """Consume the numbered `lines` up to @data."""
    attributes: list[Attribute] = []
    for line_number, line in lines:
        keyword, *tokens = split_tokens(line) or ["@relation"]
        if keyword.lower() == "@data" and attributes:
            limits.check_column_count(len(attributes), source)
            return attributes
        try:
            if keyword.lower() == "@attribute":
                attributes.append(_parse_attribute(tokens, line))
            elif keyword.lower() != "@relation":
                raise ValueError(f"expected @attribute, or @data after the attributes; got {keyword[:40]!r}")
        except ValueError as error:
            raise InputError(f"{source}, line {line_number}: {error}") from None
    raise InputError(f"{source}: the ARFF file has no @data line; export or copy it again")


def _parse_attribute(tokens: list[str], line: str) -> Attribute:
    match tokens:
        case [name, "{", *levels, "}"]:
            return Attribute(unquote_token(name), "nominal", tuple(map(unquote_token, levels)))
        case [name, kind, *_] if kind.lower() in ("numeric", "real", "integer"):
            return Attribute(unquote_token(name), "numeric")
        case [name, kind] if kind.lower() == "string":
            return Attribute(unquote_token(name), "string")
        case [name, kind, *pattern] if kind.lower() == "date":
            java_format = " ".join(map(unquote_token, pattern))
            return Attribute(
                unquote_token(name), "date", (), _JAVA_DATE_FIELD.sub(_translate_field, java_format)
            )
        case [name, kind] if kind.lower() == "relational":
            raise ValueError(
                f"attribute {unquote_token(name)!r} is relational, and multi-instance data is not supported; "
                "write one row per instance"
            )
    raise ValueError(
        f"{line.strip()[:60]!r} is not a valid attribute; write its name, then numeric, string, date or "
        "{its values} on the same line"
    )


def _translate_field(match: re.Match[str]) -> str:
    """Translate a field of Java's SimpleDateFormat to `strptime`."""
    if (field := match[0]).startswith("'"):
        return field[1:-1].replace("%", "%%") or "'"
    if field not in _STRPTIME_DIRECTIVES:
        raise ValueError(f"the date field {field!r} is not supported; write dates as yyyy-MM-dd'T'HH:mm:ss")
    return _STRPTIME_DIRECTIVES[field]
