"""Permissions in a shared store: whoever may write a directory gets access to what is created in it."""

import os
import stat
from contextlib import suppress
from pathlib import Path


def create_directory(path: Path) -> None:
    """Create `path` and its missing parents, each with `inherit_permissions`."""
    if path.is_dir():
        return
    if not path.parent.exists():
        create_directory(path.parent)
    path.mkdir(exist_ok=True)
    inherit_permissions(path)


def inherit_permissions(path: Path) -> None:
    """Extend the access to `path`, regardless of the umask, to the users who may write its parent.

    A sticky directory, such as /tmp, does not denote sharing.
    """
    parent = path.parent.stat()
    shared_bits = (stat.S_IRWXG if parent.st_mode & stat.S_IWGRP else 0) | (
        stat.S_IRWXO if parent.st_mode & stat.S_IWOTH else 0
    )
    if not shared_bits or parent.st_mode & stat.S_ISVTX:
        return
    current = path.stat()
    added_bits = parent.st_mode & shared_bits & (0o777 if stat.S_ISDIR(current.st_mode) else 0o444)
    with suppress(OSError):  # Another user created it first, or the file system has no permissions.
        if parent.st_mode & stat.S_IWGRP and current.st_gid != parent.st_gid:
            with suppress(PermissionError):
                os.chown(path, -1, parent.st_gid)
            if path.stat().st_gid != parent.st_gid and not added_bits & stat.S_IRWXO:
                return  # The user is not a member of that group.
        if added_bits & ~current.st_mode:
            path.chmod(stat.S_IMODE(current.st_mode) | added_bits)
