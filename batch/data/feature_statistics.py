"""`FeatureStatistics`: a summary of a final model's training features, stored with the model."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from hpcval.engine.rows import Array, Rows

MAX_FEATURE_COUNT = 2000
"""Only the first features of wider data are summarised."""
MAX_SAMPLE_ROWS = 1000


class FeatureStatistics(NamedTuple):
    """Each field has one element for each feature."""

    minima: Sequence[float]
    maxima: Sequence[float]
    small_magnitudes: Sequence[float]
    """The 5th percentile of the absolute non-zero values."""
    missing_fractions: Sequence[float]
    """The probability that a new row has a missing value or an unseen level."""
    zero_fractions: Sequence[float]

    @classmethod
    def from_rows(cls, rows: Rows) -> FeatureStatistics | None:
        """Summarise `rows`. Return None for sparse rows, in which any feature may be absent."""
        if not isinstance(rows.x, np.ndarray):
            return None
        x = rows.x[:, :MAX_FEATURE_COUNT]
        sample = sample_rows(x)
        magnitudes = np.sort(np.where(sample == 0, np.nan, np.abs(sample)), axis=0)
        percentile_indices = (~np.isnan(magnitudes)).sum(axis=0) // 20
        missing_fractions = np.isnan(sample).mean(axis=0)
        for index in np.flatnonzero(rows.levels[:MAX_FEATURE_COUNT]):
            # Good-Turing: new levels are about as frequent as the levels that occur once.
            level_sizes = np.unique(x[:, index], return_counts=True)[1]
            missing_fractions[index] += np.count_nonzero(level_sizes == 1) / len(x)
        fields = (
            np.fmin.reduce(x, axis=0),
            np.fmax.reduce(x, axis=0),
            magnitudes[percentile_indices, np.arange(x.shape[1])],
            missing_fractions.clip(max=1),
            (sample == 0).mean(axis=0),
        )
        return cls(*(tuple(np.nan_to_num(values).tolist()) for values in fields))

    def to_record(self) -> dict[str, list[float]]:
        """Return the JSON record. Its keys are part of the store format."""
        return {
            "minima": list(self.minima),
            "maxima": list(self.maxima),
            "small_magnitudes": list(self.small_magnitudes),
            "missing_fractions": list(self.missing_fractions),
            "zero_fractions": list(self.zero_fractions),
        }

    @classmethod
    def from_record(cls, record: Mapping[str, Sequence[float]]) -> FeatureStatistics:
        return cls(
            minima=tuple(record["minima"]),
            maxima=tuple(record["maxima"]),
            small_magnitudes=tuple(record["small_magnitudes"]),
            missing_fractions=tuple(record["missing_fractions"]),
            zero_fractions=tuple(record["zero_fractions"]),
        )


def sample_rows(x: Array) -> Array:
    """Return at most MAX_SAMPLE_ROWS evenly spaced rows of `x`."""
    return x[:: max(1, math.ceil(len(x) / MAX_SAMPLE_ROWS))]
