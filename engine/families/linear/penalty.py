"""The elastic net penalty and its regularisation paths:

    lambda * sum_j v_j (l1_ratio |w_j| + (1 - l1_ratio) w_j^2 / 2)

for coefficients w and penalty factors v.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hpcval.engine.families.linear.basis import PolynomialBasis
from hpcval.engine.families.linear.losses import build_loss, is_poisson
from hpcval.engine.families.linear.settings import (
    AUTO_LAMBDA_COUNT,
    DEFAULT_L1_RATIO,
    DEFAULT_ORDER_WEIGHTS,
    DEFAULT_PENALTY,
)
from hpcval.engine.preprocessing.scaling import compute_column_variances
from hpcval.engine.rows import Array, Rows
from hpcval.engine.settings import Params


@dataclass(frozen=True)
class Penalty:
    """The parameters of the penalty other than lambda, which all candidates on a path share."""

    kind: str
    l1_ratio: float
    order_weights: str

    @classmethod
    def from_params(cls, params: Params) -> Penalty:
        kind = params.get("penalty", DEFAULT_PENALTY) if params.get("lambda") else "none"
        if kind == "none":
            return cls(kind, 0.0, "uniform")
        if kind == "elastic":
            l1_ratio = params.get("l1_ratio", DEFAULT_L1_RATIO)
        else:
            l1_ratio = 1.0 if kind == "l1" else 0.0
        return cls(kind, l1_ratio, params.get("order_weights", DEFAULT_ORDER_WEIGHTS))

    def compute_factors(self, basis: PolynomialBasis) -> Array:
        """Return the penalty factors v, shape (term_count,)."""
        orders = basis.compute_term_orders()
        factors = {"uniform": np.ones(len(orders)), "low": orders, "high": basis.degree + 1 - orders}
        return factors[self.order_weights].astype(float)


class RegularizationPath(NamedTuple):
    penalty: Penalty
    candidate_indices: list[int]
    lambdas: Array
    """The lambda of each of `candidate_indices`, in decreasing order."""


def group_into_paths(candidates: Sequence[Params]) -> list[RegularizationPath]:
    """Return one path for each distinct `Penalty` among `candidates`."""
    penalties = [Penalty.from_params(params) for params in candidates]
    lambdas = np.array(
        [
            0.0 if penalty.kind == "none" else params["lambda"]
            for penalty, params in zip(penalties, candidates, strict=True)
        ]
    )
    indices_by_penalty: dict[Penalty, list[int]] = {}
    for candidate_index in np.argsort(-lambdas, kind="stable").tolist():
        indices_by_penalty.setdefault(penalties[candidate_index], []).append(candidate_index)
    return [
        RegularizationPath(penalty, indices, lambdas[indices])
        for penalty, indices in indices_by_penalty.items()
    ]


def compute_auto_lambdas(rows: Rows, params: Params) -> list[float]:
    """Return the log-spaced, decreasing values for lambda = "auto".

    With an L1 part, they span three decades from the smallest lambda at which all coefficients are 0.
    For L2, they span eight decades from 1,000 times the mean non-zero eigenvalue of the terms' covariances,
    which the Poisson loss multiplies by the mean target.
    """
    basis, penalty = PolynomialBasis.from_params(params, rows.x.shape[1]), Penalty.from_params(params)
    x, penalty_factors = basis.expand_features(rows.x), penalty.compute_factors(basis)
    if penalty.l1_ratio:
        loss = build_loss(rows, params)
        gradient = loss.compute_residuals(loss.target_means[:, None]) @ x
        lambda_max, decade_count = (np.abs(gradient) / penalty_factors).max(initial=0) / penalty.l1_ratio, 3
    else:
        curvature = rows.y.mean() if is_poisson(params) else 1
        lambda_max, decade_count = (
            1e3 * curvature * (compute_column_variances(x) / penalty_factors).sum() / min(x.shape),
            8,
        )
    if not 0 < lambda_max < np.inf:
        lambda_max = 1.0
    # The last bits differ between CPUs; rounding keeps them out of the candidates' cache keys.
    return [
        float(f"{lambda_:.7g}") for lambda_ in lambda_max * np.logspace(0, -decade_count, AUTO_LAMBDA_COUNT)
    ]
