"""`SourceFile`: an input file's format, its decompressed bytes and its fingerprint."""

import importlib
import io
import lzma
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from hpcval.batch.common.hashing import hash_file_xxh3
from hpcval.batch.common.paths import RASTER_SIDECAR_SUFFIXES, SHAPEFILE_SIDECAR_SUFFIXES, list_sidecars
from hpcval.batch.data import limits
from hpcval.batch.data.formats.envi_files import find_envi_cube, find_envi_header
from hpcval.batch.data.formats.gdal_drivers import (
    TEXT_RASTER_SUFFIXES,
    GdalRaster,
    identify_raster,
    is_netcdf_grid,
)
from hpcval.batch.data.formats.signatures import (
    COMPRESSION_SIGNATURES,
    FORMAT_SIGNATURES,
    GDAL_DRIVER_SIGNATURES,
    GDAL_DRIVERS_BY_SUFFIX,
    HEADER_PATTERNS,
    UNSUPPORTED_SIGNATURES,
    FileFormat,
    find_non_label_lines,
    is_binary,
    is_libsvm,
    match_signature,
)
from hpcval.batch.data.formats.vrt import list_vrt_sources
from hpcval.engine.errors import InputError, suggest_name

TYPED_TABLE_FORMATS = ("parquet", "arff", "stata", "spss")
TABLE_FORMATS = ("text", "xlsx", *TYPED_TABLE_FORMATS)
ARRAY_FORMATS = ("npy", "npz", "hdf5", "mat")
RASTER_FORMATS = ("geotiff", "envi", "gdal", "file list")
VECTOR_FORMATS = ("geopackage", "shapefile", "geojson")
IMAGE_FORMATS = (*RASTER_FORMATS, "geopackage")

_ENVI_LIBRARY_TYPE = re.compile(rb"(?im)^\s*file type\s*=\s*ENVI Spectral Library")
_HEAD_BYTES = 2**16


@dataclass(frozen=True)
class SourceFile:
    path: Path
    variable_name: str = ""
    """The variable or sheet in a path of the form FILE:NAME."""

    @classmethod
    def from_path(cls, path: Path) -> SourceFile:
        file_path, colon, variable_name = str(path).rpartition(":")
        try:
            if path.is_file():
                return cls(path)
            if colon and Path(file_path).is_file():
                return cls(Path(file_path), variable_name)
            if path.exists():
                raise InputError(f"{path}: this is a directory or a stream; name a data file")
            sibling_names = [sibling.name for sibling in path.parent.glob("[!.]*") if sibling.is_file()]
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}; check the path") from error
        hint = suggest_name(path.name, sibling_names) if sibling_names else "check the path"
        raise InputError(f"{path}: no such file; {hint}")

    def __str__(self) -> str:
        return str(self.path)

    @cached_property
    def format(self) -> FileFormat:
        """The format, detected from the content."""
        if not (head := self._head).strip():
            raise InputError(f"{self}: the file is empty; export or copy it again")
        if head.startswith(b"PK\x03\x04"):
            return self._detect_zip_format()
        file_format = match_signature(FORMAT_SIGNATURES, head)
        if file_format == "hdf5" and self.gdal_driver:
            return "gdal"
        if file_format and file_format != "envi":
            return file_format
        if header_path := self.path if file_format else find_envi_header(self.path):
            if _ENVI_LIBRARY_TYPE.search(SourceFile(header_path)._head):
                raise InputError(
                    f"{self}: this is an ENVI spectral library, which is not supported; export it as CSV "
                    "with a row for each spectrum and a column for the target"
                )
            return "envi"
        if self.gdal_driver:
            return "gdal"
        if description := match_signature(UNSUPPORTED_SIGNATURES, head):
            raise InputError(f"{self}: this is {description}")
        return match_signature(HEADER_PATTERNS, head) or ("libsvm" if is_libsvm(head) else "text")

    @property
    def gdal_driver(self) -> str | None:
        """The driver of a file of the format "gdal"."""
        return self._gdal_raster.driver if self._gdal_raster else None

    @property
    def members(self) -> tuple[SourceFile, ...]:
        """The files of a list or a glob; otherwise this one."""
        return (self,)

    @property
    def has_only_labels(self) -> bool:
        """Whether each line is one number: a one-column table, or LIBSVM rows whose features are all zero."""
        return self.format == "text" and not find_non_label_lines(self._head)

    @contextmanager
    def open_stream(self) -> Iterator[IO[bytes]]:
        """Yield a stream of the decompressed bytes."""
        try:
            with self.path.open("rb") as file:
                if self._compression is None:
                    yield file
                    return
                with importlib.import_module(self._compression).open(file) as stream:
                    yield io.BufferedReader(_RatioLimitedStream(stream, file, self), 2**20)
        except (EOFError, OSError, lzma.LZMAError, zlib.error) as error:
            if reason := getattr(error, "strerror", None):
                raise InputError(f"{self}: cannot be read: {reason}") from error
            raise self.build_corruption_error(error) from error

    @contextmanager
    def decompress_to_path(self) -> Iterator[Path]:
        """Yield the path of the decompressed file, for readers that need random access."""
        if self._compression is None:
            yield self.path
            return
        with tempfile.NamedTemporaryFile(prefix="hpcval-") as temporary:
            with self.open_stream() as stream:
                shutil.copyfileobj(stream, temporary)
            temporary.flush()
            yield Path(temporary.name)

    def build_corruption_error(self, cause: object) -> InputError:
        return InputError(f"{self}: the file is damaged or truncated ({cause}); copy or save it again")

    @contextmanager
    def translate_reader_errors(self) -> Iterator[None]:
        """Report any exception from a library's reader as a damaged file."""
        try:
            yield
        except InputError:
            raise
        except Exception as error:
            raise self.build_corruption_error(error) from error

    def find_envi_files(self) -> tuple[Path, Path]:
        """Return the paths of the ENVI header and cube. `path` may be either."""
        if header_path := find_envi_header(self.path):
            return header_path, self.path
        if cube_path := find_envi_cube(self.path):
            return self.path, cube_path
        raise InputError(f"{self}: this ENVI header has no cube next to it, such as {self.path.stem}.img")

    def list_files(self, referrers: tuple[Path, ...] = ()) -> list[Path]:
        """Return every file that reading depends on. Raise InputError if GDAL would read a remote one.

        `referrers` are the VRT files through which this file is reached.
        """
        if self.format == "shapefile":
            return [self.path, *list_sidecars(self.path, SHAPEFILE_SIDECAR_SUFFIXES)]
        if self.format == "geopackage":  # While QGIS has it open, the last edits are in the log.
            return [self.path, *(path for path in list_sidecars(self.path, ("-wal",)) if path.stat().st_size)]
        if self.format not in RASTER_FORMATS:
            return [self.path]
        paths = [*self.find_envi_files()] if self.format == "envi" else [self.path]
        sidecar_paths = list_sidecars(paths[-1], RASTER_SIDECAR_SUFFIXES)
        if self.format == "gdal" and self._gdal_raster:
            sidecar_paths += [path for path in self._gdal_raster.paths if path.is_file()]
        sources = [(path, False) for path in sidecar_paths if path.suffix.lower() in (".msk", ".ovr")]
        if self.format == "gdal" and self.gdal_driver == "VRT":
            sources += list_vrt_sources(self.path)
        for path, is_raw in sources:
            if (resolved_path := path.resolve()) in referrers:
                raise InputError(f"{self}: its source {path} refers back to it; correct the VRT")
            if not is_raw and SourceFile(path).format not in (*IMAGE_FORMATS, "hdf5"):
                raise InputError(f"{self}: its source {path} is not a local raster; convert it to GeoTIFF")
            paths += [path] if is_raw else SourceFile(path).list_files((*referrers, resolved_path))
        return list(dict.fromkeys([*paths, *sidecar_paths]))

    def compute_fingerprint(self) -> list[str]:
        """Return the variable name and the hash of each file. This is part of cache keys."""
        return [self.variable_name, *map(hash_file_xxh3, self.list_files())]

    @cached_property
    def _gdal_raster(self) -> GdalRaster | None:
        head, suffix = self._head, self.path.suffix.lower()
        driver, *other_suffixes = GDAL_DRIVERS_BY_SUFFIX.get(suffix, ("",))
        if other_paths := list_sidecars(self.path, tuple(other_suffixes)):
            return GdalRaster(driver, tuple(other_paths))
        if signature_driver := match_signature(GDAL_DRIVER_SIGNATURES, head):
            return GdalRaster(signature_driver)
        if match_signature(FORMAT_SIGNATURES, head) == "hdf5":
            with self.decompress_to_path() as path, self.translate_reader_errors():
                return GdalRaster("netCDF") if is_netcdf_grid(path, self.variable_name) else None
        if self._compression or match_signature(UNSUPPORTED_SIGNATURES, head):
            return None
        return identify_raster(self.path) if is_binary(head) or suffix in TEXT_RASTER_SUFFIXES else None

    @cached_property
    def _head(self) -> bytes:
        with self.open_stream() as stream:
            return stream.read(_HEAD_BYTES)

    @cached_property
    def _compression(self) -> str | None:
        """The name of the standard library module that decompresses the file."""
        with self.path.open("rb") as file:
            return match_signature(COMPRESSION_SIGNATURES, file.read(10))

    def _detect_zip_format(self) -> FileFormat:
        with self.decompress_to_path() as path, self.translate_reader_errors(), zipfile.ZipFile(path) as file:
            members, compressed_bytes = file.infolist(), path.stat().st_size
        if all(member.filename.endswith(".npy") for member in members):
            return "npz"
        if not any(member.filename == "xl/workbook.xml" for member in members):
            raise InputError(
                f"{self}: this archive is neither .npz nor .xlsx; extract it and name the data file"
            )
        limits.check_compression_ratio(compressed_bytes, sum(member.file_size for member in members), self)
        return "xlsx"


class _RatioLimitedStream(io.RawIOBase):
    """A decompressor's output that raises an error as soon as the compression ratio exceeds the limit."""

    def __init__(self, decompressed: io.BufferedIOBase, compressed: IO[bytes], source: SourceFile) -> None:
        self._decompressed, self._compressed, self._source = decompressed, compressed, source

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        limits.check_compression_ratio(self._compressed.tell(), self._decompressed.tell(), self._source)
        return self._decompressed.readinto(buffer)
