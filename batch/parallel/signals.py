"""Cancellation of running tasks by a signal or by a failure."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from hpcval.engine.context import CancellationToken
from hpcval.engine.errors import Cancelled

HANDLED_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)
GRACE_PERIOD_SECONDS = 0.6
"""The time that a cancelled task has to save a checkpoint."""
TIME_LIMIT_GRACE_PERIOD_SECONDS = 15.0
"""The grace period after SIGUSR1, which Slurm sends before the job's time limit."""


class InterruptToken(CancellationToken):
    """A cancellation token that records its first cause. `Cancelled(n)` represents signal n."""

    def __init__(self) -> None:
        super().__init__()
        self.cause: BaseException | None = None
        self._deadline = float("inf")

    @property
    def signal_number(self) -> int:
        """The signal that caused the cancellation, or 0."""
        return self.cause.args[0] if isinstance(self.cause, Cancelled) and self.cause.args else 0

    def cancel_with_cause(self, cause: BaseException) -> None:
        """Request cancellation. The first call records `cause` and starts the grace period."""
        if self.cause is None:
            self.cause = cause
            is_time_limit = self.signal_number == signal.SIGUSR1
            grace_seconds = TIME_LIMIT_GRACE_PERIOD_SECONDS if is_time_limit else GRACE_PERIOD_SECONDS
            self._deadline = time.monotonic() + grace_seconds
        self.cancel()

    def is_past_deadline(self) -> bool:
        """Return whether the grace period has expired."""
        return time.monotonic() > self._deadline

    def raise_if_cancelled(self) -> None:
        """Raise the recorded cause, if there is one."""
        if self.cause is not None:
            raise self.cause

    @contextmanager
    def handle_signals(self, raise_immediately: bool = False) -> Iterator[None]:
        """Cancel this token on any of `HANDLED_SIGNALS` while the context is active.

        With `raise_immediately`, the first signal also raises `Cancelled` in the main thread. That is safe
        while reading and planning, but not while saving.
        """

        def handle_signal(signal_number: int, _frame: object) -> None:
            is_first_cause = self.cause is None
            self.cancel_with_cause(Cancelled(signal_number))
            if raise_immediately and is_first_cause:
                self.raise_if_cancelled()

        signals = list(HANDLED_SIGNALS) if threading.current_thread() is threading.main_thread() else []
        if signals and signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:  # Running under nohup.
            signals.remove(signal.SIGHUP)
        previous_handlers = {number: signal.signal(number, handle_signal) for number in signals}
        try:
            yield
        finally:
            for number, handler in previous_handlers.items():
                signal.signal(number, handler)
