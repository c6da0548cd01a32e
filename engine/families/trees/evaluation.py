"""Sum the outputs of trees on a feature matrix."""

import numpy as np

from hpcval.engine.context import CancellationToken
from hpcval.engine.errors import InputError
from hpcval.engine.families.trees.bindings import Struct, ffi, get_pointer, lib
from hpcval.engine.families.trees.tree_arrays import CATEGORICAL, TreeArrays
from hpcval.engine.rows import Array, Matrix


class TreeEvaluator:
    """Adds the outputs of `trees` for `x` to `sums`, a contiguous float64 array with a row for each of `x`.

    Tree t adds to the columns that start at `columns[t % len(columns)]`, or at 0 without `columns`.
    `row_masks` restricts each tree to some rows: it has a row of little-endian packed bits for each tree.
    """

    def __init__(
        self,
        trees: TreeArrays,
        x: Matrix,
        sums: Array,
        columns: Array | None = None,
        row_masks: Array | None = None,
    ) -> None:
        columns = np.resize(0 if columns is None else columns, len(trees.roots))
        if not _is_consistent(trees, x.shape[1], columns, sums.shape[1]):
            raise InputError(
                f"the model's trees are damaged, or do not fit data with {x.shape[1]} features; refit it"
            )
        self.sums, self.tree_count = sums, 0
        self._trees = Struct("trees_arrays", **trees.to_arrays(), output_count=trees.values.shape[1])
        self._columns = get_pointer("int32_t", columns)
        self._row_masks = ffi.NULL if row_masks is None else get_pointer("uint8_t", row_masks)
        if isinstance(x, np.ndarray):
            arrays = {"values": x}
        else:
            x = x if x.has_sorted_indices else x.sorted_indices()
            arrays = {"values": x.data, "indptr": x.indptr, "indices": x.indices}
        self._x = Struct("trees_matrix", row_count=x.shape[0], feature_count=x.shape[1], **arrays)

    def advance_to(self, tree_count: int, stop: CancellationToken) -> Array:
        """Add the trees from `self.tree_count` up to `tree_count`, and return `sums`."""
        lib.trees_add_outputs(
            self._trees.pointer,
            self.tree_count,
            tree_count,
            self._columns,
            self._x.pointer,
            self._row_masks,
            ffi.from_buffer("double[]", self.sums),
            self.sums.shape[1],
            get_pointer("int32_t", stop.flag),
        )
        stop.check()
        self.tree_count = tree_count
        return self.sums


def _is_consistent(trees: TreeArrays, feature_count: int, columns: Array, sum_width: int) -> bool:
    """Return whether traversal terminates and stays within the arrays, which may come from any model file."""

    def is_within(values: Array, start: int, end: int) -> bool:
        return not values.size or bool(values.min() >= start and values.max() < end)

    split_count, (value_count, output_count) = trees.feature.size, trees.values.shape
    shapes = {trees.feature.shape, trees.threshold.shape, trees.flags.shape}
    if shapes != {(split_count,)} or trees.children.shape != (split_count, 2) or trees.roots.ndim != 1:
        return False
    words, set_offsets = trees.category_words, trees.threshold[trees.flags & CATEGORICAL > 0]
    return (
        is_within(trees.feature, 0, feature_count)
        and is_within(trees.roots, -value_count, split_count)
        and is_within(trees.children, -value_count, split_count)
        and bool(((trees.children < 0) | (trees.children > np.arange(split_count)[:, None])).all())
        and is_within(columns, 0, sum_width - output_count + 1)
        and is_within(set_offsets, 0, len(words))
        and is_within(set_offsets + words[set_offsets.astype(int)], 0, len(words))
    )
