"""Assignment of tasks to workers. It does no I/O, so it can be simulated for any number of workers."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from hpcval.engine.context import TaskContext

MIN_TASK_MEMORY_BYTES = 2**25


@dataclass(frozen=True)
class Task[R]:
    """A unit of work for a pool."""

    call: Callable[[TaskContext], R]
    """Must be picklable, since it is sent to the other ranks. Objects that tasks share are sent once."""
    cost: float = 1.0
    """The estimated run time, relative to that of the other tasks."""
    group: Hashable = None
    """Tasks of one group reuse cached data when one worker runs them consecutively."""
    memory_bytes: int = 0
    """The memory that the task needs in addition to `TaskContext.memory_bytes`."""
    result_bytes: int = 0
    """The size of the result. Workers pause while too many bytes of results await the caller."""
    process_bytes: int = 0
    """Nonzero if the task holds the GIL: the memory of a worker process that has imported its libraries."""


class Worker(NamedTuple):
    """The threads that run one task at a time."""

    ranks: tuple[int, ...]
    """Has several entries only when ranks outnumber tasks."""
    thread_counts: tuple[int, ...]
    """The thread count on each of `ranks`."""


class Scheduler:
    """Longest-task-first scheduling with group affinity.

    An idle worker takes the most costly task of its current group. When that group is exhausted, the worker
    moves to the group with the highest remaining cost per worker.
    """

    def __init__[R](self, tasks: Sequence[Task[R]]) -> None:
        self._costs = [task.cost for task in tasks]
        self._pending_by_group: dict[Hashable, list[int]] = {task.group: [] for task in tasks}
        self._remaining_cost_by_group: dict[Hashable, float] = defaultdict(float)
        self._group_by_worker: dict[int, Hashable] = {}
        for task_index in sorted(range(len(tasks)), key=lambda index: (self._costs[index], -index)):
            group = tasks[task_index].group
            self._pending_by_group[group].append(task_index)
            self._remaining_cost_by_group[group] += self._costs[task_index]

    def assign_task(self, worker_index: int) -> int | None:
        """Return the index of the worker's next task, or None if no task is pending."""
        if not self._pending_by_group:
            return None
        has_pending_group = (
            worker_index in self._group_by_worker
            and self._group_by_worker[worker_index] in self._pending_by_group
        )
        if not has_pending_group:
            self._group_by_worker[worker_index] = self._select_group()
        group = self._group_by_worker[worker_index]
        task_index = self._pending_by_group[group].pop()
        self._remaining_cost_by_group[group] -= self._costs[task_index]
        if not self._pending_by_group[group]:
            del self._pending_by_group[group]
        return task_index

    def _select_group(self) -> Hashable:
        worker_counts = Counter(self._group_by_worker.values())
        return max(
            self._pending_by_group,
            key=lambda group: self._remaining_cost_by_group[group] / (1 + worker_counts[group]),
        )


def compute_min_worker_bytes(tasks: Sequence[Task[Any]]) -> int:
    """Return the memory with which a worker can run any of `tasks`."""
    return MIN_TASK_MEMORY_BYTES + max(task.memory_bytes for task in tasks)


def allocate_workers(
    task_count: int, thread_counts: Sequence[int], max_concurrent_tasks: Sequence[int]
) -> list[Worker]:
    """Partition all threads into at most `task_count` workers.

    Rank r has `thread_counts[r]` threads, and memory for `max_concurrent_tasks[r]` tasks at once. With fewer
    tasks than threads, a worker has several threads; with fewer tasks than ranks, it spans several ranks.
    """
    ranks = range(len(thread_counts))
    if task_count <= len(ranks):
        rank_groups = [tuple(ranks[task_index::task_count]) for task_index in range(task_count)]
        return [Worker(group, tuple(thread_counts[rank] for rank in group)) for group in rank_groups]
    workers = []
    for rank in ranks:
        rank_task_count = len(range(rank, task_count, len(ranks)))
        worker_count = max(1, min(thread_counts[rank], max_concurrent_tasks[rank], rank_task_count))
        for worker_index in range(worker_count):
            thread_count = len(range(worker_index, thread_counts[rank], worker_count))
            workers.append(Worker((rank,), (thread_count,)))
    return workers
