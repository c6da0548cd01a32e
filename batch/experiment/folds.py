"""Draw the folds that the [validation] table describes."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from hpcval.batch.config.sections import MAX_FOLDS, SamplingSection, ValidationSection
from hpcval.batch.config.toml_files import read_text
from hpcval.batch.data.dataset import Dataset
from hpcval.batch.experiment.row_metadata import RowMetadata
from hpcval.engine.errors import InputError
from hpcval.engine.rows import Array
from hpcval.engine.splitting import fields, group_splitters, spatial, splitters
from hpcval.engine.splitting.split_table import Split

MAX_SPLIT_TABLE_ENTRIES = 10**8


def draw_folds(
    section: ValidationSection, metadata: RowMetadata, seed: int, fold_numbers: Array | None
) -> list[Split]:
    """Return the folds of `section`. `fold_numbers`, shape (row_count,), is given for predefined folds."""
    if section.stratify and not metadata.is_classification:
        raise InputError("stratify = true needs classes, and this is regression; remove it")
    folds = _apply_scheme(section, metadata, seed, fold_numbers)
    if not folds or any(
        len(fold.validation_indices) + len(fold.unused_indices) >= len(metadata) for fold in folds
    ):
        if section.scheme == "forward":
            times = metadata.time_order_key
            if times[folds[0].validation_indices].min() == times.min():
                raise InputError(
                    "the first forward fold has no training rows, since it starts at the earliest `time`; "
                    'use fewer folds or a finer `time`, or set scheme = "kfold" to shuffle the rows'
                )
            check_groups_allow_forward_split(metadata)
        raise InputError(
            "a fold would have no training rows; use more folds, or a smaller gap, buffer or fraction"
        )
    return folds


def check_groups_allow_forward_split(metadata: RowMetadata) -> None:
    """Given that a forward split has no training rows, raise InputError if groups may be the cause."""
    if metadata.groups is not None:
        raise InputError(
            "a forward split has no training rows, since every earlier row shares a group with a held-out "
            'row; to score new groups set scheme = "kfold" under [validation], and to forecast known groups '
            "remove `groups` from [data]"
        )
    if metadata.duplicate_groups is not None:
        raise InputError(
            "a forward split has no training rows, since every earlier row has a held-out duplicate; remove "
            'the duplicates, or set duplicates = "ignore" under [validation]'
        )


def draw_spatial_holdout(
    section: SamplingSection, metadata: RowMetadata, strata: Array | None, fraction: float, seed: int
) -> Split:
    """Hold out the fields or blocks of `section`. Duplicates of held-out rows are excluded from training."""
    coordinates, (block_size, buffer_width) = metadata.coordinates, metadata.resolve_geometry(section)
    assert coordinates is not None
    if section.sampling == "fields" and (field_indices := metadata.field_indices) is not None:
        return fields.split_field_holdout(coordinates, strata, fraction, field_indices, buffer_width, seed)
    split = spatial.split_block_holdout(
        coordinates, strata, fraction, block_size, buffer_width, seed, metadata.block_anchors
    )
    return group_splitters.exclude_shared_groups(split, metadata.duplicate_groups)


def _draw_spatial_kfold(
    section: ValidationSection, metadata: RowMetadata, strata: Array | None, seed: int
) -> list[Split]:
    coordinates, (block_size, buffer_width) = metadata.coordinates, metadata.resolve_geometry(section)
    assert coordinates is not None
    if section.sampling == "fields" and (field_indices := metadata.field_indices) is not None:
        return fields.split_field_kfold(coordinates, strata, section.folds, field_indices, buffer_width, seed)
    folds = spatial.split_block_kfold(
        coordinates, strata, section.folds, block_size, buffer_width, seed, metadata.block_anchors
    )
    return [group_splitters.exclude_shared_groups(fold, metadata.duplicate_groups) for fold in folds]


def _apply_scheme(
    section: ValidationSection, metadata: RowMetadata, seed: int, fold_numbers: Array | None
) -> list[Split]:
    row_count, groups = len(metadata), metadata.split_groups
    strata = None if section.stratify is False else metadata.class_indices
    metadata.require_units(2, "validation")
    if fold_numbers is not None:
        if groups is not None and len(np.unique([groups, fold_numbers], axis=1)[0]) > len(np.unique(groups)):
            raise InputError(
                f"{section.file} puts rows of one group into different folds; keep each group whole"
            )
        return splitters.split_predefined(fold_numbers)
    if section.scheme == "forward":
        metadata.require_units(section.folds + 1, f"folds = {section.folds}")
        if row_count * section.folds > MAX_SPLIT_TABLE_ENTRIES:
            raise InputError(f"folds = {section.folds} is too many for {row_count:,} rows; use fewer")
        return splitters.split_time_series(metadata.time_order_key, section.folds, section.gap, groups)
    if section.folds * section.repeats > MAX_FOLDS or row_count * section.repeats > MAX_SPLIT_TABLE_ENTRIES:
        raise InputError(f"repeats = {section.repeats} gives too many folds; the limit is {MAX_FOLDS:,}")
    if metadata.resolve_spatial_sampling(section):
        return _draw_spatial_folds(section, metadata, strata, seed)
    if section.scheme == "loocv":
        return splitters.split_leave_one_out(row_count, groups)
    duplicates = metadata.duplicate_groups if metadata.groups is None else None
    if section.scheme == "holdout":
        min_count = int(np.ceil(1 / (1 - section.fraction) - 1e-9))
        metadata.require_units(min_count, f"fraction = {section.fraction}")
        if duplicates is None:
            return splitters.split_holdout(row_count, section.fraction, section.repeats, seed, strata, groups)
        holdouts = (
            group_splitters.split_group_holdout(duplicates, strata, section.fraction, seed + repeat)
            for repeat in range(section.repeats)
        )
        return [holdout._replace(repeat_index=repeat) for repeat, holdout in enumerate(holdouts)]
    metadata.require_units(section.folds, f"folds = {section.folds}")
    if duplicates is None:
        return splitters.split_kfold(row_count, section.folds, section.repeats, seed, strata, groups)
    return group_splitters.split_group_kfold(duplicates, strata, section.folds, section.repeats, seed)


def _draw_spatial_folds(
    section: ValidationSection, metadata: RowMetadata, strata: Array | None, seed: int
) -> list[Split]:
    if section.scheme == "loocv":
        raise InputError(
            'scheme = "loocv" is optimistically biased by spatial autocorrelation with neighbouring pixels; '
            'use scheme = "kfold", or sampling = "random"'
        )

    def draw_repeat(repeat: int) -> list[Split]:
        if section.scheme == "holdout":
            return [draw_spatial_holdout(section, metadata, strata, section.fraction, seed + repeat)]
        return _draw_spatial_kfold(section, metadata, strata, seed + repeat)

    return [
        fold._replace(repeat_index=repeat)
        for repeat in range(section.repeats)
        for fold in draw_repeat(repeat)
    ]


def draw_inner_folds(
    section: ValidationSection, metadata: RowMetadata, outer_training_indices: Iterable[Array], seed: int
) -> list[Split]:
    """Return folds within the training rows of each outer fold. Their `repeat` is that fold's index."""
    scheme = "forward" if section.scheme == "forward" else "kfold"
    inner_section = section.model_copy(update={"scheme": scheme, "folds": section.inner_folds, "repeats": 1})
    min_count = section.inner_folds + 1 if scheme == "forward" else section.inner_folds
    folds = []
    for outer_index, training_indices in enumerate(outer_training_indices):
        inner_metadata = metadata.take(training_indices)
        inner_metadata.require_units(min_count, f"inner_folds = {section.inner_folds}")
        excluded_indices = np.setdiff1d(np.arange(len(metadata)), training_indices)
        for fold in draw_folds(inner_section, inner_metadata, seed, None):
            unused_indices = np.union1d(excluded_indices, training_indices[fold.unused_indices])
            folds.append(Split(training_indices[fold.validation_indices], unused_indices, outer_index))
    return folds


def read_fold_numbers(path: Path, dataset: Dataset, non_test_indices: Array) -> Array:
    """Return the predefined fold number of each non-test row.

    The file may have a line for each non-test row, each row of `dataset`, or each row of the data file.
    """
    numbered_lines = enumerate(read_text(path).splitlines(), 1)
    lines = [(line_number, line.strip()) for line_number, line in numbered_lines if line.strip()]
    fold_numbers = np.empty(len(lines), np.int64)
    for row_index, (line_number, line) in enumerate(lines):
        try:
            value = float(line)
        except ValueError:
            value = np.nan
        if not (value.is_integer() and -1 <= value < 2**53):
            raise InputError(
                f"{path}, line {line_number}: {line[:40]!r} is not a fold number; write one per line, or -1"
            )
        fold_numbers[row_index] = value
    if len(fold_numbers) == len(non_test_indices):
        return fold_numbers
    if len(fold_numbers) == len(dataset.rows):
        return fold_numbers[non_test_indices]
    if len(fold_numbers) == dataset.source_row_count:
        return fold_numbers[dataset.source_indices[non_test_indices]]
    raise InputError(
        f"{path}: has {len(fold_numbers):,} fold numbers for {len(dataset.rows):,} rows; give one for each"
    )
