"""The SVM family: LIBSVM's five formulations, with computation shared across a hyperparameter grid."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from hpcval.engine.context import TaskContext
from hpcval.engine.errors import InputError
from hpcval.engine.families.svm import leave_one_out, planning
from hpcval.engine.families.svm.buffers import get_buffer_pool
from hpcval.engine.families.svm.expansion import KernelExpansion, build_validation_expansion
from hpcval.engine.families.svm.model import SvmModel
from hpcval.engine.families.svm.one_vs_one import OneVsOneFamily
from hpcval.engine.families.svm.prediction import Predictor
from hpcval.engine.families.svm.search_space import build_search_space
from hpcval.engine.families.svm.settings import (
    SETTINGS,
    describe_wide_epsilon,
    fill_regression_defaults,
    resolve_params,
)
from hpcval.engine.families.svm.target_scaling import TargetScaling
from hpcval.engine.families.svm.training import train_or_reuse_path, train_path
from hpcval.engine.families.svm.training_set import TrainingSet
from hpcval.engine.family import FoldPredictions, Model, Prediction, ProblemSize
from hpcval.engine.ranges import DefaultSearchSpace
from hpcval.engine.rows import Array, Matrix, Rows
from hpcval.engine.settings import Params
from hpcval.engine.splitting.folds import Fold, FoldSet


class SvmFamily(OneVsOneFamily):
    name = "svm"
    summary = "Support vector machines, with LIBSVM's formulations, kernels and stopping rule."
    settings = SETTINGS
    rank = 30
    scale = "range"
    uses_extra_features = True

    def resolve_params(
        self, params: Params, rows: Rows, get_preprocessed: Callable[[], Rows]
    ) -> list[Params]:
        if rows.unlabelled and params["kernel"] == "precomputed":
            raise InputError(
                'self_training needs the kernel between unlabelled rows, which kernel = "precomputed" lacks; '
                "remove one of them"
            )
        if params["formulation"] == "one-class":
            _check_one_class_labels(rows)
        elif not rows.classes:
            params = fill_regression_defaults(params)
        return [resolve_params(params, rows, get_preprocessed)]

    def build_search_space(
        self, params: Params, rows: Rows, preprocess_rows: Callable[[], Rows]
    ) -> DefaultSearchSpace:
        return build_search_space(params, rows, preprocess_rows)

    def get_path_names(self) -> tuple[str, ...]:
        return ("C",)

    def get_default_scale(self, params: Params) -> str:
        return "none" if params.get("kernel") == "precomputed" else self.scale

    def diagnose_params(self, params: Params, rows: Rows) -> str | None:
        return describe_wide_epsilon(params, rows)

    def check_export(self, model: Model, params: Params, allows_training_rows: bool) -> str | None:
        return "an SVM's support vectors are training rows, whose features and labels can be recovered"

    def calibrated(self, params: Params) -> bool:
        return bool(params.get("probability"))

    def random(self, params: Params) -> bool:
        return bool(params.get("probability"))

    def chains(self, candidates: Sequence[Params], problem_size: ProblemSize) -> list[list[int]]:
        return planning.split_long_paths(planning.group_into_paths(candidates), problem_size.row_count)

    def get_folds_per_task(self, candidates: Sequence[Params], problem_size: ProblemSize) -> int:
        if problem_size.is_leave_one_out and leave_one_out.can_warm_start(candidates):
            # With a scaled target, every fold changes every coefficient, and a task holds those changes.
            return 128 if candidates[0].get("scale_target") else max(128, -(-problem_size.fold_count // 8))
        return super().get_folds_per_task(candidates, problem_size)

    def estimate_seconds(self, candidates: Sequence[Params], problem_size: ProblemSize) -> float:
        fraction = 0.02 if problem_size.is_leave_one_out and leave_one_out.can_warm_start(candidates) else 1
        return fraction * planning.estimate_seconds(candidates, problem_size)

    def estimate_fit_bytes(
        self,
        candidates: Sequence[Params],
        problem_size: ProblemSize,
        preprocess_rows: Callable[[], Rows] | None,
    ) -> int:
        return planning.estimate_pair_bytes(candidates, problem_size)

    def estimate_memory_bytes(self, candidates: Sequence[Params], problem_size: ProblemSize) -> int:
        return planning.estimate_memory_bytes(candidates, problem_size)

    def fit(self, train: Rows, params: Params, context: TaskContext) -> Model:
        target_scaling = TargetScaling.from_rows(train, params)
        training_set = _build_training_set(target_scaling.scale_rows(train), params)
        memory_plan = planning.plan_memory(training_set, [params], Fold(train, train.x[:0]), context)
        if memory_plan.cache_pairwise_values:
            training_set.cache_pairwise_values(context)
            context = replace(context, memory_bytes=memory_plan.solver_bytes)
        trained_path = train_path(training_set, params, planning.get_c_values([params], train), context)
        svm_model = target_scaling.unscale_model(trained_path.extract_model(0))
        arrays = svm_model.to_arrays() | {"outcomes": _get_output_classes(train, params)}
        return Model(
            arrays, bool(trained_path.converged[0]), {"support_vectors": len(svm_model.support_indices)}
        )

    def predict(
        self, model: Model, params: Params, x: Matrix, context: TaskContext, with_scores: bool
    ) -> Prediction:
        predictor = Predictor.from_model(SvmModel.from_arrays(model.arrays))
        y_pred, scores = predictor.predict(x, context, model.arrays["outcomes"], with_scores)
        return Prediction(y_pred[0], None if scores is None else scores[0])

    def score(
        self, fold: Fold, candidates: Sequence[Params], context: TaskContext, with_scores: bool
    ) -> FoldPredictions:
        paths = planning.group_into_paths(candidates)
        results = []
        for path_index, candidate_indices in enumerate(paths):
            path = [candidates[index] for index in candidate_indices]
            results.append(_evaluate_path(fold, path, context.with_prefix(f"path{path_index}"), with_scores))
        if paths == [list(range(len(candidates)))]:  # Reordering would copy the predictions twice.
            return results[0]
        order = np.argsort(np.concatenate(paths))
        scores = [result.scores for result in results if result.scores is not None]
        return FoldPredictions(
            np.concatenate([result.values for result in results])[order],
            np.concatenate([result.converged for result in results])[order],
            np.concatenate(scores)[order] if scores else None,
        )

    def score_folds(
        self, folds: FoldSet, candidates: Sequence[Params], context: TaskContext, with_scores: bool
    ) -> FoldPredictions:
        _buffer_pool = get_buffer_pool(context)  # Keeps the buffers alive while the previous fold is evicted.
        results: dict[int, FoldPredictions] = {}
        single_row_folds = folds.select_leave_one_out()
        if single_row_folds.fold_indices and leave_one_out.can_warm_start(candidates):
            results = leave_one_out.evaluate_folds(single_row_folds, candidates, context, with_scores)

        def evaluate_fold(fold_index: int) -> FoldPredictions:
            fold = folds.prepare_fold(fold_index, context)
            return self.score(fold, candidates, context.with_prefix(f"fold{fold_index}"), with_scores)

        return FoldPredictions.from_folds(
            [results.get(index) or evaluate_fold(index) for index in folds.fold_indices]
        )


def _build_training_set(rows: Rows, params: Params) -> TrainingSet:
    return TrainingSet(rows, params["kernel"], is_one_class=params["formulation"] == "one-class")


def _get_raw_labels(rows: Rows) -> list[str]:
    return [label.removeprefix("+") for label in rows.labels or rows.classes]


def _check_one_class_labels(rows: Rows) -> None:
    labels = _get_raw_labels(rows)
    if sorted(labels) != ["-1", "1"]:
        actual = ", ".join(map(repr, labels[:5])) or "a continuous target"
        raise InputError(
            f'formulation = "one-class" requires the labels 1 and -1, but got {actual}; '
            "in the data, label the inliers 1 and the outliers -1"
        )


def _get_output_classes(rows: Rows, params: Params) -> Array:
    """Return the indices of all classes. For one-class, the inlier class comes first."""
    class_indices = np.arange(len(rows.classes), dtype=np.int32)
    if params["formulation"] == "one-class" and _get_raw_labels(rows)[:1] != ["1"]:
        return class_indices[::-1].copy()
    return class_indices


def _evaluate_path(
    fold: Fold, path: Sequence[Params], context: TaskContext, with_scores: bool
) -> FoldPredictions:
    params = path[0]
    target_scaling = TargetScaling.from_rows(fold.train, params)

    def build_shared_data() -> tuple[TrainingSet, KernelExpansion | None]:
        training_set = _build_training_set(target_scaling.scale_rows(fold.train), params)
        training_set.buffer_pool = get_buffer_pool(context)
        if not planning.is_expansion_shared(fold):
            return training_set, None
        return training_set, build_validation_expansion(
            training_set.x, training_set.class_sizes, params["kernel"]
        )

    cache_key = "svm", params["kernel"], params["formulation"] == "one-class", target_scaling
    training_set, expansion = fold.cache.get_or_compute(cache_key, build_shared_data)
    memory_plan = planning.plan_memory(training_set, path, fold, context)
    if memory_plan.cache_pairwise_values:
        training_set.cache_pairwise_values(context)
    c_values = planning.get_c_values(path, fold.train)
    trained_path = train_or_reuse_path(
        training_set, params, c_values, replace(context, memory_bytes=memory_plan.solver_bytes)
    )
    predictor = trained_path.build_predictor(expansion, memory_plan.cache_tiles)
    output_classes = _get_output_classes(fold.train, params)
    y_pred, scores = predictor.predict(fold.x_predict, context, output_classes, with_scores)
    return FoldPredictions(
        target_scaling.unscale_predictions(y_pred), trained_path.converged[:, None], scores
    )
