"""Grow the trees of a forest in C, and cut them at several depths."""

import math
from collections.abc import Sequence

import numpy as np

from hpcval.engine.context import CancellationToken
from hpcval.engine.families.trees.bindings import Struct, get_pointer, lib
from hpcval.engine.families.trees.forest_data import ForestData
from hpcval.engine.families.trees.settings import get_max_depth
from hpcval.engine.families.trees.tree_arrays import TreeArrays, concatenate_trees
from hpcval.engine.rows import Arrays
from hpcval.engine.settings import Params

UNLIMITED_DEPTH = 2**31 - 1


def get_depth_limit(params: Params) -> int:
    return get_max_depth(params) or UNLIMITED_DEPTH


def count_split_features(features: float | str, feature_count: int) -> int:
    """Return the number of features drawn at a node, rounded as scikit-learn rounds `max_features`."""
    if isinstance(features, str):
        return max(1, int((math.sqrt if features == "sqrt" else math.log2)(feature_count)))
    return max(1, int(features * feature_count))


class ForestGrower:
    """Grows trees to the last of the ascending `depths`. Thread-safe."""

    def __init__(self, data: ForestData, params: Params, depths: Sequence[int]) -> None:
        self._data, self._depths = data, depths
        self._options = Struct(
            "trees_options",
            max_features=count_split_features(params["features"], data.feature_count),
            min_leaf_size=params["leaf_size"],
            uses_entropy=params.get("criterion") == "entropy",
            depth_count=len(depths),
            depths=np.array(depths),
        )

    def grow_tree(self, seed: int, stop: CancellationToken) -> Arrays:
        """Return the arrays of `trees_grown_tree` in trees.h."""
        data, row_count = self._data, self._data.row_count
        output_count = max(1, data.class_count)
        roots, values = np.empty(1, np.int32), np.empty((data.class_count + 2 * row_count, output_count))
        splits: Arrays = {
            "feature": np.empty(row_count, np.int32),
            "threshold": np.empty(row_count),
            "children": np.empty((row_count, 2), np.int32),
            "flags": np.empty(row_count, np.uint8),
        }
        cuts: Arrays = {name: np.empty(row_count, np.int32) for name in ("split_depths", "cut_values")}
        out_of_bag = np.zeros((row_count + 7) // 8, np.uint8)
        arrays = Struct("trees_arrays", roots=roots, values=values, output_count=output_count, **splits)
        tree = Struct("trees_grown_tree", arrays=arrays.pointer[0], out_of_bag=out_of_bag, **cuts)
        stop_flag = get_pointer("int32_t", stop.flag)
        status = lib.trees_grow(
            data.training_set.pointer, self._options.pointer, seed, tree.pointer, stop_flag
        )
        if status == lib.TREES_OUT_OF_MEMORY:
            raise MemoryError(f"cannot allocate the workspace of a tree on {row_count:,} rows")
        stop.check()
        return {name: array[: tree.pointer.split_count].copy() for name, array in (splits | cuts).items()} | {
            "roots": roots,
            "values": values[: tree.pointer.value_count] * data.target_scale,
            "out_of_bag": out_of_bag,
        }

    def cut_forests(self, trees: Sequence[Arrays]) -> dict[int, TreeArrays]:
        """Return the forest of `trees` for each depth. The forests share every array but `children`."""
        forest = concatenate_trees([TreeArrays.from_arrays(tree) for tree in trees])
        forests = {self._depths[-1]: forest}
        if len(self._depths) > 1:
            value_offsets = np.cumsum([0, *(len(tree["values"]) for tree in trees[:-1])])
            cut_values = np.concatenate(
                [tree["cut_values"] + offset for tree, offset in zip(trees, value_offsets, strict=True)]
            )
            split_depths = np.concatenate([tree["split_depths"] for tree in trees])
            for depth in self._depths[:-1]:
                children = forest.children.copy()
                cut_mask = (split_depths == depth - 1)[:, None] & (children >= 0)
                cut_splits = children[cut_mask]
                children[cut_mask] = ~cut_values[cut_splits]
                forests[depth] = forest._replace(children=children)
        return forests
