"""The versions of a run's input files, by which a later edit is detected without parsing them."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from hpcval.batch.common.hashing import hash_file_xxh3

type InputVersions = Mapping[str, Mapping[str, Any]]
"""By path relative to the run file: "size", and except in format 1, "changed" (ctime in ns) and "hash"."""


def read_input_versions(paths: Iterable[Path], directory: Path) -> InputVersions:
    """Return the versions of those `paths` that are files, by path relative to `directory`."""
    versions = {}
    for path in filter(Path.is_file, paths):
        stat = path.stat()
        version = {"size": stat.st_size, "changed": stat.st_ctime_ns, "hash": hash_file_xxh3(path)}
        versions[os.path.relpath(path, directory)] = version
    return versions


def find_changed_inputs(versions: InputVersions, directory: Path) -> list[str]:
    """Return the files, relative to `directory`, that are readable and differ from their `versions`."""
    return [name for name, version in versions.items() if _has_changed(directory / name, version)]


def _has_changed(path: Path, version: Mapping[str, Any]) -> bool:
    if not (os.access(path, os.R_OK) and path.is_file()):
        return False
    stat = path.stat()
    if stat.st_size != version["size"]:
        return True
    is_touched = stat.st_ctime_ns != version.get("changed")
    return "hash" in version and is_touched and hash_file_xxh3(path) != version["hash"]
