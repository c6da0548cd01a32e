"""The directories in which named modules are found: `sys.path`, and then the run file's directory.

That directory joins `sys.path` only when a command computes. While browsing it stays off the path, since a
library's optional import could otherwise execute a file in it.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

_searched_directory = ContextVar[str | None]("searched_directory", default=None)
_appended_directories: list[str] = []


@contextmanager
def search_modules_in(directory: Path) -> Iterator[None]:
    """Make `get_search_path` end with `directory`, without making it importable."""
    token = _searched_directory.set(str(directory.absolute()))
    try:
        yield
    finally:
        _searched_directory.reset(token)


def allow_imports_from(directory: Path) -> None:
    """Append `directory` to `sys.path`, where it shadows nothing, in place of the previous run's."""
    entry = str(directory.absolute())
    if _appended_directories != [entry] or entry not in sys.path:
        sys.path[:] = [path for path in sys.path if path not in _appended_directories]
        _appended_directories[:] = [] if entry in sys.path else [entry]
        sys.path.extend(_appended_directories)


def get_import_directory() -> Path | None:
    """Return the directory that `allow_imports_from` has added, for the other ranks of a job."""
    return Path(_appended_directories[0]) if _appended_directories else None


def get_search_path() -> list[str]:
    if (directory := _searched_directory.get()) is None:
        return sys.path
    return [*(path for path in sys.path if path not in _appended_directories), directory]
