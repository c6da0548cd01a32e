"""The checkpoint of a forest: each rank's finished trees, concatenated into a few large arrays."""

from functools import partial
from itertools import count

import numpy as np

from hpcval.engine.context import TaskContext
from hpcval.engine.rows import Arrays


class ForestCheckpoint:
    """Finished trees by index, starting with those that any rank saved before an interruption."""

    def __init__(self, context: TaskContext) -> None:
        self._context = context
        self._trees: dict[int, Arrays] = {}
        for rank in count():
            if not (packed := context.checkpoint.load(f"trees{rank}")):
                break
            self._trees |= _unpack_trees(packed)

    def get_tree(self, tree_index: int) -> Arrays | None:
        return self._trees.get(tree_index)

    def add_tree(self, tree_index: int, tree: Arrays) -> None:
        self._trees[tree_index] = tree
        self._context.checkpoint.save(
            f"trees{self._context.worker_group.rank}", partial(_pack_trees, self._trees)
        )


def _pack_trees(trees: dict[int, Arrays]) -> Arrays:
    """Return "numbers" (the tree indices), each concatenated array, and its end offsets as "{name}.ends"."""
    trees = trees.copy()  # Other threads may be adding trees.
    packed = {"numbers": np.array(list(trees))}
    for name in next(iter(trees.values())):
        parts = [tree[name] for tree in trees.values()]
        packed[name] = np.concatenate(parts)
        packed[f"{name}.ends"] = np.cumsum([len(part) for part in parts])
    return packed


def _unpack_trees(packed: Arrays) -> dict[int, Arrays]:
    parts = {
        name: np.split(packed[name], packed[f"{name}.ends"]) for name in packed if f"{name}.ends" in packed
    }
    return {
        tree_index: {name: parts[name][position] for name in parts}
        for position, tree_index in enumerate(packed["numbers"].tolist())
    }
