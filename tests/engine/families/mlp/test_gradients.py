"""Backpropagation against finite differences, and Adam against its published update rule."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import log_softmax

from hpcval.engine.families.common.networks.output_heads import OutputHeads
from hpcval.engine.families.mlp.network import Network, count_parameters
from hpcval.engine.families.mlp.objective import Objective
from hpcval.engine.families.mlp.optimizers import apply_adam_step

PENALTIES = {"weight_decay": 0.1, "l1": 0.05, "l1_activations": 0.02}


def compute_reference_objective(network, rows, params, dropout_masks):
    """Evaluate the documented objective, independently of the engine's loss code."""
    h, activation_norm = rows.x, 0
    for layer, (w, b) in enumerate(zip(network.weights[:-1], network.biases, strict=False)):
        h = np.maximum(h @ w + b, 0) if network.activation == "relu" else np.tanh(h @ w + b)
        activation_norm += np.abs(h).sum(axis=1).mean()
        h = h * dropout_masks[layer] if dropout_masks else h
    remaining_outputs = h @ network.weights[-1] + network.biases[-1]
    heads = [(rows.y, len(rows.classes), 1)]
    if rows.auxiliary is not None:
        for y, class_count in zip(rows.auxiliary.T, (2, 0), strict=True):
            heads.append((y, class_count, params["auxiliary_weight"]))
    losses, smoothing = 0, params.get("label_smoothing", 0)
    for y, class_count, head_weight in heads:
        outputs, remaining_outputs = np.hsplit(remaining_outputs, [max(1, class_count)])
        if class_count:
            log_p = log_softmax(outputs, axis=1)
            loss = -(1 - smoothing) * log_p[np.arange(len(y)), y.astype(int)] - smoothing * log_p.mean(axis=1)
        else:
            loss = np.nan_to_num((outputs[:, 0] - (y - np.nanmean(y)) / np.nanstd(y)) ** 2 / 2)
        losses += head_weight * loss
    weights = network.get_flat_weights(0)
    return (
        np.average(losses, weights=rows.weights)
        + params.get("weight_decay", 0) / 2 * weights @ weights
        + params.get("l1", 0) * np.abs(weights).sum()
        + params.get("l1_activations", 0) * activation_norm
    )


def compute_numerical_gradient(function, array, step=1e-6):
    """Return central differences of `function()` with respect to `array`, which is perturbed in place."""
    gradient = np.zeros(array.size)
    for index in range(array.size):
        original = array.flat[index]
        array.flat[index] = original + step
        upper_value = function()
        array.flat[index] = original - step
        gradient[index] = (upper_value - function()) / (2 * step)
        array.flat[index] = original
    return gradient.reshape(array.shape)


def build_objective(rows, params, hidden_sizes=(5, 4), activation="tanh"):
    heads = OutputHeads.from_rows(rows, params)
    layer_sizes = [rows.x.shape[1], *hidden_sizes, heads.targets.shape[1]]
    parameters = np.random.default_rng(1).normal(0, 0.5, count_parameters(layer_sizes))
    return Objective(Network(layer_sizes, activation, parameters), heads, params)


@pytest.mark.parametrize("activation", ["relu", "tanh"])
@pytest.mark.parametrize("class_count", [0, 3])
@pytest.mark.parametrize("hidden_sizes", [(), (5, 4)])
@pytest.mark.parametrize(
    "params", [{}, PENALTIES, {"dropout": 0.4, "label_smoothing": 0.2, "auxiliary_weight": 0.5, **PENALTIES}]
)
def test_gradient_matches_finite_differences(make_rows, activation, class_count, hidden_sizes, params):
    rows = make_rows(class_count, row_count=12)
    if "auxiliary_weight" in params:
        auxiliary = np.column_stack([rows.x[:, 2] > 0, np.where(rows.x[:, 3] > 1, np.nan, rows.x[:, 4])])
        rows = replace(rows, auxiliary=auxiliary, auxiliary_levels=(2, 0), weights=np.linspace(1, 3, 12))
    objective = build_objective(rows, params, hidden_sizes, activation)
    dropout_masks = objective._draw_dropout_masks(12, np.random.default_rng(2))
    gradient = objective.compute_gradient(rows.x, np.arange(12), np.random.default_rng(2))
    network = objective.network
    expected = compute_numerical_gradient(
        lambda: compute_reference_objective(network, rows, params, dropout_masks), network.parameters
    )
    np.testing.assert_allclose(gradient, expected, atol=2e-6)


def test_adversarial_direction_is_the_sign_of_the_input_gradient(make_rows):
    rows = make_rows(row_count=10)
    objective = build_objective(rows, {})
    gradient = compute_numerical_gradient(
        lambda: compute_reference_objective(objective.network, rows, {}, []), rows.x
    )
    np.testing.assert_array_equal(
        objective.compute_input_gradient_sign(rows.x, np.arange(10)), np.sign(gradient)
    )


def test_adam_matches_the_published_update_rule():
    rng = np.random.default_rng(0)
    parameters, moments, expected, m, v = np.zeros(5), np.zeros((2, 5)), np.zeros(5), 0, 0
    for step in range(1, 30):
        g = rng.normal(size=5) * np.logspace(-9, 0, 5)
        m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
        expected -= 0.01 * m / (1 - 0.9**step) / (np.sqrt(v / (1 - 0.999**step)) + 1e-8)
        apply_adam_step(parameters, g, moments, step, {"rate": 0.01})
    np.testing.assert_allclose(parameters, expected, rtol=1e-10)
