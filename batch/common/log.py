"""Messages on standard error."""

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress

STDOUT_DESCRIPTOR, STDERR_DESCRIPTOR = 1, 2


def log_message(message: str) -> None:
    """Print `message`, ignoring errors: a closed pipe or a full disk must not abort the run."""
    with suppress(OSError):
        print(message, file=sys.stderr, flush=True)


@contextmanager
def redirect_library_output() -> Iterator[None]:
    """Send what Python and native code write to standard output to standard error instead."""
    print(end="", flush=True)
    try:
        stdout_copy = os.dup(STDOUT_DESCRIPTOR)
        os.dup2(STDERR_DESCRIPTOR, STDOUT_DESCRIPTOR)
    except OSError:  # One of the two is closed.
        stdout_copy = None
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        if stdout_copy is not None:
            ctypes.CDLL(None).fflush(None)
            os.dup2(stdout_copy, STDOUT_DESCRIPTOR)
            os.close(stdout_copy)
