"""The `mlp` family."""

import math
from collections.abc import Callable, Mapping, Sequence

from hpcval.engine.context import TaskContext
from hpcval.engine.errors import InputError
from hpcval.engine.families.common.hyperparameters import drop_params
from hpcval.engine.families.common.networks.augmentation import (
    GEOMETRIC_TRANSFORMS,
    check_image_shape,
    has_geometric_transform,
)
from hpcval.engine.families.common.networks.family import NetworkFamily, get_ensemble_size
from hpcval.engine.families.common.networks.output_heads import check_auxiliary_weight
from hpcval.engine.families.common.networks.training import Learner, TrainingSetup
from hpcval.engine.families.mlp.initialization import get_layer_sizes, initialize_network
from hpcval.engine.families.mlp.learner import MlpLearner
from hpcval.engine.families.mlp.network import Network, count_parameters
from hpcval.engine.families.mlp.search_space import build_search_space
from hpcval.engine.families.mlp.settings import DEFAULT_ADAM_RATE, DEFAULT_EPOCHS, DEFAULT_SGD_RATES, SETTINGS
from hpcval.engine.family import ProblemSize
from hpcval.engine.ranges import DefaultSearchSpace
from hpcval.engine.rows import Array, Arrays, Matrix, Rows
from hpcval.engine.settings import Params
from hpcval.engine.splitting.split_table import SplitTable

MAX_PARAMETER_COUNT = 10**9


class MlpFamily(NetworkFamily):
    """The architecture arrays are "sizes" and "activation"."""

    name = "mlp"
    summary = "A fully connected neural network (multilayer perceptron), with the common regularisers."
    settings = SETTINGS
    rank = 60
    process_bytes = 60 * 2**20
    pretrained_settings = ("start_from",)

    def build_search_space(
        self, params: Params, rows: Rows, preprocess_rows: Callable[[], Rows]
    ) -> DefaultSearchSpace:
        return build_search_space(params, len(rows))

    def get_default_scale(self, params: Params) -> str:
        """Geometric transforms move values between columns, so all columns need the same scaling."""
        return "common" if any(name in params for name in GEOMETRIC_TRANSFORMS) else self.scale

    def resolve_params(self, params: Params, rows: Rows, preprocess_rows: Callable[[], Rows]) -> list[Params]:
        _check_params(params, rows)
        if has_geometric_transform(params):
            check_image_shape(params, rows, preprocess_rows())
        default_rate = DEFAULT_ADAM_RATE if params["optimizer"] == "adam" else DEFAULT_SGD_RATES[rows.task]
        resolved = params | {"rate": params.get("rate", default_rate)}
        if "steps" not in params:
            resolved.setdefault("epochs", DEFAULT_EPOCHS)
        if params.get("width") == 0:
            resolved = drop_params(resolved, "depth", "activation", "dropout", "l1_activations")
        return [resolved]

    def get_upper_bound(
        self, name: str, params: Params, splits: SplitTable, pretrained_models: Mapping[str, Arrays]
    ) -> float:
        if name == "freeze" and "start_from" in params:  # The number of hidden layers.
            return len(pretrained_models[params["start_from"]].get("model/sizes", ())) - 2
        return math.inf

    def estimate_seconds(self, candidates: Sequence[Params], problem_size: ProblemSize) -> float:
        batch_size = min(candidates[0]["batch"], problem_size.row_count)
        steps_per_epoch = math.ceil(problem_size.row_count / batch_size)
        step_count = max(params.get("steps") or params["epochs"] * steps_per_epoch for params in candidates)
        parameter_count = _estimate_parameter_count(candidates[0], problem_size)
        step_seconds = 4e-5 + parameter_count * (3e-9 + 8e-11 * batch_size)
        return float(max(map(get_ensemble_size, candidates)) * step_count * step_seconds)

    def estimate_memory_bytes(self, candidates: Sequence[Params], problem_size: ProblemSize) -> int:
        copy_count = 12 + 2 * sum(map(get_ensemble_size, candidates))
        parameter_count = _estimate_parameter_count(candidates[0], problem_size)
        return int(8 * problem_size.stored_value_count + 4 * copy_count * parameter_count)

    def build_learner(
        self, setup: TrainingSetup, params: Params, context: TaskContext, member_index: int
    ) -> Learner:
        return MlpLearner(initialize_network(setup, params, context, member_index), setup.heads, params)

    def build_architecture_arrays(self, setup: TrainingSetup, params: Params, context: TaskContext) -> Arrays:
        return initialize_network(setup, params, context, 0).to_architecture_arrays()

    def compute_member_outputs(
        self, arrays: Arrays, parameters: Array, params: Params, x: Matrix, context: TaskContext
    ) -> Array:
        """Double precision makes the rounding differences between rows of a BLAS block negligible."""
        return Network.from_arrays(arrays, parameters.astype(float)).compute_outputs(x)


def _estimate_parameter_count(params: Params, problem_size: ProblemSize) -> int:
    output_count = max(1, len(problem_size.class_sizes))
    return count_parameters(get_layer_sizes(params, problem_size.feature_count, output_count))


def _check_params(params: Params, rows: Rows) -> None:
    if "epochs" in params and "steps" in params:
        raise InputError(
            f"epochs = {params['epochs']} and steps = {params['steps']} both set the training length; "
            "keep one of them"
        )
    if "freeze" in params and "start_from" not in params:
        raise InputError(
            f"freeze = {params['freeze']} requires a pretrained network; name its run file in `start_from`"
        )
    if params.keys() & {"image", "edges"} and not params.keys() & GEOMETRIC_TRANSFORMS:
        raise InputError("`image` and `edges` have no effect without `shift`, `flip` or `zoom`; add one")
    check_auxiliary_weight(params, rows)
    parameter_count = count_parameters(get_layer_sizes(params, rows.x.shape[1], len(rows.classes)))
    if parameter_count > MAX_PARAMETER_COUNT:
        raise InputError(
            f"the network would have {parameter_count:,} parameters, and the limit is "
            f"{MAX_PARAMETER_COUNT:,}; lower `width`"
        )
