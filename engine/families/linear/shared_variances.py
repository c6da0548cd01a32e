"""L1 paths on standardised dense features, without a scaled copy of each fold's rows.

Dividing a column by its standard deviation s multiplies its L1 penalty by s and its L2 penalty by s^2.
A fold's s comes from the sums over all rows, minus those over the rows that it excludes from training.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from hpcval.engine.context import CancellationToken
from hpcval.engine.families.linear.fitting import iter_models
from hpcval.engine.families.linear.l1_solver import PathSolutions, solve_l1_path
from hpcval.engine.families.linear.losses import build_loss
from hpcval.engine.families.linear.overflow import MAX_MAGNITUDE
from hpcval.engine.families.linear.shared_covariances import MIN_RETAINED_FRACTION
from hpcval.engine.family import Model
from hpcval.engine.rows import Array, Rows
from hpcval.engine.settings import Params

MIN_RELATIVE_DEVIATION = 1e-6
"""A column that varies by less than this fraction of its mean needs explicit centring for precision."""
BLOCK_VALUE_COUNT = 2**16


class SharedVariances:
    """The sums and sums of squares of the unscaled features `x` of `rows`."""

    def __init__(self, x: Array, rows: Rows) -> None:
        self.x, self.origin = np.ascontiguousarray(x), x[0]
        self.rows_without_features = replace(rows, x=x[:, :0])
        self.total_sums = self._compute_sums(np.arange(len(x)))

    def fit_candidates(
        self, train_indices: Array, candidates: Sequence[Params], cancellation: CancellationToken
    ) -> Iterator[tuple[int, Model]] | None:
        """Like `fitting.fit_candidates`, for models of unscaled rows. None if the fold needs refitting."""
        deviations, weights = self._compute_deviations(train_indices), self.rows_without_features.weights
        if weights is not None:
            train_indices = train_indices[weights[train_indices] > 0]
        train = self.rows_without_features.take(train_indices)
        if deviations is None or not len(train) or train.y.min() == train.y.max():
            return None
        loss = build_loss(train, candidates[0])

        def solve_path(lambdas: Array, l1_ratio: float, _: Array) -> PathSolutions:
            l1_factors, l2_factors = l1_ratio * deviations, (1 - l1_ratio) * deviations**2
            return solve_l1_path(self.x, loss, lambdas, l1_factors, l2_factors, cancellation, train_indices)

        return iter_models(solve_path, train, candidates)

    def _compute_sums(self, row_indices: Array) -> Array:
        """Return the sums and the sums of squares about the origin, shape (2, feature_count)."""
        sums, block_size = np.zeros((2, self.x.shape[1])), max(1, BLOCK_VALUE_COUNT // self.x.shape[1])
        for start in range(0, len(row_indices), block_size):
            block = self.x[row_indices[start : start + block_size]]
            block -= self.origin
            sums[0] += np.einsum("ij->j", block)
            sums[1] += np.einsum("ij,ij->j", block, block)
        return sums

    def _compute_deviations(self, train_indices: Array) -> Array | None:
        """Return each column's standard deviation, or 1 if it is constant. None if precision is lost."""
        excluded_indices = np.delete(np.arange(len(self.x)), train_indices)
        offsets, mean_squares = (self.total_sums - self._compute_sums(excluded_indices)) / len(train_indices)
        variances = mean_squares - offsets**2
        min_variances = MIN_RETAINED_FRACTION * self.total_sums[1] / len(train_indices) + MAX_MAGNITUDE**-2
        imprecise_indices = np.flatnonzero(variances <= min_variances)
        shifted = (
            self.x[np.ix_(train_indices, imprecise_indices)] - self.x[train_indices[0], imprecise_indices]
        )
        variances[imprecise_indices] = shifted.var(axis=0)
        constant_mask = np.zeros(len(variances), bool)
        constant_mask[imprecise_indices] = ~shifted.any(axis=0)
        deviations = np.sqrt(variances)
        is_precise = deviations > MIN_RELATIVE_DEVIATION * np.abs(self.origin + offsets) + 1 / MAX_MAGNITUDE
        return np.where(constant_mask, 1, deviations) if (is_precise | constant_mask).all() else None
