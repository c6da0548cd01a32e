"""The resources that Slurm can allocate on a node, and the matching of node features."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple


class NodeType(NamedTuple):
    """A group of identical nodes, with the resources that a job in the partition may use on each."""

    node_count: int
    cpu_count: int
    """Slurm's CPUs, which may be hardware threads, without the specialised ones."""
    memory_megabytes: int
    """Without MemSpecLimit."""
    core_count: int
    """The physical cores among those CPUs."""
    features: tuple[str, ...] | None = None
    """None if Slurm did not report them."""
    gpu_count: int | None = None
    """None if Slurm did not report the node's generic resources."""

    def satisfies_constraint(self, constraint: str | None) -> bool:
        """Return whether a job with sbatch's `--constraint=constraint` may be given such a node."""
        # With a count, as in "gpu*2", the job's other nodes need not have the feature.
        if not constraint or "*" in constraint or self.features is None:
            return True
        tokens = re.findall(r"[][()&|,]|[^][()&|,\s]+", constraint)
        return _evaluate_constraint(iter(tokens), self.features)


def parse_node_types(scontrol_output: str) -> dict[str, list[NodeType]]:
    """Return the node types of each partition, from the output of `scontrol --oneliner show node`."""
    counts_by_partition: dict[str, Counter[NodeType]] = defaultdict(Counter)
    for line in re.findall(r"^NodeName=.*", scontrol_output, re.MULTILINE):
        # The first occurrence of a key counts, because the line ends with free text such as Reason.
        fields = dict(reversed(re.findall(r"(\w+)=(\S*)", line)))
        if not {"CPUTot", "RealMemory", "Partitions"} <= fields.keys():
            continue
        node_type = _build_node_type(fields)
        for partition_name in fields["Partitions"].split(","):
            counts_by_partition[partition_name][node_type] += 1
    return {
        name: [node_type._replace(node_count=count) for node_type, count in counts.items()]
        for name, counts in counts_by_partition.items()
    }


def parse_features(text: str | None) -> tuple[str, ...] | None:
    return None if text is None else tuple(name for name in text.split(",") if name != "(null)")


def _build_node_type(fields: dict[str, str]) -> NodeType:
    total_cpu_count = int(fields["CPUTot"])
    total_core_count = int(fields.get("Sockets", total_cpu_count)) * int(fields.get("CoresPerSocket", 1))
    # A site may configure CPUs as the core count although ThreadsPerCore is 2.
    cpus_per_core = max(1, total_cpu_count // max(1, total_core_count))
    specialised_cpu_count = cpus_per_core * int(fields.get("CoreSpecCount", 0))
    cpu_count = int(fields.get("CPUEfctv", total_cpu_count - specialised_cpu_count))
    return NodeType(
        node_count=1,
        cpu_count=cpu_count,
        memory_megabytes=int(fields["RealMemory"]) - int(fields.get("MemSpecLimit", 0)),
        core_count=max(1, cpu_count // cpus_per_core),
        features=parse_features(fields.get("AvailableFeatures")),
        gpu_count=_count_gpus(fields["Gres"]) if "Gres" in fields else None,
    )


def _count_gpus(gres: str) -> int:
    """Parse generic resources such as "gpu:a100:2(S:0-1),gpu:v100:1,tmp:10G". A missing count is 1."""
    resources = (item.split(":") for item in re.sub(r"\(.*?\)", "", gres).split(","))
    return sum(int(parts[-1]) if parts[-1].isdigit() else 1 for parts in resources if parts[0] == "gpu")


def _evaluate_constraint(tokens: Iterator[str], features: tuple[str, ...]) -> bool:
    """Evaluate `tokens` up to the closing bracket. As in Slurm, & and | apply from left to right."""
    result, operator = True, "&"
    for token in tokens:
        if token in (")", "]"):
            break
        if token in ("&", ",", "|"):
            operator = token
            continue
        operand = _evaluate_constraint(tokens, features) if token in ("(", "[") else token in features
        result = (result or operand) if operator == "|" else (result and operand)
    return result
