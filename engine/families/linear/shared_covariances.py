"""Least squares of degree 1 on many folds, from about one pass over the data.

A fold's cross-products are those of all rows minus those of the rows that it excludes from training. The
fold's feature scaling is then applied to its covariances, so no scaled copy of the rows is made.
"""

from collections.abc import Sequence

import numpy as np

from hpcval.engine.context import CancellationToken, TaskContext
from hpcval.engine.families.linear.least_squares import (
    BLOCK_ROW_COUNT,
    Covariances,
    choose_origin,
    compute_cross_products,
)
from hpcval.engine.families.linear.overflow import MAX_MAGNITUDE, clip_magnitude
from hpcval.engine.families.linear.penalty import RegularizationPath, group_into_paths
from hpcval.engine.family import FoldPredictions, Model
from hpcval.engine.preprocessing.constant_columns import ROUNDING_TOLERANCE
from hpcval.engine.preprocessing.scaling import compute_column_ranges, compute_common_factor, invert_nonzero
from hpcval.engine.rows import Array, Arrays
from hpcval.engine.settings import Params
from hpcval.engine.splitting.folds import FoldSet

MAX_CACHED_FOLDS = 20
MIN_RETAINED_FRACTION = 1e-5
"""A fold that retains less of some column's sum of squares is refitted, to avoid cancellation."""


class SharedCovariances:
    """The cross-products of the unscaled design matrix `x`, accumulated over a partition of the rows."""

    def __init__(self, x: Array, folds: FoldSet, context: TaskContext) -> None:
        self.x, self.y, self.splits, self.cancellation = x, folds.rows.y, folds.splits, context.stop
        self.scaling_method = folds.preprocess["scale"]
        self.origin = choose_origin(x, self.y)
        fold_partition = self._partition_by_fold()
        self.partition = fold_partition or np.array_split(np.arange(len(x)), MAX_CACHED_FOLDS)
        partial_products = context.worker_group.map(self._compute_cross_products, self.partition)
        self.total_products = np.sum(partial_products, axis=0)
        self.excluded_products_by_fold = dict(enumerate(partial_products)) if fold_partition else {}
        tiny_mask = np.diag(self.total_products)[:-2] < MAX_MAGNITUDE**-2
        self.has_underflow = bool((x[:, tiny_mask] != self.origin[:-1][tiny_mask]).any())
        self.partition_ranges = (
            [compute_column_ranges(x, row_indices) for row_indices in self.partition]
            if self.scaling_method == "range"
            else None
        )

    def evaluate_fold(self, fold_index: int, paths: Sequence[RegularizationPath]) -> FoldPredictions | None:
        """Return the fold's predictions, or None if it must be refitted for precision."""
        excluded_indices = self._get_excluded_indices(fold_index)
        excluded_products = self.excluded_products_by_fold.get(fold_index)
        if excluded_products is None:
            excluded_products = self._compute_cross_products(excluded_indices)
        cross_products = self.total_products - excluded_products
        covariances, train_count = Covariances.from_cross_products(cross_products), cross_products[-1, -1]
        means = self.origin + cross_products[-1, :-1] / train_count
        variances = np.append(np.diag(covariances.xx), covariances.yy)
        min_squared_sums = MIN_RETAINED_FRACTION * np.diag(self.total_products)[:-1]
        if self.has_underflow or (variances * train_count < min_squared_sums).any():
            return None
        deviations = np.sqrt(variances[:-1])
        if ((deviations > 0) & (deviations <= ROUNDING_TOLERANCE * np.abs(means[:-1]))).any():
            return None  # The column may be constant up to rounding in this fold's training rows.
        factors = self._compute_scaling_factors(excluded_indices, means[:-1], variances[:-1])
        solution = _solve_paths(self.x, excluded_indices, covariances, factors, paths, self.cancellation)
        if solution is None:
            return None
        coef, converged = solution
        return FoldPredictions(self._predict_fold(fold_index, coef * factors, means), converged)

    def _get_excluded_indices(self, fold_index: int) -> Array:
        """Return the rows that the fold does not train on: its validation rows and its unused rows."""
        start, end = self.splits.unused_offsets[fold_index : fold_index + 2]
        return np.concatenate(
            [self.splits.get_validation_indices(fold_index), self.splits.unused_indices[start:end]]
        )

    def _partition_by_fold(self) -> list[Array]:
        """Return the excluded rows of each fold of the first repeat, or [] if they are not a partition."""
        fold_count = np.count_nonzero(
            self.splits.repeat_indices[: MAX_CACHED_FOLDS + 1] == self.splits.repeat_indices[0]
        )
        parts = [self._get_excluded_indices(fold_index) for fold_index in range(fold_count)]
        is_partition = (np.bincount(np.concatenate(parts), minlength=len(self.x)) == 1).all()
        return parts if is_partition else []

    def _compute_cross_products(self, row_indices: Array) -> Array:
        return compute_cross_products(self.x, self.y, row_indices, self.origin, self.cancellation)

    def _compute_scaling_factors(self, excluded_indices: Array, means: Array, variances: Array) -> Array:
        """Return the column factors that scaling would fit on the fold's training rows."""
        if self.scaling_method == "common":
            return compute_common_factor(means, variances)
        if self.scaling_method == "standard":
            return invert_nonzero(np.sqrt(variances))
        if self.partition_ranges is None:
            return np.ones(len(variances))
        train_mask = np.ones(len(self.x), bool)
        train_mask[excluded_indices] = False
        part_ranges = []
        for row_indices, cached_range in zip(self.partition, self.partition_ranges, strict=True):
            train_indices = row_indices[train_mask[row_indices]]
            is_complete = len(train_indices) == len(row_indices)
            part_ranges.append(cached_range if is_complete else compute_column_ranges(self.x, train_indices))
        ranges = np.array(part_ranges)
        return invert_nonzero(ranges[:, 1].max(axis=0) / 2 - ranges[:, 0].min(axis=0) / 2)

    def _predict_fold(self, fold_index: int, coef: Array, means: Array) -> Array:
        """Return shape (candidate_count, prediction_count). `means` holds those of the terms, then y's."""
        prediction_indices = self.splits.prediction_indices[self.splits.get_fold_slice(fold_index)]
        y_pred = np.empty((len(coef), len(prediction_indices)))
        for start in range(0, len(prediction_indices), BLOCK_ROW_COUNT):
            self.cancellation.check()
            block = self.x[prediction_indices[start : start + BLOCK_ROW_COUNT]]
            block -= means[:-1]
            y_pred[:, start : start + BLOCK_ROW_COUNT] = clip_magnitude(coef @ block.T + means[-1])
        return y_pred


def fit_with_implicit_scaling(
    x: Array, y: Array, scaling: Arrays, params: Params, cancellation: CancellationToken
) -> Model | None:
    """Fit on all rows as if `scaling` had been applied to `x`. Return None if that would lose precision."""
    factors, origin = scaling["factor"], choose_origin(x, y)
    if factors.max() > MAX_MAGNITUDE:
        return None
    cross_products = compute_cross_products(x, y, np.arange(len(x)), origin, cancellation)
    covariances = Covariances.from_cross_products(cross_products)
    solution = _solve_paths(x, np.arange(0), covariances, factors, group_into_paths([params]), cancellation)
    if solution is None:
        return None
    coef, converged = solution
    mean_offsets = cross_products[-1, :-1] / len(x)
    scaled_means = (origin[:-1] - scaling["centre"] + mean_offsets[:-1]) * factors
    intercepts = origin[-1] + mean_offsets[-1] - coef @ scaled_means
    return Model({"weights": coef, "intercepts": intercepts}, bool(converged.all()))


def _solve_paths(
    x: Array,
    excluded_indices: Array,
    covariances: Covariances,
    factors: Array,
    paths: Sequence[RegularizationPath],
    cancellation: CancellationToken,
) -> tuple[Array, Array] | None:
    """Return `(coef, converged)` for the columns scaled by `factors`, or None if too ill-conditioned.

    `covariances` are those of the unscaled rows outside `excluded_indices`. The results have shapes
    (candidate_count, term_count) and (candidate_count, 1).
    """

    def compute_projected_std(directions: Array) -> Array:
        return np.asarray(
            np.delete(x @ (directions * factors[:, None]), excluded_indices, axis=0).std(axis=0)
        )

    scaled, penalty_factors = covariances.scale_terms(factors), np.ones(len(factors))
    candidate_count = sum(len(path.candidate_indices) for path in paths)
    coef, converged = np.zeros((candidate_count, len(factors))), np.ones((candidate_count, 1), bool)
    for penalty, candidate_indices, lambdas in paths:
        if penalty.l1_ratio:
            coef[candidate_indices], converged[candidate_indices, 0] = scaled.solve_elastic_net(
                lambdas, penalty.l1_ratio, penalty_factors, cancellation
            )
        elif (ridge_coef := scaled.solve_ridge(lambdas, penalty_factors, compute_projected_std)) is not None:
            coef[candidate_indices] = ridge_coef
        else:
            return None
    return coef, converged
