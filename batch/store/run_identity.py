"""Run identity: which directory of a store belongs to which run file.

A run is named after its file's stem. If another run file has that name, the name of the file's directory is
added, as in `run@b`. The run's origin record says which file it belongs to.
"""

import os
import secrets
import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from hpcval.batch.common.hashing import hash_values
from hpcval.batch.common.paths import DEFAULT_STORE_NAME, resolve_path
from hpcval.batch.config.toml_files import parse_toml, read_text
from hpcval.batch.store import hdf5, layout
from hpcval.batch.store.input_versions import find_changed_inputs
from hpcval.batch.store.run_state import read_state
from hpcval.engine.errors import InputError

QUALIFIER = "@"


class RunOrigin(NamedTuple):
    """The run file of a run. All fields but the two paths serve to recognise the file after a move."""

    absolute_path: str
    relative_path: str
    """Relative to the store, so it stays valid if both are moved or copied together."""
    text_key: str
    mtime_ns: int | None = None
    directory_inode: int | None = None

    @classmethod
    def from_run_file(cls, store: Path, run_file: Path, text: str) -> RunOrigin:
        path = run_file.parent.resolve() / run_file.name
        origin = cls(str(path), os.path.relpath(path, store.resolve()), hash_values(text))
        with suppress(OSError):
            return origin._replace(
                mtime_ns=path.stat().st_mtime_ns, directory_inode=path.parent.stat().st_ino
            )
        return origin

    @classmethod
    def from_plan(cls, metadata: Mapping[str, Any]) -> RunOrigin:
        """Derive the origin from the `metadata` of a pinned plan. Format 1 has no origin records."""
        path, text = Path(metadata["run_file"]), metadata["text"]
        store = resolve_path(path.parent, parse_toml(text, path).get("store", DEFAULT_STORE_NAME))
        return cls.from_run_file(store, path, text)._replace(mtime_ns=None, directory_inode=None)

    def to_record(self) -> dict[str, Any]:
        return {
            "run_file": self.absolute_path,
            "relative": self.relative_path,
            "text": self.text_key,
            "modified": self.mtime_ns,
            "inode": self.directory_inode,
        }

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> RunOrigin:
        return cls(*(record[key] for key in ("run_file", "relative", "text", "modified", "inode")))

    def find_run_file(self, store: Path) -> Path | None:
        """Return the run file, or None if it is known not to exist. It may be inaccessible."""
        for path in (Path(os.path.normpath(store.resolve() / self.relative_path)), Path(self.absolute_path)):
            with suppress(FileNotFoundError, NotADirectoryError):
                with suppress(PermissionError):
                    path.lstat()
                return path
        return None


def read_origin(store: Path, run_name: str) -> RunOrigin | None:
    """Return the origin of a run; None if its directory has no record that names a run file."""
    run_directory = layout.get_run_directory(store, run_name)
    if record := hdf5.read_intact_record(layout.get_origin_path(run_directory), with_arrays=False):
        return RunOrigin.from_record(record.metadata)
    state, plan_paths = read_state(store, run_name), list_plans(store, run_name)
    for path in sorted(plan_paths, key=lambda path: not state or path.stem != state.plan_key):
        if plan := hdf5.read_intact_record(path, with_arrays=False):
            return RunOrigin.from_plan(plan.metadata | ({"run_file": state.run_file} if state else {}))
    return None


def list_plans(store: Path, run_name: str) -> list[Path]:
    """Return the run's pinned plans, latest first. For a benchmark, they are those of its members."""
    paths = hdf5.list_records(layout.get_plans_directory(layout.get_run_directory(store, run_name)))
    paths = [path for path in paths if not path.name.startswith(layout.BENCHMARK_KEY_PREFIX)]
    return sorted(paths, key=lambda path: -path.stat().st_mtime_ns)


def find_run_name(store: Path, run_file: Path) -> str:
    """Return the name that `run_file` has in `store`, or would get. The file need not exist or be valid."""
    try:
        text = read_text(run_file) if run_file.is_file() else ""
    except InputError:
        text = ""
    return _match_origin(store, RunOrigin.from_run_file(store, run_file, text))[0]


def claim_run_name(store: Path, run_file: Path, text: str) -> str:
    """Like `find_run_name`, and record that the name belongs to `run_file`, whose content is `text`."""
    origin = RunOrigin.from_run_file(store, run_file, text)
    while True:
        run_name, stored = _match_origin(store, origin)
        run_directory = layout.get_run_directory(store, run_name)
        path = layout.get_origin_path(run_directory)
        if stored or layout.is_run_directory(run_directory) or any(run_directory.glob("*")):
            is_current = stored and (stored.relative_path, stored.text_key) == (
                origin.relative_path,
                origin.text_key,
            )
            if not is_current or (path.exists() and not hdf5.is_intact(path)):
                if not stored and read_origin(store, run_name):
                    continue  # Another process has claimed the name meanwhile.
                hdf5.write_record(path, origin.to_record())
            return run_name
        if _create_run_directory(run_directory, origin):
            return run_name


def find_format_1_plans(store: Path, run_file: Path) -> list[Path]:
    """Return, latest first, the plans of `run_file` in a directory that it shared with its namesakes."""
    relative_path = RunOrigin.from_run_file(store, run_file, "").relative_path
    return [
        path
        for path, origin in _iter_format_1_plans(store, run_file.stem)
        if origin.relative_path == relative_path
    ]


def separate_format_1_runs(store: Path, run_name: str) -> None:
    """Move the plans that other run files have pinned under `run_name` to directories of their own."""
    for path, origin in list(_iter_format_1_plans(store, run_name)):
        run_file = origin.find_run_file(store)
        if run_file and find_run_name(store, run_file) != run_name:
            other_name = claim_run_name(store, run_file, hdf5.read_metadata(path)["text"])
            target_path = layout.get_plan_path(layout.get_run_directory(store, other_name), path.stem)
            with hdf5.write_store_file(target_path) as temporary:
                shutil.copyfile(path, temporary)
            path.unlink()


def _iter_format_1_plans(store: Path, run_name: str) -> Iterator[tuple[Path, RunOrigin]]:
    for path, metadata in hdf5.read_intact_metadata(list_plans(store, run_name)).items():
        if "inputs" not in metadata:
            yield path, RunOrigin.from_plan(metadata)


def _match_origin(store: Path, origin: RunOrigin) -> tuple[str, RunOrigin | None]:
    """Return the name and the stored origin of the run that `origin` describes, or a free name and None."""
    path = Path(origin.absolute_path)
    stored_origins = {
        name: stored
        for name in layout.list_run_names(store)
        if f"{name}{QUALIFIER}".startswith(f"{path.stem}{QUALIFIER}") and (stored := read_origin(store, name))
    }
    matches = [
        name for name, stored in stored_origins.items() if stored.relative_path == origin.relative_path
    ]
    matches += [
        name for name, stored in stored_origins.items() if stored.absolute_path == origin.absolute_path
    ]
    if not matches:
        matches = [name for name, stored in stored_origins.items() if _is_moved(store, name, stored, origin)]
        matches.sort(key=lambda name: stored_origins[name].directory_inode != origin.directory_inode)
    if matches:
        return matches[0], stored_origins[matches[0]]
    return next(name for name in _propose_names(path) if name not in stored_origins), None


def _propose_names(run_file: Path) -> Iterator[str]:
    yield run_file.stem
    qualified_name = f"{run_file.stem}{QUALIFIER}{run_file.parent.name[:24]}"
    yield qualified_name
    yield from (f"{qualified_name}-{number}" for number in count(2))


def _is_moved(store: Path, run_name: str, stored: RunOrigin, origin: RunOrigin) -> bool:
    """Return whether the file of `stored` is gone, and the file of `origin` is evidently the same one.

    Equal text is not enough, because run files from one template differ only in the data beside them.
    """
    path = Path(origin.absolute_path)
    if origin.mtime_ns is None or Path(stored.absolute_path).name != path.name or stored.find_run_file(store):
        return False
    state = read_state(store, run_name)
    has_same_inputs = (
        state is not None
        and all((path.parent / name).exists() for name in state.input_versions)
        and not find_changed_inputs(state.input_versions, path.parent)
    )
    if stored.text_key == origin.text_key:
        return has_same_inputs or stored.mtime_ns == origin.mtime_ns
    return has_same_inputs and stored.directory_inode == origin.directory_inode


def _create_run_directory(run_directory: Path, origin: RunOrigin) -> bool:
    """Create `run_directory` with its origin record atomically. Return False if another process was first."""
    temporary_directory = run_directory.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        hdf5.write_record(layout.get_origin_path(temporary_directory), origin.to_record())
        temporary_directory.rename(run_directory)
    except OSError:
        if not layout.is_run_directory(run_directory):
            raise
        return False
    finally:
        shutil.rmtree(temporary_directory, ignore_errors=True)
    return True
