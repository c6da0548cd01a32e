"""The `boosting` family, compared with LightGBM's Python package."""

import subprocess
import sys
from dataclasses import replace

import lightgbm
import numpy as np
import pytest
from scipy.sparse import csr_array

from hpcval.engine.context import Checkpoint, TaskContext
from hpcval.engine.errors import InputError
from hpcval.engine.families.trees import boosting_data, boosting_trainer
from hpcval.engine.families.trees.gradient_boosting import GradientBoostingFamily
from hpcval.engine.rows import Rows, dense
from hpcval.engine.splitting.folds import Fold

BOOSTING, SEED = GradientBoostingFamily(), 5
PARAMS = {"rounds": 12, "leaves": 9, "leaf_size": 5, "lambda": 2.0, "features": 0.5, "subsample": 0.8}
LIGHTGBM_PARAMS = {
    **{"num_leaves": 9, "min_data_in_leaf": 5, "min_data_per_group": 5, "lambda_l2": 2.0},
    **{"feature_fraction_bynode": 0.5, "bagging_fraction": 0.8, "bagging_freq": 1},
    **{"seed": SEED, "num_threads": 1, "force_col_wise": True, "verbosity": -1},
}


def predict_outputs(rows, params, x, checkpoint=None):
    model = BOOSTING.fit(rows, params, TaskContext(seed=SEED, checkpoint=checkpoint or Checkpoint()))
    prediction = BOOSTING.predict(model, params, x, TaskContext(), bool(rows.classes))
    return prediction.scores if rows.classes else prediction.values, model.note


def make_mixed_rows(make_rows, class_count, seed):
    """Feature 0 is categorical, with levels that span several 32-bit words. All have missing values."""
    rows = make_rows(class_count, 2000, seed=seed)
    rows.x[:, 0] = (np.clip(rows.x[:, 0] * 10 + 35, 0, 69).astype(int) * 11) % 70
    rows.x[np.random.default_rng(seed + 9).random(rows.x.shape) < 0.1] = np.nan
    return replace(rows, levels=(70, 0, 0, 0, 0, 0))


@pytest.mark.parametrize(
    ("class_count", "objective"), [(0, "regression"), (0, "poisson"), (2, "binary"), (4, "multiclass")]
)
@pytest.mark.parametrize("data_kind", ["weighted", "sparse", "mixed"])
def test_predictions_equal_lightgbm(make_rows, resolve_params, class_count, objective, data_kind):
    rows, test = (
        make_mixed_rows(make_rows, class_count, seed)
        if data_kind == "mixed"
        else make_rows(class_count, 400, seed=seed)
        for seed in (0, 1)
    )
    rows, x = replace(rows, y=np.abs(rows.y)), test.x
    if data_kind == "weighted":
        # Weights are normalised to mean 1, and the rounding would break a tie differently with four classes.
        rows = replace(rows, weights=np.resize([0.5, 1.5] if class_count == 4 else [1.0, 3.0], len(rows)))
    if data_kind == "mixed" and objective == "poisson":  # Categories are regularised at a mean target of 1.
        rows = replace(rows, y=rows.y / rows.y.mean())
    if data_kind == "sparse":
        rows, x = replace(rows, x=csr_array(rows.x * (rows.x > 0))), csr_array(x * (x > 0))
    params = resolve_params(BOOSTING, rows, **PARAMS, **{"loss": "poisson"} if objective == "poisson" else {})
    actual, _ = predict_outputs(rows, params, x)
    reference_params = LIGHTGBM_PARAMS | {
        "objective": objective,
        "num_class": class_count if class_count > 2 else 1,
    }
    categorical_indices = np.flatnonzero(rows.levels).tolist()
    dataset = lightgbm.Dataset(
        dense(rows.x), rows.y, weight=rows.weights, categorical_feature=categorical_indices
    )
    expected = lightgbm.train(reference_params, dataset, 12).predict(dense(x))
    np.testing.assert_allclose(actual[:, 1] if class_count == 2 else actual, expected, rtol=1e-5)


@pytest.mark.parametrize(("class_count", "absent_class"), [(3, 0), (4, 1)])
def test_absent_class_has_probability_zero(make_rows, resolve_params, class_count, absent_class):
    rows = make_rows(class_count)
    rows, params = rows.take(np.flatnonzero(rows.y != absent_class)), resolve_params(BOOSTING, rows, **PARAMS)
    relabelled = Rows(rows.x, rows.y - (rows.y > absent_class), rows.classes[1:])
    expected = np.insert(predict_outputs(relabelled, params, rows.x)[0], absent_class, 0, axis=1)
    np.testing.assert_allclose(predict_outputs(rows, params, rows.x)[0], expected)


def test_missing_value_unseen_in_training_takes_the_larger_child(resolve_params):
    x = np.arange(100.0)[:, None]
    rows = Rows(x, 1.0 * (x[:, 0] >= 30))
    params = resolve_params(BOOSTING, rows, leaves=2, rounds=1)
    y_pred, _ = predict_outputs(rows, params, np.array([[np.nan], [99], [0]]))
    assert y_pred[0] == y_pred[1] > y_pred[2]


def test_poisson_loss_checks_the_target(make_rows, resolve_params):
    rows = replace(make_rows(0), y=np.zeros(120))
    assert not predict_outputs(rows, resolve_params(BOOSTING, rows, loss="poisson"), rows.x)[0].any()
    with pytest.raises(InputError, match="at least 0; got -1"):
        resolve_params(BOOSTING, replace(rows, y=rows.y - 1), loss="poisson")


def test_candidates_share_the_bins_of_a_fold(make_rows, resolve_params, monkeypatch):
    rows, calls, dataset_class = make_rows(), [], boosting_data.Dataset
    candidates = [resolve_params(BOOSTING, rows, **params) for params in ({"leaf_size": 70}, PARAMS)]
    expected, _ = predict_outputs(rows, candidates[1], rows.x)
    monkeypatch.setattr(boosting_data, "Dataset", lambda *args: calls.append(args) or dataset_class(*args))
    fold = Fold(rows, rows.x)
    results = [BOOSTING.score(fold, [params], TaskContext(seed=SEED), True) for params in candidates]
    assert len(calls) == 1
    np.testing.assert_array_equal(results[1].scores[0], expected)


class RecordingCheckpoint(Checkpoint):
    def __init__(self, state=None):
        self.state, self.saved_states = state, []

    def load(self, name):
        return self.state

    def save(self, name, get_state):
        self.saved_states.append(get_state())


@pytest.mark.parametrize("class_count", [0, 3])
@pytest.mark.parametrize("early_stopping", [False, True])
def test_fit_resumes_from_every_segment(make_rows, resolve_params, monkeypatch, class_count, early_stopping):
    rows, checkpoint = make_mixed_rows(make_rows, class_count, 0), RecordingCheckpoint()
    params = resolve_params(BOOSTING, rows, **PARAMS | {"rounds": 23}, early_stopping=early_stopping)
    unsampled_params = params | {"features": 1.0, "subsample": 1.0}
    unsegmented, _ = predict_outputs(rows, unsampled_params, rows.x)
    monkeypatch.setattr(boosting_trainer, "SEGMENT_OPERATIONS", 0)
    np.testing.assert_allclose(predict_outputs(rows, unsampled_params, rows.x)[0], unsegmented, rtol=1e-6)
    expected = predict_outputs(rows, params, rows.x, checkpoint)
    assert len(checkpoint.saved_states) == 4
    for index, state in enumerate(checkpoint.saved_states):
        resumed_checkpoint = RecordingCheckpoint(state)
        np.testing.assert_equal(predict_outputs(rows, params, rows.x, resumed_checkpoint), expected)
        assert len(resumed_checkpoint.saved_states) == 4 - index


def test_fit_is_silent_and_imports_no_heavy_library():
    script = """
import sys, numpy as np, hpcval
from hpcval.engine.context import TaskContext
from hpcval.engine.families.registry import get_family
from hpcval.engine.rows import Rows, dense
params = {"rounds": 3, "leaves": 4, "leaf_size": 20, "rate": 0.1}
get_family("boosting").fit(Rows(np.eye(5), np.arange(5.0)), params, TaskContext())
assert not {"sklearn", "pandas", "scipy"} & set(sys.modules)
"""
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (process.returncode, process.stdout, process.stderr) == (0, "", "")
