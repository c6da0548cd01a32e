"""Several tiles as one image, in which they lie below each other. Each keeps its own pixel grid."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from hpcval.batch.config.profile_settings import MAX_WINDOW_RADIUS
from hpcval.batch.data.scene_metadata import Tile
from hpcval.batch.data.scenes import georeference
from hpcval.batch.data.scenes.strips import Raster
from hpcval.batch.data.schema import Schema
from hpcval.engine.rows import Array


@dataclass(frozen=True)
class TileLayout:
    """Methods take ascending flat indices into the image of `shape`."""

    tiles: tuple[Tile, ...]

    @classmethod
    def from_rasters(cls, rasters: Sequence[Raster]) -> TileLayout:
        """Rows without data separate the tiles, so that no window spans two of them."""
        offsets = np.cumsum([0, *(raster.shape[0] + MAX_WINDOW_RADIUS for raster in rasters[:-1])]).tolist()
        pairs = zip(rasters, offsets, strict=True)
        return cls(tuple(raster.tile._replace(row_offset=offset) for raster, offset in pairs))

    @classmethod
    def from_schema(cls, schema: Schema) -> TileLayout:
        tiles = schema.scene_metadata.tiles if schema.scene_metadata else ()
        return cls(tiles or (Tile(schema.shape, schema.crs, schema.transform),))

    @property
    def shape(self) -> tuple[int, int]:
        return self.tiles[-1].row_offset + self.tiles[-1].shape[0], max(tile.shape[1] for tile in self.tiles)

    def convert_to_image_indices(self, tile_pixel_indices: Array, tile: Tile) -> Array:
        rows, columns = np.divmod(tile_pixel_indices, tile.shape[1])
        image_indices: Array = (rows + tile.row_offset) * self.shape[1] + columns
        return image_indices

    def split_by_tile(self, pixel_indices: Array) -> Iterator[tuple[Tile, Array]]:
        """Yield each tile, and the flat indices on its own grid of the pixels in it."""
        rows, columns = np.divmod(pixel_indices, self.shape[1])
        for tile in self.tiles:
            start, stop = np.searchsorted(rows, [tile.row_offset, tile.row_offset + tile.shape[0]])
            yield tile, (rows[start:stop] - tile.row_offset) * tile.shape[1] + columns[start:stop]

    def compute_coordinates(self, pixel_indices: Array) -> Array:
        """Return each pixel's row and column on the first tile's grid, extended to the other tiles."""
        first, blocks = self.tiles[0], []
        for tile, tile_indices in self.split_by_tile(pixel_indices):
            points = georeference.compute_centres(tile_indices, tile)
            if tile is not first and len(tile_indices):
                converted = georeference.convert_between_tiles(points, tile, first)
                # A tile outside the domain of the first one's projection is far from it.
                points = converted if np.isfinite(converted).all() else points + 1e6 + tile.row_offset
            blocks.append(np.floor(points[::-1].T))
        return np.ascontiguousarray(np.concatenate(blocks))

    def find_repeated_ground(self, pixel_indices: Array) -> Array:
        """Return whether each pixel shares ground with one of `pixel_indices` in an earlier tile."""
        parts = list(self.split_by_tile(pixel_indices))
        return np.concatenate([_find_shared(part, parts[:index]) for index, part in enumerate(parts)])

    def find_shared_ground(self, pixel_indices: Array, other: TileLayout, other_indices: Array) -> Array:
        """Return whether each pixel shares ground with one of the pixels of another image."""
        other_parts = list(other.split_by_tile(other_indices))
        return np.concatenate([_find_shared(part, other_parts) for part in self.split_by_tile(pixel_indices)])


def join_tiles(rasters: Sequence[Raster], band_indices: Sequence[Sequence[int]]) -> Raster:
    """Return the physical values of each tile's `band_indices` in the arrangement of `TileLayout`."""
    views = [raster.select_bands(indices) for raster, indices in zip(rasters, band_indices, strict=True)]
    if len(views) == 1:
        return views[0]
    layout, band_count = TileLayout.from_rasters(views), views[0].band_count

    def read_rows(row_slice: slice) -> Array:
        parts = []
        for tile, view in zip(layout.tiles, views, strict=True):
            start = max(row_slice.start, tile.row_offset)
            stop = min(row_slice.stop, tile.row_offset + tile.shape[0])
            if start < stop:
                part = view.read_rows(slice(start - tile.row_offset, stop - tile.row_offset))
                parts.append((start - row_slice.start, part))
        dtype = np.result_type(np.float32, *(part.dtype for _, part in parts))
        strip = np.full((row_slice.stop - row_slice.start, layout.shape[1], band_count), np.nan, dtype)
        for offset, part in parts:
            strip[offset : offset + len(part), : part.shape[1]] = part
        return strip

    return Raster(views[0].source, layout.shape, band_count, read_rows, max_pixel_count=math.inf)


def _find_shared(part: tuple[Tile, Array], other_parts: Sequence[tuple[Tile, Array]]) -> Array:
    shared_mask = np.zeros(len(part[1]), bool)
    for other_part in other_parts:
        if georeference.is_georeferenced(part[0]) and _may_overlap(part[0], other_part[0]):
            shared_mask |= georeference.compute_shared_mask(*part, *other_part)
    return shared_mask


def _may_overlap(tile: Tile, other: Tile) -> bool:
    """Compare the bounding boxes, which is much faster than reprojecting the pixels."""
    if georeference.is_same_crs(tile.crs, other.crs):
        return True
    bounds, other_bounds = (np.array(georeference.compute_bounds(each, tile.crs)) for each in (tile, other))
    return bool((bounds[:2] <= other_bounds[2:]).all() and (other_bounds[:2] <= bounds[2:]).all())
