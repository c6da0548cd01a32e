"""svm-scale: map each feature, and optionally the label, linearly to an interval."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from hpcval.batch.common.output_files import check_outputs
from hpcval.batch.data.formats.libsvm import LibsvmRows
from hpcval.batch.libsvm.command_line import CommandLine, parse_command_line
from hpcval.batch.libsvm.range_file import (
    Interval,
    LabelScaling,
    RangeFile,
    format_range_file,
    read_range_file,
)
from hpcval.batch.libsvm.text_io import (
    CHUNK_VALUE_COUNT,
    format_sparse_rows,
    print_warning,
    read_data_file,
    write_text,
)
from hpcval.engine.errors import InputError
from hpcval.engine.rows import Array

SCALE_FLAGS = {"-l": 1, "-u": 1, "-y": 2, "-s": 1, "-r": 1}
MAX_LISTED_FEATURES = 10


def run_scale(args: Sequence[str]) -> None:
    """Run svm-scale with the command-line arguments `args`."""
    command_line = parse_command_line(args, SCALE_FLAGS, "data_filename")
    feature_interval, label_interval = _parse_output_intervals(command_line)
    (data_path,) = command_line.paths
    save_path, restore_path = command_line.get_path("-s"), command_line.get_path("-r")
    if save_path and restore_path:
        raise InputError("-s and -r cannot be used together; either save the ranges or restore them")
    check_outputs([save_path] if save_path else [], [data_path])
    data = read_data_file(data_path)
    if restore_path:
        ranges = read_range_file(restore_path)
        _warn_of_unlisted_features(data, ranges, data_path, restore_path)
    else:
        ranges = _compute_ranges(data, feature_interval)
    if label_interval and not ranges.label_scaling:
        observed_interval = Interval(data.labels.min(), data.labels.max())
        ranges = replace(ranges, label_scaling=LabelScaling(label_interval, observed_interval))
    if save_path:
        write_text(save_path, format_range_file(ranges))
    sys.stdout.writelines(_format_scaled_rows(data, ranges, data_path))


def _parse_output_intervals(command_line: CommandLine) -> tuple[Interval, Interval | None]:
    """Return the output interval of the features, and that of the labels if -y is given."""
    feature_interval = Interval(command_line.get_number("-l", -1.0), command_line.get_number("-u", 1.0))
    label_interval = Interval(
        command_line.get_number("-y", 0.0), command_line.get_number("-y", 1.0, value_index=1)
    )
    for flags, (lower, upper) in (("-l and -u", feature_interval), ("-y", label_interval)):
        if lower >= upper:
            raise InputError(f"{flags}: {lower:g} is not below {upper:g}; give the lower limit first")
    return feature_interval, label_interval if "-y" in command_line.flags else None


def _warn_of_unlisted_features(
    data: LibsvmRows, ranges: RangeFile, data_path: Path, range_path: Path
) -> None:
    unlisted_indices = np.setdiff1d(data.indices[data.values != 0], ranges.feature_indices)
    if not len(unlisted_indices):
        return
    listing = ", ".join(map(str, unlisted_indices[:MAX_LISTED_FEATURES]))
    if len(unlisted_indices) > MAX_LISTED_FEATURES:
        listing += ", ..."
    print_warning(
        f"{range_path} has no range for these features of {data_path}, so they are scaled to 0: {listing}"
    )


def _compute_ranges(data: LibsvmRows, output_interval: Interval) -> RangeFile:
    """Return the ranges of the features that are not constant. An omitted value counts as 0."""
    feature_indices, column_indices, stored_counts = np.unique(
        data.indices, return_inverse=True, return_counts=True
    )
    implicit_zero_mask = stored_counts < len(data.labels)
    minima = np.where(implicit_zero_mask, 0.0, np.inf)
    maxima = np.where(implicit_zero_mask, 0.0, -np.inf)
    np.minimum.at(minima, column_indices, data.values)
    np.maximum.at(maxima, column_indices, data.values)
    varying_mask = minima < maxima
    return RangeFile(
        output_interval, feature_indices[varying_mask], minima[varying_mask], maxima[varying_mask]
    )


def _format_scaled_rows(data: LibsvmRows, ranges: RangeFile, data_path: Path) -> Iterator[str]:
    """Yield the scaled file in chunks, since features whose 0 maps to a non-zero value make rows dense."""
    labels = data.labels
    if ranges.label_scaling:
        output_interval, (min_label, max_label) = ranges.label_scaling
        labels = _scale_values(labels, min_label, max_label, output_interval, data_path)
    minima, maxima = ranges.feature_minima, ranges.feature_maxima
    scaled_zeros = _scale_values(np.zeros(len(minima)), minima, maxima, ranges.output_interval, data_path)
    values_per_row = 1 + int(np.count_nonzero(scaled_zeros)) + len(data.values) // len(labels)
    chunk_row_count = max(1, CHUNK_VALUE_COUNT // values_per_row)
    output_value_count = 0
    for start in range(0, len(labels), chunk_row_count):
        chunk_indptr = data.indptr[start : start + chunk_row_count + 1]
        indptr, feature_indices, values = _scale_chunk(data, chunk_indptr, ranges, scaled_zeros, data_path)
        output_value_count += len(values)
        chunk_labels = labels[start : start + chunk_row_count, None]
        yield from format_sparse_rows(chunk_labels, indptr, feature_indices, values, "{:g}".format)
    if output_value_count >= 2 * len(data.values) > 0:
        print_warning(
            f"scaling increased the number of stored values from {len(data.values):,} to "
            f"{output_value_count:,}; for sparse non-negative features, -l 0 preserves the zeros"
        )


def _scale_chunk(
    data: LibsvmRows, chunk_indptr: Array, ranges: RangeFile, scaled_zeros: Array, data_path: Path
) -> tuple[Array, Array, Array]:
    """Return the rows that `chunk_indptr` delimits, scaled, as CSR `(indptr, feature_indices, values)`.

    `scaled_zeros` holds the scaled value of 0 for each feature of `ranges`.
    """
    row_indices = np.arange(len(chunk_indptr) - 1)
    value_slice = slice(chunk_indptr[0], chunk_indptr[-1])
    listed_mask = np.isin(data.indices[value_slice], ranges.feature_indices)
    column_indices = np.searchsorted(ranges.feature_indices, data.indices[value_slice][listed_mask])
    explicit_values = _scale_values(
        data.values[value_slice][listed_mask],
        ranges.feature_minima[column_indices],
        ranges.feature_maxima[column_indices],
        ranges.output_interval,
        data_path,
    )
    # Positions are row-major. Explicit values come first, so `unique` prefers them to the scaled zeros.
    column_count = max(1, len(scaled_zeros))
    dense_columns = np.flatnonzero(scaled_zeros)
    explicit_rows = np.repeat(row_indices, np.diff(chunk_indptr))[listed_mask]
    explicit_positions = explicit_rows * column_count + column_indices
    implicit_positions = row_indices[:, None] * column_count + dense_columns
    positions, first_indices = np.unique(np.append(explicit_positions, implicit_positions), return_index=True)
    values = np.append(explicit_values, np.tile(scaled_zeros[dense_columns], len(row_indices)))[first_indices]
    nonzero_mask = values != 0
    positions, values = positions[nonzero_mask], values[nonzero_mask]
    indptr = np.searchsorted(positions, np.arange(len(chunk_indptr)) * column_count)
    return indptr, ranges.feature_indices[positions % column_count], values


def _scale_values(
    values: Array, minimum: Array | float, maximum: Array | float, output_interval: Interval, data_path: Path
) -> Array:
    """Map [minimum, maximum] linearly to `output_interval`, with exact endpoints and no clipping."""
    lower, upper = output_interval
    with np.errstate(all="ignore"):
        interpolated = lower + (upper - lower) * (values - minimum) / (maximum - minimum)
    scaled: Array = np.where(values == minimum, lower, np.where(values == maximum, upper, interpolated))
    if not np.isfinite(scaled).all():
        value = values[np.isfinite(scaled).argmin()]
        raise InputError(f"{data_path}: {value:g} scales to a non-finite value; check it and the ranges")
    return scaled
