"""Divide the memory budget between the data, the score table, the predictions and the tasks."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from hpcval.batch.experiment.evaluation_spec import EvaluationSpec
from hpcval.batch.parallel.pool import Pool
from hpcval.batch.parallel.scheduler import MIN_TASK_MEMORY_BYTES
from hpcval.batch.results.prediction_store import BLOCK_BYTES, MAX_RESIDENT_BYTES
from hpcval.batch.runner.fit_memory import estimate_fit_bytes
from hpcval.batch.runner.tasks import RESULT_COPY_COUNT
from hpcval.engine.errors import InputError
from hpcval.engine.statistics.resampling_units import MAX_BUCKETS

STARTUP_BYTES = 90 * 2**20
BYTES_PER_EVALUATION = 160
"""The masks, sums and temporaries of the score table, for a metric with two terms."""
BYTES_PER_BUCKET = 32
BYTES_PER_PREDICTION = 80
"""The split table, the targets, the resampling units and the selected model's temporaries."""


class MemoryBudget(NamedTuple):
    max_resident_bytes: int
    """A spec's predictions above this size stay in the store."""
    reserved_bytes: int
    """The memory of a node that tasks cannot use."""
    max_result_bytes: int
    """The size of a task's predictions, above which it gets fewer folds."""
    fit_bytes: Mapping[str, int] = {}
    """By family name, the memory that a task's models need besides its fold and its predictions."""


def divide_memory(specs: Sequence[EvaluationSpec], pool: Pool) -> MemoryBudget:
    """Return the budget for computing `specs` on `pool`. Raise InputError if no task fits."""
    check_memory_budget(specs, pool.node_memory_bytes, pool.node_rank_counts[0])
    process_bytes = min(allocation.memory_bytes for allocation in pool.allocations)
    base_bytes = _measure_data_bytes(specs) + _estimate_table_bytes(specs)
    available_bytes = process_bytes - base_bytes // pool.node_rank_counts[0]
    fit_bytes = estimate_fit_bytes(specs, pool.node_memory_bytes)
    available_bytes -= max(fit_bytes.values(), default=0)
    resident_bytes = max(MAX_RESIDENT_BYTES, available_bytes // 4)
    return MemoryBudget(
        max_resident_bytes=resident_bytes // len(specs),
        reserved_bytes=base_bytes + min(resident_bytes, sum(spec.prediction_bytes for spec in specs)),
        max_result_bytes=max(BLOCK_BYTES, available_bytes // 4),
        fit_bytes=fit_bytes,
    )


def estimate_resident_bytes(specs: Sequence[EvaluationSpec]) -> int:
    """Return the memory that rank 0 needs besides the interpreter, the data and its tasks."""
    prediction_bytes = sum(spec.prediction_bytes for spec in specs)
    return _estimate_table_bytes(specs) + 3 * min(prediction_bytes, MAX_RESIDENT_BYTES)


def check_memory_budget(specs: Sequence[EvaluationSpec], node_bytes: int, rank_count: int = 1) -> None:
    """Raise InputError unless `node_bytes` suffice for `rank_count` processes with one task each.

    A run that is small beside the interpreter is never refused.
    """
    from rich.filesize import decimal

    data_bytes, table_bytes = _measure_data_bytes(specs), _estimate_table_bytes(specs)
    fit_bytes = estimate_fit_bytes(specs, node_bytes)
    task_bytes = max(_estimate_min_task_bytes(spec, fit_bytes) for spec in specs)
    required_bytes = data_bytes + table_bytes + rank_count * (STARTUP_BYTES + task_bytes)
    if required_bytes > node_bytes and data_bytes + table_bytes + task_bytes > MIN_TASK_MEMORY_BYTES:
        megabytes = -(-required_bytes // 10**6)
        processes = "the process" if rank_count == 1 else f"each of {rank_count} processes"
        raise InputError(
            f"this run needs at least {megabytes:,} MB of memory per node, but the budget is "
            f"{decimal(node_bytes)}: {decimal(data_bytes)} for the data, {decimal(table_bytes)} for the "
            f"folds and the score table, and {decimal(STARTUP_BYTES + task_bytes)} for {processes} with one "
            f"fold's rows, models and predictions. Raise resources.memory or --memory to {megabytes}MB, and "
            "slurm.memory for a job, or use fewer rows, folds or candidates, or a smaller model"
        )


def _measure_data_bytes(specs: Sequence[EvaluationSpec]) -> int:
    """Specs may share their rows, or their features alone."""
    sizes = {id(spec.training_data.rows.x): spec.training_data.rows.x.size for spec in specs}
    return 8 * int(sum(sizes.values()))


def _estimate_table_bytes(specs: Sequence[EvaluationSpec]) -> int:
    """The specs are scored one at a time. The bootstrap holds each candidate's sums by bucket."""
    return max(
        BYTES_PER_EVALUATION * spec.evaluation_count
        + BYTES_PER_PREDICTION * len(spec.splits.prediction_indices)
        + BYTES_PER_BUCKET * len(spec.candidates) * min(spec.splits.row_count, MAX_BUCKETS)
        for spec in specs
    )


def _estimate_min_task_bytes(spec: EvaluationSpec, fit_bytes: Mapping[str, int]) -> int:
    """A task holds its fold with first two copies for preprocessing, then its models and predictions."""
    longest_fold = int(np.diff(spec.splits.prediction_offsets).argmax())
    return max(
        (fold_bytes := 8 * problem_size.stored_value_count)
        + max(
            2 * fold_bytes,
            fit_bytes.get(spec.candidates[group[0]].family_name, 0)
            + RESULT_COPY_COUNT * spec.estimate_result_bytes(len(group), [longest_fold]),
        )
        for group, problem_size in spec.candidate_groups
    )
