"""The training rows in the C core's layout, `svm_points`."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hpcval.engine.context import CancellationToken
from hpcval.engine.families.svm.bindings import (
    INSTRUCTION_SETS,
    allocate_aligned_floats,
    ffi,
    get_instruction_set,
    round_up_to_panel,
    to_pointer,
)
from hpcval.engine.families.svm.kernel import Kernel, compute_squared_norms, estimate_centre
from hpcval.engine.families.svm.precomputed import get_serial_numbers, select_kernel_columns
from hpcval.engine.rows import Array, Matrix

MAX_KERNEL_VALUE = 1e25
"""Larger kernel values would overflow the solver's single-precision sums."""
MIN_SATURATED_EXPONENT = 19
"""For t above this, the core rounds exp(-t) - 1 to -1."""
MIN_WIDE_FEATURE_COUNT = 128
"""From this many stored values in a row, pairwise values repay sharing between class pairs and folds."""
MIN_CENTRING_GAIN = 16
"""Wide RBF rows are centred only if that divides most squared norms by at least this. Uncentred rows are
equal in all folds with equal preprocessing, which can then share distances."""


@dataclass(eq=False)
class Points:
    """The arrays of an `svm_points` struct. csrc/svm.h documents their shapes."""

    feature_count: int
    uses_distance: bool
    squared_norms: Array
    values: Array | None = None
    exact_values: Array | None = None
    indptr: Array | None = None
    indices: Array | None = None
    pairwise_values: Array | None = None
    """Between all points, if cached. Caching them never changes a result."""
    rho_offsets: Array | None = None
    """For a linear kernel on centred rows, what one unit of each row's coefficient adds to rho."""

    @classmethod
    def from_matrix(cls, x: Matrix, kernel_name: str, should_centre: bool) -> Points:
        uses_distance = kernel_name in ("linear", "rbf")
        if kernel_name == "precomputed":
            gram = allocate_aligned_floats(x.shape[0] ** 2).reshape(x.shape[0], -1)
            gram[:] = select_kernel_columns(x, get_serial_numbers(x))
            return cls(0, False, gram.diagonal().astype(float), pairwise_values=gram)
        if not isinstance(x, np.ndarray):
            return cls._from_csr(
                x.indptr, x.indices, x.data, uses_distance, should_centre=kernel_name == "rbf"
            )
        centre = estimate_centre(x) if should_centre else np.zeros(x.shape[1])
        if kernel_name != "linear" and 6 * np.count_nonzero(nonzero_mask := x != centre) < x.size:
            row_indices, feature_indices = np.nonzero(nonzero_mask)
            indptr = np.searchsorted(row_indices, np.arange(len(x) + 1))
            data = x[row_indices, feature_indices] - centre[feature_indices]
            return cls._from_csr(indptr, feature_indices, data, uses_distance)
        centred: Array = x if kernel_name == "rbf" and _can_skip_centring(x, centre) else x - centre
        values = np.ascontiguousarray(centred, np.float32)
        points = cls(x.shape[1], uses_distance, compute_squared_norms(centred), values)
        if kernel_name == "linear":
            points.exact_values = np.ascontiguousarray(centred)
            points.rho_offsets = np.nan_to_num(centred @ centre)
        return points

    @classmethod
    def _from_csr(
        cls, indptr: Array, indices: Array, data: Array, uses_distance: bool, should_centre: bool = False
    ) -> Points:
        """Drop the features that no row stores. Centre only those that every row stores, to keep sparsity."""
        used_features, indices = np.unique(indices, return_inverse=True)
        row_count = len(indptr) - 1
        if should_centre and (dense_feature_mask := np.bincount(indices) == row_count).any():
            value_mask, data = dense_feature_mask[indices], data.astype(float)
            dense_columns = data[value_mask].reshape(row_count, -1)
            data[value_mask] = (dense_columns - estimate_centre(dense_columns)).ravel()
        values = data.astype(np.float32)
        row_indices = np.repeat(np.arange(row_count), np.diff(indptr))
        return cls(
            feature_count=len(used_features),
            uses_distance=uses_distance,
            squared_norms=np.bincount(row_indices, values.astype(float) ** 2, row_count).astype(float),
            values=values,
            exact_values=np.ascontiguousarray(data, float),
            indptr=indptr.astype(np.int64),
            indices=indices.astype(np.int32),
        )

    def __len__(self) -> int:
        return len(self.squared_norms)

    @property
    def value_count(self) -> int:
        return 0 if self.values is None else self.values.size

    @property
    def uses_inverted_index(self) -> bool:
        """Whether the points are so sparse that an inverted index is faster than dense panels."""
        return 25 * self.value_count < len(self) * self.feature_count

    @property
    def packed_bytes(self) -> int:
        """The maximum size of one thread's packed copy of the points."""
        return 8 * self.value_count if self.uses_inverted_index else 4 * len(self) * self.feature_count

    @cached_property
    def _max_squared_norm(self) -> float:
        return float(np.abs(self.squared_norms).max())

    def can_overflow(self, kernel: Kernel) -> bool:
        """Return whether `kernel`'s values on these points could exceed MAX_KERNEL_VALUE."""
        max_base = kernel.gamma * self._max_squared_norm + abs(kernel.coef0)
        if kernel.name == "polynomial" and max_base > MAX_KERNEL_VALUE ** (1 / max(kernel.degree, 1)):
            return True
        # The negated comparison is also true for NaN.
        return not max(self._max_squared_norm, kernel.gamma, abs(kernel.coef0)) < MAX_KERNEL_VALUE

    def has_saturated_kernel(self, kernel: Kernel) -> bool:
        """Return whether the cached distances show that every RBF value rounds to 0, or is exactly 1.

        The solver then sees the same kernel matrix for every larger gamma.
        """
        if kernel.name != "rbf" or self.pairwise_values is None or self.can_overflow(kernel):
            return False
        # The first row usually decides, and spares the pass over all of them.
        return (
            kernel.gamma * _find_min_positive(self.pairwise_values[:1, : len(self)]) > MIN_SATURATED_EXPONENT
            and kernel.gamma * self._min_positive_distance > MIN_SATURATED_EXPONENT
        )

    @cached_property
    def _min_positive_distance(self) -> float:
        assert self.pairwise_values is not None
        block_ends = [*range(64, len(self), 64), len(self)]
        return min(
            _find_min_positive(self.pairwise_values[max(end - 64, 0) : end, :end]) for end in block_ends
        )

    def to_c_struct(self, cancellation: CancellationToken) -> Any:
        stride = (
            round_up_to_panel(len(self)) if self.pairwise_values is None else self.pairwise_values.shape[1]
        )
        fields = {
            "instruction_set": INSTRUCTION_SETS[get_instruction_set()],
            "point_count": len(self),
            "feature_count": self.feature_count,
            "uses_distance": self.uses_distance,
            "uses_inverted_index": self.uses_inverted_index,
            "values": to_pointer(self.values),
            "exact_values": to_pointer(self.exact_values),
            "indptr": to_pointer(self.indptr),
            "indices": to_pointer(self.indices),
            "squared_norms": to_pointer(self.squared_norms),
            "pairwise_values": to_pointer(self.pairwise_values),
            "pairwise_stride": stride,
            "cancel_flag": to_pointer(cancellation.flag),
        }
        return ffi.new("svm_points *", fields)


def _can_skip_centring(x: Array, centre: Array) -> bool:
    if x.shape[1] < MIN_WIDE_FEATURE_COUNT:
        return False
    sample = x[:: max(1, len(x) // 128)]
    gains = compute_squared_norms(sample) / compute_squared_norms(sample - centre)
    return bool(np.mean(gains < MIN_CENTRING_GAIN) > 0.5)


def _find_min_positive(values: Array) -> float:
    return float(np.where(values > 0, values, np.inf).min())
