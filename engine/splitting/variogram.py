"""The range of spatial autocorrelation, from models that are fitted to empirical semivariograms.

The range is the distance at which a model reaches its sill, or 95% of it if it only approaches the sill.
The median over the features is taken, so no target is read.
"""

from collections.abc import Callable

import numpy as np

from hpcval.engine.rows import Array

MAX_FEATURE_COUNT = 16
MAX_ANCHOR_COUNT = 4000
NEIGHBOUR_COUNT = 24
BIN_COUNT = 24
MIN_BIN_PAIRS = 30
MIN_BINS = 4
MIN_STRUCTURED_FRACTION = 0.2
"""A feature is not autocorrelated if the nugget leaves less than this fraction of its sill."""
RANGE_CANDIDATE_COUNT = 120

_MODELS: tuple[Callable[[Array], Array], ...] = (
    lambda lags: np.where(lags < 1, 1.5 * lags - 0.5 * lags**3, 1),  # Spherical
    lambda lags: 1 - np.exp(-3 * lags),  # Exponential
    lambda lags: 1 - np.exp(-3 * lags**2),  # Gaussian
)
"""Each maps lag / range to the fraction of the partial sill."""


def estimate_range(coordinates: Array, x: Array) -> float | None:
    """Return the range in the unit of `coordinates`: 0 without autocorrelation, None with too few pairs.

    `x` has shape (row_count, feature_count), and may hold NaN. The result is at most half of the diagonal
    of the rows' bounding box.
    """
    first_indices, second_indices = _sample_pairs(coordinates)
    distances = np.linalg.norm(coordinates[first_indices] - coordinates[second_indices], axis=1)
    max_lag = float(np.linalg.norm(np.ptp(coordinates, axis=0))) / 2
    used_mask = (distances > 0) & (distances <= max_lag)
    if used_mask.sum() < MIN_BINS * MIN_BIN_PAIRS:
        return None
    first_indices, second_indices, distances = (
        first_indices[used_mask],
        second_indices[used_mask],
        distances[used_mask],
    )
    edges = np.geomspace(np.quantile(distances, 0.01), max_lag, BIN_COUNT + 1)
    bin_indices = np.searchsorted(edges[1:-1], distances)
    ranges = []
    for column in x.T[:: -(-x.shape[1] // MAX_FEATURE_COUNT)]:
        semivariances = (column[first_indices] - column[second_indices]) ** 2 / 2
        present_mask = ~np.isnan(semivariances)
        counts, lag_sums, sums = (
            np.bincount(bin_indices[present_mask], values[present_mask], BIN_COUNT)
            for values in (np.ones(len(distances)), distances, semivariances)
        )
        filled_mask = counts >= MIN_BIN_PAIRS
        if filled_mask.sum() >= MIN_BINS and sums[filled_mask].any():
            counts = counts[filled_mask]
            ranges.append(_fit_range(lag_sums[filled_mask] / counts, sums[filled_mask] / counts, counts))
    correlated_ranges = [value for value in ranges if value]
    return float(np.median(correlated_ranges or [0])) if ranges else None


def _sample_pairs(coordinates: Array) -> tuple[Array, Array]:
    """Pair rows with their neighbours in ever sparser samples, so that short and long distances occur."""
    from scipy.spatial import KDTree

    order = np.random.default_rng(0).permutation(len(coordinates))
    sample_size, first_blocks, second_blocks = len(order), [order[:0]], [order[:0]]
    while sample_size > 1:
        neighbour_count = min(NEIGHBOUR_COUNT, sample_size - 1)
        # Several disjoint samples of this size give about the same number of pairs at each scale.
        for start in range(0, min(MAX_ANCHOR_COUNT, len(order) - sample_size + 1), sample_size):
            sample = order[start : start + sample_size]
            points, anchors = coordinates[sample], sample[:MAX_ANCHOR_COUNT]
            _, neighbours = KDTree(points, balanced_tree=False).query(
                points[: len(anchors)], neighbour_count + 1
            )
            first_blocks.append(np.repeat(anchors, neighbour_count))
            second_blocks.append(sample[neighbours[:, 1:].ravel()])
        sample_size = sample_size // 4 if sample_size > 2 * NEIGHBOUR_COUNT else 0
    return np.concatenate(first_blocks), np.concatenate(second_blocks)


def _fit_range(lags: Array, semivariances: Array, pair_counts: Array) -> float:
    """Fit nugget + partial sill * model(lag / range) by weighted least squares, for a grid of ranges."""
    candidates = np.geomspace(lags[0], lags[-1], RANGE_CANDIDATE_COUNT)
    shapes = np.concatenate([model(lags / candidates[:, None]) for model in _MODELS])
    weights = np.sqrt(pair_counts) / np.sqrt(pair_counts).sum()
    mean, shape_means = weights @ semivariances, shapes @ weights
    centred = shapes - shape_means[:, None]
    partial_sills = centred @ (weights * semivariances) / np.maximum(centred**2 @ weights, 1e-12)
    # Where the nugget would be negative, it is 0.
    origin_sills = shapes @ (weights * semivariances) / (shapes**2 @ weights)
    partial_sills = np.where(partial_sills * shape_means > mean, origin_sills, partial_sills.clip(min=0))
    nuggets = np.where(partial_sills == origin_sills, 0, mean - partial_sills * shape_means)
    fitted = nuggets[:, None] + partial_sills[:, None] * shapes
    best_index = int(((fitted - semivariances) ** 2 @ weights).argmin())
    sill = nuggets[best_index] + partial_sills[best_index]
    is_structured = fitted[best_index, 0] < (1 - MIN_STRUCTURED_FRACTION) * sill
    return float(candidates[best_index % len(candidates)]) if is_structured else 0.0
