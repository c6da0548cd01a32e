"""The interface that every model family implements, and the types that it exchanges."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

from hpcval.engine.context import TaskContext
from hpcval.engine.preprocessing import fit_preprocessing
from hpcval.engine.preprocessing.constant_columns import find_near_constant_columns
from hpcval.engine.ranges import DefaultSearchSpace
from hpcval.engine.rows import Array, Arrays, Matrix, Rows, Task
from hpcval.engine.settings import Params, Setting
from hpcval.engine.splitting.folds import Fold, FoldSet
from hpcval.engine.splitting.split_table import SplitTable


@dataclass(frozen=True)
class ProblemSize:
    """The dimensions of a problem, for partitioning tasks and estimating resources."""

    row_count: int
    feature_count: int
    class_sizes: tuple[int, ...]
    """The row count of each class; empty for regression."""
    stored_value_count: int
    """`row_count * feature_count` for dense data, and the number of stored entries for sparse data."""
    fold_count: int
    is_leave_one_out: bool


@dataclass(frozen=True)
class Model:
    """A fitted model."""

    arrays: Arrays
    """Numeric arrays, which the store persists. Names must not contain a slash."""
    converged: bool = True
    note: dict[str, Any] = field(default_factory=dict)
    """JSON metadata of the fit, such as the support vector count or the best epoch."""


@dataclass(frozen=True)
class Prediction:
    """The output of one model."""

    values: Array
    """Class indices or regression values, shape (row_count,). Always finite."""
    scores: Array | None = None
    """If requested, shape (row_count, class_count), including classes absent from training: probabilities
    if `Family.calibrated`, otherwise scores where higher means more likely."""


@dataclass(frozen=True)
class FoldPredictions:
    """The predictions of several candidates on several folds, concatenated in fold order."""

    values: Array
    """Shape (candidate_count, prediction_count)."""
    converged: Array
    """Shape (candidate_count, fold_count)."""
    scores: Array | None = None
    """Shape (candidate_count, prediction_count, class_count)."""
    notes: dict[tuple[int, int], dict[str, Any]] = field(default_factory=dict)
    """Each non-empty `Model.note`, by (candidate_index, fold_index) within this object."""

    @classmethod
    def from_models(cls, models: Sequence[Model], predictions: Sequence[Prediction]) -> FoldPredictions:
        """Build the result of one fold from each candidate's model and prediction."""
        scores = [prediction.scores for prediction in predictions if prediction.scores is not None]
        return cls(
            np.stack([prediction.values for prediction in predictions]),
            np.array([[model.converged] for model in models]),
            np.stack(scores) if scores else None,
            {(candidate_index, 0): model.note for candidate_index, model in enumerate(models) if model.note},
        )

    @classmethod
    def from_folds(cls, folds: Sequence[FoldPredictions]) -> FoldPredictions:
        """Concatenate results in fold order. A result with notes must hold one fold."""
        if len(folds) == 1:
            return folds[0]
        scores = [fold.scores for fold in folds if fold.scores is not None]
        return cls(
            np.concatenate([fold.values for fold in folds], axis=1),
            np.concatenate([fold.converged for fold in folds], axis=1),
            np.concatenate(scores, axis=1) if scores else None,
            {
                (candidate_index, fold_index): note
                for fold_index, fold in enumerate(folds)
                for (candidate_index, _), note in fold.notes.items()
            },
        )


class Family(ABC):
    """A model family. `fit` and `predict` define it; the other methods serve planning or optimisation.

    An optimised method must match a plain loop of `fit` and `predict` within the solver's tolerance.
    Training rows may contain a single class. Long loops call `context.stop.check()` several times a second,
    and are limited by iteration count, never by time. Callers pass all arguments positionally.
    """

    name: ClassVar[str]
    summary: ClassVar[str]
    settings: ClassVar[tuple[Setting, ...]]
    """The hyperparameters, in order of precedence for deciding which candidate is simpler."""
    rank: ClassVar[int]
    """The complexity rank among families; lower is simpler."""
    revision: ClassVar[int] = 1
    """Part of every cache key. Increment it when predictions change."""
    scale: ClassVar[str] = "standard"
    """The scaling method used if the run file sets none."""
    tasks: ClassVar[tuple[Task, ...]] = ("classification", "regression")
    accepts_extra_params: ClassVar[bool] = False
    """Whether hyperparameters beyond `settings` are allowed."""
    accepts_missing_values: ClassVar[bool] = False
    """Whether features may be NaN, which `impute = "none"` requires."""
    accepts_categories: ClassVar[bool] = False
    """Whether features may hold level indices, as `Rows.levels` marks, which `encode = "none"` requires."""
    accepts_patches: ClassVar[bool] = False
    """Whether the family has the setting `patch`, above 1 of which its features are a `PatchMatrix`."""
    skipped_steps: ClassVar[tuple[str, ...]] = ()
    """Those of "impute" and "encode" that default to "none", unless a later preprocessing step needs them."""
    uses_extra_features: ClassVar[bool] = False
    """Whether `predict` uses columns beyond the training feature count."""
    pretrained_settings: ClassVar[tuple[str, ...]] = ()
    """Settings that name another run. In a candidate, their value is the key of that run's final model in
    `TaskContext.pretrained_models`."""
    has_coefficients: ClassVar[bool] = False
    """Whether a fitted model has coefficients to report."""
    has_training_curves: ClassVar[bool] = False
    """Whether `Model.note` records the error by epoch or boosting round."""
    iteration_name: ClassVar[str] = "epoch"
    """What one step of a training curve is called."""
    is_baseline: ClassVar[bool] = False
    """Whether the model ignores the features."""
    imports_user_code: ClassVar[bool] = False
    """Whether `fit` or `predict` runs code that the run file names. Browsing then never calls them."""
    process_bytes: ClassVar[int] = 0
    """If fits mostly hold the GIL, the memory of a process that has imported their libraries. Each worker
    then gets such a process."""

    @abstractmethod
    def fit(self, train: Rows, params: Params, context: TaskContext) -> Model:
        """Fit a model with hyperparameters `params` on the preprocessed rows `train`."""

    @abstractmethod
    def predict(
        self, model: Model, params: Params, x: Matrix, context: TaskContext, with_scores: bool
    ) -> Prediction:
        """Predict preprocessed `x`, shape (row_count, feature_count), with class scores if `with_scores`."""

    def fit_with_warm_start(
        self, train: Rows, params: Params, initial_model: Model, context: TaskContext
    ) -> Model:
        """Return the result of `fit`. `initial_model` has the same `params` and features, and similar rows.

        A solver may start from it only if the optimum is unique.
        """
        return self.fit(train, params, context)

    def resolve_params(self, params: Params, rows: Rows, preprocess_rows: Callable[[], Rows]) -> list[Params]:
        """Expand the grid point `params` into candidates, filling in defaults that depend on other
        hyperparameters or on the data. Raise InputError if `params` is invalid.

        `rows` are all non-test rows before preprocessing; `preprocess_rows()` returns them after it.
        """
        return [params]

    def apply_row_shape(self, params: Params, row_shape: tuple[int, ...]) -> Params:
        """Return `params` with the defaults for rows that had the axes `row_shape` before flattening."""
        return params

    def transform_rows(self, rows: Rows, params: Params) -> Rows:
        """Return `rows` with the targets and weights that the innermost family is fitted on."""
        return rows

    def build_search_space(
        self, params: Params, rows: Rows, preprocess_rows: Callable[[], Rows]
    ) -> DefaultSearchSpace:
        """Return what `tune = true` searches. `params` holds a specified value or the default of each
        hyperparameter, and the other arguments are those of `resolve_params`."""
        return {}

    def get_path_names(self) -> tuple[str, ...]:
        """Return the hyperparameters whose values share computation, which TPE evaluates together."""
        return ()

    def get_default_label(self, params: Params) -> str:
        """Return the name of a candidate whose [[model]] table has no `label`."""
        return self.name

    def compute_source_fingerprint(self, params: Params) -> str:
        """Return a hash of the third-party code that `params` names, without importing it.

        It invalidates stored predictions as `revision` does for the family's own code. It is "" if the code
        is not found.
        """
        return ""

    def list_untrusted_packages(self, params: Params) -> set[str]:
        """Return the packages that `params` names, and whose code a stored model runs only by consent."""
        return set()

    def check_export(self, model: Model, params: Params, allows_training_rows: bool) -> str | None:
        """Return a clause that says which training rows `model` discloses, if any.

        Raise InputError if it cannot be loaded elsewhere, or holds all rows without `allows_training_rows`.
        """
        return None

    def get_data_revision(self, rows: Rows) -> int:
        """Return a revision for predictions that changed only on data like `rows`; 0 for ordinary data.

        `rows` are all non-test rows before preprocessing. A nonzero value is part of the cache key.
        """
        return int(len(find_near_constant_columns(rows.x)) > 0)

    def get_default_scale(self, params: Params) -> str:
        """Return the scaling method for `params` if the run file sets none."""
        return self.scale

    def get_upper_bound(
        self, name: str, params: Params, splits: SplitTable, pretrained_models: Mapping[str, Arrays]
    ) -> float:
        """Return the largest value of hyperparameter `name` that the folds or a pretrained model allow."""
        return math.inf

    def verify_params(self, params: Params) -> None:  # noqa: B027
        """Run the checks that import code named in `params`. Called before computing, never when browsing."""

    def describe_device(self) -> str | None:
        """Return the hardware that fits would use here; None for a family that runs only on the CPU."""
        return None

    def diagnose_params(self, params: Params, rows: Rows) -> str | None:
        """Return sentences that name a value in `params` that prevents a fit to `rows`, and its fix."""
        return None

    def calibrated(self, params: Params) -> bool:
        """Return whether class scores are probabilities."""
        return True

    def random(self, params: Params) -> bool:
        """Return whether predictions depend on `context.seed`."""
        return False

    def get_refit_params(self, params: Params, notes: Sequence[dict[str, Any]]) -> Params:
        """Return the hyperparameters for the refit on all rows, given the folds' `Model.note` values."""
        return params

    def refit(
        self, rows: Rows, preprocess: Params, params: Params, context: TaskContext
    ) -> tuple[int, Arrays, Model]:
        """Fit the preprocessing and the model on the unpreprocessed `rows`.

        Return the feature count after preprocessing, the fitted preprocessing arrays and the model.
        """
        fitted, train = fit_preprocessing(rows, preprocess)
        return train.x.shape[1], fitted, self.fit(train, params, context)

    def chains(self, candidates: Sequence[Params], problem_size: ProblemSize) -> list[list[int]]:
        """Partition the indices of `candidates` into candidate groups that share computation.

        A task evaluates one group, which the methods below receive as `candidates`.
        """
        return [[candidate_index] for candidate_index in range(len(candidates))]

    def get_folds_per_task(self, candidates: Sequence[Params], problem_size: ProblemSize) -> int:
        """Return the number of folds that one task evaluates. The default gives at most 100 tasks."""
        return -(-problem_size.fold_count // 100)

    def estimate_seconds(self, candidates: Sequence[Params], problem_size: ProblemSize) -> float:
        """Estimate the time for one fold on one core, to order tasks and to weight progress."""
        return 1e-7 * problem_size.stored_value_count * len(candidates)

    def estimate_fit_bytes(
        self,
        candidates: Sequence[Params],
        problem_size: ProblemSize,
        preprocess_rows: Callable[[], Rows] | None,
    ) -> int:
        """Bound the memory that the models of `candidates` and their fit need under any budget.

        If `preprocess_rows` is given, a small trial fit on its result may replace the bound.
        """
        return 0

    def estimate_memory_bytes(self, candidates: Sequence[Params], problem_size: ProblemSize) -> int:
        """Estimate the memory that a task uses if unconstrained, excluding its copy of the fold."""
        return 16 * problem_size.stored_value_count

    def estimate_process_bytes(self, params: Params) -> int:
        """Return `process_bytes`, or 0 if the tasks of this candidate must run in threads."""
        return self.process_bytes

    def score(
        self, fold: Fold, candidates: Sequence[Params], context: TaskContext, with_scores: bool
    ) -> FoldPredictions:
        """Fit each of `candidates` on `fold.train` and predict `fold.x_predict`."""
        models, predictions = [], []
        for candidate_index, params in enumerate(candidates):
            context.stop.check()
            model = self.fit(fold.train, params, context.with_prefix(f"candidate{candidate_index}"))
            predictions.append(self.predict(model, params, fold.x_predict, context, with_scores))
            models.append(replace(model, arrays={}))
        return FoldPredictions.from_models(models, predictions)

    def get_part_weights(self, candidates: Sequence[Params], problem_size: ProblemSize) -> list[float]:
        """Return the relative costs of the parts of a large one-fold task, or [] to leave it undivided.

        Each part runs as a separate task through `score_part`. Not called if class scores are needed.
        """
        return []

    def score_part(
        self, fold: Fold, candidates: Sequence[Params], part_index: int, context: TaskContext
    ) -> Arrays:
        """Compute the partial result at `part_index` of `get_part_weights`."""
        raise NotImplementedError

    def combine_parts(self, parts: Sequence[Arrays], problem_size: ProblemSize) -> FoldPredictions:
        """Combine the results of `score_part`, in part order, into the result of `score`."""
        raise NotImplementedError

    def score_folds(
        self, folds: FoldSet, candidates: Sequence[Params], context: TaskContext, with_scores: bool
    ) -> FoldPredictions:
        """Call `score` on each fold of `folds`. Override it to share computation between folds."""
        return FoldPredictions.from_folds(
            [
                self.score(
                    folds.prepare_fold(fold_index, context),
                    candidates,
                    context.with_prefix(f"fold{fold_index}"),
                    with_scores,
                )
                for fold_index in folds.fold_indices
            ]
        )
