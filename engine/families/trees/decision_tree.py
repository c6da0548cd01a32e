"""The `tree` family: a single decision tree."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from hpcval.engine.context import TaskContext
from hpcval.engine.families.common.predictions import build_prediction
from hpcval.engine.families.trees.evaluation import TreeEvaluator
from hpcval.engine.families.trees.precision import needs_rescaling, round_features
from hpcval.engine.families.trees.search_spaces import build_tree_search_space
from hpcval.engine.families.trees.settings import CRITERION, DEPTH, make_leaf_size_setting
from hpcval.engine.families.trees.tree_arrays import TreeArrays
from hpcval.engine.families.trees.tree_builder import TreeBuilder
from hpcval.engine.family import Family, Model, Prediction, ProblemSize
from hpcval.engine.ranges import DefaultSearchSpace
from hpcval.engine.rows import Matrix, Rows
from hpcval.engine.settings import Params, Setting


class DecisionTreeFamily(Family):
    name = "tree"
    summary = "A decision tree (CART), regularised by depth, leaf size or pruning."
    rank = 20
    scale = "none"
    accepts_missing_values = True
    settings = (
        DEPTH,
        make_leaf_size_setting(1),
        Setting(
            "pruning",
            "real",
            "The complexity parameter of cost-complexity pruning: scikit-learn's ccp_alpha.",
            minimum=0,
            simpler="higher",
        ),
        CRITERION,
    )

    def random(self, params: Params) -> bool:
        """The seed breaks ties between equally good splits."""
        return True

    def get_data_revision(self, rows: Rows) -> int:
        return super().get_data_revision(rows) or int(needs_rescaling(rows))

    def build_search_space(
        self, params: Params, rows: Rows, preprocess_rows: Callable[[], Rows]
    ) -> DefaultSearchSpace:
        return build_tree_search_space(len(rows))

    def estimate_seconds(self, candidates: Sequence[Params], problem_size: ProblemSize) -> float:
        return len(candidates) * (
            1e-3 + 1.5e-8 * problem_size.stored_value_count * math.log2(problem_size.row_count + 1)
        )

    def fit(self, train: Rows, params: Params, context: TaskContext) -> Model:
        builder = TreeBuilder(train, params)
        tree = builder.grow_tree(context.seed)
        arrays = tree.to_arrays() | builder.get_model_arrays()
        return Model(arrays, note={"leaves": len(tree.feature) + 1})

    def predict(
        self, model: Model, params: Params, x: Matrix, context: TaskContext, with_scores: bool
    ) -> Prediction:
        tree, x = TreeArrays.from_arrays(model.arrays), round_features(x, model.arrays.get("exact_features"))
        evaluator = TreeEvaluator(tree, x, np.zeros((x.shape[0], tree.values.shape[1])))
        outputs = evaluator.advance_to(len(tree.roots), context.stop)
        return build_prediction(outputs, bool(model.arrays["classifies"]), with_scores)
