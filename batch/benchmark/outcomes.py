"""What the store holds for each member of a benchmark."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from hpcval.batch.benchmark.definition import Benchmark, Member
from hpcval.batch.experiment.candidate import Candidate
from hpcval.batch.results.run_results import load_results
from hpcval.batch.results.test_set_log import TestEvaluation, read_test_log
from hpcval.batch.store import hdf5, layout
from hpcval.engine.errors import InputError


class MemberOutcome(NamedTuple):
    progress: tuple[int, int]
    """The numbers of finished and of requested evaluations."""
    candidate: Candidate | None = None
    """The selected one; None if the search is unfinished or has failed."""
    validation_score: float = math.nan
    model_key: str = ""
    """Empty until the final model is stored."""
    fit_seconds: float = math.nan
    is_converged: bool = True
    failure: str = ""
    """Why a finished search has selected no candidate."""
    failed_count: int = 0
    """The number of candidates that raised an exception."""


@dataclass(frozen=True, eq=False)
class BenchmarkResults:
    benchmark: Benchmark
    outcomes: Sequence[MemberOutcome]
    """One for each member."""
    test_log: Sequence[Sequence[TestEvaluation]]
    """Oldest first, the evaluations of each `hpcval test` of any run on any of the datasets."""

    @property
    def progress(self) -> tuple[int, int]:
        done_counts, total_counts = zip(*(outcome.progress for outcome in self.outcomes), strict=True)
        return sum(done_counts), sum(total_counts)

    @property
    def is_complete(self) -> bool:
        return all(outcome.model_key or outcome.failure for outcome in self.outcomes)

    def require_complete(self) -> None:
        if not self.is_complete:
            model_count = sum(bool(outcome.model_key) for outcome in self.outcomes)
            raise InputError(
                f"{self.benchmark.run.path}: only {model_count:,} of {len(self.outcomes):,} models are "
                "fitted; run `hpcval batch` on it"
            )

    def find_test_evaluations(self) -> list[TestEvaluation | None] | None:
        """Return each member's evaluation, from the latest log entry that covers every final model.

        A member that has failed has None. Without such an entry, return None.
        """
        keys = [
            (outcome.model_key, member.test_split.key)
            for member, outcome in zip(self.benchmark.members, self.outcomes, strict=True)
        ]
        required_keys = {key for key in keys if key[0]}
        for entry in reversed(self.test_log) if self.is_complete else ():
            by_key = {(item.model_key, item.test_key): item for item in entry if item.paired}
            if required_keys and required_keys <= by_key.keys():
                return [by_key.get(key) for key in keys]
        return None


def load_benchmark_results(benchmark: Benchmark) -> BenchmarkResults:
    entries = defaultdict(list)
    for evaluation in read_test_log(benchmark.run.store, *(item.test_split for item in benchmark.members)):
        entries[evaluation.log_name].append(evaluation)
    return BenchmarkResults(benchmark, list(map(_load_outcome, benchmark.members)), list(entries.values()))


def _load_outcome(member: Member) -> MemberOutcome:
    results, plan = load_results(member.plan), member.plan
    outcome = MemberOutcome(results.progress, failed_count=len(results.failures))
    if not results.is_complete or (plan.has_open_round and len(results.failures) < len(plan.candidates)):
        return outcome
    try:
        candidate = results.selected_candidate
    except InputError as error:
        is_unscored = plan.user_scores is not None and not results.failures
        return outcome._replace(failure="" if is_unscored else str(error).removeprefix(f"{plan.run.path}: "))
    score = float(results.table.validation[results.selected_index])
    outcome = outcome._replace(candidate=candidate, validation_score=score)
    model_path = layout.get_model_path(plan.run.store, results.final_model_key)
    if (record := hdf5.read_intact_record(model_path, with_arrays=False)) is None:
        return outcome
    return outcome._replace(
        model_key=results.final_model_key,
        fit_seconds=record.metadata["provenance"].get("seconds", math.nan),
        is_converged=record.metadata["converged"],
    )
