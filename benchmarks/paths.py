"""Locations of the benchmarks' inputs and temporary files."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

SCENE_DIRECTORY = Path(__file__).resolve().parent.parent / "examples" / "indian-pines"
SCENE_CUBE_PATH = SCENE_DIRECTORY / "Indian_pines_corrected.mat"
SCENE_LABELS_PATH = SCENE_DIRECTORY / "Indian_pines_gt.mat"
STORE_NAME = "hpcval-store"


def get_reference_path(name: str) -> Path:
    """Return the path of a public data set. If it is missing, FileNotFoundError skips the topic."""
    directory = Path(os.environ.get("HPCVAL_REFERENCE_DATA", "HPCVAL_REFERENCE_DATA"))
    return (directory / name).resolve(strict=True)


@contextmanager
def create_temporary_directory() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="hpcval-bench-") as directory:
        yield Path(directory)
