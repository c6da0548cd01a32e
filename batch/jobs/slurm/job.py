"""The record of a Slurm job."""

import os
import pwd
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self, override

from hpcval.batch.jobs.records import Job
from hpcval.batch.jobs.slurm.environment import CLUSTERS_VARIABLE
from hpcval.batch.store.layout import get_finalizer_script_path, get_script_path
from hpcval.batch.store.run_state import RunState


@dataclass(frozen=True)
class SlurmJob(Job):
    """One Slurm job, or a job array with its finalizer: the dependent job that selects and refits."""

    is_local = False
    kind = "job"
    initial_run_state = "queued"
    submit_options = ()

    cluster: str | None = None
    """The cluster that issued `ids`: "" for the local one, or None if the record does not say."""

    @property
    def cluster_selector(self) -> str:
        """The `cluster` argument of Slurm commands about this job. It lists several if it is not known."""
        return os.environ.get(CLUSTERS_VARIABLE, "") if self.cluster is None else self.cluster

    @override
    def to_record(self) -> dict[str, Any]:
        return super().to_record() | ({} if self.cluster is None else {"cluster": self.cluster})

    @classmethod
    @override
    def from_record(cls, directory: Path, record: Mapping[str, Any]) -> Self:
        return replace(super().from_record(directory, record), cluster=record.get("cluster"))

    @property
    @override
    def part_prefixes(self) -> list[str]:
        return self.ids

    @override
    def is_writer_of(self, run_state: RunState) -> bool:
        return run_state.job_id in self.ids

    @property
    def script_path(self) -> Path:
        return get_script_path(self.directory, self.token)

    @property
    def finalizer_script_path(self) -> Path:
        return get_finalizer_script_path(self.directory, self.token)

    @property
    def user_name(self) -> str | None:
        """The owner as squeue's --user accepts it; None for another user who is unknown on this host."""
        try:
            return pwd.getpwuid(self.uid).pw_name
        except KeyError:
            return str(self.uid) if self.uid == os.getuid() else None
