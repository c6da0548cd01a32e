"""The pool over MPI ranks. Rank 0 dispatches tasks and also runs them. No rank busy-waits."""

import sys
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from mpi4py import MPI
from mpi4py.util import pkl5

from hpcval.batch.common.log import redirect_library_output
from hpcval.batch.parallel.errors import describe_exit
from hpcval.batch.parallel.mpi_broadcast import Broadcaster
from hpcval.batch.parallel.outcomes import TaskOutcome
from hpcval.batch.parallel.pool import Dispatcher, Pool, TaskBatch
from hpcval.batch.parallel.resources import detect_resources
from hpcval.batch.parallel.scheduler import Task, Worker
from hpcval.batch.parallel.signals import InterruptToken
from hpcval.engine.context import TaskContext, WorkerGroup
from hpcval.engine.errors import Cancelled
from hpcval.engine.user_code.search_path import allow_imports_from, get_import_directory

IDLE_POLL_INTERVAL_SECONDS = 0.02

# Rank 0 sends commands under COMMAND_TAG. A worker sends each outcome under OUTCOME_TAG, and receives the
# index of its next task under NEXT_TASK_TAG + worker_index.
COMMAND_TAG, OUTCOME_TAG, NEXT_TASK_TAG = range(3)
START_COMMAND, CANCEL_COMMAND, EXIT_COMMAND = range(3)


def wait_until(predicate: Callable[[], object], max_interval_seconds: float = 0.002) -> None:
    """Poll `predicate`. The interval grows with the elapsed time, so that short waits have low latency."""
    start_time = time.monotonic()
    while not predicate():
        time.sleep(min(max_interval_seconds, (time.monotonic() - start_time) / 20))


def abort_job(exit_status: int) -> None:
    """Terminate all ranks. On any communicator but COMM_WORLD, MPICH's abort may block indefinitely."""
    MPI.COMM_WORLD.Abort(exit_status)


@contextmanager
def _abort_on_error() -> Iterator[None]:
    """Abort the job on an error in the message protocol, which would otherwise deadlock the other ranks."""
    try:
        yield
    except Exception:
        traceback.print_exc()
        abort_job(1)


class MpiWorkerGroup(WorkerGroup):
    """Several ranks that run one task together.

    Each `map` ends in one allgather, and so does the task. A failed rank contributes its exception instead of
    its results, so that all ranks raise at the same point.
    """

    def __init__(
        self, comm: MPI.Comm, thread_count: int, convert_error: Callable[[BaseException], Exception]
    ) -> None:
        super().__init__(thread_count)
        self.comm = pkl5.Intracomm(comm)
        self.rank, self.rank_count = comm.rank, comm.size
        self._convert_error = convert_error
        self._gathered_error: Exception | None = None

    def map[T, R](self, function: Callable[[T], R], items: Sequence[T]) -> list[R]:
        rank_count = self.rank_count
        results_by_rank = self._allgather_or_raise(super().map(function, items[self.rank :: rank_count]))
        return [results_by_rank[index % rank_count][index // rank_count] for index in range(len(items))]

    def execute_task[R](self, task: Task[R], context: TaskContext) -> R:
        """Run `task` collectively, and free the group's communicator."""
        try:
            result = task.call(context)
            self._allgather_or_raise(None)
            return result
        except BaseException as error:
            if self._gathered_error is None:
                self._allgather_or_raise(self._convert_error(error))
            raise
        finally:
            self.comm.Free()

    def _allgather_or_raise(self, local_value: Any) -> list[Any]:
        wait_until(self.comm.Ibarrier().Test)
        values: list[Any] = self.comm.allgather(local_value)
        self._gathered_error = next((value for value in values if isinstance(value, Exception)), None)
        if self._gathered_error is not None:
            raise self._gathered_error
        return values


class MpiPool(Pool):
    """A pool over all ranks of COMM_WORLD. Construction is collective."""

    def __init__(self, interrupt: InterruptToken) -> None:
        self.comm = pkl5.Intracomm(MPI.COMM_WORLD.Dup())
        super().__init__(self.comm.allgather(detect_resources()), interrupt)
        self.rank = self.comm.rank
        self._broadcaster = Broadcaster(self.comm)
        self._group_comm: MPI.Comm = MPI.COMM_NULL

    @contextmanager
    def accept_tasks(self) -> Iterator[Pool]:
        """Yield on rank 0 only. The other ranks run its tasks until it finishes, then exit with status 0."""
        if self.rank != 0:
            with _abort_on_error(), redirect_library_output():
                self._process_commands()
                self._shut_down()
            sys.exit(0)
        try:
            yield self
        finally:
            self.join_threads()
            self._send_command(EXIT_COMMAND)
            self._shut_down()

    def _shut_down(self) -> None:
        # MPI cannot be finalised while a task is blocked in native code, so the job is aborted instead.
        if any(self.comm.allgather(not self.join_threads())):
            if self.rank == 0:
                exit_status, message = describe_exit(self.interrupt.cause)
                print(f"hpcval: {message}", file=sys.stderr, flush=True)
                abort_job(exit_status)
            wait_until(lambda: False, IDLE_POLL_INTERVAL_SECONDS)
        self._broadcaster.free_window()

    def _send_command(self, command: int) -> None:
        for rank in range(1, self.comm.size):
            self.comm.send((command, self.interrupt.signal_number), rank, COMMAND_TAG)

    def _process_commands(self) -> None:
        while True:
            wait_until(lambda: self.comm.iprobe(0, COMMAND_TAG), IDLE_POLL_INTERVAL_SECONDS)
            command, signal_number = self.comm.recv(source=0, tag=COMMAND_TAG)
            if command == EXIT_COMMAND:
                return
            if command == CANCEL_COMMAND:
                self.interrupt.cancel_with_cause(Cancelled(signal_number))
            else:
                self._broadcast_and_start(None, self._request_next_task)

    def _start_batch(self, batch: TaskBatch, dispatch_task: Dispatcher) -> None:
        self.join_threads()
        with _abort_on_error():
            self._send_command(START_COMMAND)
            self._broadcast_and_start(batch, dispatch_task)
        remote_worker_count = sum(worker.ranks[0] != 0 for worker in batch.workers)
        self._start_thread(self._serve_remote_workers, remote_worker_count, dispatch_task)

    def _broadcast_and_start(self, root_batch: TaskBatch | None, dispatch_task: Dispatcher) -> None:
        """Collectively start this rank's workers. `root_batch` is None on every rank but 0."""
        self.join_threads()
        batch: TaskBatch
        batch, import_directory = self._broadcaster.broadcast_object((root_batch, get_import_directory()))
        if import_directory:  # Only rank 0 reads the run file, beside which a task's modules may be.
            allow_imports_from(import_directory)
        if any(len(worker.ranks) > 1 for worker in batch.workers):
            worker_index = next(
                index for index, worker in enumerate(batch.workers) if self.rank in worker.ranks
            )
            is_multi_rank = len(batch.workers[worker_index].ranks) > 1
            self._group_comm = self.comm.Split(worker_index if is_multi_rank else MPI.UNDEFINED)
        super()._start_batch(batch, dispatch_task)

    def _create_worker_group(self, worker: Worker) -> WorkerGroup:
        if len(worker.ranks) == 1:
            return super()._create_worker_group(worker)
        thread_count = worker.thread_counts[worker.ranks.index(self.rank)]
        return MpiWorkerGroup(self._group_comm, thread_count, self._convert_error)

    def _execute_task[R](self, task: Task[R], context: TaskContext) -> R:
        if isinstance(context.worker_group, MpiWorkerGroup):
            return context.worker_group.execute_task(task, context)
        return task.call(context)

    def _request_next_task(self, worker_index: int, outcome: TaskOutcome) -> int | None:
        """The `Dispatcher` of every rank but 0."""
        reply_tag = NEXT_TASK_TAG + worker_index
        with _abort_on_error():
            self.comm.send((worker_index, outcome), 0, OUTCOME_TAG)
            wait_until(lambda: self.comm.iprobe(0, reply_tag))
            next_task_index: int | None = self.comm.recv(source=0, tag=reply_tag)
            return next_task_index

    def _serve_remote_workers(self, active_worker_count: int, dispatch_task: Dispatcher) -> None:
        """Dispatch tasks to the other ranks, and forward a cancellation. Runs in a thread of rank 0."""
        status = MPI.Status()
        is_cancellation_sent = False

        def poll_workers() -> bool:
            nonlocal is_cancellation_sent
            if self.interrupt and not is_cancellation_sent:
                self._send_command(CANCEL_COMMAND)
                is_cancellation_sent = True
            return self.comm.iprobe(MPI.ANY_SOURCE, OUTCOME_TAG, status)

        with _abort_on_error():
            while active_worker_count:
                wait_until(poll_workers)
                worker_index, outcome = self.comm.recv(source=status.source, tag=OUTCOME_TAG)
                next_task_index = dispatch_task(worker_index, outcome)
                del outcome  # Free the result before the next one arrives.
                self.comm.send(next_task_index, status.source, NEXT_TASK_TAG + worker_index)
                if next_task_index is None:
                    active_worker_count -= 1
