"""The `boosting` family: gradient-boosted trees from LightGBM. A shorter fit is a prefix of a longer one."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hpcval.engine.context import SingleEntryCache, TaskContext
from hpcval.engine.families.common import early_stopping
from hpcval.engine.families.common.poisson import LOSS, check_poisson_target
from hpcval.engine.families.common.predictions import apply_softmax
from hpcval.engine.families.common.training_curve import build_curve_note, has_diverged
from hpcval.engine.families.trees.boosting_data import DATA_SETTING_NAMES, BoostingData
from hpcval.engine.families.trees.boosting_monitor import BoostingMonitor
from hpcval.engine.families.trees.boosting_objective import invert_log_link
from hpcval.engine.families.trees.boosting_trainer import HISTOGRAM_POOL_MEGABYTES, train_trees
from hpcval.engine.families.trees.ensemble import TreeEnsembleFamily
from hpcval.engine.families.trees.evaluation import TreeEvaluator
from hpcval.engine.families.trees.search_spaces import build_boosting_search_space
from hpcval.engine.families.trees.settings import DEPTH, make_leaf_size_setting
from hpcval.engine.families.trees.tree_arrays import TreeArrays
from hpcval.engine.family import Model, Prediction, ProblemSize
from hpcval.engine.ranges import DefaultSearchSpace
from hpcval.engine.rows import Array, Arrays, Matrix, Rows
from hpcval.engine.settings import Params, Setting


class GradientBoostingFamily(TreeEnsembleFamily):
    name = "boosting"
    summary = "Gradient-boosted trees from LightGBM, with optional early stopping."
    rank = 50
    revision = 2
    accepts_categories = True
    skipped_steps = ("impute", "encode")
    has_training_curves = True
    iteration_name = "round"
    stage_names = ("rounds",)
    settings = (
        Setting(
            "leaves",
            "integer",
            "The maximum number of leaves in a tree.",
            31,
            minimum=2,
            maximum=10**6,
            simpler="lower",
        ),
        replace(DEPTH, grid=None),
        make_leaf_size_setting(20),
        Setting("lambda", "real", "The L2 penalty on the leaf values.", minimum=0, simpler="higher"),
        Setting(
            "features", "real", "The fraction of the features considered at each split.", above=0, maximum=1
        ),
        Setting(
            "subsample",
            "real",
            "The fraction of the training rows that is drawn, without replacement, for each round.",
            above=0,
            maximum=1,
        ),
        Setting(
            "rate", "real", "The learning rate (shrinkage).", 0.1, above=0, simpler="lower", grid=[0.03, 0.1]
        ),
        Setting(
            "rounds",
            "integer",
            "The number of boosting rounds. A round adds one tree, or one per class with more than two "
            "classes. All values in a grid are evaluated from one fit.",
            100,
            minimum=1,
            maximum=10**6,
            simpler="lower",
            grid=[50, 100, 200, 400],
        ),
        LOSS,
        *early_stopping.SETTINGS,
    )

    def resolve_params(self, params: Params, rows: Rows, preprocess_rows: Callable[[], Rows]) -> list[Params]:
        if params.get("loss") == "poisson":
            check_poisson_target(rows.y)
        return [params]

    def get_refit_params(self, params: Params, notes: Sequence[dict[str, Any]]) -> Params:
        return early_stopping.derive_refit_params(params, notes, "rounds")

    def build_search_space(
        self, params: Params, rows: Rows, preprocess_rows: Callable[[], Rows]
    ) -> DefaultSearchSpace:
        return build_boosting_search_space(len(rows))

    def estimate_seconds(self, candidates: Sequence[Params], problem_size: ProblemSize) -> float:
        leaf_count = _estimate_leaf_count(candidates[0], problem_size)
        tree_seconds = (
            5e-5
            + 2e-6 * leaf_count * problem_size.feature_count
            + 3e-8 * problem_size.row_count
            + 3e-9 * problem_size.stored_value_count
        )
        return 1e-7 * problem_size.stored_value_count + _count_trees(candidates, problem_size) * tree_seconds

    def estimate_memory_bytes(self, candidates: Sequence[Params], problem_size: ProblemSize) -> int:
        leaf_count = _estimate_leaf_count(candidates[0], problem_size)
        bin_count = min(255 * problem_size.feature_count, problem_size.stored_value_count)
        histogram_bytes = min(16 * bin_count * leaf_count, HISTOGRAM_POOL_MEGABYTES * 2**20)
        score_bytes = 48 * problem_size.row_count * max(1, len(problem_size.class_sizes))
        tree_bytes = 400 * leaf_count * _count_trees(candidates, problem_size)
        return 14 * problem_size.stored_value_count + histogram_bytes + score_bytes + tree_bytes

    def fit_with_cache(
        self,
        train: Rows,
        candidates: Sequence[Params],
        context: TaskContext,
        validation_rows: Rows | None,
        cache: SingleEntryCache,
    ) -> list[Model]:
        params, stages = candidates[0], [params["rounds"] for params in candidates]
        cache_key = (self.name, train, context.seed, *map(params.get, DATA_SETTING_NAMES))
        data = cache.get_or_compute(cache_key, lambda: BoostingData(train, params, context.seed))
        monitor = BoostingMonitor(data, params, set(stages), validation_rows)
        trees = train_trees(data, params, monitor, context)
        return [_build_model(data, monitor, trees, min(stage, monitor.round_count)) for stage in stages]

    def predict_stages(
        self, models: Sequence[Model], params: Params, x: Matrix, context: TaskContext, with_scores: bool
    ) -> list[Prediction]:
        tree_counts = [len(model.arrays["roots"]) for model in models]
        arrays = models[int(np.argmax(tree_counts))].arrays
        raw_prediction = np.tile(arrays["baseline"].astype(float), (x.shape[0], 1))
        evaluator = TreeEvaluator(TreeArrays.from_arrays(arrays), x, raw_prediction, arrays["columns"])
        with np.errstate(all="ignore"):
            predictions = {
                count: _convert_raw_prediction(evaluator.advance_to(count, context.stop), arrays, with_scores)
                for count in sorted(set(tree_counts))
            }
        return [predictions[tree_count] for tree_count in tree_counts]


def _estimate_leaf_count(params: Params, problem_size: ProblemSize) -> int:
    return int(min(params["leaves"], problem_size.row_count // params["leaf_size"] + 1))


def _count_trees(candidates: Sequence[Params], problem_size: ProblemSize) -> int:
    class_count = len(problem_size.class_sizes)
    return int(max(params["rounds"] for params in candidates)) * (class_count if class_count > 2 else 1)


def _build_model(data: BoostingData, monitor: BoostingMonitor, trees: TreeArrays, round_count: int) -> Model:
    """Build the model after `round_count` rounds. A diverged fit keeps only its baseline."""
    objective, curve = data.objective, monitor.get_curve(round_count)
    best_round, converged = monitor.get_best_round(round_count), not has_diverged(curve)
    used_round_count = round_count if best_round is None else best_round
    tree_count = used_round_count * len(objective.output_columns) if converged else 0
    arrays = trees.take_first(tree_count).to_arrays() | {
        "baseline": objective.baseline,
        "columns": objective.output_columns,
        "classifies": np.array(bool(data.train.classes)),
        "log_link": np.array(objective.has_log_link),
    }
    return Model(arrays, converged, build_curve_note(curve, best_round))


def _convert_raw_prediction(raw_prediction: Array, arrays: Arrays, with_scores: bool) -> Prediction:
    """Return a prediction that does not share memory with `raw_prediction`, which later trees update."""
    if arrays["classifies"]:
        return Prediction(
            raw_prediction.argmax(axis=1), apply_softmax(raw_prediction) if with_scores else None
        )
    outputs = raw_prediction[:, 0]
    return Prediction(invert_log_link(outputs) if arrays.get("log_link") else outputs.copy())
