"""Grow a CART tree with scikit-learn."""

import sys
from dataclasses import replace
from typing import Any

import numpy as np

from hpcval.engine.families.trees.precision import (
    convert_to_float32,
    find_exact_features,
    fit_target_transform,
    replace_with_ranks,
    round_features,
)
from hpcval.engine.families.trees.settings import DEFAULT_CRITERION, get_max_depth
from hpcval.engine.families.trees.tree_arrays import MISSING_RIGHT, TreeArrays
from hpcval.engine.preprocessing.imputation import has_missing_values
from hpcval.engine.rows import Array, Arrays, Rows, dense
from hpcval.engine.settings import Params


class TreeBuilder:
    def __init__(self, train: Rows, params: Params) -> None:
        if has_missing_values(train.x):  # scikit-learn accepts them only in dense data.
            train = replace(train, x=dense(train.x))
        self.train, self.exact_features = train, find_exact_features(train.x)
        self.x_exact = round_features(train.x, self.exact_features) if len(self.exact_features) else None
        self.x = convert_to_float32(
            train.x if self.x_exact is None else replace_with_ranks(train.x, self.exact_features)
        )
        self.target_transform = fit_target_transform(train)
        mean, deviation = self.target_transform or (0, 1)
        self.y = (train.y - mean) / deviation if self.target_transform else train.y
        # The split search reads one feature of many rows.
        self.x_column_major = np.asfortranarray(self.x) if isinstance(self.x, np.ndarray) else self.x.tocsc()
        self.estimator_params = {
            "criterion": params.get("criterion", DEFAULT_CRITERION) if train.classes else "squared_error",
            "max_depth": get_max_depth(params),
            "min_samples_leaf": params["leaf_size"],
            "ccp_alpha": min(params.get("pruning", 0.0) / deviation / deviation, sys.float_info.max),
        }

    def get_model_arrays(self) -> Arrays:
        """Return the arrays that a model stores beside its trees."""
        arrays = {"classifies": np.array(bool(self.train.classes))}
        return arrays if self.x_exact is None else arrays | {"exact_features": self.exact_features}

    def grow_tree(self, seed: int) -> TreeArrays:
        from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

        train = self.train
        sample_weight = np.ones(len(train)) if train.weights is None else train.weights
        estimator_class = DecisionTreeClassifier if train.classes else DecisionTreeRegressor
        estimator = estimator_class(**self.estimator_params, random_state=seed)
        with np.errstate(all="ignore"):  # scikit-learn finds NaN by sums, which may overflow.
            estimator.fit(self.x_column_major, self.y, sample_weight)
        nodes, values = estimator.tree_, estimator.tree_.value[:, 0]
        if train.classes and len(estimator.classes_) < len(train.classes):
            values = values @ np.eye(len(train.classes))[estimator.classes_]
        if self.target_transform:
            mean, deviation = self.target_transform
            values = values * deviation + mean
        return _convert_nodes(nodes, self._compute_thresholds(nodes, sample_weight), values)

    def _compute_thresholds(self, nodes: Any, sample_weight: Array) -> Array:
        """Return each node's threshold. For an exact feature it lies midway between the children's values."""
        thresholds: Array = nodes.threshold.copy()
        if self.x_exact is None:
            return thresholds
        if not len(split_indices := np.flatnonzero(np.isin(nodes.feature, self.exact_features))):
            return thresholds
        row_indices = np.flatnonzero(sample_weight > 0)
        rows_by_node, bounds = nodes.decision_path(self.x[row_indices]).tocsc(), []
        for child_indices, reduction in (
            (nodes.children_left, np.fmax),
            (nodes.children_right, np.fmin),
        ):
            members = rows_by_node[:, child_indices[split_indices]]
            feature_indices = np.repeat(nodes.feature[split_indices], np.diff(members.indptr))
            values = dense(self.x_exact[row_indices[members.indices], feature_indices])
            bounds.append(reduction.reduceat(values, members.indptr[:-1]))
        midpoints = bounds[0] / 2 + bounds[1] / 2
        midpoints = np.where(midpoints < bounds[1], midpoints, bounds[0])
        # A child may hold only missing values.
        midpoints[np.isnan(bounds[1])] = np.inf
        midpoints[np.isnan(bounds[0])] = -np.inf
        thresholds[split_indices] = midpoints
        return thresholds


def _convert_nodes(nodes: Any, thresholds: Array, values: Array) -> TreeArrays:
    """Convert scikit-learn's `Tree`, given a threshold and a row of outputs for each node."""
    children = np.stack([nodes.children_left, nodes.children_right], axis=1)
    split_mask = children[:, 0] >= 0
    references = np.where(split_mask, split_mask.cumsum() - 1, -(~split_mask).cumsum()).astype(np.int32)
    split_children = children[split_mask]
    return TreeArrays(
        roots=references[:1],
        feature=nodes.feature[split_mask].astype(np.int32),
        threshold=thresholds[split_mask],
        children=references[split_children],
        values=values[~split_mask],
        flags=np.where(nodes.missing_go_to_left[split_mask], 0, MISSING_RIGHT).astype(np.uint8),
        category_words=np.zeros(0, np.uint32),
    )
