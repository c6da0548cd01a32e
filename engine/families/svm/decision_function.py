"""Conversion of a dual solution to LIBSVM's decision function: dual coefficients and rho."""

from typing import NamedTuple

import numpy as np

from hpcval.engine.families.svm.bindings import lib
from hpcval.engine.families.svm.dual import DualProblem
from hpcval.engine.families.svm.solver import Solution, Solver
from hpcval.engine.rows import Array

RHO_COLUMN = int(lib.SVM_INFO_MULTIPLIER)
MIN_MARGIN = 1e-9
"""With a smaller nu-SVC margin the classes are inseparable, and the decision values are rounding noise."""


class DecisionFunctions(NamedTuple):
    """The decision functions of one dual problem, one for each value of C."""

    coefficients: Array
    """Shape (c_count, row_count)."""
    info: Array
    """Shape (c_count, INFO_SIZE): `Solution.info`, with rho in RHO_COLUMN."""


def build_decision_functions(solver: Solver, dual: DualProblem, solution: Solution) -> DecisionFunctions:
    """Compute rho, undoing the two shifts that preserve precision: centred rows, and K - 1 for RBF."""
    # A pending checkpoint may still reference `solution`, so it must not be modified.
    coefficients, info = solution.coefficients, solution.info.copy()
    rho, margin = _compute_rho_and_margin(dual, info)
    if solver.points.rho_offsets is not None:
        rho += coefficients @ solver.points.rho_offsets[dual.point_indices]
    if solver.kernel.name == "rbf" and dual.initial_alpha is not None:
        alpha_sum = dual.initial_alpha.sum() if dual.second_group_start is None else 0.0
        rho += alpha_sum
        info[:, lib.SVM_INFO_OBJECTIVE] += alpha_sum**2 / 2
    if dual.is_nu_svc:
        info[:, lib.SVM_INFO_CONVERGED] *= dual.is_feasible & (margin > MIN_MARGIN)
        margin = np.where(margin > MIN_MARGIN, margin, 1)
        coefficients, rho = coefficients / margin[:, None], rho / margin
        info[:, lib.SVM_INFO_OBJECTIVE] /= margin**2
    info[:, RHO_COLUMN] = rho if (constant_value := dual.constant_value) is None else -constant_value
    return DecisionFunctions(coefficients, info)


def compute_training_decision_values(dual: DualProblem, solution: Solution) -> Array:
    """Return the decision values of all rows of `dual`, including zero-weight rows: (c_count, row_count)."""
    rho, margin = _compute_rho_and_margin(dual, solution.info)
    values: Array = (solution.outputs - rho[:, None]) / np.where(margin > MIN_MARGIN, margin, 1)[:, None]
    return values


def _compute_rho_and_margin(dual: DualProblem, info: Array) -> tuple[Array, Array]:
    """Return `(rho, margin)` such that the decision values are (outputs - rho) / margin."""
    first, second = info[..., lib.SVM_INFO_MULTIPLIER], info[..., lib.SVM_INFO_SECOND_MULTIPLIER]
    rho = -first if dual.second_group_start is None else -(first + second) / 2
    margin = (second - first) / 2 if dual.is_nu_svc else np.ones(rho.shape)
    return rho, margin
