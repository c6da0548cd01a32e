"""Regularisers, transfer learning, auxiliary targets and hyperparameter checks of the `mlp` family."""

from dataclasses import replace

import numpy as np
import pytest

from hpcval.engine.context import TaskContext
from hpcval.engine.errors import InputError
from hpcval.engine.families.mlp.family import MlpFamily
from hpcval.engine.families.mlp.network import Network

MLP = MlpFamily()


def load_first_network(model):
    return Network.from_arrays(model.arrays, model.arrays["vectors"][0])


def test_zero_width_matches_ridge_regression(make_rows, resolve_params):
    from sklearn.linear_model import Ridge

    rows = make_rows(0)
    params = resolve_params(MLP, rows, width=0, weight_decay=0.5, optimizer="sgd", rate=0.3, batch=120)
    y_pred = MLP.predict(MLP.fit(rows, params, TaskContext()), params, rows.x, TaskContext(), False).values
    np.testing.assert_allclose(y_pred, Ridge(0.5 * 120).fit(rows.x, rows.y).predict(rows.x), atol=1e-4)


@pytest.mark.parametrize(
    "regularizer",
    [
        {"weight_decay": 0.05},
        {"l1": 0.01},
        {"l1_activations": 0.05},
        {"max_norm": 0.5},
        {"dropout": 0.5},
        {"input_noise": 0.5},
        {"weight_noise": 0.2},
        {"adversarial": 0.3},
        {"label_smoothing": 0.3},
        {"shift": 1},
        {"flip": True},
        {"zoom": 0.5},
        {"gain": 0.9},
    ],
    ids=lambda regularizer: next(iter(regularizer)),
)
def test_each_regularizer_increases_the_training_loss(make_rows, resolve_params, regularizer):
    rows = make_rows()

    def compute_training_loss(**overrides):
        model = MLP.fit(
            rows, resolve_params(MLP, rows, width=30, rate=0.03, epochs=80, **overrides), TaskContext()
        )
        assert model.converged
        return model.note["curve"]["training_loss"][-1]

    assert compute_training_loss(**regularizer) > 1.3 * compute_training_loss()


def test_max_norm_bounds_every_unit(make_rows, resolve_params):
    rows = make_rows()
    network = load_first_network(
        MLP.fit(rows, resolve_params(MLP, rows, max_norm=0.7, epochs=3), TaskContext())
    )
    assert max(np.linalg.norm(weights, axis=0).max() for weights in network.weights) == pytest.approx(0.7)


def test_transfer_learning_copies_hidden_layers_and_freezes_the_first(make_rows, resolve_params):
    source_model = MLP.fit(
        make_rows(seed=1), resolve_params(MLP, make_rows(), width=8, depth=2, epochs=5), TaskContext()
    )
    context = TaskContext(
        pretrained_models={"key": {f"model/{name}": array for name, array in source_model.arrays.items()}}
    )
    rows = make_rows(0)
    params = resolve_params(MLP, rows, start_from="key", freeze=1, epochs=2, weight_decay=0.1, max_norm=9)
    pretrained, fine_tuned = (
        load_first_network(source_model),
        load_first_network(MLP.fit(rows, params, context)),
    )
    assert fine_tuned.layer_sizes == (6, 8, 8, 1)
    np.testing.assert_array_equal(fine_tuned.weights[0], pretrained.weights[0])
    np.testing.assert_array_equal(fine_tuned.biases[0], pretrained.biases[0])
    assert 0 < np.abs(fine_tuned.weights[1] - pretrained.weights[1]).max() < 0.05
    with pytest.raises(InputError, match="takes 6 features, and this run has 4"):
        MLP.fit(make_rows(feature_count=4), params, context)
    with pytest.raises(InputError, match="has 2 hidden layers"):
        MLP.fit(rows, params | {"freeze": 3}, context)


def test_auxiliary_targets_affect_the_hidden_layers_and_are_not_predicted(make_rows, resolve_params):
    single_task_rows = make_rows()
    multi_task_rows = replace(
        single_task_rows, auxiliary=single_task_rows.x[:, :2] ** 2, auxiliary_levels=(0, 0)
    )

    def predict_scores(rows, **overrides):
        model = MLP.fit(rows, resolve_params(MLP, rows, epochs=5, **overrides), TaskContext())
        return MLP.predict(model, {}, rows.x, TaskContext(), True).scores

    multi_task_scores, single_task_scores = predict_scores(multi_task_rows), predict_scores(single_task_rows)
    assert multi_task_scores.shape == (120, 3)
    assert not np.allclose(multi_task_scores, single_task_scores)
    np.testing.assert_array_equal(predict_scores(multi_task_rows, auxiliary_weight=0.0), single_task_scores)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"epochs": 3, "steps": 9}, "keep one"),
        ({"edges": "repeat"}, "no effect without `shift`"),
        ({"freeze": 1}, "start_from"),
        ({"shift": 1, "image": [4, 4]}, "rows of 6 features"),
        ({"width": 10**6, "depth": 2}, "lower `width`"),
        ({"auxiliary_weight": 1.0}, "no effect"),
    ],
)
def test_invalid_hyperparameters_are_rejected(make_rows, resolve_params, params, message):
    with pytest.raises(InputError, match=message):
        resolve_params(MLP, make_rows(), **params)
