"""Read TOML and other small text files, with errors that locate the cause."""

import re
import tomllib
from pathlib import Path
from typing import Any

from hpcval.batch.config.errors import ConfigError, ConfigIssue
from hpcval.engine.errors import InputError

MAX_RUN_FILE_BYTES = 2**22
_UNQUOTED_STRING = re.compile(r"\w+ *= *\[? *(?!true|false)[A-Za-z][\w ./,-]*\]?")


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}; check the path") from None
    except UnicodeError as error:
        raise InputError(f"{path}: is not UTF-8 text ({error}); save it as UTF-8") from None


def parse_toml(text: str, path: Path) -> dict[str, Any]:
    """Parse `text`. `path` is only used in the ConfigError."""
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        message = f"is not valid TOML: {error}"
    if path.suffix.lower() != ".toml":
        message += "; is this the data, and not the run file? `hpcval example` writes one"
    elif location := re.search(r"at line (\d+), column \d+\)$", message):
        line = text.split("\n")[int(location[1]) - 1].strip()
        message += f", in {line[:80]!r}"
        if _UNQUOTED_STRING.fullmatch(line):
            message += "; text goes in quotes, and true and false in lower case"
    raise ConfigError(path, [ConfigIssue((), message)])
