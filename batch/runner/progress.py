"""Progress reports, and their recording in the run's state."""

import os
import platform
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from hpcval.batch.common.provenance import get_job_id
from hpcval.batch.experiment.pinned_plans import Pinnable, get_pinned_path
from hpcval.batch.parallel.errors import describe_exit
from hpcval.batch.store.hdf5 import StoreError
from hpcval.batch.store.run_state import HEARTBEAT_INTERVAL_SECONDS, RunState, write_state
from hpcval.engine.errors import Cancelled


class Progress(NamedTuple):
    done_count: int
    """The number of finished evaluations, including those that were already stored."""
    total_count: int
    seconds_left: float | None = None
    phase: Literal["validating", "refitting"] = "validating"
    is_one_round: bool = False
    """Whether `total_count` and `seconds_left` end with the current round of an adaptive search."""


ProgressCallback = Callable[[Progress], None]
"""Called several times a second while tasks are running."""


class RunStateWriter:
    """Writes the run's state at every heartbeat, and forwards all progress to `on_progress`."""

    def __init__(self, plan: Pinnable, on_progress: ProgressCallback | None) -> None:
        self._run, self._on_progress = plan.run, on_progress
        self.follow_plan(plan)

    def follow_plan(self, plan: Pinnable) -> None:
        """Describe `plan`, which is pinned, from now on."""
        versions = {
            (candidate.family_name, candidate.fingerprint): candidate for candidate in plan.candidates
        }
        self._plan_path = get_pinned_path(plan)
        self._state = RunState(
            plan_key=plan.key,
            run_file=str(plan.run.path.absolute()),
            phase="validating",
            host=platform.node(),
            pid=os.getpid(),
            job_id=get_job_id(),
            metric=plan.metric.name,
            family_versions=[candidate.to_record() for candidate in versions.values()],
            input_versions=plan.run.input_versions,
        )
        self._next_heartbeat_time = 0.0

    def report_progress(self, progress: Progress) -> None:
        is_one_round = self._run.search_strategy.is_adaptive and progress.phase == "validating"
        self._state = replace(self._state, done_count=progress.done_count, total_count=progress.total_count)
        if time.monotonic() >= self._next_heartbeat_time:
            self.write(phase=progress.phase, seconds_left=None if is_one_round else progress.seconds_left)
        if self._on_progress:
            self._on_progress(progress._replace(is_one_round=is_one_round))

    @contextmanager
    def record_failure(self) -> Iterator[None]:
        """Write the cause of any exception into the state."""
        try:
            yield
        except BaseException as error:
            with suppress(StoreError):
                phase = "stopped" if isinstance(error, Cancelled) else "failed"
                self.write(phase=phase, message=describe_exit(error)[1])
            raise

    def write(self, **changes: Any) -> None:
        """Write the state now, with `changes` to the fields of `RunState`."""
        if not self._plan_path.exists():
            raise StoreError(
                f"{self._run.name} was removed from {self._run.store} while it was running; run it again"
            )
        write_state(self._run.store, self._run.name, replace(self._state, updated_at=time.time(), **changes))
        self._next_heartbeat_time = time.monotonic() + HEARTBEAT_INTERVAL_SECONDS
