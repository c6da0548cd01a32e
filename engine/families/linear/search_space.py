"""The default search space of the `linear` family."""

from hpcval.engine.ranges import DefaultSearchSpace


def build_search_space() -> DefaultSearchSpace:
    """Ridge, elastic net and lasso, each on the path of `lambda` that the data determines."""
    return {"penalty": ["l2", "elastic", "l1"]}
