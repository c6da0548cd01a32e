"""The statistics that svm-train and svm-predict print. Scripts parse them, so they match LIBSVM's text."""

from collections.abc import Iterator
from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np

from hpcval.batch.libsvm.svm_params import SVM_DEFAULTS
from hpcval.batch.libsvm.svm_problem import SvmProblem
from hpcval.engine.context import TaskContext
from hpcval.engine.families.svm.model import SvmModel
from hpcval.engine.families.svm.prediction import compute_decision_values
from hpcval.engine.rows import Array


class _DualSolution(NamedTuple):
    """The solution for one pair of classes, or the only solution for regression and one-class."""

    alphas: list[Array]
    """The absolute coefficients: one array for each class of the pair, or a single array."""
    class_indices: list[int]
    row_count: int


def format_regression_scores(y_true: Array, y_pred: Array) -> list[str]:
    """Return the lines with the mean squared error and the squared correlation coefficient."""
    centred_true, centred_pred = y_true - y_true.mean(), y_pred - y_pred.mean()
    with np.errstate(all="ignore"):
        variance_product = (centred_true @ centred_true) * (centred_pred @ centred_pred)
        squared_correlation = (centred_true @ centred_pred) ** 2 / variance_product
        mean_squared_error = np.mean((y_pred - y_true) ** 2)
    return [
        f"Mean squared error = {mean_squared_error:g}",
        f"Squared correlation coefficient = {squared_correlation:g}",
    ]


def format_training_summary(problem: SvmProblem, svm: SvmModel) -> Iterator[str]:
    """Yield svm-train's lines: a block for each pair of classes, or one for regression and one-class."""
    params, svm_type = problem.params, problem.svm_type
    penalty = params.get("C", SVM_DEFAULTS["C"])
    class_weights = [params.get("class_weight", {}).get(label, 1.0) for label in problem.rows.classes]
    for pair_index, (alphas, class_indices, row_count) in enumerate(_iter_dual_solutions(problem, svm)):
        alpha_sum = sum(alpha.sum() for alpha in alphas)
        upper_bounds = [penalty * class_weights[index] for index in class_indices] or [penalty]
        yield f"*\noptimization finished, #iter = {svm.iteration_counts[pair_index]}"
        if svm_type == "nu_svc":
            upper_bounds = [alpha_sum / (params["nu"] * row_count)] * 2
            yield f"C = {upper_bounds[0]:f}"
        elif svm_type == "nu_svr":
            yield f"epsilon = {_compute_nu_svr_epsilon(problem, svm):f}"
        elif svm_type != "one_class" and upper_bounds[0] == upper_bounds[-1] > 0:
            yield f"nu = {alpha_sum / (upper_bounds[0] * row_count):f}"
        yield f"obj = {svm.objectives[pair_index]:f}, rho = {svm.rho[pair_index]:f}"
        bounded_count = sum(
            np.sum((alpha > 0) & (alpha >= bound * (1 - 1e-9)))
            for alpha, bound in zip(alphas, upper_bounds, strict=True)
        )
        yield f"nSV = {sum(map(np.count_nonzero, alphas))}, nBSV = {bounded_count}"
    if svm_type.endswith("svc"):
        yield f"Total nSV = {len(svm.support_indices)}"
    elif len(svm.prob_a):
        yield format_noise_model(svm)


def format_noise_model(svm: SvmModel) -> str:
    """Return the description of a regression model's Laplace noise."""
    return (
        "Prob. model for test data: target value = predicted value + z,\n"
        f"z: Laplace distribution e^(-|z|/sigma)/(2sigma),sigma={svm.prob_a[0]:g}"
    )


def _iter_dual_solutions(problem: SvmProblem, svm: SvmModel) -> Iterator[_DualSolution]:
    alphas, class_sizes = np.abs(svm.coefficients), problem.rows.compute_class_sizes()
    if not len(svm.classes):
        yield _DualSolution([alphas[0]], [], len(problem.rows))
    class_slices = [slice(*bounds) for bounds in pairwise([0, *np.cumsum(svm.support_counts).tolist()])]
    for i, j in combinations(range(len(class_slices)), 2):
        pair_alphas = [alphas[j - 1, class_slices[i]], alphas[i, class_slices[j]]]
        yield _DualSolution(pair_alphas, [i, j], class_sizes[i] + class_sizes[j])


def _compute_nu_svr_epsilon(problem: SvmProblem, svm: SvmModel) -> float:
    """Return the absolute residual of the support vector furthest from its bound, which is on the tube."""
    if not len(svm.support_indices):
        return 0.0
    row_indices = svm.support_indices[[np.abs(svm.coefficients[0]).argmin()]]
    y_pred = compute_decision_values(svm, problem.rows.x[row_indices], TaskContext())
    return float(np.abs(y_pred - problem.y_true[row_indices]).item())
