"""Labels from ground-truth maps, which may lie on other grids than the image."""

from collections.abc import Sequence

import numpy as np

from hpcval.batch.data.formats.source_file import SourceFile
from hpcval.batch.data.matrices import split_row_range
from hpcval.batch.data.scene_metadata import Tile
from hpcval.batch.data.scenes import georeference
from hpcval.batch.data.scenes.label_maps import read_labels
from hpcval.batch.data.scenes.labelled_pixels import LabelledPixels
from hpcval.batch.data.scenes.raster import open_label_map
from hpcval.batch.data.scenes.strips import Raster
from hpcval.batch.data.scenes.tiles import TileLayout
from hpcval.batch.data.schema import Schema
from hpcval.engine.errors import InputError
from hpcval.engine.rows import Array


def read_raster_labels(
    sources: Sequence[SourceFile], layout: TileLayout, schema: Schema, notes: list[str]
) -> LabelledPixels:
    """Return the labelled pixels. Where maps overlap, the first one applies."""
    pixel_blocks, label_blocks, has_colour_table = [], [], False
    class_names: dict[str, str] = {}
    for source in sources:
        with open_label_map(source) as label_map:
            is_aligned = _check_grid(label_map, layout, notes)
            map_indices, labels = read_labels(label_map, schema.section, notes, "0" in schema.labels)
        pixel_count = 0
        for tile in layout.tiles:
            pixel_indices, tile_labels = map_indices, labels
            if not georeference.is_same_grid(label_map.tile, tile):
                pixel_indices, positions = _resample_pixels(map_indices, label_map.tile, tile)
                tile_labels = labels[positions]
            pixel_blocks.append(layout.convert_to_image_indices(pixel_indices, tile))
            label_blocks.append(tile_labels)
            pixel_count += len(pixel_indices)
        if not is_aligned and len(labels) and not pixel_count:
            raise InputError(
                f"{source}: none of the labelled pixels lies in the image; check the coordinate systems of "
                "both files"
            )
        for value, name in label_map.class_names.items():
            if class_names.setdefault(value, name) != name:
                raise InputError(
                    f"{source}: class {value} is {name!r} here and {class_names[value]!r} in an earlier map; "
                    "number the classes alike"
                )
        has_colour_table |= label_map.has_colour_table
    pixel_indices, positions = np.unique(np.concatenate(pixel_blocks), return_index=True)
    labels = np.concatenate(label_blocks)[positions]
    return LabelledPixels(
        pixel_indices,
        labels,
        class_names=tuple(class_names.items()),
        task_hint="classification" if has_colour_table else None,
    )


def _check_grid(label_map: Raster, layout: TileLayout, notes: list[str]) -> bool:
    """Return whether the map has a tile's grid. Raise InputError if it cannot be located on the image."""
    first = layout.tiles[0]
    are_georeferenced = georeference.is_georeferenced(label_map.tile) and georeference.is_georeferenced(first)
    is_aligned = any(georeference.is_same_grid(label_map.tile, tile) for tile in layout.tiles)
    if not are_georeferenced and (not is_aligned or len(layout.tiles) > 1):
        map_size, image_size = (" x ".join(map(str, shape)) for shape in (label_map.shape, first.shape))
        raise InputError(
            f"{label_map.source}: the map has {map_size} pixels and the image has {image_size}, and there is "
            "no georeference to align them by; georeference both, or give one image and a map of its grid"
        )
    if not is_aligned and georeference.is_same_grid(
        label_map.tile._replace(shape=label_map.shape[::-1]), first
    ):
        raise InputError(
            f"{label_map.source}: the map has {label_map.shape[0]} x {label_map.shape[1]} pixels and the "
            f"image has {first.shape[0]} x {first.shape[1]} from the same corner; transpose the map"
        )
    if bool(label_map.transform) != bool(first.transform):
        notes.append("only one of the cube and the map is georeferenced, so they are matched pixel for pixel")
    if not is_aligned:
        notes.append(
            f"{label_map.source} has another grid than the image, so each pixel takes the label at its centre"
        )
    return is_aligned


def _resample_pixels(map_indices: Array, map_tile: Tile, tile: Tile) -> tuple[Array, Array]:
    """Return the pixels of `tile` whose centres lie in one of `map_indices`, and the position of that one."""
    from rasterio import Affine
    from rasterio.warp import reproject

    codes = np.zeros(map_tile.shape, np.min_scalar_type(len(map_indices)))
    codes.ravel()[map_indices] = np.arange(1, len(map_indices) + 1)
    crs = tile.crs or map_tile.crs or 'LOCAL_CS["unknown"]'
    (height, width), pixel_blocks, position_blocks = tile.shape, [], []
    for row_slice in split_row_range(height, width // 8):
        strip = np.zeros((row_slice.stop - row_slice.start, width), codes.dtype)
        reproject(
            codes,
            strip,
            src_transform=Affine(*map_tile.transform),
            src_crs=map_tile.crs or crs,
            dst_transform=Affine(*tile.transform) @ Affine.translation(0, row_slice.start),
            dst_crs=crs,
        )
        strip_indices = np.flatnonzero(strip)
        pixel_blocks.append(strip_indices + row_slice.start * width)
        position_blocks.append(strip.ravel()[strip_indices].astype(np.int64) - 1)
    return np.concatenate(pixel_blocks), np.concatenate(position_blocks)
