"""A fold's training rows sorted by class, and their decomposition into one-vs-one problems."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from hpcval.engine.context import SingleEntryCache, TaskContext
from hpcval.engine.errors import InputError
from hpcval.engine.families.svm.buffers import BufferPool
from hpcval.engine.families.svm.dual import (
    DualProblem,
    build_c_svc,
    build_epsilon_svr,
    build_nu_svc,
    build_nu_svr,
    build_one_class,
)
from hpcval.engine.families.svm.kernel import to_kernel_layout
from hpcval.engine.families.svm.points import Points
from hpcval.engine.rows import Array, Rows
from hpcval.engine.settings import Params

MAX_STORED_PROBLEM_COUNT = 2048
"""With more pairs of classes, each problem is rebuilt whenever it is needed, to bound the memory."""


class CoefficientBlock(NamedTuple):
    """Maps a problem's `problem_rows` to `[coef_row, points]` in LIBSVM's coefficient matrix."""

    coef_row: int
    points: slice
    problem_rows: slice


@dataclass(frozen=True, eq=False)
class BinaryProblem:
    """The training data of one decision function: a pair of classes, or all rows for SVR and one-class."""

    y: Array
    """+1 for the first class and -1 for the second, or the regression target."""
    weights: Array
    build_dual: Callable[[Array], DualProblem]
    """Returns the dual problem for the given row weights."""
    coefficient_blocks: Sequence[CoefficientBlock]
    groups: Array | None

    @cached_property
    def dual(self) -> DualProblem:
        return self.build_dual(self.weights)


class _PairProblems(Sequence[BinaryProblem]):
    """The problem of each pair of classes, built on access. It does not support slices."""

    def __init__(
        self,
        class_sizes: Array,
        weights: Array,
        groups: Array | None,
        build_svc: Callable[[Array, Array, Array], DualProblem],
    ) -> None:
        self._class_slices = [slice(*bounds) for bounds in pairwise([0, *np.cumsum(class_sizes).tolist()])]
        self._class_pairs = np.column_stack(np.triu_indices(len(class_sizes), 1))
        self._weights, self._groups, self._build_svc = weights, groups, build_svc

    def __len__(self) -> int:
        return len(self._class_pairs)

    def __getitem__(self, index: Any) -> Any:
        i, j = self._class_pairs[index].tolist()
        positive, negative = self._class_slices[i], self._class_slices[j]
        point_indices = np.concatenate(
            [np.arange(points.start, points.stop, dtype=np.int32) for points in (positive, negative)]
        )
        signs = np.where(point_indices < negative.start, 1.0, -1.0)
        positive_count = positive.stop - positive.start
        blocks = (
            CoefficientBlock(j - 1, positive, slice(positive_count)),
            CoefficientBlock(i, negative, slice(positive_count, None)),
        )
        groups = None if self._groups is None else self._groups[point_indices]
        build_dual = partial(self._build_svc, point_indices, signs)
        return BinaryProblem(signs, self._weights[point_indices], build_dual, blocks, groups)


class TrainingSet:
    """The rows with positive weight, and the data that all candidates with one kernel type share."""

    def __init__(self, rows: Rows, kernel_name: str, is_one_class: bool) -> None:
        weights = np.ones(len(rows)) if rows.weights is None else np.asarray(rows.weights, float)
        indices = np.flatnonzero(weights > 0)
        if not len(indices):
            raise InputError("every training row has a weight of zero; give at least one a positive weight")
        self.class_names = () if is_one_class else rows.classes
        """Empty for regression and one-class."""
        if self.class_names:
            indices = indices[np.argsort(rows.y[indices], kind="stable")]
        self.row_indices = indices
        """Each point's index in `rows`."""
        self.x, self.y, self.weights = to_kernel_layout(rows.x[indices]), rows.y[indices], weights[indices]
        self.groups = None if rows.groups is None else rows.groups[indices]
        self.classes, self.class_sizes = np.unique(
            self.y if self.class_names else self.y[:0], return_counts=True
        )
        # Centring changes no distance. It changes a linear solution only if signed_alpha does not sum to 0.
        should_centre = kernel_name == "rbf" or (kernel_name == "linear" and not is_one_class)
        with np.errstate(all="ignore"):
            self.points = Points.from_matrix(self.x, kernel_name, should_centre)
        self.buffer_pool = BufferPool()
        self.saturated_path_cache = SingleEntryCache()
        """The solutions that all gammas with a saturated kernel share."""
        self._problem_cache = SingleEntryCache()

    def __len__(self) -> int:
        return len(self.row_indices)

    @cached_property
    def problem_sizes(self) -> Array:
        """The row count of each `BinaryProblem`."""
        if not self.class_names:
            return np.array([len(self)])
        class_i, class_j = np.triu_indices(len(self.class_sizes), 1)
        return np.asarray(self.class_sizes[class_i] + self.class_sizes[class_j])

    @property
    def max_problem_size(self) -> int:
        return int(self.problem_sizes.max(initial=0))

    def cache_pairwise_values(self, context: TaskContext) -> None:
        if self.points.pairwise_values is None:
            matrix = self.buffer_pool.allocate_pairwise_matrix(len(self), owner=self.points)
            self.points.pairwise_values = matrix.compute_values(self.points, context)

    def get_problems(self, params: Params) -> Sequence[BinaryProblem]:
        """Return one problem for each pair of classes in LIBSVM's order, or one problem without classes."""
        key = repr([params.get(name) for name in ("formulation", "nu", "epsilon", "class_weight")])
        build_problems = self._build_pair_problems if self.class_names else self._build_single_problem
        return self._problem_cache.get_or_compute(key, lambda: build_problems(params))

    def _build_single_problem(self, params: Params) -> Sequence[BinaryProblem]:
        point_indices, y = np.arange(len(self), dtype=np.int32), self.y.astype(float)
        if params["formulation"] == "one-class":
            build_dual = partial(build_one_class, point_indices, nu=params["nu"])
        elif params["formulation"] == "nu":
            build_dual = partial(build_nu_svr, point_indices, y, nu=params["nu"])
        else:
            build_dual = partial(build_epsilon_svr, point_indices, y, epsilon=params["epsilon"])
        blocks = [CoefficientBlock(0, slice(None), slice(None))]
        return [BinaryProblem(y, self.weights, build_dual, blocks, self.groups)]

    def _build_pair_problems(self, params: Params) -> Sequence[BinaryProblem]:
        class_weights = self._compute_class_weights(params.get("class_weight"))
        weights = self.weights * np.repeat(class_weights, self.class_sizes)
        build_svc = partial(build_nu_svc, nu=params["nu"]) if params["formulation"] == "nu" else build_c_svc
        problems = _PairProblems(self.class_sizes, weights, self.groups, build_svc)
        return list(problems) if len(problems) <= MAX_STORED_PROBLEM_COUNT else problems

    def _compute_class_weights(self, class_weight: str | dict[str, float] | None) -> Array:
        if isinstance(class_weight, str):
            class_totals = np.bincount(self.y, self.weights)[self.classes]
            balanced: Array = class_totals.mean() / class_totals
            return balanced
        return np.array([(class_weight or {}).get(self.class_names[index], 1.0) for index in self.classes])
