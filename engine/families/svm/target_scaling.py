"""SVR on the standardised target, for which C, epsilon and the tolerance are independent of its unit."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hpcval.engine.families.svm.model import SvmModel
from hpcval.engine.preprocessing.scaling import fit_target_standardization
from hpcval.engine.rows import Array, Rows
from hpcval.engine.settings import Params


class TargetScaling(NamedTuple):
    """The solver sees (y - mean) / deviation. The default is the identity."""

    mean: float = 0.0
    deviation: float = 1.0

    @classmethod
    def from_rows(cls, train: Rows, params: Params) -> TargetScaling:
        return (
            cls(*fit_target_standardization(train.y, train.weights)) if params.get("scale_target") else cls()
        )

    def scale_rows(self, rows: Rows) -> Rows:
        return rows if self == TargetScaling() else replace(rows, y=(rows.y - self.mean) / self.deviation)

    def unscale_predictions(self, y_pred: Array) -> Array:
        return y_pred if self == TargetScaling() else y_pred * self.deviation + self.mean

    def unscale_model(self, model: SvmModel) -> SvmModel:
        """Return the model in the target's units, so that prediction and export need no further step."""
        if self == TargetScaling():
            return model
        return replace(
            model,
            coefficients=model.coefficients * self.deviation,
            rho=model.rho * self.deviation - self.mean,
            prob_a=model.prob_a * self.deviation,
        )


def compute_leave_one_out_deviations(y: Array, weights: Array | None) -> Array:
    """Return the standard deviation of the centred `y` without each row, shape (row_count,)."""
    weights = np.ones(len(y)) if weights is None else weights
    with np.errstate(all="ignore"):
        total, first, second = ((terms.sum() - terms) for terms in (weights, weights * y, weights * y**2))
        return np.asarray(np.sqrt(second / total - (first / total) ** 2))
