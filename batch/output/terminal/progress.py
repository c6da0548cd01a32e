"""Progress on standard error: a bar on a terminal, and periodic lines in a job's log."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from hpcval.batch.common.log import log_message
from hpcval.batch.runner.progress import Progress, ProgressCallback

FIRST_LOG_DELAY_SECONDS = 2.0
MAX_LOG_INTERVAL_SECONDS = 60.0


@contextmanager
def display_progress() -> Iterator[ProgressCallback]:
    """Yield a callback that displays each progress update."""
    with _open_progress_bar() if sys.stderr.isatty() else _open_progress_log() as callback:
        yield callback


@contextmanager
def _open_progress_bar() -> Iterator[ProgressCallback]:
    import rich.console
    import rich.progress

    with rich.progress.Progress(
        rich.progress.TextColumn("{task.fields[stage]}"),
        rich.progress.BarColumn(),
        rich.progress.TextColumn("{task.description}"),
        console=rich.console.Console(stderr=True),
        transient=True,
        refresh_per_second=4,
    ) as bar:
        task_id = bar.add_task("", total=1, visible=False, stage="")

        def update_bar(progress: Progress) -> None:
            bar.update(
                task_id,
                description=_format_progress(progress),
                completed=progress.done_count,
                total=progress.total_count,
                visible=True,
                stage=progress.phase,
            )

        yield update_bar


@contextmanager
def _open_progress_log() -> Iterator[ProgressCallback]:
    """Yield a callback that logs at intervals that double, up to `MAX_LOG_INTERVAL_SECONDS`."""
    start_time = time.monotonic()
    next_log_seconds = FIRST_LOG_DELAY_SECONDS

    def log_progress(progress: Progress) -> None:
        nonlocal next_log_seconds
        elapsed_seconds = time.monotonic() - start_time
        if elapsed_seconds >= next_log_seconds:
            elapsed = timedelta(seconds=round(elapsed_seconds))
            log_message(f"[{elapsed}] {progress.phase}: {_format_progress(progress)}")
            next_log_seconds = elapsed_seconds + min(elapsed_seconds, MAX_LOG_INTERVAL_SECONDS)

    yield log_progress


def _format_progress(progress: Progress) -> str:
    text = f"{progress.done_count:,} of {progress.total_count:,} fits"
    if progress.is_one_round:
        text += " so far"
    if progress.seconds_left is not None:
        scope = " in this round" if progress.is_one_round else ""
        text += f", about {timedelta(seconds=round(progress.seconds_left))} left{scope}"
    return text
