"""Detecting the MPI library that a job would load, and selecting a compatible launcher."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from hpcval.batch.jobs.slurm.client import COMMAND_TIMEOUT_SECONDS, has_slurm, run_in_clean_environment
from hpcval.batch.parallel.pmi import list_pmi_plugins
from hpcval.engine.errors import InputError
from hpcval.python_path import DEMOTION_STATEMENT

PROBE_SCRIPT = (
    DEMOTION_STATEMENT
    + """
import json, os, mpi4py
mpi4py.rc.initialize = False
try:
    from mpi4py import MPI
except (ImportError, RuntimeError):
    print("\\nnull")
else:
    maps = open("/proc/self/maps").read().splitlines()
    mapped_paths = [line.split(None, 5)[-1] for line in maps]
    path = next((path for path in mapped_paths if os.path.basename(path).startswith("libmpi")), "")
    variables = {name: os.environ[name] for name in ("MPI4PY_LIBMPI", "MPI4PY_MPIABI") if name in os.environ}
    print("\\n" + json.dumps([MPI.Get_library_version().strip("\\0"), path, os.environ["PATH"], variables]))
"""
)
"""Prints the fields of MpiLibrary without initializing MPI. Runs in a subprocess with the job's modules."""
BINDING_PATTERN = r"-bind-to|binding_policy|rank_?file|-rf\b|cpus-per-|cpu-(set|list)|(?i::pe=|pe-list=)"
MAPPING_PATTERN = r"-map-by|mapping_policy|-ppr\b|-n?per(node|socket)|-by(node|slot|core)|-N\b"
"""The options and MCA parameters of Open MPI 4 and 5 that conflict with --bind-to and with --map-by."""


class MpiLibrary(NamedTuple):
    version_text: str
    path: str
    search_path: str
    """PATH after the modules have been loaded."""
    variables: dict[str, str]
    """The environment variables that selected this library."""

    @property
    def title(self) -> str:
        return " ".join(self.version_text.splitlines()[0].partition(",")[0].split())

    @property
    def is_open_mpi(self) -> bool:
        return "Open MPI" in self.version_text

    def find_mpiexec(self) -> str | None:
        """Search the library's prefix first: another implementation's mpiexec starts singleton ranks."""
        prefix_paths = [str(prefix / "bin") for prefix in Path(self.path).parents[1:3]]
        names = ("mpiexec.openmpi" if self.is_open_mpi else "mpiexec.mpich", "mpiexec")
        for search_path in (*prefix_paths, self.search_path):
            for name in names:
                if executable := shutil.which(name, path=search_path):
                    return executable
        return None


def format_module_commands(modules: Sequence[str]) -> list[str]:
    """Return the shell lines that load `modules`. Only bash exports its `module` function to a job."""
    if not modules:
        return []
    return [
        "command -v module >/dev/null || source /etc/profile",
        f"module load {shlex.join(modules)} || exit",
    ]


def detect_mpi_library(modules: Sequence[str]) -> MpiLibrary | None:
    """Return the library that mpi4py loads after `modules`, if any. Raise InputError if a module fails."""
    lines = [*format_module_commands(modules), shlex.join(["exec", sys.executable, "-P", "-c", PROBE_SCRIPT])]
    try:
        process = run_in_clean_environment("bash", "-c", "\n".join(lines))
    except subprocess.TimeoutExpired:
        raise InputError(
            f"loading the modules and MPI timed out after {COMMAND_TIMEOUT_SECONDS} s; try again later"
        ) from None
    if process.returncode:
        raise InputError(f"the job could not start with modules = {list(modules)}:\n{process.stderr.strip()}")
    fields = json.loads(process.stdout.splitlines()[-1])
    return MpiLibrary(*fields) if fields else None


def select_launcher(library: MpiLibrary, configured_launcher: str | None = None) -> list[str]:
    """Return `configured_launcher`, else srun with the library's PMI plugin, else the library's mpiexec."""
    if launcher := shlex.split(configured_launcher or ""):
        return _add_placement_options(launcher, library)
    plugins = list_pmi_plugins(library.version_text)
    if has_slurm():
        available_plugins = _query_srun_plugins()
        for plugin in plugins:
            # Some sites list only a versioned name, such as pmix_v4.
            if matches := [name for name in available_plugins if name.partition("_v")[0] == plugin]:
                return ["srun", f"--mpi={plugin if plugin in matches else max(matches)}"]
        if mpiexec := library.find_mpiexec():
            return _add_placement_options([mpiexec], library)
    return ["srun", f"--mpi={plugins[0]}"]


def _add_placement_options(launcher: list[str], library: MpiLibrary) -> list[str]:
    """Keep Open MPI's mpiexec from binding each multithreaded rank to one core, or filling one node first.

    Placement that `launcher` or an MCA variable sets is left unchanged.
    """
    if not library.is_open_mpi or not re.match("mpiexec|mpirun|orterun|prterun", Path(launcher[0]).name):
        return launcher
    variables = [f"{name}={value}" for name, value in os.environ.items() if "_MCA_" in name]
    settings = " ".join([*launcher[1:], *variables])
    if re.search(BINDING_PATTERN, settings):
        return launcher
    has_mapping = re.search(MAPPING_PATTERN, settings)
    return [*launcher, "--bind-to", "none", *([] if has_mapping else ["--map-by", "node"])]


def _query_srun_plugins() -> list[str]:
    """Return the words that `srun --mpi=list` prints. The stream and layout depend on the Slurm version."""
    with suppress(OSError, subprocess.TimeoutExpired):
        process = run_in_clean_environment("srun", "--mpi=list")
        return re.findall(r"\w+", f"{process.stdout} {process.stderr}")
    return []
