"""A sample of the pixels that a scene's training labels do not cover."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from hpcval.batch.data.dataset import Dataset
from hpcval.batch.data.scenes import georeference
from hpcval.batch.data.scenes.stored_images import open_stored_image
from hpcval.batch.data.scenes.tiles import TileLayout
from hpcval.engine.rows import Array, Rows

MAX_SAMPLE_PIXELS = 5_000
"""Bounds the cost of a fit, whatever the size of the image."""
OVERSAMPLING_FACTOR = 4
"""More pixels are read than needed, since some may have no data."""


def sample_unlabelled_pixels(training: Dataset, store: Path, seed: int) -> Dataset:
    """Return at most `MAX_SAMPLE_PIXELS` random pixels that have data, as a dataset whose targets are 0."""
    rng, layout = np.random.default_rng(seed), TileLayout.from_schema(training.schema)
    labelled_indices, pixel_count = training.source_indices, training.source_row_count
    draw_count = min(pixel_count, OVERSAMPLING_FACTOR * MAX_SAMPLE_PIXELS + len(labelled_indices))
    pixel_indices = np.setdiff1d(rng.choice(pixel_count, draw_count, replace=False), labelled_indices)
    with open_stored_image(training.image_key, store, training) as raster:
        chunks = [patches[:, 0, 0] for patches in raster.iter_patches(pixel_indices, 0)]
        x = np.concatenate([np.zeros((0, raster.band_count)), *chunks], dtype=np.float64)
    positions = np.flatnonzero(~np.isnan(x).all(axis=1))
    if len(layout.tiles) > 1:
        positions = positions[~layout.find_shared_ground(pixel_indices[positions], layout, labelled_indices)]
    positions = np.sort(rng.permutation(positions)[:MAX_SAMPLE_PIXELS])
    return replace(
        training,
        rows=Rows(x[positions], np.zeros(len(positions), np.int32)),
        notes=(),
        coordinates=layout.compute_coordinates(pixel_indices[positions]),
        source_indices=pixel_indices[positions],
        polygon_indices=None,
        identifiers=None,
    )


def locate_test_pixels(test: Dataset, row_indices: Array, pixels: Dataset) -> tuple[Array, Array]:
    """Return the coordinates of test pixels on the grid of `pixels`, and which of `pixels` they overlap.

    Test pixels in another image have no such coordinates unless both images are georeferenced.
    """
    layout, test_layout = TileLayout.from_schema(pixels.schema), TileLayout.from_schema(test.schema)
    test_indices, grid = np.sort(test.source_indices[row_indices]), layout.tiles[0]
    overlap_mask = layout.find_shared_ground(pixels.source_indices, test_layout, test_indices)
    if test.image_key == pixels.image_key:
        overlap_mask |= np.isin(pixels.source_indices, test_indices)
        return layout.compute_coordinates(test_indices), overlap_mask
    points = [
        georeference.convert_between_tiles(georeference.compute_centres(indices, tile), tile, grid)
        for tile, indices in test_layout.split_by_tile(test_indices)
        if len(indices) and georeference.is_georeferenced(tile) and georeference.is_georeferenced(grid)
    ]
    coordinates = np.floor(np.hstack([np.zeros((2, 0)), *points])[::-1].T)
    return coordinates[np.isfinite(coordinates).all(axis=1)], overlap_mask
