"""Detection of the CPUs and memory available to this process, and their division within a node."""

import os
import shutil
import socket
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from hpcval.batch.parallel.pmi import is_interactive_step

LOGIN_NODE_THREAD_COUNT = 2
LOGIN_NODE_MEMORY_DIVISOR = 8
INTERPRETER_BYTES = 150 * 2**20
USABLE_MEMORY_FRACTION = 0.85
CGROUP_MEMBERSHIP_PATH = Path("/proc/self/cgroup")
CGROUP_ROOT = Path("/sys/fs/cgroup")


class NodeResources(NamedTuple):
    """The resources of a node, as one process detects them."""

    node_name: str
    cpu_ids: frozenset[int]
    """The process's CPU affinity."""
    cpu_limit: int
    memory_bytes: int


class Allocation(NamedTuple):
    """The resources that one process may use, after division among the processes on its node."""

    thread_count: int
    memory_bytes: int


def is_login_node() -> bool:
    """Return whether Slurm is installed and this process runs outside a job."""
    return "SLURM_JOB_ID" not in os.environ and shutil.which("sbatch") is not None


def detect_resources() -> NodeResources:
    """Return the tightest limits set by the hardware, CPU affinity, Slurm and cgroups."""
    cpu_ids = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1)
    node_name = os.environ.get("SLURMD_NODENAME") or socket.gethostname()
    cpu_limit = min([len(cpu_ids), *_iter_cpu_limits()])
    return NodeResources(node_name, frozenset(cpu_ids), cpu_limit, min(_iter_memory_limits()))


def compute_allocation(
    resources: NodeResources,
    resources_by_rank: Sequence[NodeResources],
    thread_count: int | None,
    node_memory_bytes: int | None,
) -> Allocation:
    """Return the allocation of the process that detected `resources`.

    A node's memory is divided among its processes, and CPUs among the processes whose affinities overlap.
    `thread_count` overrides the detected count; `node_memory_bytes` can only lower the detected limit.
    """
    same_node = [other for other in resources_by_rank if other.node_name == resources.node_name]
    overlap_count = sum(not resources.cpu_ids.isdisjoint(other.cpu_ids) for other in same_node)
    available_threads = max(1, min(resources.cpu_limit, len(resources.cpu_ids) // overlap_count))
    process_bytes = min(node_memory_bytes or resources.memory_bytes, resources.memory_bytes) // len(same_node)
    usable_bytes = max(0, int(USABLE_MEMORY_FRACTION * process_bytes) - INTERPRETER_BYTES)
    return Allocation(thread_count or available_threads, usable_bytes)


def _iter_cpu_limits() -> Iterator[int]:
    if is_login_node():
        yield LOGIN_NODE_THREAD_COUNT
    # Without Slurm's CPU binding, the affinity mask includes CPUs that belong to other jobs.
    if cpus_per_task := _read_integer_variable("SLURM_CPUS_PER_TASK"):
        yield cpus_per_task
    elif cpus_on_node := _read_integer_variable("SLURM_CPUS_ON_NODE"):
        has_sibling_tasks = _read_integer_variable("SLURM_STEP_NUM_TASKS") > 1 and not is_interactive_step()
        yield 1 if has_sibling_tasks else cpus_on_node
    for controller, *file_names in (("", "cpu.max"), ("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")):
        for text in _read_cgroup_files(controller, *file_names):
            quota, period = text.split()
            if quota.isdigit():  # No quota is "max" in v2 and -1 in v1.
                yield -(-int(quota) // int(period))


def _iter_memory_limits() -> Iterator[int]:
    physical_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    yield physical_bytes // LOGIN_NODE_MEMORY_DIVISOR if is_login_node() else physical_bytes
    megabytes = _read_integer_variable("SLURM_MEM_PER_NODE") or (
        _read_integer_variable("SLURM_MEM_PER_CPU") * _read_integer_variable("SLURM_CPUS_ON_NODE")
    )
    if megabytes:
        yield megabytes * 2**20
    for controller, file_name in (("", "memory.max"), ("memory", "memory.limit_in_bytes")):
        for text in _read_cgroup_files(controller, file_name):
            if text.strip().isdigit():
                yield int(text)


def _read_cgroup_files(controller: str, *file_names: str) -> Iterator[str]:
    """Yield the joined text of `file_names` for this process's cgroup and for each of its ancestors.

    `controller` is "" for cgroup v2.
    """
    if not CGROUP_MEMBERSHIP_PATH.exists():
        return
    for line in CGROUP_MEMBERSHIP_PATH.read_text().splitlines():
        _, controllers, cgroup = line.split(":", 2)
        if controller in controllers.split(","):
            for directory in (Path(cgroup), *Path(cgroup).parents):
                paths = [Path(CGROUP_ROOT, controller, *directory.parts[1:], name) for name in file_names]
                if all(os.access(path, os.R_OK) for path in paths):
                    yield " ".join(path.read_text() for path in paths)


def _read_integer_variable(name: str) -> int:
    """Return the environment variable `name`, or 0 if it is unset or not an integer."""
    text = os.environ.get(name, "")
    return int(text) if text.isdigit() else 0
