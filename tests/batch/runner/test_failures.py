"""A candidate's exception is recorded, and the other candidates go on."""

import errno

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from hpcval.batch.output.results_json import serialize_results
from hpcval.batch.output.terminal.results import format_results
from hpcval.batch.parallel.errors import TaskError
from hpcval.batch.planner.plan_builder import load_plan
from hpcval.batch.results.prediction_store import PredictionStore
from hpcval.batch.results.run_results import load_results
from hpcval.engine.families.svm.family import SvmFamily
from tests.runs import run_batch, write_run

RUN_TEXT = '[validation]\nfolds = 3\n[[model]]\nfamily = "svm"\nC = [0.01, 1, 100]'


def inject_error(patch, error, c_values):
    score = SvmFamily.score

    def score_or_raise(family, fold, candidates, *arguments):
        if any(params["C"] in c_values for params in candidates):
            raise error
        return score(family, fold, candidates, *arguments)

    patch.setattr(SvmFamily, "score", score_or_raise)


def test_failure_is_isolated_within_its_group_shown_and_retried(tmp_path, monkeypatch):
    path = write_run(tmp_path, RUN_TEXT)
    with monkeypatch.context() as patch:
        inject_error(patch, ZeroDivisionError("no pivot"), [1])
        run_batch(path)
    results = load_results(plan := load_plan(path, save=False))
    assert results.has_final_model and results.table.eligible_mask.tolist() == [True, False, True]
    assert np.isnan(results.table.validation[1])
    assert "svm (C = 1): ZeroDivisionError: no pivot" in " ".join(format_results(results).split())
    causes = [candidate["failure"] for candidate in serialize_results(results)["candidates"]]
    assert causes == [None, "ZeroDivisionError: no pivot", None]

    PredictionStore(plan.run.store, plan.spec).compact(0)
    assert load_results(plan).failures == results.failures
    retried = run_batch(path)
    assert retried.table.eligible_mask.all() and not load_results(plan).failures
    assert_array_equal(load_results(plan).table.validation, retried.table.validation)


def test_run_fails_with_the_cause_if_every_candidate_does(tmp_path, monkeypatch):
    inject_error(monkeypatch, ZeroDivisionError("no pivot"), [0.01, 1, 100])
    with pytest.raises(TaskError, match=r"(?s)every candidate failed.*ZeroDivisionError: no pivot"):
        run_batch(write_run(tmp_path, RUN_TEXT))


@pytest.mark.parametrize("error", [MemoryError(), OSError(errno.ENOSPC, "No space left on device")])
def test_system_error_stops_the_run_and_is_not_recorded(tmp_path, monkeypatch, error):
    inject_error(monkeypatch, error, [1])
    with pytest.raises(TaskError):
        run_batch(path := write_run(tmp_path, RUN_TEXT))
    assert not load_results(load_plan(path, save=False)).failures
