"""Warnings about a plan's data and splits, available before any model is fitted."""

from collections.abc import Iterator

import numpy as np

from hpcval.batch.analysis.formatting import get_row_noun
from hpcval.batch.analysis.split_notes import collect_split_notes
from hpcval.batch.data.features import describe_whole_image_steps
from hpcval.batch.experiment.plan import Plan
from hpcval.engine.rows import Array

MAX_LISTED_CLASSES = 12


def collect_plan_warnings(plan: Plan) -> list[str]:
    data_notes = plan.dataset.notes
    if plan.training_data.unlabelled:
        data_notes = tuple(
            note.replace(
                "rows without a target are skipped", "rows without a target serve only self-training"
            )
            for note in data_notes
        )
    messages = [*plan.notes, *data_notes, *_check_class_coverage(plan), *_check_test_classes(plan)]
    if plan.test_split and plan.test_split.dataset is not plan.dataset:
        messages += [f"Test set: {note}" for note in plan.test_split.dataset.notes]
    if unlabelled := plan.training_data.unlabelled:
        messages += [f"Unlabelled rows: {note}" for note in unlabelled.notes]
    messages += [*collect_split_notes(plan), *_check_thresholds(plan)]
    if steps := sorted(collect_transductive_steps(plan)):
        messages.append(f"These steps read the whole image, without its labels: {'; '.join(steps)}.")
    return messages


def collect_transductive_steps(plan: Plan) -> list[str]:
    """Return the distinct preprocessing steps that read every pixel of a scene, in order of appearance."""
    pipelines = {repr(candidate.preprocess): candidate.preprocess for candidate in plan.candidates}.values()
    return list(
        dict.fromkeys(step for preprocess in pipelines for step in describe_whole_image_steps(preprocess))
    )


def _check_thresholds(plan: Plan) -> Iterator[str]:
    """Yield a warning for each model whose threshold is not a probability."""
    thresholded = (candidate for candidate in plan.candidates if candidate.has_threshold)
    for label in sorted({item.label for item in thresholded if not item.family.calibrated(item.params)}):
        yield (
            f"{label} gives no probabilities, so its threshold applies to the decision value, whose class "
            "boundary is 0."
        )


def _check_class_coverage(plan: Plan) -> Iterator[str]:
    """Yield warnings about classes that are missing from the data or from some folds."""
    rows, splits, section = plan.training_data.rows, plan.splits, plan.run.config.validation
    if not rows.classes:
        return
    class_sizes, labels, noun = rows.compute_class_sizes(), np.array(rows.classes), get_row_noun(plan)
    fold_count, class_count = len(splits), len(labels)

    def count_per_fold_and_class(row_indices: Array, fold_indices: Array) -> Array:
        flat_indices = fold_indices * class_count + rows.y[row_indices]
        return np.bincount(flat_indices, minlength=fold_count * class_count).reshape(fold_count, -1)

    validation_counts = count_per_fold_and_class(
        splits.prediction_indices[splits.validation_mask],
        splits.prediction_fold_indices[splits.validation_mask],
    )
    unused_counts = count_per_fold_and_class(
        splits.unused_indices, np.repeat(np.arange(fold_count), np.diff(splits.unused_offsets))
    )
    training_counts = class_sizes - validation_counts - unused_counts

    if (absent_labels := labels[class_sizes == 0]).size:
        yield (
            f"No {noun} outside the test set has {_format_classes(absent_labels)}, which no model can "
            "therefore predict."
        )
    rare_labels = labels[(class_sizes > 0) & (class_sizes < fold_count // section.repeats)]
    if section.scheme == "kfold" and rare_labels.size:
        yield (
            f"Fewer {noun}s than folds have {_format_classes(rare_labels)}, so some folds do not validate on "
            "them."
        )
    missing_mask = (training_counts == 0) & (class_sizes > 0)
    if missing_mask.any():
        yield (
            f"The training {noun}s of {missing_mask.any(axis=1).sum()} of {fold_count} folds lack "
            f"{_format_classes(labels[missing_mask.any(axis=0)])}; validation {noun}s of a missing class "
            "count as errors."
        )
    if count := _count_single_class_folds(training_counts):
        yield f"{count} of {fold_count} folds train on a single class, which every model then predicts."
    if plan.metric.is_per_fold and (count := _count_single_class_folds(validation_counts)):
        yield (
            f"{count} of {fold_count} folds validate on a single class; {plan.metric.title} is the mean over "
            "the others."
        )


def _check_test_classes(plan: Plan) -> Iterator[str]:
    """Yield a warning about the training classes that the test set lacks."""
    rows, test_split = plan.training_data.rows, plan.test_split
    if test_split is None or not rows.classes:
        return
    absent_indices = np.setdiff1d(rows.y, test_split.dataset.rows.y[test_split.row_indices])
    if absent_indices.size:
        labels = np.array(rows.classes)[absent_indices]
        yield f"The test set lacks {_format_classes(labels)}, which its score therefore does not cover."


def _count_single_class_folds(counts: Array) -> int:
    """Count the folds with exactly one class; `counts` has shape `(fold_count, class_count)`."""
    return int(((counts > 0).sum(axis=1) == 1).sum())


def _format_classes(labels: Array) -> str:
    text = ", ".join(repr(str(label)) for label in labels[:MAX_LISTED_CLASSES])
    if len(labels) > MAX_LISTED_CLASSES:
        text += ", ..."
    return f"classes {text}" if len(labels) > 1 else f"class {text}"
