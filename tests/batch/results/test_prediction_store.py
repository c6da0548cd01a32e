"""Saving, compacting and loading out-of-fold predictions."""

import shutil
import tracemalloc

import numpy as np
import pytest

from hpcval.batch.planner.plan_builder import load_plan
from hpcval.batch.results.prediction_store import PredictionStore
from hpcval.batch.store import hdf5
from hpcval.engine.scoring.out_of_fold import OutOfFoldPredictions
from tests.runs import make_blobs, write_run


@pytest.fixture
def populated_store(tmp_path):
    """A prediction store with one file for each fold, and the predictions in it."""
    plan = load_plan(write_run(tmp_path), save=True)
    predictions = OutOfFoldPredictions.allocate(plan.splits, 12, 3, with_scores=False)
    predictions.values[:] = np.random.default_rng(0).integers(0, 3, predictions.values.shape)
    predictions.notes[3, 4] = {"best_epoch": 7}
    predictions.converged[5, 6] = False
    store = PredictionStore(plan.run.store, plan.spec)
    for fold_index in range(10):
        store.save(predictions, np.broadcast_to(np.arange(10) == fold_index, (12, 10)))
    return store, predictions


def assert_predictions_equal(loaded, expected):
    assert loaded.done_mask.all()
    assert np.array_equal(loaded.values, expected.values)
    assert np.array_equal(loaded.converged, expected.converged)
    assert loaded.notes == expected.notes


def test_compaction_is_lossless_with_duplicate_files(populated_store):
    store, predictions = populated_store
    shutil.copy(store.list_files()[0], store.directory / "duplicate.h5")
    store.compact(4)
    assert len(store.list_files()) == 1
    assert_predictions_equal(store.load(), predictions)


def test_loading_tolerates_concurrent_compaction(populated_store, monkeypatch):
    store, predictions = populated_store
    open_record = hdf5.open_record

    def compact_then_open(path, metadata):
        monkeypatch.setattr(hdf5, "open_record", open_record)
        store.compact(0)
        return open_record(path, metadata)

    monkeypatch.setattr(hdf5, "open_record", compact_then_open)
    assert_predictions_equal(store.load(), predictions)
    assert len(store.list_files()) == 1


@pytest.mark.parametrize("chunk_bytes", [1, 200])
def test_chunked_reads_are_complete(populated_store, monkeypatch, chunk_bytes):
    store, predictions = populated_store
    monkeypatch.setattr("hpcval.batch.results.prediction_blocks.READ_CHUNK_BYTES", chunk_bytes)
    assert_predictions_equal(store.load(), predictions)
    store.compact(0)
    assert_predictions_equal(store.load(), predictions)


def test_loading_holds_one_copy_and_skips_other_runs(tmp_path, monkeypatch):
    def create_store(lambdas):
        text = f'task = "regression"\n[[model]]\nfamily = "linear"\nlambda = {{ linear = {lambdas} }}'
        plan = load_plan(write_run(tmp_path, text, make_blobs(row_count=1000)), save=True)
        return PredictionStore(plan.run.store, plan.spec)

    def measure_peak_bytes(store):
        tracemalloc.start()
        store.load()
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak_bytes

    large_store, small_store = create_store([1, 200, 1]), create_store([301, 302, 1])
    predictions = OutOfFoldPredictions.allocate(large_store.spec.splits, 200, 0, with_scores=False)
    for fold_mask in (np.arange(10) < 9, np.arange(10) == 9):
        large_store.save(predictions, np.broadcast_to(fold_mask, (200, 10)))
    assert measure_peak_bytes(small_store) < 0.2 * predictions.values.nbytes
    monkeypatch.setattr(
        "hpcval.batch.results.prediction_blocks.READ_CHUNK_BYTES", predictions.values.nbytes // 50
    )
    assert measure_peak_bytes(large_store) < 1.3 * predictions.values.nbytes
