"""Checkpoints: the progress within a task, removed once the task's result is stored."""

import shutil
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from hpcval.batch.store import hdf5, layout
from hpcval.engine.context import Checkpoint, TaskContext
from hpcval.engine.errors import Cancelled
from hpcval.engine.rows import Arrays

CHECKPOINT_INTERVAL_SECONDS = 30.0


class CheckpointStore:
    """The checkpoints of a store, by task key. A task's checkpoint is a set of named states."""

    def __init__(self, store: Path) -> None:
        self.directory = layout.get_checkpoints_directory(store)
        self._existing_keys = {path.name for path in self.directory.glob("*")}

    def load(self, key: str) -> dict[str, Arrays]:
        """Return the latest version of each state, if `key` had any when this object was created."""
        states: dict[str, Arrays] = {}
        for path in hdf5.list_records(self.directory / key) if key in self._existing_keys else ():
            with hdf5.skip_damaged_file():
                metadata, arrays = hdf5.read_record(path)
                for index, name in enumerate(metadata["names"]):
                    states[name] = hdf5.extract_group(f"state{index}", arrays)
        return states

    def add(self, key: str, states: dict[str, Arrays]) -> None:
        _write_states(self.directory / key, states)

    def make_resumable[R](self, key: str, call: Callable[[TaskContext], R]) -> Callable[[TaskContext], R]:
        """Wrap `call` so that it starts from the checkpoint of `key` and updates it."""
        return _ResumableCall(call, self.directory / key, self.load(key))

    def discard(self, key: str) -> None:
        shutil.rmtree(self.directory / key, ignore_errors=True)


@dataclass(frozen=True)
class _ResumableCall[R]:
    call: Callable[[TaskContext], R]
    directory: Path
    saved_states: dict[str, Arrays]

    def __call__(self, context: TaskContext) -> R:
        checkpoint = _FileCheckpoint(self.directory, self.saved_states)
        try:
            return self.call(replace(context, checkpoint=checkpoint))
        except Cancelled:
            checkpoint.flush()
            raise


class _FileCheckpoint(Checkpoint):
    """Each rank keeps one file, which holds all the states that it has been given."""

    def __init__(self, directory: Path, saved_states: dict[str, Arrays]) -> None:
        self._directory, self._saved_states = directory, saved_states
        self._state_getters: dict[str, Callable[[], Arrays]] = {}
        self._lock = threading.RLock()
        self._next_flush_time = time.monotonic() + CHECKPOINT_INTERVAL_SECONDS
        self._path: Path | None = None

    def load(self, name: str) -> Arrays | None:
        return self._saved_states.get(name)

    def save(self, name: str, get_state: Callable[[], Arrays]) -> None:
        with self._lock:
            self._state_getters[name] = get_state
            if time.monotonic() >= self._next_flush_time:
                self.flush()

    def flush(self) -> None:
        with self._lock:
            if not self._state_getters:
                return
            states = {name: get_state() for name, get_state in self._state_getters.items()}
            previous_path, self._path = self._path, _write_states(self._directory, states)
            if previous_path:
                previous_path.unlink(missing_ok=True)
            self._next_flush_time = time.monotonic() + CHECKPOINT_INTERVAL_SECONDS


def _write_states(directory: Path, states: dict[str, Arrays]) -> Path:
    arrays: Arrays = {}
    for index, state in enumerate(states.values()):
        arrays |= hdf5.add_group_prefix(f"state{index}", state)
    path = layout.make_timestamped_path(directory)
    hdf5.write_record(path, {"names": list(states)}, arrays)
    return path
