"""The exceptions that end a command early, and their exit statuses and messages."""

import signal
import traceback

from hpcval.engine.errors import Cancelled, InputError


class TaskError(Exception):
    """A task raised an unexpected exception. The message contains its traceback."""


class TaskFailure(Exception):
    """Raised by a task to end without stopping the others. The pool yields it as the task's result."""


EXPECTED_ERRORS = (InputError, Cancelled, TaskError, OSError)
"""Exceptions that end a command with a message instead of a traceback."""


def convert_error(error: BaseException, rank: int) -> Exception:
    """Return a task's `error` as an exception that every process can unpickle, and that holds no frames."""
    for error_type in (Cancelled, TaskError, TaskFailure):
        if isinstance(error, error_type):
            return error_type(*error.args)
    if isinstance(error, InputError):
        return InputError(str(error))
    if isinstance(error, MemoryError):
        return TaskError(f"out of memory on rank {rank}: {error}; request more memory, or use fewer threads")
    return TaskError(f"a task failed on rank {rank}:\n{''.join(traceback.format_exception(error))}")


def describe_exit(cause: BaseException | None) -> tuple[int, str]:
    """Return `(exit_status, message)` for a command that `cause` ended early."""
    if isinstance(cause, Cancelled):
        received = signal.Signals(cause.args[0] if cause.args and cause.args[0] else signal.SIGINT)
        message = f"stopped by {received.name}. Completed work is saved; run the same command to resume"
        return 128 + received, message
    if isinstance(cause, OSError) and cause.filename:
        return 2, f"{cause.filename}: {cause.strerror}; check the path and its permissions"
    return 2 if isinstance(cause, InputError) else 1, str(cause)
