"""A fully connected network. Its parameters are one flat vector, so an update is a few array operations."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from hpcval.engine.rows import Array, Arrays, Matrix, dense

ACTIVATIONS = ("relu", "tanh")
"""Stored models refer to an activation by its index here."""
MAX_BLOCK_VALUES = 2**20
"""Prediction processes rows in blocks for which the widest layer has at most this many values."""


class Network:
    """`weights` and `biases` are views into `parameters`, which holds all weight matrices, then all biases.

    `weights[i]` has shape (layer_sizes[i], layer_sizes[i + 1]).
    """

    def __init__(self, layer_sizes: Sequence[int], activation: str, parameters: Array) -> None:
        self.layer_sizes, self.activation, self.parameters = tuple(layer_sizes), activation, parameters
        shapes = list(pairwise(self.layer_sizes))
        weight_counts = (fan_in * fan_out for fan_in, fan_out in shapes)
        self.offsets = np.cumsum([0, *weight_counts, *self.layer_sizes[1:]])
        views = [parameters[start:end] for start, end in pairwise(self.offsets)]
        self.weights = [view.reshape(shape) for view, shape in zip(views, shapes, strict=False)]
        self.biases = views[len(shapes) :]

    @classmethod
    def from_random(cls, layer_sizes: Sequence[int], activation: str, rng: np.random.Generator) -> Network:
        """Draw weights of variance 2 / (fan_in + fan_out) (Glorot and Bengio 2010).

        A network without hidden layers starts at 0.
        """
        network = cls(layer_sizes, activation, np.zeros(count_parameters(layer_sizes), np.float32))
        if len(layer_sizes) > 2:
            for weights in network.weights:
                weights[:] = rng.normal(0, np.sqrt(2 / sum(weights.shape)), weights.shape)
        return network

    @classmethod
    def from_arrays(cls, arrays: Arrays, parameters: Array) -> Network:
        """Build a network from the architecture in a model's `arrays` and one member's `parameters`."""
        return cls(arrays["sizes"].tolist(), ACTIVATIONS[int(arrays["activation"])], parameters)

    def to_architecture_arrays(self) -> Arrays:
        return {
            "sizes": np.array(self.layer_sizes),
            "activation": np.array(ACTIVATIONS.index(self.activation)),
        }

    def with_parameters(self, parameters: Array) -> Network:
        """Return a network of the same architecture that views `parameters`."""
        return Network(self.layer_sizes, self.activation, parameters)

    def get_flat_weights(self, first_layer: int) -> Array:
        """Return one view of the weights of `first_layer` and all later layers, without biases."""
        return self.parameters[self.offsets[first_layer] : self.offsets[len(self.weights)]]

    def run_forward_pass(self, x: Array, dropout_masks: Sequence[Array] = ()) -> ForwardPass:
        layer_inputs, activations = [x], []
        for layer, weights in enumerate(self.weights[:-1]):
            h = layer_inputs[-1] @ weights
            h += self.biases[layer]
            activations.append(np.maximum(h, 0, out=h) if self.activation == "relu" else np.tanh(h, out=h))
            layer_inputs.append(h * dropout_masks[layer] if dropout_masks else h)
        outputs = layer_inputs[-1] @ self.weights[-1]
        outputs += self.biases[-1]
        return ForwardPass(layer_inputs, activations, dropout_masks, outputs)

    def run_backward_pass(
        self,
        forward_pass: ForwardPass,
        delta: Array,
        gradient: Network | None,
        first_layer: int = 0,
        activation_l1: float = 0.0,
    ) -> Array:
        """Backpropagate `delta`, the loss gradient with respect to the outputs, down to `first_layer`.

        Write the parameter gradients into `gradient` if it is given, and return the gradient with respect
        to the pre-activations of `first_layer`. `activation_l1` is the L1 penalty on the hidden activations.
        """
        for layer in range(len(self.weights) - 1, first_layer - 1, -1):
            if gradient is not None:
                np.matmul(forward_pass.layer_inputs[layer].T, delta, out=gradient.weights[layer])
                np.matmul(np.ones(len(delta), delta.dtype), delta, out=gradient.biases[layer])
            if layer > first_layer:
                h = forward_pass.activations[layer - 1]
                delta = delta @ self.weights[layer].T
                if forward_pass.dropout_masks:
                    delta *= forward_pass.dropout_masks[layer - 1]
                if activation_l1:
                    delta += activation_l1 * np.sign(h)
                delta *= h > 0 if self.activation == "relu" else 1 - h * h
        return delta

    def compute_outputs(self, x: Matrix) -> Array:
        """Return the outputs for dense or sparse `x`, shape (row_count, output_count)."""
        block_size = max(1, MAX_BLOCK_VALUES // max(self.layer_sizes))
        outputs = []
        for start in range(0, max(1, x.shape[0]), block_size):
            block = dense(x[start : start + block_size]).astype(self.parameters.dtype, copy=False)
            outputs.append(self.run_forward_pass(block).outputs)
        return np.concatenate(outputs)


@dataclass(slots=True)
class ForwardPass:
    """The intermediate values that backpropagation needs."""

    layer_inputs: list[Array]
    activations: list[Array]
    """The hidden activations before dropout."""
    dropout_masks: Sequence[Array]
    outputs: Array


def count_parameters(layer_sizes: Sequence[int]) -> int:
    return sum((fan_in + 1) * fan_out for fan_in, fan_out in pairwise(layer_sizes))
