"""Extended attribute profiles of a scene: their specification, computation and caching in the store."""

import math
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hpcval.batch.common.hashing import hash_values
from hpcval.batch.config.profile_settings import SETTINGS
from hpcval.batch.data import limits
from hpcval.batch.data.dataset import Dataset
from hpcval.batch.data.matrices import split_row_range
from hpcval.batch.data.scenes.stored_images import open_stored_image
from hpcval.batch.data.scenes.strips import Raster
from hpcval.batch.data.schema import Schema
from hpcval.batch.store import hdf5, layout
from hpcval.engine.errors import InputError
from hpcval.engine.extras import import_optional
from hpcval.engine.preprocessing.attribute_profiles import (
    compute_attribute_profile,
    count_profile_planes,
    fit_image_pca,
    quantise_component,
)
from hpcval.engine.rows import Array, Arrays
from hpcval.engine.settings import Params
from hpcval.engine.text import format_count

PROFILE_REVISION = 1
"""Part of the cache keys. Increment it when the computed features change."""
COMPONENT_TREE_BYTES_PER_PIXEL = 250
TREE_OF_SHAPES_BYTES_PER_PIXEL = 600
"""Approximate memory use of the two kinds of tree: a max-tree, and the self-dual tree of shapes."""


class ProfileSpec(NamedTuple):
    is_self_dual: bool
    component_count: int
    area_thresholds: list[float]
    deviation_thresholds: list[float]
    with_bands: bool

    @classmethod
    def from_params(cls, params: Params) -> ProfileSpec | None:
        """Return the profile that the preprocessing `params` select, or None for `profile = "none"`."""
        values = {setting.name: params.get(setting.name, setting.default) for setting in SETTINGS}
        if values["profile"] == "none":
            return None
        return cls(
            is_self_dual=values["profile"] == "self-dual",
            component_count=values["profile_components"],
            area_thresholds=[*map(float, values["profile_area"])],
            deviation_thresholds=[*map(float, values["profile_deviation"] or ())],
            with_bands=values["profile_bands"],
        )

    def to_record(self) -> dict[str, Any]:
        """Return the JSON record. Its keys are part of the store format."""
        return {
            "self_dual": self.is_self_dual,
            "components": self.component_count,
            "areas": self.area_thresholds,
            "deviations": self.deviation_thresholds,
            "with_bands": self.with_bands,
        }

    @property
    def plane_count(self) -> int:
        """The number of features per principal component."""
        return count_profile_planes(self.is_self_dual, self.area_thresholds, self.deviation_thresholds)

    def check_schema(self, schema: Schema) -> None:
        if not schema.is_scene:
            raise InputError(
                "`profile` needs a scene, with `labels` naming its ground-truth map; remove `profile`"
            )
        if self.component_count > schema.feature_count:
            raise InputError(
                f"profile_components = {self.component_count}, but the scene's bands allow "
                f"{schema.feature_count}; lower it"
            )

    def get_feature_names(self, schema: Schema) -> list[str]:
        filters = [f"area {threshold:g}" for threshold in self.area_thresholds]
        filters += [f"deviation {threshold:g}" for threshold in self.deviation_thresholds]
        trees = ["shapes"] if self.is_self_dual else ["bright", "dark"]
        suffixes = ["", *(f" {tree} {filter_name}" for tree in trees for filter_name in filters)]
        names = [f"PC{index + 1}{suffix}" for index in range(self.component_count) for suffix in suffixes]
        return [*names, *schema.feature_names] if self.with_bands else names

    def describe_steps(self) -> list[str]:
        """Describe the projection and the filtering, for warnings and reports."""
        attributes = {"area": self.area_thresholds, "standard deviation": self.deviation_thresholds}
        filters = [
            f"{attribute} {', '.join(f'{threshold:g}' for threshold in thresholds)}"
            for attribute, thresholds in attributes.items()
            if thresholds
        ]
        kind = "extended self-dual attribute profiles" if self.is_self_dual else "extended attribute profiles"
        return [
            f"{format_count(self.component_count, 'principal component')} of the image",
            f"{kind} ({'; '.join(filters)})",
        ]


def compute_profile_features(dataset: Dataset, profile: ProfileSpec, store: Path, save: bool) -> Array:
    """Return the features of the dataset's pixels, shape (pixel_count, feature_count).

    With `save`, each component's planes are cached in the store for the whole image.
    """
    schema, pixel_count = dataset.schema, len(dataset.rows)
    required_bytes = 12 * pixel_count * profile.component_count * profile.plane_count
    limits.check_memory(required_bytes, f"the attribute profiles of {pixel_count:,} pixels")
    pca, blocks = None, []
    for component_index in range(profile.component_count):
        path = _get_planes_path(store, dataset, profile, component_index)
        if record := hdf5.read_intact_record(path):
            planes = record.arrays["planes"]
        else:
            pca = pca or _load_or_fit_pca(schema, store, dataset, save)
            with open_stored_image(dataset.image_key, store, dataset) as raster:
                planes = _compute_planes(raster, pca, component_index, profile)
            if save:
                hdf5.write_record(
                    path, {"component": component_index + 1, **profile.to_record()}, {"planes": planes}
                )
        blocks.append(planes[dataset.source_indices])
    if profile.with_bands:
        blocks.append(np.asarray(dataset.rows.x))
    return np.hstack(blocks, dtype=np.float64)


def load_image_pca(schema: Schema, params: Params, store: Path) -> Arrays:
    """Return the training image's principal axes; {} unless the preprocessing `params` select a profile."""
    return _load_or_fit_pca(schema, store, None, save=False) if ProfileSpec.from_params(params) else {}


def _get_planes_path(store: Path, dataset: Dataset, profile: ProfileSpec, component_index: int) -> Path:
    """The directory is the dataset's image; the key covers the training image, which defines the PCA."""
    key = hash_values(
        PROFILE_REVISION,
        dataset.schema.image_key,
        component_index,
        profile.is_self_dual,
        profile.area_thresholds,
        profile.deviation_thresholds,
    )
    return layout.get_profile_path(store, dataset.image_key, key)


def _get_pca_path(store: Path, image_key: str) -> Path:
    return layout.get_image_pca_path(store, image_key, PROFILE_REVISION)


def iter_profile_features(
    bands: Raster, chunks: Iterable[Array], pca: Arrays, profile: ProfileSpec
) -> Iterator[Array]:
    """Yield `chunks` of all pixels, whose first columns are `bands`, with the profile in place of those.

    One component at a time is computed into a temporary file, and then all of them are read back.
    """
    pixel_count, bytes_per_pixel = math.prod(bands.shape), 4 * profile.plane_count
    component_indices = range(profile.component_count)
    with tempfile.TemporaryFile(prefix="hpcval-") as spool:

        def read_planes(component_index: int, start: int, count: int) -> Array:
            spool.seek((component_index * pixel_count + start) * bytes_per_pixel)
            return np.frombuffer(spool.read(count * bytes_per_pixel), np.float32).reshape(count, -1)

        for component_index in component_indices:
            spool.write(_compute_planes(bands, pca, component_index, profile).data)
        start, first_copied_index = 0, 0 if profile.with_bands else bands.band_count
        for chunk in chunks:
            for pixel_slice in split_row_range(len(chunk), profile.component_count * profile.plane_count):
                pixels = chunk[pixel_slice]
                blocks = [read_planes(index, start, len(pixels)) for index in component_indices]
                features = np.hstack([*blocks, pixels[:, first_copied_index:]], dtype=np.float64)
                features[np.isnan(pixels).all(axis=1)] = np.nan
                start += len(pixels)
                yield features


def _load_or_fit_pca(schema: Schema, store: Path, dataset: Dataset | None, save: bool) -> Arrays:
    """Return the training image's principal axes, onto which every other image is projected too."""
    path = _get_pca_path(store, schema.image_key)
    if record := hdf5.read_intact_record(path):
        return record.arrays
    with open_stored_image(schema.image_key, store, dataset) as raster:
        pca = fit_image_pca(_iter_pixel_chunks(raster))
    if save:
        hdf5.write_record(path, {}, pca)
    return pca


def _iter_pixel_chunks(raster: Raster) -> Iterator[Array]:
    return (strip.reshape(-1, raster.band_count) for strip in raster.iter_strips())


def _compute_planes(raster: Raster, pca: Arrays, component_index: int, profile: ProfileSpec) -> Array:
    """Return one component's attribute profile as float32, shape (pixel_count, plane_count)."""
    import_optional("higra", "scenes", "`profile`")
    pixel_count, strips = math.prod(raster.shape), _iter_pixel_chunks(raster)
    tree_bytes = TREE_OF_SHAPES_BYTES_PER_PIXEL if profile.is_self_dual else COMPONENT_TREE_BYTES_PER_PIXEL
    required_bytes = pixel_count * (tree_bytes + 4 * profile.plane_count)
    limits.check_memory(required_bytes, f"the attribute profile of {pixel_count:,} pixels")
    image = np.concatenate([quantise_component(pca, strip, component_index) for strip in strips])
    planes = np.empty((pixel_count, profile.plane_count), np.float32)
    filtered_images = compute_attribute_profile(
        image.reshape(raster.shape),
        profile.is_self_dual,
        profile.area_thresholds,
        profile.deviation_thresholds,
    )
    for plane_index, plane in enumerate(filtered_images):
        planes[:, plane_index] = plane.ravel()
    return planes
