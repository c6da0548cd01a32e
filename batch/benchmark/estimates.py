"""Resource estimates of a workload. A benchmark's is the sum of those of its plans."""

import json
import subprocess
import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

from hpcval.batch.benchmark.definition import Benchmark
from hpcval.batch.benchmark.workload import Workload, load_workload, verify_workload
from hpcval.batch.experiment.plan import Plan
from hpcval.batch.runner.resource_estimate import (
    STARTUP_SECONDS,
    TRIAL_SECONDS,
    ResourceEstimate,
    estimate_from_cost_model,
    estimate_from_trial,
)
from hpcval.engine.errors import InputError
from hpcval.python_path import DEMOTION_STATEMENT


def estimate_workload(workload: Workload, is_timed: bool) -> ResourceEstimate:
    """Estimate what the store lacks: from trial fits if `is_timed`, and otherwise from cost formulas."""
    if isinstance(workload, Plan):
        return estimate_from_trial(workload) if is_timed else estimate_from_cost_model(workload)
    estimates = [estimate_from_cost_model(plan) for plan in workload.plans]
    return _sum_estimates(workload, _time_estimates(workload, estimates) if is_timed else estimates, is_timed)


def estimate_in_subprocess(run_file: Path) -> ResourceEstimate:
    """Time trial fits in a separate process, for a run file or a pinned plan."""
    program = DEMOTION_STATEMENT + (
        "import sys; from hpcval.threads import cap_thread_pools; cap_thread_pools();"
        f"from {__name__} import print_estimate; print_estimate(sys.argv[1])"
    )
    command = [sys.executable, "-P", "-c", program, str(run_file)]
    process = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if process.returncode:
        raise InputError((process.stderr.strip() or "the trial fits were killed").splitlines()[-1])
    return ResourceEstimate(**json.loads(process.stdout.splitlines()[-1]))


def print_estimate(run_file: str) -> None:
    """The child process of `estimate_in_subprocess`: print the estimate as a last line of JSON."""
    try:
        workload = load_workload(Path(run_file), save=False)
        verify_workload(workload)
        print("\n" + json.dumps(asdict(estimate_workload(workload, is_timed=True))))
    except InputError as error:
        sys.exit(str(error))


def _time_estimates(benchmark: Benchmark, estimates: Sequence[ResourceEstimate]) -> list[ResourceEstimate]:
    """Time one unfinished draw of each dataset and method, and scale the estimates of the others by it."""
    pending_indices = defaultdict(list)
    for index, member in enumerate(benchmark.members):
        if estimates[index].core_seconds:
            pending_indices[member.dataset_label, member.method_label].append(index)
    timed_estimates = list(estimates)
    for indices in pending_indices.values():
        timed = estimate_from_trial(benchmark.members[indices[0]].plan, TRIAL_SECONDS / len(pending_indices))
        factor = timed.core_seconds / estimates[indices[0]].core_seconds
        for index in indices:
            timed_estimates[index] = replace(
                estimates[index],
                validation_seconds=factor * estimates[index].validation_seconds,
                refit_seconds=factor * estimates[index].refit_seconds,
                task_bytes=timed.task_bytes,
            )
    return timed_estimates


def _sum_estimates(
    benchmark: Benchmark, estimates: Sequence[ResourceEstimate], is_measured: bool
) -> ResourceEstimate:
    """The refits run side by side like the other tasks, so only the longest counts as `refit_seconds`."""
    plans = benchmark.plans
    matrices = {id(rows.x): rows.x for plan in plans for rows in (plan.dataset.rows, plan.training_data.rows)}
    resident_bytes = sum(8 * x.size for x in matrices.values())
    resident_bytes += sum(plan.spec.prediction_bytes for plan in plans)
    refit_seconds = max(estimate.refit_seconds for estimate in estimates)
    return ResourceEstimate(
        fit_count=sum(estimate.fit_count for estimate in estimates),
        task_count=sum(estimate.task_count for estimate in estimates),
        validation_seconds=sum(estimate.core_seconds for estimate in estimates) - refit_seconds,
        refit_seconds=refit_seconds,
        process_bytes=max(estimate.process_bytes for estimate in estimates) + resident_bytes,
        task_bytes=max(estimate.task_bytes for estimate in estimates),
        disk_bytes=sum(estimate.disk_bytes for estimate in estimates),
        is_measured=is_measured,
        serial_seconds=STARTUP_SECONDS + sum(item.serial_seconds - STARTUP_SECONDS for item in estimates),
    )
