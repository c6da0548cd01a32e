"""Base class for families in which one fit yields several candidates, such as its first epochs or trees."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

from hpcval.engine.context import Checkpoint, TaskContext
from hpcval.engine.families.common.hyperparameters import group_differing_only_in
from hpcval.engine.family import Family, FoldPredictions, Model, Prediction, ProblemSize
from hpcval.engine.rows import Matrix, Rows
from hpcval.engine.settings import Params
from hpcval.engine.splitting.folds import Fold, FoldSet

MAX_FOLDS_WITH_CURVES = 10
"""Later folds store no training curve; under leave-one-out the curves would outweigh the predictions."""


class StagedFamily(Family):
    stage_names: ClassVar[tuple[str, ...]]
    """The hyperparameters whose smaller values are intermediate stages of the fit with the largest value."""

    @abstractmethod
    def fit_stages(
        self, train: Rows, candidates: Sequence[Params], context: TaskContext, validation_rows: Rows | None
    ) -> list[Model]:
        """Return a model for each of `candidates`, which differ only in `stage_names`.

        `validation_rows` may be used only to record the training curve.
        """

    @abstractmethod
    def predict_stages(
        self, models: Sequence[Model], params: Params, x: Matrix, context: TaskContext, with_scores: bool
    ) -> list[Prediction]:
        """Return a prediction for each of `models`, which come from one call of `fit_stages`.

        `params` are the hyperparameters of one of them.
        """

    def get_path_names(self) -> tuple[str, ...]:
        return self.stage_names

    def random(self, params: Params) -> bool:
        return True

    def fit(self, train: Rows, params: Params, context: TaskContext) -> Model:
        return self.fit_stages(train, [params], context, None)[0]

    def predict(
        self, model: Model, params: Params, x: Matrix, context: TaskContext, with_scores: bool
    ) -> Prediction:
        return self.predict_stages([model], params, x, context, with_scores)[0]

    def chains(self, candidates: Sequence[Params], problem_size: ProblemSize) -> list[list[int]]:
        return group_differing_only_in(candidates, *self.stage_names)

    def score(
        self,
        fold: Fold,
        candidates: Sequence[Params],
        context: TaskContext,
        with_scores: bool,
        validation_rows: Rows | None = None,
    ) -> FoldPredictions:
        models = self.fit_stages(fold.train, candidates, context, validation_rows)
        return FoldPredictions.from_models(
            models, self.predict_stages(models, candidates[0], fold.x_predict, context, with_scores)
        )

    def score_folds(
        self, folds: FoldSet, candidates: Sequence[Params], context: TaskContext, with_scores: bool
    ) -> FoldPredictions:
        if len(folds.fold_indices) > 1:
            # A multi-fold task is about 1% of the work, and its checkpoint would hold every fold's models.
            context = replace(context, checkpoint=Checkpoint())

        def evaluate_fold(fold_index: int) -> FoldPredictions:
            fold = folds.prepare_fold(fold_index, context)
            y_true = folds.rows.y[folds.splits.get_validation_indices(fold_index)]
            validation_rows = Rows(fold.x_predict[: len(y_true)], y_true, folds.rows.classes)
            fold_context = context.with_prefix(f"fold{fold_index}")
            result = self.score(fold, candidates, fold_context, with_scores, validation_rows)
            if fold_index >= MAX_FOLDS_WITH_CURVES:
                for note in result.notes.values():
                    note.pop("curve", None)
            return result

        return FoldPredictions.from_folds([evaluate_fold(fold_index) for fold_index in folds.fold_indices])
