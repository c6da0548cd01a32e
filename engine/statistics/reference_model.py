"""A cheap, flexible reference model, which is the evidence for the over- and underfitting diagnostics.

It is least squares with forward selection from smooth functions of single features and pairwise products.
Every row is predicted by a fit, feature screening included, on the other folds.
"""

import numpy as np

from hpcval.engine.preprocessing.constant_columns import find_constant_columns
from hpcval.engine.preprocessing.reduction import sample_evenly
from hpcval.engine.preprocessing.scaling import invert_nonzero
from hpcval.engine.rows import Array, Matrix, dense

MAX_SCREENED_FEATURES = 200
MAX_EXPANDED_FEATURES = 16
MAX_TERMS = 16
MAX_Z_SCORE = 4.0
"""Features are clipped to this many standard deviations, so that no polynomial term extrapolates far."""
COSINE_COUNT = 5


def predict_out_of_fold(x: Matrix, targets: Array, fold_indices: Array) -> Array:
    """Return predictions of `targets`, shape (row_count, target_count). `x` may contain NaN.

    `fold_indices` has shape (row_count,) and at least two distinct values.
    """
    z_scores = _standardize_columns(dense(x[:, sample_evenly(x.shape[1], MAX_SCREENED_FEATURES)]))
    predictions = np.empty(targets.shape)
    needs_screening = z_scores.shape[1] > MAX_EXPANDED_FEATURES
    terms = None
    for fold_index in np.unique(fold_indices):
        training_mask = fold_indices != fold_index
        target_means = targets[training_mask].mean(axis=0)
        centred_targets = targets[training_mask] - target_means
        if needs_screening:
            terms = _expand_features(z_scores[:, _screen_features(z_scores[training_mask], centred_targets)])
        elif terms is None:
            terms = _expand_features(z_scores)
        centred_terms = terms[training_mask]
        term_means = centred_terms.mean(axis=0)
        centred_terms -= term_means
        term_indices = _select_terms(centred_terms, centred_targets)
        coefficients = np.linalg.lstsq(centred_terms[:, term_indices], centred_targets)[0]
        validation_terms = terms[~training_mask] - term_means
        predictions[~training_mask] = target_means + validation_terms[:, term_indices] @ coefficients
    return predictions


def compute_improvement_t(losses: Array, reference_losses: Array, unit_indices: Array) -> float:
    """Return the paired t statistic of `losses - reference_losses`, with errors clustered by unit."""
    differences = losses - reference_losses
    unit_deviations = np.bincount(unit_indices, differences - differences.mean())
    unit_count = len(unit_deviations)
    standard_error = np.linalg.norm(unit_deviations) * np.sqrt(unit_count / max(1, unit_count - 1))
    return float(differences.sum() * invert_nonzero(np.asarray(standard_error)))


def _standardize_columns(x: Array) -> Array:
    """Return clipped z-scores, with 0 for a missing value and for a constant column."""
    minima, maxima = np.nan_to_num(np.fmin.reduce(x)), np.nan_to_num(np.fmax.reduce(x))
    factors = np.where(find_constant_columns(minima, maxima), 0, invert_nonzero(maxima - minima))
    scaled = (x - minima) * factors
    means = np.nansum(scaled, axis=0) / np.maximum(1, (~np.isnan(x)).sum(axis=0))
    centred = np.nan_to_num(scaled - means)
    z_scores: Array = (centred * invert_nonzero(centred.std(axis=0))).clip(-MAX_Z_SCORE, MAX_Z_SCORE)
    return z_scores


def _screen_features(z_scores: Array, centred_targets: Array) -> Array:
    """Return the indices of the features whose value and square covary most with the targets."""
    linear, quadratic = (
        np.square(centred_targets.T @ power).sum(axis=0) for power in (z_scores, z_scores**2)
    )
    return np.argsort(-(linear + quadratic / 2), kind="stable")[:MAX_EXPANDED_FEATURES]


def _expand_features(z_scores: Array) -> Array:
    """Return the features, their squares and pairwise products, and cosines of a sigmoid of each."""
    left_indices, right_indices = np.triu_indices(z_scores.shape[1])
    cosines = [np.ones(z_scores.shape), np.sin(np.pi / 2 * np.tanh(0.8 * z_scores))]
    for _ in range(COSINE_COUNT - 1):  # Chebyshev's recurrence for cos(k t).
        cosines.append(2 * cosines[1] * cosines[-1] - cosines[-2])
    return np.hstack([z_scores, z_scores[:, left_indices] * z_scores[:, right_indices], *cosines[1:]])


def _select_terms(terms: Array, targets: Array) -> list[int]:
    """Run orthogonal least squares on centred columns, until the risk inflation criterion stops it."""
    row_count, term_count = terms.shape
    initial_squares = np.einsum("ij,ij->j", terms, terms)
    squares, covariances = initial_squares.copy(), terms.T @ targets
    residual_squares, basis = np.square(targets).sum(), np.zeros((row_count, 0))
    # Each target adds a degree of freedom, except that class indicators sum to 1.
    min_gain_fraction = (2 * np.log(term_count) / max(1, targets.shape[1] - 1) + 1) / row_count
    term_indices: list[int] = []
    while len(term_indices) < min(MAX_TERMS, row_count // 5):
        independent_squares = np.where(squares > 1e-8 * np.maximum(initial_squares, 1), squares, 0)
        gains = np.square(covariances).sum(axis=1) * invert_nonzero(independent_squares)
        best_index = int(gains.argmax())
        if gains[best_index] <= max(0, min_gain_fraction * residual_squares):
            break
        direction = terms[:, best_index] - basis @ (terms[:, best_index] @ basis)
        direction /= np.linalg.norm(direction)
        projections = direction @ terms
        squares -= projections**2
        covariances -= np.outer(projections, direction @ targets)
        residual_squares -= gains[best_index]
        basis = np.column_stack([basis, direction])
        term_indices.append(best_index)
    return term_indices
