"""Notes on what the scores of a plan estimate, given how its splits treat time, space and duplicates."""

from collections.abc import Iterator

import numpy as np

from hpcval.batch.analysis.formatting import get_row_noun
from hpcval.batch.experiment.plan import Plan
from hpcval.batch.experiment.test_split import is_forward_test_set
from hpcval.engine.splitting.fields import assign_fields, count_pixels_in_trained_fields
from hpcval.engine.text import format_count

MAX_INSPECTED_FOLDS = 20


def collect_split_notes(plan: Plan) -> list[str]:
    return [
        *_describe_unused_rows(plan),
        *_describe_duplicates(plan),
        *_describe_time_order(plan),
        *_describe_spatial_sampling(plan),
    ]


def _describe_unused_rows(plan: Plan) -> Iterator[str]:
    section, test_split, metadata = plan.run.config.test, plan.test_split, plan.row_metadata
    if section is None or test_split is None or not section.is_drawn:
        return
    if not (count := len(plan.dataset.rows) - len(plan.non_test_indices) - len(test_split)):
        return
    if is_forward_test_set(plan.run.config):
        causes = ["are no earlier than the test set"]
    else:
        causes = (
            ["lie in the buffer around the test set"] if metadata.resolve_spatial_sampling(section) else []
        )
    if metadata.groups is not None:
        causes.append("share a group with a test row")
    if metadata.duplicate_groups is not None or not causes:
        causes.append("duplicate a test row")
    yield f"{count:,} {get_row_noun(plan)}s {' or '.join(causes)} and are not used."


def _describe_duplicates(plan: Plan) -> Iterator[str]:
    metadata = plan.row_metadata
    if metadata.duplicate_groups is None:
        return
    group_count = len(np.unique(metadata.duplicate_groups))
    if metadata.groups is None:
        finding = f"The {len(metadata):,} rows have {group_count:,} distinct feature vectors"
    else:
        finding = f"Merging the groups that share duplicate rows leaves {format_count(group_count, 'group')}"
    yield (
        f'{finding}. Duplicates stay on one side of every split; duplicates = "ignore" under [validation] '
        "treats them as independent."
    )


def _describe_time_order(plan: Plan) -> Iterator[str]:
    config = plan.run.config
    if plan.row_metadata.times is None:
        return
    unordered_splits = [] if config.validation.scheme in ("forward", "predefined") else ["folds"]
    if (
        config.test
        and config.test.is_drawn
        and (config.test.train_per_class or not is_forward_test_set(config))
    ):
        unordered_splits.append("test set")
    if unordered_splits:
        yield (
            f"`time` does not order the {' or the '.join(unordered_splits)}, so models train on later rows "
            "than they predict: the score estimates interpolation within the observed period, "
            "not forecasting."
        )


def _describe_spatial_sampling(plan: Plan) -> Iterator[str]:
    metadata, splits, section = plan.row_metadata, plan.splits, plan.run.config.validation
    if metadata.coordinates is not None and section.sampling == "random":
        yield (
            "Folds are random pixels, whose neighbours are in the training set: spatial autocorrelation "
            "makes the scores optimistically biased for new areas."
        )
    field_indices = metadata.field_indices
    if field_indices is None or len(field_indices) < 2 * len(np.unique(field_indices)):
        return  # Every split of single points would be described as one of new fields.
    shared_count = validation_count = 0
    for fold_index in range(min(len(splits), MAX_INSPECTED_FOLDS)):
        training_indices = splits.get_training_indices(fold_index)
        validation_indices = splits.get_validation_indices(fold_index)
        shared_count += count_pixels_in_trained_fields(field_indices, training_indices, validation_indices)
        validation_count += len(validation_indices)
    sentences = [_describe_field_overlap("validation", shared_count, validation_count)]
    if plan.test_split and (test_count := _count_test_pixels_in_trained_fields(plan)) is not None:
        sentences.append(_describe_field_overlap("test", test_count, len(plan.test_split)))
    yield " ".join(sentences)


def _count_test_pixels_in_trained_fields(plan: Plan) -> int | None:
    """Return None unless the test pixels are drawn from the training labels, or both are maps of one cube."""
    assert plan.test_split is not None
    dataset, test, test_indices = plan.dataset, plan.test_split.dataset, plan.test_split.row_indices
    coordinates, y, field_indices = dataset.coordinates, dataset.rows.y, dataset.polygon_indices
    if coordinates is None or test.coordinates is None:
        return None
    if test is not dataset:
        has_polygons = field_indices is not None or test.polygon_indices is not None
        if has_polygons or test.image_key != dataset.image_key:
            return None
        test_indices = len(y) + test_indices
        coordinates, y = np.concatenate([coordinates, test.coordinates]), np.concatenate([y, test.rows.y])
    if field_indices is None:
        field_indices = assign_fields(coordinates, y)
    return count_pixels_in_trained_fields(field_indices, plan.non_test_indices, test_indices)


def _describe_field_overlap(role: str, shared_count: int, pixel_count: int) -> str:
    if not shared_count:
        return f"The {role} score is for new fields."
    return (
        f"The {role} score is for the same fields, not new ones: {max(0.01, shared_count / pixel_count):.0%} "
        f"of the {role} pixels lie in a field that is trained on."
    )
