"""Any number of decision trees, stored in flat arrays."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hpcval.engine.rows import Array, Arrays

MISSING_RIGHT, CATEGORICAL = 1, 2
"""The bits of `TreeArrays.flags`, as in trees.h."""


class TreeArrays(NamedTuple):
    """A node reference r is an index into the split arrays if r >= 0, and otherwise the leaf `values[~r]`.

    A split's index is higher than its parent's.
    """

    roots: Array
    """Node references, shape (tree_count,)."""
    feature: Array
    """Shape (split_count,)."""
    threshold: Array
    """Shape (split_count,). For a categorical split, the offset of its set in `category_words`."""
    children: Array
    """Node references, shape (split_count, 2). Column 0 is taken if the feature is at most the threshold, or
    if its level is in the split's set."""
    values: Array
    """Leaf outputs, shape (value_count, output_count). Several leaves may share a row."""
    flags: Array
    """`MISSING_RIGHT` and `CATEGORICAL` bits, shape (split_count,)."""
    category_words: Array
    """Sets of levels, each a word count followed by that many 32-bit words with a bit for each level."""

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> TreeArrays:
        return cls(
            roots=arrays["roots"],
            feature=arrays["feature"],
            threshold=arrays["threshold"],
            children=arrays["children"],
            values=arrays["values"],
            flags=arrays["flags"] if "flags" in arrays else np.zeros(len(arrays["feature"]), np.uint8),
            category_words=arrays.get("category_words", np.zeros(0, np.uint32)),
        )

    def to_arrays(self) -> Arrays:
        """Return the arrays under their stored names, which are part of the store format."""
        return {
            "roots": self.roots,
            "feature": self.feature,
            "threshold": self.threshold,
            "children": self.children,
            "values": self.values,
            "flags": self.flags,
            "category_words": self.category_words,
        }

    def take_first(self, tree_count: int) -> TreeArrays:
        return self._replace(roots=self.roots[:tree_count])


def concatenate_trees(parts: Sequence[TreeArrays]) -> TreeArrays:
    """Return the trees of all `parts`, in order, with their node references renumbered."""
    if not parts:
        references, children = np.zeros(0, np.int32), np.zeros((0, 2), np.int32)
        no_flags, no_words = np.zeros(0, np.uint8), np.zeros(0, np.uint32)
        return TreeArrays(references, references, np.zeros(0), children, np.zeros((0, 1)), no_flags, no_words)
    joined = TreeArrays(*map(np.concatenate, zip(*parts, strict=True)))
    sizes = np.array(
        [(len(part.roots), len(part.feature), len(part.values), len(part.category_words)) for part in parts]
    )
    tree_counts, split_counts = sizes.T[:2]
    _, split_offsets, value_offsets, word_offsets = (sizes.cumsum(axis=0) - sizes).T.astype(np.int32)
    for references, counts in ((joined.roots, tree_counts), (joined.children.ravel(), 2 * split_counts)):
        references += np.where(references < 0, -value_offsets.repeat(counts), split_offsets.repeat(counts))
    if len(joined.category_words):
        categorical_mask = joined.flags & CATEGORICAL > 0
        joined.threshold[categorical_mask] += word_offsets.repeat(split_counts)[categorical_mask]
    return joined
