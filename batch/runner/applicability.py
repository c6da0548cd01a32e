"""Fit the area of applicability of a run's final model."""

from functools import partial
from typing import Any

import numpy as np

from hpcval.batch.experiment.plan import Plan
from hpcval.batch.parallel.pool import Pool
from hpcval.batch.results.final_models import FinalModel
from hpcval.engine.context import TaskContext
from hpcval.engine.patches import PatchMatrix
from hpcval.engine.rows import Array, Matrix, dense
from hpcval.engine.statistics.applicability import AreaOfApplicability, compute_feature_weights


def fit_applicability(plan: Plan, final_model: FinalModel, pool: Pool) -> AreaOfApplicability:
    """Use the model's input features, the non-test rows and the run's own folds."""
    features = plan.training_data.get_rows(final_model.candidate.preprocess).x
    x: Any = features if isinstance(features, PatchMatrix) else dense(features)
    return AreaOfApplicability.fit(x, pool.run_single(partial(_compute_weights, final_model, x)), plan.splits)


def _compute_weights(final_model: FinalModel, x: Array, context: TaskContext) -> Array:
    def predict_outputs(rows: Matrix) -> Array:
        """Return the class scores, else an indicator of each class, else the predicted values."""
        prediction = final_model.predict(rows, bool(final_model.classes), context)
        if prediction.scores is not None:
            return prediction.scores
        if final_model.classes:
            return np.equal.outer(prediction.values, range(len(final_model.classes))).astype(float)
        return prediction.values

    return compute_feature_weights(x, predict_outputs)
