"""scikit-learn's GridSearchCV, with the work shared across the grid and a bias-corrected score."""

import time
from itertools import product
from typing import Any, Self

import numpy as np
from sklearn import model_selection
from sklearn.base import clone, is_classifier
from sklearn.metrics._scorer import _MultimetricScorer
from sklearn.model_selection._validation import _insert_error_scores, _warn_or_raise_about_fit_failures
from sklearn.utils import indexable
from sklearn.utils.validation import _check_method_params, _num_samples

from hpcval.engine.rows import Array, Rows
from hpcval.engine.scoring.score_table import FoldScorer
from hpcval.engine.settings import Params
from hpcval.engine.splitting.index_pairs import IndexPairs, build_split_table
from hpcval.estimators.corrected_score import (
    CorrectedScore,
    ScorerMetric,
    collect_predictions,
    compute_corrected_score,
    find_scorer_metric,
)
from hpcval.estimators.grid_evaluation import Evaluations, GridEvaluation, convert_target
from hpcval.estimators.scorers import get_selection_scorer, resolve_default_scorer


class GridSearchCV(model_selection.GridSearchCV):  # type: ignore[misc]
    """`sklearn.model_selection.GridSearchCV`, with the same arguments, methods and attributes.

    SVMs and linear models, bare or as the last step of a Pipeline, are fitted by hpcval's engine where that
    gives scikit-learn's answer; `shared_fit_count_` counts those fits. `corrected_score_` is the selected
    candidate's `(value, low, high)` corrected for selection bias, or None if the scorer has no such estimate.
    """

    corrected_score_: CorrectedScore | None
    shared_fit_count_: int

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Evaluate every candidate on every split, and refit the best. `params` are as in scikit-learn."""
        if getattr(self, "_skl_callbacks", None):  # Callbacks observe each of scikit-learn's own fits.
            super().fit(X, y, **params)
            self.corrected_score_, self.shared_fit_count_ = None, 0
            return self
        self._validate_params()
        scorer, refit_metric = self._get_scorers()
        X, y = indexable(X, y)
        routed_params = self._get_routed_params_for_fit(_check_method_params(X, params=params))
        candidates = list(model_selection.ParameterGrid(self.param_grid))
        splits = self._list_splits(X, y, routed_params.splitter.split)
        keys = list(product(range(len(candidates)), range(len(splits))))
        if self.verbose > 0:
            print(
                f"Fitting {len(splits)} folds for each of {len(candidates)} candidates, "
                f"totalling {len(keys)} fits"
            )
        if not keys:
            raise ValueError(f"No fits were performed: {len(candidates)} candidates, {len(splits)} splits")
        estimators = [self._build_estimator(candidate) for candidate in candidates]
        resolved_scorer = resolve_default_scorer(scorer, estimators)
        scorer_metric = find_scorer_metric(get_selection_scorer(resolved_scorer, self.refit))
        grid = GridEvaluation(
            search=self,
            candidates=candidates,
            estimators=estimators,
            x=X,
            y=y,
            splits=splits,
            scorer=resolved_scorer,
            fit_params=routed_params.estimator.fit,
            score_params=routed_params.scorer.score,
            records_responses=scorer_metric is not None,
        )
        evaluations = grid.evaluate_shared()
        shared_fit_count = len(evaluations)
        evaluations |= grid.evaluate_with_sklearn([key for key in keys if key not in evaluations])
        self._select_best(candidates, [dict(evaluations[key]) for key in keys], refit_metric)
        self.scorer_ = scorer._scorers if isinstance(scorer, _MultimetricScorer) else scorer
        self.shared_fit_count_ = shared_fit_count
        groups = routed_params.splitter.split.get("groups")
        self.corrected_score_ = (
            self._correct_best_score(grid, evaluations, scorer_metric, groups) if scorer_metric else None
        )
        if self.refit:
            self._refit_best(X, y, routed_params.estimator.fit)
        return self

    def _list_splits(self, X: Any, y: Any, split_params: Params) -> IndexPairs:
        splitter = model_selection.check_cv(self.cv, y, classifier=is_classifier(self.estimator))
        self.n_splits_ = splitter.get_n_splits(X, y, **split_params)
        row_indices = np.arange(_num_samples(X))  # A splitter may give masks, lists or negative indices.
        splits = [
            (row_indices[train], row_indices[test]) for train, test in splitter.split(X, y, **split_params)
        ]
        if len(splits) != self.n_splits_:
            raise ValueError(
                "cv.split and cv.get_n_splits return inconsistent results. "
                f"Expected {self.n_splits_} splits, got {len(splits)}"
            )
        return splits

    def _build_estimator(self, params: Params) -> Any:
        return clone(self.estimator).set_params(**clone(params, safe=False))

    def _select_best(
        self, candidates: list[Params], results: list[dict[str, Any]], refit_metric: Any
    ) -> None:
        """Set `cv_results_` and the `best_*` attributes from `results`, in candidate-major order."""
        _warn_or_raise_about_fit_failures(results, self.error_score)
        if callable(self.scoring):
            _insert_error_scores(results, self.error_score)
        for result in results:
            del result["response"]
        cv_results = self._format_results(candidates, self.n_splits_, results)
        self.multimetric_ = isinstance(results[0]["test_scores"], dict)
        if callable(self.scoring) and self.multimetric_:
            self._check_refit_for_multimetric(results[0]["test_scores"])
            refit_metric = self.refit
        if self.refit or not self.multimetric_:
            self.best_index_ = self._select_best_index(self.refit, refit_metric, cv_results)
            self.best_params_ = candidates[self.best_index_]
            if not callable(self.refit):
                self.best_score_ = cv_results[f"mean_test_{refit_metric}"][self.best_index_]
        self.cv_results_ = cv_results

    def _refit_best(self, X: Any, y: Any, fit_params: Params) -> None:
        start_time = time.perf_counter()
        self.best_estimator_ = self._build_estimator(self.best_params_)
        self.best_estimator_.fit(*((X,) if y is None else (X, y)), **fit_params)
        self.refit_time_ = time.perf_counter() - start_time
        if hasattr(self.best_estimator_, "feature_names_in_"):
            self.feature_names_in_ = self.best_estimator_.feature_names_in_

    def _correct_best_score(
        self, grid: GridEvaluation, evaluations: Evaluations, scorer_metric: ScorerMetric, groups: Any
    ) -> CorrectedScore | None:
        metric = scorer_metric.metric
        y = convert_target(grid.y, metric.task == "classification")
        if y is None or any(not len(train) or np.isin(test, train).any() for train, test in grid.splits):
            return None
        labels = np.zeros(0)
        if metric.task == "classification":
            labels, y = np.unique(y, return_inverse=True)
        weights = grid.score_params.get("sample_weight")
        rows = Rows(
            np.zeros((len(y), 0)),
            y,
            tuple(map(str, labels)),
            positive_index=_find_positive_index(labels, metric.required_output),
            groups=None if groups is None else np.unique(np.ravel(groups), return_inverse=True)[1],
            weights=None if weights is None else np.broadcast_to(np.asarray(weights, float), len(y)),
        )
        if metric.needs_positive_class and rows.positive_index is None:
            return None
        responses = {key: value["response"] for key, value in evaluations.items()}
        predictions = collect_predictions(
            {key: response for key, response in responses.items() if response is not None},
            len(grid.candidates),
            build_split_table(len(y), grid.splits),
            labels,
            metric,
        )
        scorer = FoldScorer(metric, predictions, rows)
        score = compute_corrected_score(scorer, rows, int(self.best_index_), "best", lambda index: index)
        return scorer_metric.convert_score(score) if score else None


def _find_positive_index(labels: Array, required_output: str) -> int | None:
    """scikit-learn's metrics take the label 1 as positive. Recorded scores are those of the last class."""
    if len(labels) != 2 or 1 not in (label_list := labels.tolist()):
        return None
    return label_list.index(1) if required_output == "values" or label_list[1] == 1 else None
