"""The gradient of the training objective on one mini-batch:

    mean loss + weight_decay / 2 * sum w^2 + l1 * sum |w| + l1_activations * mean over rows of sum |h|

for weights w (biases are not penalised) and hidden activations h, with any augmentation, noise and dropout.
"""

import numpy as np

from hpcval.engine.families.common.networks.augmentation import augment_batch
from hpcval.engine.families.common.networks.output_heads import OutputHeads
from hpcval.engine.families.mlp.network import Network
from hpcval.engine.rows import Array
from hpcval.engine.settings import Params


class Objective:
    def __init__(self, network: Network, heads: OutputHeads, params: Params) -> None:
        self.network, self.heads, self.params = network, heads, params
        self.frozen_layer_count: int = params.get("freeze", 0)
        self._gradient = network.with_parameters(np.zeros_like(network.parameters))
        self._noisy_network = (
            network.with_parameters(network.parameters.copy()) if params.get("weight_noise") else network
        )
        self._trainable_weights = network.get_flat_weights(self.frozen_layer_count)
        self._weight_gradient = self._gradient.get_flat_weights(self.frozen_layer_count)

    def compute_gradient(self, x: Array, batch_indices: Array, rng: np.random.Generator) -> Array:
        """Return the flat gradient on the training rows `batch_indices`, whose features are `x`.

        It is 0 for frozen layers. The next call overwrites the returned array.
        """
        x = augment_batch(x, self.params, rng)
        if epsilon := self.params.get("adversarial"):
            x = np.concatenate([x, x + epsilon * self.compute_input_gradient_sign(x, batch_indices)])
            batch_indices = np.tile(batch_indices, 2)
        network = self._apply_weight_noise(rng)
        forward_pass = network.run_forward_pass(x, self._draw_dropout_masks(len(x), rng))
        activation_l1 = self.params.get("l1_activations", 0.0) / len(x)
        delta = self.heads.compute_loss_gradient(forward_pass.outputs, batch_indices)
        network.run_backward_pass(forward_pass, delta, self._gradient, self.frozen_layer_count, activation_l1)
        if weight_decay := self.params.get("weight_decay"):
            self._weight_gradient += weight_decay * self._trainable_weights
        if l1 := self.params.get("l1"):
            self._weight_gradient += l1 * np.sign(self._trainable_weights)
        return self._gradient.parameters

    def compute_input_gradient_sign(self, x: Array, batch_indices: Array) -> Array:
        """Return the direction of the fast gradient sign method (Goodfellow et al. 2015), shaped like `x`."""
        forward_pass = self.network.run_forward_pass(x)
        delta = self.heads.compute_loss_gradient(forward_pass.outputs, batch_indices)
        delta = self.network.run_backward_pass(forward_pass, delta, None)
        signs: Array = np.sign(delta @ self.network.weights[0].T)
        return signs

    def apply_max_norm(self) -> None:
        """Rescale each unit's incoming weights to an L2 norm of at most `max_norm`."""
        if max_norm := self.params.get("max_norm"):
            for weights in self.network.weights[self.frozen_layer_count :]:
                weights *= max_norm / np.maximum(np.sqrt(np.einsum("ij,ij->j", weights, weights)), max_norm)

    def _apply_weight_noise(self, rng: np.random.Generator) -> Network:
        """Return a noisy copy of the network, or the network itself without `weight_noise`."""
        if noise_std := self.params.get("weight_noise"):
            self._noisy_network.parameters[:] = self.network.parameters
            weights = self._noisy_network.get_flat_weights(self.frozen_layer_count)
            weights += noise_std * rng.standard_normal(len(weights), np.float32)
        return self._noisy_network

    def _draw_dropout_masks(self, row_count: int, rng: np.random.Generator) -> list[Array]:
        """Draw inverted-dropout masks: retained units are scaled up, so prediction needs no rescaling."""
        if not (dropout := self.params.get("dropout")):
            return []
        scale = np.float32(1 / (1 - dropout))
        hidden_sizes = self.network.layer_sizes[1:-1]
        return [(rng.random((row_count, size), np.float32) >= dropout) * scale for size in hidden_sizes]
