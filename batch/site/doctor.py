"""`hpcval doctor`: checks of the CPU, BLAS, GPUs, MPI, Slurm and the store's file system."""

import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from rich.filesize import decimal

from hpcval.batch.common.atomic_write import write_atomically
from hpcval.batch.jobs.slurm.client import SlurmError, has_slurm, run_slurm_command
from hpcval.batch.jobs.slurm.defaults import list_defaults_files, read_defaults
from hpcval.batch.jobs.slurm.environment import SlurmVariable, build_clean_environment
from hpcval.batch.jobs.slurm.mpi import (
    MpiLibrary,
    detect_mpi_library,
    format_module_commands,
    select_launcher,
)
from hpcval.batch.jobs.slurm.partitions import query_partitions
from hpcval.batch.parallel.resources import detect_resources, is_login_node
from hpcval.engine.errors import InputError
from hpcval.engine.families.registry import get_family
from hpcval.engine.text import format_count
from hpcval.python_path import DEMOTION_STATEMENT
from hpcval.version import VERSION

LAUNCH_TIMEOUT_SECONDS = 40
MIN_FREE_BYTES = 2**30
WORLD_SIZE_SCRIPT = f"""{DEMOTION_STATEMENT}
import os
from mpi4py import MPI
os.write(1, b"world of %d\\n" % MPI.COMM_WORLD.size)
if MPI.Query_thread() < MPI.THREAD_MULTIPLE:
    os.write(1, b"no MPI_THREAD_MULTIPLE\\n")
"""
LOCAL_FILE_SYSTEMS = ("tmpfs", "overlay", "ext3", "ext4", "xfs", "btrfs", "zfs")


class CheckResult(NamedTuple):
    topic: str
    message: str
    severity: Literal["ok", "note", "problem"] = "ok"
    hint: str = ""

    def __str__(self) -> str:
        lines = [*self.message.splitlines(), *self.hint.splitlines()]
        return f"{self.severity:8}{self.topic:17}" + f"\n{'':25}".join(lines)


def check_installation(stores: Sequence[Path]) -> Iterator[CheckResult]:
    """Yield the result of each check as soon as it is known."""
    yield CheckResult("hpcval", f"{VERSION} on Python {platform.python_version()}, in {sys.prefix}")
    yield _check_instruction_set()
    yield _check_resources()
    yield _check_blas()
    yield _check_device()
    modules: Sequence[str] = ()
    for path in list_defaults_files():
        try:
            modules = read_defaults(path).slurm.modules or modules
            yield CheckResult("defaults", str(path))
        except InputError as error:
            yield CheckResult("defaults", str(error), "problem", "No job can be submitted until it is fixed.")
    yield from _check_mpi(modules)
    yield from _check_slurm()
    yield from map(_check_file_system, stores)


def _check_instruction_set() -> CheckResult:
    topic = "instruction set"
    try:
        from hpcval.engine.families.svm.bindings import get_instruction_set, list_instruction_sets

        active, fastest = get_instruction_set(), list_instruction_sets()[0]
    except InputError as error:
        return CheckResult(topic, str(error), "problem", "Unset HPCVAL_ISA.")
    except ImportError as error:
        return CheckResult(topic, str(error), "problem", "The C extension failed to load; reinstall hpcval.")
    message = f"{active} on this {platform.machine()} CPU; detected separately on each node"
    if active != fastest:
        return CheckResult(topic, message, "note", f"Unset HPCVAL_ISA to use {fastest}.")
    return CheckResult(topic, message)


def _check_resources() -> CheckResult:
    resources = detect_resources()
    message = f"{format_count(resources.cpu_limit, 'thread')} and {decimal(resources.memory_bytes)}"
    if is_login_node():
        message += " (login-node limits: sbatch is on the PATH and this is not a job)"
    return CheckResult("resources", message)


def _check_blas() -> CheckResult:
    from threadpoolctl import threadpool_info

    for pool in threadpool_info():
        if pool["user_api"] == "blas":
            kernels = f", with {pool['architecture']} kernels" if pool.get("architecture") else ""
            return CheckResult("BLAS", f"{pool['internal_api']} {pool['version']}{kernels}")
    hint = "Matrix products may be slow; install NumPy from its wheel, which bundles OpenBLAS."
    return CheckResult("BLAS", "NumPy uses none of OpenBLAS, MKL, BLIS and FlexiBLAS", "note", hint)


def _check_device() -> CheckResult:
    try:
        return CheckResult("device", f"cnn runs on {get_family('cnn').describe_device()}")
    except InputError as error:
        return CheckResult("device", str(error), "note")


def _check_mpi(modules: Sequence[str]) -> Iterator[CheckResult]:
    topic = "MPI library"
    try:
        library = detect_mpi_library(modules)
    except InputError as error:
        yield CheckResult(topic, str(error), "problem", "Fix `modules` in the defaults file.")
        return
    if library is None:
        hint = "Only runs with several ranks need MPI: load an MPI module or install the `mpich` extra."
        yield CheckResult(topic, "none could be loaded", "note", hint)
        return
    message = f"{library.title}, from {library.path}"
    if has_slurm() and Path(library.path).is_relative_to(Path(sys.prefix).resolve()):
        hint = "This wheel shadows the site's MPI. To use that, uninstall the wheel or set MPI4PY_LIBMPI."
        yield CheckResult(topic, message, "note", hint)
    else:
        yield CheckResult(topic, message)
    yield from _check_launchers(library, modules)


def _check_launchers(library: MpiLibrary, modules: Sequence[str]) -> Iterator[CheckResult]:
    if mpiexec := library.find_mpiexec():
        options = ["--oversubscribe"] if library.is_open_mpi else []
        yield _test_launcher([mpiexec, *options, "-n", "2"], modules, build_clean_environment())
    elif not has_slurm():
        yield CheckResult("launcher", "mpiexec was not found", "problem", "Put the library's on the PATH.")
    if has_slurm() and (launcher := select_launcher(library))[0] == "srun":
        task_count = os.environ.get(SlurmVariable.TASK_COUNT) or os.environ.get(SlurmVariable.NODE_COUNT, "1")
        if task_count != "1":
            yield _test_launcher([*launcher, "--overlap"], modules, dict(os.environ))
        else:
            hint = "To test it, run `salloc --nodes=2 hpcval doctor`."
            yield CheckResult("launcher", f"jobs will use {' '.join(launcher)}", "ok", hint)


def _test_launcher(
    launcher: Sequence[str], modules: Sequence[str], environment: dict[str, str]
) -> CheckResult:
    """Start ranks with `launcher`, and check that they form one MPI world."""
    script = "\n".join([*format_module_commands(modules), f'exec timeout {LAUNCH_TIMEOUT_SECONDS} "$@"'])
    command = ["bash", "-c", script, "bash", *launcher, sys.executable, "-P", "-c", WORLD_SIZE_SCRIPT]
    process = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, env=environment
    )
    rank_reports = [line for line in process.stdout.splitlines() if line.startswith("world of")]
    command_line = " ".join(launcher)
    if "no MPI_THREAD_MULTIPLE" in process.stdout:
        hint = "Load an MPI module that is built with thread support, and unset MPI4PY_RC_THREAD_LEVEL."
        return CheckResult("launcher", f"{command_line} gives no MPI_THREAD_MULTIPLE", "problem", hint)
    if len(rank_reports) > 1 and set(rank_reports) == {f"world of {len(rank_reports)}"}:
        return CheckResult("launcher", f"{command_line} works")
    if rank_reports:
        cause = "its ranks do not form one MPI world"
    else:
        cause = next((line for line in process.stderr.splitlines() if line.strip("- ")), "it timed out")
    hint = "Set `launcher` in [slurm] to the launcher that belongs to this MPI library."
    return CheckResult("launcher", f"{command_line} fails: {cause}", "problem", hint)


def _check_slurm() -> Iterator[CheckResult]:
    if not has_slurm():
        hint = "Load the site's Slurm module; or use `hpcval batch`, or `hpcval submit --here`."
        yield CheckResult("Slurm", "sbatch is not on the PATH", "note", hint)
        return
    try:
        names = [
            f"{partition.name} (default)" if partition.is_default else partition.name
            for partition in query_partitions()
        ]
        version = run_slurm_command("sbatch", "--version").strip()
        yield CheckResult("Slurm", f"{version}; partitions {', '.join(names)}")
    except SlurmError as error:
        yield CheckResult(
            "Slurm", str(error), "problem", "If `sinfo` also fails, contact the site's support."
        )
        return
    try:
        run_slurm_command("sacct", "--noheader", "--allocations", "--starttime=now", "--format=JobID")
        yield CheckResult("accounting", "sacct works")
    except SlurmError as error:
        hint = "Accounting is optional: the cause of a job's exit is then read from its log."
        yield CheckResult("accounting", str(error), "note", hint)


def _check_file_system(store: Path) -> CheckResult:
    directory = next(path for path in (store.resolve(), *store.resolve().parents) if path.is_dir())
    file_system, free_bytes = _get_file_system_type(directory), shutil.disk_usage(directory).free
    message = f"{store} is on {file_system}, with {decimal(free_bytes)} free"
    probe_path = directory / f".doctor-{os.getpid()}.tmp"
    try:
        with write_atomically(probe_path) as temporary_path:
            temporary_path.write_bytes(bytes(4096))
        probe_path.unlink()
    except OSError as error:
        hint = "Results can be browsed. To compute, free some space or quota, or set another `store`."
        return CheckResult("store", f"{message}, but cannot be written: {error.strerror}", "problem", hint)
    if free_bytes < MIN_FREE_BYTES:
        return CheckResult("store", message, "note", "Free space is low; `hpcval runs` shows the disk usage.")
    if has_slurm() and file_system in LOCAL_FILE_SYSTEMS:
        hint = "This is a local file system; make sure that the compute nodes mount it."
        return CheckResult("store", message, "note", hint)
    return CheckResult("store", message)


def _get_file_system_type(directory: Path) -> str:
    mount_table = Path("/proc/mounts")
    lines = mount_table.read_text().splitlines() if mount_table.exists() else []
    type_by_mount_point = {
        Path(mount_point.replace("\\040", " ")): file_system  # The kernel escapes a space as \040.
        for _, mount_point, file_system, *_ in map(str.split, lines)
    }
    for path in (directory, *directory.parents):
        if path in type_by_mount_point:
            return type_by_mount_point[path]
    return "an unknown file system"
