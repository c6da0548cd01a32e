"""Run a whole plan: evaluate the candidates, select a model and refit it."""

from collections.abc import Callable, Sequence

import numpy as np

from hpcval.batch.experiment.pinned_plans import get_pinned_path, save_plan
from hpcval.batch.experiment.plan import Plan
from hpcval.batch.parallel.pool import Pool
from hpcval.batch.planner.checks import verify_candidates
from hpcval.batch.planner.search_rounds import propose_next_round
from hpcval.batch.results.run_results import Results
from hpcval.batch.runner.class_scores import store_inexpensive_oof_scores
from hpcval.batch.runner.evaluation import (
    compact_result_files,
    evaluate_missing,
    extend_buffers,
    load_buffers,
)
from hpcval.batch.runner.failures import raise_if_all_failed
from hpcval.batch.runner.predicted_map import store_missing_map
from hpcval.batch.runner.prediction_buffer import PredictionBuffer
from hpcval.batch.runner.progress import Progress, ProgressCallback, RunStateWriter
from hpcval.batch.runner.refit import load_or_fit_final_model
from hpcval.batch.store.hdf5 import is_intact
from hpcval.batch.store.input_versions import find_changed_inputs
from hpcval.batch.store.run_state import read_state
from hpcval.engine.errors import InputError
from hpcval.engine.scoring.baseline import build_baseline_scorer


def run_plan(
    plan: Plan, pool: Pool, on_progress: ProgressCallback | None = None, stores_oof_scores: bool = False
) -> Results:
    """Compute whatever the store lacks, and keep the run's state up to date.

    If the search adds candidates, the plan of the returned results is an extension of `plan`. With
    `stores_oof_scores`, a run that was not yet finished ends with `store_inexpensive_oof_scores`.
    """
    plan.load_user_metric()
    buffers = load_buffers(plan.run.store, plan.specs, pool)
    results = _collect_results(plan, buffers)
    if not (results.has_intact_final_model and _is_recorded_as_finished(plan)):
        results = _search_and_refit(plan, buffers, pool, on_progress)
        if stores_oof_scores:
            store_inexpensive_oof_scores(results, pool)
    store_missing_map(results, pool)
    return results


def _search_and_refit(
    plan: Plan, buffers: list[PredictionBuffer], pool: Pool, on_progress: ProgressCallback | None
) -> Results:
    _pin_plan(plan)
    state_writer = RunStateWriter(plan, on_progress)

    def begin_round(next_plan: Plan) -> None:
        _pin_plan(next_plan)
        state_writer.follow_plan(next_plan)

    with state_writer.record_failure():
        (results,) = complete_searches([plan], [buffers], pool, state_writer.report_progress, begin_round)
        raise_if_all_failed(results)
        _store_user_scores(results)
        done_count, total_count = results.progress
        refit_progress = Progress(done_count, total_count, phase="refitting")
        load_or_fit_final_model(results, pool, lambda: state_writer.report_progress(refit_progress))
    score = float(results.table.validation[results.selected_index])
    state_writer.write(phase="finished", done_count=done_count, total_count=total_count, score=score)
    return results


def complete_searches(
    plans: Sequence[Plan],
    buffers_by_plan: Sequence[list[PredictionBuffer]],
    pool: Pool,
    on_progress: ProgressCallback,
    on_round: Callable[[Plan], object],
) -> list[Results]:
    """Run the searches of `plans` to their end, with the current evaluations of all of them in one pool.

    `on_round` receives each extended plan. A search stops early if all of its candidates fail.
    """
    plans, all_buffers = list(plans), [buffer for buffers in buffers_by_plan for buffer in buffers]
    finished: dict[int, Results] = {}
    while True:
        for index, buffers in enumerate(buffers_by_plan):
            while index not in finished:
                results = _collect_results(plans[index], buffers)
                for buffer, mask in zip(buffers, results.requested_masks, strict=True):
                    buffer.requested_mask = mask
                if not results.is_complete:
                    break
                if not plans[index].has_open_round or len(results.failures) == len(plans[index].candidates):
                    finished[index] = results
                else:
                    plans[index] = propose_next_round(results)
                    extend_buffers(buffers, plans[index].specs, pool)
                    on_round(plans[index])
        if len(finished) == len(plans):
            compact_result_files(all_buffers)
            return [finished[index] for index in range(len(plans))]
        evaluate_missing(plans[0].run.store, all_buffers, pool, on_progress, records_failures=True)


def run_shard(
    plans: Sequence[Plan],
    pool: Pool,
    shard_number: int,
    shard_count: int,
    on_progress: ProgressCallback | None = None,
) -> None:
    """Compute shard `shard_number`, counted from 1, of `shard_count` shards of about equal cost.

    The shards depend on the plans alone, so the elements of a job array cover them in any order.
    """
    run = plans[0].run
    if run.search_strategy.is_adaptive:
        raise InputError(
            f"{run.path}: an adaptive search, such as tpe or a race, cannot be split; run it as one job"
        )
    for plan in plans:
        verify_candidates(plan)
    buffers = load_buffers(run.store, [spec for plan in plans for spec in plan.specs], pool)
    batches = [
        (buffer, batch)
        for buffer in buffers
        for batch in sorted(buffer.spec.partition(), key=lambda batch: batch.fold_indices[0])
    ]
    costs = np.array([batch.cost for _, batch in batches])
    shard_numbers = 1 + (shard_count * (np.cumsum(costs) - costs / 2) / costs.sum()).astype(int)
    for (buffer, batch), number in zip(batches, shard_numbers.clip(max=shard_count), strict=True):
        buffer.requested_mask[np.ix_(batch.candidate_indices, batch.fold_indices)] = number == shard_number
    evaluate_missing(run.store, buffers, pool, on_progress, records_failures=True)


def _collect_results(plan: Plan, buffers: list[PredictionBuffer]) -> Results:
    return Results.from_predictions(plan, [buffer.predictions for buffer in buffers])


def _store_user_scores(results: Results) -> None:
    """Call a user's metric on the predictions that the summary scores, since browsing cannot."""
    if (plan := results.plan).user_scores:
        build_baseline_scorer(plan.metric, plan.splits, plan.scored_rows)
        _ = results.nested_estimate, results.nested_estimates_by_model


def _is_recorded_as_finished(plan: Plan) -> bool:
    state = read_state(plan.run.store, plan.run.name)
    if state is None or (state.plan_key, state.phase) != (plan.key, "finished"):
        return False
    return is_intact(get_pinned_path(plan)) and not find_changed_inputs(
        state.input_versions, plan.run.directory
    )


def _pin_plan(plan: Plan) -> None:
    verify_candidates(plan)
    save_plan(plan)
