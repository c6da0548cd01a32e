"""Assign rows to the test set. It is returned as a split's validation rows; the seed is never the run's."""

import numpy as np

from hpcval.batch.config.sections import TestSection
from hpcval.batch.experiment.folds import draw_spatial_holdout
from hpcval.batch.experiment.row_metadata import RowMetadata
from hpcval.engine.errors import InputError
from hpcval.engine.rows import Array
from hpcval.engine.splitting import group_splitters, spatial, splitters
from hpcval.engine.splitting.split_table import Split


def draw_test_rows(section: TestSection, metadata: RowMetadata, is_forward: bool) -> Split:
    """Draw a test set from rows of which none has been assigned before."""
    metadata.require_units(2, "a test set")
    seed, row_count, groups = section.draw, len(metadata), metadata.split_groups
    if section.fraction is not None:
        if is_forward:
            times, start = metadata.time_order_key, row_count - max(1, round(section.fraction * row_count))
            order = np.argsort(times, kind="stable")
            return splitters.split_time_window(order, start, row_count, 0, times, groups)
        strata = metadata.class_indices
        if metadata.resolve_spatial_sampling(section):
            return draw_spatial_holdout(section, metadata, strata, section.fraction, seed)
        if groups is not None:
            return group_splitters.split_group_holdout(groups, strata, section.fraction, seed)
    none_mask = np.zeros(row_count, bool)
    return Split(np.flatnonzero(_assign_new_units(section, metadata, none_mask, none_mask)))


def extend_test_rows(
    section: TestSection, metadata: RowMetadata, is_forward: bool, known_mask: Array, test_mask: Array
) -> Split:
    """Assign the rows outside `known_mask`. Of the rows within it, only those in `test_mask` are test rows.

    A known training row that would now leak into the test set is excluded from both sets.
    """
    unused_mask = np.zeros(len(metadata), bool)
    if is_forward and section.fraction is not None:
        times = metadata.time_order_key
        if test_mask.any():
            # A rank, unlike the earliest test time, is robust to a row whose time was corrected.
            start_time = np.sort(times[known_mask])[-int(test_mask.sum())]
        else:
            start_time = np.quantile(times, 1 - section.fraction, method="higher")
        unused_mask = times >= start_time
        test_mask = unused_mask & (test_mask | ~known_mask)
    else:
        test_mask = _assign_new_units(section, metadata, known_mask, test_mask)
        if metadata.resolve_spatial_sampling(section) and metadata.coordinates is not None:
            coordinates, buffer_width = metadata.coordinates, metadata.resolve_geometry(section)[1]
            unused_mask = spatial.compute_buffer_mask(coordinates, coordinates[test_mask], buffer_width)
            if section.sampling == "fields" and metadata.field_indices is not None:
                unused_mask |= np.isin(metadata.field_indices, metadata.field_indices[test_mask])
    split = Split(np.flatnonzero(test_mask), np.flatnonzero(unused_mask & ~test_mask))
    return group_splitters.exclude_shared_groups(split, metadata.split_groups)


def _assign_new_units(
    section: TestSection, metadata: RowMetadata, known_mask: Array, test_mask: Array
) -> Array:
    """Return `test_mask` with the new rows of its units, and enough new units to reach the requested size.

    A unit is a row or, where they apply, a group, block or field.
    """
    groups = metadata.resolve_groups(section)
    units = np.arange(len(metadata)) if groups is None else np.unique(groups, return_inverse=True)[1]
    strata = group_splitters.assign_group_strata(units, metadata.class_indices)
    test_unit_mask = np.bincount(units, test_mask) > 0
    new_units = np.flatnonzero(np.bincount(units, known_mask) == 0)
    requested_counts = _count_test_units(section, metadata, np.bincount(strata))
    missing_counts = np.maximum(0, requested_counts - np.bincount(strata, test_unit_mask).astype(int))
    drawn = splitters.split_by_stratum_counts(strata[new_units], missing_counts, section.draw)
    test_unit_mask[new_units[drawn.validation_indices]] = True
    extended_mask: Array = test_mask | (test_unit_mask[units] & ~known_mask)
    return extended_mask


def _count_test_units(section: TestSection, metadata: RowMetadata, stratum_sizes: Array) -> Array:
    if section.fraction is not None:
        return splitters.allocate_holdout_counts(stratum_sizes, section.fraction)
    if not metadata.is_classification or metadata.groups is not None or section.train_per_class is None:
        raise InputError("train_per_class needs classes and no `groups`; use fraction")
    test_counts: Array = stratum_sizes - np.minimum(section.train_per_class, -(-stratum_sizes // 2))
    return test_counts
