"""Fit many scikit-learn estimators on many splits with the engine, which shares the work between them.

The steps of a Pipeline before its model are scikit-learn's own, fitted once per split.
"""

import time
import warnings
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import batched
from typing import Any, NamedTuple

import numpy as np
from joblib import effective_n_jobs
from sklearn.base import clone, is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, check_array

from hpcval.batch.parallel.launch import open_estimator_pool
from hpcval.batch.parallel.scheduler import Task
from hpcval.engine.context import TaskContext
from hpcval.engine.family import FoldPredictions, ProblemSize
from hpcval.engine.rows import Array, Matrix
from hpcval.engine.splitting.folds import Fold
from hpcval.estimators.inputs import FEATURE_CHECK_OPTIONS, to_canonical_matrix
from hpcval.estimators.translation import ITERATIVE_LINEAR_TYPES, SVM_TYPES, EngineFit, FoldTranslator

MAX_PROBE_DIFFERENCE = 0.01
"""Between the engine's and scikit-learn's probabilities, or predictions in standard deviations of y."""


class SharedFit(NamedTuple):
    """One model's output on the rows to predict of one split."""

    model_index: int
    split_index: int
    labels: Array
    """The classes of the training rows; empty for regression."""
    values: Array
    """Indices into `labels`, or regression values; shape (prediction_count,)."""
    scores: Array | None
    """An SVM's one-vs-rest scores, or probabilities; shape (prediction_count, class_count)."""
    converged: bool
    seconds: float
    """An equal part of the time of the task that computed it."""


class _PreparedSplit(NamedTuple):
    split_index: int
    translator: FoldTranslator
    x_predict: Matrix


def get_final_model(estimator: Any) -> Any:
    return estimator.steps[-1][1] if type(estimator) is Pipeline else estimator


@dataclass
class SharedFitter:
    """Fits `models`, which `is_translatable` accepts, behind the same `transformer`."""

    transformer: Any
    """None if the models receive `x` itself."""
    models: dict[int, Any]
    x: Any
    y: Array
    sample_weight: Array | None
    """Positive weights for the models; the transformer is unweighted."""
    with_scores: bool
    n_jobs: int | None
    _is_probed: bool = field(default=False, init=False)

    def fit_splits(self, splits: Sequence[tuple[Array, Array]]) -> Iterator[SharedFit]:
        """Yield the fits of each `(training_indices, prediction_indices)`, in no particular order.

        A fit is omitted if only scikit-learn can give its answer or its exception.
        """
        thread_count = effective_n_jobs(self.n_jobs)
        for batch in batched(enumerate(splits), thread_count, strict=False):
            prepared = [split for index, indices in batch if (split := self._prepare_split(index, *indices))]
            jobs = [job for split in prepared for job in self._plan_tasks(split)]
            with open_estimator_pool(thread_count) as pool:
                fits = [fit for done in pool.run_tasks(jobs) for _, task_fits in done for fit in task_fits]
            if prepared and not self._is_probed:
                self._drop_inexact_models(prepared[0], fits)
            yield from (fit for fit in fits if fit.model_index in self.models)

    def _prepare_split(self, split_index: int, train: Array, predict: Array) -> _PreparedSplit | None:
        if not self.models:
            return None
        x_train, x_predict = _safe_indexing(self.x, train), _safe_indexing(self.x, predict)
        try:
            if self.transformer is not None:
                transformer = clone(self.transformer)
                x_train = transformer.fit_transform(x_train, self.y[train])
                x_predict = transformer.transform(x_predict)
            x_train, x_predict = (
                to_canonical_matrix(check_array(x, **FEATURE_CHECK_OPTIONS)) for x in (x_train, x_predict)
            )
        except Exception:  # scikit-learn's own fit raises it again, and applies `error_score`.
            return None
        weights = None if self.sample_weight is None else self.sample_weight[train]
        is_classification = is_classifier(next(iter(self.models.values())))
        translator = FoldTranslator(x_train, self.y[train], weights, is_classification)
        return _PreparedSplit(split_index, translator, x_predict)

    def _plan_tasks(self, split: _PreparedSplit) -> Iterator[Task[list[SharedFit]]]:
        """Yield a task for each candidate group. Models that translate to equal problems are fitted once."""
        problems: dict[Hashable, dict[str, tuple[EngineFit, list[int]]]] = defaultdict(dict)
        for model_index, model in self.models.items():
            if fit := split.translator.translate_model(model):
                family_problems = problems[fit.family.name, fit.rows]
                family_problems.setdefault(repr(fit.params), (fit, []))[1].append(model_index)
        for family_problems in problems.values():
            members = list(family_problems.values())
            family, _, rows = members[0][0]
            class_sizes = tuple(rows.compute_class_sizes().tolist())
            size = ProblemSize(len(rows), rows.x.shape[1], class_sizes, rows.x.size, 1, False)
            candidates = [fit.params for fit, _ in members]
            for group in family.chains(candidates, size):
                call = partial(self._fit_group, split, [members[index] for index in group])
                yield Task(call, family.estimate_seconds([candidates[index] for index in group], size), rows)

    def _fit_group(
        self, split: _PreparedSplit, members: list[tuple[EngineFit, list[int]]], context: TaskContext
    ) -> list[SharedFit]:
        start_time, (family, _, rows) = time.perf_counter(), members[0][0]
        fold = context.fold_cache.get_or_compute(rows, lambda: Fold(rows, split.x_predict))
        is_svm = isinstance(self.models[members[0][1][0]], SVM_TYPES)
        with_scores = bool(rows.classes) and (self.with_scores or not is_svm)
        result: FoldPredictions = family.score(fold, [fit.params for fit, _ in members], context, with_scores)
        seconds = (time.perf_counter() - start_time) / sum(len(indices) for _, indices in members)
        return [
            SharedFit(
                model_index,
                split.split_index,
                split.translator.labels,
                result.values[member_index],
                None if result.scores is None else result.scores[member_index],
                bool(result.converged[member_index, 0]),
                seconds,
            )
            for member_index, (_, model_indices) in enumerate(members)
            for model_index in model_indices
        ]

    def _drop_inexact_models(self, split: _PreparedSplit, fits: list[SharedFit]) -> None:
        """Drop the linear models whose scikit-learn solver stops short of the optimum on `split`.

        Weaker penalties converge more slowly, so each path is probed from its weakest until one agrees.
        """
        self._is_probed = True
        paths: dict[str, list[tuple[float, SharedFit]]] = defaultdict(list)
        for fit in fits:
            model = self.models[fit.model_index]
            if fit.split_index == split.split_index and isinstance(model, ITERATIVE_LINEAR_TYPES):
                engine_fit = split.translator.translate_model(model)
                assert engine_fit is not None
                key = repr((type(model), model.get_params() | {"C": None, "alpha": None}))
                paths[key].append((engine_fit.params["lambda"], fit))
        for path in paths.values():
            for _, fit in sorted(path, key=lambda item: item[0]):
                if _agrees_with_sklearn(self.models[fit.model_index], split, fit):
                    break
                del self.models[fit.model_index]


def _agrees_with_sklearn(model: Any, split: _PreparedSplit, fit: SharedFit) -> bool:
    rows = split.translator.rows
    with warnings.catch_warnings(action="ignore"):
        try:
            reference = clone(model).fit(rows.x.copy(), split.translator.y, sample_weight=rows.weights)
        except ValueError:
            return False
    if fit.scores is not None:
        difference = np.abs(reference.predict_proba(split.x_predict) - fit.scores).max()
        return bool(difference <= MAX_PROBE_DIFFERENCE)
    difference = np.abs(reference.predict(split.x_predict) - fit.values).max()
    return bool(difference <= MAX_PROBE_DIFFERENCE * rows.y.std())
