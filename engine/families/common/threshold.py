"""A decision threshold on the positive class's score. All thresholds of a grid share one fit."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hpcval.engine.context import TaskContext
from hpcval.engine.errors import InputError
from hpcval.engine.families.common.wrapper import FamilyWrapper, drop_out_of_bag_scores
from hpcval.engine.family import FoldPredictions, Model, Prediction, ProblemSize
from hpcval.engine.rows import Array, Matrix, Rows
from hpcval.engine.scoring.out_of_fold import MAX_SCORE
from hpcval.engine.settings import Params, Setting
from hpcval.engine.splitting.folds import FoldSet


class ThresholdFamily(FamilyWrapper):
    """A candidate also names its positive class, under "positive", since its predictions depend on it."""

    setting = Setting(
        "threshold",
        "real",
        "Two classes: predict the positive class where its probability is at least this. It makes an SVM's "
        "`probability` true by default; without probabilities, it applies to the decision value.",
        minimum=-1e30,
        maximum=1e30,
        only={"task": ("classification",)},
    )
    param_names = ("threshold", "positive")

    def resolve_wrapper_params(self, params: Params, rows: Rows) -> Params:
        threshold = params["threshold"]
        positive_name = rows.classes[rows.require_positive_index("threshold")]
        if self.calibrated(params) and not 0 <= threshold <= 1:
            raise InputError(
                f"threshold = {threshold:g} is not a probability; write a number from 0 to 1, or, for an "
                "SVM's decision value, set probability = false"
            )
        return {"threshold": threshold, "positive": positive_name}

    def get_base_problem_size(self, problem_size: ProblemSize) -> ProblemSize:
        return problem_size

    def get_folds_per_task(self, candidates: Sequence[Params], problem_size: ProblemSize) -> int:
        return self.base_family.get_folds_per_task(self.list_base_candidates(candidates), problem_size)

    def fit(self, train: Rows, params: Params, context: TaskContext) -> Model:
        model = self.base_family.fit(train, self.get_base_params(params), context)
        return replace(model, note=model.note | {"positive_index": train.classes.index(params["positive"])})

    def predict(
        self, model: Model, params: Params, x: Matrix, context: TaskContext, with_scores: bool
    ) -> Prediction:
        scores = super().predict(model, params, x, context, True).scores
        assert scores is not None
        y_pred = apply_threshold(scores, params["threshold"], model.note["positive_index"])
        return Prediction(y_pred, scores if with_scores else None)

    def score_folds(
        self, folds: FoldSet, candidates: Sequence[Params], context: TaskContext, with_scores: bool
    ) -> FoldPredictions:
        base_candidates = self.list_base_candidates(candidates)
        base_predictions = self.base_family.score_folds(folds, base_candidates, context, True)
        base_indices = [base_candidates.index(self.get_base_params(params)) for params in candidates]
        predictions = derive_thresholded(base_predictions, base_indices, candidates, folds.rows.classes)
        return predictions if with_scores else replace(predictions, scores=None)


def enable_probabilities_by_default(setting: Setting) -> Setting:
    """Return `setting` for a model with a threshold, which users read as a probability."""
    return replace(setting, default=True) if setting.name == "probability" else setting


def derive_thresholded(
    source: FoldPredictions, source_indices: list[int], candidates: Sequence[Params], classes: tuple[str, ...]
) -> FoldPredictions:
    """Return the predictions of `candidates`, each from the class scores at its index in `source`."""
    assert source.scores is not None
    scores, source_notes = source.scores[source_indices], drop_out_of_bag_scores(source).notes
    values = [
        apply_threshold(candidate_scores, params["threshold"], classes.index(params["positive"]))
        for candidate_scores, params in zip(scores, candidates, strict=True)
    ]
    notes = {
        (index, fold_index): source_notes[source_index, fold_index]
        for index, source_index in enumerate(source_indices)
        for fold_index in range(source.converged.shape[1])
        if (source_index, fold_index) in source_notes
    }
    return FoldPredictions(np.stack(values), source.converged[source_indices], scores, notes)


def apply_threshold(scores: Array, threshold: float, positive_index: int) -> Array:
    """Return class indices for `scores`, shape (row_count, 2), compared in their stored precision."""
    positive_scores = scores[:, positive_index].clip(-MAX_SCORE, MAX_SCORE).astype(np.float32)
    positive_mask = positive_scores >= np.float32(threshold)
    return np.where(positive_mask, positive_index, 1 - positive_index).astype(np.int32)
