"""The size of a raster's pixels on the ground."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hpcval.batch.data.dataset import Dataset
from hpcval.batch.data.scenes.gdal_files import import_rasterio
from hpcval.engine.rows import Array

GEOCENTRIC_CRS = "EPSG:4978"
NODE_COUNT = 129
"""Pixel areas are measured on a lattice of this side, and interpolated in between."""
MAX_AREA_DISTORTION = 0.01
"""A projection that distorts less over the whole raster, such as UTM, keeps its nominal pixel size."""


class PixelGrid(NamedTuple):
    """The fields of the same names of a `Raster` or a `Schema`."""

    shape: tuple[int, int]
    crs: str
    transform: tuple[float, ...]

    def matches_dataset(self, dataset: Dataset) -> bool:
        """Return whether the `source_indices` of `dataset` are pixels of this grid."""
        schema = dataset.schema
        return bool(dataset.image_key) and (schema.shape, schema.transform) == (self.shape, self.transform)


@dataclass(frozen=True, eq=False)
class GroundScale:
    shape: tuple[int, int]
    is_metric: bool
    """Whether lengths are in metres. Otherwise they are in pixels, as without a coordinate system."""
    pixel_width: float
    pixel_height: float
    """With `pixel_width`, measured at the raster's centre."""
    node_areas: Array
    """Shape (NODE_COUNT, NODE_COUNT): the areas of evenly spaced pixels, from the first to the last."""

    @classmethod
    def from_grid(cls, grid: PixelGrid) -> GroundScale:
        unit_areas = np.ones((NODE_COUNT, NODE_COUNT))
        if not (grid.crs and grid.transform):
            return cls(grid.shape, False, 1, 1, unit_areas)
        crs = import_rasterio("measuring a scene").crs.CRS.from_wkt(grid.crs)
        areas, width, height = _measure_node_pixels(grid)
        is_measured = np.isfinite(areas).all()
        if crs.is_projected:
            axes = np.reshape(grid.transform, (2, 3))[:, :2] * crs.linear_units_factor[1]
            nominal_area = abs(axes[0, 0] * axes[1, 1] - axes[0, 1] * axes[1, 0])
            if not is_measured or np.allclose(areas, nominal_area, MAX_AREA_DISTORTION, 0):
                width, height = np.hypot(*axes).tolist()
                return cls(grid.shape, True, width, height, nominal_area * unit_areas)
        return (
            cls(grid.shape, True, width, height, areas)
            if is_measured
            else cls(grid.shape, False, 1, 1, unit_areas)
        )

    def compute_pixel_areas(self, row_offset: int, row_count: int) -> Array:
        """Return the areas of `row_count` raster rows from `row_offset` on, shape (row_count, width)."""
        row_nodes, column_nodes = (np.linspace(0, length - 1, NODE_COUNT) for length in self.shape)
        rows, columns = row_offset + np.arange(row_count), np.arange(self.shape[1])
        row_profiles = np.transpose([np.interp(rows, row_nodes, areas) for areas in self.node_areas.T])
        return np.array([np.interp(columns, column_nodes, areas) for areas in row_profiles])


def _measure_node_pixels(grid: PixelGrid) -> tuple[Array, float, float]:
    """Return `(node_areas, pixel_width, pixel_height)` on the ellipsoid; NaN if the grid is not on Earth."""
    from rasterio._err import CPLE_BaseError
    from rasterio.errors import CRSError
    from rasterio.warp import transform

    rows, columns = np.meshgrid(
        *(np.linspace(0, length - 1, NODE_COUNT) for length in grid.shape), indexing="ij"
    )

    def locate_corners(row_shift: int, column_shift: int) -> Array:
        pixels = [columns.ravel() + column_shift, rows.ravel() + row_shift, np.ones(rows.size)]
        x, y = np.reshape(grid.transform, (2, 3)) @ pixels
        return np.column_stack(transform(grid.crs, GEOCENTRIC_CRS, x, y, np.zeros(rows.size)))

    try:
        top_left, top_right, bottom_left, bottom_right = (
            locate_corners(*shift) for shift in np.ndindex(2, 2)
        )
    except CPLE_BaseError, CRSError:
        return np.full(rows.shape, np.nan), math.nan, math.nan
    with np.errstate(invalid="ignore"):
        areas = np.linalg.norm(np.cross(bottom_right - top_left, bottom_left - top_right), axis=1) / 2
    centre = rows.size // 2
    width, height = (math.dist(top_left[centre], corners[centre]) for corners in (top_right, bottom_left))
    return areas.reshape(rows.shape), width, height
