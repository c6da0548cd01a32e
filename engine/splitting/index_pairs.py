"""Folds given as scikit-learn gives them: a pair of index arrays for each."""

from collections.abc import Sequence

import numpy as np

from hpcval.engine.rows import Array
from hpcval.engine.splitting.split_table import Split, SplitTable

type IndexPairs = Sequence[tuple[Array, Array]]
"""The training and validation indices of each fold."""


def build_split_table(row_count: int, index_pairs: IndexPairs) -> SplitTable:
    """A fold that validates a row again begins a new repeat."""
    splits, repeat_index, validated_mask = [], 0, np.zeros(row_count, bool)
    for train, validation in index_pairs:
        if validated_mask[validation].any():
            repeat_index += 1
            validated_mask[:] = False
        validated_mask[validation] = True
        unused_mask = np.ones(row_count, bool)
        unused_mask[train] = unused_mask[validation] = False
        splits.append(Split(validation, np.flatnonzero(unused_mask), repeat_index))
    return SplitTable.from_splits(row_count, splits)


def is_forward_chaining(splits: SplitTable) -> bool:
    """Return whether there are several folds, and each trains only on rows before its validation rows."""
    return len(splits) > 1 and all(
        splits.get_training_indices(index).max(initial=-1) < splits.get_validation_indices(index).min()
        for index in range(len(splits))
    )
