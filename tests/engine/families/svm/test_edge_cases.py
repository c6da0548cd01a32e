"""Inputs on which SVM solvers tend to hang, crash or return NaN."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.datasets import load_iris

from hpcval.engine.context import TaskContext
from hpcval.engine.errors import InputError
from hpcval.engine.families.svm.family import SvmFamily
from hpcval.engine.rows import Rows
from hpcval.engine.splitting.folds import Fold
from tests.engine.families.svm.problems import (
    FORMULATIONS,
    KERNELS,
    fit_and_predict,
    make_labelled_rows,
    make_params,
    make_problem,
)


def check_convergence(rows, params):
    """Assert that the predictions are finite, and return whether the fit converged."""
    result = SvmFamily().score(Fold(rows, rows.x), [params], TaskContext(), True)
    assert np.isfinite(result.values).all() and (result.scores is None or np.isfinite(result.scores).all())
    assert np.isfinite(fit_and_predict(rows, params, rows.x).values).all()
    return result.converged.all()


def test_overflowing_polynomial_does_not_converge():
    assert not check_convergence(
        make_labelled_rows(*load_iris(return_X_y=True)),
        make_params(kernel="polynomial", degree=8, gamma=1000),
    )


def test_one_huge_feature():
    rows, params = make_problem(row_count=60), make_params(kernel="linear")
    rows.x[::2, 0] = 99999
    model = SvmFamily().fit(rows, params, TaskContext())
    margins = SvmFamily().predict(model, params, rows.x, TaskContext(), True).scores[np.arange(60), rows.y]
    assert model.converged
    assert np.delete(margins, model.arrays["support"]).min() > 0.99
    assert margins[model.arrays["support"]].max() < 1.01
    assert not check_convergence(rows, make_params(kernel="polynomial", gamma=1.0))


@pytest.mark.parametrize("matrix_type", [np.array, csr_array])
def test_large_feature_offset_loses_no_precision(matrix_type):
    rows, params = make_problem(), make_params(gamma=0.5, tolerance=1e-6)
    shifted = matrix_type(np.pad(rows.x + np.array([0, 1e5, 0, -1e5, 0]), ((0, 0), (200, 200))))
    actual = fit_and_predict(replace(rows, x=shifted), params, shifted, with_scores=True).scores
    assert actual == pytest.approx(fit_and_predict(rows, params, rows.x, with_scores=True).scores, abs=2e-4)


def test_nu_svc_on_near_duplicates_has_no_margin():
    x = 1 + 1e-9 * np.random.default_rng(0).normal(size=(6, 2))
    assert not check_convergence(make_labelled_rows(x, np.arange(6) % 2), make_params("nu-svc"))


def test_unreachable_tolerance_stops_at_max_iter():
    assert not check_convergence(make_problem(row_count=40), make_params(tolerance=1e-300))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("formulation", FORMULATIONS)
def test_degenerate_rows(formulation, kernel):
    rows, params = make_problem(formulation, 8), make_params(formulation, kernel=kernel)
    for x in rows.x * 0, rows.x[:, :0], rows.x * 1e-200, rows.x * 1e200:
        check_convergence(replace(rows, x=x), params)
    for row_count in 1, 2, 3:
        check_convergence(
            rows.take(np.arange(row_count)), params | {"probability": formulation != "one-class"}
        )
    check_convergence(rows, params | {"nu": 1.0, "epsilon": 100.0})


def test_classes_absent_from_training_are_never_predicted():
    rows = make_problem(class_count=4)
    for training_classes in [2], [1, 3]:
        train = rows.take(np.flatnonzero(np.isin(rows.y, training_classes)))
        actual = fit_and_predict(train, make_params(), rows.x, with_scores=True)
        assert np.unique(actual.values).tolist() == training_classes
        assert actual.scores.argmax(axis=1).tolist() == actual.values.tolist()


def test_grouped_duplicates_do_not_cause_overconfident_probabilities():
    rng, groups = np.random.default_rng(0), np.arange(100).repeat(4)
    x = rng.normal(size=(100, 5))
    rows = replace(make_labelled_rows(x[groups], groups % 2), groups=groups)
    actual = fit_and_predict(rows, make_params(C=100, gamma=1.0, probability=True), x, with_scores=True)
    assert np.abs(actual.scores - 0.5).max() < 0.3


def test_classes_of_one_group_each_still_get_probabilities():
    rows = make_problem()
    rows.x[:, 0] += 5 * rows.y
    actual = fit_and_predict(
        replace(rows, groups=rows.y), make_params(probability=True), rows.x, with_scores=True
    )
    assert actual.scores[np.arange(len(rows)), rows.y].min() > 0.5


def test_an_infeasible_nu_in_one_fold_does_not_converge():
    assert not check_convergence(
        make_labelled_rows(make_problem().x, np.arange(200) < 10), make_params("nu-svc", nu=0.5)
    )


@pytest.mark.parametrize(
    ("params", "message"),
    [
        (make_params("nu-svc", nu=0.5), r"nu = 0.5 is infeasible.*0\.1"),
        (make_params(class_weight={"rar": 2}), "did you mean 'rare'"),
        (make_params(class_weight={"rare": -1}), "class_weight: -1 is out of range"),
        (make_params(kernel="precomputed"), "serial number"),
    ],
)
def test_invalid_hyperparameters_are_rejected(params, message):
    rows = Rows(make_problem().x, (np.arange(200) < 10).astype(np.int32), ("common", "rare"))
    with pytest.raises(InputError, match=message):
        SvmFamily().resolve_params(params, rows, lambda: rows)


def test_one_class_predicts_label_1_for_inliers():
    rows = make_problem()
    for classes in ("-1", "1"), ("1", "2"):
        values = fit_and_predict(
            replace(rows, classes=classes), make_params("one-class"), np.array([[0] * 5, [9.0] * 5])
        ).values
        assert [classes[value] == "1" for value in values] == [True, False]
