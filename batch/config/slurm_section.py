"""The [slurm] table of a run file, of a user's defaults file or of the site file."""

import datetime
import re
import shlex
from typing import Any

from pydantic import Field, field_validator

from hpcval.batch.config.base_section import Section
from hpcval.batch.config.slurm_units import parse_memory, parse_time_limit

KEY_BY_OPTION = {
    "account": "account",
    "partition": "partition",
    "qos": "qos",
    "reservation": "reservation",
    "constraint": "constraint",
    "nodes": "nodes",
    "ntasks": "tasks",
    "cpus-per-task": "cpus",
    "mem": "memory",
    "time": "time",
    "array": "array",
    "mail-user": "mail",
}
"""The [slurm] key that sets each sbatch option."""
RESERVED_OPTIONS = ("output", "error", "open-mode", "signal", "wait", "wrap", "test-only", "quiet")
"""sbatch options that hpcval must control in order to monitor and requeue a job."""
MIN_MEMORY_MEGABYTES = 200


class SlurmSection(Section):
    """The Slurm resource request. Every key is optional; "" unsets a site or user default."""

    account: str | None = None
    """The account to charge."""
    partition: str | None = None
    """By default, Slurm's default partition."""
    qos: str | None = None
    """The quality of service."""
    reservation: str | None = None
    """The reservation to run in."""
    constraint: str | None = None
    """Features that the nodes must have, such as "avx512"."""
    nodes: int | None = Field(None, ge=1, le=100_000)
    """The number of nodes. By default, the fewest that fit the tasks. More than one needs an MPI library."""
    tasks: int | None = Field(None, ge=1, le=1_000_000)
    """The total number of MPI ranks. By default, one per node."""
    cpus: int | None = Field(None, ge=1, le=4096)
    """CPUs, and therefore threads, per task. By default, from the estimate."""
    gpus: int | None = Field(None, ge=0, le=64)
    """GPUs per node, for family = "cnn". The node's workers are assigned to them in turn."""
    memory: str | None = None
    """Memory per node, such as "8G". By default, from the estimate."""
    time: str | None = None
    """The limit of one time slot, such as "00:30:00" or "2-00:00:00". By default, from the estimate."""
    array: int | None = Field(None, ge=2, le=1000)
    """Split the run into a job array of this size; a dependent job then selects the model and refits."""
    requeues: int | None = Field(None, ge=0, le=1000)
    """How often the job may requeue itself at its time limit. By default, 20."""
    mail: str | None = None
    """An email address to notify when the job ends or fails."""
    modules: list[str] | None = None
    """Environment modules for the job to load."""
    launcher: str | None = None
    """The command that starts the ranks, such as "mpiexec". By default, chosen for the MPI library."""
    extra: list[str] | None = None
    """Additional sbatch options in long form, one per item, such as "--exclusive" or "--gres=tmp:10G"."""
    omit: list[str] | None = None
    """sbatch options to omit because the site rejects them, such as "--mem"."""

    @field_validator("time", "memory", mode="before")
    @classmethod
    def _convert_to_text(cls, value: Any) -> Any:
        return str(value) if type(value) in (int, datetime.time) else value

    @field_validator("*")
    @classmethod
    def _check_printable(cls, value: Any) -> Any:
        for text in value if isinstance(value, list) else [value]:
            if isinstance(text, str) and not text.isprintable():
                raise ValueError(f"{text!r} contains a line break or a control character; remove it")
        return value

    @field_validator("time")
    @classmethod
    def _check_time(cls, time: str | None) -> str | None:
        if time and not parse_time_limit(time):
            raise ValueError(f"{time!r} is zero; remove the key to use the estimate")
        return time

    @field_validator("memory")
    @classmethod
    def _check_memory(cls, memory: str | None) -> str | None:
        if memory and 0 < parse_memory(memory) < MIN_MEMORY_MEGABYTES:
            raise ValueError(
                f"{memory!r} is below the minimum of {MIN_MEMORY_MEGABYTES}M (a bare number is megabytes); "
                'try "1G"'
            )
        return memory

    @field_validator("launcher")
    @classmethod
    def _check_launcher(cls, launcher: str | None) -> str | None:
        shlex.split(launcher or "")
        return launcher

    @field_validator("modules")
    @classmethod
    def _check_module_names(cls, modules: list[str] | None) -> list[str] | None:
        for name in modules or ():
            if not re.fullmatch(r"[^\s-]\S*", name):
                raise ValueError(f'{name!r} is not a single module name; use the form ["gcc/13", "openmpi"]')
        return modules

    @field_validator("extra", "omit")
    @classmethod
    def _check_long_options(cls, options: list[str] | None) -> list[str] | None:
        for option in options or ():
            if not re.fullmatch(r"--[a-z][a-z-]*(=.*)?", option):
                raise ValueError(
                    f'{option!r} is not a single long sbatch option; write "--name" or "--name=value"'
                )
        return options

    @field_validator("extra")
    @classmethod
    def _check_not_reserved(cls, options: list[str] | None) -> list[str] | None:
        for option in options or ():
            name = get_option_name(option)
            if key := (KEY_BY_OPTION | {"ntasks-per-node": "tasks"}).get(name):
                raise ValueError(f"{option!r} would bypass the limit checks; set `{key}` instead")
            if name in ("cluster", "clusters"):
                raise ValueError(
                    f"{option!r} would hide the job from `status`; export SLURM_CLUSTERS instead"
                )
            if name in RESERVED_OPTIONS:
                raise ValueError(f"{option!r} would prevent hpcval from monitoring the job; remove it")
        return options


def get_option_name(option: str) -> str:
    """Return "name" for "--name" or "--name=value"."""
    return option.removeprefix("--").partition("=")[0]
