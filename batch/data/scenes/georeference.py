"""Comparison of pixel grids, and conversion of positions between them.

`points` have shape (2, point_count), and hold x and y; on a grid, the fractional column and row.
"""

from functools import cache

import numpy as np

from hpcval.batch.data.scene_metadata import Tile
from hpcval.batch.data.scenes.gdal_files import import_rasterio
from hpcval.engine.rows import Array

MAX_GRID_OFFSET_PIXELS = 0.01
"""The tolerated offset between two grids that count as the same, at their corners."""
COVERAGE_SAMPLE_SIDE = 16


def is_same_grid(first: Tile, second: Tile) -> bool:
    """Grids of one size are the same unless their georeferences contradict each other."""
    if first.shape != second.shape or not is_same_crs(first.crs, second.crs):
        return False
    if not (first.transform and second.transform):
        return True
    corners = _sample_points(first, np.array([0.0, 1.0]))
    offsets = convert_to_pixels(_apply_transform(corners, first), "", second) - corners
    return bool(np.abs(offsets).max() <= MAX_GRID_OFFSET_PIXELS)


@cache
def is_same_crs(first: str, second: str) -> bool:
    """An unknown coordinate system, "", matches any other."""
    if first == second or not (first and second):
        return True
    parse_crs = import_rasterio("comparing coordinate systems").crs.CRS.from_user_input
    first_crs, second_crs = parse_crs(first), parse_crs(second)
    return bool(first_crs == second_crs or (first_crs.to_epsg() or -1) == second_crs.to_epsg())


def is_georeferenced(tile: Tile) -> bool:
    """A transform with unit pixels and no coordinate system is a placeholder."""
    return bool(tile.transform) and (bool(tile.crs) or abs(tile.transform[0]) != 1)


def convert_to_pixels(points: Array, crs: str, tile: Tile) -> Array:
    """Convert `points` in `crs` to the grid of `tile`. They become NaN if its CRS cannot hold them."""
    if not is_same_crs(crs, tile.crs):
        points = _reproject_points(points, crs, tile.crs)
    affine = np.reshape(tile.transform or (1, 0, 0, 0, 1, 0), (2, 3))
    with np.errstate(invalid="ignore"):
        pixel_points: Array = np.linalg.pinv(affine[:, :2]) @ (points - affine[:, 2:])
    return pixel_points


def convert_between_tiles(points: Array, source: Tile, destination: Tile) -> Array:
    return convert_to_pixels(_apply_transform(points, source), source.crs, destination)


def compute_centres(pixel_indices: Array, tile: Tile) -> Array:
    """Return the points at the centres of the pixels with these flat indices."""
    return np.asarray(np.array(np.divmod(pixel_indices, tile.shape[1]))[::-1] + 0.5)


def find_pixels(points: Array, tile: Tile) -> Array:
    """Return the flat index of the pixel that contains each point of the grid, or -1 if there is none."""
    (columns, rows), (height, width) = np.floor(points), tile.shape
    inside_mask = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
    with np.errstate(invalid="ignore"):
        return np.asarray(np.where(inside_mask, rows * width + columns, -1), np.int64)


def compute_shared_mask(tile: Tile, pixel_indices: Array, other: Tile, other_indices: Array) -> Array:
    """Return whether each pixel shares ground with a pixel of `other`. Indices are flat.

    Two pixels share ground if either contains the other's centre, so the resolutions may differ.
    """
    if not (is_georeferenced(tile) and is_georeferenced(other) and len(pixel_indices) and len(other_indices)):
        return np.zeros(len(pixel_indices), bool)
    centres = convert_between_tiles(compute_centres(pixel_indices, tile), tile, other)
    other_centres = convert_between_tiles(compute_centres(other_indices, other), other, tile)
    shared_mask: Array = np.isin(find_pixels(centres, other), other_indices)
    return shared_mask | np.isin(pixel_indices, find_pixels(other_centres, tile))


def measure_coverage(tile: Tile, other: Tile) -> float:
    """Return the fraction of `tile` that `other` covers."""
    points = _sample_points(tile, (np.arange(COVERAGE_SAMPLE_SIDE) + 0.5) / COVERAGE_SAMPLE_SIDE)
    return float((find_pixels(convert_between_tiles(points, tile, other), other) >= 0).mean())


def measure_area(tile: Tile, reference: Tile) -> float:
    """Return the area of `tile` in pixels of `reference`, at the scale of the latter's centre."""
    centre = _sample_points(reference, np.array([0.5]))
    points = convert_between_tiles(centre + np.array([[0, 1, 0], [0, 0, 1]]), reference, tile)
    with np.errstate(all="ignore"):
        area = np.prod(tile.shape) / abs(np.linalg.det(points[:, 1:] - points[:, :1]))
    return float(np.nan_to_num(area, nan=np.inf))


def compute_bounds(tile: Tile, crs: str) -> tuple[float, float, float, float]:
    """Return `(left, bottom, right, top)` around `tile` in `crs`; infinite where they are not defined."""
    from rasterio._err import CPLE_BaseError
    from rasterio.warp import transform_bounds

    corners = _apply_transform(_sample_points(tile, np.array([0.0, 1.0])), tile)
    left, bottom, right, top = *corners.min(axis=1), *corners.max(axis=1)
    if not is_same_crs(tile.crs, crs):
        try:
            left, bottom, right, top = transform_bounds(tile.crs, crs, left, bottom, right, top)
        except CPLE_BaseError:
            return -np.inf, -np.inf, np.inf, np.inf
    crosses_antimeridian = left > right
    return (-np.inf, bottom, np.inf, top) if crosses_antimeridian else (left, bottom, right, top)


def _sample_points(tile: Tile, fractions: Array) -> Array:
    return np.reshape(np.meshgrid(fractions * tile.shape[1], fractions * tile.shape[0]), (2, -1))


def _apply_transform(points: Array, tile: Tile) -> Array:
    affine = np.reshape(tile.transform or (1, 0, 0, 0, 1, 0), (2, 3))
    map_points: Array = affine[:, :2] @ points + affine[:, 2:]
    return map_points


def _reproject_points(points: Array, source_crs: str, destination_crs: str) -> Array:
    from rasterio._err import CPLE_BaseError
    from rasterio.warp import transform

    try:
        return np.array(transform(source_crs, destination_crs, *points))
    except CPLE_BaseError:
        return np.full(points.shape, np.nan)
