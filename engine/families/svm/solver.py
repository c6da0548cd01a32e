"""Runs the C solver along a path of C values, on one core or with the kernel matrix sharded over workers."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from hpcval.engine.context import Checkpoint, SingleEntryCache, TaskContext
from hpcval.engine.families.svm.bindings import (
    allocate_aligned_floats,
    attach_destructor,
    check_status,
    ffi,
    lib,
    round_up_to_panel,
    to_pointer,
)
from hpcval.engine.families.svm.dual import DualProblem
from hpcval.engine.families.svm.kernel import Kernel
from hpcval.engine.families.svm.points import Points
from hpcval.engine.rows import Array

COUNTER_COUNT = int(lib.SVM_STATE_COUNTER_COUNT)
INFO_SIZE = int(lib.SVM_INFO_SIZE)


class Solution:
    """Views of the `results` array of svm_solve."""

    def __init__(self, results: Array) -> None:
        outputs_start = (results.shape[1] + INFO_SIZE) // 2
        self.info = results[:, :INFO_SIZE]
        """Shape (c_count, INFO_SIZE): the SVM_INFO_* fields."""
        self.coefficients = results[:, INFO_SIZE:outputs_start]
        """Shape (c_count, row_count)."""
        self.outputs = results[:, outputs_start:]
        """Shape (c_count, row_count): the core's shifted kernel matrix times the coefficients."""


class WarmStart(NamedTuple):
    """A feasible `signed_alpha`, and nearby `coefficients` whose `outputs` are known."""

    signed_alpha: Array
    coefficients: Array
    outputs: Array


class Workspace:
    """The large buffers of one thread, reused for dual problems up to the size of `largest_dual`."""

    def __init__(self, largest_dual: DualProblem, memory_bytes: int) -> None:
        self._max_variable_count = round_up_to_panel(largest_dual.variable_count)
        solver_size = lib.svm_get_workspace_size(self._max_variable_count)
        self.solver_buffer = to_pointer(allocate_aligned_floats(solver_size))
        self.cache_storage = to_pointer(
            allocate_aligned_floats(min(self._get_cache_limits(largest_dual, memory_bytes)))
        )
        self.last_kernel_cache = SingleEntryCache()
        """The most recent dual problem's kernel cache, which is reused if that problem is solved again."""

    def can_reuse_for(self, largest_dual: DualProblem, memory_bytes: int) -> bool:
        """Return whether this workspace can replace a new one, allowing for differences between folds."""
        full_size, available_size = self._get_cache_limits(largest_dual, memory_bytes)
        return (
            largest_dual.variable_count <= self._max_variable_count
            and 0.99 * min(full_size, available_size) <= len(self.cache_storage) <= 1.01 * available_size
        )

    def _get_cache_limits(self, dual: DualProblem, memory_bytes: int) -> tuple[int, int]:
        """Return the number of floats in the full kernel cache of `dual`, and the number that fit."""
        padded_count = round_up_to_panel(dual.row_count)
        available_size = max(memory_bytes // 4 - len(self.solver_buffer), memory_bytes // 16)
        return padded_count * (padded_count + lib.SVM_MAX_LANES), available_size


class Solver:
    """Solves dual problems for one set of points and one kernel. Each thread needs its own `Workspace`."""

    def __init__(
        self,
        points: Points,
        kernel: Kernel,
        tolerance: float,
        context: TaskContext,
        is_single_use: bool = False,
    ) -> None:
        """`is_single_use` declares that only one dual problem will be solved, at one C."""
        self.points, self.kernel, self.tolerance, self.context = points, kernel, tolerance, context
        self._c_points = points.to_c_struct(context.stop)
        # With few features, recomputing a kernel row is cheaper than the page faults of caching it, unless
        # the row is used many times.
        prefers_recomputation = (
            is_single_use
            and points.pairwise_values is None
            and points.feature_count <= 256
            and len(points) > 2048
        )
        self._cache_admission_threshold = 3 if prefers_recomputation else 0
        self._can_overflow = points.can_overflow(kernel)

    def solve(
        self,
        dual: DualProblem,
        c_values: Sequence[float],
        workspace: Workspace | None,
        checkpoint: Checkpoint,
        warm_start: WarmStart | None = None,
    ) -> Solution:
        """Solve `dual` for ascending `c_values`. If `workspace` is None, all workers solve it together."""
        results = np.zeros((len(c_values), INFO_SIZE + 2 * dual.row_count))
        if self._can_overflow:
            return Solution(results)
        state = _build_initial_state(dual, c_values[0], warm_start)
        if saved := checkpoint.load("solver"):
            state[:], results[:] = saved["state"], saved["results"]
        shards = None if workspace else _ColumnShards(self, dual)
        workspace = workspace or Workspace(dual, 0)
        column_count, storage = 0 if shards else dual.row_count, workspace.cache_storage
        cache = workspace.last_kernel_cache.get_or_compute(
            (self._c_points, dual), lambda: self.create_kernel_cache(dual, 0, column_count, storage)
        )
        c_array = ffi.new("double[]", c_values)  # `path` does not keep it alive.
        max_iter = max(10_000_000, 2_000 * dual.variable_count)
        path = ffi.new("svm_path *", (len(c_values), c_array, self.tolerance, max_iter))
        arguments = cache, path, to_pointer(state), to_pointer(results), workspace.solver_buffer
        while check_status(lib.svm_solve(*arguments)) == lib.SVM_PAUSED:
            if shards:
                shards.update_outputs(state)
            # Resuming overwrites the results of the unfinished C values, so `results` needs no copy.
            checkpoint.save("solver", {"state": state.copy(), "results": results}.copy)
        return Solution(results)

    def create_kernel_cache(self, dual: DualProblem, begin: int, end: int, storage: Any) -> Any:
        """Return an `svm_kernel_cache` for columns `begin` to `end`. `storage` must outlive it."""
        structs = self._c_points, self.kernel.c_struct, dual.c_struct
        cache = lib.svm_kernel_cache_create(
            *structs, begin, end, storage, len(storage), self._cache_admission_threshold
        )
        return attach_destructor(cache, lib.svm_kernel_cache_destroy)


def _split_state(state: Array, dual: DualProblem) -> tuple[Array, Array, Array]:
    """Return views of signed_alpha, the coefficients behind the outputs, and the padded outputs."""
    alpha_start = COUNTER_COUNT + dual.variable_count
    coefficients_start = alpha_start + dual.variable_count
    outputs_start = coefficients_start + dual.row_count
    return (
        state[alpha_start:coefficients_start],
        state[coefficients_start:outputs_start],
        state[outputs_start:],
    )


def _build_initial_state(dual: DualProblem, c_value: float, warm_start: WarmStart | None) -> Array:
    state = np.zeros(
        COUNTER_COUNT + 2 * dual.variable_count + dual.row_count + round_up_to_panel(dual.row_count)
    )
    if warm_start is not None:
        for view, values in zip(_split_state(state, dual), warm_start, strict=True):
            view[: len(values)] = values
    elif dual.initial_alpha is not None:
        signed_alpha = _split_state(state, dual)[0]
        signed_alpha[:] = c_value * dual.initial_alpha
    return state


class _ColumnShards:
    """A kernel matrix divided into one shard of columns for each core, which computes and caches it.

    Every rank optimises the same working set redundantly, so only the outputs are communicated.
    """

    def __init__(self, solver: Solver, dual: DualProblem) -> None:
        self.solver, self.dual = solver, dual
        worker_group = solver.context.worker_group
        self.shard_width = round_up_to_panel(
            -(-dual.row_count // (worker_group.rank_count * worker_group.thread_count))
        )
        full_cache_size = dual.row_count * round_up_to_panel(self.shard_width + 1)
        self.cache_size = min(full_cache_size, solver.context.memory_bytes // worker_group.thread_count // 5)
        self.caches: dict[int, tuple[Any, Any]] = {}
        """By first column, a kernel cache and its storage."""

    def update_outputs(self, state: Array) -> None:
        """Apply the changes of signed_alpha to the outputs in `state`."""
        row_count = self.dual.row_count
        signed_alpha, applied_coefficients, outputs = _split_state(state, self.dual)
        coefficients = signed_alpha.reshape(-1, row_count).sum(axis=0)
        changed_rows = np.flatnonzero(coefficients != applied_coefficients).astype(np.int32)
        deltas = (coefficients - applied_coefficients)[changed_rows]

        def update_shard(begin: int) -> Array:
            end = min(begin + self.shard_width, row_count)
            if begin not in self.caches:
                storage = to_pointer(allocate_aligned_floats(self.cache_size))
                self.caches[begin] = self.solver.create_kernel_cache(self.dual, begin, end, storage), storage
            shard_outputs = outputs[begin : round_up_to_panel(end)].copy()
            pointers = map(to_pointer, (changed_rows, deltas, shard_outputs))
            check_status(lib.svm_kernel_cache_add_rows(self.caches[begin][0], len(changed_rows), *pointers))
            return shard_outputs

        shards = self.solver.context.worker_group.map(update_shard, range(0, row_count, self.shard_width))
        np.concatenate(shards, out=outputs[: round_up_to_panel(row_count)])
        applied_coefficients[:] = coefficients
