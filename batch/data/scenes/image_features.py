"""The features of pixels: bands or attribute profiles, then spectral indices, then window statistics."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hpcval.batch.common.hashing import hash_values
from hpcval.batch.data import limits
from hpcval.batch.data.dataset import Dataset
from hpcval.batch.data.input_check import iter_checked_chunks
from hpcval.batch.data.scenes.bands import match_bands
from hpcval.batch.data.scenes.profiles import ProfileSpec, compute_profile_features, iter_profile_features
from hpcval.batch.data.scenes.spectral_indices import list_band_names, resolve_band_pairs
from hpcval.batch.data.scenes.stored_images import open_stored_image
from hpcval.batch.data.scenes.strips import Raster
from hpcval.batch.data.schema import Schema
from hpcval.batch.store import hdf5, layout
from hpcval.engine.errors import InputError
from hpcval.engine.patches import PatchMatrix
from hpcval.engine.preprocessing.image_statistics import (
    append_normalised_differences,
    compute_window_statistics,
)
from hpcval.engine.rows import Array, Arrays, dense
from hpcval.engine.settings import Params

WINDOW_REVISION = 1
"""Part of the cache key. Increment it when the window statistics change."""


class FeatureSpec(NamedTuple):
    profile: ProfileSpec | None
    band_pairs: list[tuple[int, int]]
    window_side: int
    """1 if there are no window statistics."""
    with_deviation: bool
    patch_side: int
    """Above 1, the model receives the features of all pixels of a patch, as a `PatchMatrix`."""

    @classmethod
    def from_params(cls, params: Params, schema: Schema) -> FeatureSpec:
        """Return the features that the preprocessing `params` select. Raise InputError if unsuitable."""
        if profile := ProfileSpec.from_params(params):
            profile.check_schema(schema)
        if (side := get_window_side(params)) % 2 == 0:
            raise InputError(f"window = {side} has no centre pixel; write {side - 1} or {side + 1}")
        if side > 1 and not schema.is_scene:
            raise InputError(
                "`window_statistics` needs a scene, with `labels` naming its ground truth; remove it"
            )
        band_pairs = resolve_band_pairs(params.get("spectral_indices", "none"), schema)
        if (patch_side := get_patch_side(params)) > 1:
            _check_patch(patch_side, schema, profile is not None or side > 1)
        return cls(profile, band_pairs, side, params.get("window_statistics") == "mean-sd", patch_side)

    @property
    def needs_image(self) -> bool:
        return self.profile is not None or self.window_side > 1 or self.patch_side > 1

    def get_feature_names(self, schema: Schema) -> list[str]:
        bands = list_band_names(schema)
        indices = [f"ND({bands[first]}, {bands[second]})" for first, second in self.band_pairs]
        statistics = ["mean", "sd"][: (self.window_side > 1) + self.with_deviation]
        window_names = [
            f"{name} {statistic} {self.window_side}x{self.window_side}"
            for statistic in statistics
            for name in (*schema.feature_names, *indices)
        ]
        base_names = self.profile.get_feature_names(schema) if self.profile else schema.feature_names
        return [*base_names, *indices, *window_names]

    def compute_local_features(self, bands: Array) -> Array:
        """Return the bands, indices and window statistics of each pixel, shape (pixel_count, feature_count).

        `bands` has shape (..., height, width, band_count), including the window's radius on each side.
        """
        values, radius = append_normalised_differences(bands, self.band_pairs), self.window_side // 2
        if radius:
            statistics = compute_window_statistics(values, self.window_side, self.with_deviation)
            values = np.concatenate([values[..., radius:-radius, radius:-radius, :], statistics], axis=-1)
            values[np.isnan(values[..., : bands.shape[-1]]).all(axis=-1)] = np.nan
        return np.ascontiguousarray(values.reshape(-1, values.shape[-1]))

    def compute_strip_features(self, strip: Array) -> Array:
        """Return the model's input for the pixels of a strip, which includes the window's or patch's halo."""
        features = self.compute_local_features(strip)
        if self.patch_side > 1:
            image = features.reshape(*strip.shape[:2], -1)
            features = PatchMatrix.from_padded_image(image, self.patch_side)
        return features

    def iter_pixel_features(self, bands: Raster, pixel_indices: Array) -> Iterator[Array]:
        """Yield chunks of `compute_local_features` for the ascending flat `pixel_indices`."""
        return map(self.compute_local_features, bands.iter_patches(pixel_indices, self.window_side // 2))


def get_window_side(params: Params) -> int:
    return 1 if params.get("window_statistics", "none") == "none" else int(params["window"])


def get_patch_side(params: Params) -> int:
    return int(params.get("patch", 1))


def _check_patch(side: int, schema: Schema, has_other_neighbourhood: bool) -> None:
    if not schema.is_scene:
        raise InputError(
            f"patch = {side} needs a scene, with `labels` naming its ground truth; for rows that are images, "
            "use `image` instead"
        )
    if has_other_neighbourhood:
        raise InputError(
            f"patch = {side} cannot be combined with `profile` or `window_statistics`; move those to the "
            "`preprocess` of the other [[model]] tables"
        )


def compute_dataset_features(dataset: Dataset, spec: FeatureSpec, store: Path, save: bool) -> Array:
    """Return the features of the dataset's rows. With `save`, those that need the image are cached."""
    if spec.needs_image and not dataset.image_key:
        key = "profile" if spec.profile else "patch" if spec.patch_side > 1 else "window_statistics"
        raise InputError(
            f"`{key}` needs whole images, but the test set is a table; set `labels` under [test] instead"
        )
    row_count, band_count = dataset.rows.x.shape
    feature_count = len(spec.get_feature_names(dataset.schema))
    limits.check_memory(8 * row_count * feature_count, f"{feature_count:,} features of {row_count:,} rows")
    if spec.patch_side > 1:
        return _read_patches(dataset, spec, store)
    if spec.window_side > 1:
        features = _load_or_compute_windows(dataset, spec, store, save)
    else:
        features = spec.compute_local_features(dense(dataset.rows.x))
    if spec.profile is None:
        return features
    return np.hstack([compute_profile_features(dataset, spec.profile, store, save), features[:, band_count:]])


def iter_scene_features(raster: Raster, schema: Schema, params: Params, image_pca: Arrays) -> Iterator[Array]:
    """Yield the features of all pixels of `raster` in row-major chunks. A no-data pixel is all NaN.

    `params` are those of the preprocessing, and `image_pca` is the result of `load_image_pca`.
    """
    spec, bands = FeatureSpec.from_params(params, schema), raster.select_bands(match_bands(schema, raster))
    radius = max(spec.window_side, spec.patch_side) // 2
    # Strips follow the file's band count, so that unused bands do not enlarge them.
    strips = (bands.read_with_halo(row_slice, radius) for row_slice in raster.list_row_slices())
    chunks = iter_checked_chunks(
        map(spec.compute_strip_features, strips), replace(schema, kind="scene"), raster.source
    )
    if spec.profile is None:
        return chunks
    return iter_profile_features(bands, chunks, image_pca, spec.profile)


def _read_patches(dataset: Dataset, spec: FeatureSpec, store: Path) -> Array:
    def read_pixels(pixel_indices: Array) -> Array:
        required_bytes = 8 * len(pixel_indices) * dataset.rows.x.shape[1]
        limits.check_memory(required_bytes, f"the {len(pixel_indices):,} pixels of the patches")
        return np.concatenate(list(spec.iter_pixel_features(raster, pixel_indices)))

    with open_stored_image(dataset.image_key, store, dataset) as raster:
        patches: Array = PatchMatrix.from_centres(
            dataset.source_indices, raster.shape, spec.patch_side, read_pixels
        )
    return patches


def _load_or_compute_windows(dataset: Dataset, spec: FeatureSpec, store: Path, save: bool) -> Array:
    key = hash_values(
        WINDOW_REVISION, dataset.source_indices, spec.band_pairs, spec.window_side, spec.with_deviation
    )
    path = layout.get_profile_path(store, dataset.image_key, key)
    if record := hdf5.read_intact_record(path):
        return record.arrays["features"]
    with open_stored_image(dataset.image_key, store, dataset) as raster:
        features = np.concatenate(list(spec.iter_pixel_features(raster, dataset.source_indices)))
    if save:
        hdf5.write_record(path, {"window": spec.window_side}, {"features": features})
    return features
