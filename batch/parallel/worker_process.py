"""Child processes for tasks that hold the GIL, and that threads would therefore run one at a time.

A worker thread starts its process at its first such task, and ends it at the end of the batch. The process
is not forked, since its parent has threads and may use MPI. It maps the tasks from an unnamed file.
"""

import gc
import mmap
import os
import pickle
import signal
import subprocess
import sys
import threading
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import Connection, Pipe
from tempfile import TemporaryFile
from typing import Any

from hpcval.batch.parallel.buffers import (
    SHARED_MEMORY_DIRECTORY,
    compute_offsets,
    has_free_shared_memory,
    pickle_out_of_band,
    split_storage,
)
from hpcval.batch.parallel.errors import TaskError, convert_error
from hpcval.batch.parallel.scheduler import Task, compute_min_worker_bytes
from hpcval.batch.parallel.signals import HANDLED_SIGNALS, InterruptToken
from hpcval.engine.context import TaskContext, WorkerGroup

POLL_INTERVAL_SECONDS = 0.02
EXIT_TIMEOUT_SECONDS = 5
MIN_SECONDS_PER_PROCESS_BYTE = 2e-8
"""Start-up takes about a second for each 100 MB of a process. The tasks must take twice as long in all."""
PROGRAM = """\
import sys
sys.path[:] = sys.argv[2:]
from hpcval.threads import cap_thread_pools
cap_thread_pools()
from hpcval.batch.parallel.worker_process import serve_tasks
serve_tasks(int(sys.argv[1]))
"""


def create_worker_processes(
    tasks: Sequence[Task[Any]], worker_count: int, memory_bytes: int, rank: int
) -> tuple[list[WorkerProcess], int]:
    """Return unstarted processes for a rank's workers, and the part of `memory_bytes` that they leave.

    One worker needs none. Others get none if memory is short, or if the tasks would not repay the start-up.
    Nor do they if a warnings filter raises errors, since a process receives only some of the filters.
    """
    calls = {index: task.call for index, task in enumerate(tasks) if task.process_bytes}
    if worker_count < 2 or not calls or any(action == "error" for action, *_ in warnings.filters):
        return [], memory_bytes
    process_bytes = max(tasks[index].process_bytes for index in calls)
    if sum(tasks[index].cost for index in calls) < MIN_SECONDS_PER_PROCESS_BYTE * process_bytes:
        return [], memory_bytes
    pickled, buffers = pickle_out_of_band(calls)
    buffers.insert(0, memoryview(pickled))
    byte_counts = [buffer.nbytes for buffer in buffers]
    *offsets, shared_bytes = compute_offsets(byte_counts)
    process_bytes += len(pickled)
    if len(calls) < len(tasks):  # The process keeps its fold while the thread runs another family's task.
        process_bytes += max(tasks[index].memory_bytes for index in calls)
    unallocated_bytes = memory_bytes - shared_bytes - worker_count * compute_min_worker_bytes(tasks)
    process_count = min(worker_count - 1, unallocated_bytes // process_bytes)
    if process_count < 1 or not has_free_shared_memory(shared_bytes):
        return [], memory_bytes
    with TemporaryFile(dir=SHARED_MEMORY_DIRECTORY) as file:
        for offset, buffer in zip(offsets, buffers, strict=True):
            file.seek(offset)
            file.write(buffer)
        processes = [WorkerProcess(os.dup(file.fileno()), byte_counts, rank) for _ in range(process_count)]
    return processes, memory_bytes - shared_bytes - process_count * process_bytes


class WorkerProcess:
    """A worker thread's handle to its process. It takes ownership of `task_descriptor`."""

    def __init__(self, task_descriptor: int, byte_counts: Sequence[int], rank: int) -> None:
        self._task_descriptor, self._byte_counts, self._rank = task_descriptor, byte_counts, rank
        self._process: subprocess.Popen[bytes] | None = None
        self._connection, self._child_connection = Pipe()

    def execute_task(self, task_index: int, context: TaskContext, interrupt: InterruptToken) -> Any:
        """Return the task's result, or raise its exception. A cancellation is forwarded."""
        try:
            process = self._process = self._process or self._start_process(context)
            self._connection.send((task_index, context.memory_bytes))
            is_cancelled = False
            while not self._connection.poll(POLL_INTERVAL_SECONDS):
                if interrupt and not is_cancelled:
                    self._connection.send("cancel")
                    is_cancelled = True
                if interrupt.is_past_deadline():
                    process.kill()
            result, error = self._connection.recv()
        except EOFError, ConnectionError:
            raise TaskError(_describe_exit_status(process.wait(), self._rank)) from None
        if error:
            raise error
        return result

    def close(self) -> None:
        """Prefer a normal exit, which flushes an estimator's files and ends its subprocesses."""
        if self._process:
            with suppress(ConnectionError, subprocess.TimeoutExpired):
                self._connection.send("exit")
                self._process.wait(EXIT_TIMEOUT_SECONDS)
            self._process.kill()
            self._process.wait()
        self._connection.close()
        self._child_connection.close()
        os.close(self._task_descriptor)

    def _start_process(self, context: TaskContext) -> subprocess.Popen[bytes]:
        # Terminals and Slurm signal every process of a job. The inherited mask covers the child's start-up.
        signal.pthread_sigmask(signal.SIG_BLOCK, HANDLED_SIGNALS)
        thread_count, descriptor = context.worker_group.thread_count, self._child_connection.fileno()
        self._connection.send(
            (self._task_descriptor, self._byte_counts, self._rank, thread_count, context.node_worker_index)
        )
        # Unpickling another category would import its library.
        self._connection.send([entry for entry in warnings.filters if entry[2].__module__ == "builtins"])
        with self._child_connection:
            return subprocess.Popen(
                [sys.executable, "-u", "-c", PROGRAM, str(descriptor), *map(str, sys.path)],
                stdin=subprocess.DEVNULL,
                pass_fds=(descriptor, self._task_descriptor),
            )


def serve_tasks(connection_descriptor: int) -> None:
    """The body of a worker process. It exits as soon as its parent does, even during a task."""
    for number in HANDLED_SIGNALS:  # Unlike a mask or SIG_IGN, a handler is not inherited by subprocesses.
        signal.signal(number, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, HANDLED_SIGNALS)
    connection: Connection[Any, Any] = Connection(connection_descriptor)
    task_descriptor, byte_counts, rank, thread_count, worker_index = connection.recv()
    warnings.resetwarnings()
    warnings.filters = connection.recv()
    storage = memoryview(mmap.mmap(task_descriptor, 0, prot=mmap.PROT_READ))
    pickled, *buffers = split_storage(storage, byte_counts)
    calls = pickle.loads(pickled, buffers=buffers)
    context = TaskContext(worker_group=WorkerGroup(thread_count), node_worker_index=worker_index)

    def run_task(task_index: int, memory_bytes: int) -> None:
        with suppress(ConnectionError):
            try:
                connection.send((calls[task_index](replace(context, memory_bytes=memory_bytes)), None))
            except BaseException as error:
                connection.send((None, convert_error(error, rank)))

    with suppress(EOFError, ConnectionError):
        while True:
            match connection.recv():
                case "cancel":
                    context.stop.cancel()
                case "exit":
                    gc.freeze()  # Skip the garbage collection of finalisation.
                    return
                case request:
                    threading.Thread(target=run_task, args=request).start()
    os._exit(0)


def _describe_exit_status(status: int, rank: int) -> str:
    cause = f"was killed by {signal.Signals(-status).name}" if status < 0 else f"exited with status {status}"
    hint = "; it may have run out of memory, so request more or use fewer threads"
    return f"a worker process of rank {rank} {cause}{hint if status == -signal.SIGKILL else ''}"
