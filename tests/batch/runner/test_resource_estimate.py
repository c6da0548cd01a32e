"""The resource estimate, measured with a simulated clock."""

import itertools
import time

import numpy as np
import pytest

from hpcval.batch.benchmark.estimates import estimate_in_subprocess
from hpcval.batch.planner.plan_builder import load_plan
from hpcval.batch.runner import timing_model
from hpcval.batch.runner.resource_estimate import (
    estimate_from_cost_model,
    estimate_from_trial,
)
from hpcval.engine.errors import InputError
from hpcval.engine.families.svm.family import SvmFamily
from hpcval.engine.family import FoldPredictions
from hpcval.engine.splitting.folds import Fold
from tests.cluster.shell_session import wait_until
from tests.command_line import invoke_hpcval
from tests.runs import (
    SVM_GRID,
    make_blobs,
    write_run,
)


@pytest.mark.parametrize(("fixed_seconds", "exponent"), [(0, 1), (0, 2), (0.02, 1.5), (0.005, 2.3)])
def test_power_law_is_extrapolated_beyond_the_sample(tmp_path, monkeypatch, fixed_seconds, exponent):
    def compute_seconds(row_count):
        return fixed_seconds + 50 * (row_count / 18_000) ** exponent

    clock, original_score = [0.0], SvmFamily.score

    def score_and_advance_clock(self, fold, candidates, context, with_scores):
        clock[0] += compute_seconds(len(fold.train))
        return original_score(
            self, Fold(fold.train.take(np.arange(10)), fold.x_predict), candidates, context, with_scores
        )

    monkeypatch.setattr(SvmFamily, "score", score_and_advance_clock)
    monkeypatch.setattr(timing_model.time, "thread_time", lambda: clock[0])
    estimate = estimate_from_trial(
        load_plan(write_run(tmp_path, '[[model]]\nfamily = "svm"', make_blobs(20_000)), save=False)
    )
    assert estimate.core_seconds == pytest.approx(
        10 * compute_seconds(18_000) + compute_seconds(20_000), rel=0.3
    )
    assert clock[0] < 10


@pytest.mark.parametrize(("row_count", "row_seconds"), [(10_000, 0), (5_000, 2e-4)])
def test_cost_per_pair_of_classes_is_extrapolated(tmp_path, monkeypatch, row_count, row_seconds):
    def compute_seconds(class_count, row_count):
        return 3e-5 * class_count**2 + row_seconds * row_count

    clock = [0.0]

    def advance_clock(self, fold, candidates, context, with_scores):
        clock[0] += compute_seconds(len(np.unique(fold.train.y)), len(fold.train))
        return FoldPredictions(np.zeros((1, len(fold.x_predict))), np.ones((1, 1), bool))

    monkeypatch.setattr(SvmFamily, "score", advance_clock)
    monkeypatch.setattr(timing_model.time, "thread_time", lambda: clock[0])
    text = 'task = "classification"\n[[model]]\nfamily = "svm"'
    plan = load_plan(write_run(tmp_path, text, make_blobs(row_count, 500, 1)), save=False)
    expected_seconds = 10 * compute_seconds(500, 0.9 * row_count)
    assert estimate_from_trial(plan).validation_seconds == pytest.approx(expected_seconds, rel=0.35)


@pytest.mark.parametrize("is_cpu_bound", [False, True])
def test_trial_is_cancelled_by_cpu_time_and_not_by_wall_time(tmp_path, monkeypatch, is_cpu_bound):
    clock, cancellation_states, original_score = [0.0], [], SvmFamily.score

    def score_after_delay(self, fold, candidates, context, with_scores):
        clock[0] += 100 if is_cpu_bound else 0
        time.sleep(0.05)
        if is_cpu_bound:
            wait_until(lambda: context.stop, "the cancellation request")
        cancellation_states.append(bool(context.stop))
        return original_score(self, fold, candidates, context, with_scores)

    monkeypatch.setattr(SvmFamily, "score", score_after_delay)
    monkeypatch.setattr(timing_model.time, "process_time", lambda: clock[0])
    estimate_from_trial(load_plan(write_run(tmp_path), save=False), 0.02)
    assert set(cancellation_states) == {is_cpu_bound}


@pytest.mark.parametrize(
    "scheme", ["folds = 5\nnested = true", 'scheme = "loocv"', 'scheme = "forward"', 'scheme = "holdout"']
)
def test_every_scheme_is_estimated_without_writing(tmp_path, scheme):
    text = f'[validation]\n{scheme}\n{SVM_GRID}[[model]]\nfamily = "linear"\n'
    plan = load_plan(write_run(tmp_path, text, make_blobs(400)), save=False)
    estimate = estimate_from_trial(plan, 0.1)
    assert (
        estimate.fit_count
        == estimate_from_cost_model(plan).fit_count
        == sum(13 * len(spec.splits) for spec in plan.specs)
    )
    assert 0 < estimate.core_seconds < np.inf and "core-hours" in str(estimate)
    assert not plan.run.store.exists()


def test_only_missing_fits_are_counted(tmp_path, monkeypatch):
    path = write_run(tmp_path)
    invoke_hpcval("batch", path)
    assert str(estimate_from_trial(load_plan(path, save=False))) == "Nothing is left to compute."
    (model_path,) = tmp_path.glob("hpcval-store/models/*.h5")
    model_path.unlink()
    with monkeypatch.context() as patch:
        ticks = itertools.count(step=100)
        patch.setattr(timing_model.time, "thread_time", lambda: next(ticks))
        refit_estimate = estimate_from_trial(load_plan(path, save=False))
    assert (refit_estimate.fit_count, refit_estimate.validation_seconds) == (
        0,
        0,
    ) and 100 <= refit_estimate.refit_seconds < 150
    write_run(tmp_path, SVM_GRID.replace("-3, 1", "-3, 3"))
    assert estimate_in_subprocess(path).fit_count == 4 * 10
    monkeypatch.setattr(SvmFamily, "score", None)
    assert estimate_from_cost_model(load_plan(path, save=False)).fit_count == 4 * 10
    with pytest.raises(InputError, match="cannot be read"):
        estimate_in_subprocess(tmp_path / "absent.toml")


def test_trial_fails_only_if_all_candidates_do(tmp_path):
    text = '[[model]]\nfamily = "sklearn"\nestimator = "sklearn.neighbors.KNeighborsClassifier"\n'
    plan = load_plan(write_run(tmp_path, text + "n_neighbors = [3, 998, 999]"), save=False)
    assert estimate_from_trial(plan, 5).fit_count == 3 * 10
    with pytest.raises(InputError, match="n_neighbors"):
        estimate_from_trial(load_plan(write_run(tmp_path, text + "n_neighbors = [998, 999]"), False), 5)
