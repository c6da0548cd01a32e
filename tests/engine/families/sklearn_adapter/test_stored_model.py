"""Stored wrapped estimators: no refit, no pickle, and no trust that the file grants itself."""

import sys
from dataclasses import replace

import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import Ridge
from sklearn.preprocessing import FunctionTransformer

import hpcval
from hpcval.batch.results.final_models import open_model
from hpcval.engine.context import TaskContext
from hpcval.engine.errors import InputError
from hpcval.engine.families.sklearn_adapter import stored_model
from hpcval.engine.families.sklearn_adapter.family import SklearnFamily
from hpcval.engine.families.sklearn_adapter.trust import is_trusted
from hpcval.engine.family import Model
from tests.runs import make_blobs, write_run

SKLEARN = SklearnFamily()
RUN_TEXT = '[validation]\nfolds = 2\n[[model]]\nfamily = "sklearn"\nestimator = "lab_model.Constant"'
MODEL_SOURCE = """
import numpy as np
from sklearn.base import BaseEstimator
from lab_helper import LABEL

class Constant(BaseEstimator):
    def fit(self, x, y):
        return self

    def predict(self, x):
        return np.full(len(x), LABEL)
"""


def reopen_model(model):
    """Return `model` as another process would read it."""
    stored_model._loaded_estimators.clear()
    return Model({name: array.copy() for name, array in model.arrays.items()})


@pytest.fixture
def run_path(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    (tmp_path / "lab_model.py").write_text(MODEL_SOURCE)
    (tmp_path / "lab_helper.py").write_text("LABEL = 0\n")
    return write_run(tmp_path, RUN_TEXT)


def test_stored_estimator_is_not_refitted(make_rows, monkeypatch):
    rows, params = make_rows(), {"estimator": "sklearn.ensemble.ExtraTreesClassifier", "n_estimators": 3}
    model = reopen_model(SKLEARN.fit(rows, params, TaskContext()))
    x = make_rows(seed=1).x
    expected = ExtraTreesClassifier(3, random_state=0).fit(rows.x, rows.y).predict_proba(x)
    monkeypatch.setattr(ExtraTreesClassifier, "fit", None)
    assert "x" not in model.arrays
    np.testing.assert_array_equal(SKLEARN.predict(model, params, x, TaskContext(), True).scores, expected)


def test_model_of_training_rows_is_refitted_once(make_rows, monkeypatch):
    rows, fit, calls = make_rows(0), Ridge.fit, []
    monkeypatch.setattr(Ridge, "fit", lambda *arguments: calls.append(1) or fit(*arguments))
    arrays = {"x": rows.x, "y": rows.y, "seed": np.array(0), "classes": np.array(0)}
    for _ in range(3):
        model = Model({name: array.copy() for name, array in arrays.items()})
        SKLEARN.predict(model, {"estimator": "sklearn.linear_model.Ridge"}, rows.x, TaskContext(), False)
    assert len(calls) == 1


def test_archive_cannot_name_other_code(make_rows):
    rows, params = make_rows(0), {"estimator": "sklearn.linear_model.Ridge"}
    model = reopen_model(SKLEARN.fit(rows, params, TaskContext()))
    archive = stored_model._import_skops().dumps(FunctionTransformer(np.save))
    model.arrays["skops"] = np.frombuffer(archive, np.uint8)
    with pytest.raises(InputError, match=r"holds numpy\.save"):
        SKLEARN.predict(model, params, rows.x, TaskContext(), False)


@pytest.mark.parametrize(
    "name",
    [
        "os.getcwd",
        "sklearn.base.platform.node",
        "sklearn.base.defaultdict",
        "sklearn.datasets.dump_svmlight_file",
    ],
)
def test_untrusted_names(name):
    assert not is_trusted(name, ["sklearn.svm.SVC", "numpy.log1p"])


def test_edited_helper_module_beside_the_run_file(run_path):
    x = make_blobs()[0][:2]
    assert not hpcval.results(run_path).complete
    assert str(run_path.parent) not in sys.path
    outcome = hpcval.run(run_path)
    assert outcome.predict(x).tolist() == [1, 1]
    final_model = open_model(outcome._results.plan.run.store, outcome._results.final_model_key)
    with pytest.raises(InputError, match="lab_model, which is not trusted"):
        final_model.predict(x, False, TaskContext())
    replace(final_model, trusted_packages={"lab_model"}).predict(x, False, TaskContext())

    run_path.with_name("lab_helper.py").write_text("LABEL = 1\n")
    assert not hpcval.results(run_path).complete
    with pytest.raises(InputError, match="has changed since this model was fitted"):
        outcome.predict(x)
    assert hpcval.run(run_path).predict(x).tolist() == [2, 2]

    run_path.with_name("lab_model.py").unlink()  # As on a login node without the job's packages.
    assert hpcval.results(run_path).complete


@pytest.mark.slow
@pytest.mark.parametrize(
    "params",
    [
        {"estimator": "lightgbm.LGBMClassifier", "n_estimators": 3, "verbose": -1},
        {"estimator": "sklearn.ensemble.HistGradientBoostingClassifier", "max_iter": 3},
        {"estimator": "sklearn.neural_network.MLPClassifier", "max_iter": 3},
        {"estimator": "sklearn.gaussian_process.GaussianProcessClassifier", "optimizer": "None"},
        {"estimator": "sklearn.neighbors.KNeighborsClassifier"},
        {
            "estimator": "sklearn.pipeline.Pipeline",
            "steps": [
                ["select", {"class": "sklearn.feature_selection.SelectKBest", "k": 2}],
                ["model", {"class": "sklearn.calibration.CalibratedClassifierCV", "method": "isotonic"}],
            ],
            "model__estimator": {"class": "sklearn.svm.SVC"},
        },
    ],
    ids=lambda params: params["estimator"],
)
def test_common_estimators_are_stored_without_their_rows(make_rows, params):
    pytest.importorskip(params["estimator"].partition(".")[0])
    rows = make_rows()
    model = SKLEARN.fit(rows, params, TaskContext())
    assert "skops" in model.arrays
    expected = SKLEARN.predict(model, params, rows.x, TaskContext(), True).scores
    actual = SKLEARN.predict(reopen_model(model), params, rows.x, TaskContext(), True).scores
    np.testing.assert_array_equal(actual, expected)
