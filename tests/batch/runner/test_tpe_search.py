"""`method = "tpe"`: rounds, shared paths, racing, resuming and browsing."""

from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.svm import SVC

from hpcval.batch.experiment.pinned_plans import get_pinned_path, save_plan
from hpcval.batch.planner.plan_builder import load_plan
from hpcval.batch.results.run_results import load_results
from hpcval.batch.runner import run
from hpcval.batch.runner.resource_estimate import estimate_from_cost_model
from hpcval.batch.store.plan_rounds import are_same_run
from hpcval.engine.errors import Cancelled
from hpcval.engine.search import tpe
from tests.runs import make_blobs, run_batch, write_run

RUN_TEXT = """
[validation]
folds = 4
[[model]]
family = "svm"
C = [0.01, 1, 100]
gamma = { log_uniform = [1e-3, 1e3] }
[search]
method = "tpe"
candidates = 17
"""


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return run_batch(write_run(tmp_path_factory.mktemp("tpe"), RUN_TEXT))


def assert_same_search(actual, expected):
    assert actual.is_complete and actual.plan.trials == expected.plan.trials
    assert_array_equal(actual.table.fold_scores, expected.table.fold_scores)


def test_rounds_have_a_fixed_size_and_each_gamma_gets_the_path_of_c(results):
    plan = results.plan
    assert Counter(trial.round_index for trial in plan.trials) == {0: 10, 1: 5, 2: 2}
    for trial in plan.trials:
        points = [plan.candidates[index].params for index in trial.candidate_indices]
        assert [params["C"] for params in points] == [0.01, 1, 100]
        assert {params["gamma"] for params in points} == {trial.point.params["gamma"]}
    assert results.has_final_model and not plan.has_open_round


def test_hopeless_candidates_stop_early_and_cannot_be_selected(results):
    dropped_mask = results.search_state.dropped_after > 0
    assert dropped_mask.mean() > 0.3
    assert_array_equal(results.table.eligible_mask, ~dropped_mask)


def test_browsing_reads_the_pinned_rounds_without_proposing(results, monkeypatch):
    monkeypatch.setattr(tpe, "suggest_points", lambda *_: pytest.fail("the search was repeated"))
    assert_same_search(load_results(load_plan(results.plan.run.path, save=False)), results)


def test_search_resumes_from_its_first_pinned_plan(results, tmp_path, monkeypatch):
    path, propose_next_round = (
        save_plan(load_plan(write_run(tmp_path, RUN_TEXT), True)),
        run.propose_next_round,
    )

    def propose_or_cancel(round_results):
        if len(round_results.plan.trials) > 10:
            raise Cancelled
        return propose_next_round(round_results)

    with monkeypatch.context() as patch, pytest.raises(Cancelled):
        patch.setattr(run, "propose_next_round", propose_or_cancel)
        run_batch(path)
    assert_same_search(resumed := run_batch(path), results)
    assert are_same_run(path, get_pinned_path(resumed.plan))


def test_search_ignores_the_evaluations_of_other_runs(results, tmp_path):
    run_batch(write_run(tmp_path, RUN_TEXT + "race = false", name="unraced"))
    assert_same_search(run_batch(write_run(tmp_path, RUN_TEXT)), results)


def test_resource_estimate_includes_the_rounds_to_come(tmp_path):
    plan = load_plan(write_run(tmp_path, RUN_TEXT), save=False)
    assert estimate_from_cost_model(plan).fit_count == 17 * 3 * 4


NESTED_TEXT = RUN_TEXT.replace("folds = 4", "folds = 2\nnested = true\ninner_folds = 3").replace("17", "12")


def test_nested_search_never_sees_its_outer_fold(tmp_path):
    x, y = make_blobs(60)
    text = NESTED_TEXT + '[preprocess]\nscale = "none"\n[[model]]\nfamily = "constant"'
    results = run_batch(write_run(tmp_path / "original", text, (x, y)))
    x[results.plan.splits.get_validation_indices(0)] = np.random.default_rng(0).normal(size=(30, 4)).round(4)
    changed = run_batch(write_run(tmp_path / "changed", text, (x, y)))
    for fold_index, is_same in enumerate((True, False)):
        trials = [item.plan.inner_searches[fold_index].trials for item in (results, changed)]
        assert len(trials[0]) == 13 and (trials[0] == trials[1]) == is_same

    error_count = 0
    for fold_index, inner_results in enumerate(changed.inner_results):
        params = inner_results.selected_candidate.params
        model = SVC(C=params["C"], gamma=params["gamma"])
        train, test = (
            changed.plan.splits.get_training_indices(fold_index),
            changed.plan.splits.get_validation_indices(fold_index),
        )
        error_count += (model.fit(x[train], y[train]).predict(x[test]) != y[test]).sum()
    assert changed.nested_estimates_by_model[0].score == pytest.approx(error_count / len(y))

    for path in (results.plan.run.path, get_pinned_path(results.plan)):
        assert (
            load_results(load_plan(path, False)).nested_estimates_by_model
            == results.nested_estimates_by_model
        )
