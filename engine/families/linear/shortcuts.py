"""Evaluate each fold by the fastest method that equals refitting.

The methods are, in order: closed-form leave-one-out, shared covariances, shared variances, and fitting the
path on the preprocessed fold.
"""

from collections.abc import Sequence
from dataclasses import replace
from threading import Semaphore

import numpy as np

from hpcval.engine.context import SingleEntryCache, TaskContext
from hpcval.engine.families.linear.fitting import predict_candidates
from hpcval.engine.families.linear.least_squares import MAX_COVARIANCE_TERMS
from hpcval.engine.families.linear.leave_one_out import predict_leave_one_out
from hpcval.engine.families.linear.losses import is_poisson
from hpcval.engine.families.linear.overflow import has_safe_magnitude
from hpcval.engine.families.linear.penalty import group_into_paths
from hpcval.engine.families.linear.settings import get_degree
from hpcval.engine.families.linear.shared_covariances import SharedCovariances
from hpcval.engine.families.linear.shared_variances import SharedVariances
from hpcval.engine.family import Family, FoldPredictions
from hpcval.engine.preprocessing import get_unscaled_features
from hpcval.engine.rows import Array, Rows
from hpcval.engine.settings import Params
from hpcval.engine.splitting.folds import FoldSet

BYTES_PER_DESIGN_VALUE = 32
"""The working memory of a fit, for each stored value of its design matrix."""


def evaluate_folds(
    family: Family, folds: FoldSet, candidates: Sequence[Params], context: TaskContext, with_scores: bool
) -> FoldPredictions:
    """Return the result of `family.score` on each of `folds`."""
    results: dict[int, FoldPredictions] = {}
    is_least_squares, paths = (
        is_unweighted_least_squares(folds.rows, candidates[0]),
        group_into_paths(candidates),
    )
    if is_least_squares and (single_row_folds := folds.select_leave_one_out()).fold_indices:
        converged = np.ones((len(candidates), 1), bool)
        for fold_index, y_pred in predict_leave_one_out(single_row_folds, candidates, context).items():
            results[fold_index] = FoldPredictions(y_pred, converged)
    remaining_indices = [fold_index for fold_index in folds.fold_indices if fold_index not in results]
    covariances = variances = None
    if remaining_indices and len(folds.splits) > 1:
        x = get_covariance_design(folds.rows, folds.preprocess, candidates[0]) if is_least_squares else None
        if x is not None:
            covariances = SharedCovariances(x, folds, context)
        elif all(path.penalty.l1_ratio for path in paths):
            variances = _get_shared_variances(folds, candidates[0], context)
    fit_slots = Semaphore(max(1, context.memory_bytes // (1 + BYTES_PER_DESIGN_VALUE * folds.rows.x.size)))

    def evaluate_fold(fold_index: int) -> FoldPredictions:
        context.stop.check()
        if covariances and (result := covariances.evaluate_fold(fold_index, paths)):
            return result
        with fit_slots:
            train_indices = folds.splits.get_training_indices(fold_index)
            if variances and (models := variances.fit_candidates(train_indices, candidates, context.stop)):
                prediction_indices = folds.splits.prediction_indices[folds.splits.get_fold_slice(fold_index)]
                return predict_candidates(models, candidates, variances.x[prediction_indices], with_scores)
            # Several folds run concurrently, so they cannot share the single-entry cache.
            cache = context.fold_cache if len(remaining_indices) == 1 else SingleEntryCache()
            fold = folds.prepare_fold(fold_index, replace(context, fold_cache=cache))
            return family.score(fold, candidates, context, with_scores)

    results.update(
        zip(remaining_indices, context.worker_group.map(evaluate_fold, remaining_indices), strict=True)
    )
    return FoldPredictions.from_folds([results[fold_index] for fold_index in folds.fold_indices])


def is_unweighted_least_squares(rows: Rows, params: Params) -> bool:
    return not rows.classes and not is_poisson(params) and rows.weights is None


def get_covariance_design(rows: Rows, preprocess: Params, params: Params) -> Array | None:
    """Return the design matrix before scaling, or None if least squares cannot use its covariances."""
    max_term_count = min(len(rows) - 2, MAX_COVARIANCE_TERMS)
    x = _get_unscaled_design(rows, preprocess, params) if rows.x.shape[1] <= max_term_count else None
    return None if x is None or x.shape[1] > max_term_count else x


def _get_unscaled_design(rows: Rows, preprocess: Params, params: Params) -> Array | None:
    x = get_unscaled_features(rows, preprocess) if get_degree(params) == 1 else None
    return x if x is not None and x.size and has_safe_magnitude(x) else None


def _get_shared_variances(folds: FoldSet, params: Params, context: TaskContext) -> SharedVariances | None:
    """Return the sums that a worker's tasks share, or None if folds differ in more than their variances."""
    if (
        folds.preprocess["scale"] != "standard"
        or get_degree(params) > 1
        or not isinstance(folds.rows.x, np.ndarray)
    ):
        return None

    def build_variances() -> SharedVariances | None:
        x = _get_unscaled_design(folds.rows, folds.preprocess, params)
        return None if x is None else SharedVariances(x, folds.rows)

    return context.fold_cache.get_or_compute(
        (SharedVariances, folds.rows, repr(folds.preprocess)), build_variances
    )
