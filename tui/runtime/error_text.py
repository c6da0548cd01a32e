"""Format exceptions for display."""

from pathlib import Path

from hpcval.engine.errors import InputError


def format_exception_message(error: Exception, directory: Path) -> str:
    """Return the message of `error`, with paths relative to `directory`."""
    if isinstance(error, InputError):
        message = str(error)
    elif isinstance(error, OSError):
        message = ": ".join(str(part) for part in (error.filename, error.strerror or error) if part)
    else:
        message = f"Unexpected {type(error).__name__}: {error}"
    return strip_directory(message, directory)


def strip_directory(text: str, directory: Path) -> str:
    """Return `text` with every path under `directory` made relative to it."""
    return text.replace(f"{directory}/", "")
