"""The outcomes of tasks, and the bounded queue in which they await the pool's caller."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from hpcval.batch.parallel.scheduler import Task
from hpcval.engine.context import CancellationToken

CANCELLATION_POLL_SECONDS = 0.1


class TaskOutcome(NamedTuple):
    """The result of one task, or its exception."""

    task_index: int
    result: Any = None
    error: Exception | None = None


class OutcomeQueue:
    """Workers wait while the results that the caller has not yet processed exceed `max_bytes`."""

    def __init__(self, tasks: Sequence[Task[Any]], max_bytes: int) -> None:
        self.stopped_count = 0
        """The number of workers whose last outcome has been taken."""
        self._tasks, self._max_bytes = tasks, max_bytes
        self._results: list[tuple[int, Any]] = []
        self._queued_bytes = self._queued_stop_count = 0
        self._condition = threading.Condition()

    def put(self, outcome: TaskOutcome, is_last: bool, cancellation: CancellationToken) -> None:
        """Add a worker's outcome. Return once the queue is within its bound, or on `cancellation`."""
        with self._condition:
            if not outcome.error:
                self._results.append((outcome.task_index, outcome.result))
                self._queued_bytes += self._tasks[outcome.task_index].result_bytes
            self._queued_stop_count += is_last
            self._condition.notify_all()
            while self._queued_bytes > self._max_bytes and not cancellation:
                self._condition.wait(CANCELLATION_POLL_SECONDS)

    @contextmanager
    def take_results(self, timeout_seconds: float) -> Iterator[list[tuple[int, Any]]]:
        """Yield the queued `(task_index, result)` pairs, waiting for the first. Free them on exit."""
        with self._condition:
            self._condition.wait_for(
                lambda: self._results or self._queued_stop_count > self.stopped_count, timeout_seconds
            )
            results, self._results, self.stopped_count = self._results, [], self._queued_stop_count
            taken_bytes = self._queued_bytes
        yield results
        results.clear()
        with self._condition:
            self._queued_bytes -= taken_bytes
            self._condition.notify_all()
