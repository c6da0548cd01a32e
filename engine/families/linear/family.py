"""The `linear` family: its declaration and its task planning."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

import numpy as np

from hpcval.engine.context import TaskContext
from hpcval.engine.families.common.poisson import check_poisson_target
from hpcval.engine.families.linear.basis import MAX_DESIGN_VALUES, PolynomialBasis
from hpcval.engine.families.linear.fitting import fit_candidates, predict_candidates, predict_from_design
from hpcval.engine.families.linear.least_squares import MAX_COVARIANCE_TERMS
from hpcval.engine.families.linear.losses import is_poisson
from hpcval.engine.families.linear.penalty import Penalty, compute_auto_lambdas
from hpcval.engine.families.linear.search_space import build_search_space
from hpcval.engine.families.linear.settings import DEFAULT_PENALTY, SETTINGS, get_degree
from hpcval.engine.families.linear.shared_covariances import fit_with_implicit_scaling
from hpcval.engine.families.linear.shortcuts import (
    BYTES_PER_DESIGN_VALUE,
    evaluate_folds,
    get_covariance_design,
    is_unweighted_least_squares,
)
from hpcval.engine.family import Family, FoldPredictions, Model, Prediction, ProblemSize
from hpcval.engine.preprocessing import fit_preprocessing
from hpcval.engine.preprocessing.scaling import fit_scaling
from hpcval.engine.ranges import DefaultSearchSpace
from hpcval.engine.rows import Arrays, Matrix, Rows
from hpcval.engine.settings import Params
from hpcval.engine.splitting.folds import Fold, FoldSet

MAX_GROUP_PREDICTIONS = 2**26
"""A candidate group is split so that candidate_count * row_count stays within this limit."""
MAX_BLOCK_VALUES = 2**22
"""The number of design matrix values that prediction expands at once."""


class LinearFamily(Family):
    name = "linear"
    summary = "Least-squares, logistic or Poisson regression, with an optional L1, L2 or elastic net penalty."
    rank = 10
    revision = 2
    has_coefficients = True
    settings = SETTINGS

    def get_default_scale(self, params: Params) -> str:
        """Legendre polynomials are orthogonal on [-1, 1], and grow quickly outside it."""
        return "range" if params.get("basis") == "legendre" else self.scale

    def resolve_params(self, params: Params, rows: Rows, preprocess_rows: Callable[[], Rows]) -> list[Params]:
        """Drop the hyperparameters that have no effect, and expand lambda = "auto" into a path."""
        params = {"penalty": DEFAULT_PENALTY if "lambda" in params else "none", "lambda": "auto"} | params
        unused_names = set()
        if is_poisson(params):
            check_poisson_target(rows.y)
        else:
            unused_names.add("loss")
        if params["penalty"] == "none" or params["lambda"] == 0:
            params["penalty"] = "none"
            unused_names |= {"lambda", "l1_ratio", "order_weights"}
        if get_degree(params) == 1:
            unused_names |= {"basis", "order_weights"}
        else:
            PolynomialBasis.from_params(params, preprocess_rows().x.shape[1]).check_size(len(rows))
        declared_names = [setting.name for setting in self.settings]
        params = {
            name: params[name] for name in declared_names if name in params and name not in unused_names
        }
        if params.get("lambda") == "auto":
            lambdas = compute_auto_lambdas(preprocess_rows(), params)
            return [params | {"lambda": lambda_} for lambda_ in lambdas]
        return [params]

    def fit(self, train: Rows, params: Params, context: TaskContext) -> Model:
        _, model = next(fit_candidates(train, [params], context.stop))
        return _add_sparsity_note(model)

    def fit_with_warm_start(
        self, train: Rows, params: Params, initial_model: Model, context: TaskContext
    ) -> Model:
        _, model = next(fit_candidates(train, [params], context.stop, initial_model))
        return _add_sparsity_note(model)

    def refit(
        self, rows: Rows, preprocess: Params, params: Params, context: TaskContext
    ) -> tuple[int, Arrays, Model]:
        """Avoid a scaled copy of the rows where least squares can be solved from the covariances."""
        if is_unweighted_least_squares(rows, params) and preprocess["scale"] in ("standard", "range"):
            x = get_covariance_design(rows, preprocess, params)
            if x is not None:
                scaling = fit_scaling(x, preprocess["scale"])
                if model := fit_with_implicit_scaling(x, rows.y, scaling, params, context.stop):
                    preprocessing_arrays = fit_preprocessing(rows, preprocess | {"scale": "none"})[0]
                    return x.shape[1], preprocessing_arrays | scaling, _add_sparsity_note(model)
        return super().refit(rows, preprocess, params, context)

    def predict(
        self, model: Model, params: Params, x: Matrix, context: TaskContext, with_scores: bool
    ) -> Prediction:
        basis = PolynomialBasis.from_params(params, x.shape[1])
        block_size = max(1, x.shape[0] if basis.degree == 1 else MAX_BLOCK_VALUES // basis.term_count)
        blocks = []
        for start in range(0, max(1, x.shape[0]), block_size):
            context.stop.check()
            design = basis.expand_features(x[start : start + block_size])
            blocks.append(predict_from_design([model], params, design, with_scores))
        y_pred = np.concatenate([block.values[0] for block in blocks])
        score_blocks = [block.scores[0] for block in blocks if block.scores is not None]
        return Prediction(y_pred, np.concatenate(score_blocks) if score_blocks else None)

    def build_search_space(
        self, params: Params, rows: Rows, preprocess_rows: Callable[[], Rows]
    ) -> DefaultSearchSpace:
        return build_search_space()

    def get_path_names(self) -> tuple[str, ...]:
        return ("lambda",)

    def chains(self, candidates: Sequence[Params], problem_size: ProblemSize) -> list[list[int]]:
        """Group by regularisation path. In least squares, all paths on one basis share its covariances."""
        groups: dict[Hashable, list[int]] = {}
        for candidate_index, params in enumerate(candidates):
            can_share_covariances = (
                _is_least_squares(params, problem_size) and not problem_size.is_leave_one_out
            )
            penalty = None if can_share_covariances else Penalty.from_params(params)
            key = get_degree(params), params.get("basis"), is_poisson(params), penalty
            groups.setdefault(key, []).append(candidate_index)
        max_size = max(1, MAX_GROUP_PREDICTIONS // problem_size.row_count)
        return [
            group[start : start + max_size]
            for group in groups.values()
            for start in range(0, len(group), max_size)
        ]

    def get_folds_per_task(self, candidates: Sequence[Params], problem_size: ProblemSize) -> int:
        is_least_squares = _is_least_squares(candidates[0], problem_size)
        if is_least_squares and problem_size.is_leave_one_out:
            return max(500, problem_size.fold_count // 16)
        can_share_covariances = (
            is_least_squares
            and get_degree(candidates[0]) == 1
            and problem_size.feature_count <= MAX_COVARIANCE_TERMS
        )
        return max(10 if can_share_covariances else 1, super().get_folds_per_task(candidates, problem_size))

    def estimate_seconds(self, candidates: Sequence[Params], problem_size: ProblemSize) -> float:
        candidate_count, design_size = len(candidates), _estimate_design_size(candidates[0], problem_size)
        output_count = max(1, len(problem_size.class_sizes) - 1)
        coef_count = min(design_size // problem_size.row_count * output_count, MAX_COVARIANCE_TERMS)
        if not _is_least_squares(candidates[0], problem_size):
            hessian_seconds = 1e-10 * design_size * output_count * (200 + coef_count)
            return 1e-3 * candidate_count + hessian_seconds * (2 + candidate_count / 3)
        if problem_size.is_leave_one_out:
            return 1e-5 * candidate_count + 1e-10 * coef_count**3
        passes_per_fold = 2 / problem_size.fold_count if get_degree(candidates[0]) == 1 else 1
        pass_seconds = 2e-11 * design_size * (200 + coef_count + candidate_count)
        return 1e-4 * candidate_count + pass_seconds * passes_per_fold

    def estimate_memory_bytes(self, candidates: Sequence[Params], problem_size: ProblemSize) -> int:
        return BYTES_PER_DESIGN_VALUE * _estimate_design_size(candidates[0], problem_size)

    def score(
        self, fold: Fold, candidates: Sequence[Params], context: TaskContext, with_scores: bool
    ) -> FoldPredictions:
        basis = PolynomialBasis.from_params(candidates[0], fold.x_predict.shape[1])
        models = fit_candidates(fold.train, candidates, context.stop)
        return predict_candidates(models, candidates, basis.expand_features(fold.x_predict), with_scores)

    def score_folds(
        self, folds: FoldSet, candidates: Sequence[Params], context: TaskContext, with_scores: bool
    ) -> FoldPredictions:
        return evaluate_folds(self, folds, candidates, context, with_scores)


def _is_least_squares(params: Params, problem_size: ProblemSize) -> bool:
    return not problem_size.class_sizes and not is_poisson(params)


def _add_sparsity_note(model: Model) -> Model:
    return replace(model, note={"nonzero terms": int(model.arrays["weights"].any(axis=0).sum())})


def _estimate_design_size(params: Params, problem_size: ProblemSize) -> int:
    """Estimate the number of stored values in the design matrix.

    `problem_size` counts the features before preprocessing, which may reduce them, so the limit caps it.
    """
    basis = PolynomialBasis.from_params(params, problem_size.feature_count)
    if basis.degree == 1:
        return problem_size.stored_value_count
    return min(problem_size.row_count * basis.term_count, MAX_DESIGN_VALUES)
