"""The cluster's partitions and their limits."""

import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from hpcval.batch.config.slurm_units import parse_time_limit
from hpcval.batch.jobs.slurm.accounting import AccountingLimits, query_accounting_limits
from hpcval.batch.jobs.slurm.client import SlurmError, has_slurm, run_slurm_command
from hpcval.batch.jobs.slurm.nodes import NodeType, parse_features, parse_node_types

SINFO_FORMAT = "%P|%a|%l|%s|%D|%c|%m|%C|%z|%f"
"""The partition name, followed by the fields of _SinfoRow."""


@dataclass(frozen=True)
class Partition:
    name: str
    is_default: bool
    state: str
    """A partition that is "down" queues jobs; one that is "drain" or "inact" rejects them."""
    max_time_seconds: int | None
    """None if the time is unlimited."""
    min_node_count: int
    max_node_count: int
    """Per job, as is `min_node_count`."""
    node_types: tuple[NodeType, ...]
    idle_cpu_count: int
    qos: str | None = None
    """The partition QOS, whose limits apply to every job in the partition."""
    accounting: AccountingLimits = field(default_factory=AccountingLimits)

    @property
    def max_cpus_per_node(self) -> int:
        return max(node_type.cpu_count for node_type in self.node_types)

    @property
    def max_memory_megabytes(self) -> int:
        return max(node_type.memory_megabytes for node_type in self.node_types)


class _SinfoRow(NamedTuple):
    state: str
    time_limit: str
    job_size: str
    node_count: str
    cpu_count: str
    memory_megabytes: str
    cpu_states: str
    """CPU counts in the form allocated/idle/other/total."""
    topology: str = ""
    """Counts in the form sockets:cores:threads."""
    features: str | None = None


def query_partitions() -> list[Partition]:
    """Return the cluster's partitions, or raise SlurmError."""
    sinfo_output = run_slurm_command("sinfo", "--all", "--noheader", "--exact", f"--format={SINFO_FORMAT}")
    scontrol_output = ""
    for entity in ("partition", "node"):
        with suppress(SlurmError):  # Only scontrol reports per-node limits, and a site may restrict it.
            scontrol_output += run_slurm_command("scontrol", "--all", "--oneliner", "show", entity)
    accounting = query_accounting_limits()
    partitions = parse_partitions(sinfo_output, scontrol_output)
    return [replace(partition, accounting=accounting) for partition in partitions]


def query_partitions_if_available() -> list[Partition]:
    """Return the partitions, or an empty list, which disables limit checks, if Slurm is unavailable."""
    try:
        return query_partitions() if has_slurm() else []
    except SlurmError:
        return []


def parse_partitions(sinfo_output: str, scontrol_output: str = "") -> list[Partition]:
    """`scontrol_output` has one line per partition and per node, or is empty."""
    rows_by_label: dict[str, list[_SinfoRow]] = defaultdict(list)
    for label, *fields in (line.split("|") for line in sinfo_output.splitlines() if "|" in line):
        rows_by_label[label].append(_SinfoRow(*fields))
    settings_by_name = {
        name: dict(re.findall(r" (\w+)=(\S+)", settings))
        for name, settings in re.findall(r"^PartitionName=(\S+)(.*)", scontrol_output, re.MULTILINE)
    }
    node_types_by_name = parse_node_types(scontrol_output)
    partitions = []
    for label, rows in rows_by_label.items():
        name = label.removesuffix("*")
        node_types = node_types_by_name.get(name) or [_build_node_type(row) for row in rows]
        partitions.append(_build_partition(label, rows, node_types, settings_by_name.get(name, {})))
    return partitions


def _build_partition(
    label: str, rows: list[_SinfoRow], node_types: list[NodeType], settings: dict[str, str]
) -> Partition:
    """`label` is the partition name, followed by "*" for the default partition."""
    total_node_count = sum(node_type.node_count for node_type in node_types)
    time_limit, job_size_range = rows[0].time_limit, rows[0].job_size.split("-")
    return Partition(
        name=label.removesuffix("*"),
        is_default=label.endswith("*"),
        state=rows[0].state,
        max_time_seconds=parse_time_limit(time_limit) if time_limit[:1].isdigit() else None,
        min_node_count=max(1, _parse_count(job_size_range[0])),
        max_node_count=min(total_node_count, _parse_count(job_size_range[-1]) or total_node_count),
        node_types=tuple(_apply_node_limits(node_type, settings) for node_type in node_types),
        idle_cpu_count=sum(_parse_count(row.cpu_states.split("/")[1]) for row in rows),
        qos=settings.get("QoS"),
    )


def _build_node_type(row: _SinfoRow) -> NodeType:
    cpu_count = _parse_count(row.cpu_count)
    socket_count, _, cores_per_socket = row.topology.partition(":")
    core_count = _parse_count(socket_count) * _parse_count(cores_per_socket)
    return NodeType(
        node_count=_parse_count(row.node_count),
        cpu_count=cpu_count,
        memory_megabytes=_parse_count(row.memory_megabytes),
        core_count=min(cpu_count, core_count or cpu_count),
        features=parse_features(row.features),
    )


def _apply_node_limits(node_type: NodeType, settings: dict[str, str]) -> NodeType:
    max_cpu_count = _parse_count(settings.get("MaxCPUsPerNode", "")) or node_type.cpu_count
    max_megabytes = _parse_count(settings.get("MaxMemPerNode", "")) or node_type.memory_megabytes
    return node_type._replace(
        cpu_count=min(node_type.cpu_count, max_cpu_count),
        core_count=min(node_type.core_count, max_cpu_count),
        memory_megabytes=min(node_type.memory_megabytes, max_megabytes),
    )


def _parse_count(text: str) -> int:
    """Parse an sinfo number such as "64+" or "2K". Return 0 for "infinite" or "UNLIMITED"."""
    match = re.match(r"([\d.]+)(K?)", text)
    return int(float(match[1]) * (1024 if match[2] else 1)) if match else 0
