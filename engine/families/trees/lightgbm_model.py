"""Convert LightGBM's text model format to `TreeArrays`."""

import re

import numpy as np

from hpcval.engine.families.trees.tree_arrays import CATEGORICAL, MISSING_RIGHT, TreeArrays
from hpcval.engine.rows import Array

_CATEGORICAL_BIT, _DEFAULT_LEFT_BIT, _MISSING_NAN_BIT = 1, 2, 8
"""The bits of a split's decision_type."""


def parse_trees(model_text: str) -> TreeArrays:
    """Return the trees of `model_text`, followed by one unused row of `values` that holds 0.

    If a numeric feature had no missing value in training, a missing value takes the child with more rows.
    """

    def find_lines(name: str) -> list[str]:
        return re.findall(f"\n{name}=(.*)", model_text)

    def parse_field(name: str, dtype: type = np.int32) -> Array:
        return np.fromstring(" ".join(find_lines(name)).strip(), dtype, sep=" ")

    leaf_counts = parse_field("num_leaves")
    split_counts = leaf_counts - 1
    first_leaves, first_splits = leaf_counts.cumsum() - leaf_counts, split_counts.cumsum() - split_counts
    children = np.column_stack([parse_field("left_child"), parse_field("right_child")])
    leaf_offsets, split_offsets = first_leaves.repeat(split_counts), first_splits.repeat(split_counts)
    children += np.where(children < 0, -leaf_offsets[:, None], split_offsets[:, None])

    node_sizes = np.concatenate([parse_field("internal_count"), parse_field("leaf_count")[::-1]])
    left_sizes, right_sizes = node_sizes[children].T
    decision_types, threshold = parse_field("decision_type"), parse_field("threshold", float)
    categorical_mask = decision_types & _CATEGORICAL_BIT > 0
    missing_right_mask = categorical_mask | np.where(
        decision_types & _MISSING_NAN_BIT, decision_types & _DEFAULT_LEFT_BIT == 0, right_sizes > left_sizes
    )

    # The sets are listed in the order of their splits.
    word_counts = np.array(
        [
            count
            for line in find_lines("cat_boundaries")
            for count in np.diff(np.fromstring(line, int, sep=" "))
        ],
        int,
    )
    first_words = word_counts.cumsum() - word_counts
    threshold[categorical_mask] = first_words + np.arange(len(word_counts))
    return TreeArrays(
        roots=np.where(split_counts, first_splits, ~first_leaves).astype(np.int32),
        feature=parse_field("split_feature"),
        threshold=threshold,
        children=children,
        values=np.append(parse_field("leaf_value", float), 0.0)[:, None],
        flags=(MISSING_RIGHT * missing_right_mask + CATEGORICAL * categorical_mask).astype(np.uint8),
        category_words=np.insert(parse_field("cat_threshold", np.uint32), first_words, word_counts),
    )
