"""Tell a candidate's own exceptions, which are recorded, from those that must stop the run."""

import errno
import traceback
from collections.abc import Callable
from typing import Any

from hpcval.batch.parallel.errors import TaskError, TaskFailure
from hpcval.batch.results.run_results import Results
from hpcval.engine.context import TaskContext
from hpcval.engine.errors import Cancelled, InputError
from hpcval.engine.scoring.out_of_fold import Failure

MAX_CAUSE_LENGTH = 1000
MAX_TRACEBACK_LENGTH = 8000


def call_reporting_failure(call: Callable[[TaskContext], Any], context: TaskContext) -> Any:
    """Return `call(context)`. Raise a candidate's own exception as `TaskFailure(Failure)`."""
    try:
        return call(context)
    except TaskFailure, TaskError, Cancelled:  # The first two come from another rank of the task.
        raise
    except Exception as error:
        if context.stop or _is_system_error(error):
            raise
        if isinstance(error, InputError):
            raise TaskFailure(Failure(str(error)[:MAX_CAUSE_LENGTH], "")) from None
        cause = f"{type(error).__name__}: {' '.join(str(error).split())}".removesuffix(": ")
        details = "".join(traceback.format_exception(error))
        raise TaskFailure(Failure(cause[:MAX_CAUSE_LENGTH], details[-MAX_TRACEBACK_LENGTH:])) from None


def raise_if_all_failed(results: Results) -> None:
    """Raise the first failure if every candidate has one."""
    failures = results.failures
    if len(failures) < len(results.plan.candidates):
        return
    raise build_failure_error(failures[0], "every candidate failed; the first: " if len(failures) > 1 else "")


def build_failure_error(failure: Failure, prefix: str = "") -> Exception:
    cause, details = failure
    return TaskError(f"{prefix}a task failed:\n{details}") if details else InputError(prefix + cause)


def _is_system_error(error: BaseException | None) -> bool:
    """Return whether `error`, or one that led to it, comes from memory, a disk or another system resource."""
    while error is not None:
        if isinstance(error, MemoryError) or (
            isinstance(error, OSError) and error.errno not in (None, errno.ENOENT)
        ):
            return True
        error = error.__cause__ or error.__context__
    return False
