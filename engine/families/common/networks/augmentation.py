"""Data augmentation: random label-preserving transforms of a batch of signals or images."""

import math

import numpy as np

from hpcval.engine.errors import InputError
from hpcval.engine.rows import Array, Rows
from hpcval.engine.settings import Params

GEOMETRIC_TRANSFORMS = ("shift", "flip", "zoom")
"""These move values between columns, so the columns must be the samples of one signal or image."""


def has_geometric_transform(params: Params) -> bool:
    return any(params.get(name) for name in GEOMETRIC_TRANSFORMS)


def check_image_shape(params: Params, rows: Rows, preprocessed_rows: Rows) -> None:
    feature_count = rows.x.shape[1]
    if preprocessed_rows.x.shape[1] != feature_count or any(rows.levels):
        raise InputError(
            "`image`, `shift`, `flip` and `zoom` require the original columns of a signal or image; "
            "remove categorical columns, PCA and feature selection"
        )
    image_shape = params.get("image", [1, feature_count])
    is_integral = not any(size % 1 for size in image_shape)
    if len(image_shape) not in (2, 3) or math.prod(image_shape) != feature_count or not is_integral:
        raise InputError(
            f"image = {image_shape} does not match rows of {feature_count} features; "
            "write [height, width] or [height, width, channels] with that product"
        )


def augment_batch(x: Array, params: Params, rng: np.random.Generator) -> Array:
    """Return the augmented batch, shape (row_count, feature_count). `x` is not modified."""
    if has_geometric_transform(params):
        x = _apply_geometric_transforms(x, params, rng)
    if gain := params.get("gain"):
        x = x * rng.uniform(1 - gain, 1 + gain, (len(x), 1)).astype(x.dtype)
    if noise_std := params.get("input_noise"):
        x = x + noise_std * rng.standard_normal(x.shape, np.float32)
    return x


def _apply_geometric_transforms(x: Array, params: Params, rng: np.random.Generator) -> Array:
    """Shift, flip and zoom each row. A signal is treated as a single-channel image of height 1."""
    row_count, max_shift, max_zoom = len(x), params.get("shift", 0), params.get("zoom", 0)
    height, width = map(int, params.get("image", (1, x.shape[1]))[:2])
    should_wrap = params.get("edges", "wrap") == "wrap"
    images = x.reshape(row_count, height, width, -1)
    zoom = rng.uniform(1 - max_zoom, 1 + max_zoom, (row_count, 1)) if max_zoom else np.ones((row_count, 1))
    flip_sign = rng.choice([-1, 1], (row_count, 1)) if params.get("flip") else 1
    for axis, step in ((1, 1 / zoom), (2, flip_sign / zoom)):
        if (size := images.shape[axis]) > 1:
            center = (size - 1) / 2
            shift = rng.integers(-max_shift, max_shift + 1, (row_count, 1))
            coordinates = center + step * (np.arange(size) - center) - shift
            images = _resample_axis(images, axis, coordinates, should_wrap, bool(max_zoom))
    return images.reshape(x.shape)


def _resample_axis(
    images: Array, axis: int, coordinates: Array, should_wrap: bool, should_interpolate: bool
) -> Array:
    """Sample image i at `coordinates[i]` along `axis`; `coordinates` has shape (row_count, axis_size)."""
    swapped = images.swapaxes(1, axis)
    row_indices, size = np.arange(len(swapped))[:, None], swapped.shape[1]

    def gather_values(indices: Array) -> Array:
        values: Array = swapped[row_indices, indices % size if should_wrap else indices.clip(0, size - 1)]
        return values

    lower_indices = np.floor(coordinates).astype(int)
    values = gather_values(lower_indices)
    if should_interpolate:
        fractions = (coordinates - lower_indices).astype(images.dtype)[:, :, None, None]
        values += fractions * (gather_values(lower_indices + 1) - values)
    return values.swapaxes(1, axis)
