"""svm-train and pisvm-train: fit and write a model, or cross-validate with -v."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from hpcval.batch.common.output_files import check_outputs
from hpcval.batch.libsvm.command_line import apply_resource_flags, parse_command_line
from hpcval.batch.libsvm.console_output import format_regression_scores, format_training_summary
from hpcval.batch.libsvm.model_file import ModelFile, format_model_file
from hpcval.batch.libsvm.one_class_probability import BINS_PER_SIDE, fit_density_marks
from hpcval.batch.libsvm.svm_problem import TRAIN_FLAGS, SvmProblem, parse_fold_count, read_svm_problem
from hpcval.batch.libsvm.text_io import print_warning, write_text
from hpcval.batch.parallel.pool import Pool
from hpcval.engine.families.svm.family import SvmFamily
from hpcval.engine.families.svm.model import SvmModel
from hpcval.engine.families.svm.prediction import compute_decision_values

CONVERGENCE_WARNING = "the solver did not converge; scale the data, or try a lower -c or -g, or a higher -n"


def run_train(args: Sequence[str], pool: Pool) -> None:
    """Run svm-train with the command-line arguments `args`."""
    command_line = parse_command_line(args, TRAIN_FLAGS, "training_set_file [model_file]")
    apply_resource_flags(pool, command_line)
    data_path, *other_paths = command_line.paths
    if "-v" in command_line.flags:
        problem = read_svm_problem(command_line, data_path)
        _print_cross_validation(problem, parse_fold_count(command_line, problem, 0), pool)
        return
    model_path = other_paths[0] if other_paths else Path(f"{data_path.name}.model")
    check_outputs([model_path], [data_path])
    problem = read_svm_problem(command_line, data_path)
    if len(problem.rows.classes) == 1:
        print_warning(
            f"{data_path} has only one class, which the model will always predict; "
            "for outlier detection, use -s 2"
        )
    model = pool.run_single(partial(SvmFamily().fit, problem.rows, problem.params))
    if not model.converged:
        print_warning(CONVERGENCE_WARNING)
    svm = SvmModel.from_arrays(model.arrays)
    feature_indices = problem.first_index + np.arange(svm.support_vectors.shape[1])
    has_probabilities = bool(problem.params.get("probability"))
    model_file = ModelFile(problem.svm_type, svm, problem.class_labels, feature_indices, has_probabilities)
    if problem.svm_type == "one_class" and command_line.get_boolean("-b"):
        model_file = _add_density_marks(model_file, problem, pool)
    write_text(model_path, format_model_file(model_file))
    is_quiet = command_line.flags.get("-q") == []  # With a value, -q is piSVM's working set size.
    if not is_quiet:
        print(*format_training_summary(problem, svm), sep="\n")


def _add_density_marks(model_file: ModelFile, problem: SvmProblem, pool: Pool) -> ModelFile:
    decision_values = pool.run_single(partial(compute_decision_values, model_file.svm, problem.rows.x))
    if (density_marks := fit_density_marks(decision_values[:, 0])) is None:
        print_warning(
            f"-b 1: the model has no probabilities, which need {BINS_PER_SIDE} training rows on each side of "
            "the boundary; use more rows, or a -n closer to 0.5"
        )
    return replace(model_file, density_marks=density_marks)


def _print_cross_validation(problem: SvmProblem, fold_count: int, pool: Pool) -> None:
    from hpcval.batch.libsvm.cross_validation import cross_validate_problem

    _, predictions = cross_validate_problem(problem, fold_count, [{}], pool)
    if not predictions.converged.all():
        print_warning(CONVERGENCE_WARNING)
    splits = predictions.splits
    y_true = problem.y_true[splits.prediction_indices[splits.validation_mask]]
    y_pred = predictions.values[0, splits.validation_mask]
    if problem.rows.classes:
        print(f"Cross Validation Accuracy = {100 * np.mean(problem.class_labels[y_pred] == y_true):g}%")
    else:
        for line in format_regression_scores(y_true, y_pred):
            print(f"Cross Validation {line}")
