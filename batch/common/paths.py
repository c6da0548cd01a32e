"""Paths as users write them in run files."""

import os
import re
from pathlib import Path

DEFAULT_STORE_NAME = "hpcval-store"
RASTER_SIDECAR_SUFFIXES = (
    *(".aux.xml", ".xml", ".msk", ".prj", ".tfw", ".tifw", ".tiffw", ".wld"),
    *(".j2w", ".pgw", ".jgw", ".ovr"),
)
"""Files next to a raster that hold its mask, its georeference or its overviews."""
SHAPEFILE_SIDECAR_SUFFIXES = (".dbf", ".shx", ".prj", ".cpg")


def resolve_path(directory: Path, name: str) -> Path:
    """Return `name` relative to `directory`. As in the shell, ~user is expanded only if the user exists."""
    return directory / os.path.expanduser(name)  # noqa: PTH111 (Path.expanduser raises for unknown users)


def list_names(names: str | list[str] | None) -> list[str]:
    """Return the value of a key that takes one path or several as a list."""
    return [names] if isinstance(names, str) else names or []


def expand_glob(path: Path) -> list[Path]:
    """Return the data files that `path` matches in natural order, without sidecars; else `[path]`.

    Leading components that exist are literal, so a directory may have brackets in its name.
    """
    if not re.search(r"[*?[]", str(path)) or os.path.lexists(path):
        return [path]
    root = next(parent for parent in path.parents if os.path.isdir(parent))  # noqa: PTH112 (never raises)
    matches = [
        match
        for match in root.glob(str(path.relative_to(root)))
        if match.is_file() and not match.name.startswith(".")
    ]
    sidecar_suffixes = (*RASTER_SIDECAR_SUFFIXES, *SHAPEFILE_SIDECAR_SUFFIXES, ".hdr")
    data_paths = [match for match in matches if not match.name.lower().endswith(sidecar_suffixes)]
    return sorted(data_paths or matches, key=compute_natural_key) or [path]


def compute_natural_key(path: Path) -> list[str | int]:
    """Return a sort key that compares digits as numbers, so that B2 precedes B10."""
    parts = re.split(r"([0-9]+)", str(path).casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def list_sidecars(path: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """Return the existing files that add one of `suffixes` to the name or the stem of `path`."""
    spellings = (*suffixes, *map(str.upper, suffixes))
    candidates = (Path(f"{stem}{suffix}") for stem in (path, path.with_suffix("")) for suffix in spellings)
    return [candidate for candidate in candidates if candidate != path and candidate.is_file()]
