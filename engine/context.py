"""The execution context of a task: workers, memory budget, cancellation, checkpoints and cache."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from hpcval.engine.errors import Cancelled
from hpcval.engine.rows import Arrays


class CancellationToken:
    """A cooperative cancellation flag, true once cancelled. C code polls `flag[0]`."""

    def __init__(self) -> None:
        self.flag = np.zeros(1, np.int32)

    def __bool__(self) -> bool:
        return bool(self.flag[0])

    def cancel(self) -> None:
        """Request cancellation."""
        self.flag[0] = 1

    def check(self) -> None:
        """Raise `Cancelled` if cancellation was requested."""
        if self:
            raise Cancelled


class WorkerGroup:
    """The workers of one task: `thread_count` threads in each of `rank_count` processes.

    Every rank runs the same code on the same data, and must make the same calls to `map` in the same order.
    Item i always goes to rank i % rank_count, so data cached for an item stays on one rank. A result must
    never depend on the size of the group.
    """

    rank = 0
    rank_count = 1

    def __init__(self, thread_count: int = 1) -> None:
        if thread_count < 1:
            raise ValueError(f"thread_count must be at least 1; got {thread_count}")
        self.thread_count = thread_count
        self._executor = ThreadPoolExecutor(max(1, thread_count - 1))

    def map[T, R](self, function: Callable[[T], R], items: Sequence[T]) -> list[R]:
        """Apply `function` to `items` in parallel, and return all results in order on every rank.

        Not reentrant: `function` must not call this group's `map`.
        """
        results: dict[int, R] = {}
        pending_indices = iter(range(len(items)))

        def process_items() -> None:
            try:
                for index in pending_indices:
                    results[index] = function(items[index])
            finally:
                list(pending_indices)  # Drain the iterator, so that no item starts after a failure.

        # The calling thread computes too: if it slept, the OS would wake the others serially on its core.
        futures = [
            self._executor.submit(process_items) for _ in range(min(self.thread_count, len(items)) - 1)
        ]
        try:
            process_items()
        finally:
            wait(futures)
        for future in futures:
            future.result()
        return [results[index] for index in range(len(items))]


class Checkpoint:
    """Named intermediate states of one task. This base class saves nothing; the store's subclass persists.

    Resuming from a state must give exactly the result of an uninterrupted task.
    """

    def load(self, name: str) -> Arrays | None:
        """Return the state saved under `name` before the task started, identically on every rank."""
        return None

    def save(self, name: str, get_state: Callable[[], Arrays]) -> None:
        """Register `get_state` as the source of the state under `name`. Cheap and thread-safe.

        `get_state` is called only when a write is due: periodically, and when the task raises `Cancelled`.
        It must therefore return a consistent state until the next `save` with the same `name`.
        """


@dataclass(frozen=True)
class _PrefixedCheckpoint(Checkpoint):
    parent: Checkpoint
    prefix: str

    def load(self, name: str) -> Arrays | None:
        return self.parent.load(f"{self.prefix}.{name}")

    def save(self, name: str, get_state: Callable[[], Arrays]) -> None:
        self.parent.save(f"{self.prefix}.{name}", get_state)


class SingleEntryCache:
    """A cache of the most recently computed value, shared by a worker's consecutive tasks."""

    def __init__(self) -> None:
        self._entries: dict[Hashable, Any] = {}

    def get_or_compute[T](self, key: Hashable, compute: Callable[[], T]) -> T:
        """Return the value for `key`. On a miss, evict the old value before calling `compute`."""
        if key not in self._entries:
            self._entries.clear()
            self._entries[key] = compute()
        value: T = self._entries[key]
        return value

    def clear(self) -> None:
        self._entries.clear()


@dataclass(frozen=True)
class TaskContext:
    """The resources and run-wide inputs of one task."""

    memory_bytes: int = 2**31
    """The task's memory budget on each rank. A result must never depend on it."""
    worker_group: WorkerGroup = field(default_factory=WorkerGroup)
    stop: CancellationToken = field(default_factory=CancellationToken)
    checkpoint: Checkpoint = field(default_factory=Checkpoint)
    fold_cache: SingleEntryCache = field(default_factory=SingleEntryCache)
    """The worker's current preprocessed fold, managed by `FoldSet`."""
    seed: int = 0
    """The run's seed, which is the only source of randomness."""
    pretrained_models: Mapping[str, Arrays] = field(default_factory=dict)
    """Stored models that initialise candidates, by key. Array names start with "model/" or "preprocess/"."""
    node_worker_index: int = 0
    """The position of this worker among those of its node, which selects its GPU."""

    def with_prefix(self, prefix: str) -> TaskContext:
        """Return a copy of this context whose checkpoint names are prefixed with `prefix`."""
        return replace(self, checkpoint=_PrefixedCheckpoint(self.checkpoint, prefix))
