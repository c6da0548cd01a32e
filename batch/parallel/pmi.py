"""How this process was launched, and which of srun's PMI plugins an MPI library supports."""

import os
import re
from pathlib import Path

WORLD_SIZE_VARIABLES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")
"""In order of precedence: under mpiexec inside a job, Slurm's variables count nodes, not ranks."""
MPIEXEC_VARIABLES = ("OMPI_COMM_WORLD_SIZE", "MPI_LOCALNRANKS")
"""Set by the mpiexec of Open MPI and of MPICH respectively, and never by srun."""
PMIX_PLUGINS = ("pmix", "pspmix")
"""Slurm's PMIx plugin, and ParaStation's."""


def list_pmi_plugins(version_text: str) -> tuple[str, ...]:
    """Return the values of `srun --mpi` that can start a library, in order of preference.

    `version_text` is the result of MPI_Get_library_version, in which MPICH lists its configure options.
    """
    if "ParaStation" in version_text:
        return ("pspmix",)
    if "CRAY" in version_text:
        return ("cray_shasta",)
    if "Open MPI" in version_text or re.search(
        r"--with-(pmi(lib)?=pmix|pmix(?!=no\b)(?![\w-]))", version_text
    ):
        return PMIX_PLUGINS
    return ("pmi2",)


def list_active_pmi_plugins() -> set[str]:
    """Return the values of `srun --mpi` that may have started this process."""
    if _is_under_mpiexec():
        return set()
    plugins = {os.environ.get("SLURM_MPI_TYPE", "none").partition("_v")[0]}
    if "PMIX_RANK" in os.environ and plugins.isdisjoint(PMIX_PLUGINS):
        plugins.update(PMIX_PLUGINS)
    if "PMI_FD" in os.environ:
        plugins.add("pmi2")
    return plugins


def count_launched_processes() -> int:
    """Return the number of processes that a launcher started with this command."""
    if is_interactive_step():
        return 1
    for name in WORLD_SIZE_VARIABLES:
        if (value := os.environ.get(name, "")).isdigit():
            return int(value)
    return 1


def is_interactive_step() -> bool:
    """Return whether this command was typed into the shell of `srun --pty`.

    It inherits the variables of a step whose other tasks never run it. SLURM_PTY_PORT alone does not decide
    this, because a step that is launched from that shell inherits it too.
    """
    if "SLURM_PTY_PORT" not in os.environ or _is_under_mpiexec():
        return False
    try:
        task_pid = int(os.environ["SLURM_TASK_PID"])
        task_directory = Path("/proc", str(task_pid))
        has_terminal = (task_directory / "fd/0").readlink().is_relative_to("/dev/pts")
        arguments = (task_directory / "cmdline").read_bytes().split(b"\0")[1:-1]
        uses_job_control = os.getpgid(task_pid) != os.getpgrp()
    except KeyError, ValueError, OSError:
        return True
    return has_terminal and (uses_job_control or all(argument.startswith(b"-") for argument in arguments))


def _is_under_mpiexec() -> bool:
    return any(name in os.environ for name in MPIEXEC_VARIABLES)
