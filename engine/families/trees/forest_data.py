"""The training rows of a forest, with each feature value replaced by its rank. Candidates share them."""

from typing import Any

import numpy as np

from hpcval.engine.context import CancellationToken
from hpcval.engine.families.trees.bindings import Struct
from hpcval.engine.families.trees.ensemble import normalize_weights
from hpcval.engine.rows import Array, Arrays, Rows


class ForestData:
    def __init__(self, train: Rows, stop: CancellationToken) -> None:
        self.row_count, self.feature_count = train.x.shape
        self.class_count = len(train.classes)
        self.target_scale = 1.0 if train.classes else 2.0 ** int(np.frexp(np.abs(train.y).max())[1] - 1)
        """Targets are divided by this power of two, so that their squares neither overflow nor underflow."""
        unit_labels = np.arange(len(train)) if train.groups is None else train.groups
        unique_labels, units = np.unique(unit_labels, return_inverse=True)
        self.training_set = Struct(
            "trees_training_set",
            row_count=self.row_count,
            feature_count=self.feature_count,
            class_count=self.class_count,
            unit_count=len(unique_labels),
            targets=train.y / self.target_scale,
            weights=normalize_weights(train)[0],
            units=units,
            **(
                _rank_dense(train.x, stop)
                if isinstance(train.x, np.ndarray)
                else _rank_sparse(train.x.tocsc())
            ),
        )


def _rank_dense(x: Array, stop: CancellationToken) -> Arrays:
    ranks, levels = np.empty(x.shape[::-1], np.int32), [np.zeros(0)]
    for feature_index, column in enumerate(x.T):
        stop.check()
        column_levels, ranks[feature_index] = np.unique(column, return_inverse=True)
        levels.append(column_levels)
    return {"ranks": ranks, "levels": np.concatenate(levels), "level_starts": np.cumsum([*map(len, levels)])}


def _rank_sparse(x: Any) -> Arrays:
    """Rank the entries of the CSC matrix `x`, together with one zero for each feature."""
    feature_indices = np.arange(x.shape[1])
    columns = np.concatenate([feature_indices.repeat(np.diff(x.indptr)), feature_indices])
    values = np.concatenate([x.data, np.zeros(x.shape[1])])
    order = np.lexsort((values, columns))
    columns, values = columns[order], values[order]
    first_mask = np.ones(len(order), bool)
    first_mask[1:] = (columns[1:] != columns[:-1]) | ((values[1:] != values[:-1]) & ~np.isnan(values[:-1]))
    level_starts = np.searchsorted(columns[first_mask], feature_indices)
    ranks = np.empty(len(order), np.int32)
    ranks[order] = first_mask.cumsum() - 1 - level_starts[columns]
    return {
        "ranks": ranks[: len(x.data)],
        "zero_ranks": ranks[len(x.data) :],
        "column_starts": x.indptr,
        "entry_rows": x.indices,
        "levels": values[first_mask],
        "level_starts": level_starts,
    }
