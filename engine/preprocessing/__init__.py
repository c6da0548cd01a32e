"""Preprocessing transforms, fitted on training rows only and stored as plain arrays."""

from hpcval.engine.preprocessing.pipeline import (
    apply_preprocessing,
    find_non_influential_rows,
    fit_preprocessing,
    get_output_feature_names,
    get_unscaled_features,
)
from hpcval.engine.preprocessing.settings import SETTINGS, check_preprocessing

__all__ = [
    "SETTINGS",
    "apply_preprocessing",
    "check_preprocessing",
    "find_non_influential_rows",
    "fit_preprocessing",
    "get_output_feature_names",
    "get_unscaled_features",
]
