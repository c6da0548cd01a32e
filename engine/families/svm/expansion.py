"""Kernel expansions, the sums of dual coefficient times kernel value, for many models.

The vectors are divided into tiles whose shapes depend only on the problem, so a cached tile of pairwise
values is bit-identical to a recomputed one. The C core computes the sums, always in double precision.
"""

from collections.abc import Hashable
from itertools import pairwise
from typing import Any

import numpy as np

from hpcval.engine.context import CancellationToken
from hpcval.engine.families.svm.bindings import (
    INSTRUCTION_SETS,
    allocate_aligned_floats,
    attach_destructor,
    check_status,
    get_instruction_set,
    lib,
    round_up_to_panel,
    to_pointer,
)
from hpcval.engine.families.svm.kernel import Kernel, compute_squared_norms, estimate_centre, to_kernel_layout
from hpcval.engine.families.svm.precomputed import select_kernel_columns
from hpcval.engine.rows import Array, Matrix, dense

VECTORS_PER_TILE = 128
MAX_PRIMAL_WEIGHT_COUNT = 2**24
"""A linear kernel predicts from primal weights, unless they would have more elements than this."""


class KernelExpansion:
    """The support vectors of some models, sorted by class. It can cache pairwise values across gammas.

    BLAS computes the pairwise values, in double precision.
    """

    is_single_precision = False

    def __init__(self, vectors: Matrix, class_sizes: Array, kernel_name: str) -> None:
        self.vectors, self.kernel_name = to_kernel_layout(vectors), kernel_name
        self.class_sizes = class_sizes
        self.class_ranges = list(pairwise([0, *np.cumsum(class_sizes).tolist()])) or [(0, vectors.shape[0])]
        self._tiles = [
            (class_index, slice(start, min(start + VECTORS_PER_TILE, end)))
            for class_index, (begin, end) in enumerate(self.class_ranges)
            for start in range(begin, end, VECTORS_PER_TILE)
        ]
        self._tile_cache: dict[tuple[Hashable, int], Array] = {}
        is_centred = kernel_name == "rbf" and isinstance(self.vectors, np.ndarray)
        self._centre = estimate_centre(dense(self.vectors)) if is_centred else None
        self._left_operand = self._build_left_operand()

    def compute_primal_weights(self, coefficients: Array) -> Array | None:
        """Return weights of shape (class_count, sum_count, feature_count), or None if nonlinear or too large.

        `coefficients` has shape (sum_count, vector_count), where sum_count is model_count * coef_row_count.
        """
        weight_count = len(self.class_ranges) * len(coefficients) * self.vectors.shape[1]
        if self.kernel_name != "linear" or weight_count > MAX_PRIMAL_WEIGHT_COUNT:
            return None
        return np.stack(
            [coefficients[:, begin:end] @ self.vectors[begin:end] for begin, end in self.class_ranges]
        )

    def compute_linear_sums(self, weights: Array, x: Matrix) -> Array:
        """Return the expansions from primal `weights`, with shape (class_count, sum_count, row_count)."""
        class_count, sum_count, feature_count = weights.shape
        sums = self._match_layout(x) @ weights.reshape(class_count * sum_count, feature_count).T
        return np.ascontiguousarray(sums.T).reshape(class_count, sum_count, x.shape[0])

    def prepare_terms(self, coefficients: Array) -> list[Any]:
        """Return each tile's `svm_expansion`, from shape (model_count, coef_row_count, vector_count)."""
        model_count, coef_row_count, stride = coefficients.shape
        pointer = to_pointer(np.ascontiguousarray(coefficients))
        return [
            attach_destructor(
                lib.svm_expansion_create(
                    model_count, coef_row_count, tile.stop - tile.start, pointer + tile.start, stride
                ),
                lib.svm_expansion_destroy,
            )
            for _, tile in self._tiles
        ]

    def accumulate_sums(
        self,
        sums: Array,
        kernel: Kernel,
        terms: list[Any],
        x: Matrix,
        cancellation: CancellationToken,
        cache_key: Hashable,
    ) -> None:
        """Add the expansions at the rows of `x` to `sums`, of shape (class_count, sum_count, row_count).

        `terms` comes from `prepare_terms`. Unless `cache_key` is None, it identifies `x`, and the pairwise
        values are cached under it.
        """
        right_operand, instruction_set = None, INSTRUCTION_SETS[get_instruction_set()]
        for (class_index, tile), tile_terms in zip(self._tiles, terms, strict=True):
            cancellation.check()
            pairwise_values = None if cache_key is None else self._tile_cache.get((cache_key, tile.start))
            if pairwise_values is None:
                if right_operand is None:
                    right_operand = self._build_right_operand(x)
                pairwise_values = self._compute_tile(tile, right_operand)
                if cache_key is not None:
                    self._tile_cache[cache_key, tile.start] = pairwise_values
            arguments = to_pointer(pairwise_values), self.is_single_precision, to_pointer(sums[class_index])
            check_status(
                lib.svm_expansion_evaluate(
                    tile_terms, instruction_set, kernel.c_struct, x.shape[0], *arguments
                )
            )

    def _build_left_operand(self) -> Any:
        if self.kernel_name == "precomputed":
            return dense(self.vectors[:, :1]).ravel().astype(np.intp)
        if self.kernel_name != "rbf":
            return self.vectors
        centred = self.vectors if self._centre is None else self.vectors - self._centre
        # |v - x|^2 is one dot product: (v, |v|^2, 1) . (-2 x, 1, |x|^2).
        return _append_columns(centred, compute_squared_norms(centred), np.ones(centred.shape[0]))

    def _compute_tile(self, tile: slice, right_operand: Any) -> Array:
        if self.kernel_name == "precomputed":
            values = select_kernel_columns(right_operand, self._left_operand[tile]).T
        else:
            values = dense(self._left_operand[tile] @ right_operand)
        return np.ascontiguousarray(values, float)

    def _build_right_operand(self, x: Matrix) -> Any:
        if self.kernel_name == "precomputed":
            return x
        operand = self._match_layout(x)
        if self.kernel_name == "rbf":
            extra_column_norms = compute_squared_norms(x[:, operand.shape[1] :])
            if self._centre is not None:
                operand = operand - self._centre
            squared_norms = compute_squared_norms(operand) + extra_column_norms
            operand = _append_columns(-2 * operand, np.ones(x.shape[0]), squared_norms)
        return operand.T if isinstance(operand, np.ndarray) else operand.T.tocsr()

    def _match_layout(self, x: Matrix) -> Any:
        """Truncate or zero-pad `x` to the vectors' feature count, and make it dense or sparse as they are."""
        feature_count = self.vectors.shape[1]
        if x.shape[1] > feature_count:
            x = x[:, :feature_count]
        if isinstance(self.vectors, np.ndarray):
            missing_count = feature_count - x.shape[1]
            return np.pad(dense(x), ((0, 0), (0, missing_count))) if missing_count else dense(x)
        from scipy.sparse import csr_array

        x = csr_array(x)
        return csr_array((x.data, x.indices, x.indptr), shape=(x.shape[0], feature_count))


class SinglePrecisionExpansion(KernelExpansion):
    """An RBF expansion of dense vectors, with single-precision distances and kernel values as in training."""

    is_single_precision = True

    @staticmethod
    def supports(vectors: Matrix, kernel_name: str) -> bool:
        return kernel_name == "rbf" and isinstance(vectors, np.ndarray)

    def centre_rows(self, x: Matrix) -> Array:
        """Return `x` centred and rounded. The last column is the norm of the features that no vector has."""
        feature_count = self.vectors.shape[1]
        rows = np.empty((x.shape[0], feature_count + 1), np.float32)
        with np.errstate(all="ignore"):
            np.subtract(self._match_layout(x), self._centre, out=rows[:, :-1])
            rows[:, -1] = np.sqrt(compute_squared_norms(x[:, feature_count:]))
        return rows

    def _build_left_operand(self) -> Array:
        return self.centre_rows(self.vectors)

    def _build_right_operand(self, x: Matrix) -> tuple[int, Any, int]:
        """Return the row count, the rows as panels, and the instruction set."""
        padded = np.zeros((round_up_to_panel(x.shape[0]), self._left_operand.shape[1]), np.float32)
        padded[: x.shape[0]] = self.centre_rows(x)
        transposed = padded.reshape(-1, lib.SVM_MAX_LANES, padded.shape[1]).transpose(0, 2, 1)
        panels = allocate_aligned_floats(padded.size).reshape(transposed.shape)
        panels[:] = transposed
        return x.shape[0], to_pointer(panels), INSTRUCTION_SETS[get_instruction_set()]

    def _compute_tile(self, tile: slice, right_operand: Any) -> Array:
        row_count, panels, instruction_set = right_operand
        vectors = self._left_operand[tile]
        distances = np.empty(len(vectors) * round_up_to_panel(row_count), np.float32)
        arrays = to_pointer(vectors), row_count, panels, to_pointer(distances)
        lib.svm_compute_distances(instruction_set, vectors.shape[1], len(vectors), *arrays)
        return distances


def build_validation_expansion(vectors: Matrix, class_sizes: Array, kernel_name: str) -> KernelExpansion:
    """Return the fastest expansion whose kernel values are at least as precise as the solver's."""
    if SinglePrecisionExpansion.supports(vectors, kernel_name):
        return SinglePrecisionExpansion(vectors, class_sizes, kernel_name)
    return KernelExpansion(vectors, class_sizes, kernel_name)


def _append_columns(x: Any, *columns: Array) -> Any:
    if isinstance(x, np.ndarray):
        return np.column_stack([x, *columns])
    from scipy.sparse import csr_array, hstack

    return hstack([x, csr_array(np.column_stack(columns))], format="csr")
