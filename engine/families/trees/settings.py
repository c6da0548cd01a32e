"""The hyperparameters that the tree families share."""

from hpcval.engine.settings import Params, Setting

DEFAULT_CRITERION = "gini"

DEPTH = Setting(
    "depth",
    "integer",
    "The maximum depth of a tree; unlimited by default.",
    choices=("none",),
    minimum=1,
    maximum=10**6,
    simpler="lower",
    grid=[2, 4, 8, 16],
)
CRITERION = Setting(
    "criterion",
    "choice",
    f"The impurity measure that splits minimise; {DEFAULT_CRITERION} by default.",
    choices=("gini", "entropy"),
    only={"task": ("classification",)},
)


def make_leaf_size_setting(default: int) -> Setting:
    description = "The minimum number of training rows in a leaf."
    return Setting("leaf_size", "integer", description, default, minimum=1, maximum=10**9, simpler="higher")


def get_max_depth(params: Params) -> int | None:
    depth = params.get("depth", "none")
    return None if depth == "none" else int(depth)
