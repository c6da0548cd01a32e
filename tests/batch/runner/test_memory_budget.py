"""Predictions that exceed the memory budget stay in the store, and give the same results."""

import tracemalloc

import numpy as np
import pytest

from hpcval.batch.analysis.selection import summarize_selection
from hpcval.batch.parallel.launch import open_pool
from hpcval.batch.parallel.scheduler import Task
from hpcval.batch.planner.plan_builder import load_plan
from hpcval.batch.results import prediction_store
from hpcval.batch.results.run_results import load_results
from hpcval.batch.runner import evaluation, prediction_buffer
from hpcval.batch.runner.memory_budget import MemoryBudget
from hpcval.batch.runner.resource_estimate import estimate_from_cost_model, estimate_from_trial
from hpcval.batch.runner.run import run_plan
from hpcval.engine.errors import InputError
from hpcval.engine.scoring.block_array import BlockArray
from tests.runs import SVM_GRID, make_blobs, run_batch, write_run

RIDGE_PATH = 'task = "regression"\n[[model]]\nfamily = "linear"\nlambda = {{ linear = [1, {}, 1] }}\n'


def limit_buffers(monkeypatch, block_bytes):
    monkeypatch.setattr(evaluation, "divide_memory", lambda *_: MemoryBudget(0, 0, block_bytes))
    monkeypatch.setattr(prediction_buffer, "BLOCK_BYTES", block_bytes)
    monkeypatch.setattr(prediction_store, "BLOCK_BYTES", block_bytes)
    monkeypatch.setattr(prediction_store, "MAX_RESIDENT_BYTES", 0)


@pytest.mark.parametrize(
    "key",
    [3, -1, slice(2, 7), [6, 0, 6], (4, [1, 2]), (1, slice(None), [0, 1]), (np.c_[[0, 5]], [3, 1]), (..., 0)],
)
def test_block_array_is_indexed_like_an_array(key):
    array = np.arange(56).reshape(7, 4, 2)
    block_array = BlockArray(array.shape, array.dtype, 3, lambda index: array[3 * index : 3 * index + 3])
    assert np.array_equal(block_array[key], array[key])
    assert np.array_equal(block_array != 3, array != 3)


@pytest.mark.parametrize(
    "text",
    [
        RIDGE_PATH.format(9),
        SVM_GRID + '[select]\nmetric = "auc"\n[search]\nrace = true\n[validation]\nfolds = 4',
        RIDGE_PATH.format(3) + "[validation]\nfolds = 3\nnested = true",
    ],
    ids=["ridge", "race", "nested"],
)
def test_streamed_results_equal_resident_results(tmp_path, monkeypatch, text):
    expected = summarize_selection(run_batch(write_run(tmp_path / "resident", text)))
    limit_buffers(monkeypatch, 20_000)
    results = run_batch(write_run(tmp_path / "streamed", text))
    for actual in map(summarize_selection, (results, load_results(results.plan))):
        assert isinstance(actual.results.predictions.values, BlockArray)
        assert np.array_equal(actual.results.predictions.values, expected.results.predictions.values)
        assert np.array_equal(actual.results.table.validation, expected.results.table.validation)
        assert (actual.estimate, actual.tied_indices) == (expected.estimate, expected.tied_indices)
        assert actual.results.nested_estimate == expected.results.nested_estimate
        assert actual.results.predictions.notes == expected.results.predictions.notes


def test_streamed_predictions_survive_compaction_but_not_removal(tmp_path, monkeypatch):
    plan = (resident := run_batch(write_run(tmp_path, RIDGE_PATH.format(9)))).plan
    limit_buffers(monkeypatch, 2**20)
    store = prediction_store.PredictionStore(plan.run.store, plan.spec)
    values = store.load().values
    store.compact(0)
    assert np.array_equal(values, resident.predictions.values)
    values = load_results(plan).predictions.values
    for path in store.list_files():
        path.unlink()
    with pytest.raises(InputError, match="removed or damaged while in use"):
        values[0]


@pytest.mark.slow
def test_peak_memory_is_below_the_size_of_the_predictions(tmp_path, monkeypatch):
    plan = load_plan(write_run(tmp_path, RIDGE_PATH.format(300), make_blobs(10_000)), save=True)
    run_batch(write_run(tmp_path / "imports", RIDGE_PATH.format(2)))
    limit_buffers(monkeypatch, 2**20)
    tracemalloc.start()
    with open_pool() as pool:
        pool.set_limits(1, 2**28)
        results = run_plan(plan, pool)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert results.has_final_model
    assert peak_bytes < 0.6 * plan.spec.prediction_bytes


def test_run_that_cannot_fit_is_refused_before_computing(tmp_path):
    text = RIDGE_PATH.format(2000) + '[validation]\nscheme = "loocv"\n[resources]\nmemory = "400MB"'
    plan = load_plan(write_run(tmp_path, text, make_blobs(2000)), save=True)
    expected_message = r"needs at least \d+ MB .* budget is 400.0 MB.*resources.memory"
    with pytest.raises(InputError, match=expected_message):
        estimate_from_trial(plan)
    with open_pool() as pool, pytest.raises(InputError, match=expected_message):
        pool.set_limits(1, plan.run.config.resources.memory)
        run_plan(plan, pool)
    assert not prediction_store.PredictionStore(plan.run.store, plan.spec).list_files()
    assert estimate_from_cost_model(plan).predict_memory_bytes(1, 1) > 400e6


@pytest.mark.parametrize(("family", "library_megabytes"), [("svm", 0), ("mlp", 60), ("cnn", 400)])
def test_the_untimed_estimate_has_libraries_for_each_worker(tmp_path, family, library_megabytes):
    estimate = estimate_from_cost_model(
        load_plan(write_run(tmp_path, f'[[model]]\nfamily = "{family}"'), save=False)
    )
    added_bytes = estimate.predict_memory_bytes(1, 2) - estimate.predict_memory_bytes(1, 1)
    assert library_megabytes <= added_bytes / 2**20 < library_megabytes + 80


def test_workers_wait_for_large_results_to_be_processed():
    tasks = [Task(lambda context: None, result_bytes=2**50)] * 20
    with open_pool() as pool:
        pool.set_limits(2, None)
        queued_counts = [len(finished) for finished in pool.run_tasks(tasks)]
    assert (sum(queued_counts), max(queued_counts) <= 2) == (20, True)
