"""Weighted mean losses, as functions of the linear predictor.

`raw_prediction` has shape (output_count, row_count), and `sample_weight` sums to 1. The solvers' inner
loops use the derivatives in engine/csrc/glm_simd_loss.h.
"""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from hpcval.engine.rows import Array, Rows
from hpcval.engine.settings import Params

MAX_EXPONENT = 300
"""Exponents are clipped to this magnitude, so that products neither overflow nor become subnormal."""


class Loss(ABC):
    """The negative log-likelihood of `targets` under a canonical link."""

    name: ClassVar[str]

    def __init__(self, targets: Array, sample_weight: Array) -> None:
        self.targets, self.sample_weight = targets, sample_weight
        self.target_means: Array = targets[:, 0] + (targets - targets[:, :1]) @ sample_weight

    @cached_property
    def residual_scale(self) -> float:
        """The size of a typical residual. Tolerances on the gradient are relative to it."""
        return 1.0

    @property
    def objective_scale(self) -> float:
        """The order of magnitude of the intercept-only model's loss."""
        return self.residual_scale

    @abstractmethod
    def fit_intercepts(self) -> Array:
        """Return the intercept-only model, shape (output_count,)."""

    @staticmethod
    @abstractmethod
    def compute_means(raw_prediction: Array) -> Array:
        """Return the expected targets: the inverse link function."""

    @abstractmethod
    def compute_variances(self, means: Array) -> Array:
        """Return the derivative of each of `means` by its own raw prediction."""

    def compute_residuals(self, means: Array) -> Array:
        """Return the gradient of the loss with respect to the raw prediction."""
        residuals: Array = means - self.targets
        residuals *= self.sample_weight
        return residuals

    def pad_rows(self, row_count: int) -> Self:
        """Return the same loss on `row_count` rows, of which the added ones have the weight 0."""
        padding = np.zeros((len(self.targets), row_count - len(self.sample_weight)))
        return type(self)(np.hstack([self.targets, padding]), np.append(self.sample_weight, padding[0]))


class SquaredLoss(Loss):
    """Half the mean squared error."""

    name = "squared"

    @cached_property
    def residual_scale(self) -> float:
        return float(np.sqrt(self.sample_weight @ (self.targets[0] - self.target_means) ** 2)) or 1.0

    @property
    def objective_scale(self) -> float:
        return self.residual_scale**2

    def fit_intercepts(self) -> Array:
        return self.target_means

    @staticmethod
    def compute_means(raw_prediction: Array) -> Array:
        return raw_prediction

    def compute_variances(self, means: Array) -> Array:
        return np.ones(means.shape)


class PoissonLoss(Loss):
    """Half the mean Poisson deviance, with a log link."""

    name = "poisson"

    @cached_property
    def residual_scale(self) -> float:
        return float(self.target_means[0])

    def fit_intercepts(self) -> Array:
        return _compute_clipped_log(self.target_means)

    @staticmethod
    def compute_means(raw_prediction: Array) -> Array:
        return _compute_clipped_exp(raw_prediction)

    def compute_variances(self, means: Array) -> Array:
        return means


class LogisticLoss(Loss):
    """The mean log loss of two classes. The one output is the log odds of the second class."""

    name = "logistic"

    def fit_intercepts(self) -> Array:
        return np.asarray(
            _compute_clipped_log(self.target_means)
            - _compute_clipped_log((1 - self.targets) @ self.sample_weight)
        )

    @staticmethod
    def compute_means(raw_prediction: Array) -> Array:
        odds = _compute_clipped_exp(raw_prediction)
        return np.asarray(np.divide(odds, odds + 1, out=odds))

    def compute_variances(self, means: Array) -> Array:
        return np.asarray(means * (1 + 2**-52 - means))  # Positive even where a mean has rounded to 1.


class SoftmaxLoss(LogisticLoss):
    """The mean log loss, with one output for each class. Adding one value to all outputs changes nothing."""

    name = "softmax"

    def fit_intercepts(self) -> Array:
        log_priors = _compute_clipped_log(self.target_means)
        return np.asarray(log_priors - log_priors.mean())

    @staticmethod
    def compute_means(raw_prediction: Array) -> Array:
        powers = _compute_clipped_exp(raw_prediction - raw_prediction.max(axis=0))
        powers *= 1 / powers.sum(axis=0)
        return powers


def build_loss(rows: Rows, params: Params) -> Loss:
    """Return the loss on `rows`. Classes that are absent from them have no output."""
    sample_weight = np.ones(len(rows)) if rows.weights is None else rows.weights
    sample_weight = sample_weight / sample_weight.sum()
    if not rows.classes:
        loss_class = PoissonLoss if is_poisson(params) else SquaredLoss
        return loss_class(np.ascontiguousarray(rows.y, float)[None], sample_weight)
    indicators = (rows.y == np.flatnonzero(rows.compute_class_sizes())[:, None]).astype(float)
    if len(indicators) == 2:
        return LogisticLoss(indicators[1:], sample_weight)
    return SoftmaxLoss(indicators, sample_weight)


def is_poisson(params: Params) -> bool:
    return params.get("loss") == PoissonLoss.name


def _compute_clipped_exp(values: Array) -> Array:
    clipped: Array = values.clip(-MAX_EXPONENT, MAX_EXPONENT)
    return np.asarray(np.exp(clipped, out=clipped))


def _compute_clipped_log(values: Array) -> Array:
    return np.asarray(np.log(np.maximum(values, np.exp(-MAX_EXPONENT))))
