"""The evaluation of a grid of scikit-learn estimators: by the engine where it can, else by scikit-learn."""

import time
from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import clone, is_classifier
from sklearn.model_selection._validation import _fit_and_score, _score
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, get_tags
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import _check_method_params

from hpcval.engine.rows import Array
from hpcval.engine.settings import Params
from hpcval.engine.splitting.index_pairs import IndexPairs
from hpcval.estimators.scorers import is_replayable, list_response_methods, record_responses, replay_fit
from hpcval.estimators.shared_fits import SharedFit, SharedFitter, get_final_model
from hpcval.estimators.translation import is_translatable

type Evaluations = dict[tuple[int, int], dict[str, Any]]
"""By (candidate_index, split_index): the result of scikit-learn's `_fit_and_score`, plus "response"."""


@dataclass
class GridEvaluation:
    search: Any
    """The GridSearchCV, for its options."""
    candidates: list[Params]
    estimators: list[Any]
    """An unfitted estimator for each of `candidates`."""
    x: Any
    y: Any
    splits: IndexPairs
    scorer: Any
    fit_params: Params
    score_params: Params
    records_responses: bool
    """Whether each evaluation keeps the validation predictions that the selection's metric received."""
    _response_methods: dict[int, set[str]] = field(default_factory=dict, init=False)

    def evaluate_shared(self) -> Evaluations:
        """Return the evaluations that the engine computes with scikit-learn's answer."""
        splits = [
            (train, np.concatenate([test, train]) if self.search.return_train_score else test)
            for train, test in self.splits
        ]
        evaluations = {}
        for fitter in self._build_fitters():
            for fit in fitter.fit_splits(splits):
                model, methods = fitter.models[fit.model_index], self._response_methods[fit.model_index]
                if is_replayable(fit, model, methods):
                    evaluations[fit.model_index, fit.split_index] = self._score_fit(fit, model, methods)
        return evaluations

    def evaluate_with_sklearn(self, keys: list[tuple[int, int]]) -> Evaluations:
        """Return the evaluations `keys`, each `(candidate_index, split_index)`, from one fit each."""
        search = self.search
        results = Parallel(n_jobs=search.n_jobs, pre_dispatch=search.pre_dispatch)(
            delayed(_fit_and_record)(
                clone(search.estimator),
                self.x,
                self.y,
                self.scorer,
                search.refit if self.records_responses else None,
                train=self.splits[split_index][0],
                test=self.splits[split_index][1],
                parameters=self.candidates[candidate_index],
                fit_params=self.fit_params,
                score_params=self.score_params,
                return_train_score=search.return_train_score,
                return_times=True,
                split_progress=(split_index, len(self.splits)),
                candidate_progress=(candidate_index, len(self.candidates)),
                error_score=search.error_score,
                verbose=search.verbose,
            )
            for candidate_index, split_index in keys
        )
        return dict(zip(keys, results, strict=True))

    def _build_fitters(self) -> Iterator[SharedFitter]:
        """Yield a fitter for each distinct choice of the steps before the model."""
        is_classification = is_classifier(self.search.estimator)
        if (y := convert_target(self.y, is_classification)) is None:
            return
        class_count = len(np.unique(y)) if is_classification else 0
        groups: dict[Hashable, dict[int, Any]] = defaultdict(dict)
        for index, (params, estimator) in enumerate(zip(self.candidates, self.estimators, strict=True)):
            model = get_final_model(estimator)
            methods = list_response_methods(self.scorer, model)
            if methods and is_translatable(model, methods, class_count):
                step_name = None if model is estimator else estimator.steps[-1][0]
                transformer_key = [
                    (name, id(value))
                    for name, value in params.items()
                    if step_name and name.partition("__")[0] != step_name
                ]
                if is_classifier(model) == is_classification and not get_tags(estimator).input_tags.pairwise:
                    groups[step_name, *transformer_key][index] = model
                    self._response_methods[index] = methods
        for models in groups.values():
            estimator = self.estimators[min(models)]
            is_pipeline = type(estimator) is Pipeline
            weight_name = f"{estimator.steps[-1][0]}__sample_weight" if is_pipeline else "sample_weight"
            if self._has_only_positive_weights(weight_name, len(y)):
                weights = self.fit_params.get(weight_name)
                yield SharedFitter(
                    estimator[:-1] if is_pipeline and len(estimator) > 1 else None,
                    models,
                    self.x,
                    y,
                    None if weights is None else np.asarray(weights, float),
                    any(self._response_methods[index] != {"predict"} for index in models),
                    self.search.n_jobs,
                )

    def _has_only_positive_weights(self, weight_name: str, row_count: int) -> bool:
        """Return whether the fit parameters are at most positive sample weights for the model."""
        fit_params = {name: value for name, value in self.fit_params.items() if value is not None}
        if not fit_params:
            return True
        if fit_params.keys() != {weight_name} or get_config()["enable_metadata_routing"]:
            return False
        weights = np.asarray(fit_params[weight_name])
        return (
            weights.shape == (row_count,)
            and weights.dtype.kind in "iuf"
            and bool((np.isfinite(weights) & (weights > 0)).all())
        )

    def _score_fit(self, fit: SharedFit, model: Any, methods: set[str]) -> dict[str, Any]:
        search, start_time = self.search, time.perf_counter()
        responses: list[Array] = []
        scorer = self.scorer
        if self.records_responses:
            scorer = record_responses(scorer, search.refit, responses)

        def score_rows(row_indices: Array, positions: slice) -> Any:
            return _score(
                replay_fit(fit, model, methods, positions),
                None,
                _safe_indexing(self.y, row_indices),
                scorer,
                _check_method_params(self.x, self.score_params, row_indices),
                search.error_score,
            )

        train, test = self.splits[fit.split_index]
        result = {"fit_error": None, "test_scores": score_rows(test, slice(len(test)))}
        result |= {"fit_time": fit.seconds, "score_time": time.perf_counter() - start_time}
        result["response"] = responses[0] if responses else None
        if search.return_train_score:
            result["train_scores"] = score_rows(train, slice(len(test), None))
        return result


def convert_target(y: Any, is_classification: bool) -> Array | None:
    """Return `y` as labels or finite floats of shape (row_count,), or None if it is anything else."""
    try:
        values = np.asarray(y, None if is_classification else float)
        if values.ndim != 1:
            return None
        if is_classification:
            return values if type_of_target(y) in ("binary", "multiclass") else None
    except ValueError, TypeError:
        return None
    return values if np.isfinite(values).all() else None


def _fit_and_record(estimator: Any, x: Any, y: Any, scorer: Any, refit: Any, **options: Any) -> Any:
    """Call `_fit_and_score`, and record the response unless `refit` is None."""
    responses: list[Array] = []
    if refit is not None:
        scorer = record_responses(scorer, refit, responses)
    result = _fit_and_score(estimator, x, y, scorer=scorer, **options)
    is_validation_response = responses and len(responses) == 1 + options["return_train_score"]
    return result | {"response": responses[0] if is_validation_response else None}
