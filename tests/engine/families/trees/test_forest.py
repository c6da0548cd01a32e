"""The `forest` family, compared with scikit-learn's trees and forests."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn import ensemble, tree

from hpcval.engine.context import CancellationToken, TaskContext
from hpcval.engine.families.trees.evaluation import TreeEvaluator
from hpcval.engine.families.trees.forest_data import ForestData
from hpcval.engine.families.trees.forest_grower import ForestGrower
from hpcval.engine.families.trees.random_forest import RandomForestFamily
from hpcval.engine.families.trees.tree_arrays import TreeArrays
from hpcval.engine.family import Family
from hpcval.engine.splitting.folds import Fold

FOREST = RandomForestFamily()


def predict_forest(rows, params, x):
    model = FOREST.fit(rows, params, TaskContext())
    prediction = FOREST.predict(model, params, x, TaskContext(), bool(rows.classes))
    return prediction.scores if rows.classes else prediction.values, model.note["out_of_bag"]


@pytest.mark.parametrize(("class_count", "criterion"), [(0, "squared_error"), (4, "gini"), (3, "entropy")])
@pytest.mark.parametrize("data_kind", ["continuous", "discrete", "missing"])
def test_tree_with_all_features_equals_sklearn(make_rows, class_count, criterion, data_kind):
    """One group makes the bootstrap sample the whole data, and random weights prevent tied scores."""
    rng = np.random.default_rng(0)
    rows = make_rows(class_count, 3000, sample_weight=rng.uniform(1, 2, 3000), groups=np.zeros(3000, int))
    x = np.round(rows.x * (4 if data_kind == "discrete" else 4096))
    if data_kind == "missing":
        x[(rng.random(x.shape) < 0.1) | (x < -6000)] = np.nan
    params, stop = {"features": 1.0, "leaf_size": 7, "criterion": criterion}, CancellationToken()
    arrays = ForestGrower(ForestData(replace(rows, x=x), stop), params, [7]).grow_tree(0, stop)
    evaluator = TreeEvaluator(TreeArrays.from_arrays(arrays), x, np.zeros((len(x), max(1, class_count))))
    estimator_class = tree.DecisionTreeClassifier if class_count else tree.DecisionTreeRegressor
    estimator = estimator_class(criterion=criterion, max_depth=7, min_samples_leaf=7)
    estimator.fit(x, rows.y, rows.weights)
    expected = estimator.predict_proba(x) if class_count else estimator.predict(x)[:, None]
    np.testing.assert_allclose(evaluator.advance_to(1, stop), expected, atol=1e-9)


@pytest.mark.parametrize("class_count", [0, 3])
def test_forest_differs_from_sklearn_no_more_than_another_seed(make_rows, resolve_params, class_count):
    rows, x = make_rows(class_count, 200), make_rows(seed=1, row_count=500).x
    actual, oob_error = predict_forest(rows, resolve_params(FOREST, rows, trees=100, features=0.34), x)
    estimator_class = ensemble.RandomForestClassifier if class_count else ensemble.RandomForestRegressor
    first, second = (
        estimator_class(max_features=0.34, oob_score=True, random_state=seed).fit(rows.x, rows.y)
        for seed in (0, 1)
    )
    expected, other = (
        estimator.predict_proba(x) if class_count else estimator.predict(x) for estimator in (first, second)
    )
    assert np.abs(actual - expected).mean() < 1.25 * np.abs(other - expected).mean()
    assert oob_error == pytest.approx((1 - first.oob_score_) * (1 if class_count else rows.y.var()), rel=0.2)


@pytest.mark.parametrize("class_count", [0, 3])
def test_all_depths_from_one_fit_equal_separate_fits(make_rows, resolve_params, class_count):
    rows = make_rows(class_count)
    fold = Fold(rows, make_rows(seed=1).x)
    candidates = [
        resolve_params(FOREST, rows, depth=depth, trees=tree_count, features="sqrt")
        for depth in (3, "none", 1, 50)
        for tree_count in (6, 2)
    ]
    actual = FOREST.score(fold, candidates, TaskContext(), bool(class_count))
    expected = Family.score(FOREST, fold, candidates, TaskContext(), bool(class_count))
    np.testing.assert_equal(vars(actual), vars(expected))
    assert (actual.values[0] != actual.values[2]).any()


@pytest.mark.parametrize("class_count", [0, 3])
def test_sparse_data_gives_the_forest_of_dense_data(make_rows, resolve_params, class_count):
    rows = make_rows(class_count, 300, 12)
    x = np.where(rows.x < -2, np.nan, rows.x * (np.abs(rows.x) > np.linspace(0, 4, 12)))
    params = resolve_params(FOREST, rows, trees=5, features="sqrt")
    np.testing.assert_equal(
        predict_forest(replace(rows, x=csr_array(x)), params, csr_array(x)),
        predict_forest(replace(rows, x=x), params, x),
    )


def test_rows_of_zero_weight_are_ignored(make_rows, resolve_params):
    rows = make_rows(0, sample_weight=(np.arange(120) == 7).astype(float))
    assert predict_forest(rows, resolve_params(FOREST, rows, trees=20), rows.x)[0] == pytest.approx(rows.y[7])


def test_grouped_duplicates_do_not_bias_the_out_of_bag_error(make_rows, resolve_params):
    noise_rows = replace(make_rows(2), y=np.random.default_rng(1).integers(2, size=120, dtype=np.int32))
    duplicated_rows = replace(noise_rows, groups=np.arange(120)).take(np.repeat(np.arange(120), 5))
    params = resolve_params(FOREST, duplicated_rows, trees=20)
    assert FOREST.fit(replace(duplicated_rows, groups=None), params, TaskContext()).note["out_of_bag"] < 0.05
    assert FOREST.fit(duplicated_rows, params, TaskContext()).note["out_of_bag"] > 0.35
