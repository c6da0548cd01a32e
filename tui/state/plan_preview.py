"""The plan of a run file that is being edited, with its warnings and resource estimate."""

from dataclasses import dataclass, replace
from typing import Self

from hpcval.batch.analysis.plan_warnings import collect_plan_warnings
from hpcval.batch.benchmark.definition import Benchmark
from hpcval.batch.benchmark.estimates import estimate_in_subprocess, estimate_workload
from hpcval.batch.benchmark.workload import Workload, build_workload, get_plans
from hpcval.batch.config.benchmark_file import BenchmarkFile
from hpcval.batch.config.editor import RunFileEditor, get_draft_path
from hpcval.batch.config.run_file import Run
from hpcval.batch.experiment.plan import Plan
from hpcval.batch.output.benchmark.sentences import collect_benchmark_warnings, describe_size
from hpcval.batch.output.plan_summary import describe_validation_scheme
from hpcval.batch.runner.resource_estimate import (
    ResourceEstimate,
)

_measured_estimates: dict[int, ResourceEstimate] = {}
"""Keyed by `PlanPreview.workload_hash`."""


@dataclass(frozen=True)
class PlanPreview:
    workload: Workload
    scheme_description: str
    warnings: list[str]
    estimate: ResourceEstimate
    workload_hash: int
    """Identifies the remaining fits. Editing a comment, the rule or the partition does not change it."""

    @classmethod
    def from_run(cls, run: Run | BenchmarkFile) -> Self:
        workload = build_workload(run, save=False)
        plans, rough_estimate = get_plans(workload), estimate_workload(workload, is_timed=False)
        spec_keys = (spec.key for plan in plans for spec in plan.specs)
        candidate_keys = (candidate.key for candidate in workload.candidates)
        workload_hash = hash((*spec_keys, *candidate_keys, rough_estimate))
        estimate = _measured_estimates.get(workload_hash, rough_estimate)
        scheme = describe_validation_scheme(plans[0])
        if isinstance(workload, Benchmark):
            scheme = f"{describe_size(workload)}; the first is tuned by {scheme}"
            return cls(workload, scheme, collect_benchmark_warnings(workload), estimate, workload_hash)
        return cls(workload, scheme, collect_plan_warnings(workload), estimate, workload_hash)

    @property
    def plan(self) -> Plan:
        """For a benchmark, that of its first member."""
        return get_plans(self.workload)[0]

    @property
    def needs_timing(self) -> bool:
        """Whether to time sample fits. Never if that imports code: opening a file must run none."""
        names_code = any(plan.user_scores for plan in get_plans(self.workload)) or any(
            item.family.accepts_extra_params or item.family.list_untrusted_packages(item.params)
            for item in self.workload.candidates
        )
        return bool(self.estimate.fit_count) and not (self.estimate.is_measured or names_code)

    def measure_estimate(self, editor: RunFileEditor) -> Self:
        """Time sample fits of the text in `editor` in a subprocess, and return a copy with that estimate."""
        estimate = estimate_in_subprocess(
            get_draft_path(editor.path) if editor.has_unsaved_changes else editor.path
        )
        if editor.text == self.workload.run.text:
            _measured_estimates[self.workload_hash] = estimate
        return replace(self, estimate=estimate)
