"""`Benchmark`: one plan for each dataset, draw and method."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from hpcval.batch.config.run_file import Run
from hpcval.batch.experiment.candidate import Candidate
from hpcval.batch.experiment.plan import Plan
from hpcval.batch.experiment.test_split import TestSplit
from hpcval.engine.errors import InputError, suggest_name
from hpcval.engine.scoring.metric import Metric


class Member(NamedTuple):
    """One method on one draw of one dataset."""

    dataset_label: str
    draw: int
    method_label: str
    plan: Plan

    @property
    def test_split(self) -> TestSplit:
        assert self.plan.test_split is not None
        return self.plan.test_split

    def __str__(self) -> str:
        return f"{self.method_label} on {self.dataset_label}, draw {self.draw}"


@dataclass(frozen=True, eq=False)
class Benchmark:
    run: Run
    """The benchmark's file, with its shared tables. Its data is that of the first dataset."""
    key: str
    """Names the pinned benchmark. It is the same in all rounds of a search."""
    members: Sequence[Member]
    """Ordered by dataset, then draw, then method."""

    @property
    def plans(self) -> list[Plan]:
        return [member.plan for member in self.members]

    @property
    def dataset_labels(self) -> list[str]:
        return list(dict.fromkeys(member.dataset_label for member in self.members))

    @property
    def method_labels(self) -> list[str]:
        return list(dict.fromkeys(member.method_label for member in self.members))

    @property
    def candidates(self) -> list[Candidate]:
        return [candidate for plan in self.plans for candidate in plan.candidates]

    @property
    def metric(self) -> Metric:
        """The selection metric of the first dataset."""
        return self.members[0].plan.metric

    @property
    def evaluation_count(self) -> int:
        return sum(plan.evaluation_count for plan in self.plans)

    def group_indices(self) -> dict[str, list[range]]:
        """Return, by dataset label, the indices in `members` of each draw's methods."""
        method_count, groups = len(self.method_labels), dict[str, list[range]]()
        for start in range(0, len(self.members), method_count):
            groups.setdefault(self.members[start].dataset_label, []).append(
                range(start, start + method_count)
            )
        return groups

    def replace_plans(self, plans: Iterable[Plan]) -> Benchmark:
        members = [member._replace(plan=plan) for member, plan in zip(self.members, plans, strict=True)]
        return replace(self, members=members)

    def find_member(self, dataset_label: str | None, method_label: str | None, draw: int | None) -> Member:
        """A label may be None if there is only one. `draw` defaults to the first."""
        dataset_label = _match_label("dataset", dataset_label, self.dataset_labels)
        method_label = _match_label("method", method_label, self.method_labels)
        members_by_draw = {
            member.draw: member
            for member in self.members
            if (member.dataset_label, member.method_label) == (dataset_label, method_label)
        }
        first_draw, last_draw = min(members_by_draw), max(members_by_draw)
        if draw is not None and draw not in members_by_draw:
            raise InputError(f"{dataset_label!r} has no draw {draw}; choose from {first_draw} to {last_draw}")
        return members_by_draw[draw or first_draw]


def _match_label(noun: str, label: str | None, labels: Sequence[str]) -> str:
    if label is None and len(labels) > 1:
        raise InputError(f"the benchmark has several {noun}s; name one of {', '.join(map(repr, labels))}")
    if label is not None and label not in labels:
        raise InputError(f"the benchmark has no {noun} {label!r}; {suggest_name(label, labels)}")
    return label or labels[0]
