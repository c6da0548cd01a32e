"""The positive class, thresholds, class weights and target transforms in whole runs, against scikit-learn."""

import shutil
from unittest.mock import Mock

import numpy as np
import pytest
from sklearn import metrics
from sklearn.compose import TransformedTargetRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression

from hpcval.batch.analysis.plan_warnings import collect_plan_warnings
from hpcval.batch.planner.plan_builder import load_plan
from hpcval.batch.results.final_models import open_model
from hpcval.batch.results.prediction_store import PredictionStore
from hpcval.batch.runner.thresholds import derive_from_stored_scores
from hpcval.engine.context import TaskContext
from hpcval.engine.errors import InputError
from hpcval.engine.families.common.threshold import ThresholdFamily
from tests.runs import run_batch

LOGISTIC = '[[model]]\nfamily = "linear"\npenalty = "none"\n'
RNG = np.random.default_rng(0)
X = RNG.normal(size=(200, 2)).round(4)
IS_CASE = X[:, 0] + RNG.normal(size=200) > 1
LABELS = np.where(IS_CASE, "case", "control")


def write_table_run(directory, y, data_keys, text):
    lines = (f"{a},{b},{target}\n" for (a, b), target in zip(X, y, strict=True))
    (directory / "data.csv").write_text("a,b,y\n" + "".join(lines))
    path = directory / "run.toml"
    path.write_text(f'[data]\npath = "data.csv"\ntarget = "y"\n{data_keys}\n[validation]\nfolds = 4\n{text}')
    return path


def iterate_folds(results):
    splits = results.plan.splits
    return [(splits.get_training_indices(i), splits.get_validation_indices(i)) for i in range(len(splits))]


def predict_out_of_fold(results, estimator, y, predict):
    outputs = np.zeros(len(y))
    for train, validation in iterate_folds(results):
        outputs[validation] = predict(estimator.fit(X[train], y[train]), X[validation])
    return outputs


def predict_final(results):
    final_model = open_model(results.plan.run.store, results.final_model_key)
    return final_model.predict(X, False, TaskContext()).values


def test_thresholds_apply_to_the_named_positive_class(tmp_path):
    text = f'[select]\nmetric = "f1"\n{LOGISTIC}threshold = [0.15, 0.3, 0.8]\n'
    results = run_batch(write_table_run(tmp_path, LABELS, 'positive = "case"', text))
    estimator = LogisticRegression(alpha=0, tol=1e-10)
    risks = predict_out_of_fold(results, estimator, IS_CASE, lambda model, x: model.predict_proba(x)[:, 1])
    expected = [metrics.f1_score(IS_CASE, risks >= threshold) for threshold in (0.15, 0.3, 0.8)]
    assert results.table.validation == pytest.approx(expected)
    threshold = results.selected_candidate.params["threshold"]
    expected_mask = estimator.fit(X, IS_CASE).predict_proba(X)[:, 1] >= threshold
    assert ((predict_final(results) == 0) == expected_mask).all()


def test_svm_threshold_is_a_probability_unless_disabled(tmp_path):
    text = '[[model]]\nfamily = "svm"\nthreshold = 0.2\n'
    results = run_batch(write_table_run(tmp_path, IS_CASE, "", text))
    risks = results.predictions.scores[0, :, 1]
    assert 0 < risks.min() < risks.max() < 1 and (results.predictions.values[0] == (risks >= 0.2)).all()
    assert not collect_plan_warnings(results.plan)
    plan = load_plan(write_table_run(tmp_path, IS_CASE, "", text + "probability = false"), save=False)
    assert "applies to the decision value" in collect_plan_warnings(plan)[0]


def test_class_weights_match_sklearn(tmp_path):
    text = f'[select]\nmetric = "brier"\n{LOGISTIC}class_weight = ["none", "balanced", {{ case = 3 }}]\n'
    results = run_batch(write_table_run(tmp_path, LABELS, "", text))
    for score, weights in zip(results.table.validation, (None, "balanced", {1: 3}), strict=True):
        estimator = LogisticRegression(alpha=0, tol=1e-10, class_weight=weights)
        y = IS_CASE.astype(int)
        risks = predict_out_of_fold(results, estimator, y, lambda model, x: model.predict_proba(x)[:, 1])
        assert score == pytest.approx(metrics.brier_score_loss(y, risks), rel=1e-3)


def test_log_target_is_scored_and_predicted_in_its_own_unit(tmp_path):
    y = np.exp(X[:, 0] + 0.2 * np.random.default_rng(1).normal(size=200)).round(5)
    results = run_batch(write_table_run(tmp_path, y, "", f'{LOGISTIC}target_transform = ["none", "log"]\n'))
    estimator = TransformedTargetRegressor(LinearRegression(), func=np.log, inverse_func=np.exp)
    y_pred = predict_out_of_fold(results, estimator, y, lambda model, x: model.predict(x))
    assert results.table.validation[1] == pytest.approx(metrics.mean_squared_error(y, y_pred))
    assert predict_final(results) == pytest.approx(estimator.fit(X, y).predict(X))


@pytest.mark.parametrize(
    ("y", "data_keys", "text", "message"),
    [
        (LABELS, "", f'[select]\nmetric = "sensitivity"\n{LOGISTIC}', "set positive = 'case' or 'control'"),
        (LABELS, "", f"{LOGISTIC}threshold = 0.5", "threshold depends on which class is positive"),
        (LABELS, 'positive = "cases"', LOGISTIC, "data.positive.*did you mean 'case'"),
        (IS_CASE, "", f"{LOGISTIC}threshold = 30", "is not a probability"),
        (np.arange(200) % 3, "", f'[select]\nmetric = "f1"\n{LOGISTIC}', "needs two classes"),
        (LABELS, "", f"{LOGISTIC}class_weight = {{ sick = 2 }}", "'sick', which is not a class"),
        (X[:, 0] + X[:, 1] ** 2, "", f'{LOGISTIC}target_transform = "log"', "needs targets above 0"),
        (X[:, 0] + X[:, 1] ** 2, "", f'[select]\nmetric = "poisson-deviance"\n{LOGISTIC}', "at least 0"),
    ],
)
def test_invalid_setting_is_refused_before_computing(tmp_path, y, data_keys, text, message):
    with pytest.raises(InputError, match=message):
        load_plan(write_table_run(tmp_path, y, data_keys, text), save=False)


@pytest.mark.parametrize(
    ("negative", "positive", "data_keys"),
    [("No", "Yes", ""), ("-1", "1", ""), ("2", "1", "positive = 1"), ("True", "False", "positive = false")],
)
def test_positive_class_is_found(tmp_path, negative, positive, data_keys):
    path = write_table_run(tmp_path, np.where(IS_CASE, positive, negative), data_keys, LOGISTIC)
    rows = load_plan(path, save=False).training_data.rows
    assert ((rows.y == rows.positive_index) == IS_CASE).all()


def test_new_threshold_is_scored_without_fitting(tmp_path, monkeypatch):
    text = f'[select]\nmetric = "f1"\n{LOGISTIC}threshold = '
    expected = run_batch(write_table_run(tmp_path, IS_CASE, "", f"{text}[0.2, 0.4]")).table.validation
    shutil.rmtree(tmp_path / "hpcval-store")
    run_batch(write_table_run(tmp_path, IS_CASE, "", f"{text}0.2"))
    monkeypatch.delattr(ThresholdFamily, "score_folds")
    monkeypatch.setattr(ThresholdFamily, "score", None, raising=False)
    results = run_batch(write_table_run(tmp_path, IS_CASE, "", f"{text}[0.2, 0.4]"))
    assert results.table.validation.tolist() == expected.tolist()


def test_stored_scores_of_a_path_are_read_once(tmp_path, monkeypatch):
    text = '[select]\nmetric = "brier"\n[[model]]\nfamily = "linear"\nlambda = [0.01, 0.1, 1]\n'
    source = run_batch(write_table_run(tmp_path, IS_CASE, "", text))
    plan = load_plan(write_table_run(tmp_path, IS_CASE, "", f"{text}threshold = [0.2, 0.4]"), save=False)
    store = PredictionStore(plan.run.store, plan.spec)
    monkeypatch.setattr(store, "load_candidates", load_spy := Mock(wraps=store.load_candidates))
    derived = list(derive_from_stored_scores(store, np.ones((6, len(plan.splits)), bool)))
    assert (len(derived), load_spy.call_count) == (6, 1)
    for batch, predictions in derived:
        params = plan.candidates[batch.candidate_indices[0]].params
        risks = source.predictions.scores[[0.01, 0.1, 1].index(params["lambda"]), :, 1]
        assert (predictions.values[0] == (risks >= params["threshold"])).all()


@pytest.mark.parametrize("formulation", ['"c"', '"nu"\nnu = 0.35'])
def test_balanced_svm_finds_more_of_the_rare_class(tmp_path, formulation):
    model = f'[[model]]\nfamily = "svm"\nclass_weight = ["none", "balanced"]\nformulation = {formulation}'
    results = run_batch(write_table_run(tmp_path, IS_CASE, "", f'[select]\nmetric = "sensitivity"\n{model}'))
    assert results.table.validation[1] > results.table.validation[0] + 0.05
