"""The state of each run, in a record that is small enough for a listing to read them all."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from hpcval.batch.store import hdf5, layout
from hpcval.batch.store.input_versions import InputVersions

HEARTBEAT_INTERVAL_SECONDS = 5.0
HEARTBEAT_TIMEOUT_SECONDS = 120.0
"""A run whose state has not been updated for this long is assumed to have been killed."""


@dataclass(frozen=True)
class RunState:
    plan_key: str
    run_file: str
    phase: Literal["validating", "refitting", "finished", "stopped", "failed"]
    host: str
    pid: int
    job_id: str | None
    done_count: int = 0
    """The number of finished evaluations, out of `total_count`."""
    total_count: int = 0
    seconds_left: float | None = None
    message: str = ""
    """Why the run stopped or failed."""
    metric: str = ""
    score: float | None = None
    """The validation score of the selected model, once there is one."""
    updated_at: float = field(default_factory=time.time)
    family_versions: list[dict[str, Any]] = field(default_factory=list)
    """The record of one candidate for each version of a family or of an imported estimator."""
    input_versions: InputVersions = field(default_factory=dict)
    """The data files from which the plan was built."""

    @property
    def is_running(self) -> bool:
        is_recent = time.time() - self.updated_at < HEARTBEAT_TIMEOUT_SECONDS
        return self.phase in ("validating", "refitting") and is_recent

    def to_record(self) -> dict[str, Any]:
        return {
            "plan": self.plan_key,
            "run_file": self.run_file,
            "phase": self.phase,
            "host": self.host,
            "pid": self.pid,
            "job": self.job_id,
            "done": self.done_count,
            "total": self.total_count,
            "seconds_left": self.seconds_left,
            "message": self.message,
            "metric": self.metric,
            "score": self.score,
            "updated": self.updated_at,
            "versions": self.family_versions,
            "sizes": {name: version["size"] for name, version in self.input_versions.items()},
            "inputs": self.input_versions,
        }

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> RunState:
        return cls(
            plan_key=record["plan"],
            run_file=record["run_file"],
            phase=record["phase"],
            host=record["host"],
            pid=record["pid"],
            job_id=record["job"],
            done_count=record["done"],
            total_count=record["total"],
            seconds_left=record["seconds_left"],
            message=record["message"],
            metric=record["metric"],
            score=record["score"],
            updated_at=record["updated"],
            family_versions=record.get("versions", []),
            input_versions=record.get("inputs")
            or {name: {"size": size} for name, size in record.get("sizes", {}).items()},
        )


def _get_path(store: Path, run_name: str) -> Path:
    return layout.get_state_path(layout.get_run_directory(store, run_name))


def write_state(store: Path, run_name: str, state: RunState) -> None:
    hdf5.write_record(_get_path(store, run_name), state.to_record())


def read_state(store: Path, run_name: str) -> RunState | None:
    """Return the run's state, or None if it is missing or damaged."""
    record = hdf5.read_intact_record(_get_path(store, run_name), with_arrays=False)
    return RunState.from_record(record.metadata) if record else None
