"""One row of the table that the benchmarks print."""

from dataclasses import dataclass
from typing import Any

TABLE_HEADER = "| Workload | hpcval | Peer | Ratio | Target | Agreement |\n" + "| --- " * 6 + "|"


@dataclass(frozen=True)
class Measurement:
    """hpcval's `value` on a workload and, optionally, a peer's `peer_value`, both in `unit`."""

    workload: str
    value: float
    peer_name: str = ""
    peer_value: float | None = None
    target: str = ""
    agreement: str = ""
    unit: str = "s"

    @property
    def ratio(self) -> float:
        return (self.peer_value or 0) / self.value

    def __str__(self) -> str:
        peer = f"{self.peer_name}: {self.peer_value:.4g} {self.unit}" if self.peer_value else ""
        ratio = f"{self.ratio:.2f}x" if self.peer_value else ""
        columns = (self.workload, f"{self.value:.4g} {self.unit}", peer, ratio, self.target, self.agreement)
        return f"| {' | '.join(columns)} |"


def describe_table_agreement(results: dict[str, Any], expected_results: dict[str, Any]) -> str:
    is_identical = results["candidates"] == expected_results["candidates"]
    return "identical scores" if is_identical else "SCORES DIFFER"
