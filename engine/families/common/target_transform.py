"""Regression on the logarithm of the target, with predictions in the target's own unit."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hpcval.engine.context import TaskContext
from hpcval.engine.errors import InputError
from hpcval.engine.families.common.wrapper import RowTransformWrapper, drop_out_of_bag_scores
from hpcval.engine.family import FoldPredictions, Model, Prediction
from hpcval.engine.rows import Array, Matrix, Rows
from hpcval.engine.settings import Params, Setting
from hpcval.engine.splitting.folds import Fold

MAX_LOG_PREDICTION = 700
"""Keeps an extrapolated prediction finite."""


class TargetTransformFamily(RowTransformWrapper):
    setting = Setting(
        "target_transform",
        "choice",
        "Fit log(y) or log(1 + y), and transform the predictions back. Scores stay in the target's unit.",
        choices=("none", "log", "log1p"),
        only={"task": ("regression",)},
    )
    param_names = ("target_transform",)

    def check_setting(self, rows: Rows, value: Any) -> None:
        lower_bound, min_target = (0 if value == "log" else -1), rows.y.min()
        if min_target <= lower_bound:
            hint = 'use "log1p"' if min_target > -1 else "remove it"
            raise InputError(
                f"target_transform = {value!r} needs targets above {lower_bound}, and the smallest is "
                f"{min_target:g}; {hint}"
            )

    def apply_setting(self, rows: Rows, value: Any) -> Rows:
        return replace(rows, y=np.log(rows.y) if value == "log" else np.log1p(rows.y))

    def diagnose_params(self, params: Params, rows: Rows) -> str | None:
        return super().diagnose_params(params, self.apply_setting(rows, params["target_transform"]))

    def predict(
        self, model: Model, params: Params, x: Matrix, context: TaskContext, with_scores: bool
    ) -> Prediction:
        return Prediction(_invert_transform(super().predict(model, params, x, context, False).values, params))

    def score(
        self, fold: Fold, candidates: Sequence[Params], context: TaskContext, with_scores: bool
    ) -> FoldPredictions:
        predictions = drop_out_of_bag_scores(super().score(fold, candidates, context, with_scores))
        return replace(predictions, values=_invert_transform(predictions.values, candidates[0]))


def _invert_transform(values: Array, params: Params) -> Array:
    inverse = np.exp if params["target_transform"] == "log" else np.expm1
    return np.asarray(inverse(np.minimum(values, MAX_LOG_PREDICTION)))
