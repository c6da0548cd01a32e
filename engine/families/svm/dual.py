"""LIBSVM's five formulations, each as an instance of the dual problem stated in csrc/svm.h."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hpcval.engine.families.svm.bindings import ffi, to_pointer
from hpcval.engine.rows import Array


@dataclass(frozen=True, eq=False)
class DualProblem:
    point_indices: Array
    """Shape (row_count,): each row's index in `Points`."""
    linear_term: Array
    """Shape (variable_count,). Regression has two variables for each row."""
    bound_scale: Array
    """Shape (variable_count,). A variable lies between 0 and C * bound_scale, so 0 excludes its row."""
    second_group_start: int | None = None
    """For the nu formulations, the first variable of the second equality constraint."""
    initial_alpha: Array | None = None
    """A feasible signed_alpha at C = 1, or None if zero is feasible."""
    is_feasible: bool = True

    @property
    def row_count(self) -> int:
        return len(self.point_indices)

    @property
    def variable_count(self) -> int:
        return len(self.linear_term)

    @property
    def is_nu_svc(self) -> bool:
        return self.second_group_start is not None and self.variable_count == self.row_count

    @cached_property
    def constant_value(self) -> float | None:
        """The decision value of a C-SVC with a class of weight 0: the other's sign, or 0 if both are."""
        if self.initial_alpha is not None or self.variable_count != self.row_count:
            return None
        has_positive, has_negative = self.bound_scale.max() > 0, self.bound_scale.min() < 0
        return None if has_positive and has_negative else float(has_positive) - float(has_negative)

    @cached_property
    def c_struct(self) -> Any:
        second_group_start = self.second_group_start
        fields = {
            "row_count": self.row_count,
            "point_indices": to_pointer(self.point_indices),
            "variable_count": self.variable_count,
            "second_group_start": self.variable_count if second_group_start is None else second_group_start,
            "linear_term": to_pointer(self.linear_term),
            "bound_scale": to_pointer(self.bound_scale),
        }
        return ffi.new("svm_dual *", fields)


def build_c_svc(point_indices: Array, signs: Array, weights: Array) -> DualProblem:
    return DualProblem(point_indices, signs, signs * weights)


def build_nu_svc(point_indices: Array, signs: Array, weights: Array, nu: float) -> DualProblem:
    """The positive rows must come first. An infeasible `nu` is replaced by the largest feasible value."""
    positive_count = int(np.count_nonzero(signs > 0))
    weights_by_class = weights[:positive_count], weights[positive_count:]
    requested_sum = nu * weights.sum() / 2
    max_sum = min(bounds.sum() for bounds in weights_by_class)
    alpha = np.concatenate(
        [fill_to_bounds(bounds, min(requested_sum, max_sum)) for bounds in weights_by_class]
    )
    return DualProblem(
        point_indices,
        linear_term=np.zeros(len(point_indices)),
        bound_scale=signs * weights,
        second_group_start=positive_count,
        initial_alpha=signs * alpha,
        is_feasible=requested_sum <= max_sum * (1 + 1e-12),
    )


def build_one_class(point_indices: Array, weights: Array, nu: float) -> DualProblem:
    alpha = fill_to_bounds(weights, nu * weights.sum())
    return DualProblem(point_indices, np.zeros(len(point_indices)), weights, initial_alpha=alpha)


def build_epsilon_svr(point_indices: Array, y: Array, weights: Array, epsilon: float) -> DualProblem:
    return DualProblem(
        point_indices, compute_svr_linear_term(y, epsilon), np.concatenate([weights, -weights])
    )


def compute_svr_linear_term(y: Array, epsilon: float) -> Array:
    return np.concatenate([y - epsilon, y + epsilon])


def build_nu_svr(point_indices: Array, y: Array, weights: Array, nu: float) -> DualProblem:
    alpha = fill_to_bounds(weights, nu * weights.sum() / 2)
    return DualProblem(
        point_indices,
        linear_term=np.concatenate([y, y]),
        bound_scale=np.concatenate([weights, -weights]),
        second_group_start=len(point_indices),
        initial_alpha=np.concatenate([alpha, -alpha]),
    )


def fill_to_bounds(bounds: Array, total: float) -> Array:
    """Return values that sum to `total`, raising each to its upper bound in order."""
    values: Array = np.clip(total - (np.cumsum(bounds) - bounds), 0, bounds)
    return values
