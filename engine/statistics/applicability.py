"""The area of applicability of a model (Meyer and Pebesma 2021, doi:10.1111/2041-210X.13650).

Features are standardised and multiplied by their importance. A row's dissimilarity index is its distance to
the nearest training row, divided by the mean distance between training rows. The threshold is the largest
index, outliers aside, that cross-validation has seen: that of a validation row against its fold's training
rows. The cross-validation score describes only rows within the threshold.

A patch has three features for each band, all with that band's unit and weight: the centre pixel, and the mean
and the standard deviation over the patch. The last two give the 2-Wasserstein distance between normal
approximations of two patches' values. A distance between corresponding pixels would mostly measure how the
patches' textures happen to be aligned.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from hpcval.engine.context import TaskContext
from hpcval.engine.errors import InputError
from hpcval.engine.patches import PatchMatrix, count_input_columns, get_centre_pixels
from hpcval.engine.rows import Array, Matrix
from hpcval.engine.splitting.split_table import SplitTable
from hpcval.engine.statistics.column_replacement import build_column_replacer

MAX_TREE_FEATURE_COUNT = 40
"""Up to this many correlated bands, a k-d tree finds the nearest row faster than a matrix product does."""
TREE_LEAF_SIZE = 48
QUERY_BLOCK_ROW_COUNT = 4096
DISTANCE_BLOCK_SIZE = 2**21
MAX_PAIRWISE_ROW_COUNT = 2000
"""The mean distance, which only sets the index's unit, is measured on a sample of this size."""
MAX_VALIDATION_ROW_COUNT = 10_000
IMPORTANCE_ROW_COUNT = 256


@dataclass(frozen=True, eq=False)
class AreaOfApplicability:
    means: Array
    projection: Array
    """Shape (feature_count, weighted_count): from centred features to a space in which distance is index."""
    training_points: Array
    tree: Any
    """A k-d tree of `training_points`, or None if they have too many dimensions."""
    threshold: float

    @classmethod
    def fit(cls, x: Array, weights: Array, splits: SplitTable) -> AreaOfApplicability:
        """`x` has shape (row_count, feature_count), with NaN if missing; `splits` indexes its rows.

        `x` may be a `PatchMatrix`, with one of `weights` for each band.
        """
        from scipy.spatial import KDTree
        from scipy.spatial.distance import pdist

        masked, rng = np.ma.masked_invalid(get_centre_pixels(x)), np.random.RandomState(0)
        means, deviations = masked.mean(axis=0).filled(0), masked.std(axis=0).filled(0)
        weighted_mask = (weights > 0) & (deviations > 0)
        if not weighted_mask.any():
            raise InputError(
                "the model's predictions depend on no feature, so it has no area of applicability"
            )
        features = _compute_centred_features(x, means)
        scales = np.resize(
            weighted_mask * weights / np.where(weighted_mask, deviations, 1), features.shape[1]
        )
        projection = np.diag(scales)[:, scales > 0]
        points = features @ projection
        # Rotating to the principal axes keeps all distances, and lets a k-d tree prune correlated bands.
        projection = projection @ np.linalg.eigh(points.T @ points).eigenvectors
        sample_indices = rng.permutation(len(x))[:MAX_PAIRWISE_ROW_COUNT]
        projection /= pdist(points[sample_indices]).mean() or 1
        points = features @ projection
        tree = KDTree(points, TREE_LEAF_SIZE) if points.shape[1] <= MAX_TREE_FEATURE_COUNT else None
        return cls(means, projection, points, tree, _compute_threshold(points, splits, rng))

    def compute_dissimilarity(self, x: Array, context: TaskContext) -> Array:
        """Return the dissimilarity index of each row of `x`. A missing value counts as the feature's mean."""

        def measure_block(start: int) -> Array:
            context.stop.check()
            points = (
                _compute_centred_features(x[start : start + QUERY_BLOCK_ROW_COUNT], self.means)
                @ self.projection
            )
            if self.tree is None:
                return _compute_nearest_distances(points, self.training_points)
            return np.asarray(self.tree.query(points)[0])

        return np.concatenate(
            context.worker_group.map(measure_block, range(0, len(x), QUERY_BLOCK_ROW_COUNT))
        )


def compute_feature_weights(x: Array, predict: Callable[[Matrix], Array]) -> Array:
    """Return the root mean square change of `predict`'s output when each feature is permuted.

    For a linear regression, this is proportional to the absolute standardised coefficient.
    """
    rng = np.random.RandomState(0)
    row_indices, donor_indices = rng.randint(len(x), size=(2, IMPORTANCE_ROW_COUNT))
    baseline, replace_column = predict(x[row_indices]), build_column_replacer(x, row_indices, donor_indices)
    changes = (predict(replace_column(index)) - baseline for index in range(count_input_columns(x)))
    return np.asarray(np.sqrt([np.mean(change**2) for change in changes]))


def _compute_centred_features(x: Array, means: Array) -> Array:
    if not isinstance(x, PatchMatrix):
        return np.asarray(np.nan_to_num(x - means, copy=False))
    sums, square_sums = np.zeros((2, len(x), len(means)))
    for pixel_indices in x.list_pixel_indices().T:
        values = _compute_centred_features(x.pixels[pixel_indices], means)
        sums += values
        square_sums += values**2
    patch_means = sums / x.side**2
    deviations = np.sqrt((square_sums / x.side**2 - patch_means**2).clip(0))
    return np.hstack([_compute_centred_features(get_centre_pixels(x), means), patch_means, deviations])


def _compute_threshold(points: Array, splits: SplitTable, rng: np.random.RandomState) -> float:
    """Return the upper whisker of the box plot of the validation rows' dissimilarity indices."""
    positions = rng.permutation(np.flatnonzero(splits.validation_mask))[:MAX_VALIDATION_ROW_COUNT]
    row_indices, fold_indices = (
        splits.prediction_indices[positions],
        splits.prediction_fold_indices[positions],
    )
    distances = np.empty(len(positions))
    for fold_index in np.unique(fold_indices).tolist():
        fold_mask, training_indices = fold_indices == fold_index, splits.get_training_indices(fold_index)
        validation_indices = row_indices[fold_mask]
        distances[fold_mask] = _compute_nearest_distances(
            points[validation_indices], points[training_indices]
        )
    lower_quartile, upper_quartile = np.quantile(distances, [0.25, 0.75])
    return float(distances[distances <= upper_quartile + 1.5 * (upper_quartile - lower_quartile)].max())


def _compute_nearest_distances(points: Array, references: Array) -> Array:
    half_norms = np.einsum("ij,ij->i", references, references) / 2
    step, nearest_indices = max(16, DISTANCE_BLOCK_SIZE // len(references)), np.empty(len(points), int)
    for start in range(0, len(points), step):
        similarities = points[start : start + step] @ references.T
        similarities -= half_norms
        nearest_indices[start : start + step] = similarities.argmax(axis=1)
    return np.asarray(np.linalg.norm(points - references[nearest_indices], axis=1))
