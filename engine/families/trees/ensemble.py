"""The base class of forests and boosting, whose candidates share one encoding of a fold's training rows."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from hpcval.engine.context import SingleEntryCache, TaskContext
from hpcval.engine.families.common.staged import StagedFamily
from hpcval.engine.family import FoldPredictions, Model
from hpcval.engine.rows import Array, Rows
from hpcval.engine.settings import Params
from hpcval.engine.splitting.folds import Fold


class TreeEnsembleFamily(StagedFamily):
    scale = "none"
    accepts_missing_values = True

    @abstractmethod
    def fit_with_cache(
        self,
        train: Rows,
        candidates: Sequence[Params],
        context: TaskContext,
        validation_rows: Rows | None,
        cache: SingleEntryCache,
    ) -> list[Model]:
        """Do the work of `fit_stages`, and keep the encoding of `train` in `cache`."""

    def fit_stages(
        self, train: Rows, candidates: Sequence[Params], context: TaskContext, validation_rows: Rows | None
    ) -> list[Model]:
        return self.fit_with_cache(train, candidates, context, validation_rows, SingleEntryCache())

    def score(
        self,
        fold: Fold,
        candidates: Sequence[Params],
        context: TaskContext,
        with_scores: bool,
        validation_rows: Rows | None = None,
    ) -> FoldPredictions:
        models = self.fit_with_cache(fold.train, candidates, context, validation_rows, fold.cache)
        return FoldPredictions.from_models(
            models, self.predict_stages(models, candidates[0], fold.x_predict, context, with_scores)
        )


def normalize_weights(rows: Rows) -> tuple[Array, float]:
    """Return sample weights of mean 1, and the original mean. Absent or all-zero weights become ones."""
    if rows.weights is None or not rows.weights.any():
        return np.ones(len(rows)), 1.0
    mean_weight = float(rows.weights.mean())
    return rows.weights / mean_weight, mean_weight
