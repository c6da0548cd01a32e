"""A run file's SVR is independent of the target's unit, unless epsilon is given."""

import numpy as np
import pytest
from sklearn.compose import TransformedTargetRegressor
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR, NuSVR

from hpcval.batch.results.final_models import open_model
from hpcval.engine.context import TaskContext

SECTIONS = '[validation]\nfolds = 3\n[select]\nmetric = "r2"\n[preprocess]\nscale = "none"\n[[model]]\n'
SVM = SECTIONS + 'family = "svm"\nC = 3\ngamma = 0.2\ntolerance = 1e-6\n'


@pytest.mark.parametrize("factor", [1e-6, 1000])
@pytest.mark.parametrize(
    ("keys", "estimator_class", "is_scaled"),
    [
        ("", SVR, True),
        ('formulation = "nu"', NuSVR, True),
        ("epsilon = 0.1", SVR, False),
        ("scale_target = false", SVR, False),
    ],
)
def test_folds_and_final_model_match_sklearn(
    evaluate_table, regression_columns, factor, keys, estimator_class, is_scaled
):
    x, y = np.column_stack([regression_columns[name] for name in "abc"]), regression_columns["y"] * factor
    results = evaluate_table(regression_columns | {"y": y}, SVM + keys)
    oracle = estimator_class(C=3, gamma=0.2, tol=1e-6)
    if is_scaled:
        oracle = TransformedTargetRegressor(oracle, transformer=StandardScaler())
    splits, tolerance = results.plan.splits, 1e-3 * y.std()
    training_indices, positions = splits.get_training_indices(0), splits.get_fold_slice(0)
    expected = oracle.fit(x[training_indices], y[training_indices]).predict(
        x[splits.prediction_indices[positions]]
    )
    assert results.predictions.values[0, positions] == pytest.approx(expected, abs=tolerance)
    final = open_model(results.plan.run.store, results.final_model_key)
    y_pred = final.predict(x, False, TaskContext()).values
    assert y_pred == pytest.approx(oracle.fit(x, y).predict(x), abs=tolerance)
    assert ("scale_target" in results.plan.candidates[0].params) == is_scaled


def test_both_values_of_a_searched_flag_are_shown(evaluate_table, regression_columns):
    candidates = evaluate_table(regression_columns, SVM + "scale_target = [false, true]").plan.candidates
    assert [candidate.settings["scale_target"] for candidate in candidates] == [False, True]
