"""The pairwise values between all training rows, in a buffer that a worker's consecutive folds share."""

import numpy as np

from hpcval.engine.context import TaskContext
from hpcval.engine.families.svm.bindings import allocate_aligned_floats, check_status, lib, to_pointer
from hpcval.engine.families.svm.points import MIN_WIDE_FEATURE_COUNT, Points
from hpcval.engine.rows import Array

MAX_NEW_ROW_FRACTION = 0.26
"""An update does not exploit symmetry, so with more new rows a full computation is as fast."""


class PairwiseMatrix:
    def __init__(self, padded_size: int) -> None:
        self.buffer = allocate_aligned_floats(padded_size**2).reshape(padded_size, padded_size)
        self._index_by_row: dict[bytes, int] = {}
        """The rows whose squared distances are in `buffer`; empty unless they are dense and wide."""

    def compute_values(self, points: Points, context: TaskContext) -> Array:
        """Return the pairwise values of `points`, as a view of `buffer`. Each rank computes its own copy.

        The distances between rows that equal rows of the previous call are copied. Folds have such rows if
        their preprocessing is equal, and the copies are bit-identical to recomputed distances.
        """
        shard_count = context.worker_group.thread_count if context.worker_group.rank_count == 1 else 1
        c_points, pointer = points.to_c_struct(context.stop), to_pointer(self.buffer)
        row_keys = _list_row_keys(points) if shard_count == 1 else []
        previous_indices = np.array([self._index_by_row.get(key, -1) for key in row_keys], np.int32)
        self._index_by_row = {}  # A cancellation leaves `buffer` invalid.

        def compute_shard(shard_index: int) -> None:
            check_status(lib.svm_compute_pairwise_values(c_points, shard_index, shard_count, pointer))

        if row_keys and np.mean(previous_indices < 0) <= MAX_NEW_ROW_FRACTION:
            check_status(lib.svm_update_distances(c_points, to_pointer(previous_indices), pointer))
        elif shard_count > 1:
            context.worker_group.map(compute_shard, range(shard_count))
        else:
            compute_shard(0)
        self._index_by_row = {key: index for index, key in enumerate(row_keys)}
        return self.buffer[: len(points)]


def _list_row_keys(points: Points) -> list[bytes]:
    """Return the bytes of each row, or an empty list unless the points are dense, wide and use distances."""
    is_wide = points.indptr is None and points.feature_count >= MIN_WIDE_FEATURE_COUNT
    if points.values is None or not is_wide or not points.uses_distance:
        return []
    return [row.tobytes() for row in points.values]
