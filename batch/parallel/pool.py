"""The pool that runs tasks on the threads of one process. `MpiPool` extends it to several ranks."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any

from hpcval.batch.parallel.errors import TaskFailure, convert_error
from hpcval.batch.parallel.outcomes import OutcomeQueue, TaskOutcome
from hpcval.batch.parallel.resources import Allocation, NodeResources, compute_allocation
from hpcval.batch.parallel.scheduler import (
    MIN_TASK_MEMORY_BYTES,
    Scheduler,
    Task,
    Worker,
    allocate_workers,
    compute_min_worker_bytes,
)
from hpcval.batch.parallel.signals import InterruptToken
from hpcval.batch.parallel.worker_process import WorkerProcess, create_worker_processes
from hpcval.engine.context import TaskContext, WorkerGroup
from hpcval.engine.errors import Cancelled
from hpcval.engine.text import format_count
from hpcval.engine.user_code.imports import has_edited_modules

MIN_QUEUE_BYTES = 2**23
QUEUE_MEMORY_DIVISOR = 16
"""Results that await the caller may take this part of rank 0's budget, or `MIN_QUEUE_BYTES`."""
POLL_INTERVAL_SECONDS = 0.1


@dataclass(frozen=True)
class TaskBatch:
    """The inputs of one `Pool.run_tasks` call, which every rank receives."""

    tasks: Sequence[Task[Any]]
    workers: Sequence[Worker]
    first_task_indices: Sequence[int | None]
    """The first task of each worker."""
    allocations: Sequence[Allocation]
    """The allocation of each rank."""


type Dispatcher = Callable[[int, TaskOutcome], int | None]
"""Takes a worker's index and its last outcome; returns its next task's index, or None to stop it."""


class Pool:
    """Runs tasks within the CPU and memory limits of each rank. Open one with a function of `launch`."""

    def __init__(self, resources_by_rank: Sequence[NodeResources], interrupt: InterruptToken) -> None:
        self.resources_by_rank = resources_by_rank
        self.interrupt = interrupt
        self.rank = 0
        rank_counts = Counter(resources.node_name for resources in resources_by_rank)
        self.node_rank_counts = [rank_counts[resources.node_name] for resources in resources_by_rank]
        """For each rank, the number of ranks on its node."""
        self._threads: list[threading.Thread] = []
        self.set_limits(None, None)

    def set_limits(self, thread_count: int | None, node_memory_bytes: int | None) -> None:
        """Set the threads per process and the memory per node. None selects the job's limit."""
        detected_bytes = self.resources_by_rank[0].memory_bytes
        self.node_memory_bytes = min(node_memory_bytes or detected_bytes, detected_bytes)
        self.allocations = [
            compute_allocation(resources, self.resources_by_rank, thread_count, node_memory_bytes)
            for resources in self.resources_by_rank
        ]

    def limit_process_memory(self, max_bytes: int) -> None:
        """Lower each process's memory budget to `max_bytes`, or to the minimum that a task needs."""
        max_bytes = max(MIN_TASK_MEMORY_BYTES, max_bytes)
        self.allocations = [
            Allocation(allocation.thread_count, min(allocation.memory_bytes, max_bytes))
            for allocation in self.allocations
        ]

    @property
    def thread_count(self) -> int:
        """The total over all ranks."""
        return sum(allocation.thread_count for allocation in self.allocations)

    def __str__(self) -> str:
        threads = format_count(self.thread_count, "thread")
        rank_count = len(self.allocations)
        return threads if rank_count == 1 else f"{rank_count} ranks, {threads} in total"

    @contextmanager
    def accept_tasks(self) -> Iterator[Pool]:
        """Yield this pool, and join its threads on exit."""
        try:
            yield self
        finally:
            self.join_threads()

    def run_single[R](self, call: Callable[[TaskContext], R]) -> R:
        """Run one task on all threads and ranks, and return its result."""
        (result,) = (result for completed in self.run_tasks([Task(call)]) for _, result in completed)
        return result

    def run_tasks[R](
        self, tasks: Sequence[Task[R]], reserved_bytes: int = 0
    ) -> Iterator[list[tuple[int, R]]]:
        """Run `tasks`, and yield the newly completed `(task_index, result)` pairs several times a second.

        `reserved_bytes` of each node's budget are withheld from the tasks. A yielded list is cleared
        when the next one is requested. After a failure or a signal, all completed results are yielded before
        the exception is raised.
        """
        self.interrupt.raise_if_cancelled()
        if not tasks:
            return
        scheduler = Scheduler(tasks)
        scheduler_lock = threading.Lock()
        outcome_queue = OutcomeQueue(
            tasks, max(MIN_QUEUE_BYTES, self.allocations[0].memory_bytes // QUEUE_MEMORY_DIVISOR)
        )

        def dispatch_task(worker_index: int, outcome: TaskOutcome) -> int | None:
            if outcome.error:
                self.interrupt.cancel_with_cause(outcome.error)
            with scheduler_lock:
                next_task_index = None if self.interrupt else scheduler.assign_task(worker_index)
            outcome_queue.put(outcome, next_task_index is None, self.interrupt)
            return next_task_index

        batch = self._build_batch(tasks, scheduler, reserved_bytes)
        with self.interrupt.handle_signals():
            try:
                self._start_batch(batch, dispatch_task)
                while outcome_queue.stopped_count < len(batch.workers):
                    if self.interrupt.is_past_deadline():
                        break
                    with outcome_queue.take_results(POLL_INTERVAL_SECONDS) as results:
                        yield results
            except BaseException as error:
                self.interrupt.cancel_with_cause(error)
                raise
        self.interrupt.raise_if_cancelled()

    def join_threads(self) -> bool:
        """Join this process's threads, at most until the grace period expires. Return whether all ended."""
        for thread in self._threads:
            while thread.is_alive() and not self.interrupt.is_past_deadline():
                thread.join(POLL_INTERVAL_SECONDS)
        self._threads = [thread for thread in self._threads if thread.is_alive()]
        return not self._threads

    def _build_batch[R](
        self, tasks: Sequence[Task[R]], scheduler: Scheduler, reserved_bytes: int
    ) -> TaskBatch:
        allocations = [
            allocation._replace(memory_bytes=allocation.memory_bytes - reserved_bytes // rank_count)
            for allocation, rank_count in zip(self.allocations, self.node_rank_counts, strict=True)
        ]
        bytes_per_task = compute_min_worker_bytes(tasks)
        workers = allocate_workers(
            len(tasks),
            [allocation.thread_count for allocation in allocations],
            [allocation.memory_bytes // bytes_per_task for allocation in allocations],
        )
        first_task_indices = [scheduler.assign_task(worker_index) for worker_index in range(len(workers))]
        return TaskBatch(tasks, workers, first_task_indices, allocations)

    def _start_batch(self, batch: TaskBatch, dispatch_task: Dispatcher) -> None:
        """Start a thread for each worker on this rank."""
        self.join_threads()
        local_indices = [index for index, worker in enumerate(batch.workers) if self.rank in worker.ranks]
        node_name = self.resources_by_rank[self.rank].node_name
        node_slots = [
            (index, rank)
            for index, worker in enumerate(batch.workers)
            for rank in worker.ranks
            if self.resources_by_rank[rank].node_name == node_name
        ]
        processes, memory_bytes = create_worker_processes(
            batch.tasks, len(local_indices), batch.allocations[self.rank].memory_bytes, self.rank
        )
        for worker_index, process in zip_longest(local_indices, processes):
            worker_group = self._create_worker_group(batch.workers[worker_index])
            slot_index = node_slots.index((worker_index, self.rank))
            context = TaskContext(
                memory_bytes // len(local_indices), worker_group, self.interrupt, node_worker_index=slot_index
            )
            self._start_thread(self._run_worker, batch, worker_index, context, dispatch_task, process)

    def _create_worker_group(self, worker: Worker) -> WorkerGroup:
        return WorkerGroup(worker.thread_counts[worker.ranks.index(self.rank)])

    def _start_thread(self, target: Callable[..., None], *args: Any) -> None:
        self._threads.append(threading.Thread(target=target, args=args, daemon=True))
        self._threads[-1].start()

    def _run_worker(
        self,
        batch: TaskBatch,
        worker_index: int,
        context: TaskContext,
        dispatch_task: Dispatcher,
        process: WorkerProcess | None,
    ) -> None:
        task_index = batch.first_task_indices[worker_index]
        while task_index is not None:
            task = batch.tasks[task_index]
            memory_bytes = max(MIN_TASK_MEMORY_BYTES, context.memory_bytes - task.memory_bytes)
            task_context = replace(context, memory_bytes=memory_bytes)
            try:
                # A process might import edited code, and store its results under the old code's key.
                if process and task.process_bytes and not has_edited_modules():
                    context.fold_cache.clear()
                    outcome = TaskOutcome(
                        task_index, process.execute_task(task_index, task_context, self.interrupt)
                    )
                else:
                    outcome = TaskOutcome(task_index, self._execute_task(task, task_context))
            except TaskFailure as failure:
                outcome = TaskOutcome(task_index, self._convert_error(failure))
            except BaseException as error:
                outcome = TaskOutcome(task_index, error=self._convert_error(error))
            task_index = dispatch_task(worker_index, outcome) if context.worker_group.rank == 0 else None
            del outcome  # Free the result before the next task allocates its own.
        if process:
            process.close()

    def _execute_task[R](self, task: Task[R], context: TaskContext) -> R:
        return task.call(context)

    def _convert_error(self, error: BaseException) -> Exception:
        if isinstance(error, Cancelled) and not error.args:
            return Cancelled(self.interrupt.signal_number)
        return convert_error(error, self.rank)
