"""Probability estimates by LIBSVM's method.

Platt's sigmoid is fitted by the Newton method of Lin, Lin and Weng (2007) to decision values from an inner
5-fold cross-validation. The pairwise probabilities are coupled by the second method of Wu, Lin and Weng
(2004).
"""

from collections.abc import Sequence

import numpy as np

from hpcval.engine.context import TaskContext
from hpcval.engine.families.svm.decision_function import compute_training_decision_values
from hpcval.engine.families.svm.solver import Solver, Workspace
from hpcval.engine.families.svm.training_set import BinaryProblem
from hpcval.engine.rows import Array

INNER_FOLD_COUNT = 5
CONSTANT_FUNCTION_SLOPE = -30.0
"""The probA that gives a class of weight 0 a negligible probability."""


def fit_probability_parameters(
    solver: Solver,
    problem: BinaryProblem,
    c_values: Sequence[float],
    workspace: Workspace | None,
    context: TaskContext,
    is_classification: bool,
) -> Array:
    """Return LIBSVM's probA and probB for each C, with shape (c_count, 2)."""
    if problem.dual.constant_value is not None:
        return np.tile([CONSTANT_FUNCTION_SLOPE, 0], (len(c_values), 1))
    fold_indices = assign_inner_folds(problem, context.seed, is_classification)
    decision_values = np.zeros((len(c_values), len(problem.y)))
    for fold_index in range(min(INNER_FOLD_COUNT, len(problem.y))):
        validation_indices, weights = np.flatnonzero(fold_indices == fold_index), problem.weights.copy()
        weights[validation_indices] = 0
        training_targets = np.unique(problem.y[weights > 0])
        if len(training_targets) < 2:
            decision_values[:, validation_indices] = training_targets.sum()
            continue
        dual = problem.build_dual(weights)
        solution = solver.solve(
            dual, c_values, workspace, context.with_prefix(f"inner{fold_index}").checkpoint
        )
        fold_values = compute_training_decision_values(dual, solution)
        decision_values[:, validation_indices] = fold_values[:, validation_indices]
    decision_values = np.nan_to_num(decision_values, posinf=0, neginf=0)
    if is_classification:
        return np.array([fit_sigmoid(values, problem.y > 0) for values in decision_values])
    return np.array([(_estimate_laplace_scale(problem.y - values), 0) for values in decision_values])


def assign_inner_folds(problem: BinaryProblem, seed: int, is_classification: bool) -> Array:
    """Return each row's fold index, stratified by class. Groups are kept whole if each class has enough."""
    strata = problem.y > 0 if is_classification else np.ones(len(problem.y), bool)
    unit_ids = np.arange(len(strata))
    if problem.groups is not None:
        min_group_count = min(len(np.unique(problem.groups[strata == value])) for value in np.unique(strata))
        if min_group_count >= INNER_FOLD_COUNT:
            unit_ids = problem.groups
    _, first_rows, unit_indices = np.unique(unit_ids, return_index=True, return_inverse=True)
    order = np.random.RandomState(seed).permutation(len(first_rows))
    order = order[np.argsort(strata[first_rows[order]], kind="stable")]
    fold_indices: Array = np.argsort(order)[unit_indices] % INNER_FOLD_COUNT
    return fold_indices


def _estimate_laplace_scale(residuals: Array) -> float:
    """Return the mean absolute residual, excluding residuals beyond five standard deviations."""
    magnitudes = np.abs(residuals)
    return float(magnitudes[magnitudes <= 5 * np.sqrt(2) * magnitudes.mean()].mean())


def fit_sigmoid(decision_values: Array, positive_mask: Array) -> Array:
    """Return the maximum-likelihood (A, B) of 1 / (1 + exp(A * value + B)) on Platt's smoothed targets."""
    positive_count, negative_count = positive_mask.sum(), (~positive_mask).sum()
    targets = np.where(positive_mask, (positive_count + 1) / (positive_count + 2), 1 / (negative_count + 2))
    design = np.column_stack([decision_values, np.ones(len(decision_values))])

    def compute_loss(parameters: Array) -> float:
        linear_predictor = design @ parameters
        return float((np.logaddexp(0, linear_predictor) - (1 - targets) * linear_predictor).sum())

    parameters = np.array([0.0, np.log((negative_count + 1) / (positive_count + 1))])
    for _ in range(100):
        probabilities = _compute_platt_sigmoid(design @ parameters)
        gradient = design.T @ (targets - probabilities)
        if np.abs(gradient).max() < 1e-5:
            break
        hessian = design.T @ (design * (probabilities * (1 - probabilities))[:, None])
        direction, loss = -np.linalg.lstsq(hessian, gradient)[0], compute_loss(parameters)
        for halving_count in range(34):  # Backtracking line search with the Armijo condition.
            step_size = 0.5**halving_count
            trial = parameters + step_size * direction
            if compute_loss(trial) < loss + 1e-4 * step_size * gradient @ direction:
                parameters = trial
                break
        else:
            break
    return parameters


def _compute_platt_sigmoid(z: Array) -> Array:
    """Return 1 / (1 + exp(z)) without overflow."""
    probabilities: Array = np.exp(-np.logaddexp(0, z))
    return probabilities


def compute_class_probabilities(
    decision_values: Array, prob_a: Array, prob_b: Array, class_count: int
) -> Array:
    """Couple decision values of shape (row_count, pair_count) into probabilities (row_count, class_count).

    With r_ij the probability that class i beats class j, p minimises the sum of (r_ji p_i - r_ij p_j)^2.
    """
    pair_probabilities = _compute_platt_sigmoid(decision_values * prob_a + prob_b).clip(1e-7, 1 - 1e-7)
    class_i, class_j = np.triu_indices(class_count, 1)
    r = np.zeros((len(decision_values), class_count, class_count))
    r[:, class_i, class_j] = pair_probabilities
    r[:, class_j, class_i] = 1 - pair_probabilities
    diagonal = np.arange(class_count)
    kkt_matrix = np.ones((len(decision_values), class_count + 1, class_count + 1))
    kkt_matrix[:, :-1, :-1] = -r * r.transpose(0, 2, 1)
    kkt_matrix[:, diagonal, diagonal] = (r**2).sum(axis=1)
    kkt_matrix[:, -1, -1] = 0
    probabilities: Array = np.linalg.solve(kkt_matrix, np.eye(class_count + 1)[-1])[:, :-1].clip(0, 1)
    return probabilities
