"""Continuous hyperparameter ranges."""

import math
from dataclasses import dataclass

SIGNIFICANT_DIGITS = 3
"""Values are rounded to this many digits of the range's width, so that they can be read and retyped."""


@dataclass(frozen=True)
class Range:
    """All numbers from `low` to `high` inclusive, distributed uniformly or log-uniformly."""

    low: float
    high: float
    is_log: bool = True
    is_integer: bool = False
    grid_size: int = 0
    """In a family's default search space: the number of values that grid search takes. With 0, grid search
    leaves the hyperparameter at its default."""

    def compute_quantile(self, probability: float) -> float:
        """Return the rounded value below which the fraction `probability` of the distribution lies."""
        padding = 0.5 if self.is_integer else 0
        return self._interpolate_value(self.low - padding, self.high + padding, probability)

    def list_spaced_values(self, count: int) -> list[float]:
        """Return at most `count` >= 2 evenly spaced values, from `low` to `high`."""
        return sorted(
            {self._interpolate_value(self.low, self.high, index / (count - 1)) for index in range(count)}
        )

    def round_value(self, value: float) -> float:
        if self.is_integer:
            return int(min(max(round(value), self.low), self.high))
        relative_width = (self.high - self.low) / max(abs(self.low), abs(self.high))
        digit_count = SIGNIFICANT_DIGITS + int(-math.log10(relative_width))
        return float(min(max(float(f"{value:.{digit_count}g}"), self.low), self.high))

    def _interpolate_value(self, low: float, high: float, fraction: float) -> float:
        if self.is_log:
            return self.round_value(low ** (1 - fraction) * high**fraction)
        return self.round_value(low * (1 - fraction) + high * fraction)


type DefaultSearchSpace = dict[str, Range | list[object]]
"""The range or the values of each hyperparameter that `tune = true` searches."""
