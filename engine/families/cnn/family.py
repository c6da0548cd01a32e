"""The `cnn` family. PyTorch and a user's module are imported only to check, fit or predict."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from hpcval.engine.context import TaskContext
from hpcval.engine.errors import InputError
from hpcval.engine.extras import import_optional
from hpcval.engine.families.cnn.architecture import Architecture, NetworkCost
from hpcval.engine.families.cnn.settings import SETTINGS, build_search_space, compute_default_epochs
from hpcval.engine.families.common.networks.augmentation import check_image_shape, has_geometric_transform
from hpcval.engine.families.common.networks.family import NetworkFamily, get_ensemble_size
from hpcval.engine.families.common.networks.output_heads import check_auxiliary_weight
from hpcval.engine.families.common.networks.training import Learner, TrainingSetup
from hpcval.engine.family import Model, ProblemSize
from hpcval.engine.ranges import DefaultSearchSpace
from hpcval.engine.rows import Array, Arrays, Matrix, Rows
from hpcval.engine.settings import Params
from hpcval.engine.user_code.imports import is_importable_elsewhere, unload_edited_modules
from hpcval.engine.user_code.process_objects import PROCESS_PREFIX
from hpcval.engine.user_code.sources import compute_source_digest, get_package_name

MAX_WEIGHT_COUNT = 10**9
MAX_COLOR_CHANNELS = 4


class CnnFamily(NetworkFamily):
    """The array "architecture" holds an `Architecture`. A member's vector holds the module's parameters and
    then its buffers, in PyTorch's order."""

    name = "cnn"
    summary = "A convolutional neural network for signals, images and scene patches, or a PyTorch module."
    settings = SETTINGS
    rank = 65
    scale = "common"
    imports_user_code = True
    process_bytes = 400 * 2**20
    accepts_patches = True

    def build_search_space(
        self, params: Params, rows: Rows, preprocess_rows: Callable[[], Rows]
    ) -> DefaultSearchSpace:
        return build_search_space(params, len(rows))

    def apply_row_shape(self, params: Params, row_shape: tuple[int, ...]) -> Params:
        if "image" in params:
            return params
        if len(row_shape) > 3 or (len(row_shape) == 3 and row_shape[0] <= MAX_COLOR_CHANNELS < row_shape[2]):
            raise InputError(
                f"a row has shape {row_shape}, which does not look like (height, width, channels); move the "
                "channels last with numpy.moveaxis(x, 1, -1), or set image = [height, width, channels]"
            )
        return params | {"image": list(row_shape)}

    def resolve_params(self, params: Params, rows: Rows, preprocess_rows: Callable[[], Rows]) -> list[Params]:
        if "arguments" in params and "module" not in params:
            raise InputError(f"arguments = {params['arguments']} has no effect without `module`; remove it")
        check_auxiliary_weight(params, rows)
        if "patch" in params:
            if "image" in params:
                raise InputError(f"patch = {params['patch']} sets the shape of the input; remove `image`")
        elif "image" in params or has_geometric_transform(params):
            check_image_shape(params, rows, preprocess_rows())
        architecture = Architecture.from_params(params, rows.x.shape[1], max(1, len(rows.classes)))
        if (weight_count := architecture.estimate_cost(params).weight_count) > MAX_WEIGHT_COUNT:
            raise InputError(
                f"the network would have {weight_count:,} weights, and the limit is {MAX_WEIGHT_COUNT:,}; "
                "lower `channels` or `kernel_size`"
            )
        return [params | {"epochs": params.get("epochs") or compute_default_epochs(params, len(rows))}]

    def get_default_scale(self, params: Params) -> str:
        """A filter slides over columns, which therefore share one scale, except for a patch's bands."""
        return "standard" if "patch" in params else self.scale

    def get_default_label(self, params: Params) -> str:
        import_path: str = params.get("module", self.name)
        name = import_path.replace(":", ".").rpartition(".")[2]
        return name.rpartition("_")[0] if import_path.startswith(PROCESS_PREFIX) else name

    def verify_params(self, params: Params) -> None:
        _require_torch()
        from hpcval.engine.families.cnn.modules import resolve_module_class

        if "module" in params:
            unload_edited_modules(params["module"])
            resolve_module_class(params, Architecture(1, 1, 1, 1))

    def describe_device(self) -> str | None:
        _require_torch()
        from hpcval.engine.families.cnn.devices import describe_devices

        return describe_devices()

    def compute_source_fingerprint(self, params: Params) -> str:
        import_path: str = params.get("module", "")
        return import_path if import_path.startswith(PROCESS_PREFIX) else compute_source_digest(import_path)

    def list_untrusted_packages(self, params: Params) -> set[str]:
        return {get_package_name(params["module"])} if "module" in params else set()

    def check_export(self, model: Model, params: Params, allows_training_rows: bool) -> str | None:
        if params.get("module", "").startswith(PROCESS_PREFIX):
            raise InputError(
                f"the calling script defines {self.get_default_label(params)}, so no other process can load "
                "it; move the class into a module, and import it from there"
            )
        return None

    def estimate_seconds(self, candidates: Sequence[Params], problem_size: ProblemSize) -> float:
        params, cost = candidates[0], _estimate_cost(candidates[0], problem_size)
        row_seconds = 1e-10 * cost.multiplication_count + 5e-9 * cost.activation_count
        step_count = math.ceil(problem_size.row_count / params["batch"])
        epoch_seconds = step_count * (1e-3 + 1e-8 * cost.weight_count) + problem_size.row_count * row_seconds
        epoch_count = max(params["epochs"] for params in candidates) * max(map(get_ensemble_size, candidates))
        return float(epoch_count * epoch_seconds * (3 if params.get("tangent") else 1))

    def estimate_memory_bytes(self, candidates: Sequence[Params], problem_size: ProblemSize) -> int:
        params, cost = candidates[0], _estimate_cost(candidates[0], problem_size)
        weight_count = cost.weight_count * (16 + 2 * sum(map(get_ensemble_size, candidates)))
        activation_count = cost.activation_count * min(params["batch"], problem_size.row_count)
        activation_count *= 12 if params.get("tangent") else 4
        return int(2**25 + 8 * problem_size.stored_value_count + 4 * (weight_count + activation_count))

    def estimate_process_bytes(self, params: Params) -> int:
        """GPU workers stay threads: each process would take GPU memory, and a GPU may allow only one."""
        _require_torch()
        from hpcval.engine.families.cnn.devices import count_gpus

        is_importable = "module" not in params or is_importable_elsewhere(params["module"])
        return self.process_bytes if is_importable and not count_gpus() else 0

    def build_learner(
        self, setup: TrainingSetup, params: Params, context: TaskContext, member_index: int
    ) -> Learner:
        _require_torch()
        from hpcval.engine.families.cnn.learner import TorchLearner

        seed = int(np.random.default_rng([context.seed, member_index, 0]).integers(2**63))
        return TorchLearner(_get_architecture(setup, params), setup.heads, params, context, seed)

    def build_architecture_arrays(self, setup: TrainingSetup, params: Params, context: TaskContext) -> Arrays:
        return {"architecture": np.array(_get_architecture(setup, params))}

    def compute_member_outputs(
        self, arrays: Arrays, parameters: Array, params: Params, x: Matrix, context: TaskContext
    ) -> Array:
        _require_torch()
        from hpcval.engine.families.cnn.learner import DeviceNetwork

        network = DeviceNetwork(Architecture.from_array(arrays["architecture"]), params, context, seed=0)
        return network.compute_outputs(parameters, x, context.worker_group)


def _require_torch() -> None:
    import_optional("torch", "torch", 'family = "cnn"')


def _get_architecture(setup: TrainingSetup, params: Params) -> Architecture:
    return Architecture.from_params(params, setup.train.x.shape[1], setup.heads.targets.shape[1])


def _estimate_cost(params: Params, problem_size: ProblemSize) -> NetworkCost:
    output_count = max(1, len(problem_size.class_sizes))
    return Architecture.from_params(params, problem_size.feature_count, output_count).estimate_cost(params)
