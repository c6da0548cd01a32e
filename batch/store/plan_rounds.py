"""An adaptive search pins one plan for each of its rounds."""

from pathlib import Path

from hpcval.batch.store import hdf5


def are_same_run(first_path: Path, second_path: Path) -> bool:
    """Return whether two pinned plans are one, or are rounds of one search of the same run file."""
    if first_path.name == second_path.name:
        return True
    try:
        first, second = map(hdf5.read_metadata, (first_path, second_path))
    except FileNotFoundError, hdf5.StoreError:
        return False
    return "search" in first and all(first[name] == second.get(name) for name in ("search", "text"))
