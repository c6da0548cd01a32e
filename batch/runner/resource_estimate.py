"""Estimate the time, memory and disk space that a run still needs."""

import math
import resource
import sys
from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import cycle, islice

import numpy as np

from hpcval.batch.config.slurm_units import parse_memory
from hpcval.batch.experiment.evaluation_spec import EvaluationBatch, EvaluationSpec
from hpcval.batch.experiment.plan import Plan
from hpcval.batch.parallel.resources import detect_resources
from hpcval.batch.parallel.scheduler import MIN_TASK_MEMORY_BYTES
from hpcval.batch.results.run_results import Results, load_results
from hpcval.batch.runner.memory_budget import STARTUP_BYTES, check_memory_budget, estimate_resident_bytes
from hpcval.batch.runner.tasks import RESULT_COPY_COUNT, estimate_fold_bytes
from hpcval.batch.runner.timing_model import TimingModel, fit_timing_model
from hpcval.batch.store import layout
from hpcval.engine.families.registry import get_family
from hpcval.engine.text import format_count

TRIAL_SECONDS = 5.0
STARTUP_SECONDS = 1.0
SECONDS_PER_PREDICTION_BYTE = 1e-8
"""The time in which one core saves, reloads and scores the predictions."""

type TimingGroup = tuple[EvaluationSpec, str]
"""A spec and a family name. The cost estimates of their batches are assumed to be off by the same factor."""


@dataclass(frozen=True)
class ResourceEstimate:
    fit_count: int
    """The evaluations that the store lacks; an upper bound for an adaptive search."""
    task_count: int
    validation_seconds: float
    """On one core."""
    refit_seconds: float
    process_bytes: int
    """The memory of each process, without its tasks."""
    task_bytes: int
    """The memory of each running task. With less, tasks are slower or fewer, with the same results."""
    disk_bytes: int
    is_measured: bool = False
    serial_seconds: float = STARTUP_SECONDS
    """The time that more cores do not shorten."""

    @property
    def core_seconds(self) -> float:
        return self.validation_seconds + self.refit_seconds

    def predict_seconds(self, core_count: int, job_count: int = 1) -> float:
        """Return the wall time. n cores that share one task are assumed to give a speed-up of sqrt(n)."""
        total_cores = core_count * job_count
        speedup = math.sqrt(total_cores * max(1, min(total_cores, self.task_count)))
        return (
            self.serial_seconds
            + self.validation_seconds / speedup
            + self.refit_seconds / math.sqrt(core_count)
        )

    def predict_memory_bytes(self, process_count: int, thread_count: int) -> int:
        return process_count * (
            self.process_bytes + max(1, min(thread_count, self.task_count)) * self.task_bytes
        )

    def __str__(self) -> str:
        from rich.filesize import decimal

        if not self.core_seconds:
            return "Nothing is left to compute."
        core_counts = [count for count in (1, 8, 64) if count == 1 or self.core_seconds > 5 * count]
        times = ", ".join(
            f"{format_duration(self.predict_seconds(count))} on {format_count(count, 'core')}"
            for count in core_counts
        )
        workload = f"{format_count(self.fit_count, 'fit')} and the refit" if self.fit_count else "the refit"
        hours = _format_two_digits(self.core_seconds / 3600) if self.core_seconds >= 36 else "under 0.01"
        accuracy = "Expected" if self.is_measured else "Rough"
        return (
            f"{accuracy} time for {workload}: {times} ({hours} core-hours)\n"
            f"Memory: {decimal(self.predict_memory_bytes(1, 1))}, and up to {decimal(self.task_bytes)} "
            f"for each further thread. Disk: {decimal(self.disk_bytes)}"
        )


def estimate_from_trial(plan: Plan, trial_seconds: float = TRIAL_SECONDS) -> ResourceEstimate:
    """Extrapolate from fits on samples of the rows, which take about `trial_seconds`. Nothing is written."""
    budget_bytes = plan.run.config.resources.memory or sys.maxsize
    job_bytes = 2**20 * parse_memory(plan.run.config.slurm.memory or "0") or sys.maxsize
    check_memory_budget(plan.specs, min(budget_bytes, job_bytes))
    results = load_results(plan, allow_damage=True)
    groups = _group_missing_batches(results)
    memory_bytes = min(budget_bytes, detect_resources().memory_bytes) // 2
    timings = {
        group: fit_timing_model(group[0], batches, trial_seconds / len(groups), memory_bytes)
        for group, batches in groups.items()
    }
    estimate = _sum_estimates(results, groups, timings)
    # A family declares the most memory that it could use. On the full data it is assumed to use the same
    # fraction of that as on the sample.
    used_bytes = max(
        2**20, 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - estimate.process_bytes
    )
    row_fraction = min((timing.row_fraction for timing in timings.values()), default=0)
    declared_bytes = _estimate_task_bytes(plan.spec, row_fraction)
    extra_bytes = (_estimate_task_bytes(plan.spec) - declared_bytes) * min(
        1, used_bytes / max(1, declared_bytes)
    )
    task_bytes = max(int(used_bytes + extra_bytes), _estimate_worker_process_bytes(plan.spec))
    task_bytes += _estimate_result_bytes(plan.spec)
    return replace(estimate, task_bytes=task_bytes, is_measured=True)


def estimate_from_cost_model(plan: Plan) -> ResourceEstimate:
    """Sum the families' cost formulas. This fits nothing, and may be wrong by a factor of ten."""
    results = load_results(plan, allow_damage=True)
    groups = _group_missing_batches(results)
    return _sum_estimates(results, groups, dict.fromkeys(groups, TimingModel(1.0, 1.0)))


def _group_missing_batches(results: Results) -> dict[TimingGroup, list[EvaluationBatch]]:
    """Return the batches that the store lacks. If only the refit is missing, one fold stands in for it."""
    masks = [~predictions.done_mask for predictions in results.all_predictions if not results.is_complete]
    if results.has_final_selection and not results.has_final_model:
        masks = [np.zeros_like(results.predictions.done_mask)]
        masks[0][results.selected_index, 0] = True
    plan, groups = results.plan, defaultdict(list)
    if masks:
        masks[0][results.search_state.dropped_after > 0] = False
    for index, inner_results in enumerate(() if results.is_complete else results.inner_results):
        for mask in masks[2 * index + 1 : 2 * index + 3]:
            mask[inner_results.search_state.dropped_after > 0] = False
    batches = [
        (spec, batch) for spec, mask in zip(plan.specs, masks, strict=False) for batch in spec.partition(mask)
    ]
    for search_plan in (plan, *plan.inner_plans):
        batches += [(search_plan.spec, batch) for batch in _list_future_batches(search_plan)]
    for spec, batch in batches:
        groups[spec, spec.candidates[batch.candidate_indices[0]].family_name].append(batch)
    return groups


def _list_future_batches(plan: Plan) -> list[EvaluationBatch]:
    """Return stand-ins for the points that the search has yet to propose: earlier ones, on all folds."""
    batches: list[EvaluationBatch] = []
    for space in plan.run.search_spaces if plan.has_open_round else ():
        trials = [trial for trial in plan.trials if trial.model_index == space.model_index]
        if future_count := plan.run.search_strategy.count_future_points(trials):
            mask = np.zeros((len(plan.candidates), len(plan.splits)), bool)
            mask[plan.candidate_indices_by_model[space.model_index]] = True
            model_batches = plan.spec.partition(mask)
            batches += islice(cycle(model_batches), len(model_batches) * future_count // len(trials))
    return batches


def _sum_estimates(
    results: Results,
    groups: dict[TimingGroup, list[EvaluationBatch]],
    timings: dict[TimingGroup, TimingModel],
) -> ResourceEstimate:
    plan = results.plan
    timed_batches = [
        (batch, batch.cost * timings[group].seconds_per_cost, timings[group])
        for group, batches in groups.items()
        for batch in batches
    ]
    missing_groups = {} if results.is_complete else groups
    missing_batches = [batch for batches in missing_groups.values() for batch in batches]
    prediction_bytes = sum(
        spec.prediction_bytes * sum(batch.evaluation_count for batch in batches) // spec.evaluation_count
        for (spec, _), batches in missing_groups.items()
    )
    # Any candidate may be selected. Alone, it takes over 1/n of the time of a group of n, but not all.
    row_ratio = plan.splits.row_count / len(plan.splits.get_training_indices(0))
    refit_seconds = [
        seconds
        / len(batch.fold_indices)
        / math.sqrt(len(batch.candidate_indices))
        * row_ratio**timing.exponent
        for batch, seconds, timing in timed_batches
    ]
    data_bytes = 8 * plan.dataset.rows.x.size
    return ResourceEstimate(
        fit_count=sum(batch.evaluation_count for batch in missing_batches),
        task_count=sum(len(batch.part_weights) or 1 for batch in missing_batches),
        validation_seconds=sum(seconds for _, seconds, _ in timed_batches) if missing_batches else 0.0,
        refit_seconds=sum(refit_seconds) / max(1, len(refit_seconds)),
        process_bytes=STARTUP_BYTES + 2 * data_bytes + estimate_resident_bytes(plan.specs),
        task_bytes=_estimate_task_bytes(plan.spec)
        + _estimate_worker_process_bytes(plan.spec)
        + _estimate_result_bytes(plan.spec),
        # The final model is assumed to be half the size of its training rows.
        disk_bytes=prediction_bytes + data_bytes // 2 + _measure_unstored_bytes(plan) if timed_batches else 0,
        serial_seconds=STARTUP_SECONDS + SECONDS_PER_PREDICTION_BYTE * prediction_bytes,
    )


def _estimate_task_bytes(spec: EvaluationSpec, row_fraction: float = 1.0) -> int:
    """Return the most memory that any task declares, on `row_fraction` of the rows."""

    def estimate_batch_bytes(batch: EvaluationBatch) -> int:
        candidates, full_size = (
            [spec.candidates[index] for index in batch.candidate_indices],
            batch.problem_size,
        )
        counts = (full_size.row_count, full_size.stored_value_count, *full_size.class_sizes)
        row_count, value_count, *class_sizes = (math.ceil(row_fraction * count) for count in counts)
        problem_size = replace(
            full_size, row_count=row_count, stored_value_count=value_count, class_sizes=tuple(class_sizes)
        )
        params = [candidate.params for candidate in candidates]
        return estimate_fold_bytes(value_count) + candidates[0].family.estimate_memory_bytes(
            params, problem_size
        )

    return int(max(estimate_batch_bytes(batch) for batch in spec.partition() if batch.fold_indices[0] == 0))


def _estimate_worker_process_bytes(spec: EvaluationSpec) -> int:
    """Return the memory with which the pool gives a worker its own process; 0 if no task needs one.

    The first worker's process is the rank itself, which imports the same libraries.
    """
    process_bytes = max(get_family(candidate.family_name).process_bytes for candidate in spec.candidates)
    fold_bytes = max(estimate_fold_bytes(size.stored_value_count) for _, size in spec.candidate_groups)
    return MIN_TASK_MEMORY_BYTES + fold_bytes + process_bytes if process_bytes else 0


def _estimate_result_bytes(spec: EvaluationSpec) -> int:
    """Return the most memory that the predictions of any task take."""
    return RESULT_COPY_COUNT * max(
        spec.estimate_result_bytes(len(batch.candidate_indices), batch.fold_indices)
        for batch in spec.partition()
    )


def _measure_unstored_bytes(plan: Plan) -> int:
    """Return the size of the plan's datasets that are not yet in the store."""
    datasets = {plan.dataset.key: plan.dataset}
    if plan.test_split:
        datasets[plan.test_split.dataset.key] = plan.test_split.dataset
    return sum(
        8 * dataset.rows.x.size + sum(cube.nbytes for cube in dataset.unsaved_cubes.values())
        for key, dataset in datasets.items()
        if not layout.get_dataset_path(plan.run.store, key).exists()
    )


def _format_two_digits(value: float) -> str:
    return f"{float(f'{value:.2g}'):,f}".rstrip("0").rstrip(".")


def format_duration(seconds: float) -> str:
    """Return a duration with two significant digits, such as "2.5 min"."""
    for unit, unit_seconds, max_count in (("s", 1, 100), ("min", 60, 100), ("h", 3600, 48)):
        if seconds < unit_seconds * max_count:
            return f"{_format_two_digits(seconds / unit_seconds)} {unit}"
    return f"{_format_two_digits(seconds / 86400)} days"
