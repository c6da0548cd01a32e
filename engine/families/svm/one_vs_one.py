"""A base class for one-vs-one classifiers, which can evaluate each pair of classes as a separate task."""

from collections.abc import Sequence
from itertools import combinations
from typing import ClassVar

import numpy as np

from hpcval.engine.context import TaskContext
from hpcval.engine.families.svm.buffers import get_buffer_pool
from hpcval.engine.family import Family, FoldPredictions, ProblemSize
from hpcval.engine.rows import Arrays
from hpcval.engine.settings import Params
from hpcval.engine.splitting.folds import Fold


class OneVsOneFamily(Family):
    """A tied vote goes to the class with the lowest index."""

    min_rows_for_pair_tasks: ClassVar[int] = 40_000
    """With fewer rows, sharing one kernel matrix between the pairs saves more time than extra tasks do."""
    max_classes_for_pair_tasks: ClassVar[int] = 32
    """Every pair predicts every validation row, so with more classes prediction would dominate training."""

    def get_part_weights(self, candidates: Sequence[Params], problem_size: ProblemSize) -> list[float]:
        class_sizes = problem_size.class_sizes
        needs_all_classes = any(
            params.get("class_weight") == "balanced" or self.calibrated(params) for params in candidates
        )
        if (
            needs_all_classes
            or problem_size.row_count < self.min_rows_for_pair_tasks
            or not 3 <= len(class_sizes) <= self.max_classes_for_pair_tasks
        ):
            return []
        return [float(size_i + size_j) ** 2 for size_i, size_j in combinations(class_sizes, 2)]

    def score_part(
        self, fold: Fold, candidates: Sequence[Params], part_index: int, context: TaskContext
    ) -> Arrays:
        class_pair = list(combinations(range(len(fold.train.classes)), 2))[part_index]
        row_indices = np.flatnonzero(np.isin(fold.train.y, class_pair))
        if not len(row_indices):
            votes = np.full((len(candidates), fold.x_predict.shape[0]), -1, np.int8)
            return {"votes": votes, "converged": np.ones((len(candidates), 1), bool)}
        # The fold keeps the worker's buffers alive from one pair to the next.
        fold.cache.get_or_compute((self.name, "buffers"), lambda: get_buffer_pool(context))
        pair_fold = Fold(fold.train.take(row_indices), fold.x_predict, is_reused=False)
        result = self.score(pair_fold, candidates, context, False)
        return {"votes": result.values.astype(np.int8), "converged": result.converged}

    def combine_parts(self, parts: Sequence[Arrays], problem_size: ProblemSize) -> FoldPredictions:
        """Count the votes. A class absent from the fold gives every other class one vote, which cancels."""
        vote_counts = np.zeros((len(problem_size.class_sizes), *parts[0]["votes"].shape), np.uint8)
        for class_pair, part in zip(combinations(range(len(vote_counts)), 2), parts, strict=True):
            for class_index in class_pair:
                vote_counts[class_index] += part["votes"] == class_index
        converged = np.logical_and.reduce([part["converged"] for part in parts])
        return FoldPredictions(vote_counts.argmax(axis=0), converged)
