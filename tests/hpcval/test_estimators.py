import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn import svm
from sklearn.datasets import make_classification
from sklearn.model_selection import (
    GridSearchCV,
    LeaveOneOut,
    StratifiedKFold,
    TimeSeriesSplit,
    cross_val_score,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.utils.estimator_checks import check_estimator

from hpcval.estimators import SVC, SVCCV, SVR

SMALL_SEARCH = {"Cs": [1, 8], "gammas": [0.25, 2], "cv": 2}


def make_dataset(class_count):
    """Return a classification problem, or a regression problem if `class_count` is 0."""
    x, y = make_classification(
        150, 6, n_informative=4, n_classes=max(2, class_count), random_state=class_count
    )
    return x, np.array(["b", "a", "c"])[y] if class_count else np.sin(x[:, 0]) + x[:, 1] * y


@pytest.mark.parametrize(
    "estimator",
    [
        SVC(),
        SVR(),
        SVCCV(**SMALL_SEARCH),
        *(
            pytest.param(estimator, marks=pytest.mark.slow)
            for estimator in (SVC(probability=True), SVC(kernel="linear"), SVR(nu=0.5), SVCCV())
        ),
    ],
    ids=repr,
)
def test_sklearn_estimator_checks(estimator):
    # As in scikit-learn's SVC, copies of a row fall into several inner folds, and a weighted row into one.
    weight_checks = {
        f"check_sample_weight_equivalence_on_{layout}_data": "inner folds" for layout in ("dense", "sparse")
    }
    expected_failures = weight_checks if getattr(estimator, "probability", False) else None
    results = check_estimator(estimator, expected_failed_checks=expected_failures, on_fail=None, on_skip=None)
    failures = [
        (result["check_name"], result["exception"]) for result in results if result["status"] == "failed"
    ]
    assert failures == []
    assert sum(result["status"] == "passed" for result in results) > 45


@pytest.mark.parametrize("class_count", [0, 2, 3])
@pytest.mark.parametrize(
    "params",
    [
        {},
        {"kernel": "linear", "C": 0.5},
        {"kernel": "poly", "degree": 2, "coef0": 1, "gamma": "auto"},
        {"kernel": "precomputed"},
        {"nu": 0.4},
    ],
    ids=str,
)
def test_predictions_and_attributes_match_sklearn(class_count, params):
    x, y = make_dataset(class_count)
    x = np.exp(x @ x[:100].T / 20) if params.get("kernel") == "precomputed" else x
    params = params | {"tol": 1e-6} | ({"decision_function_shape": "ovo"} if class_count else {})
    name = "SVC" if class_count else "SVR"
    name = f"Nu{name}" if "nu" in params else name
    actual, expected = (
        estimator_class(**params).fit(x[:100], y[:100])
        for estimator_class in (SVC if class_count else SVR, getattr(svm, name))
    )
    assert actual.support_.tolist() == expected.support_.tolist()
    for attribute in ("dual_coef_", "intercept_", "support_vectors_", "coef_"):
        assert hasattr(actual, attribute) == hasattr(expected, attribute)
        assert getattr(actual, attribute, 0) == pytest.approx(
            getattr(expected, attribute, 0), rel=1e-2, abs=5e-3
        )
    method = "decision_function" if class_count else "predict"
    assert getattr(actual, method)(x[100:]) == pytest.approx(getattr(expected, method)(x[100:]), abs=1e-3)
    assert actual.score(x[100:], y[100:]) == pytest.approx(expected.score(x[100:], y[100:]), abs=1e-4)


@pytest.mark.parametrize("class_weight", [None, "balanced", {"a": 3}])
def test_weights_duplicates_sparse_input_and_threads(class_weight):
    x, y = make_dataset(3)
    x, y = np.vstack([x, x[:40]]), np.append(y, y[:40])
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y)) if class_weight != "balanced" else None
    params = {"gamma": 0.2, "tol": 1e-6, "class_weight": class_weight, "decision_function_shape": "ovo"}
    actual = SVC(**params, n_jobs=2).fit(csr_array(x), y, weights)
    expected = svm.SVC(**params).fit(x, y, weights)
    assert actual.decision_function(x) == pytest.approx(expected.decision_function(x), abs=1e-3)
    assert actual.n_support_.sum() == len(actual.support_) == actual.dual_coef_.shape[1]
    first_end, second_end, _ = np.cumsum(actual.n_support_)
    assert actual.dual_coef_[0, :first_end].sum() == pytest.approx(
        -actual.dual_coef_[0, first_end:second_end].sum()
    )


def test_probabilities_with_duplicate_rows():
    rng = np.random.default_rng(0)
    x = rng.integers(0, 2, (600, 2)).astype(float)
    y = rng.random(600) < np.where(x[:, 0], 0.9, 0.1)
    probabilities = SVC(probability=True).fit(x, y).predict_proba([[0, 0], [1, 1]])
    assert probabilities[:, 1] == pytest.approx([0.1, 0.9], abs=0.05)


@pytest.mark.parametrize("cv", [4, TimeSeriesSplit(3)], ids=str)
def test_svccv_matches_a_grid_search_over_a_pipeline(cv):
    x, y = (array[:148] for array in make_dataset(2))
    actual = SVCCV(Cs=[0.5, 4, 32], gammas=[0.125, 1], cv=cv, tol=1e-6).fit(x, y)
    expected = GridSearchCV(
        make_pipeline(MinMaxScaler((-1, 1)), svm.SVC(tol=1e-6)),
        {"svc__C": actual.Cs, "svc__gamma": actual.gammas},
        cv=StratifiedKFold(4, shuffle=True, random_state=0) if cv == 4 else cv,
    ).fit(x, y)
    assert 1 - actual.cv_results_["validation"] == pytest.approx(expected.cv_results_["mean_test_score"])
    assert {"svc__C": actual.C_, "svc__gamma": actual.gamma_} == expected.best_params_
    assert actual.predict(x).tolist() == expected.predict(x).tolist()
    assert actual.best_estimator_.predict(x).tolist() == expected.predict(x).tolist()


def test_svccv_leave_one_out_matches_sklearn():
    x, y = (array[:20] for array in make_dataset(2))
    search = SVCCV(Cs=[4], gammas=[0.5], cv=LeaveOneOut(), tol=1e-6).fit(x, y)
    pipeline = make_pipeline(MinMaxScaler((-1, 1)), svm.SVC(C=4, gamma=0.5, tol=1e-6))
    accuracies = cross_val_score(pipeline, x, y, cv=LeaveOneOut())
    assert 1 - search.cv_results_["validation"] == pytest.approx(accuracies.mean())


def test_svccv_counts_errors_by_class_weight():
    x, y = make_dataset(3)
    x, y = x[(y != "a") | (np.arange(150) < 40)], y[(y != "a") | (np.arange(150) < 40)]
    weighted, balanced = (
        SVCCV(**SMALL_SEARCH, class_weight="balanced", metric=metric).fit(x, y).cv_results_["validation"]
        for metric in ("error", "balanced-error")
    )
    assert weighted == pytest.approx(balanced)


def test_svccv_keeps_groups_together():
    rng = np.random.default_rng(0)
    x, y, groups = (
        rng.normal(size=(40, 5)).repeat(5, 0),
        (np.arange(40) % 2).repeat(5),
        np.arange(200) // 5,
    )
    search = SVCCV(Cs=[32], gammas=[8])
    assert search.fit(x, y).cv_results_["validation"] < 0.05
    assert search.fit(x, y, groups).cv_results_["validation"] > 0.3


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (SVC(C=-1), "C: -1 is out of range"),
        (SVC(kernel="rfb"), "did you mean"),
        (SVCCV(metric="mse"), "not supported"),
    ],
)
def test_errors_name_the_invalid_argument(estimator, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(*make_dataset(2))
