"""Regularisation paths without an L1 part, by L-BFGS with an approximate Hessian as its initial matrix.

An iteration costs two passes over the design matrix. The approximate Hessian and the L-BFGS pairs serve many
lambdas, and each starting point is extrapolated from the previous solutions.
"""

from collections import deque
from collections.abc import Iterator
from math import log, prod

import numpy as np

from hpcval.engine.context import CancellationToken
from hpcval.engine.families.linear.bindings import lib
from hpcval.engine.families.linear.linear_operator import DesignOperator
from hpcval.engine.families.linear.loss_evaluator import LossEvaluator
from hpcval.engine.families.linear.losses import Loss, SquaredLoss
from hpcval.engine.families.linear.preconditioners import (
    MAX_SOFTMAX_HESSIAN_ORDER,
    Preconditioner,
    choose_preconditioner,
)
from hpcval.engine.rows import Array, Matrix

MAX_ITERATIONS = 10_000
TOLERANCE = 1e-9
"""The bound on each gradient component, relative to its column's scale and the residual scale."""
LARGE_PROBLEM_SIZE = 2**18
"""Above this many multiplications per pass, a fit stops at both of the following tolerances instead."""
LARGE_PROBLEM_TOLERANCE = 1e-5
GAP_TOLERANCE = 1e-11
"""The bound on the objective's estimated distance from its minimum, relative to the objective's scale."""
SOFTMAX_GAP_TOLERANCE = 1e-10
"""The bounds follow the accuracy of glmnet's default, which is lower with several outputs.

A short path keeps `GAP_TOLERANCE`, since its approximate Hessian underestimates the distance.
"""
EXTRAPOLATION_POINTS = 5
MAX_PAIR_COUNT = 30
MAX_BACKTRACKS = 60
REFINEMENT_ITERATION = 25
"""If one lambda takes this many iterations, the path continues with a better preconditioner."""
COEFFICIENTS_PER_LAMBDA = 64
"""With more, a large problem's path is too short to repay the cost of an exact softmax Hessian."""
SLOW_CONTRACTION = 0.1
"""An iteration is slow if it multiplies the gradient by more than this."""


class L2Solver:
    """The solver for one design matrix `x`, whose column 0 is the intercept's column of ones.

    `x` ends with rows of zeros, up to `get_padded_row_count`. Coefficients have shape (output_count,
    column_count), and start at `initial_coef` or the intercept-only model. The penalty `l2` has shape
    (column_count,).
    """

    def __init__(
        self, x: Matrix, loss: Loss, cancellation: CancellationToken, initial_coef: Array | None = None
    ) -> None:
        value_count = len(loss.sample_weight) * x.shape[1] if isinstance(x, np.ndarray) else x.nnz
        self.is_large = value_count * len(loss.targets) > LARGE_PROBLEM_SIZE
        self.operator, self.cancellation = DesignOperator(x), cancellation
        self.loss = loss.pad_rows(x.shape[0])
        self.column_scales = np.sqrt(self.operator.sum_squares(self.loss.sample_weight[None])[0])
        self.column_scales[self.column_scales == 0] = 1
        # Each pair costs about as much as a pass over 4 values per column, so short columns get fewer.
        pair_count = min(MAX_PAIR_COUNT, 1 + x.size // (16 * x.shape[1]))
        self.pairs: deque[tuple[Array, Array]] = deque(maxlen=pair_count)
        """The latest steps, and the changes that they caused in `gradient`."""
        self.slow_iteration_count = np.inf
        if initial_coef is None:
            initial_coef = np.zeros((len(loss.targets), x.shape[1]))
            initial_coef[:, 0] = loss.fit_intercepts()
        self.coef, self.evaluator = initial_coef, LossEvaluator(self.loss)
        raw_prediction = self.operator.apply(self.coef)
        self.evaluator.evaluate_trial(raw_prediction, 0, raw_prediction)
        self.evaluator.accept_trial()
        self.gradient = self.operator.apply_transpose(self.evaluator.state.residuals)
        """The gradient of the loss alone."""

    def solve_path(self, lambdas: Array, penalty_factors: Array) -> Iterator[tuple[Array, bool]]:
        """Yield `(coef, converged)` for each of `lambdas`. `penalty_factors` excludes the intercept."""
        is_short_path = (
            self.is_large
            and len(lambdas) * COEFFICIENTS_PER_LAMBDA < self.coef.size <= MAX_SOFTMAX_HESSIAN_ORDER
        )
        self.preconditioner: Preconditioner = choose_preconditioner(
            self.operator, self.loss, self.column_scales, self.cancellation, is_short_path
        )
        is_strict = len(self.coef) == 1 or is_short_path
        self.max_gap = (GAP_TOLERANCE if is_strict else SOFTMAX_GAP_TOLERANCE) * self.loss.objective_scale
        history: dict[float, Array] = {}
        for lambda_ in lambdas.tolist():
            l2, abscissa = np.append(0.0, lambda_ * penalty_factors), log(lambda_ or 1)
            history = dict([*history.items()][-EXTRAPOLATION_POINTS:])
            if len(history) > 1:
                direction = _center_outputs(_extrapolate_path(history, abscissa) - self.coef)
                decrease = -np.vdot(self.gradient + l2 * self.coef, direction)
                self._take_step(direction, decrease, l2, is_extrapolation=True)
            history[abscissa], converged = self._minimize(l2)
            yield history[abscissa], converged

    def _minimize(self, l2: Array) -> tuple[Array, bool]:
        """Return `(coef, converged)`."""
        previous_decrease, step_size = np.inf, 1.0
        for iteration in range(MAX_ITERATIONS):
            if (
                iteration == REFINEMENT_ITERATION
                and (refined := self.preconditioner.refine()) is not self.preconditioner
            ):
                self.preconditioner, self.slow_iteration_count = refined, np.inf
            if is_rebuilt := self.slow_iteration_count > self.preconditioner.build_cost:
                self.preconditioner.build(self.loss.compute_means(self.evaluator.state.raw_prediction))
                self.slow_iteration_count = 0
                if self.preconditioner.is_exact:
                    self.pairs.clear()
            if is_rebuilt or not iteration:
                self.preconditioner.set_penalty(l2)
            descent = -l2 * self.coef
            descent -= self.gradient
            direction = self._compute_direction(descent, l2)
            decrease = np.vdot(descent, direction)  # Twice the estimated distance from the minimum.
            if self.is_large and abs(decrease) <= 2 * self.max_gap:
                if self._compute_violation(descent) <= LARGE_PROBLEM_TOLERANCE:
                    # While the quadratic model is accurate, a last step needs no pass over the rows.
                    return self.coef + direction if 0.75 < step_size < 1.5 else self.coef, True
            elif not self.is_large and self._compute_violation(descent) <= TOLERANCE:
                return self.coef, True
            self.slow_iteration_count += decrease > SLOW_CONTRACTION**2 * previous_decrease
            previous_decrease, step_size = decrease, self._take_step(direction, decrease, l2)
            if not step_size:
                if is_rebuilt and not self.pairs:
                    break
                self.pairs.clear()
                self.slow_iteration_count = np.inf
        return self.coef, False

    def _compute_violation(self, descent: Array) -> float:
        return float((np.abs(descent) / self.column_scales).max() / self.loss.residual_scale)

    def _compute_direction(self, descent: Array, l2: Array) -> Array:
        """Multiply `descent` by the inverse Hessian of L-BFGS, with the two-loop recursion."""
        terms = []
        for step, loss_change in reversed(self.pairs):
            change = l2 * step
            change += loss_change
            if (curvature := np.vdot(step, change)) > 0:
                alpha = np.vdot(step, descent) / curvature
                descent = descent - alpha * change
                terms.append((step, change, curvature, alpha))
        direction = self.preconditioner.solve(descent)
        for step, change, curvature, alpha in reversed(terms):
            direction += (alpha - np.vdot(change, direction) / curvature) * step
        return _center_outputs(direction)

    def _take_step(
        self, direction: Array, decrease: float, l2: Array, is_extrapolation: bool = False
    ) -> float:
        """Search along `direction`, where the objective's slope is -`decrease`. Return the step size, or 0.

        The tests for a decrease are those of `search_line` in engine/csrc/glm_solver.c. An extrapolation is
        taken in full if it ends near the minimum along its line.
        """
        self.cancellation.check()
        change, penalty_curvature = self.operator.apply(direction), np.vdot(l2 * direction, direction)
        curvature = self.evaluator.compute_curvature(change) + penalty_curvature
        if not (decrease > 0 and 0 < curvature < np.inf):
            return 0
        step_size, max_slope = float(decrease / curvature), 0.0
        if is_extrapolation and 0.75 < step_size < 1.5:
            step_size, max_slope = 1.0, decrease / 10
        max_change = 0 if isinstance(self.loss, SquaredLoss) else max(change.max(), 0) - min(change.min(), 0)
        state, trial_state = self.evaluator.state, self.evaluator.trial_state
        for _ in range(MAX_BACKTRACKS):
            self.evaluator.evaluate_trial(state.raw_prediction, step_size, change)
            slope = -np.inf
            if not step_size * max_change <= 1:
                loss_slope_change = np.vdot(trial_state.residuals - state.residuals, change)
                slope = loss_slope_change + step_size * penalty_curvature - decrease
            if slope <= max_slope:
                step, gradient = step_size * direction, self.operator.apply_transpose(trial_state.residuals)
                self.pairs.append((step, gradient - self.gradient))
                self.coef, self.gradient = self.coef + step, gradient
                self.evaluator.accept_trial()
                return step_size
            step_size *= max(0.1, 0.95 * decrease / (decrease + slope))
        return 0


def get_padded_row_count(row_count: int) -> int:
    return int(row_count + -row_count % lib.GLM_ROW_MULTIPLE)


def _center_outputs(direction: Array) -> Array:
    """Subtract the mean over the classes in place. It does not affect a softmax, and is 0 at the optimum."""
    if len(direction) > 1:
        direction -= direction.sum(axis=0) / len(direction)
    return direction


def _extrapolate_path(history: dict[float, Array], abscissa: float) -> Array:
    """Evaluate at `abscissa` the Lagrange polynomial through the points of `history`."""
    lagrange_weights = [
        prod((abscissa - other) / (node - other) for other in history if other != node) for node in history
    ]
    return np.tensordot(lagrange_weights, [*history.values()], 1)
