"""The features that a model receives from a dataset, before any fitted preprocessing."""

from dataclasses import replace
from pathlib import Path

from hpcval.batch.data.dataset import Dataset
from hpcval.batch.data.scenes.image_features import (
    FeatureSpec,
    compute_dataset_features,
    get_patch_side,
    get_window_side,
)
from hpcval.batch.data.scenes.profiles import ProfileSpec
from hpcval.batch.data.schema import Schema
from hpcval.engine.rows import Rows
from hpcval.engine.settings import Params


def build_feature_rows(dataset: Dataset, params: Params, store: Path, save: bool = True) -> Rows:
    """Return the dataset's rows with the features that the preprocessing `params` select."""
    if not describe_derived_features(params):
        return dataset.rows
    spec = FeatureSpec.from_params(params, dataset.schema)
    return replace(dataset.rows, x=compute_dataset_features(dataset, spec, store, save), levels=())


def get_feature_names(schema: Schema, params: Params) -> tuple[str, ...]:
    """Return the column names of `build_feature_rows`, without computing the features."""
    return tuple(FeatureSpec.from_params(params, schema).get_feature_names(schema))


def describe_derived_features(params: Params) -> list[str]:
    """Describe the steps that give `build_feature_rows` other features than the dataset's own."""
    return [*describe_whole_image_steps(params), *describe_local_features(params)]


def describe_local_features(params: Params) -> list[str]:
    """Describe the features that are computed from a pixel and its window."""
    steps = []
    if (indices := params.get("spectral_indices", "none")) != "none":
        steps.append(
            f"normalised-difference indices ({'all pairs of bands' if indices == 'all' else indices})"
        )
    if (side := get_window_side(params)) > 1:
        statistics = "means" if params["window_statistics"] == "mean" else "means and standard deviations"
        steps.append(f"{statistics} in windows of {side} x {side} pixels")
    if (side := get_patch_side(params)) > 1:
        steps.append(f"patches of {side} x {side} pixels")
    return steps


def describe_whole_image_steps(params: Params) -> list[str]:
    """Describe the preprocessing steps that read every pixel, including held-out pixels, but no label."""
    profile = ProfileSpec.from_params(params)
    return [] if profile is None else profile.describe_steps()
