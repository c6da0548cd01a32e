"""Inputs that consist of several files: the bands, dates and tiles of an image, or their labels."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from hpcval.batch.common.paths import compute_natural_key, expand_glob, list_names, resolve_path
from hpcval.batch.data.formats.signatures import FileFormat
from hpcval.batch.data.formats.source_file import RASTER_FORMATS, VECTOR_FORMATS, SourceFile
from hpcval.engine.errors import InputError

type InputPaths = Path | Sequence[Path]
"""One path or several. Each may be a glob."""
MANIFEST_NAME = "hpcval-files.json"
"""A job's copy of several files has this JSON list of their relative paths."""


@dataclass(frozen=True)
class FileList(SourceFile):
    """`path` is that of the first file."""

    files: tuple[SourceFile, ...] = ()

    def __str__(self) -> str:
        return f"{self.path} and {len(self.files) - 1} more"

    @cached_property
    def format(self) -> FileFormat:
        for file in self.files:
            if file.format not in (*RASTER_FORMATS, *VECTOR_FORMATS):
                raise InputError(
                    f"{file}: this is not a raster, and a list or a glob can only name a scene's files; "
                    "leave it out, or name one data file"
                )
        return "file list"

    @property
    def members(self) -> tuple[SourceFile, ...]:
        return self.files

    def list_files(self, referrers: tuple[Path, ...] = ()) -> list[Path]:
        return list(dict.fromkeys(path for file in self.files for path in file.list_files()))

    def compute_fingerprint(self) -> list[str]:
        """The relative paths are included, since they name the bands and order the dates."""
        names = list_relative_names([file.path for file in self.files])
        return [self.format, *names, *(part for file in self.files for part in file.compute_fingerprint())]


def find_source(paths: InputPaths) -> SourceFile:
    """Return the file that `paths` names, or a `FileList`.

    Paths in alphabetical order, as a shell expands a glob, are put into natural order.
    """
    patterns = [paths] if isinstance(paths, Path) else list(paths)
    if patterns[0].name == MANIFEST_NAME and patterns[0].is_file():
        with SourceFile(patterns[0]).translate_reader_errors():
            patterns = [patterns[0].parent / name for name in json.loads(patterns[0].read_text())]
    elif list(map(str, patterns)) == sorted(map(str, patterns)):
        patterns.sort(key=compute_natural_key)
    matches = dict.fromkeys(match for pattern in patterns for match in expand_glob(pattern))
    files = tuple(map(SourceFile.from_path, matches))
    return files[0] if len(files) == 1 else FileList(files[0].path, files=files)


def resolve_source(directory: Path, names: str | list[str] | None) -> SourceFile | None:
    """Return the source that a run file's key names relative to `directory`, or None if it is unset."""
    return find_source([resolve_path(directory, name) for name in list_names(names)]) if names else None


def list_relative_names(paths: Sequence[Path]) -> list[str]:
    """Return the path of each file relative to their common directory."""
    names = [os.path.abspath(path) for path in paths]  # noqa: PTH100 (links keep their names)
    directory = os.path.commonpath([Path(name).parent for name in names])
    return [os.path.relpath(name, directory) for name in names]
