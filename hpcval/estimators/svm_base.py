"""The fitting code and fitted attributes that SVC and SVR share."""

import warnings
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted, validate_data

from hpcval.batch.parallel.launch import open_estimator_pool
from hpcval.engine.context import TaskContext
from hpcval.engine.families.svm.family import SvmFamily
from hpcval.engine.families.svm.model import SvmModel
from hpcval.engine.families.svm.prediction import compute_decision_values
from hpcval.engine.families.svm.settings import resolve_params
from hpcval.engine.family import Model
from hpcval.engine.rows import Array, Matrix, Rows, dense
from hpcval.engine.settings import Params
from hpcval.estimators.inputs import (
    FEATURE_CHECK_OPTIONS,
    compute_weighted_variance,
    convert_estimator_params,
    merge_duplicate_rows,
    to_canonical_matrix,
)


class BaseSvm(BaseEstimator):  # type: ignore[misc]
    """The base class of SVC and SVR. `svm_model_` holds the fitted model in LIBSVM's conventions."""

    kernel: str
    n_jobs: int | None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = not tags.input_tags.pairwise
        return tags

    @property
    def coef_(self) -> Array:
        """The weights of a linear kernel, shape (pair_count, feature_count); one row for regression."""
        if self.kernel != "linear":
            raise AttributeError("coef_ exists only for a linear kernel")
        check_is_fitted(self)
        svm = self.svm_model_
        if not len(svm.classes):
            return dense(svm.coefficients @ svm.support_vectors)
        class_count = len(svm.support_counts)
        vector_classes = np.repeat(np.arange(class_count), svm.support_counts)
        pair_coefficients = [
            svm.coefficients[j - 1] * (vector_classes == i) + svm.coefficients[i] * (vector_classes == j)
            for i, j in zip(*np.triu_indices(class_count, 1), strict=True)
        ]
        return self._decision_sign * dense(np.array(pair_coefficients) @ svm.support_vectors)

    @property
    def _decision_sign(self) -> int:
        """With two classes, a positive value means the second in scikit-learn, but the first in LIBSVM."""
        return -1 if len(self.svm_model_.classes) == 2 else 1

    def _validate_arrays(self, *arrays: Any, **options: Any) -> Any:
        accept_sparse = False if self.kernel == "precomputed" else "csr"
        options = FEATURE_CHECK_OPTIONS | {"accept_sparse": accept_sparse} | options
        return validate_data(self, *arrays, **options)

    def _to_engine_matrix(self, x: Any) -> Matrix:
        if self.kernel == "precomputed":  # As in LIBSVM, each row starts with its serial number.
            return np.column_stack([np.arange(len(x)) + 1, x])
        return to_canonical_matrix(x)

    def _prepare_prediction_input(self, X: Any) -> Matrix:
        check_is_fitted(self)
        return self._to_engine_matrix(self._validate_arrays(X, reset=False))

    def _fit_rows(self, x: Any, rows: Rows, class_weights: Array, seed: int) -> None:
        """Fit the weighted `rows`, which were built from the validated input `x`; set the fitted attributes.

        `class_weights` has shape (class_count,), and multiplies the row weights.
        """
        if self.kernel == "precomputed" and x.shape[0] != x.shape[1]:
            raise ValueError(f"a precomputed kernel must be square; got shape {x.shape}")
        assert rows.weights is not None
        estimator_params = self.get_params()
        active_indices = np.flatnonzero(rows.weights)
        train, inverse = rows.take(active_indices), np.arange(len(active_indices))
        # Calibration depends on row frequencies, and on held-out rows whose duplicates remain in training.
        if not estimator_params.get("probability"):
            train, inverse = merge_duplicate_rows(train)
        merged_weights = train.weights
        assert merged_weights is not None
        if estimator_params["gamma"] == "scale":
            variance = compute_weighted_variance(train.x, merged_weights)
            estimator_params["gamma"] = 1 / (x.shape[1] * variance) if variance > 0 else 1.0
        if rows.classes:
            train = replace(train, weights=merged_weights * class_weights[train.y])
        params = resolve_params(convert_estimator_params(estimator_params, rows.task), train, lambda: train)
        with open_estimator_pool(self.n_jobs) as pool:
            model = pool.run_single(partial(_fit_svm, train, params, seed))
        if not model.converged:
            message = "the solver did not converge; scale the data, or lower C or gamma"
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        self.svm_model_ = svm = SvmModel.from_arrays(model.arrays)
        # The coefficient of a merged row is divided among its duplicates in proportion to their weights.
        coefficients = np.zeros((len(svm.coefficients), len(train)))
        coefficients[:, svm.support_indices] = svm.coefficients
        coefficients = coefficients[:, inverse] * rows.weights[active_indices] / merged_weights[inverse]
        support = np.flatnonzero(coefficients.any(axis=0))
        if rows.classes:
            support = support[np.argsort(rows.y[active_indices[support]], kind="stable")]
        self.support_ = active_indices[support].astype(np.int32)
        self.support_vectors_ = np.empty((0, 0)) if self.kernel == "precomputed" else x[self.support_]
        self.dual_coef_ = self._decision_sign * coefficients[:, support]
        self.intercept_ = -self._decision_sign * svm.rho
        self.n_iter_ = svm.iteration_counts

    def _compute_decision_values(self, X: Any) -> Array:
        """Return an array of shape (row_count, pair_count); one column for regression."""
        x = self._prepare_prediction_input(X)
        with open_estimator_pool(self.n_jobs) as pool:
            return self._decision_sign * pool.run_single(partial(compute_decision_values, self.svm_model_, x))


def _fit_svm(rows: Rows, params: Params, seed: int, context: TaskContext) -> Model:
    return SvmFamily().fit(rows, params, replace(context, seed=seed))
