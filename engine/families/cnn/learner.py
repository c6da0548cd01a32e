"""Prediction with a PyTorch module, and its training step."""

from contextlib import nullcontext

import numpy as np
import torch

from hpcval.engine.context import TaskContext, WorkerGroup
from hpcval.engine.families.cnn.architecture import Architecture
from hpcval.engine.families.cnn.devices import SeededOperations, select_device, use_one_thread
from hpcval.engine.families.cnn.modules import (
    build_module,
    flatten_tensors,
    load_state_vector,
    split_like,
)
from hpcval.engine.families.cnn.tangent import compute_tangent_penalty, compute_tangent_vectors
from hpcval.engine.families.common.networks.augmentation import augment_batch
from hpcval.engine.families.common.networks.output_heads import OutputHeads
from hpcval.engine.families.common.networks.training import FLUSH_INTERVAL_STEPS, FLUSH_THRESHOLD, Learner
from hpcval.engine.rows import Array, Arrays, Matrix, dense
from hpcval.engine.settings import Params

MAX_BLOCK_ACTIVATIONS = 2**20
"""Prediction processes rows in blocks with about this many activations."""
BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8


class DeviceNetwork:
    """A module on the worker's device, which takes flat rows."""

    def __init__(self, architecture: Architecture, params: Params, context: TaskContext, seed: int) -> None:
        self.architecture, self.stop = architecture, context.stop
        self.device = select_device(context.node_worker_index)
        self.module = build_module(architecture, params, seed).to(self.device)
        self._parameters = list(self.module.parameters())
        # A buffer that starts non-finite, such as an attention mask, is a constant and no sign of divergence.
        self._buffer_names = [name for name, buffer in self.module.named_buffers() if buffer.isfinite().all()]
        self.is_built_in = "module" not in params
        self.is_random = not self.is_built_in or bool(params.get("dropout"))
        self.block_size = max(1, MAX_BLOCK_ACTIVATIONS // architecture.estimate_cost(params).activation_count)

    def list_state_tensors(self) -> list[torch.Tensor]:
        """Return the parameters, then the buffers, which the module may replace during training."""
        return [*self._parameters, *map(self.module.get_buffer, self._buffer_names)]

    def convert_rows(self, x: Array) -> torch.Tensor:
        """Return the rows `x` as a batch of shape (row_count, *input_shape) on the device."""
        height, width, channel_count, _ = self.architecture
        images = torch.tensor(np.ascontiguousarray(x, np.float32), device=self.device)
        batch = images.view(len(x), height, width, channel_count).permute(0, 3, 1, 2)
        batch = batch if height > 1 else batch.squeeze(2)
        return batch if self.is_built_in else batch.contiguous()

    def apply_module(self, batch: torch.Tensor, rng: np.random.Generator) -> torch.Tensor:
        """Seeding intercepts every operation, which is slow, so a deterministic module runs without it."""
        with SeededOperations(rng, self.device) if self.is_random else nullcontext():
            outputs: torch.Tensor = self.module(batch)
        return outputs

    def compute_outputs(self, vector: torch.Tensor | Array, x: Matrix, worker_group: WorkerGroup) -> Array:
        """Return the outputs with the parameters and buffers in `vector`, shape (row_count, output_count)."""
        load_state_vector(self.list_state_tensors(), torch.asarray(vector, copy=True))

        def compute_block(start: int) -> Array:
            self.stop.check()
            use_one_thread()
            with torch.no_grad():
                batch = self.convert_rows(dense(x[start : start + self.block_size]))
                outputs: Array = self.apply_module(batch, np.random.default_rng(0)).cpu().numpy()
            return outputs

        blocks = worker_group.map(compute_block, range(0, x.shape[0], self.block_size))
        return np.concatenate([np.empty((0, self.architecture.output_count)), *blocks])


class TorchLearner(Learner):
    """Minimises mean loss + weight_decay / 2 * sum w^2 + tangent * tangent penalty, with Adam.

    The learning rate is constant, so that a short fit is the start of a longer one. Averaging the weights
    takes the place of a decaying rate.
    """

    def __init__(
        self, architecture: Architecture, heads: OutputHeads, params: Params, context: TaskContext, seed: int
    ) -> None:
        self.heads = heads
        edges = "repeat" if "patch" in params else "wrap"
        self.params: Params = {"edges": edges, **params, "image": architecture[:3]}
        self.network, self.averaged_network = (
            DeviceNetwork(architecture, params, context, seed) for _ in range(2)
        )
        self.module = self.network.module.train()
        self.parameters = [parameter for parameter in self.module.parameters() if parameter.requires_grad]
        self.decay_rates = flatten_tensors(
            [
                torch.full_like(parameter, params.get("weight_decay", 0.0) if parameter.ndim > 1 else 0.0)
                for parameter in self.parameters
            ]
        )
        self.moments = self.decay_rates.new_zeros((2, len(self.decay_rates)))
        self.average = self._flatten_state()

    def copy_state(self) -> Arrays:
        tensors = {"vector": self.average, "latest": self._flatten_state(), "moments": self.moments}
        return {name: tensor.cpu().numpy().copy() for name, tensor in tensors.items()}

    def load_state(self, state: Arrays) -> None:
        self.average, latest, self.moments = (
            torch.tensor(state[name], device=self.network.device) for name in ("vector", "latest", "moments")
        )
        load_state_vector(self.network.list_state_tensors(), latest)

    def train_batch(self, x: Array, batch_indices: Array, step: int, rng: np.random.Generator) -> None:
        if len(x) == 1 and not self.network.is_built_in:  # Batch normalisation rejects a single row.
            x, batch_indices = np.repeat(x, 2, axis=0), np.repeat(batch_indices, 2)
        self._apply_adam_step(self.compute_gradient(x, batch_indices, rng), step)
        decay = min(self.params["averaging"], step / (step + 9))  # Early weights are forgotten sooner.
        self.average.lerp_(self._flatten_state(), 1 - decay)
        if step % FLUSH_INTERVAL_STEPS == 0:
            for values in (*self.parameters, self.moments, self.average):
                values.detach().masked_fill_(values.abs() < FLUSH_THRESHOLD, 0)

    def compute_outputs(self, x: Matrix) -> Array:
        return self.averaged_network.compute_outputs(self.average, x, WorkerGroup())

    def compute_gradient(self, x: Array, batch_indices: Array, rng: np.random.Generator) -> torch.Tensor:
        """Return the flat gradient of the objective on the training rows `batch_indices`."""
        x, network = augment_batch(x, self.params, rng), self.network
        coefficient = self.params.get("tangent", 0.0)
        with torch.enable_grad():
            inputs = network.convert_rows(x).requires_grad_(coefficient > 0)
            outputs = network.apply_module(inputs, rng)
            delta = self.heads.compute_loss_gradient(outputs.detach().cpu().numpy().copy(), batch_indices)
            # This sum has the gradient of the loss, since `delta` is a constant.
            surrogate = (outputs * torch.from_numpy(delta).to(network.device)).sum()
            if coefficient:
                images = x.reshape(len(x), *self.params["image"])
                tangents = list(map(network.convert_rows, compute_tangent_vectors(images, self.params)))
                surrogate = surrogate + coefficient * compute_tangent_penalty(outputs, inputs, tangents)
            gradient = flatten_tensors(
                torch.autograd.grad(surrogate, self.parameters, materialize_grads=True)
            )
        if self.params.get("weight_decay"):
            gradient.addcmul_(self.decay_rates, flatten_tensors(self.parameters))
        return gradient

    def _apply_adam_step(self, gradient: torch.Tensor, step: int) -> None:
        """One flat update has a fraction of the overhead of torch.optim, which also imports the compiler."""
        first_moment, second_moment = self.moments
        first_moment.lerp_(gradient, 1 - BETA1)
        second_moment.lerp_(gradient.square_(), 1 - BETA2)
        update = first_moment / (second_moment / (1 - BETA2**step)).sqrt_().add_(EPSILON)
        update *= self.params["rate"] / (1 - BETA1**step)
        for parameter, part in zip(self.parameters, split_like(update, self.parameters), strict=True):
            parameter.detach().sub_(part)

    def _flatten_state(self) -> torch.Tensor:
        return flatten_tensors(self.network.list_state_tensors())
