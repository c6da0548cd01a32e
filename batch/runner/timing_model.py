"""Time some batches on growing samples of the rows, and extrapolate to all rows by a power law."""

import math
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from hpcval.batch.experiment.evaluation_spec import EvaluationBatch, EvaluationSpec
from hpcval.batch.parallel.errors import TaskFailure
from hpcval.batch.runner.failures import build_failure_error, call_reporting_failure
from hpcval.batch.runner.tasks import build_task
from hpcval.batch.runner.trial_samples import MIN_SAMPLE_ROWS, subsample_spec
from hpcval.engine.context import TaskContext
from hpcval.engine.errors import Cancelled
from hpcval.engine.scoring.out_of_fold import Failure

MAX_TIMED_BATCHES = 12
MAX_RESULT_BYTES = 2**24
"""Bounds the predictions of one batch on a sample."""
MAX_EXPONENT = 2.5
"""Beyond the sample, the time of a fit is assumed to grow as row_count ** e, with 1 <= e <= this."""


class TimingModel(NamedTuple):
    seconds_per_cost: float
    """Measured seconds per unit of `EvaluationBatch.cost`."""
    exponent: float
    """Of the row count in the time of a fit."""
    row_fraction: float = 0.0
    """The fraction of the rows in the largest sample."""


class _Measurement(NamedTuple):
    row_count: int
    seconds: float


class _PowerLaw(NamedTuple):
    offset: float
    factor: float
    exponent: float

    def predict_seconds(self, row_count: int) -> float:
        return float(self.offset + self.factor * row_count**self.exponent)


def fit_timing_model(
    spec: EvaluationSpec, batches: Sequence[EvaluationBatch], budget_seconds: float, memory_bytes: int
) -> TimingModel:
    """Time some of `batches`, which are of one family, for about `budget_seconds` of one core.

    `memory_bytes` is the `TaskContext.memory_bytes` of each. A failure is raised only if all of them fail on
    the largest sample, since a run survives it, and a small sample may be its cause.
    """
    row_count, deadline = spec.splits.row_count, time.thread_time() + budget_seconds
    selected = _select_batches(batches)
    # The first call pays for imports, as a run does once. The second shows how many batches fit the budget.
    for _ in range(2):
        start_time = time.thread_time()
        sample_size = min(row_count, MIN_SAMPLE_ROWS)
        if not _time_batches(spec, selected[:1], sample_size, budget_seconds / 2, memory_bytes)[1]:
            break
    selected = selected[: max(1, int(budget_seconds / 8 / max(1e-6, time.thread_time() - start_time)))]
    deadline = max(deadline, time.thread_time() + budget_seconds / 2)
    measurements = _measure_scaling(spec, selected, deadline, memory_bytes)
    law = _fit_power_law(measurements, selected)
    seconds_per_cost = law.predict_seconds(row_count) / sum(batch.cost for batch in selected)
    return TimingModel(
        seconds_per_cost, min(law.exponent, MAX_EXPONENT), measurements[-1].row_count / row_count
    )


def _select_batches(batches: Sequence[EvaluationBatch]) -> list[EvaluationBatch]:
    """Return one batch each of some candidate groups, in golden-ratio order: any prefix spans the grid."""
    distinct = list({tuple(batch.candidate_indices): batch for batch in reversed(batches)}.values())
    indices = (np.arange(1, 4 * MAX_TIMED_BATCHES) * (math.sqrt(5) - 1) / 2 % 1 * len(distinct)).astype(int)
    return [distinct[index] for index in dict.fromkeys(indices.tolist())][:MAX_TIMED_BATCHES]


def _measure_scaling(
    spec: EvaluationSpec, batches: Sequence[EvaluationBatch], deadline: float, memory_bytes: int
) -> list[_Measurement]:
    """Double the sample until `deadline`, in thread time. The last step is sized to the time that is left."""
    max_row_count, timeout_seconds = (
        _compute_max_sample_size(spec, batches),
        2 * (deadline - time.thread_time()),
    )
    row_count, measurements = min(max_row_count, MIN_SAMPLE_ROWS), list[_Measurement]()
    while True:
        start_time = time.thread_time()
        seconds, is_finished, failures = _time_batches(
            spec, batches, row_count, timeout_seconds, memory_bytes
        )
        measurements.append(_Measurement(row_count, seconds))
        time_ratio = max(0.0, deadline - time.thread_time()) / max(1e-6, time.thread_time() - start_time)
        max_growth = time_ratio ** (1 / max(1.3, _fit_power_law(measurements, batches).exponent))
        if row_count == max_row_count or not is_finished or (max_growth < 1.3 and len(measurements) > 1):
            if len(failures) == len(batches):
                raise build_failure_error(failures[0])
            return measurements
        row_count = min(max_row_count, int(row_count * (max_growth if 1.3 <= max_growth <= 3.5 else 2)))


def _compute_max_sample_size(spec: EvaluationSpec, batches: Sequence[EvaluationBatch]) -> int:
    """Return the row count up to which the predictions of each batch stay within `MAX_RESULT_BYTES`."""
    row_fraction = 1.0
    for batch in batches:
        ratio = MAX_RESULT_BYTES / spec.estimate_result_bytes(
            len(batch.candidate_indices), batch.fold_indices
        )
        # The folds of a batch are sampled too, down to one.
        row_fraction = min(row_fraction, math.sqrt(ratio), ratio * len(batch.fold_indices))
    total_row_count = spec.splits.row_count
    return min(total_row_count, max(4 * MIN_SAMPLE_ROWS, int(row_fraction * total_row_count)))


def _fit_power_law(measurements: Sequence[_Measurement], batches: Sequence[EvaluationBatch]) -> _PowerLaw:
    """Take the offset from the line through the first two measurements, and the exponent from the last step
    that at least doubles the rows, since a shorter step amplifies noise."""
    first, last, offset, exponent = measurements[0], measurements[-1], 0.0, 1.0
    if len(measurements) > 1:
        second = measurements[1]
        slope = (second.seconds - first.seconds) / (second.row_count - first.row_count)
        max_offset = 0.95 * min(measurement.seconds for measurement in measurements)
        offset = float(np.clip(first.seconds - first.row_count * slope, 0, max_offset))
        base = next((m for m in reversed(measurements) if 2 * m.row_count <= last.row_count), first)
        log_time_ratio = math.log((last.seconds - offset) / (base.seconds - offset))
        # The folds of a multi-fold batch are sampled with its rows, which adds one to the exponent.
        max_exponent = MAX_EXPONENT + 1 if len(batches[0].fold_indices) > 1 else MAX_EXPONENT
        exponent = float(np.clip(log_time_ratio / math.log(last.row_count / base.row_count), 1, max_exponent))
    return _PowerLaw(offset, (last.seconds - offset) / last.row_count**exponent, exponent)


def _time_batches(
    spec: EvaluationSpec,
    batches: Sequence[EvaluationBatch],
    row_count: int,
    timeout_seconds: float,
    memory_bytes: int,
) -> tuple[float, bool, list[Failure]]:
    """Return the CPU seconds of `batches` on `row_count` rows, whether they met the timeout, and failures.

    Batches after the timeout are extrapolated from their cost. The folds of a multi-fold batch are sampled in
    proportion to the rows, so that leave-one-out remains leave-one-out.
    """
    context, row_fraction = TaskContext(memory_bytes), row_count / spec.splits.row_count
    longest_folds = max((batch.fold_indices for batch in batches), key=len)
    sample = subsample_spec(spec, longest_folds[: math.ceil(row_fraction * len(longest_folds))], row_count)
    seconds, timed_cost, failures = 0.0, 0.0, list[Failure]()
    with _cancel_after(timeout_seconds, context):
        for batch in batches:
            exact_fold_count, start_time = row_fraction * len(batch.fold_indices), time.thread_time()
            fold_count = math.ceil(exact_fold_count)
            task = build_task(sample, batch._replace(fold_indices=list(range(fold_count))))
            try:
                call_reporting_failure(task.call, context)
            except TaskFailure as failure:
                failures += failure.args
            except Cancelled:
                pass
            rounding_factor = exact_fold_count / fold_count if len(batch.fold_indices) > 1 else 1
            seconds += (time.thread_time() - start_time) * rounding_factor
            timed_cost += batch.cost
            if context.stop:
                break
    total_cost = sum(batch.cost for batch in batches)
    return max(1e-6, seconds) * total_cost / timed_cost, not context.stop, failures


@contextmanager
def _cancel_after(cpu_seconds: float, context: TaskContext) -> Iterator[None]:
    """Use CPU time: on a busy login node, a wall-clock timeout would cancel the slowest fits."""
    exited, deadline = threading.Event(), time.process_time() + cpu_seconds

    def poll_deadline() -> None:
        while not exited.wait(max(0.01, deadline - time.process_time())):
            if time.process_time() >= deadline:
                context.stop.cancel()

    threading.Thread(target=poll_deadline, daemon=True).start()
    try:
        yield
    finally:
        exited.set()
