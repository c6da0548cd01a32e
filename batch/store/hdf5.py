"""Read and write store records: HDF5 files that are written once, atomically, and never held open.

A record has checksums in its user block, which HDF5 ignores. The library reads through a `VerifyingReader`,
so it never parses damaged bytes. A record of format 1 has no user block, and starts with HDF5's signature.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from hpcval.batch.common.atomic_write import write_atomically
from hpcval.batch.common.log import log_message
from hpcval.batch.store.checksums import HEADER_BYTES, ChecksumError, VerifyingReader, write_checksums
from hpcval.batch.store.layout import RECORD_SUFFIX
from hpcval.batch.store.permissions import create_directory, inherit_permissions
from hpcval.engine.errors import InputError
from hpcval.engine.rows import Array, Arrays

STORE_FORMAT = 2
METADATA_DATASET = "facts"
HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
RECOMPUTE_HINT = "run `hpcval batch` to recompute it, and `hpcval verify` to check the other files"


class StoreError(InputError):
    """A file of the store cannot be read or written."""


class DamagedFileError(StoreError):
    """A file differs from what was written. The arguments are its path, the cause and optionally a hint."""

    @property
    def path(self) -> Path:
        return Path(self.args[0])

    @property
    def cause(self) -> str:
        return str(self.args[1])

    def __str__(self) -> str:
        hint = self.args[2] if len(self.args) > 2 else RECOMPUTE_HINT
        return f"{self.path}: this file is damaged ({self.cause}); {hint}"


class Record(NamedTuple):
    metadata: dict[str, Any]
    """Stored as JSON text."""
    arrays: Arrays
    """A slash in a name denotes an HDF5 group."""


@contextmanager
def _report_write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StoreError(
            f"{path}: cannot write to the store: {error.strerror or error}. Finished work is kept; free some "
            "space, change the permissions or set another `store`, and run again"
        ) from error


def create_store(store: Path) -> None:
    """Create the store's directory. Unlike the directories in it, it inherits no permissions."""
    with _report_write_errors(store):
        store.mkdir(parents=True, exist_ok=True)


@contextmanager
def write_store_file(path: Path) -> Iterator[Path]:
    """Like `write_atomically`, but create the parent directories and raise StoreError on failure."""
    with _report_write_errors(path):
        create_directory(path.parent)
        with write_atomically(path) as temporary:
            yield temporary
            inherit_permissions(temporary)


def write_record(path: Path, metadata: Mapping[str, Any], arrays: Mapping[str, Array] | None = None) -> None:
    with write_store_file(path) as temporary, temporary.open("x+b") as raw:
        serialize_record(raw, metadata, arrays or {})


def serialize_record(raw: BinaryIO, metadata: Mapping[str, Any], arrays: Mapping[str, Array]) -> None:
    """Write a record to the empty file `raw`, which must also be readable."""
    import h5py

    # Given a Python file object, HDF5 takes no lock regardless of the environment, and a full disk raises an
    # ordinary OSError.
    with h5py.File(raw, "w", userblock_size=HEADER_BYTES) as file:
        file.attrs["hpcval_format"] = STORE_FORMAT
        file[METADATA_DATASET] = json.dumps(metadata)
        for name, array in arrays.items():
            file[name] = array
    write_checksums(raw)


def read_record(path: Path, with_arrays: bool = True) -> Record:
    """Read the record at `path`. Raise FileNotFoundError if there is none."""
    arrays: Arrays = {}

    def collect_array(name: str, item: Any) -> None:
        if hasattr(item, "dtype") and name != METADATA_DATASET:
            arrays[name] = np.asarray(item[()])

    with open_record(path) as (metadata, file):
        if with_arrays:
            file.visititems(collect_array)
    return Record(metadata, arrays)


def read_metadata(path: Path) -> dict[str, Any]:
    return read_record(path, with_arrays=False).metadata


def read_intact_record(path: Path, with_arrays: bool = True) -> Record | None:
    """Return the record at `path`, or None if it is missing or, with a warning, damaged."""
    with skip_damaged_file():
        return read_record(path, with_arrays)
    return None


def read_intact_metadata(paths: Iterable[Path]) -> dict[Path, dict[str, Any]]:
    """Return the metadata of the records at `paths`, without the missing and the damaged ones."""
    return {path: record.metadata for path in paths if (record := read_intact_record(path, False))}


@contextmanager
def skip_damaged_file() -> Iterator[None]:
    """Leave the block if a file is missing or, with a warning, damaged."""
    with suppress(FileNotFoundError, NotADirectoryError):
        try:
            yield
        except DamagedFileError as error:
            warn_of_damage(error.path)


@cache
def warn_of_damage(path: Path) -> None:
    """Log a warning, once for each `path`."""
    log_message(f"Warning: {path} is damaged, and is not used; see `hpcval verify`.")


@contextmanager
def open_record(path: Path, metadata: dict[str, Any] | None = None) -> Iterator[tuple[dict[str, Any], Any]]:
    """Yield the metadata, which is read unless it is given, and the open `h5py.File`, for partial reads."""
    import h5py

    with path.open("rb") as raw:
        has_checksums = raw.read(len(HDF5_SIGNATURE)) != HDF5_SIGNATURE
        try:
            with h5py.File(VerifyingReader(raw) if has_checksums else raw, "r") as file:
                if (version := file.attrs["hpcval_format"]) > STORE_FORMAT:
                    raise StoreError(
                        f"{path}: store format {version} is from a newer hpcval; upgrade to read it"
                    )
                if version > 1 and not has_checksums:
                    raise ChecksumError("another program has removed its checksums")
                yield metadata or json.loads(file[METADATA_DATASET][()]), file
        except StoreError:
            raise
        # SystemError: a failed seek.
        except (OSError, KeyError, ValueError, TypeError, RuntimeError, SystemError) as error:
            if isinstance(error, OSError) and error.errno and has_checksums:
                raise  # An error of the file system says nothing about the file's content.
            raise DamagedFileError(path, str(error)) from error


def verify_record(path: Path) -> bool:
    """Raise DamagedFileError if any part of the record is damaged. Return whether it has checksums."""
    with path.open("rb") as raw:
        if raw.read(len(HDF5_SIGNATURE)) == HDF5_SIGNATURE:
            with open_record(path) as (_, file):
                file.visititems(lambda name, item: None)
            return False
        try:
            VerifyingReader(raw).verify_range()
        except ChecksumError as error:
            raise DamagedFileError(path, str(error)) from error
    return True


def is_intact(path: Path) -> bool:
    """Return whether the record exists and is not damaged. This reads all of it."""
    with skip_damaged_file():
        verify_record(path)
        return True
    return False


def list_records(directory: Path) -> list[Path]:
    """Return the records in `directory`, sorted. Unlike a glob, raise if the directory is not readable."""
    try:
        return sorted(path for path in directory.iterdir() if path.suffix == RECORD_SUFFIX)
    except FileNotFoundError:
        return []


def add_group_prefix(group: str, arrays: Mapping[str, Array]) -> Arrays:
    """Return `arrays` with names that place them in the HDF5 group `group`."""
    return {f"{group}/{name}": array for name, array in arrays.items()}


def extract_group(group: str, arrays: Mapping[str, Array]) -> Arrays:
    """Invert `add_group_prefix`, dropping the arrays outside `group`."""
    prefix = f"{group}/"
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}
