"""`validate` with scikit-learn's and SciPy's objects, and what an `Outcome` gives back."""

import gc
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.base import clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit, StratifiedKFold, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import SVC

import hpcval
from hpcval.api.document import list_model_tables
from tests.runs import make_blobs

X, Y = make_blobs(60)
TARGET = X @ [1, 2, 3, 4] + np.sin(np.arange(60))


def test_pipeline_on_a_data_frame_matches_sklearn():
    frame = pd.DataFrame({"a": np.where(X[:, 1] > 1, np.nan, X[:, 0]), "site": [*"abc"] * 20, "b": X[:, 2]})
    y, weights = np.array(["low", "mid", "top"])[Y - 1], np.linspace(0.5, 2, 60)
    columns = make_column_transformer(
        (SimpleImputer(strategy="median"), ["a", "b"]),
        (OneHotEncoder(), make_column_selector(dtype_exclude="number")),
    )
    pipeline = make_pipeline(columns, LogisticRegression(class_weight={"mid": 4}))
    cv, groups = GroupKFold(3), np.arange(60) // 3
    model = {"estimator": pipeline, "logisticregression__alpha": [0.1]}
    outcome = hpcval.validate(frame, y, model, cv=cv, groups=groups, sample_weight=weights)
    expected = clone(pipeline).set_params(logisticregression__alpha=0.1)
    table = outcome.oof_predictions()
    assert list(table) == ["row", "repeat", "fold", "target", "prediction", "low", "mid", "top"]
    assert table["target"].tolist() == y.tolist()
    for train, test in cv.split(frame, y, groups):
        expected.fit(frame.iloc[train], y[train], logisticregression__sample_weight=weights[train])
        probabilities = expected.predict_proba(frame.iloc[test])
        assert table[outcome.classes].to_numpy()[test] == pytest.approx(probabilities, abs=1e-5)
    probabilities = expected.fit(frame, y, logisticregression__sample_weight=weights).predict_proba(frame)
    assert outcome.predict_proba(frame) == pytest.approx(probabilities, abs=1e-6)
    assert outcome.to_frame()["label"].tolist() == ["LogisticRegression"]


@pytest.mark.parametrize(
    "cv", [TimeSeriesSplit(3, gap=2), ShuffleSplit(2, random_state=0)], ids=["time", "shuffle"]
)
def test_splitter_and_lambda(cv):
    estimator = make_pipeline(FunctionTransformer(lambda x: x**3), Ridge())
    outcome = hpcval.validate(X, TARGET, estimator, cv=cv)
    expected = [
        np.mean((clone(estimator).fit(X[train], TARGET[train]).predict(X[test]) - TARGET[test]) ** 2)
        for train, test in cv.split(X)
    ]
    assert outcome.winner.folds == pytest.approx(expected)
    assert outcome.predict(X) == pytest.approx(estimator.fit(X, TARGET).predict(X))


def test_splitter_skips_the_test_set_and_may_not_split_a_group():
    outcome = hpcval.validate(X, TARGET, {"family": "linear"}, cv=KFold(3), test={"fraction": 0.2})
    table = outcome.oof_predictions()
    assert len(table) == 48
    assert table["fold"].tolist() == (table["row"] // 20).tolist()
    with pytest.raises(hpcval.InputError, match="one group on both sides"):
        hpcval.validate(X, TARGET, {"family": "linear"}, cv=KFold(3), groups=np.arange(60) % 6)


def test_distributions_are_sampled():
    model = {"family": "svm", "C": stats.loguniform(1, 100), "gamma": stats.expon(scale=0.1)}
    table = hpcval.validate(X, Y, model, cv=2, search={"candidates": 8}).to_frame()
    assert table["C"].between(1, 100).all() and table["gamma"].between(0, 1).all()
    assert table["C"].nunique() >= 8 and table["gamma"].nunique() > 4


def test_pickled_outcome_outlives_its_temporary_store():
    outcome = hpcval.validate(X, Y == 1, {"family": "svm", "C": [1, 9], "label": "<b>"}, cv=2, positive=False)
    data, table, y_pred, page = (
        pickle.dumps(outcome),
        outcome.table,
        outcome.predict(X),
        outcome._repr_html_(),
    )
    with pytest.raises(hpcval.InputError, match="set probability = true"):
        outcome.predict_proba(X)
    store = outcome._results.plan.run.store
    del outcome
    gc.collect()
    assert not store.exists()
    restored = pickle.loads(data)
    assert (restored.table, restored.predict(X).tolist()) == (table, y_pred.tolist())
    assert "<td>&lt;b&gt;</td>" in page and "<b>" not in page


@pytest.mark.slow
def test_instances_of_several_kinds_in_a_store(tmp_path):
    models = [
        SVC(class_weight={1: 2.0}),
        {"estimator": make_pipeline(StandardScaler(), SVC()), "svc__C": [0.1, 9]},
    ]
    outcome = hpcval.validate(X, Y, models, cv=3, select={"metric": "auc"}, store=tmp_path)
    assert pickle.loads(pickle.dumps(outcome)).table == outcome.table
    assert len(outcome.table) == 3


SCRIPT = """
import numpy as np, hpcval, pickle, sys
from sklearn.base import BaseEstimator, RegressorMixin

def get_offset():
    return {offset}

class Mean(RegressorMixin, BaseEstimator):
    def fit(self, x, y):
        print("fit")
        self.mean_ = y.mean() + get_offset()
        return self

    def predict(self, x):
        return np.full(len(x), self.mean_)

x = np.random.default_rng(0).normal(size=(20, 2))
outcome = hpcval.validate(x, x[:, 0] - x[:, 0].mean(), Mean(), cv=2, store="store", resources=dict(threads=1))
print(round(pickle.loads(pickle.dumps(outcome)).predict(x)[0]))
"""


@pytest.mark.slow
def test_class_of_the_calling_script_is_recomputed_only_after_an_edit(tmp_path):
    outputs = []
    for offset in (1, 1, 2):
        (tmp_path / "script.py").write_text(SCRIPT.format(offset=offset))
        outputs.append(
            subprocess.check_output([sys.executable, "script.py"], cwd=tmp_path, text=True).split()
        )
    assert outputs == [["fit", "fit", "fit", "1"], ["fit", "1"], ["fit", "fit", "fit", "2"]]


def test_undefined_metric_is_not_reported_as_a_convergence_failure():
    y = np.exp(3 * X[:, 0] / X[:, 0].std())
    with pytest.raises(hpcval.InputError, match=r"^hpcval\.validate: the Poisson deviance is undefined"):
        hpcval.validate(X, y, {"family": "linear", "penalty": "none"}, select={"metric": "poisson-deviance"})


def test_label_may_have_a_no_break_space():
    outcome = hpcval.validate(X, Y, {"family": "constant", "label": "no\u00a0model"}, cv=2)
    assert outcome.winner.label == "no model"


@pytest.mark.parametrize("missing_target", [None, np.nan])
def test_stratified_splitter_accepts_rows_without_a_target(missing_target):
    y = [*[1, 2] * 24, *[missing_target] * 12]
    outcome = hpcval.validate(X, y, {"family": "linear", "self_training": True}, cv=StratifiedKFold(3))
    assert outcome.oof_predictions().groupby(["fold", "target"]).size().tolist() == [8] * 6


def test_images_with_channels_first_are_rejected():
    with pytest.raises(hpcval.InputError, match=r"shape \(3, 8, 8\).*moveaxis"):
        hpcval.validate(np.zeros((60, 3, 8, 8)), Y, {"family": "cnn"})


def test_modules_are_given_as_classes(torch):
    (table,) = list_model_tables({"family": "cnn", "module": [torch.nn.Flatten, "networks:Net"]})
    assert [path.endswith("Flatten") for path in table["module"]] == [True, False]
    for model in (torch.nn.Flatten(), torch.nn.Flatten, {"family": "cnn", "module": torch.nn.Flatten()}):
        with pytest.raises(hpcval.InputError, match="give its class"):
            list_model_tables(model)
