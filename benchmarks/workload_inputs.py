"""Synthetic input files for the `width` workloads, written to the working directory."""

import gzip
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
from scipy.sparse import csr_array, save_npz
from sklearn.datasets import dump_svmlight_file

from hpcval.engine.rows import Array

FEATURE_COUNT = 30
CLASS_COUNT = 5
BLOCK_ROW_COUNT = 500


def generate_data(row_count: int, class_count: int = CLASS_COUNT) -> tuple[Array, Array]:
    """Return correlated features and a noisy linear target, which is continuous if `class_count` is 0."""
    rng = np.random.default_rng(0)
    weights = rng.normal(size=(FEATURE_COUNT, max(1, class_count)))
    mixing = rng.normal(0, 0.5, (3, FEATURE_COUNT))
    x = (rng.normal(size=(row_count, FEATURE_COUNT)) + rng.normal(size=(row_count, 3)) @ mixing).round(5)
    margins = x @ weights + rng.normal(0, 3, (row_count, weights.shape[1]))
    return x, margins.argmax(axis=1) if class_count else margins[:, 0]


def generate_frame(row_count: int) -> pd.DataFrame:
    x, y = generate_data(row_count)
    return pd.DataFrame(x).add_prefix("x").assign(y=y, region=np.array(["north", "south", "west"])[y % 3])


def write_csv(path: str, row_count: int, **csv_options: Any) -> None:
    """Repeat one block of rows, since formatting text takes far longer than parsing it."""
    header, body = generate_frame(BLOCK_ROW_COUNT).to_csv(index=False, **csv_options).encode().split(b"\n", 1)
    text = header + b"\n" + body * (row_count // BLOCK_ROW_COUNT)
    Path(path).write_bytes(gzip.compress(text, 1) if path.endswith(".gz") else text)


def write_categorical_csv(row_count: int) -> str:
    write_csv("rows.csv", row_count)
    return 'path = "rows.csv"'


def write_libsvm(path: str, row_count: int) -> None:
    dump_svmlight_file(*generate_data(BLOCK_ROW_COUNT), path, zero_based=False)
    Path(path).write_bytes(Path(path).read_bytes() * (row_count // BLOCK_ROW_COUNT))


def write_hdf5(path: str, row_count: int) -> None:
    with h5py.File(path, "w") as file:
        file["x"], file["y"] = generate_data(row_count)


def write_arrays(row_count: int, class_count: int = CLASS_COUNT, with_missing_values: bool = False) -> str:
    """Write dense arrays and a fold file, and return the keys of [data]."""
    x, y = generate_data(row_count, class_count)
    rng = np.random.default_rng(1)
    missing_fraction = 0.05 if with_missing_values else 0.0
    x[rng.random(x.shape) < missing_fraction] = np.nan
    east, north = rng.uniform(0, 1000, (2, row_count))
    np.savez("rows.npz", x=x, y=y, group=np.arange(row_count) // 10, east=east, north=north)
    np.savetxt("folds.txt", np.arange(row_count) % 10, "%d")
    return 'path = "rows.npz"\ntarget = "y"'


def write_words(row_count: int, class_count: int = 0) -> str:
    """Write rows of 20 Zipf-distributed words out of 100,000, and return the keys of [data]."""
    rng, vocabulary_size = np.random.default_rng(0), 100_000
    word_indices = (vocabulary_size ** rng.random(20 * row_count)).astype(int)
    x = csr_array(
        (np.ones(len(word_indices)), (np.arange(len(word_indices)) // 20, word_indices)),
        (row_count, vocabulary_size),
    )
    y = x[:, :300] @ rng.normal(size=300) + rng.normal(size=row_count)
    save_npz("words.npz", x)
    np.save("y.npy", (y > np.median(y)).astype(int) if class_count else y)
    return 'path = "words.npz"\nlabels = "y.npy"'


def write_scene(pixel_count: int) -> str:
    """Write a scene with fields of 10 x 10 pixels, and return the keys of [data]."""
    import rasterio

    rng, fields_per_side = np.random.default_rng(0), round(pixel_count**0.5 / 10)
    labels = np.kron(
        rng.integers(CLASS_COUNT + 1, size=(fields_per_side, fields_per_side)), np.ones((10, 10), int)
    )
    class_means = rng.normal(size=(FEATURE_COUNT, CLASS_COUNT + 1))
    cube = class_means[:, labels] + rng.normal(0, 2, (FEATURE_COUNT, *labels.shape))
    raster_options = {"height": len(labels), "width": len(labels), "transform": rasterio.Affine.scale(2, -2)}
    for path, bands in (("cube.tif", cube.astype("f4")), ("labels.tif", labels[None].astype("u1"))):
        with rasterio.open(path, "w", count=len(bands), dtype=bands.dtype, **raster_options) as file:
            file.write(bands)
    return 'path = "cube.tif"\nlabels = "labels.tif"'


write_regression = partial(write_arrays, class_count=0)
