"""The architecture and initial parameters of a network: random, or from a pretrained model."""

import numpy as np

from hpcval.engine.context import TaskContext
from hpcval.engine.errors import InputError
from hpcval.engine.families.common.networks.training import TrainingSetup
from hpcval.engine.families.mlp.network import Network
from hpcval.engine.families.mlp.settings import DEFAULT_ACTIVATION, DEFAULT_DEPTH, DEFAULT_WIDTH
from hpcval.engine.settings import Params


def get_layer_sizes(params: Params, feature_count: int, output_count: int) -> list[int]:
    width = params.get("width", DEFAULT_WIDTH)
    hidden_sizes = [width] * params.get("depth", DEFAULT_DEPTH) if width else []
    return [feature_count, *hidden_sizes, output_count]


def initialize_network(
    setup: TrainingSetup, params: Params, context: TaskContext, member_index: int
) -> Network:
    """Return the initial network of an ensemble member; `start_from` supplies its hidden layers."""
    rng = np.random.default_rng([context.seed, member_index, 0])
    feature_count, output_count = setup.train.x.shape[1], setup.heads.targets.shape[1]
    if "start_from" not in params:
        layer_sizes = get_layer_sizes(params, feature_count, output_count)
        return Network.from_random(layer_sizes, params.get("activation", DEFAULT_ACTIVATION), rng)
    pretrained = _load_pretrained_network(params, context, member_index, feature_count)
    network = Network.from_random([*pretrained.layer_sizes[:-1], output_count], pretrained.activation, rng)
    for layer in range(len(pretrained.weights) - 1):
        network.weights[layer][:] = pretrained.weights[layer]
        network.biases[layer][:] = pretrained.biases[layer]
    return network


def _load_pretrained_network(
    params: Params, context: TaskContext, member_index: int, feature_count: int
) -> Network:
    stored_arrays = context.pretrained_models[params["start_from"]]
    arrays = {name.removeprefix("model/"): array for name, array in stored_arrays.items()}
    if not {"vectors", "sizes", "activation"} <= arrays.keys() or len(arrays["sizes"]) < 3:
        raise InputError(
            "the selected model of the run in `start_from` is not an mlp with hidden layers; "
            "name a run that selects one"
        )
    pretrained = Network.from_arrays(arrays, arrays["vectors"][member_index % len(arrays["vectors"])])
    if pretrained.layer_sizes[0] != feature_count:
        raise InputError(
            f"the network in `start_from` takes {pretrained.layer_sizes[0]} features, and this run has "
            f"{feature_count}; give both runs the same columns and preprocessing"
        )
    hidden_layer_count = len(pretrained.layer_sizes) - 2
    if params.get("freeze", 0) > hidden_layer_count:
        raise InputError(
            f"freeze = {params['freeze']} is too large: the network in `start_from` has {hidden_layer_count} "
            f"hidden layers; set freeze to at most {hidden_layer_count}"
        )
    return pretrained
