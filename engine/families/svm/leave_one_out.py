"""Leave-one-out cross-validation, warm-started from the solution on all rows (alpha seeding).

Removing a row that is not a support vector does not change the solution. For a support vector, the solver
starts from the full solution with that row's coefficient redistributed, and reuses its kernel cache.

With `scale_target`, a fold's standard deviation is r times that of all rows. Its problem is then that of all
rows with C, epsilon and the tolerance multiplied by r, so every fold is solved, from the scaled solution.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hpcval.engine.context import Checkpoint, TaskContext
from hpcval.engine.families.svm import planning
from hpcval.engine.families.svm.bindings import lib
from hpcval.engine.families.svm.decision_function import DecisionFunctions, build_decision_functions
from hpcval.engine.families.svm.dual import compute_svr_linear_term, fill_to_bounds
from hpcval.engine.families.svm.expansion import KernelExpansion
from hpcval.engine.families.svm.kernel import Kernel
from hpcval.engine.families.svm.solver import Solver, WarmStart, Workspace
from hpcval.engine.families.svm.target_scaling import TargetScaling, compute_leave_one_out_deviations
from hpcval.engine.families.svm.training import TrainedPath
from hpcval.engine.families.svm.training_set import BinaryProblem, TrainingSet
from hpcval.engine.family import FoldPredictions
from hpcval.engine.preprocessing import find_non_influential_rows, fit_preprocessing
from hpcval.engine.rows import Array
from hpcval.engine.settings import Params
from hpcval.engine.splitting.folds import FoldSet

FOLDS_PER_BATCH = 16
"""The number of refitted folds that are predicted in one matrix product."""
MIN_DEVIATION_RATIO = 0.1
"""A row whose removal shrinks the target's standard deviation more than this has its fold refitted."""


class SolutionUpdate(NamedTuple):
    """The change of one binary problem's solution at one C when a row is removed."""

    problem_index: int
    c_index: int
    changed_rows: Array
    coefficients: Array
    """The new coefficients of `changed_rows`."""
    info: Array


def can_warm_start(candidates: Sequence[Params]) -> bool:
    """Return whether `candidates` are one convex path whose dual problem is independent of the row count.

    The nu formulations, balanced class weights and probabilities all depend on the row count. A class of
    weight 0 has no solution to start from.
    """
    params, class_weight = candidates[0], candidates[0].get("class_weight") or {}
    return (
        params["formulation"] == "c"
        and class_weight != "balanced"
        and all(class_weight.values())
        and not params.get("probability")
        and planning.group_into_paths(candidates) == [list(range(len(candidates)))]
        and Kernel.from_params(params, 1).is_convex
    )


def evaluate_folds(
    folds: FoldSet, path: Sequence[Params], context: TaskContext, with_scores: bool
) -> dict[int, FoldPredictions]:
    """Return predictions by fold index, for the folds with the same preprocessing and classes as all rows."""
    rows, splits, params = folds.rows, folds.splits, path[0]
    eligible_mask = find_non_influential_rows(rows, folds.preprocess)
    if not eligible_mask.any():
        return {}
    target_scaling = TargetScaling.from_rows(rows, params)
    preprocessed = target_scaling.scale_rows(fit_preprocessing(rows, folds.preprocess)[1])
    deviations = np.ones(len(rows))
    if params.get("scale_target"):
        deviations = compute_leave_one_out_deviations(preprocessed.y, rows.weights)
        eligible_mask &= deviations > MIN_DEVIATION_RATIO
    training_set = TrainingSet(preprocessed, params["kernel"], is_one_class=False)
    point_indices = np.full(len(rows), -1)
    point_indices[training_set.row_indices] = np.arange(len(training_set))
    if training_set.class_names:
        eligible_mask &= np.isin(rows.y, training_set.classes[training_set.class_sizes > 1])
    point_by_fold = {}
    for fold_index in folds.fold_indices:
        row_index = splits.prediction_indices[splits.get_fold_slice(fold_index)][0]
        if eligible_mask[row_index]:
            point_by_fold[fold_index] = int(point_indices[row_index])
    held_out_points = np.array(list(point_by_fold.values()))
    c_values = planning.get_c_values(path, rows)
    full_path, updates = _refit_without_each(
        training_set, params, c_values, held_out_points, deviations[training_set.row_indices], context
    )
    expansion = KernelExpansion(training_set.x, training_set.class_sizes, params["kernel"])
    output_classes = np.arange(len(rows.classes))

    def predict_folds(
        fold_indices: list[int], models: TrainedPath, model_stride: int
    ) -> Iterator[tuple[int, FoldPredictions]]:
        """The models of the k-th fold in `fold_indices` start at index k * model_stride."""
        x = preprocessed.x[splits.prediction_indices[splits.get_positions(fold_indices)]]
        y_pred, scores = models.build_predictor(expansion).predict(x, context, output_classes, with_scores)
        y_pred = target_scaling.unscale_predictions(y_pred)
        converged, end = models.converged[:, None], 0
        for position, fold_index in enumerate(fold_indices):
            fold_slice = splits.get_fold_slice(fold_index)
            begin, end = end, end + fold_slice.stop - fold_slice.start
            model_slice = slice(position * model_stride, position * model_stride + len(path))
            fold_scores = None if scores is None else scores[model_slice, begin:end]
            yield (
                fold_index,
                FoldPredictions(y_pred[model_slice, begin:end], converged[model_slice], fold_scores),
            )

    changed_folds = [index for index, point in point_by_fold.items() if point in updates]
    unchanged_folds = [index for index, point in point_by_fold.items() if point not in updates]
    results = dict(predict_folds(unchanged_folds, full_path, 0)) if unchanged_folds else {}
    for start in range(0, len(changed_folds), FOLDS_PER_BATCH):
        batch = changed_folds[start : start + FOLDS_PER_BATCH]
        updates_by_fold = [updates[point_by_fold[index]] for index in batch]
        stacked = _stack_fold_models(full_path, training_set.get_problems(params), updates_by_fold)
        results.update(predict_folds(batch, stacked, len(path)))
    return results


def _refit_without_each(
    training_set: TrainingSet,
    params: Params,
    c_values: Sequence[float],
    held_out_points: Array,
    deviations: Array,
    context: TaskContext,
) -> tuple[TrainedPath, dict[int, list[SolutionUpdate]]]:
    """Return the models on all rows and, by point index, the updates that removing the point causes.

    `deviations`, shape (point_count,), holds the ratio r of each point's fold; 1 without `scale_target`.
    """
    full_path, updates = TrainedPath.allocate(training_set, params, len(c_values)), defaultdict(list)
    solver = Solver(training_set.points, full_path.kernel, params["tolerance"], context)
    null_checkpoint = Checkpoint()
    for problem_index, problem in enumerate(training_set.get_problems(params)):
        dual = problem.build_dual(problem.weights)
        workspace = Workspace(dual, context.memory_bytes // 2)
        solution = solver.solve(dual, c_values, workspace, null_checkpoint)
        full_path.set_functions(
            slice(None), problem_index, problem, build_decision_functions(solver, dual, solution)
        )
        bound_scale = dual.bound_scale.reshape(-1, dual.row_count)  # A view: writes reach the C core.
        held_out_mask = np.isin(dual.point_indices, held_out_points)
        for c_index, c_value in enumerate(c_values):
            coefficients, outputs = solution.coefficients[c_index], solution.outputs[c_index]
            lower = c_value * bound_scale.min(axis=0, initial=0)
            upper = c_value * bound_scale.max(axis=0, initial=0)
            free_mask = (coefficients != 0) & (lower < coefficients) & (coefficients < upper)
            free_first = np.concatenate([np.flatnonzero(free_mask), np.flatnonzero(~free_mask)])
            # With no free variable, rho depends on every row.
            is_stable = free_mask.any() and solution.info[c_index, lib.SVM_INFO_CONVERGED]
            change_mask = (coefficients != 0) | (deviations[dual.point_indices] != 1)
            refit_mask = held_out_mask & change_mask if is_stable else held_out_mask
            for row in np.flatnonzero(refit_mask).tolist():
                context.stop.check()
                saved_bound_scale = bound_scale[:, row].copy()
                bound_scale[:, row] = 0
                bounds = upper if coefficients[row] > 0 else lower
                initial = _redistribute_coefficient(coefficients, row, bounds, free_first)
                signed_alpha = np.where(initial * bound_scale > 0, initial.clip(lower, upper), 0).ravel()
                ratio = float(deviations[dual.point_indices[row]])
                if params.get("scale_target"):
                    dual.linear_term[:] = compute_svr_linear_term(problem.y, ratio * params["epsilon"])
                    solver.tolerance = ratio * params["tolerance"]
                    signed_alpha = _rescale_alpha(signed_alpha, bound_scale.ravel(), c_value, ratio * c_value)
                warm_start = WarmStart(signed_alpha, ratio * coefficients, ratio * outputs)
                new_solution = solver.solve(dual, [ratio * c_value], workspace, null_checkpoint, warm_start)
                refit = build_decision_functions(solver, dual, new_solution)
                bound_scale[:, row] = saved_bound_scale
                changed_rows = np.flatnonzero(refit.coefficients[0] != coefficients)
                updates[int(dual.point_indices[row])].append(
                    SolutionUpdate(
                        problem_index, c_index, changed_rows, refit.coefficients[0, changed_rows], refit.info
                    )
                )
    return full_path, updates


def _rescale_alpha(signed_alpha: Array, bound_scale: Array, old_c: float, new_c: float) -> Array:
    """Return signed_alpha * new_c / old_c, such that a variable at its bound is exactly at the new bound."""
    old_bounds = old_c * bound_scale
    fractions = np.divide(signed_alpha, old_bounds, out=np.zeros(len(old_bounds)), where=old_bounds != 0)
    return np.asarray(new_c * bound_scale * fractions)


def _redistribute_coefficient(coefficients: Array, row: int, bounds: Array, order: Array) -> Array:
    """Return a copy with `row`'s coefficient moved to the other rows in `order`, each up to its bound."""
    other_rows, result = order[order != row], coefficients.copy()
    capacities = np.abs(bounds - result)[other_rows]
    result[other_rows] += np.sign(result[row]) * fill_to_bounds(capacities, abs(result[row]))
    result[row] = 0
    return result


def _stack_fold_models(
    full_path: TrainedPath,
    problems: Sequence[BinaryProblem],
    updates_by_fold: Sequence[Sequence[SolutionUpdate]],
) -> TrainedPath:
    """Return the models of several folds, concatenated along the model axis."""
    repeats = len(updates_by_fold), 1, 1
    stacked = replace(
        full_path,
        coefficients=np.tile(full_path.coefficients, repeats),
        info=np.tile(full_path.info, repeats),
    )
    for position, updates in enumerate(updates_by_fold):
        for update in updates:
            problem, full_coefficients = (
                problems[update.problem_index],
                full_path.coefficients[update.c_index],
            )
            coefficients = np.concatenate(
                [full_coefficients[block.coef_row, block.points] for block in problem.coefficient_blocks]
            )
            coefficients[update.changed_rows] = update.coefficients
            model_index = position * len(full_path.info) + update.c_index
            functions = DecisionFunctions(coefficients[None], update.info)
            stacked.set_functions(
                slice(model_index, model_index + 1), update.problem_index, problem, functions
            )
    return stacked
