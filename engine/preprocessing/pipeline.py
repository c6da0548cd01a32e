"""The preprocessing pipeline: encode, impute, scale, select, reduce.

The fitted pipeline is one dictionary of arrays, whose keys are part of the store format. An optional step
is applied if and only if its arrays are present. A feature whose "fill" is NaN keeps its missing values.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hpcval.engine.patches import PatchMatrix, get_centre_pixels
from hpcval.engine.preprocessing.constant_columns import flatten_near_constant_columns
from hpcval.engine.preprocessing.encoding import (
    NUMERIC_LEVEL,
    apply_encoding,
    fit_encoding,
    get_encoded_names,
)
from hpcval.engine.preprocessing.feature_selection import select_best_features
from hpcval.engine.preprocessing.imputation import (
    count_missing_by_feature,
    fit_imputation,
    has_missing_values,
    impute_missing_values,
    restore_missing_values,
)
from hpcval.engine.preprocessing.nwfe import fit_nwfe
from hpcval.engine.preprocessing.reduction import apply_projection, fit_kernel_pca, fit_pca
from hpcval.engine.preprocessing.scaling import apply_scaling, find_unique_extreme_rows, fit_scaling
from hpcval.engine.preprocessing.settings import DEFAULTS
from hpcval.engine.rows import Array, Arrays, Matrix, Rows, dense
from hpcval.engine.settings import Params


def fit_preprocessing(train: Rows, params: Params) -> tuple[Arrays, Rows]:
    """Fit the steps that `params` enables on `train`. Return the fitted arrays and the transformed rows.

    Unlabelled rows are transformed, but no step is fitted on them. Nor is one fitted on the neighbours
    in a patch.
    """
    if isinstance(train.x, PatchMatrix):
        fitted, transformed = fit_preprocessing(replace(train, x=get_centre_pixels(train.x)), params)
        return fitted, replace(transformed, x=apply_preprocessing(fitted, train.x))
    params = DEFAULTS | params
    fitted, x = _encode_features(train, params)
    levels = () if fitted or not any(train.levels) else train.levels
    categorical_mask = np.array(levels) > 0 if levels else np.zeros(x.shape[1], bool)
    fitted["fill"], x = _impute_features(x, params["impute"], categorical_mask)
    if params["scale"] != "none":
        fitted |= _fit_scaling(x, params["scale"], fitted["fill"], categorical_mask)
        x = apply_scaling(x, fitted)
    if isinstance(params["select"], int):
        complete_rows = replace(train, x=_impute_remaining(x, fitted["fill"]))
        fitted["kept"] = select_best_features(complete_rows, params["select"])
        x = _take_columns(x, fitted["kept"])
    if params["reduce"] != "none":
        fitted |= _fit_reduction(replace(train, x=x), params)
        x = apply_projection(x, fitted)
    if unlabelled := train.unlabelled:
        unlabelled = replace(unlabelled, x=apply_preprocessing(fitted, unlabelled.x))
    return fitted, replace(train, x=x, levels=levels, unlabelled=unlabelled)


def apply_preprocessing(fitted: Arrays, x: Matrix) -> Matrix:
    """Transform `x`, of shape (row_count, feature_count), with the `fitted` pipeline.

    Columns beyond the training feature count are dropped, unless imputation is the only step.
    """
    if isinstance(x, PatchMatrix):
        patches: Matrix = x.with_pixels(apply_preprocessing(fitted, x.pixels))
        return patches
    if "source" in fitted:
        x = apply_encoding(dense(x[:, : fitted["source"][-1] + 1]), fitted)
    elif len(fitted) > 1 and x.shape[1] > len(fitted["fill"]):
        x = x[:, : len(fitted["fill"])]
    x = impute_missing_values(x, fitted["fill"])
    if "factor" in fitted:
        x = apply_scaling(x, fitted)
    if "kept" in fitted:
        x = _take_columns(x, fitted["kept"])
    return apply_projection(x, fitted) if "loadings" in fitted else x


def get_unscaled_features(rows: Rows, params: Params) -> Array | None:
    """Return the dense features before scaling if folds differ only in their scaling, otherwise None.

    One further difference is allowed: the indicator of a level absent from a fold's training rows is 0 in
    that fold.
    """
    _, x = _apply_fold_independent_steps(rows, DEFAULTS | params)
    return x if isinstance(x, np.ndarray) else None


def find_non_influential_rows(rows: Rows, params: Params) -> Array:
    """Return a mask, shape (row_count,), of rows whose removal leaves the transform of `rows` unchanged."""
    params = DEFAULTS | params
    if params["scale"] not in ("none", "range"):
        return np.zeros(len(rows), bool)
    encoding, x = _apply_fold_independent_steps(rows, params)
    if x is None:
        return np.zeros(len(rows), bool)
    influential_mask = (
        find_unique_extreme_rows(x) if params["scale"] == "range" else np.zeros(len(rows), bool)
    )
    if encoding:
        indicators = dense(x)[:, encoding["level"] != NUMERIC_LEVEL]
        influential_mask |= indicators[:, indicators.sum(axis=0) == 1].any(axis=1)
    return ~influential_mask


def get_output_feature_names(
    fitted: Arrays, feature_names: Sequence[str], level_names: Sequence[Sequence[str]]
) -> list[str]:
    """Return the feature names after preprocessing. `level_names` has one entry per input feature."""
    if "loadings" in fitted:
        return [f"component {index + 1}" for index in range(fitted["loadings"].shape[1])]
    names = (
        get_encoded_names(fitted, feature_names, level_names) if "source" in fitted else list(feature_names)
    )
    return [names[index] for index in fitted["kept"]] if "kept" in fitted else names


def _encode_features(rows: Rows, params: Params) -> tuple[Arrays, Matrix]:
    if not any(rows.levels) or params["encode"] == "none":
        return {}, rows.x
    x = dense(rows.x)
    encoding = fit_encoding(x, rows.levels, params["encode"] == "dummy")
    return encoding, apply_encoding(x, encoding)


def _impute_features(x: Matrix, method: str, categorical_mask: Array) -> tuple[Array, Matrix]:
    """Return the fill values and the imputed `x`. Unencoded categorical features are never imputed."""
    fill_values, unimputed_mask = fit_imputation(x, method), categorical_mask | (method == "none")
    imputed = flatten_near_constant_columns(impute_missing_values(x, fill_values))
    return np.where(unimputed_mask, np.nan, fill_values), restore_missing_values(imputed, x, unimputed_mask)


def _impute_remaining(x: Matrix, fill_values: Array) -> Matrix:
    """Return `x` with the means in place of the missing values that `fill_values` left, to fit a step on."""
    return impute_missing_values(x, fit_imputation(x, "mean")) if np.isnan(fill_values).any() else x


def _fit_scaling(x: Matrix, method: str, fill_values: Array, categorical_mask: Array) -> Arrays:
    """Fit a scaling that ignores missing values, and leaves level indices unchanged."""
    x_complete = _impute_remaining(x, fill_values)
    fitted = fit_scaling(x_complete, method)
    if method == "standard" and x_complete is not x:  # The imputed means add no squares to the variance.
        fitted["factor"] *= np.sqrt(1 - count_missing_by_feature(x) / x.shape[0])
    fitted["factor"][categorical_mask] = 1
    if "centre" in fitted:
        fitted["centre"][categorical_mask] = 0
    return fitted


def _apply_fold_independent_steps(rows: Rows, params: Params) -> tuple[Arrays, Matrix | None]:
    """Return the encoding and the unscaled features; None if a step besides scaling depends on all rows."""
    if isinstance(params["select"], int) or params["reduce"] != "none":
        return {}, None
    encoding, x = _encode_features(rows, params)
    if params["impute"] == "zero":
        x = impute_missing_values(x, np.zeros(x.shape[1]))
    return encoding, None if has_missing_values(x) else flatten_near_constant_columns(x)


def _take_columns(x: Matrix, column_indices: Array) -> Matrix:
    return x.take(column_indices, axis=1) if isinstance(x, np.ndarray) else x[:, column_indices]


def _fit_reduction(train: Rows, params: Params) -> Arrays:
    if params["reduce"] == "pca":
        return fit_pca(train.x, params["components"])
    if params["reduce"] == "nwfe":
        return fit_nwfe(train, params["components"])
    return fit_kernel_pca(train.x, params["components"], params["kpca_gamma"], params["kpca_rows"])
