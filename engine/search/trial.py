"""A trial: one point that an adaptive search proposed, and the candidates that it became."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from hpcval.engine.search.space import SearchPoint


@dataclass(frozen=True)
class Trial:
    model_index: int
    round_index: int
    point: SearchPoint
    """As proposed, without its paths."""
    candidate_indices: tuple[int, ...]
    dropped_after: tuple[int, ...] | None = None
    """`SearchState.dropped_after` of each candidate; None until the trial's round is finished."""

    def to_record(self) -> dict[str, Any]:
        return {
            "model": self.model_index,
            "round": self.round_index,
            "params": self.point.params,
            "preprocess": self.point.preprocess,
            "candidates": self.candidate_indices,
            "dropped_after": self.dropped_after,
        }

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Trial:
        return cls(
            record["model"],
            record["round"],
            SearchPoint(record["params"], record["preprocess"]),
            tuple(record["candidates"]),
            None if record["dropped_after"] is None else tuple(record["dropped_after"]),
        )
