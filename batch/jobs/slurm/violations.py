"""The limits of a partition, a QOS or an account that a resource request exceeds."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from hpcval.batch.config.errors import ConfigIssue
from hpcval.batch.config.slurm_section import SlurmSection
from hpcval.batch.config.slurm_units import format_time_limit, parse_memory, parse_time_limit
from hpcval.batch.jobs.slurm.accounting import Limit
from hpcval.batch.jobs.slurm.nodes import NodeType
from hpcval.batch.jobs.slurm.partitions import Partition
from hpcval.engine.errors import suggest_name
from hpcval.engine.text import format_count

ONE_THREAD_PER_CORE_OPTIONS = frozenset(
    {"--hint=nomultithread", "--hint=compute_bound", "--hint=memory_bound", "--threads-per-core=1"}
)


def build_issue(key: str, message: str) -> ConfigIssue:
    return ConfigIssue(("slurm", key), message)


def get_accounting_limits(request: SlurmSection, partition: Partition) -> dict[str, Limit]:
    return partition.accounting.resolve_limits(request.account, request.qos, partition.name, partition.qos)


def list_usable_node_types(request: SlurmSection, partition: Partition) -> list[NodeType]:
    """Return the node types that have the features and GPUs of `request`, with the CPUs that it can use."""
    node_types = [node for node in partition.node_types if node.satisfies_constraint(request.constraint)]
    if request.gpus and (request.partition or not partition.accounting.has_submit_plugin):  # It may reroute.
        node_types = [node for node in node_types if node.gpu_count is None or node.gpu_count >= request.gpus]
    if ONE_THREAD_PER_CORE_OPTIONS.isdisjoint(request.extra or ()):
        return node_types
    return [node._replace(cpu_count=node.core_count) for node in node_types]


def find_limit_violations(
    request: SlurmSection, partition: Partition, partitions: Sequence[Partition]
) -> Iterator[ConfigIssue]:
    """Yield the reasons why `request` cannot run in `partition`. `partitions` supplies the alternatives."""
    if partition.state in ("drain", "inact"):
        yield build_issue("partition", f"partition {partition.name!r} is not accepting jobs; choose another")
    seconds = parse_time_limit(request.time) if request.time else 0
    max_seconds = partition.max_time_seconds
    if (
        max_seconds
        and seconds > max_seconds
        and not _can_override_limit("PartitionTimeLimit", request, partition)
    ):
        limit = f"the limit of {format_time_limit(max_seconds)} in partition {partition.name!r}"
        hint = "lower it, since the job requeues itself"
        alternatives = [other.name for other in partitions if (other.max_time_seconds or seconds) >= seconds]
        if alternatives:
            hint += f", or use {' or '.join(map(repr, alternatives))}"
        yield build_issue("time", f"{request.time!r} exceeds {limit}; {hint}")

    node_types = list_usable_node_types(request, partition)
    if not node_types:
        yield _describe_unsatisfied_constraint(request, partition, partitions)
        return
    partition = replace(partition, node_types=tuple(node_types))
    if issue := _find_size_violation(request, partition) or _find_accounting_violation(request, partition):
        yield issue


def _can_override_limit(flag: str, request: SlurmSection, partition: Partition) -> bool:
    """Return whether the partition's limit that the QOS flag `flag` lifts may not apply to `request`."""
    accounting = partition.accounting
    has_flag = accounting.has_qos_flag(flag, request.account, request.qos, partition.name)
    may_change_partition = accounting.has_submit_plugin and not request.partition
    return bool(
        request.reservation or has_flag or (request.qos and (has_flag is None or may_change_partition))
    )


def _describe_unsatisfied_constraint(
    request: SlurmSection, partition: Partition, partitions: Sequence[Partition]
) -> ConfigIssue:
    alternatives = [other.name for other in partitions if list_usable_node_types(request, other)]
    hint = f"set partition = {' or '.join(map(repr, alternatives))}" if alternatives else ""
    if node_types := [node for node in partition.node_types if node.satisfies_constraint(request.constraint)]:
        max_count = max(node.gpu_count or 0 for node in node_types)
        fallback_hint = "lower it" if max_count else "set gpus = 0 to run on the CPU"
        return build_issue(
            "gpus",
            f"the job needs {format_count(request.gpus or 0, 'GPU')} per node, but the nodes of "
            f"{_describe_nodes(request, partition)} have {max_count or 'none'}; {hint or fallback_hint}",
        )
    if not hint:
        features = sorted({name for node in partition.node_types for name in node.features or ()})
        hint = (
            suggest_name(request.constraint or "", features)
            if features
            else "its nodes have no features, so remove the key"
        )
    return build_issue(
        "constraint", f"no node of partition {partition.name!r} satisfies {request.constraint!r}; {hint}"
    )


def _describe_nodes(request: SlurmSection, partition: Partition) -> str:
    constraint = f" with constraint {request.constraint!r}" if request.constraint else ""
    return f"partition {partition.name!r}{constraint}"


def _get_node_count_range(request: SlurmSection, partition: Partition) -> tuple[int, int]:
    min_count, max_count = partition.min_node_count, partition.max_node_count
    if not (request.nodes or request.tasks) or _can_override_limit("PartitionMinNodes", request, partition):
        min_count = 1
    if _can_override_limit("PartitionMaxNodes", request, partition):
        max_count = sum(node_type.node_count for node_type in partition.node_types)
    return min_count, max_count


def _compute_job_shape(request: SlurmSection, partition: Partition) -> tuple[int, int]:
    """Return `(node_count, cpus_per_node)` for the fewest nodes that can hold `request`."""
    cpus_per_task, task_count = request.cpus or 1, request.tasks or 1
    max_tasks_per_node = max(1, partition.max_cpus_per_node // cpus_per_task)
    min_node_count, _ = _get_node_count_range(request, partition)
    node_count = request.nodes or max(
        math.ceil(task_count / max_tasks_per_node), min(min_node_count, task_count)
    )
    return node_count, cpus_per_task * math.ceil((request.tasks or node_count) / node_count)


def _find_size_violation(request: SlurmSection, partition: Partition) -> ConfigIssue | None:
    """Return the first violated limit of `partition` on nodes, CPUs or memory."""
    label = _describe_nodes(request, partition)
    min_node_count, max_node_count = _get_node_count_range(request, partition)
    node_count, cpus_per_node = _compute_job_shape(request, partition)
    if not min_node_count <= node_count <= max_node_count:
        return build_issue(
            "nodes" if request.nodes else "tasks",
            f"the job needs {node_count} nodes, but {label} allows {min_node_count} to {max_node_count}; "
            "change it",
        )

    if cpus_per_node > partition.max_cpus_per_node:
        return build_issue(
            "cpus" if request.cpus else "tasks",
            f"the job needs {cpus_per_node} CPUs per node, but the nodes of {label} have "
            f"{partition.max_cpus_per_node}; lower it",
        )

    megabytes = parse_memory(request.memory or "0")
    if megabytes > partition.max_memory_megabytes:
        limit = f"{partition.max_memory_megabytes}M"
        return build_issue("memory", f"{request.memory!r} exceeds the {limit} per node of {label}; lower it")

    suitable_node_count = sum(
        node_type.node_count
        for node_type in partition.node_types
        if node_type.cpu_count >= cpus_per_node and node_type.memory_megabytes >= megabytes
    )
    if suitable_node_count < node_count:
        return build_issue(
            "nodes",
            f"{label} has fewer than {node_count} nodes with {cpus_per_node} CPUs and {megabytes}M; "
            "request less",
        )
    return None


def _find_accounting_violation(request: SlurmSection, partition: Partition) -> ConfigIssue | None:
    """Return the first violated limit of the job's QOS or account."""
    limits = get_accounting_limits(request, partition)
    node_count, cpus_per_node = _compute_job_shape(request, partition)
    cpu_count = (request.cpus or 1) * (request.tasks or node_count)
    megabytes = parse_memory(request.memory or "0")
    minutes = math.ceil(parse_time_limit(request.time or "0") / 60)
    if "seconds" in limits and 60 * minutes > limits["seconds"].value:
        limit = f"{format_time_limit(limits['seconds'].value)}, the {limits['seconds'].source}"
        return build_issue(
            "time", f"{request.time!r} exceeds {limit}; lower it, since the job requeues itself"
        )
    cpu_key = "cpus" if request.cpus else "tasks"
    for quantity, amount, unit, key in (
        ("node", node_count, " nodes", "nodes" if request.nodes else "tasks"),
        ("cpu", cpu_count, " CPUs", cpu_key),
        ("cpu_per_node", cpus_per_node if request.nodes else request.cpus or 1, " CPUs per node", cpu_key),
        ("mem", megabytes * node_count, "M", "memory"),
        ("mem_per_node", megabytes, "M per node", "memory"),
        ("cpu_minutes", cpu_count * minutes, " CPU minutes", "time"),
    ):
        if quantity in limits and amount > limits[quantity].value:
            value, source = limits[quantity]
            return build_issue(
                key, f"the job needs {amount}{unit}, but the {source} allows {value}{unit}; lower it"
            )
    return None
