"""Detection of double descent in a validation curve ordered by increasing model capacity."""

from typing import NamedTuple

import numpy as np

from hpcval.engine.rows import Array


class DoubleDescentPeak(NamedTuple):
    """Indices into the curve: the peak, and the minimum on each side of it."""

    first_minimum_index: int
    peak_index: int
    second_minimum_index: int


def find_double_descent_peak(loss: Array, se: Array) -> DoubleDescentPeak | None:
    """Return the most prominent peak of `loss` whose prominence exceeds its standard error `se`, if any."""
    peaks = [
        DoubleDescentPeak(int(loss[:index].argmin()), index, index + 1 + int(loss[index + 1 :].argmin()))
        for index in range(1, len(loss) - 1)
    ]

    def compute_prominence(peak: DoubleDescentPeak) -> float:
        base = max(loss[peak.first_minimum_index], loss[peak.second_minimum_index])
        return float(loss[peak.peak_index] - base)

    significant = [peak for peak in peaks if compute_prominence(peak) > np.nan_to_num(se[peak.peak_index])]
    return max(significant, key=compute_prominence, default=None)
