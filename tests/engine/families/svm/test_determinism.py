"""Results are bit-identical for any memory limit, thread count and sequence of interruptions."""

import ctypes
import gc
import threading
import tracemalloc
import weakref
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
from scipy.sparse import random_array

from hpcval.engine.context import Checkpoint, TaskContext, WorkerGroup
from hpcval.engine.errors import Cancelled
from hpcval.engine.families.svm import training
from hpcval.engine.families.svm.bindings import lib
from hpcval.engine.families.svm.buffers import get_buffer_pool
from hpcval.engine.families.svm.family import SvmFamily
from hpcval.engine.families.svm.pairwise_matrix import PairwiseMatrix
from hpcval.engine.families.svm.points import Points
from hpcval.engine.splitting.folds import FoldSet
from hpcval.engine.splitting.split_table import Split, SplitTable
from tests.engine.families.svm.problems import (
    FORMULATIONS,
    KERNELS,
    make_fold,
    make_labelled_rows,
    make_params,
    make_problem,
)


def assert_arrays_equal(actual, expected):
    assert actual.keys() == expected.keys()
    for name in actual:
        np.testing.assert_array_equal(actual[name], expected[name], err_msg=name)


@pytest.fixture
def shard_small_problems(monkeypatch):
    monkeypatch.setattr("hpcval.engine.families.svm.training.MIN_ROWS_FOR_SHARDING", 1)


@pytest.mark.usefixtures("shard_small_problems")
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("formulation", [*FORMULATIONS, "many classes", "sparse", "mostly zeros"])
def test_results_are_independent_of_memory_threads_and_caches(formulation, kernel):
    rows = make_problem(formulation, 500, 30, class_count=4 if formulation == "many classes" else 2)
    if formulation == "sparse":
        rows = make_labelled_rows(random_array((500, 900), density=0.03, format="csr", rng=0), rows.y)
    if formulation == "mostly zeros":
        rows = make_problem(row_count=1300, feature_count=60)
        rows.x[np.abs(rows.x) < 0.8] = 0
    candidates = [make_params(formulation, kernel=kernel, C=c_value, gamma=0.05) for c_value in (0.5, 30)]
    reused_fold = make_fold(rows)
    SvmFamily().score(reused_fold, [params | {"gamma": 0.1} for params in candidates], TaskContext(), True)
    expected = vars(SvmFamily().score(reused_fold, candidates, TaskContext(), True))
    model = SvmFamily().fit(rows, candidates[1], TaskContext())
    for context in (
        TaskContext(memory_bytes=0),
        TaskContext(memory_bytes=600_000),
        TaskContext(worker_group=WorkerGroup(3)),
        TaskContext(memory_bytes=300_000, worker_group=WorkerGroup(2)),
    ):
        assert_arrays_equal(vars(SvmFamily().score(make_fold(rows), candidates, context, True)), expected)
        assert_arrays_equal(SvmFamily().fit(rows, candidates[1], context).arrays, model.arrays)


class InterruptingCheckpoint(Checkpoint):
    """Raises Cancelled after `save_count` saves, and keeps the last state of each name as the store does."""

    def __init__(self, save_count, saved):
        self.remaining_saves, self.saved, self.pending = save_count, saved, {}

    def load(self, name):
        return self.saved.get(name)

    def save(self, name, get_state):
        self.pending[name], self.remaining_saves = get_state, self.remaining_saves - 1
        if not self.remaining_saves:
            raise Cancelled

    def get_saved_state(self):
        copies = {
            name: {key: array.copy() for key, array in get_state().items()}
            for name, get_state in self.pending.items()
        }
        return self.saved | copies


@pytest.mark.usefixtures("shard_small_problems")
@pytest.mark.parametrize(("class_count", "thread_count", "probability"), [(6, 1, True), (2, 2, False)])
def test_repeatedly_interrupted_fit_gives_the_same_model(class_count, thread_count, probability):
    rows, params = (
        make_problem(row_count=4200, class_count=class_count),
        make_params(C=10, probability=probability),
    )
    saved, model, attempt_count = {}, None, 0
    while model is None and (attempt_count := attempt_count + 1) < 100:
        checkpoint = InterruptingCheckpoint(3, saved)
        try:
            model = SvmFamily().fit(
                rows, params, TaskContext(worker_group=WorkerGroup(thread_count), checkpoint=checkpoint)
            )
        except Cancelled:
            saved = checkpoint.get_saved_state()
    assert attempt_count > 2
    assert_arrays_equal(model.arrays, SvmFamily().fit(rows, params, TaskContext()).arrays)


@pytest.mark.usefixtures("shard_small_problems")
def test_path_resumes_after_its_last_checkpoint():
    """The pair is solved, but its sigmoid is not fitted, so it resumes from the middle of the path."""
    fold = make_fold(make_problem(row_count=300))
    candidates = [make_params(C=c_value, probability=True) for c_value in (0.1, 1, 10)]

    class CancelBeforeCalibration(InterruptingCheckpoint):
        def load(self, name):
            if "inner" in name:
                raise Cancelled

    checkpoint, context = CancelBeforeCalibration(-1, {}), TaskContext(worker_group=WorkerGroup(2))
    with pytest.raises(Cancelled):
        SvmFamily().score(fold, candidates, replace(context, checkpoint=checkpoint), True)
    assert checkpoint.get_saved_state()
    resumed = SvmFamily().score(
        fold,
        candidates,
        replace(context, checkpoint=InterruptingCheckpoint(-1, checkpoint.get_saved_state())),
        True,
    )
    assert_arrays_equal(vars(resumed), vars(SvmFamily().score(fold, candidates, context, True)))


def test_cancellation_interrupts_the_c_solver():
    context = TaskContext(memory_bytes=2**26)

    class CancelAfterSolverStarts(Checkpoint):
        def load(self, name):
            if name.endswith("solver"):
                threading.Timer(0.05, context.stop.cancel).start()

        def save(self, name, get_state):
            assert name.endswith("solver"), "the fit finished despite cancellation"

    with pytest.raises(Cancelled):
        SvmFamily().fit(
            make_problem(row_count=60_000, feature_count=50),
            make_params(C=1e4),
            replace(context, checkpoint=CancelAfterSolverStarts()),
        )


def test_memory_limit_is_respected():
    fold, candidates = (
        make_fold(make_problem(row_count=9000, feature_count=30, class_count=9), 900),
        [make_params(C=1), make_params(C=2)],
    )
    tracemalloc.start()
    SvmFamily().score(fold, candidates, TaskContext(memory_bytes=100 * 2**20), False)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 100 * 2**20 < 4 * len(fold.train) ** 2


class MallocInfo(ctypes.Structure):
    _fields_ = [("fields", ctypes.c_size_t * 10)]


def test_repeated_fits_leak_no_memory(require):
    mallinfo = require(getattr(ctypes.CDLL(None), "mallinfo2", None), "glibc")
    mallinfo.restype = MallocInfo
    rows = make_problem(row_count=100, class_count=5)

    def measure_heap_after_fits(fit_count):
        for index in range(fit_count):
            SvmFamily().fit(rows, make_params(kernel=KERNELS[index % 4], C=100), TaskContext())
        gc.collect()
        mapped_bytes, allocated_bytes = mallinfo().fields[4:8:3]
        return mapped_bytes + allocated_bytes

    baseline_bytes = measure_heap_after_fits(40)
    assert measure_heap_after_fits(500) - baseline_bytes < 100_000  # 5,000 dual problems


def test_buffers_are_reused_across_folds_without_changing_results(monkeypatch):
    rows = make_problem(row_count=200, feature_count=30, class_count=3)
    splits = SplitTable.from_splits(200, map(Split, np.split(np.arange(200), 4)))
    candidates = [make_params(C=c_value, gamma=0.05) for c_value in (0.5, 30)]

    def score_fold(fold_index, context):
        folds = FoldSet(rows, splits, [fold_index], {"scale": "range"})
        return vars(SvmFamily().score_folds(folds, candidates, context, True))

    expected = [score_fold(fold_index, TaskContext()) for fold_index in range(4)]
    context = TaskContext()
    score_fold(3, context)
    monkeypatch.delattr("hpcval.engine.families.svm.buffers.PairwiseMatrix")
    monkeypatch.delattr("hpcval.engine.families.svm.buffers.Workspace")
    for fold_index in range(4):
        assert_arrays_equal(score_fold(fold_index, context), expected[fold_index])
    buffer_pool = weakref.ref(get_buffer_pool(context))
    context.fold_cache.get_or_compute("another family's fold", object)
    assert buffer_pool() is None


@pytest.mark.usefixtures("each_instruction_set")
@pytest.mark.parametrize("row_order", ["ascending", "shuffled"])
def test_updated_distances_equal_recomputed_distances(row_order):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(400, 130))
    x[[50, 200, 390]] = x[100]
    matrix = PairwiseMatrix(320)
    for indices in (np.arange(300), np.arange(70, 370), np.arange(90, 400), np.arange(80, 340)):
        rows = x[rng.permutation(indices) if row_order == "shuffled" else indices]
        points = Points.from_matrix(rows, "rbf", should_centre=True)
        expected = PairwiseMatrix(320).compute_values(points, TaskContext())[:, : len(rows)]
        np.testing.assert_array_equal(matrix.compute_values(points, TaskContext())[:, : len(rows)], expected)


@pytest.mark.parametrize(
    ("scale", "offset", "expected_update_count"), [("none", 0, 4), ("range", 0, 0), ("none", 1e6, None)]
)
def test_folds_with_equal_preprocessing_share_distances(monkeypatch, scale, offset, expected_update_count):
    rows = make_problem(row_count=200, feature_count=130, class_count=3)
    splits = SplitTable.from_splits(200, map(Split, np.split(np.arange(200), 5)))
    candidates = [make_params(C=c_value, gamma=0.02) for c_value in (0.5, 30)]

    def score_folds(x, context):
        folds = FoldSet(replace(rows, x=x), splits, range(5), {"scale": scale})
        return SvmFamily().score_folds(folds, candidates, context, True)

    expected = score_folds(rows.x, TaskContext(memory_bytes=0))
    core = Mock(wraps=lib)
    monkeypatch.setattr("hpcval.engine.families.svm.pairwise_matrix.lib", core)
    actual = score_folds(rows.x + offset, TaskContext())
    if offset:  # Rows far from the origin are still centred, which preserves precision.
        np.testing.assert_allclose(actual.scores, expected.scores, atol=2e-3)
    else:
        assert_arrays_equal(vars(actual), vars(expected))
        assert core.svm_update_distances.call_count == expected_update_count


def test_live_folds_do_not_share_a_distance_matrix():
    folds = [make_fold(make_problem(feature_count=30, seed=seed)) for seed in (0, 1)]
    candidates, context = [make_params(C=c_value, gamma=0.05) for c_value in (0.5, 30)], TaskContext()
    first, _, repeated = (SvmFamily().score(folds[index], candidates, context, True) for index in (0, 1, 0))
    assert_arrays_equal(vars(repeated), vars(first))


@pytest.mark.usefixtures("each_instruction_set")
@pytest.mark.parametrize(("duplicate_offset", "expected_training_count"), [(0, 2), (0.03, 4)])
def test_saturated_kernels_are_trained_once(monkeypatch, duplicate_offset, expected_training_count):
    """An exact duplicate has the kernel value 1 for every gamma, but a near-duplicate prevents the reuse."""
    rows = make_problem(row_count=250, feature_count=40, class_count=3)
    rows.x[-1] = rows.x[-2] + duplicate_offset
    candidates = [make_params(C=c_value, gamma=gamma) for gamma in (0.5, 4, 16, 64) for c_value in (0.5, 30)]
    expected = SvmFamily().score(make_fold(rows), candidates, TaskContext(memory_bytes=0), True)
    train_path = Mock(wraps=training.train_path)
    monkeypatch.setattr(training, "train_path", train_path)
    actual = SvmFamily().score(make_fold(rows), candidates, TaskContext(), True)
    assert_arrays_equal(vars(actual), vars(expected))
    assert train_path.call_count == expected_training_count


def test_problems_built_on_access_give_the_same_model(monkeypatch):
    rows, params = make_problem(class_count=5), make_params(probability=True)
    expected = SvmFamily().fit(rows, params, TaskContext())
    monkeypatch.setattr("hpcval.engine.families.svm.training_set.MAX_STORED_PROBLEM_COUNT", 0)
    assert_arrays_equal(SvmFamily().fit(rows, params, TaskContext()).arrays, expected.arrays)


@pytest.mark.usefixtures("shard_small_problems")
@pytest.mark.parametrize(("feature_count", "gamma", "c_value"), [(40, 1.0, 3.0), (8, 0.3, 1000.0)])
def test_jacobi_and_extended_newton_steps_are_independent_of_sharding(feature_count, gamma, c_value):
    rows, params = (
        make_problem(row_count=900, feature_count=feature_count),
        make_params(C=c_value, gamma=gamma),
    )
    sharded = SvmFamily().fit(rows, params, TaskContext(memory_bytes=10**6, worker_group=WorkerGroup(2)))
    assert_arrays_equal(sharded.arrays, SvmFamily().fit(rows, params, TaskContext()).arrays)
