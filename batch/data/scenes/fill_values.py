"""Detection of fill values, such as -9999, that a raster holds without declaring them as no data."""

import numpy as np

from hpcval.batch.data.tables.sentinels import is_sentinel_code
from hpcval.engine.rows import Array

MIN_POSITIVE_FILL_VALUE = 9_999
"""Smaller codes, such as 99 and 999, are ordinary digital numbers."""


def find_fill_value(image: Array, missing_mask: Array, extra_values: tuple[int, ...] = ()) -> float | None:
    """Return a suspected fill value of `image`, shape (height, width, band_count), or None.

    The minimum or maximum is suspected if it is conventional or negative, and has two of three properties:
    it is conventional, it fills every band of a pixel, and it is farther from the other values than their
    range is wide. `extra_values` count as conventional.
    """
    values = image[~missing_mask] if missing_mask.any() else image
    if not values.size:
        return None
    for extreme in (float(values.min()), float(values.max())):
        is_code = is_sentinel_code(extreme) and not 0 <= extreme < MIN_POSITIVE_FILL_VALUE
        is_conventional = is_code or extreme in extra_values
        if not is_conventional and extreme >= 0:
            continue
        fills_pixel = image.shape[2] > 1 and bool(np.all(image == extreme, axis=2).any())
        if is_conventional and fills_pixel:
            return extreme
        if (is_conventional or fills_pixel) and _is_isolated(extreme, values[values != extreme]):
            return extreme
    return None


def _is_isolated(extreme: float, other_values: Array) -> bool:
    if not other_values.size:
        return False
    low, high = float(other_values.min()), float(other_values.max())
    return max(low - extreme, extreme - high) > high - low > 0
