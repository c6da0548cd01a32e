"""Run LightGBM's boosting rounds.

LightGBM cannot save its random state, so a long fit runs in segments. Each starts a new booster from the
scores of the trees so far, and a checkpoint holds whole segments, so resuming changes no result.
"""

import numpy as np

from hpcval.engine.context import CancellationToken, TaskContext
from hpcval.engine.families.trees.boosting_data import BoostingData
from hpcval.engine.families.trees.boosting_monitor import BoostingMonitor
from hpcval.engine.families.trees.evaluation import TreeEvaluator
from hpcval.engine.families.trees.lightgbm_api import Booster
from hpcval.engine.families.trees.lightgbm_model import parse_trees
from hpcval.engine.families.trees.settings import get_max_depth
from hpcval.engine.families.trees.tree_arrays import TreeArrays, concatenate_trees
from hpcval.engine.rows import Arrays
from hpcval.engine.settings import Params

SEGMENT_OPERATIONS = 5 * 10**9
"""The work of a segment, in feature values visited; about ten seconds."""
OPERATIONS_PER_LEAF = 10_000
MIN_SEGMENT_ROUNDS = 5
MAX_LEAVES = 2**17
"""LightGBM's limit."""
MIN_SUBSAMPLE_ROWS = 20
"""The smallest expected size of a round's row sample. LightGBM fails on an empty one."""
HISTOGRAM_POOL_MEGABYTES = 512
"""A constant, because evicting a histogram changes the last bits of a split's gain."""


def train_trees(
    data: BoostingData, params: Params, monitor: BoostingMonitor, context: TaskContext
) -> TreeArrays:
    """Run the rounds that `monitor` requires, and return their trees."""
    objective, x = data.objective, data.train.x
    segments: list[TreeArrays] = []
    if saved_arrays := context.checkpoint.load("trees"):
        segments.append(TreeArrays.from_arrays(saved_arrays))
        monitor.add_rounds(segments[0], context.stop)
    output_sums = np.zeros((len(data.train), len(objective.output_columns)))

    def get_state() -> Arrays:
        return concatenate_trees(segments).to_arrays()

    while monitor.count_required_rounds():
        if segments:
            context.checkpoint.save("trees", get_state)
            evaluator = TreeEvaluator(segments[-1], x, output_sums, np.arange(output_sums.shape[1]))
            evaluator.advance_to(len(segments[-1].roots), context.stop)
        context.stop.check()
        booster_params = _build_booster_params(data, params, monitor.round_count)
        initial_scores = objective.initial_scores + output_sums / objective.output_scale
        segments.append(
            _train_segment(
                Booster(data.dataset, initial_scores, booster_params), data, params, monitor, context
            )
        )
    return concatenate_trees(segments)


def _train_segment(
    booster: Booster, data: BoostingData, params: Params, monitor: BoostingMonitor, context: TaskContext
) -> TreeArrays:
    leaf_count = _count_max_leaves(data, params)
    tree_operations = data.train.x.size + OPERATIONS_PER_LEAF * leaf_count
    round_operations = tree_operations * len(data.objective.output_columns)
    last_round = monitor.round_count + max(MIN_SEGMENT_ROUNDS, SEGMENT_OPERATIONS // round_operations)
    parts = []
    while round_count := min(monitor.count_required_rounds(), last_round - monitor.round_count):
        parts.append(_run_rounds(booster, data, round_count, leaf_count, context.stop))
        monitor.add_rounds(parts[-1], context.stop)
    return concatenate_trees(parts)


def _run_rounds(
    booster: Booster, data: BoostingData, round_count: int, leaf_count: int, stop: CancellationToken
) -> TreeArrays:
    """Return the trees of the next `round_count` rounds, in the units of the data."""
    first_iteration, trees_per_round = booster.iteration_count, len(data.objective.output_columns)
    added_mask = np.zeros(round_count, bool)
    for round_index in range(round_count):
        stop.check()
        added_mask[round_index] = booster.run_round()
    expected_bytes = (
        2**14 + 64 * data.train.x.shape[1] + 256 * round_count * trees_per_round * (leaf_count + 2)
    )
    trees = parse_trees(booster.export_model(first_iteration, expected_bytes) if added_mask.any() else "")
    roots = np.full((round_count, trees_per_round), -len(trees.values), np.int32)  # The last value is 0.
    roots[added_mask] = trees.roots.reshape(-1, trees_per_round)
    with np.errstate(over="ignore"):
        return trees._replace(
            roots=roots.ravel(),
            threshold=trees.threshold / data.feature_factors[trees.feature],
            values=trees.values * data.objective.output_scale,
        )


def _count_max_leaves(data: BoostingData, params: Params) -> int:
    depth_limit = 2 ** min(get_max_depth(params) or 30, 30)
    return int(max(2, min(params["leaves"], depth_limit, len(data.train), MAX_LEAVES)))


def _build_booster_params(data: BoostingData, params: Params, first_round: int) -> Params:
    return data.objective.params | {
        "learning_rate": params["rate"],
        "num_leaves": _count_max_leaves(data, params),
        "max_depth": get_max_depth(params) or -1,
        "min_data_in_leaf": params["leaf_size"],
        "min_data_per_group": params["leaf_size"],  # The default of 100 rows would disable small categories.
        "lambda_l2": params.get("lambda", 0.0) / data.mean_weight / data.objective.hessian_scale,
        "feature_fraction_bynode": params.get("features", 1.0),
        "bagging_fraction": min(1.0, max(params.get("subsample", 1.0), MIN_SUBSAMPLE_ROWS / len(data.train))),
        "bagging_freq": 1,
        "seed": (data.seed + 1_000_003 * first_round) % 2**31,
        "metric": "None",
        "histogram_pool_size": HISTOGRAM_POOL_MEGABYTES,
        "force_col_wise": True,  # By default, LightGBM chooses the histogram layout by timing both.
    }
