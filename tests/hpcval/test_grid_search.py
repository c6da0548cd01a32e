"""hpcval.GridSearchCV against scikit-learn's, on searches like those of its examples."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn import config_context, model_selection
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_diabetes, load_digits, load_iris, make_classification
from sklearn.decomposition import PCA
from sklearn.exceptions import FitFailedWarning
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import ElasticNet, Lasso, LinearRegression, LogisticRegression, Ridge
from sklearn.metrics import fbeta_score, make_scorer
from sklearn.model_selection import GroupKFold, RepeatedKFold, StratifiedShuffleSplit, TimeSeriesSplit
from sklearn.neighbors import KernelDensity, KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, OneHotEncoder, StandardScaler
from sklearn.svm import SVC, SVR
from sklearn.utils.estimator_checks import check_estimator

import hpcval

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore:.*converge")

IRIS = load_iris(return_X_y=True)
DIABETES = tuple(array[:150] for array in load_diabetes(return_X_y=True))
BINARY = make_classification(120, 6, weights=[0.7], flip_y=0.1, random_state=0)
WEIGHTS = np.random.default_rng(0).uniform(0.2, 3, 150)


def compare_searches(estimator, grid, data, shared_fraction=1, tolerance=2e-3, fit_params=None, **options):
    """Assert that both searches agree, and that the engine fitted `shared_fraction`. Return hpcval's."""
    actual, expected = (
        search_class(estimator, grid, **{"cv": 3} | options).fit(*data, **fit_params or {})
        for search_class in (hpcval.GridSearchCV, model_selection.GridSearchCV)
    )
    assert list(actual.cv_results_) == list(expected.cv_results_)
    for key, values in expected.cv_results_.items():
        if key.startswith(("split", "mean", "std")) and not key.endswith("time"):
            expected_values = pytest.approx(values, rel=tolerance, abs=tolerance, nan_ok=True)
            assert actual.cv_results_[key] == expected_values, key
    public_names = {name for name in vars(expected) if not name.startswith("_")}
    assert public_names <= vars(actual).keys()
    assert getattr(actual, "best_index_", None) == getattr(expected, "best_index_", None)
    assert repr(getattr(actual, "best_estimator_", None)) == repr(getattr(expected, "best_estimator_", None))
    if shared_fraction is not None:
        fit_count = len(expected.cv_results_["params"]) * expected.n_splits_
        assert actual.shared_fit_count_ == round(shared_fraction * fit_count)
    return actual


def test_list_of_grids_with_ties_and_a_kernel_that_is_not_convex():
    grid = [
        {"svc__kernel": ["linear"], "svc__C": [10, 1], "svc__gamma": [1, 2]},
        {"svc__kernel": ["rbf", "sigmoid"], "svc__gamma": ["scale", 0.1]},
    ]
    search = compare_searches(make_pipeline(MinMaxScaler(), SVC()), grid, IRIS, 0.75)
    assert pickle.loads(pickle.dumps(search)).score(*IRIS) == search.score(*IRIS) > 0.9
    assert clone(search).get_params()["cv"] == 3


def test_several_metrics_with_training_scores():
    scoring = {"auc": "roc_auc", "f2": make_scorer(fbeta_score, beta=2)}
    grid = {"C": [0.3, 3], "class_weight": [None, "balanced"]}
    search = compare_searches(SVC(), grid, BINARY, scoring=scoring, refit="auc", return_train_score=True)
    assert search.corrected_score_.low < search.corrected_score_.value < search.corrected_score_.high


@pytest.mark.parametrize(
    ("estimator", "grid"),
    [
        (Ridge(), {"alpha": [0, 0.1, 10]}),
        (ElasticNet(), {"alpha": [0.01, 1], "l1_ratio": [0.3, 1]}),
        (SVR(kernel="poly", degree=2, coef0=1), {"C": [1, 30], "epsilon": [5]}),
    ],
    ids=repr,
)
def test_weighted_regression(estimator, grid):
    compare_searches(estimator, grid, DIABETES, fit_params={"sample_weight": WEIGHTS})


def test_failed_fits_get_the_error_score():
    with pytest.warns(FitFailedWarning):
        compare_searches(SVC(), {"C": [-1, 1]}, BINARY, 0.5, error_score=0)
    with pytest.raises(ValueError, match="'C' parameter"):
        hpcval.GridSearchCV(SVC(), {"C": [-1, 1]}, error_score="raise").fit(*BINARY)


def test_solver_that_stops_early_keeps_its_own_answer():
    estimator = LogisticRegression(solver="lbfgs")
    compare_searches(estimator, {"max_iter": [2, 500]}, IRIS, 0.5, 0.01, scoring="neg_log_loss")


def test_corrected_score_removes_the_selection_bias_on_noise():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(60, 30)), np.arange(60) % 2
    estimator = make_pipeline(make_column_transformer(("passthrough", [0])), KNeighborsClassifier(1))
    grid = {"columntransformer__transformers": [[("column", "passthrough", [index])] for index in range(20)]}
    search = hpcval.GridSearchCV(estimator, grid, cv=2).fit(x, y)
    assert search.corrected_score_.value < search.best_score_ - 0.04
    assert search.corrected_score_.low < 0.5 < search.corrected_score_.high


@pytest.mark.slow
class TestExamples:
    def test_digits_with_a_refit_function(self):
        x, y = (array[:400] for array in load_digits(return_X_y=True))
        grid = [{"gamma": [1e-3, 1e-4], "C": [1, 100]}, {"kernel": ["linear"], "C": [1, 10]}]

        def select_most_precise(results):
            return int(np.argmax(results["mean_test_precision"] * (results["mean_test_recall"] > 0.5)))

        options = {"scoring": ["precision", "recall"], "refit": select_most_precise}
        assert compare_searches(SVC(), grid, (x, y == 8), **options).corrected_score_ is None

    def test_rbf_heat_map_with_shuffled_splits_and_threads(self):
        grid = {"C": np.logspace(-1, 5, 4), "gamma": np.logspace(-4, 2, 4)}
        cv = StratifiedShuffleSplit(3, test_size=0.2, random_state=42)
        expected = compare_searches(SVC(), grid, IRIS, cv=cv).cv_results_["mean_test_score"]
        search = hpcval.GridSearchCV(SVC(), grid, cv=cv, n_jobs=2).fit(*IRIS)
        assert search.cv_results_["mean_test_score"].tolist() == expected.tolist()

    def test_steps_as_hyperparameters(self):
        estimator = Pipeline([("scale", StandardScaler()), ("reduce", "passthrough"), ("model", SVC())])
        grid = [
            {"reduce": [PCA()], "reduce__n_components": [2, 4], "model__C": [1, 10]},
            {"reduce": [SelectKBest(k=3)], "model": [LogisticRegression(), KNeighborsClassifier()]},
        ]
        compare_searches(estimator, grid, BINARY, 5 / 6)

    def test_data_frame_with_mixed_columns_and_groups(self):
        x, y = BINARY
        frame = pd.DataFrame({"a": np.where(x[:, 1] > 1, np.nan, x[:, 0]), "b": x[:, 2], "site": x[:, 3] > 0})
        frame.index = frame.index[::-1]
        columns = make_column_transformer((SimpleImputer(), ["a", "b"]), (OneHotEncoder(), ["site"]))
        search = compare_searches(
            make_pipeline(columns, LogisticRegression(class_weight={"yes": 3})),
            {"logisticregression__C": [0.01, 1]},
            (frame, pd.Series(np.array(["no", "yes"])[y], frame.index)),
            cv=GroupKFold(3),
            scoring=["roc_auc", "neg_log_loss"],
            refit="neg_log_loss",
            fit_params={"groups": np.arange(120) % 20},
        )
        assert search.feature_names_in_.tolist() == ["a", "b", "site"]
        assert search.corrected_score_.value == pytest.approx(search.best_score_, abs=0.05)

    @pytest.mark.parametrize("l1_ratio", [0, 1])
    def test_multinomial_logistic_regression(self, l1_ratio):
        model = LogisticRegression(l1_ratio=l1_ratio, tol=1e-7, max_iter=5000)
        grid = {"logisticregression__alpha": [0.5, 10]}
        compare_searches(make_pipeline(StandardScaler(), model), grid, IRIS, scoring="neg_log_loss")

    @pytest.mark.parametrize(
        "cv", [TimeSeriesSplit(3), RepeatedKFold(n_splits=2, n_repeats=2, random_state=0)]
    )
    def test_least_squares(self, cv):
        grid = [{"model": [Lasso()], "model__alpha": [100, 10, 0.1]}, {"model": [LinearRegression()]}]
        estimator = Pipeline([("model", Lasso())])
        search = compare_searches(estimator, grid, DIABETES, cv=cv, scoring="neg_root_mean_squared_error")
        assert search.corrected_score_.value == pytest.approx(search.best_score_, rel=0.1)

    def test_sparse_input_with_weights_in_a_pipeline(self):
        estimator = make_pipeline(MaxAbsScaler(), SVC(class_weight="balanced"))
        data, fit_params = (csr_array(IRIS[0]), IRIS[1]), {"svc__sample_weight": WEIGHTS}
        compare_searches(estimator, {"svc__C": [1, 10]}, data, fit_params=fit_params)

    def test_routed_weights_and_scorers_that_inspect_the_estimator(self):
        compare_searches(SVC(), {"C": [1, 9]}, IRIS, 0, scoring=lambda model, x, y: -model.n_support_.sum())
        compare_searches(KernelDensity(), {"bandwidth": [0.1, 1]}, IRIS[:1], 0)
        with config_context(enable_metadata_routing=True):
            estimator = Ridge().set_fit_request(sample_weight=True).set_score_request(sample_weight=False)
            compare_searches(estimator, {"alpha": [1, 9]}, DIABETES, 0, fit_params={"sample_weight": WEIGHTS})

    def test_nested_cross_validation(self):
        actual, expected = (
            model_selection.cross_val_score(search_class(SVC(), {"C": [1, 10, 100]}, cv=3), *IRIS, cv=3)
            for search_class in (hpcval.GridSearchCV, model_selection.GridSearchCV)
        )
        assert actual.tolist() == expected.tolist()

    def test_estimator_checks_that_sklearn_passes(self):
        estimator, grid = SVC(), {"C": [0.1, 1]}
        actual, expected = (
            {
                result["check_name"]
                for result in check_estimator(search, on_fail=None, on_skip=None)
                if result["status"] == "failed"
            }
            for search in (
                search_class(estimator, grid, cv=2, error_score="raise")
                for search_class in (hpcval.GridSearchCV, model_selection.GridSearchCV)
            )
        )
        assert actual <= expected
