"""The random polynomial experiment of Abu-Mostafa, Magdon-Ismail and Lin, Learning from Data.

x is uniform on [-1, 1]. The target function is a sum of Legendre polynomials with Gaussian coefficients,
scaled to a mean square of 1, and y adds Gaussian noise. Expectations over x are exact, by Gauss-Legendre
quadrature.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import leggauss, legval

from hpcval.engine.context import TaskContext
from hpcval.engine.families.registry import get_family
from hpcval.engine.rows import Array, Rows
from hpcval.engine.settings import Params
from hpcval.engine.splitting.folds import Fold

TRAINING_SET_COUNT = 10
"""The number of training sets drawn for each target function."""
TEST_ROW_COUNT = 100


class PolynomialErrors(NamedTuple):
    """Errors for one target function, of shape (candidate_count,) unless stated otherwise."""

    out_of_sample: Array
    """The exact expected squared error, noise included, shape (TRAINING_SET_COUNT, candidate_count)."""
    test_mse: Array
    """The mean squared error on independent noisy rows."""
    squared_bias: Array
    variance: Array


@dataclass(frozen=True)
class PolynomialExperiment:
    complexity: int
    """The degree of the target function."""
    decay: float
    """The coefficient of order q has standard deviation (1 + q) ** -decay, before scaling."""
    noise: float
    """The standard deviation of the noise in y."""
    row_count: int
    candidates: Sequence[Params]
    """Hyperparameters of the linear family."""
    seed: int

    def compute_errors(self, target_index: int, context: TaskContext) -> PolynomialErrors:
        """Fit every candidate on each training set of the target function `target_index`.

        Experiments with equal `seed` share x and the noise (common random numbers), which reduces the
        variance of their comparison.
        """
        coefficients = self._draw_coefficients(target_index)
        max_degree = max(self.complexity, *(params["degree"] for params in self.candidates))
        nodes, weights = leggauss(1 + max_degree)
        rng = np.random.default_rng([self.seed, target_index, 1])
        x = rng.uniform(-1, 1, (TRAINING_SET_COUNT, self.row_count + TEST_ROW_COUNT))
        y = legval(x, coefficients) + self.noise * rng.normal(size=x.shape)
        y_pred = np.stack([self._fit_predict(*sample, nodes, context) for sample in zip(x, y, strict=True)])
        residuals = y_pred[..., TEST_ROW_COUNT:] - legval(nodes, coefficients)
        variance = residuals.var(axis=0, ddof=1) @ weights / 2
        return PolynomialErrors(
            self.noise**2 + residuals**2 @ weights / 2,
            np.mean((y_pred[..., :TEST_ROW_COUNT] - y[:, None, self.row_count :]) ** 2, axis=(0, 2)),
            # The squared mean residual overestimates the squared bias by variance / TRAINING_SET_COUNT.
            residuals.mean(axis=0) ** 2 @ weights / 2 - variance / TRAINING_SET_COUNT,
            variance,
        )

    def _draw_coefficients(self, target_index: int) -> Array:
        orders = np.arange(self.complexity + 1.0)
        unscaled = np.random.default_rng([self.seed, target_index, 0]).normal(0, (1 + orders) ** -self.decay)
        coefficients: Array = unscaled / np.sqrt(np.sum(unscaled**2 / (2 * orders + 1)))
        return coefficients

    def _fit_predict(self, x: Array, y: Array, nodes: Array, context: TaskContext) -> Array:
        """Return predictions of shape (candidate_count, TEST_ROW_COUNT + len(nodes)).

        Consecutive candidates of equal degree share a factorisation.
        """
        train = Rows(x[: self.row_count, None], y[: self.row_count])
        fold = Fold(train, np.concatenate([x[self.row_count :], nodes])[:, None])
        family = get_family("linear")
        groups = groupby(self.candidates, lambda params: params["degree"])
        return np.concatenate([family.score(fold, list(group), context, False).values for _, group in groups])
