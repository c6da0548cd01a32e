"""Approximations of a smooth objective's Hessian, from the most accurate to the cheapest."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from hpcval.engine.context import CancellationToken
from hpcval.engine.families.linear.linear_operator import DesignOperator
from hpcval.engine.families.linear.losses import Loss
from hpcval.engine.rows import Array, dense

MAX_DENSE_HESSIAN_ORDER = 4_000
MAX_SPARSE_HESSIAN_ORDER = 1_000
MAX_SOFTMAX_HESSIAN_ORDER = 600
HESSIAN_MULTIPLICATION_BUDGET = 2**29
HESSIAN_PASS_BUDGET = 3_000
"""A sparse design's Hessian is formed if it is within either budget: multiplications, or passes over it."""
BLOCK_VALUE_COUNT = 2**15


class Preconditioner(ABC):
    """Vectors have the shape of the coefficients, (output_count, column_count). Column 0 is the intercept."""

    is_exact: ClassVar[bool] = False
    """Whether it equals the Hessian at the point where it was built."""

    def __init__(
        self, operator: DesignOperator, loss: Loss, column_scales: Array, cancellation: CancellationToken
    ) -> None:
        self.operator, self.loss, self.cancellation = operator, loss, cancellation
        self.squared_scales = column_scales**2

    @property
    @abstractmethod
    def build_cost(self) -> float:
        """The number of slow iterations that justify another call of `build`."""

    @abstractmethod
    def build(self, means: Array) -> None:
        """Approximate the Hessian of the loss at the point whose expected targets are `means`."""

    @abstractmethod
    def set_penalty(self, l2: Array) -> None:
        """Add the penalty, shape (column_count,), to the diagonal. Call it between `build` and `solve`."""

    @abstractmethod
    def solve(self, vector: Array) -> Array:
        """Return a new array: the product of the inverse and `vector`."""

    def refine(self) -> Preconditioner:
        """Return a more accurate and more expensive approximation, which is not yet built, or else `self`."""
        return self

    def _factorize(self, hessian: Array, l2: Array) -> Array:
        """Return the Cholesky factor of hessian + diag(l2). `l2` repeats for each output that `hessian` has.

        A damping just above the rounding error handles collinear columns: it shortens the steps without
        moving the optimum.
        """
        from scipy.linalg.lapack import dpotrf

        order = len(hessian)
        l2, squared_scales = np.tile([l2, self.squared_scales], order // len(l2))
        damping = 1e-14 * (100 + order) * max(1e-6, (hessian.diagonal() / squared_scales).max())
        for _ in range(8):
            self.cancellation.check()
            damped = hessian.copy()
            damped.flat[:: order + 1] += l2 + damping * squared_scales
            factor, error_code = dpotrf(damped.T, lower=True, overwrite_a=True, clean=False)
            if not error_code:
                break
            damping *= 100
        return np.asarray(factor)

    def _compute_gram_matrix(self, row_weights: Array, class_factors: Array | None = None) -> Array:
        """Return the sum over the rows of weight * z z'. z is the row, times each of its `class_factors`."""
        x, roots = self.operator.x, np.sqrt(row_weights * self.loss.sample_weight)
        factors = (roots if class_factors is None else roots * class_factors).reshape(-1, len(roots))
        order = len(factors) * x.shape[1]
        gram, block_size = np.zeros((order, order)), max(1_000, BLOCK_VALUE_COUNT // order)
        for start in range(0, len(roots), block_size):
            self.cancellation.check()
            row_slice = slice(start, start + block_size)
            block = (factors[:, None, row_slice] * dense(x[row_slice]).T).reshape(order, -1)
            gram += block @ block.T
        return gram


class FullHessian(Preconditioner):
    is_exact = True

    @property
    def build_cost(self) -> float:
        return float(self.loss.targets.shape[0] * self.operator.x.shape[1] / 25)

    def build(self, means: Array) -> None:
        if len(means) == 1:
            self.hessian = self._compute_gram_matrix(self.loss.compute_variances(means)[0])
            return
        # Each row contributes the Kronecker product of (diag(p) - p p') and x x'.
        self.hessian, width = -self._compute_gram_matrix(np.ones(1), means), len(self.squared_scales)
        for class_index, variances in enumerate(self.loss.compute_variances(means)):
            block = slice(class_index * width, (class_index + 1) * width)
            self.hessian[block, block] = self._compute_gram_matrix(variances)

    def set_penalty(self, l2: Array) -> None:
        self.factor = self._factorize(self.hessian, l2)

    def solve(self, vector: Array) -> Array:
        return _solve_factorized(self.factor, vector.ravel()).reshape(vector.shape)


class ClassBlockHessian(Preconditioner):
    """The diagonal block of each class in the softmax Hessian."""

    @property
    def build_cost(self) -> float:
        return float(self.operator.x.shape[1] / 4)

    def build(self, means: Array) -> None:
        self.blocks = [
            self._compute_gram_matrix(variances) for variances in self.loss.compute_variances(means)
        ]

    def set_penalty(self, l2: Array) -> None:
        self.factors = [self._factorize(block, l2) for block in self.blocks]

    def solve(self, vector: Array) -> Array:
        return np.array([*map(_solve_factorized, self.factors, vector, strict=True)])


class KroneckerHessian(Preconditioner):
    """The softmax Hessian as if each row's class covariance were a multiple of their mean.

    In the eigenvectors of that mean it is block diagonal, and the blocks are multiples of one Gram matrix.
    """

    @property
    def build_cost(self) -> float:
        return float(30 + self.operator.x.shape[1] / 10)

    def build(self, means: Array) -> None:
        weighted_means, variances = means * self.loss.sample_weight, self.loss.compute_variances(means)
        covariance = -weighted_means @ means.T
        np.fill_diagonal(covariance, variances @ self.loss.sample_weight)
        eigenvalues, eigenvectors = np.linalg.eigh(covariance / covariance.trace())
        self.eigenvalues, self.eigenvectors = eigenvalues[1:].clip(min=0), eigenvectors[:, 1:]
        self.gram = self._compute_gram_matrix(variances.sum(axis=0))

    def set_penalty(self, l2: Array) -> None:
        self.factors = [self._factorize(eigenvalue * self.gram, l2) for eigenvalue in self.eigenvalues]

    def refine(self) -> Preconditioner:
        coef_count = len(self.loss.targets) * len(self.squared_scales)
        refined_class = ClassBlockHessian if coef_count > MAX_SOFTMAX_HESSIAN_ORDER else FullHessian
        return refined_class(self.operator, self.loss, np.sqrt(self.squared_scales), self.cancellation)

    def solve(self, vector: Array) -> Array:
        rotated = [*map(_solve_factorized, self.factors, self.eigenvectors.T @ vector, strict=True)]
        return np.asarray(self.eigenvectors @ rotated)


class DiagonalHessian(Preconditioner):
    """The diagonal for centred columns. They are centred implicitly, by reparametrising the intercept."""

    @property
    def build_cost(self) -> float:
        return 20

    def build(self, means: Array) -> None:
        curvature = self.loss.compute_variances(means) * self.loss.sample_weight
        sums, squares = self.operator.apply_transpose(curvature), self.operator.sum_squares(curvature)
        self.column_means = centers = np.append(0, sums[:, 1:].sum(axis=0) / sums[:, 0].sum())
        self.diagonal = np.maximum(squares - centers * (2 * sums - centers * sums[:, :1]), 1e-12 * squares)

    def set_penalty(self, l2: Array) -> None:
        diagonal = self.diagonal + l2 + 1e-16 * self.squared_scales
        if not l2.any():  # Uniform preconditioning gives the minimum-norm solution.
            diagonal[:, 1:] = diagonal[:, 1:].mean(axis=1, keepdims=True)
        self.inverse_diagonal = 1 / diagonal

    def solve(self, vector: Array) -> Array:
        result: Array = -vector[:, :1] * self.column_means
        result += vector
        result *= self.inverse_diagonal
        result[:, 0] -= result @ self.column_means
        return result


def choose_preconditioner(
    operator: DesignOperator,
    loss: Loss,
    column_scales: Array,
    cancellation: CancellationToken,
    is_short_path: bool,
) -> Preconditioner:
    """With `is_short_path`, a dense softmax starts with the Kronecker approximation at any size."""
    x, output_count = operator.x, len(loss.targets)
    coef_count = output_count * x.shape[1]
    preconditioner_class: type[Preconditioner] = DiagonalHessian
    if not isinstance(x, np.ndarray):
        budget = max(HESSIAN_MULTIPLICATION_BUDGET, HESSIAN_PASS_BUDGET * output_count * x.nnz)
        if coef_count <= MAX_SPARSE_HESSIAN_ORDER and x.shape[0] * coef_count**2 <= budget:
            preconditioner_class = FullHessian
    elif coef_count * x.shape[1] <= MAX_DENSE_HESSIAN_ORDER**2:
        is_too_expensive = output_count > 1 and (is_short_path or coef_count > MAX_SOFTMAX_HESSIAN_ORDER)
        preconditioner_class = KroneckerHessian if is_too_expensive else FullHessian
    return preconditioner_class(operator, loss, column_scales, cancellation)


def _solve_factorized(factor: Array, vector: Array) -> Array:
    from scipy.linalg.blas import dtrsv

    return np.asarray(dtrsv(factor, dtrsv(factor, vector, lower=True), lower=True, trans=1))
