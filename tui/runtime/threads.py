"""Run blocking calls off the event loop, and limit the memory that their threads retain."""

import asyncio
import ctypes
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress

M_ARENA_MAX = -8
"""The `mallopt` parameter of glibc that limits the number of arenas."""
TRIM_THRESHOLD_CPU_SECONDS = 0.05
"""A thread that used more CPU time than this trims the heap when it ends."""


async def run_in_thread[T](function: Callable[[], T]) -> T:
    """Return `function()`, called on a daemon thread so that a hung file system cannot block quitting."""
    future: Future[T] = Future()

    def resolve_future() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(function())
            except Exception as error:
                future.set_exception(error)
            if time.thread_time() > TRIM_THRESHOLD_CPU_SECONDS:
                _trim_heap()

    threading.Thread(target=resolve_future, daemon=True).start()
    return await asyncio.wrap_future(future)


def use_single_malloc_arena() -> None:
    """Disable glibc's per-thread arenas, because `malloc_trim` does not release the top of those."""
    with suppress(AttributeError):
        ctypes.CDLL(None).mallopt(M_ARENA_MAX, 1)


def _trim_heap() -> None:
    """Return freed memory to the system; otherwise it counts against the user's limit on a login node."""
    with suppress(AttributeError):
        ctypes.CDLL(None).malloc_trim(0)
