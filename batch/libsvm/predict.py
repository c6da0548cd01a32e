"""svm-predict and pisvm-predict: write a prediction for each row, and score them against the labels."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from hpcval.batch.common.output_files import check_outputs
from hpcval.batch.libsvm.command_line import apply_resource_flags, parse_command_line
from hpcval.batch.libsvm.console_output import format_noise_model, format_regression_scores
from hpcval.batch.libsvm.model_file import ModelFile, read_model_file
from hpcval.batch.libsvm.one_class_probability import compute_one_class_probabilities
from hpcval.batch.libsvm.text_io import (
    build_feature_matrix,
    format_full_precision,
    read_data_file,
    write_text,
)
from hpcval.batch.parallel.pool import Pool
from hpcval.engine.context import TaskContext
from hpcval.engine.errors import InputError
from hpcval.engine.families.svm.prediction import Predictor, compute_decision_values
from hpcval.engine.rows import Array, Matrix

PREDICT_FLAGS = {"-b": 1, "-q": 0, "--threads": 1}


def run_predict(args: Sequence[str], pool: Pool) -> None:
    """Run svm-predict with the command-line arguments `args`."""
    command_line = parse_command_line(args, PREDICT_FLAGS, "test_file model_file output_file")
    apply_resource_flags(pool, command_line)
    data_path, model_path, output_path = command_line.paths
    with_probabilities = command_line.get_boolean("-b")
    check_outputs([output_path], [data_path, model_path])
    model_file = read_model_file(model_path)
    data = read_data_file(data_path)
    if with_probabilities and not model_file.supports_probabilities:
        raise InputError(
            f"{model_path}: the model has no probability estimates; train it with -b 1, or remove -b 1"
        )
    try:
        x = build_feature_matrix(data, 0)
        y_pred, probabilities = pool.run_single(partial(_predict_rows, model_file, x, with_probabilities))
    except InputError as error:
        raise InputError(f"{data_path}: {error}") from None
    write_text(output_path, _format_predictions(model_file.labels, y_pred, probabilities))
    if "-q" not in command_line.flags:
        print(*_format_summary(model_file, with_probabilities, data.labels, y_pred), sep="\n")


def _predict_rows(
    model_file: ModelFile, x: Matrix, with_probabilities: bool, context: TaskContext
) -> tuple[Array, Array | None]:
    """Return the predictions, shape (row_count,), and the probabilities, shape (row_count, class_count).

    Without `with_probabilities`, the probabilities are None and classes are predicted by one-vs-one voting.
    """
    svm, labels, row_count = model_file.svm, model_file.labels, x.shape[0]
    if not len(labels):
        decision_values = compute_decision_values(svm, x, context)[:, 0]
        if model_file.svm_type == "one_class":
            y_pred, marks = np.where(decision_values > 0, 1, -1), model_file.density_marks
            if with_probabilities and marks is not None:
                return y_pred, compute_one_class_probabilities(decision_values, marks)
            return y_pred, None
        return decision_values, None
    if len(labels) == 1:
        return labels.repeat(row_count), np.ones((row_count, 1)) if with_probabilities else None
    if not with_probabilities:
        svm = replace(svm, prob_a=np.zeros(0), prob_b=np.zeros(0))
    predictor = Predictor.from_model(svm)
    class_indices, probabilities = predictor.predict_classes(x, context, len(labels), with_probabilities)
    return labels[class_indices[0]], None if probabilities is None else probabilities[0]


def _format_predictions(labels: Array, y_pred: Array, probabilities: Array | None) -> Iterator[str]:
    if probabilities is None:
        for value in y_pred.tolist():
            yield format_full_precision(value) + "\n"
        return
    yield " ".join(map(str, ["labels", *labels])) + "\n" if len(labels) else "label normal outlier\n"
    line_format = "%d" + " %g" * probabilities.shape[1] + "\n"
    for label, row_probabilities in zip(y_pred, probabilities, strict=True):
        yield line_format % (label, *row_probabilities)


def _format_summary(
    model_file: ModelFile, with_probabilities: bool, y_true: Array, y_pred: Array
) -> Iterator[str]:
    if model_file.supports_probabilities and not with_probabilities:
        yield "Model supports probability estimates, but disabled in prediction."
    if model_file.svm_type.endswith("svr"):
        if with_probabilities:
            yield format_noise_model(model_file.svm)
        for line in format_regression_scores(y_true, y_pred):
            yield f"{line} (regression)"
    else:
        correct_count, row_count = np.count_nonzero(y_pred == y_true), len(y_true)
        accuracy = correct_count / row_count * 100
        yield f"Accuracy = {accuracy:g}% ({correct_count}/{row_count}) (classification)"
