"""Stored job records: one per submission, and one exit record per part.

A part is what writes one log: a local process, a Slurm job, or one task of a job array.
"""

import re
import secrets
import shutil
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Self

from hpcval.batch.store import hdf5, layout
from hpcval.batch.store.permissions import create_directory
from hpcval.batch.store.run_state import RunState
from hpcval.engine.errors import InputError


@dataclass(frozen=True)
class Job(ABC):
    """One submission of an hpcval command. Each backend has a subclass."""

    is_local: ClassVar[bool]
    """The stored flag that `registry.create_backend` maps to a backend."""
    kind: ClassVar[str]
    """What `ids` identify, as a noun for messages."""
    initial_run_state: ClassVar[str]
    """The `RunSummary.state` to assume until the backend has been polled."""
    submit_options: ClassVar[tuple[str, ...]]
    """The options of `hpcval submit` that select this job's backend."""

    directory: Path
    token: str
    """A random identifier in the job's script name or command line. Unlike `ids`, it is never reused."""
    plan_key: str
    command: list[str]
    """The hpcval subcommand, followed by the arguments that come after the plan path."""
    submit_time: float
    uid: int
    host: str
    ids: list[str] = field(default_factory=list)
    """The Slurm job ids or the process id. Empty until the backend has reported them."""
    request: dict[str, Any] = field(default_factory=dict)
    """The resolved [slurm] table."""
    final_status: list[str] | None = None
    """`[state, explanation]` once the job has ended, so that the backend is not polled again."""
    parent_job_id: str | None = None
    """The id of the Slurm allocation in which a local job was started."""
    original_directory: str | None = None
    """The absolute `directory` at submission, which tells a copied store from the job's own."""

    @property
    @abstractmethod
    def part_prefixes(self) -> list[str]:
        """The names of the job's parts without array indices, in execution order."""

    @abstractmethod
    def is_writer_of(self, run_state: RunState) -> bool:
        """Return whether a process of this job wrote `run_state`."""

    @property
    def subcommand(self) -> str:
        return self.command[0]

    @property
    def output_paths(self) -> list[Path]:
        return list_output_paths(self.command)

    @property
    def title(self) -> str:
        """The run's name and, unless it is `batch`, the subcommand with its first output."""
        action = " ".join([self.subcommand, *(path.name for path in self.output_paths[:1])])
        return self.run_name if self.subcommand == "batch" else f"{self.run_name} ({action})"

    def describe_outputs(self) -> str:
        return f"Output: {', '.join(map(str, self.output_paths))}" if self.output_paths else ""

    @property
    def run_directory(self) -> Path:
        return layout.get_owning_run_directory(self.directory)

    @property
    def run_name(self) -> str:
        return self.run_directory.name

    @property
    def store(self) -> Path:
        return layout.get_owning_store(self.directory)

    @property
    def plan_path(self) -> Path:
        return layout.get_plan_path(self.run_directory, self.plan_key)

    @property
    def label(self) -> str:
        """The job's name in messages, such as "job 23+24" or "process 4711"."""
        return f"{self.kind} {'+'.join(self.ids) or '?'}"

    @property
    def short_label(self) -> str:
        """The job's name in a narrow table column."""
        return "+".join(self.ids)

    def list_part_files(self, suffix: str) -> list[Path]:
        """Return the job's logs or exit records, selected by `suffix`, in execution order."""
        prefixes = self.part_prefixes

        def get_prefix(path: Path) -> str:
            return path.stem.partition("_")[0]

        run_files = layout.get_logs_directory(self.run_directory).glob(f"*{suffix}")
        job_files = [path for path in run_files if get_prefix(path) in prefixes]
        return sorted(job_files, key=lambda path: (prefixes.index(get_prefix(path)), len(path.stem), path))

    def to_record(self) -> dict[str, Any]:
        return {
            "token": self.token,
            "plan": self.plan_key,
            "command": self.command,
            "submitted": self.submit_time,
            "uid": self.uid,
            "host": self.host,
            "local": self.is_local,
            "ids": self.ids,
            "request": self.request,
            "outcome": self.final_status,
            "within": self.parent_job_id,
            **({"directory": self.original_directory} if self.original_directory else {}),
        }

    @classmethod
    def from_record(cls, directory: Path, record: Mapping[str, Any]) -> Self:
        return cls(
            directory=directory,
            token=record["token"],
            plan_key=record["plan"],
            command=record["command"],
            submit_time=record["submitted"],
            uid=record["uid"],
            host=record["host"],
            ids=record.get("ids", []),
            request=record.get("request", {}),
            final_status=record.get("outcome"),
            parent_job_id=record.get("within"),
            original_directory=record.get("directory"),
        )


@dataclass(frozen=True)
class ExitRecord:
    """How the latest time slot of one part ended, as reported by its supervisor."""

    state: str
    explanation: str
    exit_time: float

    def to_record(self) -> dict[str, Any]:
        return {"state": self.state, "explanation": self.explanation, "time": self.exit_time}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        return cls(state=record["state"], explanation=record["explanation"], exit_time=record["time"])


def save_job[JobT: Job](job: JobT) -> JobT:
    """Write the record of `job` and return `job`."""
    hdf5.write_record(layout.get_job_record_path(job.directory), job.to_record())
    return job


def list_output_paths(command: Sequence[str]) -> list[Path]:
    """Return the files that a `predict` command writes. They are its only options that have a value."""
    options = command[2:] if command[0] == "predict" else []
    return [Path(option.partition("=")[2]) for option in options if re.match(r"--\w+=", option)]


def create_job_directory(job: Job, scripts: Mapping[str, str]) -> None:
    """Create `job.directory` atomically, with the job record and `scripts` (file name to text).

    If two processes choose the same job number, one rename fails, so no lock is needed.
    """
    temporary_directory = job.directory.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        hdf5.write_record(layout.get_job_record_path(temporary_directory), job.to_record())
        create_directory(layout.get_logs_directory(job.run_directory))
        for file_name, text in scripts.items():
            (temporary_directory / file_name).write_text(text, encoding="utf-8")
        temporary_directory.rename(job.directory)
    except OSError:
        if job.directory.exists():
            raise InputError(
                f"{job.run_name} has just been submitted by another process; see `hpcval status`"
            ) from None
        raise
    finally:
        shutil.rmtree(temporary_directory, ignore_errors=True)


def list_job_directories(run_directory: Path) -> list[Path]:
    """Return the run's job directories in order of job number."""
    entries = layout.get_jobs_directory(run_directory).glob("*")
    return sorted((path for path in entries if path.name.isdecimal()), key=lambda path: int(path.name))


def save_exit_record(run_directory: Path, part: str, exit_record: ExitRecord) -> None:
    """Write the exit record, unless the run has been removed."""
    if run_directory.exists():
        hdf5.write_record(layout.get_exit_record_path(run_directory, part), exit_record.to_record())


def load_exit_records(job: Job) -> dict[str, ExitRecord]:
    """Return the exit records of `job`, keyed by part name."""
    records = hdf5.read_intact_metadata(job.list_part_files(layout.RECORD_SUFFIX))
    return {path.stem: ExitRecord.from_record(record) for path, record in records.items()}
