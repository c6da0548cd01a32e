"""Keep another Python's packages, which site modules put on PYTHONPATH, from shadowing this one's."""

import os
import re
import sys
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

DEMOTION_STATEMENT = "from hpcval.python_path import demote_incompatible_paths; demote_incompatible_paths()\n"
"""The first line of a program that runs under `python -c`."""


def demote_incompatible_paths() -> None:
    """Move another Python's directories to the end of `sys.path`, where they shadow nothing."""
    entries = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    incompatible_paths = set(filter(_is_incompatible_path, map(os.path.abspath, entries)))
    sys.path.sort(key=lambda path: path in incompatible_paths)


def _is_incompatible_path(path: str) -> bool:
    """Return whether `path` is named for another Python version, or has a NumPy that cannot load here."""
    version = re.search(r"/python(\d)\.(\d+)t?(/(site|dist)-packages|$)", path)
    if version and (int(version[1]), int(version[2])) != sys.version_info[:2]:
        return True
    return Path(path, "numpy").is_dir() and not any(
        Path(path, f"numpy/_core/_multiarray_umath{suffix}").exists() for suffix in EXTENSION_SUFFIXES
    )
