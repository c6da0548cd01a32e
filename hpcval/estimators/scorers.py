"""Adapters between scikit-learn's scorers and predictions: replaying the engine's, and recording any."""

from copy import copy
from functools import wraps
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.metrics import get_scorer
from sklearn.metrics._scorer import _MultimetricScorer, _PassthroughScorer, _Scorer
from sklearn.neighbors import KNeighborsClassifier, RadiusNeighborsClassifier
from sklearn.utils.validation import _check_response_method

from hpcval.engine.rows import Array
from hpcval.estimators.shared_fits import SharedFit, get_final_model
from hpcval.estimators.translation import SVM_TYPES

_DEFAULT_SCORER_NAMES = {
    owner.score: "r2" if issubclass(owner, RegressorMixin) else "accuracy"
    for owner in (
        *(ClassifierMixin, KNeighborsClassifier, RadiusNeighborsClassifier, DummyClassifier),
        *(RegressorMixin, DummyRegressor),
    )
}


class _ReplayedRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Its methods are attributes that `replay_fit` sets."""


class _ReplayedClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Its methods are attributes that `replay_fit` sets."""


def resolve_default_scorer(scorer: Any, estimators: list[Any]) -> Any:
    """Return the named scorer that equals the `score` method of all `estimators`, or else `scorer`."""
    if not isinstance(scorer, _PassthroughScorer):
        return scorer
    methods = {getattr(type(get_final_model(estimator)), "score", None) for estimator in estimators}
    names = {_DEFAULT_SCORER_NAMES.get(method) for method in methods}
    name = names.pop() if len(names) == 1 else None
    return get_scorer(name) if name else scorer


def list_response_methods(scorer: Any, model: Any) -> set[str] | None:
    """Return the methods of `model` that `scorer` calls, or None if it may need the fitted estimator."""
    scorers = scorer._scorers.values() if isinstance(scorer, _MultimetricScorer) else [scorer]
    if any(type(member) is not _Scorer for member in scorers):
        return None
    try:
        return {_check_response_method(model, member._response_method).__name__ for member in scorers}
    except AttributeError:
        return None


def replay_fit(fit: SharedFit, model: Any, response_methods: set[str], positions: slice) -> Any:
    """Return an estimator whose `response_methods` give what `model` gives on the rows at `positions`."""
    estimator: Any = _ReplayedClassifier() if len(fit.labels) else _ReplayedRegressor()
    estimator.classes_ = fit.labels
    for name in response_methods:

        def replay_response(X: Any, name: str = name) -> Array:
            return _compute_response(fit, model, name)[positions]

        replay_response.__name__ = name
        setattr(estimator, name, replay_response)
    return estimator


def is_replayable(fit: SharedFit, model: Any, response_methods: set[str]) -> bool:
    """Return whether `fit` converged, and has no probability too small to give back its decision value."""
    return fit.converged and (
        "decision_function" not in response_methods
        or bool(np.isfinite(_compute_response(fit, model, "decision_function")).all())
    )


def _compute_response(fit: SharedFit, model: Any, method: str) -> Array:
    if method == "predict":
        return fit.labels[fit.values] if len(fit.labels) else fit.values
    assert fit.scores is not None
    if method == "predict_proba" or len(fit.labels) > 2:
        return fit.scores
    if isinstance(model, SVM_TYPES):
        return fit.scores[:, 1]
    with np.errstate(divide="ignore"):
        log_odds: Array = np.log(fit.scores[:, 1]) - np.log(fit.scores[:, 0])
    return log_odds


def get_selection_scorer(scorer: Any, refit: Any) -> Any:
    """Return the scorer that selects the best candidate, or None if a function does."""
    if callable(refit):
        return None
    return scorer._scorers.get(refit) if isinstance(scorer, _MultimetricScorer) else scorer


def record_responses(scorer: Any, refit: Any, responses: list[Array]) -> Any:
    """Return a copy of `scorer` that appends each input of the selection's metric to `responses`."""
    recorder = copy(scorer)
    if isinstance(scorer, _MultimetricScorer):
        recorder._scorers = scorer._scorers | {refit: record_responses(scorer._scorers[refit], "", responses)}
        return recorder

    @wraps(scorer._score_func)  # The scorer reads the signature, for `pos_label` and `sample_weight`.
    def compute_score(y_true: Any, y_pred: Any, **options: Any) -> Any:
        score = scorer._score_func(y_true, y_pred, **options)
        responses.append(np.asarray(y_pred))
        return score

    recorder._score_func = compute_score
    return recorder
