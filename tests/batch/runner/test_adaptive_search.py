"""A search that adds candidates round by round, from the scores of earlier rounds."""

import pytest
from numpy.testing import assert_array_equal

from hpcval.batch.config.search_section import SearchSection
from hpcval.batch.experiment.pinned_plans import find_last_plan, save_plan
from hpcval.batch.planner.plan_builder import load_plan
from hpcval.batch.results.final_models import open_model
from hpcval.batch.results.run_results import load_results
from hpcval.batch.runner import evaluation, refit
from hpcval.batch.store.run_state import read_state
from hpcval.engine.errors import Cancelled
from hpcval.engine.scoring.score_table import FoldScorer
from hpcval.engine.search.space import SearchPoint
from hpcval.engine.search.strategy import SearchStrategy
from tests.runs import run_batch, write_run

INITIAL_C = [2**-10, 2**12]
MODEL_TABLE = f'[[model]]\nfamily = "svm"\ngamma = 0.5\nC = {INITIAL_C}'
ROUND_FACTORS = [2**8, 2**3]
CANDIDATE_COUNT = len(INITIAL_C) + 2 * len(ROUND_FACTORS)
FOLD_COUNT = 10


class RefinementSearch(SearchStrategy):
    """Each round divides and multiplies the best C so far by the next of `ROUND_FACTORS`."""

    is_adaptive = adds_candidates = True

    def count_points(self, space):
        return space.size + 2 * len(ROUND_FACTORS)

    def propose_initial_points(self, space, task, seed):
        return space.list_points(task)

    def propose_next_points(self, space, history, seed):
        round_index = (len(history.points) - space.size) // 2
        if round_index == len(ROUND_FACTORS):
            return []
        table = FoldScorer(history.metric, history.predictions, history.rows).build_table()
        params, preprocess = history.points[table.select_candidate("best", int)]
        factor = ROUND_FACTORS[round_index]
        return [
            SearchPoint(params | {"C": params["C"] * scale}, preprocess) for scale in (1 / factor, factor)
        ]


@pytest.fixture(autouse=True)
def install_refinement_search(monkeypatch):
    monkeypatch.setattr(SearchSection, "create_strategy", lambda self: RefinementSearch())


def list_c_values(plan):
    return [candidate.params["C"] for candidate in plan.candidates]


def assert_same_results(actual, expected):
    assert list_c_values(actual.plan) == list_c_values(expected.plan)
    assert_array_equal(actual.table.fold_scores, expected.table.fold_scores)
    assert_array_equal(actual.table.validation, expected.table.validation)
    assert actual.final_model_key == expected.final_model_key
    assert actual.has_final_model


def test_added_candidates_are_evaluated_and_the_overall_best_is_refitted(tmp_path, evaluation_counts):
    path = write_run(tmp_path, MODEL_TABLE)
    assert list_c_values(load_plan(path, save=False)) == INITIAL_C
    results = run_batch(path)
    c_values, errors = list_c_values(results.plan), results.table.validation
    expected_c_values = list(INITIAL_C)
    for factor in ROUND_FACTORS:
        best_c = c_values[errors[: len(expected_c_values)].argmin()]
        expected_c_values += [best_c / factor, best_c * factor]
    assert c_values == expected_c_values
    assert results.is_complete
    assert sum(evaluation_counts) == CANDIDATE_COUNT * FOLD_COUNT
    assert errors[results.selected_index] == errors.min() < errors[: len(INITIAL_C)].min()
    final_model = open_model(results.plan.run.store, results.final_model_key)
    assert final_model.params["C"] == c_values[results.selected_index]


def test_load_plan_returns_the_extended_plan_after_the_run(tmp_path):
    path = write_run(tmp_path, MODEL_TABLE)
    expected = run_batch(path)
    for source_path in (path, find_last_plan(expected.plan.run)):
        plan = load_plan(source_path, save=False)
        assert plan.key == expected.plan.key
        assert_same_results(load_results(plan), expected)


def test_second_run_computes_nothing(tmp_path, evaluation_counts, monkeypatch):
    path = write_run(tmp_path, MODEL_TABLE)
    expected = run_batch(path)
    evaluation_counts.clear()
    monkeypatch.setattr(refit, "_build_refit_task", lambda *_: pytest.fail("the final model was refitted"))
    assert_same_results(run_batch(path), expected)
    assert not evaluation_counts


@pytest.mark.parametrize("is_pinned", [False, True])
@pytest.mark.parametrize("finished_count", [2, 4])
def test_interrupted_search_resumes_to_the_same_table(
    tmp_path, evaluation_counts, monkeypatch, finished_count, is_pinned
):
    """The run is cancelled when the round after the first `finished_count` candidates begins."""
    expected = run_batch(write_run(tmp_path / "uninterrupted", MODEL_TABLE))
    path, build_task = write_run(tmp_path / "interrupted", MODEL_TABLE), evaluation.build_task
    if is_pinned:
        path = save_plan(load_plan(path, save=True))

    def build_task_or_cancel(spec, batch):
        if len(spec.candidates) > finished_count:
            raise Cancelled
        return build_task(spec, batch)

    with monkeypatch.context() as patch, pytest.raises(Cancelled):
        patch.setattr(evaluation, "build_task", build_task_or_cancel)
        run_batch(path)
    assert read_state(tmp_path / "interrupted" / "hpcval-store", "run").phase == "stopped"
    evaluation_counts.clear()
    assert_same_results(run_batch(path), expected)
    assert sum(evaluation_counts) == (CANDIDATE_COUNT - finished_count) * FOLD_COUNT
