"""The pixels of a tile that polygons and points label."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from hpcval.batch.data import limits
from hpcval.batch.data.scene_metadata import Tile
from hpcval.batch.data.scenes import georeference
from hpcval.batch.data.scenes.gdal_files import import_rasterio
from hpcval.batch.data.scenes.vector_files import VectorLayer
from hpcval.engine.errors import InputError
from hpcval.engine.rows import Array

SEGMENTS_PER_OUTLINE = 64
"""Long edges are divided before they are reprojected, since they may become curves."""


class CoveredPixels(NamedTuple):
    """One entry for each pixel and each feature that labels it."""

    pixel_indices: Array
    feature_indices: Array
    small_count: int
    """The number of polygons that contain no pixel's centre."""


def rasterize_layer(layer: VectorLayer, tile: Tile) -> CoveredPixels:
    """A polygon labels the pixels whose centres it contains, and a point the pixel that contains it.

    A polygon without any such pixel counts as a point in its interior, unless another feature has that pixel.
    """
    import shapely

    rasterio = import_rasterio(f"{layer.attributes.source}: reading polygons and points")
    with rasterio.Env(), warnings.catch_warnings(action="ignore"):  # The pixel grid is not georeferenced.
        parts, part_features = _project_parts(layer, tile)
        point_mask = shapely.get_dimensions(parts) == 0
        pixel_blocks = [_find_point_pixels(parts[point_mask], tile)]
        feature_blocks = [part_features[point_mask]]
        polygons, polygon_features = parts[~point_mask], part_features[~point_mask]
        area = np.minimum(shapely.area(polygons), np.prod(tile.shape)).sum()
        limits.check_memory(32 * area, f"{layer.attributes.source}: the pixels of the polygons")
        for polygon, feature_index in zip(polygons, polygon_features, strict=True):
            pixel_blocks.append(_find_polygon_pixels(polygon, tile))
            feature_blocks.append(np.full(len(pixel_blocks[-1]), feature_index))
    pixel_indices, feature_indices = np.concatenate(pixel_blocks), np.concatenate(feature_blocks)
    small_mask = ~np.isin(polygon_features, feature_indices)
    small_pixels = _find_point_pixels(shapely.point_on_surface(polygons[small_mask]), tile)
    small_pixels[np.isin(small_pixels, pixel_indices)] = -1
    small_features = polygon_features[small_mask]
    small_count = len(np.unique(small_features[small_pixels >= 0]))
    pixel_indices = np.concatenate([pixel_indices, small_pixels])
    feature_indices = np.concatenate([feature_indices, small_features])
    inside_mask = pixel_indices >= 0
    return CoveredPixels(pixel_indices[inside_mask], feature_indices[inside_mask], small_count)


def _project_parts(layer: VectorLayer, tile: Tile) -> tuple[Array, Array]:
    """Return the single polygons and points near `tile` on its grid, and the feature of each."""
    import shapely

    parts, feature_indices = shapely.get_parts(layer.geometries, return_index=True)
    while (shapely.get_type_id(parts) >= shapely.GeometryType.MULTIPOINT).any():
        parts, parent_indices = shapely.get_parts(parts, return_index=True)
        feature_indices = feature_indices[parent_indices]
    if len(line_features := feature_indices[shapely.get_dimensions(parts) == 1]):
        raise InputError(
            f"{layer.attributes.source}, feature {line_features[0] + 1}: this is a line; give polygons or "
            "points, for example by buffering it"
        )
    bounds, tile_bounds = shapely.bounds(parts), georeference.compute_bounds(tile, layer.crs)
    near_mask = (bounds[:, :2] <= tile_bounds[2:]).all(axis=1) & (bounds[:, 2:] >= tile_bounds[:2]).all(
        axis=1
    )
    parts, feature_indices = parts[near_mask], feature_indices[near_mask]
    if not georeference.is_same_crs(layer.crs, tile.crs):
        # GEOS would repair an invalid polygon here, and may drop a part of it.
        divided_mask = (shapely.length(parts) > 0) & shapely.is_valid(parts)
        segment_lengths = shapely.length(parts[divided_mask]) / SEGMENTS_PER_OUTLINE
        parts[divided_mask] = shapely.segmentize(parts[divided_mask], segment_lengths)
    points = georeference.convert_to_pixels(shapely.get_coordinates(parts).T, layer.crs, tile)
    if not np.isfinite(points).all():
        raise InputError(
            f"{layer.attributes.source}: the coordinates cannot be converted to the image's coordinate "
            "system; check the layer's CRS, or clip the layer to the image"
        )
    return shapely.set_coordinates(parts, points.T), feature_indices


def _find_point_pixels(points: Array, tile: Tile) -> Array:
    import shapely

    return georeference.find_pixels(shapely.bounds(points).T[:2], tile)


def _find_polygon_pixels(polygon: Any, tile: Tile) -> Array:
    from rasterio import Affine
    from rasterio.features import rasterize

    height, width = tile.shape
    bounds = np.clip(polygon.bounds, 0, [width, height, width, height])
    (left, top), (right, bottom) = np.floor(bounds[:2]).astype(int), np.ceil(bounds[2:]).astype(int)
    if left == right or top == bottom:
        return np.zeros(0, np.int64)
    window_shape, window_transform = (bottom - top, right - left), Affine.translation(left, top)
    rows, columns = np.nonzero(rasterize([polygon], window_shape, transform=window_transform, dtype=np.uint8))
    pixel_indices: Array = (rows + top) * width + columns + left
    return pixel_indices
