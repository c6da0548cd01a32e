"""The default search spaces of the tree families."""

from hpcval.engine.ranges import DefaultSearchSpace, Range

SMALL_ROW_COUNT = 2_000
"""Up to this size, boosting needs fewer rounds."""


def build_tree_search_space(row_count: int) -> DefaultSearchSpace:
    return {
        "depth": Range(2, max(4, 2 * row_count.bit_length() - 8), is_integer=True, grid_size=5),
        "leaf_size": _build_leaf_size_range(1, row_count // 20, grid_size=4),
    }


def build_forest_search_space(row_count: int, feature_count: int) -> DefaultSearchSpace:
    """The highest fraction gives about 100 features per split on wide data, which bounds the time."""
    max_fraction = float(f"{min(1, max(100 / feature_count, 2 * feature_count**-0.5)):.2g}")
    return {
        "leaf_size": _build_leaf_size_range(1, min(20, row_count // 20), grid_size=2),
        "features": Range(max_fraction / 10, max_fraction, grid_size=3),
        "trees": [50, 100, 200],
    }


def build_boosting_search_space(row_count: int) -> DefaultSearchSpace:
    max_rounds = 300 if row_count <= SMALL_ROW_COUNT else 600
    return {
        "leaves": Range(3, min(max(8, row_count // 20), 255), is_integer=True, grid_size=3),
        "leaf_size": _build_leaf_size_range(2, min(100, row_count // 10), grid_size=2),
        "lambda": Range(0.01, 30),
        "features": Range(0.2, 1, is_log=False),
        "subsample": Range(0.5, 1, is_log=False),
        "rate": Range(0.03, 0.3, grid_size=2),
        "rounds": Range(10, max_rounds, is_integer=True),
    }


def _build_leaf_size_range(min_size: int, max_size: int, grid_size: int) -> Range:
    return Range(min_size, max(min_size + 1, max_size), is_integer=True, grid_size=grid_size)
