"""Conversion of svm-train's options and training file to the SVM family's hyperparameters and rows."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from hpcval.batch.data.limits import MAX_LEVEL_COUNT
from hpcval.batch.libsvm.command_line import OPTIONAL_VALUE, CommandLine, parse_number
from hpcval.batch.libsvm.model_file import SVM_TYPES
from hpcval.batch.libsvm.svm_params import SVM_DEFAULTS, build_svm_params
from hpcval.batch.libsvm.text_io import build_feature_matrix, print_warning, read_data_file
from hpcval.engine.errors import InputError
from hpcval.engine.families.svm.kernel import KERNELS
from hpcval.engine.families.svm.settings import resolve_params
from hpcval.engine.rows import Array, Rows
from hpcval.engine.settings import Params, Setting

FLAG_BY_HYPERPARAMETER = {
    "degree": "-d",
    "gamma": "-g",
    "coef0": "-r",
    "C": "-c",
    "nu": "-n",
    "epsilon": "-p",
    "tolerance": "-e",
}
TRAIN_FLAGS = dict.fromkeys(
    ["-s", "-t", *FLAG_BY_HYPERPARAMETER.values(), "-m", "-h", "-b", "-wi", "-v", "-o"], 1
) | {"-q": OPTIONAL_VALUE, "-D": 0, "--threads": 1}
"""The value count of each flag of svm-train and pisvm-train."""


@dataclass(frozen=True, eq=False)
class SvmProblem:
    """The training data and hyperparameters: LIBSVM's `svm_problem` and `svm_parameter`."""

    svm_type: str
    params: Params
    rows: Rows
    y_true: Array
    """The labels as written in the file, shape (row_count,)."""
    first_index: int
    """The feature index of the first column of `rows.x`."""

    @property
    def class_labels(self) -> Array:
        """The integer label of each class."""
        return np.array(self.rows.classes).astype(int)


def read_svm_problem(command_line: CommandLine, path: Path) -> SvmProblem:
    """Read the training file `path`, and validate the options of `command_line` against it."""
    svm_type = command_line.get_choice("-s", list(SVM_TYPES), "c_svc")
    params = _parse_params(command_line, svm_type)
    data = read_data_file(path)
    classes: tuple[str, ...]
    if svm_type.endswith("svr"):
        y, classes = data.labels, ()
    elif svm_type == "one_class":
        y, classes = (data.labels != 1).astype(np.int32), ("1", "-1")
    else:
        _check_class_labels(data.labels, data.lines, path)
        y, classes = _encode_labels(data.labels)
    if params["kernel"] == "precomputed" and data.first_index:
        raise InputError(f"{path}: with -t 4, each row must start with 0:n, where n is its serial number")
    if params.get("gamma") in ("auto", 0):
        params["gamma"] = 1 / data.max_index if data.max_index else 0.0
    if svm_type == "c_svc" and (class_weight := _collect_class_weights(command_line, classes)):
        params["class_weight"] = class_weight
    rows = Rows(build_feature_matrix(data, data.first_index), y, classes)
    try:
        params = resolve_params(params, rows, lambda: rows)
    except InputError as error:
        raise InputError(f"{path}: {error}".replace('formulation = "c"', "-s 0")) from None
    return SvmProblem(svm_type, params, rows, data.labels, data.first_index)


def parse_fold_count(command_line: CommandLine, problem: SvmProblem, default: int) -> int:
    """Return the value of -v, or `default`, limited to the row count."""
    fold_count: int = command_line.get_number("-v", default, kind="integer", minimum=2)
    row_count = len(problem.rows)
    if row_count < 2:
        raise InputError(f"{command_line.paths[0]}: cross-validation requires at least 2 rows; got 1")
    if fold_count > row_count:
        print_warning(f"-v {fold_count} exceeds the {row_count} rows; using leave-one-out cross-validation")
    return min(fold_count, row_count)


def _parse_params(command_line: CommandLine, svm_type: str) -> Params:
    formulation, task = SVM_TYPES[svm_type]
    choices = {
        "kernel": command_line.get_choice("-t", KERNELS, SVM_DEFAULTS["kernel"]),
        "formulation": formulation,
        "probability": command_line.get_boolean("-b"),
    }
    # These flags are validated, but have no effect.
    command_line.get_boolean("-h")
    command_line.get_number("-o", None, kind="integer", minimum=1)

    def get_value(setting: Setting) -> Any:
        flag = FLAG_BY_HYPERPARAMETER.get(setting.name, "")
        if flag in command_line.flags:
            return parse_number(replace(setting, name=flag), command_line.flags[flag][0])
        return choices.get(setting.name, setting.default)

    return build_svm_params(task, get_value)


def _check_class_labels(labels: Array, line_numbers: Array, path: Path) -> None:
    if len(invalid_indices := np.flatnonzero((labels % 1 != 0) | (np.abs(labels) >= 2**31))):
        row_index = invalid_indices[0]
        raise InputError(
            f"{path}, line {line_numbers[row_index]}: {labels[row_index]:g} is not a valid class label; "
            "use integers below 2^31, or select regression with -s 3"
        )
    if (class_count := len(set(labels.tolist()))) > MAX_LEVEL_COUNT:
        raise InputError(
            f"{path}: has {class_count:,} classes, but the limit is {MAX_LEVEL_COUNT:,}; "
            "for regression, use -s 3"
        )


def _encode_labels(labels: Array) -> tuple[Array, tuple[str, ...]]:
    """Return each row's class index, and the class names.

    LIBSVM orders classes by first appearance, except that +1 precedes -1 when there are no other labels.
    """
    unique_labels, first_indices, inverse = np.unique(labels, return_index=True, return_inverse=True)
    order = np.array([1, 0]) if unique_labels.tolist() == [-1, 1] else np.argsort(first_indices)
    classes = tuple(str(int(label)) for label in unique_labels[order])
    return np.argsort(order)[inverse].astype(np.int32), classes


def _collect_class_weights(command_line: CommandLine, classes: tuple[str, ...]) -> dict[str, float]:
    """Return the weight by class name. Repeated weights of one label multiply, as in LIBSVM."""
    weights: dict[str, float] = {}
    for label, weight in command_line.class_weights:
        if str(label) in classes:
            weights[str(label)] = weights.get(str(label), 1.0) * weight
        else:
            print_warning(f"-w{label} has no effect, since no row has the label {label}")
    return weights
