"""The training step of a multilayer perceptron."""

import numpy as np

from hpcval.engine.families.common.networks.output_heads import OutputHeads
from hpcval.engine.families.common.networks.training import FLUSH_INTERVAL_STEPS, FLUSH_THRESHOLD, Learner
from hpcval.engine.families.mlp.network import Network
from hpcval.engine.families.mlp.objective import Objective
from hpcval.engine.families.mlp.optimizers import OPTIMIZERS
from hpcval.engine.rows import Array, Arrays, Matrix
from hpcval.engine.settings import Params


class MlpLearner(Learner):
    def __init__(self, network: Network, heads: OutputHeads, params: Params) -> None:
        self.network, self.params = network, params
        self.objective = Objective(network, heads, params)
        self.moments = np.zeros((2, len(network.parameters)), np.float32)

    def copy_state(self) -> Arrays:
        return {"vector": self.network.parameters.copy(), "moments": self.moments.copy()}

    def load_state(self, state: Arrays) -> None:
        self.network.parameters[:], self.moments[:] = state["vector"], state["moments"]

    def train_batch(self, x: Array, batch_indices: Array, step: int, rng: np.random.Generator) -> None:
        gradient = self.objective.compute_gradient(x, batch_indices, rng)
        apply_step = OPTIMIZERS[self.params["optimizer"]]
        apply_step(self.network.parameters, gradient, self.moments, step, self.params)
        self.objective.apply_max_norm()
        if step % FLUSH_INTERVAL_STEPS == 0:
            for values in (self.network.parameters, self.moments):
                values *= np.abs(values) > FLUSH_THRESHOLD

    def compute_outputs(self, x: Matrix) -> Array:
        return self.network.compute_outputs(x)
