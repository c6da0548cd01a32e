"""The training rows of a boosting fit, binned once for all candidates."""

from functools import cached_property

import numpy as np

from hpcval.engine.families.common.early_stopping import split_for_early_stopping
from hpcval.engine.families.trees.boosting_objective import build_objective
from hpcval.engine.families.trees.ensemble import normalize_weights
from hpcval.engine.families.trees.lightgbm_api import Dataset
from hpcval.engine.preprocessing.scaling import apply_scaling
from hpcval.engine.rows import Array, Matrix, Rows
from hpcval.engine.settings import Params

DATA_SETTING_NAMES = ("loss", "early_stopping", "inner_fraction")
"""The hyperparameters on which `BoostingData` depends."""
MAX_FEATURE_EXPONENT = 50
"""LightGBM bins values below 1e-35 as zero, so a feature beyond 2^-50 or 2^50 in magnitude is rescaled."""


class BoostingData:
    def __init__(self, rows: Rows, params: Params, seed: int) -> None:
        self.train, self.inner_rows = split_for_early_stopping(rows, params, seed)
        self._weights, self.mean_weight = normalize_weights(self.train)
        self.objective = build_objective(self.train, self._weights, params.get("loss"))
        self.feature_factors = _compute_feature_factors(self.train.x)
        self.seed = seed % 2**31

    @cached_property
    def dataset(self) -> Dataset:
        train = self.train
        params: Params = {"seed": self.seed}
        if any(train.levels):
            params["categorical_feature"] = ",".join(map(str, np.flatnonzero(train.levels)))
        x = train.x
        if (self.feature_factors != 1).any():
            x = apply_scaling(x, {"factor": self.feature_factors})
        return Dataset(x, self.objective.labels, None if train.weights is None else self._weights, params)


def _compute_feature_factors(x: Matrix) -> Array:
    """Return a power of two for each feature, which is 1 at ordinary scales."""
    if isinstance(x, np.ndarray):
        magnitudes = np.maximum(np.fmax.reduce(x, initial=0), -np.fmin.reduce(x, initial=0))
    else:
        magnitudes = np.zeros(x.shape[1])
        np.fmax.at(magnitudes, x.indices, np.abs(x.data))
    exponents = np.frexp(magnitudes)[1].clip(-1000, 1000)
    return np.asarray(np.ldexp(1.0, np.where(np.abs(exponents) > MAX_FEATURE_EXPONENT, -exponents, 0)))
