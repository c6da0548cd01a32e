"""Guards against floating-point overflow, which high-degree terms cause easily."""

import numpy as np

from hpcval.engine.rows import Array, Matrix

MAX_MAGNITUDE = 1e140
"""Sums of squares of larger values may overflow."""


def has_safe_magnitude(x: Matrix) -> bool:
    """Return whether all values of `x` are finite and below `MAX_MAGNITUDE` in absolute value."""
    values = x if isinstance(x, np.ndarray) else x.data
    flat_values = values.ravel("K")
    with np.errstate(over="ignore", invalid="ignore"):
        if flat_values @ flat_values < MAX_MAGNITUDE**2:  # One pass decides the common case.
            return True
    return bool(values.min(initial=0) > -MAX_MAGNITUDE and values.max(initial=0) < MAX_MAGNITUDE)


def clip_magnitude(values: Array) -> Array:
    """Make predictions finite; a polynomial may overflow far from its training data."""
    if has_safe_magnitude(values):
        return values
    return np.nan_to_num(values, nan=MAX_MAGNITUDE).clip(-MAX_MAGNITUDE, MAX_MAGNITUDE)
