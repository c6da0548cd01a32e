"""Choose and run the solver for a regularisation path on one design matrix."""

from functools import cached_property
from itertools import batched
from typing import Any

import numpy as np

from hpcval.engine.context import CancellationToken
from hpcval.engine.families.linear.bindings import allocate_aligned, convert_array, ffi, is_avx2_allowed, lib
from hpcval.engine.families.linear.l1_solver import PathSolutions, solve_l1_path
from hpcval.engine.families.linear.l2_solver import L2Solver, get_padded_row_count
from hpcval.engine.families.linear.least_squares import (
    MAX_COVARIANCE_TERMS,
    Covariances,
    DesignSvd,
    center_columns,
    choose_origin,
    compute_cross_products,
    reduce_by_qr,
)
from hpcval.engine.families.linear.losses import Loss, SquaredLoss
from hpcval.engine.families.linear.overflow import has_safe_magnitude
from hpcval.engine.preprocessing.scaling import apply_scaling, compute_column_variances
from hpcval.engine.rows import Array, Matrix, dense

LAMBDA_BATCH_SIZE = 25
"""The number of solutions that one matrix product maps back to the terms."""


class PathSolver:
    """Minimises `loss` on the design matrix `x`, shape (row_count, term_count).

    The L2 solver starts from `initial_coef`, shape (output_count, 1 + term_count), intercepts first.
    """

    def __init__(
        self, x: Matrix, loss: Loss, cancellation: CancellationToken, initial_coef: Array | None = None
    ) -> None:
        self.x, self.loss, self.cancellation, self.initial_coef = x, loss, cancellation, initial_coef
        self.is_sparse = not isinstance(x, np.ndarray)
        self.has_overflow = not has_safe_magnitude(x)
        self.has_constant_target = loss.targets.min() == loss.targets.max()

    def solve_path(self, lambdas: Array, l1_ratio: float, penalty_factors: Array) -> PathSolutions:
        """Solve at each of the decreasing `lambdas`. `penalty_factors` has shape (term_count,).

        If the design matrix overflows, the solution is the intercept-only model, marked as not converged.
        """
        row_count, term_count = self.x.shape
        if self.has_overflow or self.has_constant_target or not term_count:
            intercepts = self.loss.fit_intercepts()
            solution = np.zeros((len(intercepts), term_count)), intercepts, not self.has_overflow
            return iter([solution] * len(lambdas))
        if l1_ratio:
            is_direct = term_count <= min(row_count, MAX_COVARIANCE_TERMS)
        else:
            is_direct = term_count <= MAX_COVARIANCE_TERMS or not self.is_sparse
        if isinstance(self.loss, SquaredLoss) and is_direct:
            return self._solve_least_squares(lambdas, l1_ratio, penalty_factors)
        if not l1_ratio:
            solve = self._solve_l2_sparse if self.is_sparse else self._solve_l2_dense
            # Without a penalty the optimum may not be unique, and the result would depend on the start.
            return solve(lambdas, penalty_factors, self.initial_coef if lambdas.all() else None)
        l1_factors, l2_factors = l1_ratio * penalty_factors, (1 - l1_ratio) * penalty_factors
        if self.is_sparse:
            return self._solve_l1_sparse(lambdas, l1_factors, l2_factors)
        return solve_l1_path(self.x, self.loss, lambdas, l1_factors, l2_factors, self.cancellation)

    def _solve_least_squares(self, lambdas: Array, l1_ratio: float, penalty_factors: Array) -> PathSolutions:
        """Solve from the covariances, or by SVD if the design is wide or ill-conditioned."""
        loss, coef, converged = self.loss, None, np.ones(len(lambdas), bool)
        if l1_ratio:
            coef, converged = self._covariances.solve_elastic_net(
                lambdas, l1_ratio, penalty_factors, self.cancellation
            )
        elif self.is_sparse or self.x.shape[0] > self.x.shape[1]:
            compute_std = None if self.is_sparse else self._compute_projected_std
            coef = self._covariances.solve_ridge(lambdas, penalty_factors, compute_std)
        if coef is None:
            x, y = reduce_by_qr(dense(self.x), loss.targets[0], loss.sample_weight, self.cancellation)
            svd = DesignSvd.from_design(x, lambdas, penalty_factors)
            coef = svd.solve_ridge(y, lambdas)
        intercepts = loss.target_means - coef @ (loss.sample_weight @ self.x)
        return zip(coef[:, None], intercepts[:, None], converged, strict=True)

    def _compute_projected_std(self, directions: Array) -> Array:
        return np.asarray((self.x @ directions).std(axis=0))

    @cached_property
    def _covariances(self) -> Covariances:
        x, sample_weight, y = self.x, self.loss.sample_weight, self.loss.targets[0] - self.loss.target_means
        if isinstance(x, np.ndarray):
            nonuniform_weight = sample_weight if np.ptp(sample_weight) else None
            cross_products = compute_cross_products(
                x, y, np.arange(len(x)), choose_origin(x, y), self.cancellation, nonuniform_weight
            )
            return Covariances.from_cross_products(cross_products)
        means = sample_weight @ x
        second_moments = dense(apply_scaling(x.T.tocsr(), {"factor": sample_weight}) @ x)
        xx = second_moments - np.outer(means, means)
        varying_mask = np.diag(xx) > 1e-12 * np.diag(second_moments)
        return Covariances(
            xx=xx * np.outer(varying_mask, varying_mask),
            xy=(sample_weight * y) @ x * varying_mask,
            yy=float(sample_weight @ y**2),
        )

    def _solve_l2_dense(
        self, lambdas: Array, penalty_factors: Array, initial_coef: Array | None
    ) -> PathSolutions:
        x, row_space = dense(self.x), None
        if x.shape[1] > len(x):
            # The solution lies in the row space, so a wide design reduces to a square one.
            x, origin = center_columns(x, self.loss.sample_weight)
            svd = DesignSvd.from_design(x, lambdas, penalty_factors)
            x, row_space, penalty_factors = svd.u * svd.singular_values, svd.vt, np.ones(len(svd.vt))
            initial_coef = None  # The SVD dominates the cost.
        design, means = _build_centered_design(x, self.loss.sample_weight)
        if initial_coef is not None:
            initial_coef = np.column_stack([initial_coef @ np.append(1, means), initial_coef[:, 1:]])
        solver = L2Solver(design, self.loss, self.cancellation, initial_coef)
        solutions = solver.solve_path(lambdas, penalty_factors)
        for batch in batched(solutions, LAMBDA_BATCH_SIZE, strict=False):
            stacked = np.concatenate([solution for solution, _ in batch])
            coef, intercepts = stacked[:, 1:], stacked[:, 0] - stacked[:, 1:] @ means
            if row_space is not None:
                coef = coef @ row_space
                intercepts -= coef @ origin
            converged = [is_converged for _, is_converged in batch]
            yield from zip(
                np.split(coef, len(batch)), np.split(intercepts, len(batch)), converged, strict=True
            )

    def _solve_l2_sparse(
        self, lambdas: Array, penalty_factors: Array, initial_coef: Array | None
    ) -> PathSolutions:
        from scipy.sparse import csr_array, hstack

        assert not isinstance(self.x, np.ndarray)
        varying_indices = np.flatnonzero(compute_column_variances(self.x))
        x: Any = hstack([csr_array(np.ones((self.x.shape[0], 1))), self.x[:, varying_indices]], format="csr")
        x.resize((get_padded_row_count(x.shape[0]), x.shape[1]))
        if initial_coef is not None:
            initial_coef = initial_coef[:, np.append(0, 1 + varying_indices)]
        solver = L2Solver(x, self.loss, self.cancellation, initial_coef)
        for solution, converged in solver.solve_path(lambdas, penalty_factors[varying_indices]):
            coef = np.zeros((len(solution), self.x.shape[1]))
            coef[:, varying_indices] = solution[:, 1:]
            yield coef, solution[:, 0], converged

    def _solve_l1_sparse(self, lambdas: Array, l1_factors: Array, l2_factors: Array) -> PathSolutions:
        """Duplicate columns are solved as one, and share its coefficient equally."""
        varying_indices = np.flatnonzero(compute_column_variances(self.x))
        unique_indices, inverse_indices = _find_unique_columns(self.x, varying_indices)
        multiplicities = np.bincount(inverse_indices)
        l1_factors, l2_factors = l1_factors[unique_indices], l2_factors[unique_indices] / multiplicities
        for unique_coef, intercepts, converged in solve_l1_path(
            self.x[:, unique_indices], self.loss, lambdas, l1_factors, l2_factors, self.cancellation
        ):
            coef = np.zeros((len(intercepts), self.x.shape[1]))
            coef[:, varying_indices] = (unique_coef / multiplicities)[:, inverse_indices]
            yield coef, intercepts, converged


def _build_centered_design(x: Array, sample_weight: Array) -> tuple[Array, Array]:
    """Return [1, x - means], padded with rows of zeros, and the weighted `means`.

    The result is column-major, in which order products with a tall matrix are up to twice as fast.
    """
    columns, means = allocate_aligned((1 + x.shape[1], get_padded_row_count(len(x)))), np.empty(x.shape[1])
    x = np.require(x, float, "A")  # A polynomial expansion is column-major, and too large to copy.
    lib.glm_center_columns(
        ffi.cast("double *", x.ctypes.data),
        *(stride // x.itemsize for stride in x.strides),
        *x.shape,
        convert_array(sample_weight),
        columns.shape[1],
        is_avx2_allowed(),
        convert_array(columns),
        convert_array(means),
    )
    return columns.T, means


def _find_unique_columns(x: Matrix, column_indices: Array) -> tuple[Array, Array]:
    """Return those of `column_indices` that are first occurrences, and each column's index among them.

    Columns are compared by two random projections. In text data, rare words often have identical columns.
    """
    projections = (x.T @ np.random.default_rng(0).normal(size=(x.shape[0], 2)))[column_indices]
    keys = projections[:, 0] + 1j * projections[:, 1]
    _, first_positions, inverse_indices = np.unique(keys, return_index=True, return_inverse=True)
    return column_indices[first_positions], inverse_indices
