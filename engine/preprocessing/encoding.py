"""One-hot encoding of categorical features, preserving the column order."""

from collections.abc import Sequence

import numpy as np

from hpcval.engine.rows import Array, Arrays

NUMERIC_LEVEL = -1
"""The "level" of an output column that copies a numeric feature."""


def count_encoded_columns(level_counts: Array, drop_first: bool) -> Array:
    """Return the number of output columns for each feature."""
    return (level_counts - 1 if drop_first else level_counts).clip(min=1)


def fit_encoding(x: Array, level_counts: Sequence[int], drop_first: bool) -> Arrays:
    """Return for each output column its "source" feature, its "level", and whether it was "seen" in `x`.

    Every level has a column, so that all folds have the same feature count. An unseen level's column is 0.
    """
    widths = count_encoded_columns(np.array(level_counts), drop_first)
    levels = np.concatenate(
        [np.arange(count - width, count) for count, width in zip(level_counts, widths, strict=True)]
    )
    sources = np.repeat(np.arange(len(level_counts)), widths)
    fitted = {"source": sources, "level": levels}
    return fitted | {"seen": np.bincount(_locate_indicators(x, fitted)[1], minlength=len(sources)) > 0}


def apply_encoding(x: Array, fitted: Arrays) -> Array:
    """Encode `x`. A missing or unseen level gives all-zero indicators."""
    encoded, numeric_mask = np.zeros((len(x), len(fitted["source"]))), fitted["level"] == NUMERIC_LEVEL
    encoded[:, numeric_mask] = x[:, fitted["source"][numeric_mask]]
    row_indices, column_indices = _locate_indicators(x, fitted)
    encoded[row_indices, column_indices] = fitted["seen"][column_indices]
    return encoded


def get_encoded_names(
    fitted: Arrays, feature_names: Sequence[str], level_names: Sequence[Sequence[str]]
) -> list[str]:
    """Return the name of each output column: "feature" or "feature=level"."""
    return [
        feature_names[source]
        if level == NUMERIC_LEVEL
        else f"{feature_names[source]}={level_names[source][level]}"
        for source, level in zip(fitted["source"], fitted["level"], strict=True)
    ]


def _locate_indicators(x: Array, fitted: Arrays) -> tuple[Array, Array]:
    """Return the row and output column indices of the categorical values in `x` that have a column."""
    indicator_columns = np.flatnonzero(fitted["level"] != NUMERIC_LEVEL)
    sources, first_indices, widths = np.unique(
        fitted["source"][indicator_columns], return_index=True, return_counts=True
    )
    first_columns = indicator_columns[first_indices]
    offsets = x.take(sources, axis=1) - fitted["level"][first_columns]
    valid_mask = (offsets >= 0) & (offsets < widths)
    return np.nonzero(valid_mask)[0], (offsets + first_columns)[valid_mask].astype(np.intp)
