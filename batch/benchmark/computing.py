"""Tune and refit every member of a benchmark, with the tasks of all of them in one pool."""

from hpcval.batch.benchmark.definition import Benchmark
from hpcval.batch.benchmark.pinning import save_benchmark
from hpcval.batch.benchmark.workload import Workload, get_plans
from hpcval.batch.experiment.pinned_plans import save_plan
from hpcval.batch.parallel.pool import Pool
from hpcval.batch.planner.checks import verify_candidates
from hpcval.batch.results.run_results import load_results
from hpcval.batch.runner.evaluation import load_buffers
from hpcval.batch.runner.failures import raise_if_all_failed
from hpcval.batch.runner.progress import Progress, ProgressCallback, RunStateWriter
from hpcval.batch.runner.refit import iter_fitted_models
from hpcval.batch.runner.run import complete_searches


def run_benchmark(benchmark: Benchmark, pool: Pool, on_progress: ProgressCallback | None = None) -> Benchmark:
    """Compute whatever the store lacks, and return `benchmark` with the final plans of its searches.

    A member without a usable candidate gets no model, and does not stop the others.
    """
    plans = benchmark.plans
    for plan in plans:
        verify_candidates(plan)
    buffers = load_buffers(benchmark.run.store, [plan.spec for plan in plans], pool)
    save_benchmark(benchmark)
    state_writer = RunStateWriter(benchmark, on_progress)
    with state_writer.record_failure():
        results = complete_searches(
            plans, [[buffer] for buffer in buffers], pool, state_writer.report_progress, save_plan
        )
        selections = [item for item in results if item.has_final_selection]
        if not selections:
            raise_if_all_failed(results[0])
            _ = results[0].selected_candidate  # Raises InputError with the cause.
        fit_count = sum(item.progress[1] for item in results)
        progress = Progress(fit_count, fit_count, phase="refitting")
        unfitted = [item for item in selections if not item.has_intact_final_model]
        for _ in iter_fitted_models(unfitted, pool, lambda: state_writer.report_progress(progress)):
            pass
    state_writer.write(phase="finished", done_count=fit_count, total_count=fit_count)
    return benchmark.replace_plans(item.plan for item in results)


def is_workload_finished(workload: Workload) -> bool:
    return all(load_results(plan, allow_damage=True).has_intact_final_model for plan in get_plans(workload))
