"""An SVC that selects C and gamma by cross-validation, with computation shared across the grid."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.model_selection import check_cv
from sklearn.pipeline import Pipeline
from sklearn.utils import check_random_state, compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from hpcval.batch.experiment.candidate import Candidate
from hpcval.batch.libsvm.svm_params import DEFAULT_LOG2_RANGES, SVM_DEFAULTS
from hpcval.batch.parallel.launch import open_estimator_pool
from hpcval.batch.runner.cross_validation import cross_validate
from hpcval.engine.families.svm.family import SvmFamily
from hpcval.engine.families.svm.settings import resolve_params
from hpcval.engine.family import FoldPredictions
from hpcval.engine.rows import Array, Rows
from hpcval.engine.scoring.metric import Metric, MetricInput
from hpcval.engine.scoring.metrics import get_metric
from hpcval.engine.scoring.out_of_fold import OutOfFoldPredictions
from hpcval.engine.scoring.score_table import FoldScorer, SelectionRule
from hpcval.engine.settings import Params, compute_complexity_key
from hpcval.engine.splitting.index_pairs import build_split_table
from hpcval.engine.splitting.split_table import SplitTable
from hpcval.engine.splitting.splitters import split_kfold
from hpcval.estimators.corrected_score import compute_corrected_score
from hpcval.estimators.inputs import FEATURE_CHECK_OPTIONS, convert_estimator_params, to_canonical_matrix
from hpcval.estimators.scaler import Scaler
from hpcval.estimators.shared_fits import SharedFitter
from hpcval.estimators.svm import SVC


class SVCCV(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Cross-validate every pair of `Cs` and `gammas`, and refit the selected model on all rows.

    The default grid is grid.py's. `cv` is a number of shuffled, stratified folds, a scikit-learn splitter or
    a list of splits. `scale` is fitted on each fold's training rows. `metric` and `rule` are those of a run
    file's [select] section. `best_estimator_` is a Pipeline of the scaler and the SVC.
    """

    def __init__(
        self,
        *,
        Cs: Any = None,
        gammas: Any = None,
        kernel: str = SVM_DEFAULTS["kernel"],
        degree: int = SVM_DEFAULTS["degree"],
        coef0: float = SVM_DEFAULTS["coef0"],
        tol: float = SVM_DEFAULTS["tolerance"],
        class_weight: Any = None,
        scale: str = SvmFamily.scale,
        cv: Any = 5,
        metric: str = "error",
        rule: SelectionRule = "best",
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.Cs = Cs
        self.gammas = gammas
        self.kernel = kernel
        self.degree = degree
        self.coef0 = coef0
        self.tol = tol
        self.class_weight = class_weight
        self.scale = scale
        self.cv = cv
        self.metric = metric
        self.rule = rule
        self.random_state = random_state
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Search the grid on `X`, shape (n_samples, n_features), and the labels `y`.

        Rows with the same value in `groups` stay on the same side of every split.
        """
        x, y = validate_data(self, X, y, **FEATURE_CHECK_OPTIONS)
        check_classification_targets(y)
        labels, class_indices = np.unique(y, return_inverse=True)
        if len(labels) < 2:
            raise ValueError("y must have at least 2 classes; got 1 class")
        class_names = tuple(map(str, range(len(labels))))
        rows = Rows(to_canonical_matrix(x), class_indices.astype(np.int32), class_names)
        candidates = self._list_candidates(rows)
        metric = self._build_metric(y, labels)
        if self.rule not in ("best", "one-se"):
            raise ValueError(f"rule must be 'best' or 'one-se'; got {self.rule!r}")
        check_consistent_length(y, groups)
        if groups is not None:
            rows = replace(rows, groups=np.unique(np.ravel(groups), return_inverse=True)[1])
        splits = self._build_splits(rows, y, groups)
        scorer = FoldScorer(metric, self._cross_validate(rows, labels, splits, candidates, metric), rows)
        table = scorer.build_table()

        def get_complexity(index: int) -> tuple[float, ...]:
            return compute_complexity_key(SvmFamily.settings, candidates[index])

        selected_index = table.select_candidate(self.rule, get_complexity)
        if selected_index is None:
            raise ValueError(
                f"no candidate converged with a defined {metric.title}; try lower values in Cs or gammas"
            )
        self.cv_results_ = {
            "C": np.array([params["C"] for params in candidates]),
            "gamma": np.array([params.get("gamma", np.nan) for params in candidates]),
            "train": table.train,
            "validation": table.validation,
            "se": table.se,
            "converged": table.converged,
        }
        self.best_index_, selected = selected_index, candidates[selected_index]
        self.corrected_score_ = compute_corrected_score(
            scorer, rows, selected_index, self.rule, get_complexity
        )
        self.C_, self.gamma_ = selected["C"], selected.get("gamma")
        steps = [("scaler", Scaler(self.scale)), ("svc", self._build_svc(selected))]
        self.best_estimator_ = Pipeline(steps).fit(X, y)
        self.classes_ = self.best_estimator_.classes_
        return self

    def predict(self, X: Any) -> Array:
        """Return the labels that `best_estimator_` predicts."""
        check_is_fitted(self)
        return np.asarray(self.best_estimator_.predict(X))

    def decision_function(self, X: Any) -> Array:
        """Return the decision values of `best_estimator_`."""
        check_is_fitted(self)
        return np.asarray(self.best_estimator_.decision_function(X))

    def _build_metric(self, y: Array, labels: Array) -> Metric:
        metric = get_metric(self.metric)
        if metric.task != "classification" or metric.required_output == "probabilities":
            raise ValueError(
                f"metric={self.metric!r} is not supported by SVCCV; use one such as error or auc"
            )
        if metric.name != "error":
            return metric
        # Errors are weighted by class, or the search would select a C that cancels the class weights.
        class_weights = compute_class_weight(self.class_weight, classes=labels, y=y)

        def compute_terms(inputs: MetricInput) -> Iterator[Array]:
            row_weights = class_weights[inputs.y_true]
            yield row_weights * (inputs.y_pred != inputs.y_true)
            yield row_weights

        return replace(metric, compute_terms=compute_terms)

    def _list_candidates(self, rows: Rows) -> list[Params]:
        """Return the SVM family's hyperparameters for each distinct point of the grid."""
        if self.kernel == "precomputed":
            raise ValueError("SVCCV does not support kernel='precomputed'; use SVC in GridSearchCV")
        c_values = _get_default_values("C") if self.Cs is None else np.ravel(self.Cs)
        gamma_values = _get_default_values("gamma") if self.gammas is None else np.ravel(self.gammas)
        if not len(c_values) or not len(gamma_values):
            raise ValueError("Cs or gammas is empty; give at least one value, or None")
        candidates = (
            convert_estimator_params(self.get_params() | {"C": c_value, "gamma": gamma}, rows.task)
            for c_value, gamma in product(c_values, gamma_values)
        )
        return list({repr(params): params for params in candidates}.values())

    def _build_svc(self, params: Params) -> SVC:
        names = ("kernel", "degree", "coef0", "tol", "class_weight", "n_jobs")
        return SVC(
            C=params["C"], gamma=params.get("gamma", "auto"), **{name: getattr(self, name) for name in names}
        )

    def _cross_validate(
        self, rows: Rows, labels: Array, splits: SplitTable, candidates: list[Params], metric: Metric
    ) -> OutOfFoldPredictions:
        """Fit the grid as GridSearchCV does, and also predict a sample of each fold's training rows."""
        Scaler(self.scale).fit(rows.x[:1])  # Raises for an invalid `scale`, which the fitter would not.
        with_scores = metric.required_output != "values"
        if splits.is_leave_one_out:
            return self._cross_validate_left_out(rows, labels, splits, candidates, with_scores)
        models = dict(enumerate(map(self._build_svc, candidates)))
        fitter = SharedFitter(
            Scaler(self.scale), models, rows.x, labels[rows.y], None, with_scores, self.n_jobs
        )
        predictions = OutOfFoldPredictions.allocate(splits, len(candidates), len(labels), with_scores)
        index_pairs = [
            (splits.get_training_indices(index), splits.prediction_indices[splits.get_fold_slice(index)])
            for index in range(len(splits))
        ]
        for fit in fitter.fit_splits(index_pairs):
            class_indices, scores = np.searchsorted(labels, fit.labels), None
            if fit.scores is not None:
                scores = np.full((1, len(fit.values), len(labels)), -np.inf)
                scores[0][:, class_indices] = fit.scores
            result = FoldPredictions(class_indices[fit.values][None], np.array([[fit.converged]]), scores)
            predictions.put([fit.model_index], [fit.split_index], result)
        return predictions

    def _cross_validate_left_out(
        self, rows: Rows, labels: Array, splits: SplitTable, candidates: list[Params], with_scores: bool
    ) -> OutOfFoldPredictions:
        """Give the SVM family all folds at once, so that it warm-starts them from one fit."""
        class_weight = self.class_weight
        if isinstance(class_weight, dict):
            class_weight = {
                str(index): float(class_weight.get(label, 1)) for index, label in enumerate(labels)
            }
        weighted = [
            params | ({"class_weight": class_weight} if class_weight else {}) for params in candidates
        ]
        resolved = [
            Candidate.create(
                SvmFamily.name, resolve_params(params, rows, lambda: rows), {"scale": self.scale}, 0
            )
            for params in weighted
        ]
        with open_estimator_pool(self.n_jobs) as pool:
            return cross_validate(rows, splits, resolved, pool, with_scores)

    def _build_splits(self, rows: Rows, y: Array, groups: Any) -> SplitTable:
        if not isinstance(self.cv, Integral):
            splitter = check_cv(self.cv, y, classifier=True)
            return build_split_table(len(rows), list(splitter.split(rows.x, y, groups)))
        fold_count = int(self.cv)
        if not 2 <= fold_count <= len(rows):
            raise ValueError(f"cv must be from 2 to n_samples={len(rows)}; got cv={self.cv}")
        if isinstance(self.random_state, Integral):
            seed = int(self.random_state)
        else:
            seed = check_random_state(self.random_state).randint(2**31)
        return SplitTable.from_splits(
            len(rows), split_kfold(len(rows), fold_count, 1, seed, rows.y, rows.groups)
        )


def _get_default_values(hyperparameter: str) -> Array:
    begin, end, step = DEFAULT_LOG2_RANGES[hyperparameter]
    return 2.0 ** np.arange(begin, end + 1, step)
