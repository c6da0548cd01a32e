"""Compute the selected model's out-of-fold class scores, if the metric has not stored them."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

from hpcval.batch.common.log import log_message
from hpcval.batch.experiment.evaluation_spec import EvaluationSpec
from hpcval.batch.parallel.errors import TaskFailure
from hpcval.batch.parallel.launch import open_thread_pool
from hpcval.batch.parallel.pool import Pool
from hpcval.batch.planner.checks import verify_candidates
from hpcval.batch.results.run_results import Results
from hpcval.batch.results.selected_scores import load_oof_scores, save_oof_scores
from hpcval.batch.runner.failures import call_reporting_failure
from hpcval.batch.runner.tasks import build_task
from hpcval.batch.store.hdf5 import StoreError
from hpcval.engine.errors import InputError
from hpcval.engine.rows import Array

MAX_COST_FRACTION = 0.005
"""`batch` computes the scores if their estimated time is at most this fraction of the search's."""
MAX_BINARY_COST_FRACTION = 0.03
MAX_BINARY_COST_SECONDS = 0.1
"""With two classes, where the plots matter most, either of these limits suffices."""
MAX_REPORT_COST_SECONDS = 120.0
"""`report` computes the scores if their estimated time on one core is at most this."""


def load_or_compute_oof_scores(results: Results, pool: Pool) -> Array | None:
    """Return shape (prediction_count, class_count); None for regression or a model that gives no scores."""
    spec = _build_selected_spec(results)
    if not spec.training_data.rows.classes:
        return None
    candidate_index = results.plan.candidates.index(spec.candidates[0])
    if (scores := load_oof_scores(results, candidate_index)) is None:
        verify_candidates(results.plan)
        if (scores := _compute_scores(spec, pool)) is not None:
            with suppress(StoreError):  # The store may be read-only.
                save_oof_scores(results, candidate_index, scores)
    return scores


def store_inexpensive_oof_scores(results: Results, pool: Pool) -> None:
    """Store the scores for the ROC and calibration plots, unless that would noticeably lengthen the run."""
    spec, class_count = results.plan.spec, len(results.plan.training_data.rows.classes)
    if spec.with_scores or not class_count:
        return
    search_cost = sum(batch.cost for batch in spec.partition(results.search_state.requested_mask))
    max_cost = MAX_COST_FRACTION * search_cost
    if class_count == 2:
        max_cost = max(MAX_BINARY_COST_SECONDS, MAX_BINARY_COST_FRACTION * search_cost)
    if _estimate_seconds(_build_selected_spec(results)) <= max_cost:
        load_or_compute_oof_scores(results, pool)


def load_or_compute_report_scores(results: Results) -> Array | None:
    """Like `load_or_compute_oof_scores`, but without writing to the store or running user code.

    Return None if the scores would need user code, or more than `MAX_REPORT_COST_SECONDS`.
    """
    if not results.plan.training_data.rows.classes or not results.has_final_selection:
        return None
    candidate, resources = results.selected_candidate, results.plan.run.config.resources
    scores = load_oof_scores(results, results.plan.candidates.index(candidate))
    if scores is not None or candidate.family.imports_user_code or candidate.is_outdated:
        return scores
    spec = _build_selected_spec(results)
    with suppress(InputError):  # The features of a scene may need image files that no longer exist.
        if _estimate_seconds(spec) <= MAX_REPORT_COST_SECONDS:
            with open_thread_pool(resources.threads, resources.memory) as pool:
                return _compute_scores(spec, pool)
    return None


def _estimate_seconds(spec: EvaluationSpec) -> float:
    return sum(batch.cost for batch in spec.partition())


def _build_selected_spec(results: Results) -> EvaluationSpec:
    return replace(results.plan.spec, candidates=[results.selected_candidate], with_scores=True)


def _compute_scores(spec: EvaluationSpec, pool: Pool) -> Array | None:
    predictions, batches, causes = spec.allocate_predictions(), spec.partition(), []
    tasks = (build_task(spec, batch) for batch in batches)
    for finished in pool.run_tasks(
        [replace(task, call=partial(call_reporting_failure, task.call)) for task in tasks]
    ):
        for task_index, result in finished:
            if isinstance(result, TaskFailure):
                causes.append(result.args[0].cause)
            else:
                predictions.put([0], batches[task_index].fold_indices, result)
    if causes:
        log_message(f"Note: the selected model gives no class scores: {causes[0]}")
    return None if causes or predictions.scores is None else predictions.scores[0]
