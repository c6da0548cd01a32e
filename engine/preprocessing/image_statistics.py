"""Normalised-difference indices and moving-window statistics of an image. NaN marks a missing value."""

from collections.abc import Sequence

import numpy as np

from hpcval.engine.rows import Array


def append_normalised_differences(values: Array, band_pairs: Sequence[tuple[int, int]]) -> Array:
    """Return `values` as float64, extended along the last axis by (a - b) / (a + b) for each pair.

    The denominator is |a| + |b|, so that the negative reflectances that atmospheric correction leaves over
    water do not take an index outside [-1, 1]. If both bands are 0, so is the index.
    """
    values = np.asarray(values, np.float64)
    if not band_pairs:
        return values
    first, second = (values[..., indices] for indices in np.transpose(band_pairs))
    totals = np.abs(first) + np.abs(second)
    return np.concatenate([values, (first - second) / np.where(totals == 0, 1, totals)], axis=-1)


def compute_window_statistics(image: Array, side: int, with_deviation: bool) -> Array:
    """Return the mean of each band, then optionally its standard deviation, over the values in each window.

    `image` has shape (..., height + side - 1, width + side - 1, band_count), and the result has
    (..., height, width, statistic_count * band_count).
    """
    present_mask = ~np.isnan(image)
    values = np.where(present_mask, image, 0)
    counts = _sum_windows(present_mask.astype(np.int16), side)
    with np.errstate(invalid="ignore"):
        means: Array = _sum_windows(values, side) / counts
        if not with_deviation:
            return means
        variances = _sum_windows(values**2, side) / counts - means**2
    return np.concatenate([means, np.sqrt(np.maximum(variances, 0))], axis=-1)


def _sum_windows(image: Array, side: int) -> Array:
    """Unlike a running sum, this rounds alike for a patch and for a strip of any height."""
    for axis in (-3, -2):
        lines = np.moveaxis(image, axis, 0)
        length = len(lines) - side + 1
        sums = lines[:length].copy(order="K")
        for offset in range(1, side):
            sums += lines[offset : offset + length]
        image = np.moveaxis(sums, 0, axis)
    return image
