"""The engine's feature scaling as a scikit-learn transformer."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from hpcval.engine import preprocessing
from hpcval.engine.rows import Matrix, Rows
from hpcval.estimators.inputs import FEATURE_CHECK_OPTIONS, to_canonical_matrix


class Scaler(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Scale as `scale` in a run file's [preprocess] table does. Sparse input is not centred."""

    def __init__(self, scale: str = "range") -> None:
        self.scale = scale

    def fit(self, X: Any, y: Any = None) -> Self:
        x = to_canonical_matrix(validate_data(self, X, **FEATURE_CHECK_OPTIONS))
        setting = next(setting for setting in preprocessing.SETTINGS if setting.name == "scale")
        params = {"scale": setting.validate_value(self.scale)}
        self.scaling_, _ = preprocessing.fit_preprocessing(Rows(x, np.zeros(x.shape[0])), params)
        return self

    def transform(self, X: Any) -> Matrix:
        check_is_fitted(self)
        x = validate_data(self, X, reset=False, **FEATURE_CHECK_OPTIONS)
        return preprocessing.apply_preprocessing(self.scaling_, to_canonical_matrix(x))
