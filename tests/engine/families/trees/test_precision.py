"""Trees must split features and targets at any scale as they do near 1."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import csr_array

from hpcval.engine.context import TaskContext
from hpcval.engine.families.registry import get_family
from hpcval.engine.rows import Rows

FAMILY_PARAMS = {"tree": {"depth": 5}, "forest": {"trees": 8}, "boosting": {"rounds": 10}}


def make_step_rows(is_classification):
    """The features are multiples of 1/256, which every transform below represents exactly."""
    rng = np.random.default_rng(0)
    x = rng.integers(-512, 512, (400, 3)) / 256 * (rng.random((400, 3)) > 0.2)
    y = x[:, 0] + np.abs(x[:, 1]) + rng.normal(0, 0.1, 400)
    return Rows(x, (y > 1).astype(np.int32), ("a", "b")) if is_classification else Rows(x, y)


@pytest.fixture
def fit_and_predict(resolve_params):
    def predict_last_rows(family_name, rows):
        family, train = get_family(family_name), rows.take(np.arange(300))
        params = resolve_params(family, train, **FAMILY_PARAMS[family_name])
        model = family.fit(train, params, TaskContext())
        y_pred = family.predict(model, params, rows.x[300:], TaskContext(), False).values
        return y_pred, model.note.get("out_of_bag")

    return predict_last_rows


@pytest.mark.parametrize("family_name", FAMILY_PARAMS)
@pytest.mark.parametrize(("factor", "offset"), [(2.0**-30, 0), (2.0**-300, 0), (2.0**200, 0), (16, 1e12)])
def test_feature_scale_does_not_change_predictions(fit_and_predict, family_name, factor, offset):
    rows = make_step_rows(is_classification=True)
    scaled_rows = replace(rows, x=rows.x * [factor, factor, 1] + [offset, offset, 0])
    if offset and family_name == "boosting":  # LightGBM gives 0 a bin of its own, so move 0 out of the range.
        rows = replace(rows, x=rows.x + np.array([8, 8, 0]))
    expected, expected_oob_error = fit_and_predict(family_name, rows)
    actual, oob_error = fit_and_predict(family_name, scaled_rows)
    assert np.mean(expected != rows.y[300:]) < 0.15
    assert (actual == expected).all()
    assert oob_error == expected_oob_error


@pytest.mark.parametrize("family_name", FAMILY_PARAMS)
def test_feature_scale_does_not_change_predictions_with_missing_values(fit_and_predict, family_name):
    rows = make_step_rows(is_classification=True)
    x = np.where((rows.x > 1) | (np.arange(400) % 9 == 0)[:, None], np.nan, rows.x)
    expected, _ = fit_and_predict(family_name, replace(rows, x=x))
    actual, _ = fit_and_predict(family_name, replace(rows, x=x * 2.0**-300))
    assert (actual == expected).all()


@pytest.mark.parametrize("family_name", FAMILY_PARAMS)
def test_sparse_feature_scale_does_not_change_predictions(fit_and_predict, family_name):
    rows = make_step_rows(is_classification=True)
    expected, _ = fit_and_predict(family_name, replace(rows, x=csr_array(rows.x)))
    actual, _ = fit_and_predict(family_name, replace(rows, x=csr_array(rows.x * [2.0**-30, 1, 1])))
    assert (actual == expected).all()


@pytest.mark.parametrize("family_name", FAMILY_PARAMS)
def test_small_values_are_split_beside_an_outlier(fit_and_predict, family_name):
    rows = make_step_rows(is_classification=True)
    x = rows.x * 1e-9
    x[0] = 1
    assert np.mean(fit_and_predict(family_name, replace(rows, x=x))[0] != rows.y[300:]) < 0.15


@pytest.mark.parametrize("family_name", FAMILY_PARAMS)
@pytest.mark.parametrize(("factor", "offset"), [(1e-9, 0), (1, 1e9)])
def test_target_scale_does_not_change_the_error(fit_and_predict, family_name, factor, offset):
    rows = make_step_rows(is_classification=False)
    expected, _ = fit_and_predict(family_name, rows)
    actual, _ = fit_and_predict(family_name, replace(rows, y=rows.y * factor + offset))
    actual_mse = np.mean(((actual - offset) / factor - rows.y[300:]) ** 2)
    assert actual_mse == pytest.approx(np.mean((expected - rows.y[300:]) ** 2), rel=0.1)


def test_data_revision_marks_only_affected_data():
    from sklearn.datasets import load_breast_cancer, load_diabetes, load_digits, load_wine

    family = get_family("tree")
    for load_dataset in (load_breast_cancer, load_diabetes, load_digits, load_wine):
        x, y = load_dataset(return_X_y=True)
        assert family.get_data_revision(Rows(x, y.astype(float))) == 0
        assert family.get_data_revision(Rows(x * 1e-9, y.astype(float))) == 1
