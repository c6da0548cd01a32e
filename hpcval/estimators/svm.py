"""SVC and SVR, with the arguments, attributes and sign conventions of scikit-learn's."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import check_random_state, compute_class_weight
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets

from hpcval.batch.libsvm.svm_params import SVM_DEFAULTS
from hpcval.batch.parallel.launch import open_estimator_pool
from hpcval.engine.context import TaskContext
from hpcval.engine.families.svm.model import SvmModel
from hpcval.engine.families.svm.prediction import Predictor, compute_one_vs_rest_scores
from hpcval.engine.rows import Array, Matrix, Rows
from hpcval.estimators.inputs import validate_sample_weight
from hpcval.estimators.svm_base import BaseSvm


class SVC(ClassifierMixin, BaseSvm):  # type: ignore[misc]
    """C-SVC, or nu-SVC if `nu` is given.

    `n_jobs` is the number of threads. The other arguments are those of `sklearn.svm.SVC`.
    """

    def __init__(
        self,
        *,
        C: float = SVM_DEFAULTS["C"],
        kernel: str = SVM_DEFAULTS["kernel"],
        degree: int = SVM_DEFAULTS["degree"],
        gamma: float | str = "scale",
        coef0: float = SVM_DEFAULTS["coef0"],
        nu: float | None = None,
        probability: bool = SVM_DEFAULTS["probability"],
        tol: float = SVM_DEFAULTS["tolerance"],
        class_weight: Any = None,
        decision_function_shape: str = "ovr",
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.nu = nu
        self.probability = probability
        self.tol = tol
        self.class_weight = class_weight
        self.decision_function_shape = decision_function_shape
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit `X`, shape (n_samples, n_features), to the labels `y`. A class of zero weight is dropped."""
        if self.decision_function_shape not in ("ovr", "ovo"):
            raise ValueError(
                f"decision_function_shape must be 'ovr' or 'ovo'; got {self.decision_function_shape!r}"
            )
        x, y = self._validate_arrays(X, y)
        check_classification_targets(y)
        weights = validate_sample_weight(sample_weight, len(y))
        labels = np.unique(y)
        class_weights = compute_class_weight(self.class_weight, classes=labels, y=y, sample_weight=weights)
        label_indices = np.searchsorted(labels, y)
        active_mask = (np.bincount(label_indices, weights) > 0) & (class_weights > 0)
        class_count = int(active_mask.sum())
        if class_count < 2:
            raise ValueError(
                f"y must have at least 2 classes with a positive weight; got {class_count} class"
            )
        self.classes_ = labels[active_mask]
        class_indices = (np.cumsum(active_mask) - 1)[label_indices].astype(np.int32)
        class_names = tuple(map(str, range(class_count)))
        weights = weights * active_mask[label_indices]
        rows = Rows(self._to_engine_matrix(x), class_indices, class_names, weights=weights)
        seed = check_random_state(self.random_state).randint(2**31) if self.probability else 0
        self._fit_rows(x, rows, class_weights[active_mask], seed)
        self.n_support_ = np.bincount(class_indices[self.support_], minlength=class_count).astype(np.int32)
        return self

    def decision_function(self, X: Any) -> Array:
        """Return shape (n_samples,) for two classes, or else a column per class ("ovr") or pair ("ovo")."""
        decision_values = self._compute_decision_values(X)
        if len(self.classes_) == 2:
            return decision_values[:, 0]
        if self.decision_function_shape == "ovr":
            return compute_one_vs_rest_scores(decision_values, len(self.classes_))
        return decision_values

    def predict(self, X: Any) -> Array:
        """Return labels of shape (n_samples,) by one-vs-one voting, even if `probability` is true."""
        x = self._prepare_prediction_input(X)
        uncalibrated_svm = replace(self.svm_model_, prob_a=np.zeros(0), prob_b=np.zeros(0))
        class_indices, _ = self._predict_classes(uncalibrated_svm, x, with_scores=False)
        labels: Array = self.classes_[class_indices[0]]
        return labels

    @available_if(lambda self: self.probability)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Array:
        """Return class probabilities of shape (n_samples, n_classes)."""
        x = self._prepare_prediction_input(X)
        if not len(self.svm_model_.prob_b):
            raise ValueError("this model was fitted with probability=False; refit it with probability=True")
        _, scores = self._predict_classes(self.svm_model_, x, with_scores=True)
        probabilities: Array = np.squeeze(np.asarray(scores), axis=0)
        return probabilities

    def _predict_classes(self, svm: SvmModel, x: Matrix, with_scores: bool) -> tuple[Array, Array | None]:
        def predict_rows(context: TaskContext) -> tuple[Array, Array | None]:
            return Predictor.from_model(svm).predict_classes(x, context, len(self.classes_), with_scores)

        with open_estimator_pool(self.n_jobs) as pool:
            return pool.run_single(predict_rows)


class SVR(RegressorMixin, BaseSvm):  # type: ignore[misc]
    """Epsilon-SVR, or nu-SVR if `nu` is given.

    `n_jobs` is the number of threads. The other arguments are those of `sklearn.svm.SVR`.
    """

    def __init__(
        self,
        *,
        C: float = SVM_DEFAULTS["C"],
        kernel: str = SVM_DEFAULTS["kernel"],
        degree: int = SVM_DEFAULTS["degree"],
        gamma: float | str = "scale",
        coef0: float = SVM_DEFAULTS["coef0"],
        epsilon: float = SVM_DEFAULTS["epsilon"],
        nu: float | None = None,
        tol: float = SVM_DEFAULTS["tolerance"],
        n_jobs: int | None = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.epsilon = epsilon
        self.nu = nu
        self.tol = tol
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit `X`, shape (n_samples, n_features), to the continuous target `y`."""
        x, y = self._validate_arrays(X, y, y_numeric=True)
        weights = validate_sample_weight(sample_weight, len(y))
        targets = y.astype(float) + 0.0  # Adding zero converts -0 to 0, so that duplicate rows merge.
        self._fit_rows(x, Rows(self._to_engine_matrix(x), targets, weights=weights), np.zeros(0), 0)
        return self

    def predict(self, X: Any) -> Array:
        """Return predictions of shape (n_samples,)."""
        return self._compute_decision_values(X)[:, 0]
