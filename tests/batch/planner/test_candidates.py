"""The candidates that the search spaces of a run file give."""

import pytest

from hpcval.batch.planner.plan_builder import load_plan
from hpcval.engine.errors import InputError
from tests.runs import write_run

SVM_TABLE = '[[model]]\nfamily = "svm"\n'


def test_inapplicable_hyperparameter_is_omitted(tmp_path):
    plan = load_plan(
        write_run(tmp_path, SVM_TABLE + 'kernel = ["linear", "rbf"]\ngamma = [1, 2, 2.0]'), save=False
    )
    points = [(candidate.params["kernel"], candidate.params.get("gamma")) for candidate in plan.candidates]
    assert points == [("linear", None), ("rbf", 1), ("rbf", 2)]


def test_random_search_is_seeded_and_extensible(tmp_path):
    def draw_candidate_keys(candidate_count, seed=0):
        grid = SVM_TABLE + "C = { log2 = [-5, 15, 0.001] }\ngamma = { log2 = [-15, 3, 0.001] }\n"
        text = f'{grid}[search]\nmethod = "random"\ncandidates = {candidate_count}'
        plan = load_plan(write_run(tmp_path, text, top_level_keys=f"seed = {seed}"), save=False)
        return [candidate.key for candidate in plan.candidates]

    assert len(draw_candidate_keys(12)) == 12
    assert draw_candidate_keys(20)[:12] == draw_candidate_keys(12) != draw_candidate_keys(12, seed=1)


def test_model_can_override_the_preprocessing(tmp_path):
    text = f'[preprocess]\nscale = "standard"\n{SVM_TABLE}{SVM_TABLE}preprocess = {{ scale = "none" }}'
    plan = load_plan(write_run(tmp_path, text), save=False)
    assert [candidate.preprocess["scale"] for candidate in plan.candidates] == ["standard", "none"]


def test_shared_preprocessing_need_not_apply_to_every_model(tmp_path):
    shared_table, overriding_model = (
        '[preprocess]\nreduce = "pca"\ncomponents = 2\n',
        f'{SVM_TABLE}preprocess = {{ reduce = "none" }}\n',
    )
    assert (
        len(
            load_plan(write_run(tmp_path, shared_table + SVM_TABLE + overriding_model), save=False).candidates
        )
        == 2
    )
    with pytest.raises(InputError, match="components: has no effect"):
        load_plan(write_run(tmp_path, shared_table + overriding_model), save=False)
