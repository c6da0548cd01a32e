"""Rejection of rows that cannot be a model's input, judged by the statistics of its training features."""

from collections.abc import Iterable, Iterator

import numpy as np

from hpcval.batch.data.feature_statistics import FeatureStatistics, sample_rows
from hpcval.batch.data.schema import Schema
from hpcval.engine.errors import InputError
from hpcval.engine.patches import get_centre_pixels
from hpcval.engine.rows import Array, Matrix, dense
from hpcval.engine.text import format_count

MAX_RANGE_WIDTHS = 5
"""A value is an outlier if it lies more than this many widths of the training range outside of it..."""
MAX_MAGNITUDE_RATIO = 20
"""...or if it is not 0, and this many times smaller than the small training values."""
MIN_OUTLIER_FRACTION = 0.9
MIN_OUTLIER_COUNT = 10
MIN_ROW_COUNT = 3
"""A feature may be absent from fewer rows by coincidence."""
MAX_COINCIDENCE_PROBABILITY = 1e-3
MIN_DENSE_FRACTION = 0.9
MAX_WIDTH_RATIO = 0.75

PREDICTION_HINT = "or pass --force (force=True in Python) to predict these rows regardless"


def iter_checked_chunks[Chunk: Matrix](
    chunks: Iterable[Chunk], schema: Schema, source: object
) -> Iterator[Chunk]:
    """Yield `chunks`, each of shape (row_count, feature_count) in the columns of `schema`.

    The verdict concerns the whole file, so InputError is raised in place of the last chunk. Nothing is
    checked if `schema` has no `feature_statistics`.
    """
    if schema.feature_statistics is None:
        yield from chunks
        return
    checker = InputChecker(schema, schema.feature_statistics)
    pending_chunks: list[Chunk] = []
    for chunk in chunks:
        checker.add_rows(get_centre_pixels(chunk))
        yield from pending_chunks
        pending_chunks = [chunk]
    # In a scene with other illumination, a band with a narrow range may lie far outside of it.
    if error := checker.find_error(allows_shifted_features=schema.is_scene):
        raise InputError(f"{source}: {error}, {PREDICTION_HINT}")
    yield from pending_chunks


class InputChecker:
    """Accumulates counts for each feature over the chunks of one file."""

    def __init__(self, schema: Schema, statistics: FeatureStatistics) -> None:
        self._schema, self._statistics = schema, statistics
        self._minima, self._maxima = np.array(statistics.minima), np.array(statistics.maxima)
        self._feature_count = feature_count = len(self._minima)
        magnitudes = np.maximum(np.abs(self._minima), np.abs(self._maxima))
        self._measured_mask = self._maxima - self._minima > 1e-9 * magnitudes
        self._measured_mask[np.flatnonzero(schema.level_counts[:feature_count])] = False
        self._row_count = self._stored_count = self._width = 0
        self._present_mask = np.zeros(feature_count, bool)
        self._value_counts, self._outlier_counts = np.zeros((2, feature_count), int)
        self._examples = np.zeros(feature_count)

    def add_rows(self, chunk: Matrix) -> None:
        x = dense(chunk)
        if self._schema.kind == "libsvm":
            self._stored_count += int(np.count_nonzero(x))
            self._width = max(self._width, int(np.flatnonzero(x.any(axis=0)).max(initial=-1)) + 1)
        x = x[:, : self._feature_count]
        present_mask = ~np.isnan(x)
        self._present_mask |= present_mask.any(axis=0)
        if self._schema.is_scene:  # No-data pixels are not predicted.
            x = x[present_mask.any(axis=1)]
        self._row_count += len(x)
        sample = sample_rows(x)
        outlier_mask = self._find_outliers(sample)
        self._outlier_counts += outlier_mask.sum(axis=0)
        self._value_counts += (np.abs(sample) > 0).sum(axis=0)  # 0 is 0 in any unit.
        row_indices, feature_indices = np.nonzero(outlier_mask)
        self._examples[feature_indices] = sample[row_indices, feature_indices]

    def find_error(self, allows_shifted_features: bool = False) -> str | None:
        """Describe why the rows cannot be the model's input, with a hint, or return None.

        With `allows_shifted_features`, fewer than half of the features may lie outside their range.
        """
        return self._check_width() or self._check_missing() or self._check_range(allows_shifted_features)

    def _find_outliers(self, x: Array) -> Array:
        with np.errstate(over="ignore"):
            margins = MAX_RANGE_WIDTHS * (self._maxima - self._minima)
            outside_mask = (x < self._minima - margins) | (x > self._maxima + margins)
        min_magnitudes = np.array(self._statistics.small_magnitudes) / MAX_MAGNITUDE_RATIO
        outlier_mask: Array = (outside_mask | (np.abs(x) < min_magnitudes)) & (x != 0) & self._measured_mask
        return outlier_mask

    def _check_width(self) -> str | None:
        """LIBSVM text has no declared width, but a file in which rows list every feature shows it."""
        width, expected_width = self._width, self._schema.feature_count
        is_dense = width > 0 and self._stored_count >= MIN_DENSE_FRACTION * width * self._row_count
        if not is_dense or min(width, expected_width) >= MAX_WIDTH_RATIO * max(width, expected_width):
            return None
        zero_fraction = min(self._statistics.zero_fractions[width:], default=float(width < expected_width))
        if self._is_coincidence(zero_fraction):
            return None
        return (
            f"the rows are dense with {format_count(width, 'feature')}, but the training data has "
            f"{expected_width:,}; give a file with the training features"
        )

    def _check_missing(self) -> str | None:
        for index in np.flatnonzero(~self._present_mask).tolist():
            if not self._is_coincidence(self._statistics.missing_fractions[index]):
                levels = self._schema.level_names[index] if self._schema.level_names else ()
                expected = f"one of the training levels, such as {levels[0]!r}," if levels else "a value"
                return (
                    f"none of the {self._row_count:,} rows has {expected} for feature "
                    f"{self._schema.feature_names[index]!r}; correct the column or train without it"
                )
        return None

    def _check_range(self, allows_shifted_features: bool) -> str | None:
        counts = self._outlier_counts
        shifted_mask = (counts > 0) & (counts >= MIN_OUTLIER_FRACTION * self._value_counts)
        shifted_count = int(shifted_mask.sum())
        if 2 * shifted_count > self._measured_mask.sum():
            is_rejected = counts[shifted_mask].sum() >= MIN_OUTLIER_COUNT
        else:
            is_rejected = not allows_shifted_features and (counts[shifted_mask] >= MIN_OUTLIER_COUNT).any()
        if not is_rejected:
            return None
        index = int((counts * shifted_mask).argmax())
        return (
            f"nearly all values of {format_count(shifted_count, 'feature')} lie far from the training "
            f"values: feature {self._schema.feature_names[index]!r} has {self._examples[index]:.6g}, and its "
            f"training range is {self._minima[index]:.6g} to {self._maxima[index]:.6g}; convert the values "
            "to the units of the training data"
        )

    def _is_coincidence(self, row_probability: float) -> bool:
        """Return whether an event with `row_probability` may occur in every row by chance."""
        if self._row_count < MIN_ROW_COUNT:
            return True
        return row_probability**self._row_count > MAX_COINCIDENCE_PROBABILITY
