"""Least squares along a regularisation path, from one factorisation of the covariances or of the design."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hpcval.engine.context import CancellationToken
from hpcval.engine.families.linear.l1_solver import solve_l1_path
from hpcval.engine.families.linear.losses import SquaredLoss
from hpcval.engine.families.linear.overflow import MAX_MAGNITUDE
from hpcval.engine.preprocessing.scaling import invert_nonzero
from hpcval.engine.rows import Array

MAX_COVARIANCE_TERMS = 2_000
MAX_CONDITION_NUMBER = 1e8
"""Covariances square the design's condition number; above this they leave fewer than eight digits."""
MAX_WIDE_CONDITION_NUMBER = 1e5
"""The same limit for the products of rows. It is lower because leverages near 1 amplify the error."""
RANK_TOLERANCE = 1e-12
LASSO_TOLERANCE = 1e-10
BLOCK_ROW_COUNT = 1_024


@dataclass(frozen=True)
class Covariances:
    xx: Array
    """The covariance matrix of the terms, shape (term_count, term_count)."""
    xy: Array
    """The covariances of the terms with the target, shape (term_count,)."""
    yy: float
    """The variance of the target."""

    @classmethod
    def from_cross_products(cls, cross_products: Array) -> Covariances:
        """Convert a result of `compute_cross_products`."""
        total_weight = cross_products[-1, -1]
        means = cross_products[-1, :-1] / total_weight
        joint = cross_products[:-1, :-1] / total_weight - np.outer(means, means)
        return cls(joint[:-1, :-1].copy(), joint[-1, :-1], max(0, joint[-1, -1]))

    def scale_terms(self, factors: Array) -> Covariances:
        """Return the covariances after multiplying the terms by `factors`."""
        return Covariances(self.xx * np.outer(factors, factors), self.xy * factors, self.yy)

    def solve_ridge(
        self, lambdas: Array, penalty_factors: Array, compute_projected_std: Callable[[Array], Array] | None
    ) -> Array | None:
        """Return coefficients of shape (lambda_count, term_count), or None if too ill-conditioned.

        Covariances cannot distinguish exact collinearity, as in one-hot columns, from near collinearity.
        So `compute_projected_std` measures the rows' standard deviation along the nearly null directions,
        shape (term_count, direction_count). Without it, directions below `RANK_TOLERANCE` are dropped.
        """
        varying_mask = np.diag(self.xx) > 0
        scaling = compute_column_scaling(np.sqrt(np.diag(self.xx)), penalty_factors, lambdas)[varying_mask]
        scaled_xx = self.xx[np.ix_(varying_mask, varying_mask)] * np.outer(scaling, scaling)
        eigenvalues, eigenvectors = np.linalg.eigh(scaled_xx)
        max_eigenvalue = eigenvalues.max(initial=0)
        cutoff = 1 / MAX_CONDITION_NUMBER if compute_projected_std else RANK_TOLERANCE
        null_mask = eigenvalues + lambdas.min() < max_eigenvalue * cutoff
        if compute_projected_std and null_mask.any():
            directions = np.zeros((len(varying_mask), null_mask.sum()))
            directions[varying_mask] = eigenvectors[:, null_mask] * scaling[:, None]
            if compute_projected_std(directions).max() > RANK_TOLERANCE * np.sqrt(max_eigenvalue):
                return None
        inverse_eigenvalues = invert_nonzero(eigenvalues + lambdas[:, None]) * ~null_mask
        rotated_xy = self.xy[varying_mask] * scaling @ eigenvectors
        coef = np.zeros((len(lambdas), len(varying_mask)))
        coef[:, varying_mask] = (inverse_eigenvalues * rotated_xy) @ eigenvectors.T * scaling
        return coef

    def solve_elastic_net(
        self, lambdas: Array, l1_ratio: float, penalty_factors: Array, cancellation: CancellationToken
    ) -> tuple[Array, Array]:
        """Return coefficients of shape (lambda_count, term_count), and a convergence flag per lambda."""
        rows = self._construct_equivalent_rows()
        loss = SquaredLoss(rows[None, :, -1], np.full(len(rows), 1 / len(rows)))
        l1_factors, l2_factors = l1_ratio * penalty_factors, (1 - l1_ratio) * penalty_factors
        solutions = solve_l1_path(
            rows[:, :-1], loss, lambdas, l1_factors, l2_factors, cancellation, tolerance=LASSO_TOLERANCE
        )
        coefs, _, converged = zip(*solutions, strict=True)
        return np.concatenate(coefs), np.array(converged)

    def _construct_equivalent_rows(self) -> Array:
        """Return at most term_count + 2 rows of [terms, target] that have mean 0 and these covariances."""
        from scipy.linalg.lapack import dpstrf

        joint = np.block([[self.xx, self.xy[:, None]], [self.xy, self.yy]])
        deviations = np.sqrt(joint.diagonal().clip(min=0))
        inverses = invert_nonzero(deviations)
        factor, pivots, rank, _ = dpstrf(joint * inverses * inverses[:, None])
        root = np.triu(factor[:rank])[:, np.argsort(pivots)] * deviations
        # Append a row of zeros, and reflect its unit vector onto the constant vector.
        sums, norm = root.sum(axis=0), np.sqrt(rank + 1)
        return np.vstack([root * norm - sums * (norm + 1) / max(rank, 1), sums])


@dataclass(frozen=True)
class DesignSvd:
    """The SVD of a centred, column-scaled design matrix, truncated to its numerical rank."""

    u: Array
    """Shape (row_count, rank)."""
    singular_values: Array
    vt: Array
    """Shape (rank, term_count). It includes the column scaling, so it maps to the original coefficients."""

    @classmethod
    def from_design(cls, x: Array, lambdas: Array, penalty_factors: Array) -> DesignSvd:
        scaling = compute_column_scaling(np.linalg.norm(x, axis=0), penalty_factors, lambdas)
        scaled = x * scaling
        u, singular_values, vt = _compute_wide_svd(scaled) or np.linalg.svd(scaled, full_matrices=False)
        cutoff = np.finfo(float).eps if lambdas.any() else RANK_TOLERANCE
        rank_mask = singular_values > cutoff * singular_values.max(initial=0)
        return cls(u[:, rank_mask], singular_values[rank_mask], vt[rank_mask] * scaling)

    def solve_ridge(self, y: Array, lambdas: Array) -> Array:
        """Minimise |y - x w|^2 + lambda sum_j v_j w_j^2; return w, shape (lambda_count, term_count)."""
        filter_factors = self.singular_values / (self.singular_values**2 + lambdas[:, None])
        return np.asarray((filter_factors * (y @ self.u)) @ self.vt)


def _compute_wide_svd(x: Array) -> tuple[Array, Array, Array] | None:
    """Return the truncated SVD from the eigenvectors of x x', which is several times faster for a wide `x`.

    Return None unless each singular value is either accurate or negligible.
    """
    if x.shape[1] < 2 * len(x):
        return None
    eigenvalues, u = np.linalg.eigh(x @ x.T)
    if not eigenvalues[-1] > MAX_MAGNITUDE**-2:
        return None
    rank_mask = eigenvalues > eigenvalues[-1] / MAX_WIDE_CONDITION_NUMBER
    if np.linalg.norm(u[:, ~rank_mask].T @ x) > RANK_TOLERANCE * np.sqrt(eigenvalues[-1]):
        return None
    u, singular_values = u[:, rank_mask], np.sqrt(eigenvalues[rank_mask])
    return u, singular_values, (u / singular_values).T @ x


def compute_column_scaling(norms: Array, penalty_factors: Array, lambdas: Array) -> Array:
    """Return column factors that make the penalty uniform.

    Without a penalty, the columns are equilibrated only if their `norms` differ enough to lose precision.
    Otherwise they are left unscaled, so that the solution has minimum norm.
    """
    if lambdas.any():
        return np.asarray(penalty_factors**-0.5)
    if norms.max() > 1e4 * norms.min(initial=np.inf, where=norms > 0):
        return invert_nonzero(norms)
    return np.ones(len(norms))


def center_columns(x: Array, sample_weight: Array) -> tuple[Array, Array]:
    """Return a centred copy of `x` and the weighted column means. A constant column becomes exactly 0.

    `sample_weight` must sum to 1.
    """
    centered = x - x[0]
    offsets = sample_weight @ centered
    centered -= offsets
    return centered, x[0] + offsets


def choose_origin(x: Array, y: Array) -> Array:
    """Return a central point of [x, y], shape (term_count + 1,), about which sums avoid cancellation.

    It is the median of a sample of rows, so that a constant column becomes exactly 0.
    """
    sample = slice(None, None, max(1, len(x) // 100))
    return np.asarray(np.median(np.column_stack([x[sample], y[sample]]), axis=0))


def compute_cross_products(
    x: Array,
    y: Array,
    row_indices: Array,
    origin: Array,
    cancellation: CancellationToken,
    sample_weight: Array | None = None,
) -> Array:
    """Return Z'WZ over `row_indices`, for Z = [[x, y] - origin, 1] and W = diag(sample_weight)."""
    column_count = x.shape[1] + 2
    cross_products = np.zeros((column_count, column_count))
    buffer = np.ones((min(BLOCK_ROW_COUNT, len(row_indices)), column_count))
    for start in range(0, len(row_indices), BLOCK_ROW_COUNT):
        cancellation.check()
        block_indices = row_indices[start : start + BLOCK_ROW_COUNT]
        block = buffer[: len(block_indices)]
        np.subtract(x[block_indices], origin[:-1], out=block[:, :-2])
        block[:, -2] = y[block_indices] - origin[-1]
        if sample_weight is not None:
            block = block * np.sqrt(sample_weight[block_indices, None])
        cross_products += block.T @ block
    return cross_products


def reduce_by_qr(
    x: Array, y: Array, sample_weight: Array, cancellation: CancellationToken
) -> tuple[Array, Array]:
    """Reduce the centred, weighted problem to an equivalent `(x, y)` of about term_count rows."""
    augmented = center_columns(np.column_stack([x, y]), sample_weight)[0]
    augmented *= np.sqrt(sample_weight)[:, None]
    block_size = max(BLOCK_ROW_COUNT, 4 * x.shape[1])
    reduced = augmented[:block_size]
    for start in range(block_size, len(augmented), block_size):
        cancellation.check()
        reduced = np.asarray(
            np.linalg.qr(np.vstack([reduced, augmented[start : start + block_size]]), mode="r")
        )
    return reduced[:, :-1], reduced[:, -1]
