"""Resource requests: filling in the unspecified [slurm] keys, and checking them against the limits."""

import math
from collections.abc import Iterator, Mapping, Sequence

from hpcval.batch.config.errors import ConfigError, ConfigIssue
from hpcval.batch.config.run_file import Run
from hpcval.batch.config.slurm_section import SlurmSection, get_option_name
from hpcval.batch.config.slurm_units import format_memory, format_time_limit
from hpcval.batch.jobs.slurm.defaults import merge_defaults
from hpcval.batch.jobs.slurm.nodes import NodeType
from hpcval.batch.jobs.slurm.partitions import Partition, query_partitions_if_available
from hpcval.batch.jobs.slurm.violations import (
    build_issue,
    find_limit_violations,
    get_accounting_limits,
    list_usable_node_types,
)
from hpcval.batch.runner.resource_estimate import ResourceEstimate
from hpcval.engine.errors import suggest_name

TARGET_WALL_SECONDS = 120
"""CPUs are added until the estimated wall time falls to this value or the node is full."""
UNLIMITED = 2**62
FALLBACK_NODE_TYPE = NodeType(node_count=1, cpu_count=8, memory_megabytes=32 * 1024, core_count=8)
TIME_SAFETY_FACTOR = 3
MEMORY_SAFETY_FACTOR = 1.5
HOST_MEGABYTES_PER_GPU = 2048
"""The allowance for one process's CUDA context and libraries, which a host without a GPU cannot measure."""
OVERHEAD_SECONDS = 300
"""The allowance for start-up on a slow file system and for the warning signal before the time limit."""


def check_request(run: Run) -> None:
    """Raise a configuration error if the run's [slurm] table exceeds the limits of this cluster."""
    request = merge_defaults(run)
    if run.config.slurm.model_fields_set:
        check_partition_limits(run, request, query_partitions_if_available())


def check_partition_limits(run: Run, request: SlurmSection, partitions: Sequence[Partition]) -> None:
    """Raise a configuration error if `request` can run in none of the partitions that it selects.

    sbatch accepts most such requests and leaves the job pending forever.
    """
    issues = list(_find_conflicts(run, request))
    known_names = [partition.name for partition in partitions]
    if request.partition and partitions:
        for name in request.partition.split(","):
            if name not in known_names:
                issues.append(
                    build_issue("partition", f"{name!r} is not known; {suggest_name(name, known_names)}")
                )
    if issues := issues + _list_fewest_violations(request, partitions):
        raise ConfigError(run.path, issues)


def complete_request(
    run: Run, request: SlurmSection, estimate: ResourceEstimate, partitions: Sequence[Partition]
) -> SlurmSection:
    """Return `request` with its defaults, or raise a configuration error if no such job can start."""
    check_partition_limits(run, request, partitions)
    filled_request = fill_request_defaults(request, estimate, partitions)
    issues = _list_fewest_violations(filled_request, partitions)
    if issues and _fits_except_for_memory(filled_request, partitions):
        message = (
            f"the run's estimate does not fit: {issues[0].message.rpartition(';')[0]}. Choose a `partition` "
            "with more memory, lower `cpus` or `tasks` if set, or set `memory` to run with smaller caches"
        )
        raise ConfigError(run.path, [build_issue("memory", message)])
    check_partition_limits(run, filled_request, partitions)
    return filled_request


def fill_request_defaults(
    request: SlurmSection, estimate: ResourceEstimate, partitions: Sequence[Partition]
) -> SlurmSection:
    """Return `request` with nodes, tasks, cpus, memory and time, sized for the commonest suitable node.

    If no node is suitable, the result violates a limit, which `check_partition_limits` then reports.
    """
    rejected_requests = []
    for partition in _select_partitions(request, partitions):
        limits = {name: limit.value for name, limit in get_accounting_limits(request, partition).items()}
        limits["seconds"] = min(limits.get("seconds", UNLIMITED), partition.max_time_seconds or UNLIMITED)
        node_types = sorted(list_usable_node_types(request, partition), key=lambda node: node[:3])[::-1]
        # Hardware threads are the last resort: many sites allocate only one thread per core.
        for node_type in [*(node._replace(cpu_count=node.core_count) for node in node_types), *node_types]:
            sized_request = _fill_request_sizes(
                request, estimate, node_type, partition.min_node_count, limits
            )
            if not any(find_limit_violations(sized_request, partition, partitions)):
                return sized_request
            rejected_requests.append(sized_request)
    for sized_request in rejected_requests:
        if _fits_except_for_memory(sized_request, partitions):
            return sized_request
    return _fill_request_sizes(request, estimate, FALLBACK_NODE_TYPE, min_node_count=1, limits={})


def _fill_request_sizes(
    request: SlurmSection,
    estimate: ResourceEstimate,
    node_type: NodeType,
    min_node_count: int,
    limits: Mapping[str, int],
) -> SlurmSection:
    """`limits` is keyed as the result of `AccountingLimits.resolve_limits`."""
    max_cpus_per_node = min(node_type.cpu_count, limits.get("cpu_per_node", UNLIMITED))
    max_tasks_per_node = max(1, max_cpus_per_node // (request.cpus or 1))
    node_count = request.nodes or max(
        math.ceil((request.tasks or 1) / max_tasks_per_node),
        min(min_node_count, request.tasks or min_node_count),
    )
    task_count = request.tasks or node_count
    job_count = request.array or 1
    tasks_per_node = math.ceil(task_count / node_count)
    target_cpus_per_task = math.ceil(estimate.core_seconds / TARGET_WALL_SECONDS / task_count / job_count)
    target_cpus_per_task = max(target_cpus_per_task, math.ceil((request.gpus or 0) / tasks_per_node))
    max_cpus_per_task = min(max_cpus_per_node // tasks_per_node, limits.get("cpu", UNLIMITED) // task_count)
    cpus_per_task = request.cpus or max(1, min(target_cpus_per_task, max_cpus_per_task))

    memory = request.memory
    if not memory and _accepts_memory_option(request):
        max_megabytes = min(
            node_type.memory_megabytes,
            limits.get("mem_per_node", UNLIMITED),
            limits.get("mem", UNLIMITED) // node_count,
        )
        while (
            (megabytes := _predict_megabytes(estimate, tasks_per_node, cpus_per_task, request.gpus or 0))
            > max_megabytes
            and not request.cpus
            and cpus_per_task > 1
        ):
            cpus_per_task -= 1
        megabytes_with_margin = 1024 * math.ceil(MEMORY_SAFETY_FACTOR * megabytes / 1024)
        memory = format_memory(max(math.ceil(megabytes), min(megabytes_with_margin, max_megabytes)))

    cpu_count = task_count * cpus_per_task
    seconds = min(
        TIME_SAFETY_FACTOR * estimate.predict_seconds(cpu_count, job_count) + OVERHEAD_SECONDS,
        limits.get("seconds", UNLIMITED),
        60 * max(1, limits.get("cpu_minutes", UNLIMITED) // cpu_count),
    )
    sizes = {"nodes": node_count, "tasks": task_count, "cpus": cpus_per_task, "memory": memory}
    return request.model_copy(update=sizes | {"time": request.time or format_time_limit(seconds)})


def _predict_megabytes(estimate: ResourceEstimate, task_count: int, cpu_count: int, gpu_count: int) -> float:
    """Return the memory of a node with `gpu_count` GPUs and `task_count` tasks of `cpu_count` CPUs."""
    context_count = task_count * min(cpu_count, gpu_count)
    host_megabytes = estimate.predict_memory_bytes(task_count, cpu_count) / 2**20
    return host_megabytes + context_count * HOST_MEGABYTES_PER_GPU


def _accepts_memory_option(request: SlurmSection) -> bool:
    """Return whether the script may have --mem, which sbatch rejects beside --mem-per-cpu or -gpu."""
    has_alternative = any(get_option_name(option).startswith("mem-per-") for option in request.extra or ())
    return not has_alternative and "mem" not in map(get_option_name, request.omit or ())


def _select_partitions(request: SlurmSection, partitions: Sequence[Partition]) -> list[Partition]:
    if request.partition:
        return [partition for partition in partitions if partition.name in request.partition.split(",")]
    defaults = [partition for partition in partitions if partition.is_default]
    if request.qos and request.constraint and not any(list_usable_node_types(request, p) for p in defaults):
        # Some sites route a job to a partition by its QOS and constraint.
        return [
            partition for partition in partitions if list_usable_node_types(request, partition)
        ] or defaults
    return defaults


def _list_fewest_violations(request: SlurmSection, partitions: Sequence[Partition]) -> list[ConfigIssue]:
    violations_by_partition = [
        list(find_limit_violations(request, partition, partitions))
        for partition in _select_partitions(request, partitions)
    ]
    return min(violations_by_partition, key=len, default=[])


def _fits_except_for_memory(request: SlurmSection, partitions: Sequence[Partition]) -> bool:
    return not _list_fewest_violations(request.model_copy(update={"memory": None}), partitions)


def _find_conflicts(run: Run, request: SlurmSection) -> Iterator[ConfigIssue]:
    if request.tasks and request.nodes and request.tasks < request.nodes:
        yield build_issue(
            "tasks",
            f"{request.tasks} is less than nodes = {request.nodes}, which leaves nodes idle; raise it",
        )
    if request.array and run.search_strategy.is_adaptive:
        yield build_issue(
            "array",
            'cannot be combined with search.race = true or method = "tpe"; remove it',
        )
