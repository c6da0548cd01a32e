"""LIBSVM's results on public data, from a single fit and from one point of a multi-C grid.

Both solvers stop within the same tolerance but not at the same point, so a row that is very near the decision
boundary may be classified differently.
"""

import numpy as np
import pytest
from sklearn.preprocessing import MinMaxScaler

from benchmarks.datasets import load_indian_pines, read_libsvm
from hpcval.engine.context import TaskContext
from hpcval.engine.families.svm.family import SvmFamily
from hpcval.engine.rows import Rows
from hpcval.engine.splitting.folds import Fold
from tests.engine.families.svm.problems import fit_and_predict, fit_svm_model, make_labelled_rows, make_params


def predict_from_single_fit(train, params, x_test):
    return fit_and_predict(train, params, x_test).values


def predict_from_grid(train, params, x_test):
    """Predict with the model at `params["C"]`, which the grid warm-starts from two smaller values of C."""
    candidates = [params | {"C": params["C"] * factor} for factor in (1 / 16, 1 / 4, 1, 4)]
    result = SvmFamily().score(Fold(train, x_test), candidates, TaskContext(), False)
    assert result.converged.all()
    return result.values[2]


@pytest.fixture(params=[predict_from_single_fit, predict_from_grid], ids=["single-fit", "grid"])
def predict(request):
    return request.param


def scale_features(x_train, x_test):
    scaler = MinMaxScaler((-1, 1)).fit(x_train)
    return (scaler.transform(x) * (scaler.data_range_ > 0) for x in (x_train, x_test))


def count_correct(predict, x_train, y_train, x_test, y_test, params):
    class_indices = predict(make_labelled_rows(x_train, y_train), params, x_test)
    return np.sum(np.unique(y_train)[class_indices] == y_test)


@pytest.mark.parametrize(
    ("name", "should_scale", "overrides", "expected_correct", "max_difference"),
    [
        ("svmguide1", False, {}, 2677, 1),
        ("svmguide1", True, {}, 3846, 1),
        ("svmguide1", True, {"C": 2, "gamma": 2}, 3875, 1),
        ("svmguide3", False, {}, 1, 1),
        ("svmguide3", True, {}, 5, 1),
        ("svmguide3", True, {"C": 128, "gamma": 0.125}, 36, 1),
        ("satimage", True, {"C": 16, "gamma": 1}, 1826, 3),
        ("dna", False, {"C": 8, "gamma": 2**-6}, 1132, 3),
        ("letter.gz", True, {"C": 16, "gamma": 4}, 4886, 3),
        ("a9a.xz", False, {"gamma": 0.05}, 13791, 3),
    ],
)
def test_test_set_accuracy(
    reference, predict, name, should_scale, overrides, expected_correct, max_difference
):
    path = reference / name
    x_train, y_train = read_libsvm(path)
    x_test, y_test = read_libsvm(path.with_suffix(".t" + path.suffix))
    if name == "a9a.xz":
        x_train, y_train = x_train[:5000], y_train[:5000]
    if should_scale:
        x_test = np.pad(x_test, ((0, 0), (0, x_train.shape[1] - x_test.shape[1])))
        x_train, x_test = scale_features(x_train, x_test)
    correct_count = count_correct(predict, x_train, y_train, x_test, y_test, make_params(**overrides))
    assert abs(correct_count - expected_correct) <= max_difference


def test_indian_pines(predict):
    x, y = load_indian_pines()
    train_mask = np.arange(len(y)) % 10 == 0
    y = np.unique(y[train_mask], return_index=True)[1][y - 1]  # svm-train breaks ties by order of appearance.
    x_train, x_test = scale_features(x[train_mask], x[~train_mask])
    params = make_params(C=128, gamma=2**-5)
    assert abs(count_correct(predict, x_train, y[train_mask], x_test, y[~train_mask], params) - 7524) <= 3


def test_heart_scale(reference):
    x, y = read_libsvm(reference / "heart_scale")
    model = fit_svm_model(make_labelled_rows(x, -y), make_params())
    assert model.objectives == pytest.approx([-100.877288], abs=1e-4)
    assert model.rho == pytest.approx([0.424462], abs=1e-3)  # the stopping tolerance
    assert (len(model.support_indices), np.sum(np.abs(model.coefficients) == 1)) == (132, 107)


def test_heart_scale_training_accuracy(reference, predict):
    x, y = read_libsvm(reference / "heart_scale")
    assert abs(count_correct(predict, x, y, x, y, make_params()) - 234) <= 1


def test_abalone(reference, predict):
    x, y = read_libsvm(reference / "abalone")
    x_train, x_test = scale_features(x[:3133], x[3133:])
    y_pred = predict(Rows(x_train, y[:3133]), make_params(C=10, gamma=0.5), x_test)
    assert np.mean((y_pred - y[3133:]) ** 2) == pytest.approx(4.22381, abs=1e-3)
