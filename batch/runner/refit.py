"""Refit the selected candidate on all non-test rows."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from hpcval.batch.common.log import log_message
from hpcval.batch.common.provenance import collect_provenance
from hpcval.batch.data.feature_statistics import FeatureStatistics
from hpcval.batch.data.scenes.profiles import load_image_pca
from hpcval.batch.experiment.candidate import Candidate
from hpcval.batch.parallel.pool import Pool
from hpcval.batch.parallel.scheduler import Task
from hpcval.batch.planner.checks import verify_candidates
from hpcval.batch.results.final_models import FinalModel, open_model, save_model
from hpcval.batch.results.run_results import Results
from hpcval.batch.runner.tasks import estimate_refit_bytes
from hpcval.batch.store.checkpoints import CheckpointStore
from hpcval.engine.context import TaskContext
from hpcval.engine.family import Model
from hpcval.engine.rows import Arrays, Rows
from hpcval.engine.settings import Params
from hpcval.engine.user_code.search_path import allow_imports_from


def load_or_fit_final_model(
    results: Results, pool: Pool, on_tick: Callable[[], None] | None = None
) -> FinalModel:
    """Return the stored final model, or fit it on all cores and store it. `on_tick` is called meanwhile."""
    if results.has_intact_final_model:
        final_model = open_model(results.plan.run.store, results.final_model_key)
        if final_model.schema.scene_metadata:
            # A cube to predict may need a `no_data` that does not change the training data or the key.
            section = results.plan.dataset.schema.section
            final_model = replace(final_model, schema=replace(final_model.schema, section=section))
    else:
        (final_model,) = iter_fitted_models([results], pool, on_tick)
    if not final_model.model.converged:
        log_message(
            "Warning: the selected model converged on every fold, but not on all rows; "
            "try less extreme hyperparameters."
        )
    # The code that the model may run is what the run file names, and not what the model's file does.
    allow_imports_from(results.plan.run.directory)
    candidate, params = results.selected_candidate, results.final_params
    packages = frozenset(candidate.family.list_untrusted_packages(params))
    image_pca = load_image_pca(final_model.schema, candidate.preprocess, results.plan.run.store)
    return replace(
        final_model, candidate=candidate, params=params, trusted_packages=packages, image_pca=image_pca
    )


def iter_fitted_models(
    selections: Sequence[Results], pool: Pool, on_tick: Callable[[], None] | None
) -> Iterator[FinalModel]:
    """Refit each distinct selected model, all in one pool. Yield each once it is stored."""
    queue = list({results.final_model_key: results for results in selections}.values())
    for finished in pool.run_tasks([_build_refit_task(results) for results in queue]):
        for task_index, (feature_count, preprocessing_arrays, model, seconds) in finished:
            results = queue[task_index]
            plan, key = results.plan, results.final_model_key
            statistics = FeatureStatistics.from_rows(plan.training_data.rows)
            final_model = FinalModel(
                candidate=results.selected_candidate,
                params=results.final_params,
                schema=replace(plan.dataset.schema, feature_statistics=statistics),
                classes=plan.training_data.rows.classes,
                feature_count=feature_count,
                preprocessing_arrays=preprocessing_arrays,
                model=model,
                provenance=collect_provenance() | {"seconds": seconds},
            )
            save_model(plan.run.store, key, final_model, plan.training_data.key)
            CheckpointStore(plan.run.store).discard(key)
            yield final_model
        if on_tick:
            on_tick()


def _build_refit_task(results: Results) -> Task[tuple[int, Arrays, Model, float]]:
    plan, candidate = results.plan, results.selected_candidate
    verify_candidates(plan)
    rows = plan.training_data.get_candidate_rows(candidate)
    call = partial(_refit_candidate, candidate, results.final_params, rows, plan.pretrained_models)
    resumable_call = CheckpointStore(plan.run.store).make_resumable(results.final_model_key, call)
    return Task(resumable_call, memory_bytes=estimate_refit_bytes(rows))


def _refit_candidate(
    candidate: Candidate,
    params: Params,
    rows: Rows,
    pretrained_models: Mapping[str, Arrays],
    context: TaskContext,
) -> tuple[int, Arrays, Model, float]:
    """Return the result of `Family.refit`, and its wall time in seconds."""
    start_time = time.perf_counter()
    context = replace(context, seed=candidate.seed or 0, pretrained_models=pretrained_models)
    return *candidate.family.refit(
        rows, candidate.preprocess, params, context
    ), time.perf_counter() - start_time
