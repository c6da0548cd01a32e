"""Errors in a run file. Each carries its key, so that a form can show it beside the field."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from hpcval.engine.errors import InputError

ConfigKey = tuple[str | int, ...]
"""The path to a value in the run file, such as ("validation", "folds") or ("model", 0, "C")."""


class ConfigIssue(NamedTuple):
    key: ConfigKey
    message: str

    def __str__(self) -> str:
        key = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in self.key)
        return f"{key[1:]}: {self.message}" if key else self.message


class ConfigError(InputError):
    def __init__(self, path: Path, issues: Sequence[ConfigIssue]) -> None:
        self.issues = list(dict.fromkeys(issues))
        super().__init__("\n".join(f"{path}: {issue}" for issue in self.issues))


@contextmanager
def attach_config_key(path: Path, *key: str | int) -> Iterator[None]:
    """Convert an InputError into a ConfigError at `key` of the run file `path`."""
    try:
        yield
    except ConfigError:
        raise
    except InputError as error:
        raise ConfigError(path, [ConfigIssue(key, str(error))]) from None
