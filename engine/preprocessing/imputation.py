"""Imputation of missing values in numeric features."""

import numpy as np

from hpcval.engine.rows import Array, Matrix, dense


def has_missing_values(x: Matrix) -> bool:
    """Return whether `x` contains NaN. `min` propagates NaN and, unlike `isnan`, needs no temporary."""
    return bool(np.isnan((x if isinstance(x, np.ndarray) else x.data).min(initial=0)))


def count_missing_values(x: Matrix, levels: tuple[int, ...]) -> int:
    """Return the number of values to impute: NaN in the numeric features, whose entry in `levels` is 0."""
    if not has_missing_values(x):
        return 0
    numeric_x = x[:, np.flatnonzero(np.array(levels) == 0)] if levels else x
    return int(np.isnan(numeric_x if isinstance(numeric_x, np.ndarray) else numeric_x.data).sum())


def fit_imputation(x: Matrix, method: str) -> Array:
    """Return a fill value for every feature, since new rows may miss any; 0 if a feature is all missing.

    The method "none" gives the means, on which later steps are fitted.
    """
    if method == "zero":
        return np.zeros(x.shape[1])
    return _compute_medians(x) if method == "median" else _compute_means(x)


def impute_missing_values(x: Matrix, fill_values: Array) -> Matrix:
    """Replace NaN by `fill_values`, and by 0 in any further columns. Return `x` itself if it has no NaN."""
    if not has_missing_values(x):
        return x
    fill_values = np.pad(fill_values, (0, x.shape[1] - len(fill_values)))
    if isinstance(x, np.ndarray):
        return np.where(np.isnan(x), fill_values, x)
    imputed = x.copy()
    imputed.data = np.where(np.isnan(x.data), fill_values[x.indices], x.data)
    return imputed


def restore_missing_values(imputed: Matrix, original: Matrix, feature_mask: Array) -> Matrix:
    """Return `imputed` with the NaN of `original`, which has the same layout, in the masked features."""
    if not feature_mask.any() or not has_missing_values(original):
        return imputed
    if isinstance(original, np.ndarray):
        return np.where(np.isnan(original) & feature_mask, np.nan, dense(imputed))
    assert not isinstance(imputed, np.ndarray)
    restored = imputed.copy()
    restored.data[np.isnan(original.data) & feature_mask[original.indices]] = np.nan
    return restored


def count_missing_by_feature(x: Matrix) -> Array:
    if isinstance(x, np.ndarray):
        return np.asarray(np.isnan(x).sum(axis=0))
    return np.bincount(x.indices[np.isnan(x.data)], minlength=x.shape[1])


def _compute_means(x: Matrix) -> Array:
    sums: Array = x.sum(axis=0)
    if not np.isnan(sums).any():
        return np.asarray(sums / x.shape[0])
    sums = impute_missing_values(x, np.zeros(x.shape[1])).sum(axis=0)
    means: Array = sums / np.maximum(x.shape[0] - count_missing_by_feature(x), 1)
    if isinstance(x, np.ndarray):
        # Rounding error must not give a constant feature a second value, which scaling would amplify.
        means = np.nan_to_num(means.clip(np.fmin.reduce(x), np.fmax.reduce(x)))
    return means


def _compute_medians(x: Matrix) -> Array:
    medians = np.zeros(x.shape[1])
    if isinstance(x, np.ndarray):
        feature_mask = ~np.isnan(x).all(axis=0)
    else:  # If most values of a feature are implicit zeros, its median is 0.
        feature_mask = 2 * np.bincount(x.indices, minlength=x.shape[1]) >= x.shape[0]
        feature_mask &= count_missing_by_feature(x) < x.shape[0]
    medians[feature_mask] = np.nanmedian(dense(x[:, np.flatnonzero(feature_mask)]), axis=0)
    return medians
