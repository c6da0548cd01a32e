"""Detection of sentinels: codes such as -999 that stand for a missing value in numeric data."""

import numpy as np

from hpcval.engine.rows import Array

MIN_FILL_MAGNITUDE = 1e20
"""From here on any number may be a fill value, such as 1e30, netCDF's 9.97e36 or the float32 limit."""
MIN_REFERENCE_COUNT = 20
"""Fewer values do not establish a range."""

_NINES = [10**digit_count - step for digit_count in range(2, 11) for step in (1, 0.1, 0.01)]
_OTHER_CODES = [999.25, 777, 888, 7777, 8888, 2**15 - 1, 2**15, 2**31 - 1, 2**31]
_CODES = np.array([*_NINES, *_OTHER_CODES, 2**16 - 1, 2**32 - 1])
_CODE_MAGNITUDES = frozenset([*_CODES.tolist(), *_CODES[_CODES < 2**24].astype(np.float32).tolist()])


def is_sentinel_code(value: float) -> bool:
    """Return whether `value` is conventional as a missing-value code, regardless of the other data."""
    return abs(value) in _CODE_MAGNITUDES or MIN_FILL_MAGNITUDE <= abs(value) < np.inf


def find_sentinels(values: Array) -> list[float]:
    """Return the conventional codes that lie far outside the other `values`, in ascending order.

    `values` has any shape and may contain NaN. Unless an extreme is such a code, this costs two passes.
    """
    if not values.size:
        return []
    extremes = (float(np.fmin.reduce(values, axis=None)), float(np.fmax.reduce(values, axis=None)))
    if not any(is_sentinel_code(extreme) and not _has_neighbour(values, extreme) for extreme in extremes):
        return []
    present = values[np.isfinite(values)].astype(np.float64)
    magnitudes = np.abs(present)
    code_mask = np.isin(magnitudes, list(_CODE_MAGNITUDES))
    fill_mask = magnitudes >= MIN_FILL_MAGNITUDE
    if len(np.unique(present[fill_mask])) <= 2:  # More than two are measurements.
        code_mask |= fill_mask
    codes, counts = np.unique(present[code_mask], return_counts=True)
    others = present[~code_mask]
    return [
        code
        for code, count in zip(codes.tolist(), counts.tolist(), strict=True)
        # Surveys use adjacent codes, such as 997 and 998, for other kinds of non-response.
        if _is_isolated(code, count, others[np.abs(others - code) > 2])
    ]


def format_sentinel(value: float) -> str:
    """Return a TOML number that equals `value`."""
    return repr(value).removesuffix(".0")


def _has_neighbour(values: Array, code: float) -> bool:
    """Return whether an early value is within 10% of `code`: a fast exit for a range such as 0 to 999."""
    distances = np.abs(values.flat[:4096].astype(np.float64) / code - 1)
    return bool(((distances > 3 / abs(code)) & (distances > 0.001) & (distances < 0.1)).any())


def _is_isolated(code: float, count: int, others: Array) -> bool:
    """Return whether `count` occurrences of `code` are implausible as measurements like `others`."""
    if len(others) < 3:
        return False
    low, lower_quartile, upper_quartile, high = np.quantile(others, [0, 0.25, 0.75, 1]).tolist()
    gap, span = max(low - code, code - high), high - low
    if abs(code) >= MIN_FILL_MAGNITUDE:
        return bool(gap > 1e6 * span)
    if code < 0 <= low:
        return True
    if len(others) < MIN_REFERENCE_COUNT or not span:
        return False
    if 0 < code < 10**5 and (others % 10 == 9).mean() > 0.5 and len(np.unique(others[others % 10 == 9])) > 2:
        return False  # Prices such as 19, 49 and 99.
    tail_length = high - upper_quartile if code > high else lower_quartile - low
    if tail_length < 3 * (upper_quartile - lower_quartile):
        return bool(gap > (span if count > 1 else 3 * span))
    # Heavy-tailed integers reach a code by chance, but not repeatedly.
    is_repeated = count >= max(3, len(others) / 100) if abs(code) < 100 else count > 1
    has_fractions = bool((others != np.round(others)).mean() > 0.5)
    return bool(gap > 5 * span) and (is_repeated or has_fractions)
