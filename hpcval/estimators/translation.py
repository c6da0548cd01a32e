"""Translation of a scikit-learn SVM or linear model into the engine's problem with the same optimum."""

from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from sklearn import linear_model, svm
from sklearn.base import is_classifier
from sklearn.utils import compute_class_weight

from hpcval.engine.errors import InputError
from hpcval.engine.families.linear.family import LinearFamily
from hpcval.engine.families.svm.family import SvmFamily
from hpcval.engine.families.svm.settings import resolve_params
from hpcval.engine.family import Family
from hpcval.engine.rows import Array, Matrix, Rows
from hpcval.engine.settings import Params
from hpcval.estimators.inputs import compute_weighted_variance, convert_estimator_params
from hpcval.estimators.svm import SVC, SVR
from hpcval.estimators.svm_base import BaseSvm

SVM_TYPES = (svm.SVC, svm.SVR, SVC, SVR)
DIRECT_LINEAR_TYPES = (linear_model.LinearRegression, linear_model.Ridge)
ITERATIVE_LINEAR_TYPES = (linear_model.Lasso, linear_model.ElasticNet, linear_model.LogisticRegression)
"""scikit-learn's solvers for these may stop far from the optimum, at `max_iter` or at `tol`."""
MAX_SVM_TOLERANCE = 1e-3
"""Above it, two solvers stop at visibly different points."""
MAX_CONDITION_NUMBER = 1e4
"""Of an unpenalised design. Above it, the answer depends on each solver's rank cutoff."""


class EngineFit(NamedTuple):
    family: Family
    params: Params
    rows: Rows
    """The training rows, with the class weights multiplied into their weights."""


def is_translatable(model: Any, response_methods: set[str], class_count: int) -> bool:
    """Return whether the engine solves the problem of `model` and gives all of its `response_methods`."""
    if type(model) not in (*SVM_TYPES, *DIRECT_LINEAR_TYPES, *ITERATIVE_LINEAR_TYPES):
        return False
    arguments = model.get_params()
    try:
        if not isinstance(model, BaseSvm):
            model._validate_params()
    except ValueError:
        return False
    if isinstance(model, SVM_TYPES):
        has_class_columns = class_count <= 2 or arguments.get("decision_function_shape") == "ovr"
        return _is_plain_svm(model, arguments) and (
            response_methods <= ({"predict", "decision_function"} if has_class_columns else {"predict"})
        )
    solvers = ("auto", "cholesky", "svd") if isinstance(model, DIRECT_LINEAR_TYPES) else None
    solver = arguments.get("solver", "auto")
    return bool(
        arguments["fit_intercept"]
        and not arguments.get("positive")
        and (solver in solvers if solvers else solver != "liblinear")  # liblinear penalises the intercept.
        and np.isscalar(arguments.get("alpha", 0))
        and response_methods <= {"predict", "predict_proba", "decision_function" if class_count == 2 else ""}
    )


def _is_plain_svm(model: Any, arguments: Params) -> bool:
    """Return whether `model` is a C-SVC or an epsilon-SVR whose answer does not depend on the solver."""
    if arguments.get("probability") not in (None, False, "deprecated") or arguments.get("nu") is not None:
        return False
    if isinstance(model, BaseSvm):
        return model.kernel != "precomputed"
    kernel = arguments["kernel"]
    is_convex = kernel in ("linear", "rbf") or (kernel == "poly" and arguments["coef0"] >= 0)
    return bool(
        is_convex
        and arguments["max_iter"] == -1
        and arguments["tol"] <= MAX_SVM_TOLERANCE
        and not arguments.get("break_ties")
    )


class FoldTranslator:
    """Translates models for one fold's training rows, on which gamma="scale" and lambda depend."""

    def __init__(self, x: Matrix, y: Array, sample_weight: Array | None, is_classification: bool) -> None:
        self.y = y
        self.labels: Array = np.zeros(0)
        if is_classification:
            self.labels, class_indices = np.unique(y, return_inverse=True)
            y = class_indices.astype(np.int32)
        self.rows = Rows(x, y, tuple(map(str, range(len(self.labels)))), weights=sample_weight)
        self._rows_by_class_weights: dict[bytes, Rows] = {}

    def translate_model(self, model: Any) -> EngineFit | None:
        """Return None if only scikit-learn can give its answer, or its exception, for these rows."""
        rows = self._apply_class_weights(model) if is_classifier(model) else self.rows
        if rows is None:
            return None
        if isinstance(model, SVM_TYPES):
            params = self._translate_svm(model)
            return None if params is None else EngineFit(SvmFamily(), params, rows)
        params = self._translate_linear_model(model, rows)
        return None if params is None else EngineFit(LinearFamily(), params, rows)

    def _apply_class_weights(self, model: Any) -> Rows | None:
        rows = self.rows
        if len(self.labels) < 2:
            return None
        if model.class_weight is None:
            return rows
        try:  # scikit-learn's SVC balances the row counts; the other models balance the sample weights.
            sample_weight = None if isinstance(model, svm.SVC) else rows.weights
            class_weights = compute_class_weight(
                model.class_weight, classes=self.labels, y=self.y, sample_weight=sample_weight
            )
        except ValueError:
            return None
        if not (np.isfinite(class_weights) & (class_weights > 0)).all():
            return None
        weights = class_weights[rows.y] * (1 if rows.weights is None else rows.weights)
        return self._rows_by_class_weights.setdefault(class_weights.tobytes(), replace(rows, weights=weights))

    def _translate_svm(self, model: Any) -> Params | None:
        rows, arguments = self.rows, model.get_params() | {"probability": False}
        if arguments["gamma"] == "scale":
            variance = self._variance
            if isinstance(model, BaseSvm) and rows.weights is not None:
                variance = compute_weighted_variance(rows.x, rows.weights)
            arguments["gamma"] = 1 / (rows.x.shape[1] * variance) if variance > 0 else 1.0
        try:
            return resolve_params(convert_estimator_params(arguments, rows.task), rows, lambda: rows)
        except InputError:
            return None

    def _translate_linear_model(self, model: Any, rows: Rows) -> Params | None:
        """The engine penalises the mean loss; Ridge and LogisticRegression penalise the summed loss."""
        if isinstance(model, DIRECT_LINEAR_TYPES) and not isinstance(rows.x, np.ndarray):
            return None  # scikit-learn then solves iteratively.
        alpha, l1_ratio = getattr(model, "alpha", 0), float(getattr(model, "l1_ratio", 0))
        if getattr(model, "C", "deprecated") != "deprecated":
            if alpha != 1:
                return None
            alpha = 1 / model.C
        if not alpha:
            is_unique = isinstance(model, DIRECT_LINEAR_TYPES) and self._is_well_conditioned
            return self._resolve_linear_params({"penalty": "none"}) if is_unique else None
        if not isinstance(model, linear_model.ElasticNet):
            alpha /= len(rows) if rows.weights is None else rows.weights.sum()
        params = {"penalty": {0.0: "l2", 1.0: "l1"}.get(l1_ratio, "elastic"), "lambda": float(alpha)}
        return self._resolve_linear_params(params | ({"l1_ratio": l1_ratio} if 0 < l1_ratio < 1 else {}))

    def _resolve_linear_params(self, params: Params) -> Params:
        (resolved,) = LinearFamily().resolve_params(params, self.rows, lambda: self.rows)
        return resolved

    @cached_property
    def _variance(self) -> float:
        x = self.rows.x
        return float(x.var() if isinstance(x, np.ndarray) else x.multiply(x).mean() - x.mean() ** 2)

    @cached_property
    def _is_well_conditioned(self) -> bool:
        x = self.rows.x
        if x.shape[0] <= x.shape[1]:
            return False
        eigenvalues = np.linalg.eigvalsh(np.atleast_2d(np.cov(np.asarray(x).T, aweights=self.rows.weights)))
        return bool(eigenvalues[0] * MAX_CONDITION_NUMBER**2 > eigenvalues[-1])
