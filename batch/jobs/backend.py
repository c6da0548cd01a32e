"""The interface between job management and whatever executes the jobs."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from hpcval.batch.jobs.records import Job
from hpcval.batch.jobs.status import JobStatus

if TYPE_CHECKING:
    from hpcval.batch.benchmark.workload import Workload
    from hpcval.batch.config.slurm_section import SlurmSection


@dataclass(frozen=True)
class JobSpec:
    """A validated job that has not been submitted. Each backend has a subclass."""

    is_local: ClassVar[bool]
    """As `Job.is_local`."""

    workload: Workload
    command: Sequence[str]
    """As `Job.command`."""

    @property
    def resource_summary(self) -> str:
        """A sentence that lists the requested resources, or "" if the backend requests none."""
        return ""


class JobEnvironment(NamedTuple):
    """What the supervisor knows about the job in which it runs."""

    part: str
    """The name of the log and of the exit record."""
    restart_count: int
    """How often this part has been requeued."""


class JobBackend[JobT: Job, SpecT: JobSpec](ABC):
    """Starts, polls and cancels jobs. An instance may cache poll results.

    The supervisor and the run overview import the implementations, so these import heavy modules on use.
    """

    job_class: type[JobT]
    submit_verb: str
    """The verb that reports a successful `submit` to the user."""

    @abstractmethod
    def check_available(self) -> None:
        """Raise InputError if this host cannot submit jobs to the backend."""

    @abstractmethod
    def build_spec(self, workload: Workload, command: Sequence[str], overrides: SlurmSection) -> SpecT:
        """Resolve and validate the resources for running `command` on `workload`. Write nothing.

        `overrides` holds the command-line options, which take precedence over the run file.
        """

    @abstractmethod
    def rebuild_spec(self, job: JobT, workload: Workload) -> SpecT:
        """Return a spec with the command and resources of `job`, which has pinned `workload`."""

    @abstractmethod
    def submit(self, job: JobT, spec: SpecT, script: str | None) -> JobT:
        """Create `job.directory`, start the job, and return it with its ids.

        `script`, if given, replaces the generated job script of a backend that uses one.
        """

    @abstractmethod
    def poll_statuses(self, jobs: Sequence[JobT]) -> list[JobStatus]:
        """Return one status per job, in the order of `jobs`."""

    @abstractmethod
    def invalidate_cache(self) -> None:
        """Make the next `poll_statuses` call ignore cached results."""

    @abstractmethod
    def cancel(self, job: JobT) -> None:
        """Stop `job`. Ids are reused, so signal only what can be identified by `job.token`."""

    @abstractmethod
    def read_environment(self, part: str) -> JobEnvironment:
        """Describe the job that contains the calling process. `part` is the supervisor's --part option."""

    @abstractmethod
    def requeue(self, part: str) -> None:
        """Have `part` run again in a new time slot, or raise InputError."""

    @abstractmethod
    def is_preempted(self, part: str) -> bool:
        """Return whether the scheduler has selected `part`, which is still running, for preemption."""
