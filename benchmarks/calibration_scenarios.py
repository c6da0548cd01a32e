"""Synthetic populations, and the runs on them that the calibration benchmark repeats."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.signal import lfilter

from hpcval.engine.rows import Array, Task
from hpcval.engine.scoring.metrics import get_metric

type Columns = dict[str, Array]
"""The features "x", the target "y", and optionally the role columns "groups", "time" and "weights"."""

RIDGE = '[[model]]\nfamily = "linear"\nlambda = { log10 = [-3, 1, 0.5] }\n'
LOGISTIC = '[[model]]\nfamily = "linear"\nlambda = [0.01, 0.1, 1]\n'
POISSON = '[[model]]\nfamily = "linear"\nloss = "poisson"\nlambda = [0.01, 0.1, 1]\n'
FEATURE_SEARCH = (
    '[preprocess]\nselect = [1, 2, 3, 5, 8, 12]\n[[model]]\nfamily = "linear"\nlambda = [0.1, 1]\n'
)
SVM_GRID = '[[model]]\nfamily = "svm"\nC = { log2 = [-3, 7, 2] }\ngamma = { log2 = [-7, -1, 2] }\n'
TPE_SEARCH = """
[[model]]
family = "svm"
C = [0.3, 3, 30]
gamma = {{ log_uniform = [0.001, 3] }}
preprocess = {{ select = {{ uniform = [1, {feature_count}] }} }}
[search]
method = "tpe"
candidates = 40
"""
REGRESSION_METRICS = ("mse", "rmse", "mae", "r2")
IMBALANCE_METRICS = (
    *("balanced-error", "balanced-accuracy", "kappa", "mcc", "macro-f1", "f1", "sensitivity", "specificity"),
    *("auc", "average-precision", "log-loss", "brier"),
)
F2 = "benchmarks.calibration_metrics:compute_f2"
MEDIAN_ERROR = "benchmarks.calibration_metrics:compute_median_error"
CLASSIFICATION_METRICS = (F2, "error", "accuracy", *IMBALANCE_METRICS)
NOISE_METRICS = (F2, "error", "mcc", "f1", "auc", "average-precision", "brier")
COUNT_METRICS = (MEDIAN_ERROR, "poisson-deviance", "mse")


@dataclass(frozen=True)
class Scenario:
    name: str
    draw: Callable[[np.random.Generator, int], Columns]
    """Draws the given number of rows from the population."""
    row_count: int
    """The size of the training data, and of the test set."""
    models: str
    metric_names: tuple[str, ...]
    """The first of several may be a function, which the run file then names."""
    validation: str = "folds = 5"
    """The keys of the [validation] table."""
    has_signal: bool = True

    @property
    def task(self) -> Task:
        return get_metric(self.metric_names[-1]).task

    @property
    def has_fixed_candidates(self) -> bool:
        return '"tpe"' not in self.models


def draw_linear(rng: np.random.Generator, row_count: int) -> Columns:
    x = rng.normal(size=(row_count, 6))
    return {"x": x, "y": x[:, :3].sum(axis=1) * 0.6 + rng.normal(size=row_count)}


def draw_weighted(rng: np.random.Generator, row_count: int) -> Columns:
    return draw_linear(rng, row_count) | {"weights": rng.integers(5, size=row_count).astype(float)}


def draw_lognormal(rng: np.random.Generator, row_count: int, sigma: float = 1) -> Columns:
    x = rng.normal(size=(row_count, 6))
    return {"x": x, "y": np.exp(sigma * (0.5 * x[:, 0] + 0.87 * rng.normal(size=row_count)))}


def draw_counts(rng: np.random.Generator, row_count: int, slope: float, dispersion: float = 0) -> Columns:
    """Draw counts with the variance mean + `dispersion` * mean^2."""
    x = rng.normal(size=(row_count, 6))
    frailties = rng.gamma(1 / dispersion, dispersion, row_count) if dispersion else 1
    return {"x": x, "y": rng.poisson(2 * np.exp(slope * x[:, :2].sum(axis=1)) * frailties).astype(float)}


def draw_classes(rng: np.random.Generator, row_count: int, prevalence: float, distance: float) -> Columns:
    y = (rng.permutation(row_count) < round(prevalence * row_count)).astype(int)
    x = rng.normal(size=(row_count, 6 if distance else 20))
    x[:, :2] += distance * np.sqrt(0.5) * y[:, None]
    return {"x": x, "y": y}


def draw_series(rng: np.random.Generator, row_count: int, correlation: float) -> Columns:
    """Draw stationary AR(1) features and noise, in shuffled row order."""
    innovations = rng.normal(size=(row_count + 200, 4)) * np.sqrt(1 - correlation**2)
    series, times = lfilter([1], [1, -correlation], innovations, axis=0)[200:], rng.permutation(row_count)
    x, noise = series[times, 1:], series[times, 0]
    return {"x": x, "y": x.sum(axis=1) + noise, "time": times}


def draw_groups(rng: np.random.Generator, row_count: int, group_size: int) -> Columns:
    """Draw groups whose random intercept holds 80% of the noise variance."""
    groups, x = np.arange(row_count) // group_size, rng.normal(size=(row_count, 6))
    noise = rng.normal(size=groups[-1] + 1)[groups] + 0.5 * rng.normal(size=row_count)
    return {"x": x, "y": x[:, :3].sum(axis=1) + noise, "groups": groups}


def draw_thresholded(rng: np.random.Generator, row_count: int, draw: Callable[..., Columns]) -> Columns:
    columns = draw(rng, row_count)
    return columns | {"y": (columns["y"] > 0).astype(int)}


_BALANCED = partial(draw_classes, prevalence=0.5, distance=1.5)
_RARE = partial(draw_classes, prevalence=0.08, distance=2)
_RARE_NOISE = partial(draw_classes, prevalence=0.08, distance=0)
_NOISE = partial(draw_classes, prevalence=0.5, distance=0)
_AR_95, _AR_50 = partial(draw_series, correlation=0.95), partial(draw_series, correlation=0.5)
_AR_99, _HEAVY_LOGNORMAL = partial(draw_series, correlation=0.99), partial(draw_lognormal, sigma=1.5)
_OVERDISPERSED, _COUNT_NOISE = partial(draw_counts, slope=0.4, dispersion=1), partial(draw_counts, slope=0)
_GROUPS = partial(draw_groups, group_size=20)
_FORWARD, _NESTED = 'scheme = "forward"\nfolds = 5', "folds = 5\nnested = true\ninner_folds = 3"

SCENARIOS = (
    Scenario("Gaussian noise, 100 rows", draw_linear, 100, RIDGE, REGRESSION_METRICS, _NESTED),
    Scenario("Two classes, 100 rows", _BALANCED, 100, LOGISTIC, CLASSIFICATION_METRICS),
    Scenario("5 repeats, 100 rows", draw_linear, 100, RIDGE, ("mse",), "folds = 5\nrepeats = 5"),
    Scenario("Row weights, 150 rows", draw_weighted, 150, RIDGE, ("mse",)),
    Scenario("Random labels, 100 rows", _NOISE, 100, LOGISTIC, NOISE_METRICS, has_signal=False),
    Scenario(
        "Random labels, feature search", _NOISE, 100, FEATURE_SEARCH, ("error", "auc"), has_signal=False
    ),
    Scenario(
        "12 random events in 150 rows",
        _RARE_NOISE,
        150,
        FEATURE_SEARCH,
        ("auc", "average-precision"),
        "folds = 10",
        False,
    ),
    Scenario("12 random events, SVM grid", _RARE_NOISE, 150, SVM_GRID, ("auc",), has_signal=False),
    Scenario("8 events in 100 rows", _RARE, 100, LOGISTIC, CLASSIFICATION_METRICS),
    Scenario("Poisson counts, 150 rows", partial(draw_counts, slope=0.4), 150, POISSON, COUNT_METRICS),
    Scenario("Overdispersed counts, 150 rows", _OVERDISPERSED, 150, POISSON, COUNT_METRICS),
    Scenario("Random counts, 150 rows", _COUNT_NOISE, 150, POISSON, ("poisson-deviance",), has_signal=False),
    Scenario("Lognormal target, 200 rows", draw_lognormal, 200, RIDGE, REGRESSION_METRICS, _NESTED),
    Scenario("Lognormal target, 30 rows", draw_lognormal, 30, RIDGE, ("mse", "mae", "r2")),
    Scenario("Lognormal target, sigma 1.5, 200 rows", _HEAVY_LOGNORMAL, 200, RIDGE, ("mse", "mae", "r2")),
    Scenario("Forward, AR(0.5), 300 rows", _AR_50, 300, RIDGE, ("mse", "r2"), _FORWARD),
    Scenario("Forward, AR(0.95), 300 rows", _AR_95, 300, RIDGE, ("mse", "mae", "r2"), _FORWARD),
    Scenario("Forward, AR(0.99), 300 rows", _AR_99, 300, RIDGE, ("mse", "r2"), _FORWARD),
    Scenario("Forward, AR(0.95), 1,500 rows", _AR_95, 1500, RIDGE, ("mse",), _FORWARD),
    Scenario(
        "Forward, AR(0.95), two classes, 600 rows",
        partial(draw_thresholded, draw=_AR_95),
        600,
        LOGISTIC,
        ("error", "auc"),
        _FORWARD,
    ),
    Scenario("8 groups in 4 folds", _GROUPS, 160, RIDGE, ("mse", "mae", "r2"), "folds = 4"),
    Scenario(
        "8 groups in 4 folds, two classes",
        partial(draw_thresholded, draw=_GROUPS),
        160,
        LOGISTIC,
        ("error", "auc"),
        "folds = 4",
    ),
    Scenario(
        "TPE, random labels, 100 rows",
        _NOISE,
        100,
        TPE_SEARCH.format(feature_count=20),
        ("error",),
        has_signal=False,
    ),
    Scenario("TPE, two classes, 100 rows", _BALANCED, 100, TPE_SEARCH.format(feature_count=6), ("error",)),
)
