"""Grouping of candidates into regularisation paths, and their time and memory estimates."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hpcval.engine.context import TaskContext
from hpcval.engine.families.svm.bindings import lib, round_up_to_panel
from hpcval.engine.families.svm.expansion import SinglePrecisionExpansion
from hpcval.engine.families.svm.kernel import Kernel
from hpcval.engine.families.svm.points import MIN_WIDE_FEATURE_COUNT
from hpcval.engine.families.svm.training_set import TrainingSet
from hpcval.engine.family import ProblemSize
from hpcval.engine.rows import Rows
from hpcval.engine.settings import Params
from hpcval.engine.splitting.folds import Fold

PREDICTION_BYTES_PER_THREAD = 2**24
"""The partial sums that one thread holds during prediction."""
MAX_PATH_VALUES = 2**22
MAX_UNSPLIT_PATH_LENGTH = 24
BYTES_PER_COEFFICIENT = 24
"""A path's coefficients, those of its support vectors, and their packed form for prediction."""
BYTES_PER_CLASS_SQUARED = 200
"""The solver's summary of each pair, and the decision values of the smallest block of rows."""
MAX_SHARED_EXPANSION_SIZE = 2**25
"""Training rows times validation rows. Above it, using only each path's support vectors is faster."""
MAX_RECOMPUTED_FEATURE_COUNT = 24
"""Up to this feature count, recomputing a pairwise value is as fast as loading it from memory."""


class MemoryPlan(NamedTuple):
    cache_pairwise_values: bool
    """Whether to cache the pairwise values between all training rows."""
    cache_tiles: bool
    """Whether to cache the pairwise values between training rows and validation rows."""
    solver_bytes: int
    """The remaining memory, for the solver's workspaces and kernel caches."""


def group_into_paths(candidates: Sequence[Params]) -> list[list[int]]:
    """Group the indices of candidates that differ only in C, in ascending order of C.

    A non-convex candidate is its own path, because a warm start could change its solution.
    """
    paths: dict[object, list[int]] = {}
    for index in sorted(range(len(candidates)), key=lambda index: candidates[index].get("C", 1.0)):
        params = candidates[index]
        other_params = repr(sorted(item for item in params.items() if item[0] != "C"))
        paths.setdefault(other_params if Kernel.from_params(params, 1).is_convex else index, []).append(index)
    return list(paths.values())


def split_long_paths(paths: list[list[int]], row_count: int) -> list[list[int]]:
    """Bound the memory of a task, which holds a coefficient and a prediction for each C and row."""
    length = max(MAX_UNSPLIT_PATH_LENGTH, MAX_PATH_VALUES // row_count)
    return [path[start : start + length] for path in paths for start in range(0, len(path), length)]


def get_c_values(path: Sequence[Params], rows: Rows) -> list[float]:
    """Return each candidate's C. It is 1 for nu-SVC and one-class, whose variables are bounded by 1."""
    uses_c = path[0]["formulation"] == "c" or (path[0]["formulation"] == "nu" and not rows.classes)
    return [params["C"] if uses_c else 1.0 for params in path]


def estimate_seconds(path: Sequence[Params], problem_size: ProblemSize) -> float:
    """Estimate the time to evaluate `path` on one fold with one core."""
    class_sizes = np.array(problem_size.class_sizes or (problem_size.row_count, 0), float)
    kernel_value_count = class_sizes.sum() ** 2 + max(len(class_sizes) - 2, 0) * (class_sizes**2).sum()
    pair_count = len(class_sizes) * (len(class_sizes) - 1) / 2
    fit_count = 5 if path[0].get("probability") else 1
    # Computing the kernel values costs about as much as six passes over them.
    pass_count = 6 + sum(0.5 + math.log2(1 + params.get("C", 1.0)) / 8 for params in path)
    if path[0]["kernel"] == "rbf":  # A large gamma makes every row a support vector.
        gamma = Kernel.from_params(path[0], problem_size.feature_count).gamma
        pass_count *= 1 + min(gamma * problem_size.feature_count / 1000, 1)
    if path[0]["kernel"] not in ("linear", "precomputed"):
        # A grid usually has several gammas, which share the pairwise values.
        is_shared = len(path) > 1 and problem_size.feature_count > MAX_RECOMPUTED_FEATURE_COUNT
        pass_count += (0.01 if is_shared else 0.3) * problem_size.stored_value_count / problem_size.row_count
    return float(fit_count * (1e-10 * kernel_value_count * pass_count + 3e-5 * pair_count * len(path)) + 1e-3)


def estimate_memory_bytes(path: Sequence[Params], problem_size: ProblemSize) -> int:
    """Estimate the memory with which `path` needs no recomputation of kernel values."""
    max_problem_size = sum(sorted(problem_size.class_sizes)[-2:]) or problem_size.row_count
    matrix_bytes = (
        0 if path[0]["kernel"] == "linear" else 8 * problem_size.row_count**2 + 4 * max_problem_size**2
    )
    solver_bytes = _get_workspace_bytes(max_problem_size) + estimate_pair_bytes(path, problem_size)
    return 32 * problem_size.stored_value_count + matrix_bytes + solver_bytes


def estimate_pair_bytes(candidates: Sequence[Params], problem_size: ProblemSize) -> int:
    """Estimate the memory of the coefficients and the decision values that further classes add to two."""
    class_count, model_count = len(problem_size.class_sizes), max(map(len, group_into_paths(candidates)))
    bytes_per_class = BYTES_PER_COEFFICIENT * problem_size.row_count + BYTES_PER_CLASS_SQUARED * class_count
    return model_count * max(0, class_count - 2) * bytes_per_class


def is_expansion_shared(fold: Fold) -> bool:
    """Return whether all paths on `fold` predict from one expansion over all its training rows.

    The choice affects rounding, so it must not depend on the available memory.
    """
    return fold.is_reused and len(fold.train) * fold.x_predict.shape[0] <= MAX_SHARED_EXPANSION_SIZE


def plan_memory(
    training_set: TrainingSet, path: Sequence[Params], fold: Fold, context: TaskContext
) -> MemoryPlan:
    """Divide the task's memory between the cached pairwise values, the prediction tiles and the solver."""
    if path[0]["kernel"] == "linear":
        return MemoryPlan(cache_pairwise_values=False, cache_tiles=False, solver_bytes=0)
    points, row_count, thread_count = (
        training_set.points,
        len(training_set),
        context.worker_group.thread_count,
    )
    free_bytes = (
        context.memory_bytes
        - PREDICTION_BYTES_PER_THREAD * thread_count
        - 24 * training_set.x.size
        - points.packed_bytes * thread_count
        - 8 * (len(path) + 4) * row_count * max(len(training_set.classes), 1)
    )
    is_single_precision = SinglePrecisionExpansion.supports(training_set.x, path[0]["kernel"])
    prediction_count = fold.x_predict.shape[0]
    pairwise_bytes = 4 * row_count**2
    tile_bytes = row_count * (
        4 * round_up_to_panel(prediction_count) if is_single_precision else 8 * prediction_count
    )
    is_shared_by_paths = (
        fold.is_reused and len(path) > 1 and points.feature_count > MAX_RECOMPUTED_FEATURE_COUNT
    )
    is_shared_by_pairs = (
        len(training_set.classes) > 2
        and points.value_count >= MIN_WIDE_FEATURE_COUNT * row_count
        and not points.uses_inverted_index
        and context.worker_group.rank_count == 1  # Each rank would compute all values, but use only some.
    )
    cache_pairwise_values = (is_shared_by_paths or is_shared_by_pairs) and pairwise_bytes <= 0.7 * free_bytes
    if cache_pairwise_values or points.pairwise_values is not None:
        free_bytes -= pairwise_bytes
    bytes_per_thread = 4 * training_set.max_problem_size**2 + _get_workspace_bytes(
        training_set.max_problem_size
    )
    cache_tiles = is_expansion_shared(fold) and tile_bytes + bytes_per_thread * thread_count <= free_bytes
    if cache_tiles:
        free_bytes -= tile_bytes
    return MemoryPlan(cache_pairwise_values, cache_tiles, max(0, free_bytes))


def _get_workspace_bytes(variable_count: int) -> int:
    return 4 * int(lib.svm_get_workspace_size(variable_count))
