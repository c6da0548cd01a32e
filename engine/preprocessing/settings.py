"""The hyperparameters of the run file's [preprocess] table, and their validation against the data."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hpcval.engine.errors import InputError
from hpcval.engine.patches import get_centre_pixels
from hpcval.engine.preprocessing.encoding import count_encoded_columns
from hpcval.engine.rows import Rows
from hpcval.engine.settings import Params, Setting

MAX_INDICATOR_COLUMNS = 10_000
MAX_INDICATOR_VALUES = 2**28
MAX_KPCA_NWFE_FEATURES = 5_000
"""Kernel PCA stores dense rows, and NWFE forms matrices of shape (feature_count, feature_count)."""
MAX_PROJECTION_VALUES = 2**28

SETTINGS: tuple[Setting, ...] = (
    Setting(
        "impute",
        "choice",
        "Imputation of missing numeric values: the training mean, the training median, or zero. With none, "
        "they reach the model, which tree, forest, boosting and sklearn allow; boosting defaults to none.",
        default="mean",
        choices=("mean", "median", "zero", "none"),
    ),
    Setting(
        "encode",
        "choice",
        "Encoding of categorical features: one indicator column per level (onehot), or per level except the "
        "first (dummy). With none, boosting splits on sets of levels, which is its default.",
        default="onehot",
        choices=("onehot", "dummy", "none"),
    ),
    Setting(
        "scale",
        "choice",
        "Scale each feature to [-1, 1] (range) or to mean 0 and variance 1 (standard), or all features by "
        "their pooled mean and variance (common). Sparse data is not centred, so it stays sparse. The "
        "default depends on the family.",
        choices=("none", "range", "standard", "common"),
    ),
    Setting(
        "select",
        "integer",
        "The number of features to keep, ranked by their univariate F statistic against the target.",
        choices=("all",),
        minimum=1,
        simpler="lower",
    ),
    Setting(
        "reduce",
        "choice",
        "Dimensionality reduction: principal component analysis (pca), kernel PCA with an RBF kernel (kpca), "
        "or nonparametric weighted feature extraction (nwfe), which is supervised.",
        default="none",
        choices=("pca", "nwfe", "kpca", "none"),
    ),
    Setting(
        "components",
        "integer",
        "The number of components that the reduction keeps.",
        minimum=1,
        simpler="lower",
        only={"reduce": ("pca", "nwfe", "kpca")},
    ),
    Setting(
        "kpca_gamma",
        "real",
        "Gamma of kernel PCA's RBF kernel; auto is 1 / (sum of the feature variances).",
        default="auto",
        choices=("auto",),
        above=0,
        simpler="lower",
        only={"reduce": ("kpca",)},
    ),
    Setting(
        "kpca_rows",
        "integer",
        "Kernel PCA is fitted on at most this many training rows, evenly spaced.",
        default=2_000,
        minimum=2,
        maximum=20_000,
        only={"reduce": ("kpca",)},
    ),
)
DEFAULTS: Params = {setting.name: setting.default for setting in SETTINGS}


def check_preprocessing(rows: Rows, params: Params, feature_names: Sequence[str] = ()) -> None:
    """Raise InputError if `params` cannot be applied to `rows`. `feature_names` are used in messages."""
    params, rows = DEFAULTS | params, replace(rows, x=get_centre_pixels(rows.x))
    for name in ("impute", "encode"):
        if params[name] == "none" and (step := find_conflicting_step(name, params)):
            raise InputError(
                f"{name} = 'none' cannot be combined with {step} = {params[step]!r}; "
                f"write {name} = {DEFAULTS[name]!r}, or remove {step}"
            )
    feature_count = _count_encoded_features(rows, params, feature_names)
    if isinstance(selected_count := params["select"], int):
        if selected_count > feature_count:
            raise InputError(
                f"select = {selected_count}, but the data has {feature_count} features; "
                f"write at most {feature_count}"
            )
        feature_count = selected_count
    if params["reduce"] != "none":
        _check_reduction(rows, params, feature_count)


def find_conflicting_step(name: str, params: Params) -> str | None:
    """Return a key of `params` whose step needs the step `name`, which is "impute" or "encode"."""
    if params.get("reduce", "none") != "none":
        return "reduce"
    return "select" if name == "encode" and isinstance(params.get("select"), int) else None


def _count_encoded_features(rows: Rows, params: Params, feature_names: Sequence[str]) -> int:
    """Return the feature count after encoding, or raise InputError if there are too many levels."""
    if not any(rows.levels) or params["encode"] == "none":
        return int(rows.x.shape[1])
    level_counts = np.array(rows.levels)
    max_levels = min(MAX_INDICATOR_COLUMNS, MAX_INDICATOR_VALUES // len(rows))
    if level_counts.sum() > max_levels:
        largest_index = int(level_counts.argmax())
        column = repr(feature_names[largest_index]) if feature_names else largest_index + 1
        raise InputError(
            f"the categorical features have {level_counts.sum():,} levels, and the limit for {len(rows):,} "
            f"rows is {max_levels:,}; column {column} has {level_counts[largest_index]:,}, "
            "so remove it from [data] features, or merge its rare levels"
        )
    return int(count_encoded_columns(level_counts, params["encode"] == "dummy").sum())


def _check_reduction(rows: Rows, params: Params, feature_count: int) -> None:
    method, component_count = params["reduce"], params["components"]
    if component_count is None:
        raise InputError(
            f"reduce = {method!r} requires a component count; add components = {min(10, feature_count)}"
        )
    if method == "nwfe" and not rows.classes:
        raise InputError("reduce = 'nwfe' requires classes, but the task is regression; use 'pca' or 'kpca'")
    if method != "pca" and feature_count > MAX_KPCA_NWFE_FEATURES:
        raise InputError(
            f"reduce = {method!r} supports at most {MAX_KPCA_NWFE_FEATURES:,} features; got "
            f"{feature_count:,}; add select = {MAX_KPCA_NWFE_FEATURES}, or use 'pca'"
        )
    limits = {"rows": len(rows)}
    limits |= {"kpca_rows": params["kpca_rows"]} if method == "kpca" else {"features": feature_count}
    for dimension, limit in limits.items():
        if component_count > limit:
            raise InputError(
                f"components = {component_count} is more than the {limit} {dimension}; write at most {limit}"
            )
    max_components = MAX_PROJECTION_VALUES // max(feature_count, len(rows))
    if component_count > max_components:
        raise InputError(
            f"components = {component_count} needs too much memory for {len(rows):,} rows and "
            f"{feature_count:,} features; write at most {max_components}"
        )
