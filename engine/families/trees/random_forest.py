"""The `forest` family. One fit yields every smaller forest as a prefix, and every lower depth as a cut."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from hpcval.engine.context import SingleEntryCache, TaskContext
from hpcval.engine.families.common.bootstrap_samples import OutOfBagAccumulator, draw_bag_seeds
from hpcval.engine.families.common.predictions import build_prediction
from hpcval.engine.families.trees.ensemble import TreeEnsembleFamily
from hpcval.engine.families.trees.evaluation import TreeEvaluator
from hpcval.engine.families.trees.forest_checkpoint import ForestCheckpoint
from hpcval.engine.families.trees.forest_data import ForestData
from hpcval.engine.families.trees.forest_grower import ForestGrower, count_split_features, get_depth_limit
from hpcval.engine.families.trees.precision import round_features
from hpcval.engine.families.trees.search_spaces import build_forest_search_space
from hpcval.engine.families.trees.settings import CRITERION, DEPTH, make_leaf_size_setting
from hpcval.engine.families.trees.tree_arrays import TreeArrays
from hpcval.engine.family import Model, Prediction, ProblemSize
from hpcval.engine.ranges import DefaultSearchSpace
from hpcval.engine.rows import Array, Arrays, Matrix, Rows
from hpcval.engine.settings import Params, Setting


class RandomForestFamily(TreeEnsembleFamily):
    name = "forest"
    summary = "A random forest, or bagged trees, with its out-of-bag error."
    rank = 40
    revision = 2
    stage_names = ("trees", "depth")
    settings = (
        replace(DEPTH, help=f"{DEPTH.help} All values in a grid are evaluated from one fit.", grid=None),
        make_leaf_size_setting(1),
        Setting(
            "features",
            "real",
            "The fraction of the features considered at each split; 1 gives bagged trees. "
            'The default is "sqrt" in classification, and 1 in regression.',
            choices=("log2", "sqrt"),
            above=0,
            maximum=1,
        ),
        Setting(
            "trees",
            "integer",
            "The number of trees. All values in a grid are evaluated from one fit.",
            100,
            minimum=1,
            maximum=10**6,
            simpler="lower",
            grid=[50, 100, 200, 400],
        ),
        CRITERION,
    )

    def resolve_params(self, params: Params, rows: Rows, preprocess_rows: Callable[[], Rows]) -> list[Params]:
        return [params | {"features": params.get("features", "sqrt" if rows.classes else 1.0)}]

    def build_search_space(
        self, params: Params, rows: Rows, preprocess_rows: Callable[[], Rows]
    ) -> DefaultSearchSpace:
        return build_forest_search_space(len(rows), rows.x.shape[1])

    def estimate_seconds(self, candidates: Sequence[Params], problem_size: ProblemSize) -> float:
        row_count, feature_count = problem_size.row_count, max(1, problem_size.feature_count)
        feature_fraction = count_split_features(candidates[0]["features"], feature_count) / feature_count
        depth = min(max(map(get_depth_limit, candidates)), math.log2(row_count + 1))
        level_seconds = 1e-8 * (feature_fraction * problem_size.stored_value_count + row_count)
        return float(max(params["trees"] for params in candidates) * (5e-5 + depth * level_seconds))

    def estimate_memory_bytes(self, candidates: Sequence[Params], problem_size: ProblemSize) -> int:
        return self.estimate_fit_bytes(candidates, problem_size, None)

    def estimate_fit_bytes(
        self,
        candidates: Sequence[Params],
        problem_size: ProblemSize,
        preprocess_rows: Callable[[], Rows] | None,
    ) -> int:
        """The trees exist twice while they are concatenated. One grown tree shows their actual size."""
        depths = sorted(set(map(get_depth_limit, candidates)))
        # A bootstrap sample has 63% of the rows.
        split_count = min(
            2 ** min(depths[-1], 31), 0.64 * problem_size.row_count / candidates[0]["leaf_size"]
        )
        value_count = split_count * max(1, len(problem_size.class_sizes)) * min(2, len(depths))
        if preprocess_rows:
            stop = TaskContext().stop
            tree = ForestGrower(ForestData(preprocess_rows(), stop), candidates[0], depths).grow_tree(0, stop)
            split_count, value_count = len(tree["feature"]), tree["values"].size
        tree_bytes = (70 + 8 * len(depths)) * split_count + 16 * value_count + problem_size.row_count // 4
        tree_count = max(params["trees"] for params in candidates)
        return int(20 * problem_size.stored_value_count + tree_count * tree_bytes)

    def fit_with_cache(
        self,
        train: Rows,
        candidates: Sequence[Params],
        context: TaskContext,
        validation_rows: Rows | None,
        cache: SingleEntryCache,
    ) -> list[Model]:
        data = cache.get_or_compute((self.name, train), lambda: ForestData(train, context.stop))
        stages = [(get_depth_limit(params), params["trees"]) for params in candidates]
        depths, tree_counts = (sorted(set(values)) for values in zip(*stages, strict=True))
        grower, checkpoint = ForestGrower(data, candidates[0], depths), ForestCheckpoint(context)
        seeds = draw_bag_seeds(context.seed, tree_counts[-1])

        def load_or_grow_tree(tree_index: int) -> Arrays:
            context.stop.check()
            tree = checkpoint.get_tree(tree_index) or grower.grow_tree(seeds[tree_index], context.stop)
            checkpoint.add_tree(tree_index, tree)
            return tree

        trees = context.worker_group.map(load_or_grow_tree, range(len(seeds)))
        row_masks = np.stack([tree["out_of_bag"] for tree in trees])
        shared_arrays = {"classifies": np.array(bool(train.classes)), "double_precision": np.array(True)}
        models = {
            (depth, tree_count): Model(forest.take_first(tree_count).to_arrays() | shared_arrays, note=note)
            for depth, forest in grower.cut_forests(trees).items()
            for tree_count, note in _compute_out_of_bag_notes(forest, train, row_masks, tree_counts, context)
        }
        return [models[stage] for stage in stages]

    def predict_stages(
        self, models: Sequence[Model], params: Params, x: Matrix, context: TaskContext, with_scores: bool
    ) -> list[Prediction]:
        first_arrays = models[0].arrays
        if "double_precision" not in first_arrays:  # Revision 1 compares features in single precision.
            x = round_features(x, first_arrays.get("exact_features"))
        indices_by_depth: dict[int, list[int]] = {}  # The models of one depth share their split arrays.
        for index in sorted(range(len(models)), key=lambda index: len(models[index].arrays["roots"])):
            indices_by_depth.setdefault(id(models[index].arrays["children"]), []).append(index)
        predictions, is_classifier = {}, bool(first_arrays["classifies"])
        for indices in indices_by_depth.values():
            forest = TreeArrays.from_arrays(models[indices[-1]].arrays)
            evaluator = TreeEvaluator(forest, x, np.zeros((x.shape[0], forest.values.shape[1])))
            for index in indices:
                tree_count = len(models[index].arrays["roots"])
                mean_outputs = evaluator.advance_to(tree_count, context.stop) / tree_count
                predictions[index] = build_prediction(mean_outputs, is_classifier, with_scores)
        return [predictions[index] for index in range(len(models))]


def _compute_out_of_bag_notes(
    forest: TreeArrays, train: Rows, row_masks: Array, tree_counts: Sequence[int], context: TaskContext
) -> Iterator[tuple[int, dict[str, float]]]:
    """Yield `(tree_count, note)` for the ascending `tree_counts`."""
    out_of_bag = OutOfBagAccumulator(train)
    evaluator = TreeEvaluator(forest, train.x, out_of_bag.output_sums, row_masks=row_masks)
    for tree_count in tree_counts:
        for row_mask in row_masks[evaluator.tree_count : tree_count]:
            out_of_bag.model_counts += np.unpackbits(row_mask, count=len(train), bitorder="little")
        evaluator.advance_to(tree_count, context.stop)
        yield tree_count, out_of_bag.build_note()
