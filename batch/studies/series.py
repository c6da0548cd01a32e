"""Chart series from arrays of scores."""

from collections.abc import Iterable

import numpy as np

from hpcval.batch.analysis.chart import Series


def build_series(
    name: str,
    x: Iterable[float],
    y: Iterable[float],
    error: Iterable[float] | None = None,
    style: str = "line",
) -> Series:
    """Return a series in which non-finite values of `y` and `error` are None, and so are not drawn."""

    def mask_non_finite(values: Iterable[float]) -> list[float | None]:
        return [float(value) if np.isfinite(value) else None for value in values]

    error_bars = None if error is None else mask_non_finite(error)
    return Series(name=name, x=[*map(float, x)], y=mask_non_finite(y), error=error_bars, style=style)
