"""The ways to open a pool: for a command, for the Python API, and for a scikit-learn estimator."""

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from hpcval.batch.parallel.pmi import count_launched_processes, list_active_pmi_plugins, list_pmi_plugins
from hpcval.batch.parallel.pool import Pool
from hpcval.batch.parallel.resources import detect_resources
from hpcval.batch.parallel.signals import InterruptToken
from hpcval.engine.errors import Cancelled, InputError


@contextmanager
def open_pool(*, use_mpi: bool = True) -> Iterator[Pool]:
    """Open a pool on all CPUs of this job. A signal raises `Cancelled` in the body.

    Under an MPI launcher, only rank 0 runs the body; the other ranks run its tasks and then exit. So open the
    pool before reading, writing or printing anything. If `use_mpi` is false, the launcher is ignored.
    """
    interrupt = InterruptToken()
    with (
        interrupt.handle_signals(),
        _create_pool(interrupt, use_mpi).accept_tasks() as pool,
        interrupt.handle_signals(raise_immediately=True),
    ):
        yield pool


@contextmanager
def open_thread_pool(thread_count: int | None, memory_bytes: int | None) -> Iterator[Pool]:
    """Open a pool without MPI inside a user's program, with BLAS and OpenMP limited to one thread.

    None selects the job's limit.
    """
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1), open_pool(use_mpi=False) as pool:
        pool.set_limits(thread_count, memory_bytes)
        yield pool


@contextmanager
def open_estimator_pool(n_jobs: int | None) -> Iterator[Pool]:
    """Open a pool without MPI, with scikit-learn's conventions and little overhead per call.

    `n_jobs` is the thread count: None means one, -1 all CPUs, -2 all but one. A signal reaches the program's
    own handler, so that Ctrl-C raises KeyboardInterrupt.
    """
    pool = _create_pool(InterruptToken(), use_mpi=False)
    n_jobs = n_jobs or 1
    pool.set_limits(n_jobs if n_jobs > 0 else max(1, pool.thread_count + 1 + n_jobs), None)
    try:
        with _get_threadpool_controller().limit(limits=1, user_api="blas"), pool.accept_tasks():
            yield pool
    except Cancelled:
        signal.raise_signal(pool.interrupt.signal_number or signal.SIGINT)
        raise


def _create_pool(interrupt: InterruptToken, use_mpi: bool) -> Pool:
    process_count = count_launched_processes() if use_mpi else 1
    if process_count == 1:
        return Pool([detect_resources()], interrupt)
    _check_mpi_world(process_count)
    from hpcval.batch.parallel.mpi_pool import MpiPool

    return MpiPool(interrupt)


def _check_mpi_world(process_count: int) -> None:
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise InputError(
            f"{process_count} processes were launched, but no MPI library could be loaded "
            f"({str(error).splitlines()[0]}). Load the site's MPI module, install hpcval's `mpich` extra, "
            "or start a single multithreaded process"
        ) from None
    library_name = MPI.get_vendor()[0]
    if (world_size := MPI.COMM_WORLD.size) != process_count:
        raise InputError(
            f"{process_count} processes were launched, but this one is in an MPI world of {world_size}: "
            f"the launcher is incompatible with {library_name}. Nothing was written. "
            + _suggest_launcher(MPI.Get_library_version())
        )
    if (thread_level := MPI.Query_thread()) < MPI.THREAD_MULTIPLE:
        names = {MPI.THREAD_SINGLE: "SINGLE", MPI.THREAD_FUNNELED: "FUNNELED"}
        if requested_level := os.environ.get("MPI4PY_RC_THREAD_LEVEL"):
            hint = f"Unset MPI4PY_RC_THREAD_LEVEL={requested_level}"
        else:
            hint = "Load an MPI module that is built with thread support"
        raise InputError(
            f"{process_count} ranks need MPI_THREAD_MULTIPLE, but {library_name} provides "
            f"MPI_THREAD_{names.get(thread_level, 'SERIALIZED')}. {hint}, or use one task or a job array"
        )


def _suggest_launcher(version_text: str) -> str:
    """Return a sentence that names a launcher other than the one that started this process."""
    plugin = list_pmi_plugins(version_text)[0]
    mpiexec = "that library's `mpiexec -n N hpcval ...`"
    if plugin in list_active_pmi_plugins():
        return f"Use {mpiexec}, or another plugin from `srun --mpi=list`; `launcher` in [slurm] sets it"
    return f"Use `srun --mpi={plugin} hpcval ...`, or {mpiexec}"


@cache
def _get_threadpool_controller() -> Any:
    """Return a cached controller, since creating one scans all loaded libraries."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
