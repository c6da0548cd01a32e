"""Closed-form leave-one-out for least squares and ridge regression.

Let H be the hat matrix of all n rows under the penalty for n - 1 rows, and e the residuals. By the
Sherman-Morrison formula, the fit without row i predicts row j as  (H y)_j - H_ji e_i / (1 - H_ii).
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from hpcval.engine.context import TaskContext
from hpcval.engine.families.linear.basis import PolynomialBasis
from hpcval.engine.families.linear.least_squares import DesignSvd, center_columns
from hpcval.engine.families.linear.overflow import has_safe_magnitude
from hpcval.engine.families.linear.penalty import Penalty, group_into_paths
from hpcval.engine.preprocessing import find_non_influential_rows, fit_preprocessing, get_unscaled_features
from hpcval.engine.preprocessing.constant_columns import ROUNDING_TOLERANCE
from hpcval.engine.preprocessing.scaling import compute_column_ranges
from hpcval.engine.rows import Array, dense
from hpcval.engine.settings import Params
from hpcval.engine.splitting.folds import FoldSet

MIN_LEVERAGE_COMPLEMENT = 1e-5
"""If 1 - H_ii is at most this, row i alone determines some direction, and its fold is refitted."""
MIN_RELATIVE_SINGULAR_VALUE = 1e-9
"""With a smaller singular value, a fold's numerical rank might differ from that of all rows."""


def predict_leave_one_out(
    folds: FoldSet, candidates: Sequence[Params], context: TaskContext
) -> dict[int, Array]:
    """Return predictions of shape (candidate_count, prediction_count) by fold index.

    Folds for which the closed form would not equal refitting are omitted.
    """
    rows, splits = folds.rows, folds.splits
    fold_indices = np.array(folds.fold_indices)
    eligible_mask = _find_eligible_rows(folds, candidates)
    first_positions = splits.prediction_offsets[fold_indices]
    validation_rows = splits.prediction_indices[first_positions]
    fold_indices = fold_indices[eligible_mask[validation_rows]]
    if not len(fold_indices):
        return {}
    prediction_counts = np.diff(splits.prediction_offsets)[fold_indices]
    left_out_indices = np.repeat(
        splits.prediction_indices[splits.prediction_offsets[fold_indices]], prediction_counts
    )
    prediction_indices = splits.prediction_indices[splits.get_positions(fold_indices)]
    y_pred = np.empty((len(candidates), len(prediction_indices)))
    for penalty, candidate_indices, lambdas in group_into_paths(candidates):
        context.stop.check()
        basis = PolynomialBasis.from_params(candidates[0], rows.x.shape[1])
        cache_key = (rows, repr(folds.preprocess), penalty, basis)
        svd = context.fold_cache.get_or_compute(
            cache_key, partial(_factorize_design, folds, candidates[0], penalty, lambdas)
        )
        if svd is None:
            return {}
        y_pred[candidate_indices] = _apply_sherman_morrison(
            svd, rows.y, lambdas * (len(rows) - 1), left_out_indices, prediction_indices
        )
    y_pred_by_fold = np.split(y_pred, np.cumsum(prediction_counts)[:-1], axis=1)
    return {
        fold_index: fold_y_pred
        for fold_index, fold_y_pred in zip(fold_indices.tolist(), y_pred_by_fold, strict=True)
        if not np.isnan(fold_y_pred).any()
    }


def _find_eligible_rows(folds: FoldSet, candidates: Sequence[Params]) -> Array:
    """Return a mask of the rows whose fold's preprocessing gives the same model as that of all rows."""
    rows, penalties = folds.rows, {Penalty.from_params(params) for params in candidates}
    if any(penalty.l1_ratio for penalty in penalties):
        return np.zeros(len(rows), bool)
    x = get_unscaled_features(rows, folds.preprocess)
    if x is None or _has_almost_constant_column(x):
        return np.zeros(len(rows), bool)
    if all(penalty.kind == "none" for penalty in penalties):
        return np.ones(len(rows), bool)  # The space of polynomials is invariant under scaling.
    return find_non_influential_rows(rows, folds.preprocess)


def _has_almost_constant_column(x: Array) -> bool:
    """Return whether removing a row of moderate leverage could leave a column constant up to rounding."""
    minima, maxima = compute_column_ranges(x) / 2
    max_relative_range = ROUNDING_TOLERANCE * np.sqrt(len(x) / MIN_LEVERAGE_COMPLEMENT)
    return bool(((minima < maxima) & (maxima - minima <= max_relative_range * np.abs(maxima))).any())


def _factorize_design(folds: FoldSet, params: Params, penalty: Penalty, lambdas: Array) -> DesignSvd | None:
    """Return the SVD for all rows, or None if the design overflows or its numerical rank is ambiguous."""
    x = fit_preprocessing(folds.rows, folds.preprocess)[1].x
    basis = PolynomialBasis.from_params(params, x.shape[1])
    design = dense(basis.expand_features(x))
    if not has_safe_magnitude(design):
        return None
    design = center_columns(design, np.full(len(design), 1 / len(design)))[0]
    svd = DesignSvd.from_design(design, lambdas, penalty.compute_factors(basis))
    threshold = MIN_RELATIVE_SINGULAR_VALUE * svd.singular_values.max(initial=0)
    if penalty.kind == "none" and (svd.singular_values < threshold).any():
        return None
    return svd


def _apply_sherman_morrison(
    svd: DesignSvd, y: Array, lambdas: Array, left_out_indices: Array, prediction_indices: Array
) -> Array:
    """Predict row `prediction_indices[k]` from the fit without row `left_out_indices[k]`.

    The result has shape (lambda_count, prediction_count), and is NaN where the leverage is too high.
    """
    shrinkage = svd.singular_values**2 / (svd.singular_values**2 + lambdas[:, None])
    u_i, u_j = svd.u[left_out_indices], svd.u[prediction_indices]
    rotated_fit = shrinkage * ((y - y.mean()) @ svd.u)
    residuals = y[left_out_indices] - y.mean() - rotated_fit @ u_i.T
    one_minus_h_ii = 1 - 1 / len(y) - shrinkage @ (u_i * u_i).T
    h_ji = 1 / len(y) + shrinkage @ (u_i * u_j).T
    denominator = np.where(one_minus_h_ii > MIN_LEVERAGE_COMPLEMENT, one_minus_h_ii, np.nan)
    return np.asarray(y.mean() + rotated_fit @ u_j.T - h_ji * residuals / denominator)
