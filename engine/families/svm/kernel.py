"""LIBSVM's kernels. Each is a function of one pairwise value: a squared distance or a dot product."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hpcval.engine.families.svm.bindings import ffi
from hpcval.engine.rows import Array, Matrix, dense
from hpcval.engine.settings import Params

KERNELS = ("linear", "polynomial", "rbf", "sigmoid", "precomputed")
"""Indexed by LIBSVM's kernel_type, which the C core and stored models also use."""


@dataclass(frozen=True)
class Kernel:
    name: str
    gamma: float = 0.0
    degree: int = 3
    coef0: float = 0.0

    @classmethod
    def from_params(cls, params: Params, feature_count: int) -> Kernel:
        gamma = params.get("gamma", "auto")
        return cls(
            params["kernel"],
            1 / max(feature_count, 1) if gamma == "auto" else gamma,
            params.get("degree", cls.degree),
            params.get("coef0", cls.coef0),
        )

    @property
    def is_convex(self) -> bool:
        """Whether the dual problem is convex, so that its optimum does not depend on the starting point."""
        return self.name != "sigmoid" and (self.name != "polynomial" or self.coef0 >= 0)

    @cached_property
    def c_struct(self) -> Any:
        return ffi.new("svm_kernel *", (KERNELS.index(self.name), self.degree, self.gamma, self.coef0))


def to_kernel_layout(x: Matrix) -> Matrix:
    """Return `x` in the layout that is faster for kernels: CSR only if it is wide and mostly zeros."""
    if isinstance(x, np.ndarray) or x.shape[1] <= 256 or 10 * x.nnz > x.shape[0] * x.shape[1]:
        return dense(x)
    if not x.has_canonical_format:
        x = x.copy()
        x.sum_duplicates()
    return x


def compute_squared_norms(x: Matrix) -> Array:
    norms: Array = np.einsum("ij,ij->i", x, x) if isinstance(x, np.ndarray) else x.multiply(x).sum(axis=1)
    return norms


def estimate_centre(x: Array) -> Array:
    """Return the column medians of a sample of rows. Centring preserves precision far from the origin."""
    sample = np.sort(x[:: max(1, len(x) // 32)], axis=0)
    centre: Array = sample[len(sample) // 2] if len(x) else np.zeros(x.shape[1])
    return centre
