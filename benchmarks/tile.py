"""Peak memory and time of training on, and mapping, a generated tile of the size of Sentinel-2's."""

import csv
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import rasterio

from benchmarks.measurement import Measurement
from benchmarks.paths import create_temporary_directory
from benchmarks.run_files import format_run_file
from benchmarks.timing import HPCVAL_COMMAND, measure_time_and_memory, run_command

SIDE = 10_980
BAND_COUNT = 10
CLASS_COUNT = 6
PATTERN_SIDE = 1098
FIELD_SIDE = 61
"""The tile repeats a pattern of square fields, so that generating it takes seconds."""
SAMPLE_SIZE = 3000
MAX_GIGABYTES = 2
RUN_SECTIONS = """labels = "training.tif"
[test]
labels = "test.tif"
probability_sample = true
[validation]
folds = 3
sampling = "random"
"""


def run_benchmarks(full: bool, side: int = SIDE) -> Iterator[Measurement]:
    with create_temporary_directory() as directory:
        true_hectares = _write_tile(directory, side)
        run_file, bands = directory / "run.toml", directory / "B*.tif"
        run_file.write_text(format_run_file(bands, RUN_SECTIONS, 'family = "linear"\nlambda = 0.001'))
        yield from _measure_command("`batch`", "batch", run_file)
        run_command([*HPCVAL_COMMAND, "test", run_file])

        files = {"output": "map.tif", "areas": "areas.csv", "figure": "map.pdf"}
        options = [f"--{option}={directory / name}" for option, name in files.items()]
        yield from _measure_command(
            "`predict`: class map, areas and figure", "predict", run_file, bands, *options
        )
        with (directory / "areas.csv").open() as file:
            low, high = np.array([[row["low"], row["high"]] for row in csv.DictReader(file)], float).T
        covered_count = np.count_nonzero((low <= true_hectares) & (true_hectares <= high))
        yield Measurement("True class areas inside their interval", covered_count, unit=f"of {CLASS_COUNT}")

        options = ["--probabilities", f"--output={directory / 'probabilities.tif'}"]
        yield from _measure_command("`predict --probabilities`", "predict", run_file, bands, *options)


def _measure_command(name: str, *arguments: str | Path) -> Iterator[Measurement]:
    seconds, gigabytes = measure_time_and_memory([*HPCVAL_COMMAND, *arguments])
    verdict = "within the limit" if gigabytes <= MAX_GIGABYTES else "LIMIT EXCEEDED"
    yield Measurement(f"{name}, peak memory", gigabytes, "limit", MAX_GIGABYTES, "1x", verdict, "GB")
    yield Measurement(f"{name}, one core", seconds)


def _write_tile(directory: Path, side: int) -> np.ndarray:
    """Write the band files and two random samples of labels. Return the true area of each class."""
    rng, repeat_counts = np.random.default_rng(0), (side // PATTERN_SIDE,) * 2
    field_classes = rng.integers(CLASS_COUNT, size=(PATTERN_SIDE // FIELD_SIDE,) * 2, dtype=np.uint8)
    pattern = field_classes.repeat(FIELD_SIDE, axis=0).repeat(FIELD_SIDE, axis=1)
    for band_index, class_means in enumerate(rng.uniform(2000, 3000, (BAND_COUNT, CLASS_COUNT))):
        band = rng.normal(class_means[pattern], 300).astype(np.uint16)
        _write_band(directory / f"B{band_index + 1:02}.tif", np.tile(band, repeat_counts))
    class_map = np.tile(pattern + 1, repeat_counts)
    samples = rng.choice(class_map.size, (2, SAMPLE_SIZE), replace=False)
    for name, pixel_indices in zip(("training", "test"), samples, strict=True):
        labels = np.zeros_like(class_map)
        labels.ravel()[pixel_indices] = class_map.ravel()[pixel_indices]
        _write_band(directory / f"{name}.tif", labels)
    return np.bincount(pattern.ravel()) * np.prod(repeat_counts) / 100


def _write_band(path: Path, image: np.ndarray) -> None:
    grid = {"crs": "EPSG:32632", "transform": rasterio.Affine(10, 0, 399_960, 0, -10, 5_600_040)}
    layout = {"tiled": True, "blockxsize": 1024, "blockysize": 1024, "compress": "zstd", "zstd_level": 1}
    with rasterio.open(
        path, "w", "GTiff", *image.shape[::-1], 1, dtype=image.dtype, **grid, **layout
    ) as file:
        file.write(image, 1)
