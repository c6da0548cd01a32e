"""Output files that the user names."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from hpcval.batch.common.atomic_write import write_atomically
from hpcval.engine.errors import InputError


def check_outputs(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Raise InputError, before any work, for an output that is not writable or is also an input."""
    used_paths = {path.resolve() for path in inputs}
    for path in outputs:
        if path.is_dir() or not path.parent.is_dir():
            raise InputError(f"{path}: cannot be written; name a file in an existing directory")
        if not os.access(path if path.exists() else path.parent, os.W_OK):
            raise InputError(f"{path}: permission denied; change the permissions, or name another file")
        if path.resolve() in used_paths:
            raise InputError(f"{path}: is named twice and would be overwritten; choose another name")
        if path.is_file() or not path.exists():
            used_paths.add(path.resolve())


@contextmanager
def open_output(path: Path) -> Iterator[Path]:
    """Yield the path to write to. A regular file is replaced atomically; a symlink or a device, such as
    /dev/stdout, is written directly."""
    is_special = path.is_symlink() or (path.exists() and not path.is_file())
    try:
        with nullcontext(path) if is_special else write_atomically(path) as target:
            yield target
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}; check the directory") from None
