"""Student's t distribution. Importing SciPy for it would take longer than the whole analysis."""

from functools import cache

import numpy as np

from hpcval.engine.rows import Array

MAX_DEGREES_OF_FREEDOM = 1000
"""Student's t distribution changes negligibly beyond this."""


@cache
def compute_t_critical_value(p_value: float, degrees_of_freedom: int) -> float:
    """Return the t between 1 and 10,000 for which P(|T| > t) is `p_value`."""
    t = np.geomspace(1e4, 1, 2000)
    return float(np.interp(p_value, compute_t_p_values(t, degrees_of_freedom), t))


def compute_t_p_values(t: Array, degrees_of_freedom: int) -> Array:
    """Return P(|T| > |t|), by the finite series in cos(arctan(t / sqrt(degrees_of_freedom)))."""
    degrees_of_freedom = min(degrees_of_freedom, MAX_DEGREES_OF_FREEDOM)
    angle = np.arctan(np.abs(t) / np.sqrt(degrees_of_freedom))
    sine, cosine = np.sin(angle), np.cos(angle)
    series, cosine_squared = np.full_like(angle, 1 if degrees_of_freedom > 1 else 0), cosine**2
    for power in range(degrees_of_freedom - 2, 1, -2):
        series = 1 + series * cosine_squared * ((power - 1) / power)
    is_odd = degrees_of_freedom % 2 == 1
    central_probability = (angle + sine * cosine * series) * 2 / np.pi if is_odd else sine * series
    p_values: Array = np.clip(1 - central_probability, 0, 1)
    return p_values
