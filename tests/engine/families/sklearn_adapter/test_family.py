import sys
from dataclasses import replace

import numpy as np
import pytest

from hpcval.batch.experiment.candidate import Candidate
from hpcval.engine.context import TaskContext
from hpcval.engine.errors import InputError
from hpcval.engine.families.sklearn_adapter.estimator import FittedEstimator
from hpcval.engine.families.sklearn_adapter.family import SklearnFamily
from hpcval.engine.splitting.folds import Fold

SKLEARN = SklearnFamily()


def test_stored_model_reproduces_the_estimator(make_rows):
    from sklearn.neighbors import KNeighborsClassifier

    rows, x = make_rows(4), make_rows(seed=1).x
    rows = rows.take(np.flatnonzero(rows.y != 1))
    params = {"estimator": "sklearn.neighbors.KNeighborsClassifier", "n_neighbors": 3}
    prediction = SKLEARN.predict(SKLEARN.fit(rows, params, TaskContext()), params, x, TaskContext(), True)
    expected = KNeighborsClassifier(3).fit(rows.x, rows.y)
    np.testing.assert_array_equal(prediction.values, expected.predict(x))
    np.testing.assert_array_equal(prediction.scores, np.insert(expected.predict_proba(x), 1, 0, axis=1))


def test_convergence_warning_marks_the_fit_as_not_converged(make_rows):
    candidates = [
        {"estimator": "sklearn.linear_model.LogisticRegression", "max_iter": max_iter}
        for max_iter in (1, 500, 1)
    ]
    result = SKLEARN.score(Fold(make_rows(), make_rows().x), candidates, TaskContext(), False)
    assert result.converged[:, 0].tolist() == [False, True, False]


def test_estimator_cannot_overwrite_the_fold(make_rows):
    rows, params = make_rows(0), {"estimator": "sklearn.linear_model.LinearRegression", "copy_X": False}
    SKLEARN.fit(rows, params, TaskContext())
    np.testing.assert_array_equal(rows.x, make_rows(0).x)


def test_estimator_cannot_overwrite_targets_or_weights(make_rows, monkeypatch):
    def overwrite_inputs(self, x, y, sample_weight):
        y[:] = sample_weight[:] = 0

    monkeypatch.setattr("sklearn.linear_model.LinearRegression.fit", overwrite_inputs)
    rows = replace(rows := make_rows(0), weights=np.ones(len(rows)))
    FittedEstimator.fit(rows, {"estimator": "sklearn.linear_model.LinearRegression"}, 0)
    np.testing.assert_array_equal(rows.y, make_rows(0).y)
    assert rows.weights.all()


@pytest.mark.parametrize("edited_path", ["standalone.py", "lab/__init__.py", "lab/inner/models.py"])
def test_editing_the_estimator_source_changes_the_candidate_key(tmp_path, monkeypatch, edited_path):
    (tmp_path / "lab" / "inner").mkdir(parents=True)
    for path in ("standalone.py", "lab/__init__.py", "lab/inner/models.py"):
        (tmp_path / path).write_text("raise SystemExit\n")
    monkeypatch.syspath_prepend(tmp_path)
    params = {"estimator": "standalone.Model" if edited_path == "standalone.py" else "lab.Model", "bags": 2}
    original_key = Candidate.create("sklearn", params, {}, 0).key
    assert Candidate.create("sklearn", params, {}, 0).key == original_key
    (tmp_path / edited_path).write_text("raise SystemExit(1)\n")
    assert Candidate.create("sklearn", params, {}, 0).key != original_key


def test_browsing_does_not_import_the_estimator(make_rows, resolve_params, tmp_path, monkeypatch):
    (tmp_path / "lab_models.py").write_text("from sklearn.svm import SVC as Model\n")
    monkeypatch.syspath_prepend(tmp_path)
    params = resolve_params(SKLEARN, make_rows(), estimator="lab_models.Model")
    SKLEARN.calibrated(params)
    SKLEARN.random(params)
    SKLEARN.get_refit_params(params, [])
    assert "lab_models" not in sys.modules
    SKLEARN.verify_params(params)
    assert sys.modules.pop("lab_models")


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"estimator": "sklearn.svm.SVM"}, "cannot be imported"),
        ({"estimator": "math.sqrt"}, "not a class with fit"),
        ({"estimator": "sklearn.svm.SVC", "gama": 1}, "did you mean 'gamma'"),
        ({"estimator": "sklearn.svm.SVC", "C": -1}, "'C' parameter"),
        ({"estimator": "sklearn.svm.SVR"}, "is a regressor"),
        ({"estimator": "sklearn.svm.LinearSVC"}, 'try scores = "decision_function"'),
    ],
)
def test_invalid_estimator_raises_an_input_error(make_rows, params, message):
    with pytest.raises(InputError, match=message):
        SKLEARN.verify_params(params)
        SKLEARN.score(Fold(make_rows(), make_rows().x), [params], TaskContext(), True)
