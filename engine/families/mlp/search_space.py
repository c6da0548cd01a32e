"""The default search space of the `mlp` family."""

from hpcval.engine.ranges import DefaultSearchSpace, Range
from hpcval.engine.settings import Params

LARGE_ROW_COUNT = 10_000
"""Above this size, networks are wider and train for fewer epochs."""


def build_search_space(params: Params, row_count: int) -> DefaultSearchSpace:
    is_large = row_count > LARGE_ROW_COUNT
    space: DefaultSearchSpace = {
        "width": Range(16, 512 if is_large else 256, is_integer=True, grid_size=3),
        "depth": [1, 2],
        "weight_decay": Range(1e-6, 0.1, grid_size=3),
        "dropout": Range(0, 0.5, is_log=False),
        "rate": Range(3e-4, 0.01) if params["optimizer"] == "adam" else Range(1e-3, 0.1),
    }
    if "steps" not in params:
        space["epochs"] = [5, 10, 20, 40] if is_large else [12, 25, 50, 100, 200]
    return space
