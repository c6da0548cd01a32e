"""Detection of target leakage: single features that nearly determine the target.

Examples are a copy of the target, and the row number in data sorted by class.
"""

import numpy as np

from hpcval.engine.rows import Array, Matrix, Rows, dense

MIN_ROWS = 30
MAX_SCREENING_ROWS = 200
MAX_SCREENING_SPARSE_FEATURES = 10_000
MAX_CONFIRMATION_ROWS = 10_000
MAX_CONFIRMATION_FEATURES = 5
LEAKAGE_THRESHOLDS = {"classification": 0.97, "regression": 0.99}


def find_leaking_features(rows: Rows) -> list[int]:
    """Return the indices of the leaking features, strongest first.

    Features are screened on a small sample of rows, and the strongest are confirmed on a large one.
    """
    if rows.x.shape[1] < 2 or len(rows) < max(MIN_ROWS, 5 * len(rows.classes)):
        return []
    is_classification = bool(rows.classes)
    confirmation_indices = np.random.default_rng(0).permutation(len(rows))[:MAX_CONFIRMATION_ROWS]
    if is_classification:
        screening_indices = _sample_balanced_rows(confirmation_indices, rows.y)
    else:
        screening_indices = confirmation_indices[:MAX_SCREENING_ROWS]

    x_screening = rows.x[screening_indices]
    feature_indices = _find_densest_features(x_screening)
    scores = _score_dependence(
        dense(x_screening[:, feature_indices]), rows.y[screening_indices], is_classification
    )
    feature_indices = feature_indices[np.argsort(-scores, kind="stable")[:MAX_CONFIRMATION_FEATURES]]

    x_confirmation = dense(rows.x[confirmation_indices[:, None], feature_indices])
    scores = _score_dependence(x_confirmation, rows.y[confirmation_indices], is_classification)
    threshold = LEAKAGE_THRESHOLDS[rows.task]
    return [int(feature_indices[index]) for index in np.argsort(-scores) if scores[index] >= threshold]


def _sample_balanced_rows(row_indices: Array, y: Array) -> Array:
    """Sample `row_indices` round-robin over the classes, so that rare classes are included, and shuffle."""
    row_indices = row_indices[np.argsort(y[row_indices], kind="stable")]
    rank_in_class = np.arange(len(row_indices)) - np.searchsorted(y[row_indices], y[row_indices])
    sample = row_indices[np.argsort(rank_in_class, kind="stable")[:MAX_SCREENING_ROWS]]
    return np.random.default_rng(0).permutation(sample)


def _find_densest_features(x: Matrix) -> Array:
    if isinstance(x, np.ndarray):
        return np.arange(x.shape[1])
    feature_indices, counts = np.unique(np.concatenate([x.indices, [0]]), return_counts=True)
    return feature_indices[np.argsort(-counts, kind="stable")[:MAX_SCREENING_SPARSE_FEATURES]]


def _score_dependence(x: Array, y: Array, is_classification: bool) -> Array:
    """Return 1 - observed / expected for each feature, shape (feature_count,).

    `observed` measures how much `y` differs between adjacent rows when sorted by the feature, and
    `expected` is the same for random pairs. The rows must be shuffled, so that ties are in random order.
    """
    increments = np.diff(y[np.argsort(x.T, axis=1, kind="stable")], axis=1)
    if is_classification:
        class_fractions = np.bincount(y) / len(y)
        min_changes = np.count_nonzero(class_fractions) - 1  # k classes need at least k - 1 label changes.
        observed = np.count_nonzero(increments, axis=1) - min_changes
        expected = len(y) * (1 - class_fractions @ class_fractions) - min_changes
        if expected < MIN_ROWS / 3:  # The few rows of a rare class can be adjacent by chance.
            return np.zeros(x.shape[1])
    else:
        observed, expected = np.square(increments).mean(axis=1), 2 * y.var()
    return 1 - observed / expected if expected > 0 else np.zeros(x.shape[1])
