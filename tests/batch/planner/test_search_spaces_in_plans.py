"""Labels, continuous ranges and `tune`, from the run file to the candidates."""

import numpy as np
import pytest
from scipy import stats

from hpcval.batch.config.errors import ConfigError
from hpcval.batch.experiment.pinned_plans import save_plan
from hpcval.batch.planner.plan_builder import load_plan
from tests.runs import make_blobs, write_run

RANDOM_SEARCH = '\n[search]\nmethod = "random"\ncandidates = 1000'
LABELLED_MODELS = """
[[model]]
family = "svm"
label = "Soft SVM"
C = [1, 2]
[[model]]
family = "svm"
C = [2, 4]
[[model]]
family = "sklearn"
estimator = "sklearn.naive_bayes.GaussianNB"
[[model]]
family = "sklearn"
estimator = "sklearn.neighbors.KNeighborsClassifier"
"""


def plan_model(directory, text, data=None):
    return load_plan(write_run(directory, f"[[model]]\n{text}", data), save=False)


def test_labels_and_shared_candidates_survive_pinning_and_leave_the_keys_alone(tmp_path):
    plan = load_plan(write_run(tmp_path, LABELLED_MODELS), save=True)
    for actual in (plan, load_plan(save_plan(plan), save=False)):
        assert actual.model_labels == ["Soft SVM", "svm", "GaussianNB", "KNeighborsClassifier"]
        assert actual.candidate_indices_by_model == [[0, 1], [1, 2], [3], [4]]
        assert [candidate.label for candidate in actual.candidates[:3]] == ["Soft SVM", "Soft SVM", "svm"]
    assert plan_model(tmp_path, 'family = "svm"\nC = 1').candidates[0].key == plan.candidates[0].key


def test_random_search_draws_from_the_named_distributions(tmp_path):
    text = 'family = "tree"\npruning = { log_uniform = [1e-6, 1] }\ndepth = { uniform = [1, 4] }'
    points = [candidate.params for candidate in plan_model(tmp_path, text + RANDOM_SEARCH).candidates]
    assert stats.kstest([point["pruning"] for point in points], stats.loguniform(1e-6, 1).cdf).pvalue > 0.01
    depths, counts = np.unique([point["depth"] for point in points], return_counts=True)
    assert depths.tolist() == [1, 2, 3, 4] and depths.dtype == int and stats.chisquare(counts).pvalue > 0.01


@pytest.mark.parametrize("method", ["grid", "random", "tpe"])
@pytest.mark.parametrize("family", ["linear", "svm", "mlp", "tree", "forest", "boosting"])
def test_tune_gives_several_valid_candidates(tmp_path, family, method):
    text = f'family = "{family}"\ntune = true\n[search]\nmethod = "{method}"'
    candidates = plan_model(tmp_path, text, make_blobs(30)).candidates
    assert len(candidates) > 3
    for setting in candidates[0].family.settings:
        for value in {candidate.params.get(setting.name) for candidate in candidates} - {None}:
            assert repr(setting.validate_value(value)) == repr(value)


def test_tune_keeps_given_values_and_scales_gamma_to_the_features(tmp_path):
    text, (x, y) = 'family = "svm"\ntune = true\nC = 3\npreprocess = { scale = "none" }', make_blobs()
    plans = [plan_model(tmp_path, text, (x * factor, y)) for factor in (1, 32)]
    assert {candidate.params["C"] for candidate in plans[0].candidates} == {3}
    gammas, scaled_gammas = ([candidate.params["gamma"] for candidate in plan.candidates] for plan in plans)
    assert np.divide(gammas, scaled_gammas) == pytest.approx(32**2, rel=0.01)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("C = { log_uniform = [1, 2] }", 'set method = "tpe" or "random"'),
        ("C = { uniform = [2, 1] }" + RANDOM_SEARCH, "lower bound first"),
        ("coef0 = { log_uniform = [0, 1] }" + RANDOM_SEARCH, "bounds above 0"),
        ("C = { uniform = [0, 1] }" + RANDOM_SEARCH, "must be above 0"),
        ("C = [1, { uniform = [2, 3] }]" + RANDOM_SEARCH, "give it alone"),
        ('formulation = "nu"\nnu = { uniform = [0.1, 1.5] }' + RANDOM_SEARCH, "at most 1"),
        ('label = "a"\n[[model]]\nfamily = "constant"\nlabel = "a"', "already names another"),
        ('label = "a\\nb"', "on one line"),
        ("tune = 1", "true or false"),
        ('[[model]]\nfamily = "sklearn"\ntune = true', "no default search space"),
    ],
)
def test_invalid_value_is_refused_with_its_fix(tmp_path, text, message):
    with pytest.raises(ConfigError, match=message):
        plan_model(tmp_path, f'family = "svm"\n{text}')
