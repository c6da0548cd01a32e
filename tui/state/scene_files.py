"""Pair the cubes and the ground-truth maps among the files of a directory."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hpcval.batch.common.paths import list_names, resolve_path
from hpcval.batch.config.data_section import DataSection
from hpcval.batch.data.formats.array_files import open_variables
from hpcval.batch.data.formats.file_lists import find_source
from hpcval.batch.data.formats.source_file import ARRAY_FORMATS, RASTER_FORMATS, VECTOR_FORMATS, SourceFile
from hpcval.batch.data.preview import Preview, preview_data
from hpcval.batch.data.scene_metadata import Tile
from hpcval.batch.data.scenes.georeference import measure_coverage
from hpcval.batch.data.scenes.raster import open_label_map, open_tiles
from hpcval.batch.data.scenes.vector_files import list_layer_names, read_vector_layer
from hpcval.engine.errors import InputError
from hpcval.engine.text import format_count

MAX_MAP_VALUE_COUNT = 255
MIN_EQUAL_NEIGHBOUR_FRACTION = 0.6
MAX_INSPECTED_PIXEL_COUNT = 2**22


class ImageFile(NamedTuple):
    path: str
    """As in a run file, with `:variable` if the file has several arrays or layers."""
    shape: tuple[int, ...]
    """Two sides for a map, and three for a cube, whose bands are first or last; none for a vector layer."""
    tile: Tile | None = None

    def is_map_of(self, cube: ImageFile) -> bool:
        """A georeferenced map may have another grid, but is not one of the cube's band files."""
        if len(cube.shape) == 3 and not self.shape:
            return cube.tile is not None and bool(cube.tile.transform)
        if len(cube.shape) == 3 and self.path != cube.path and fnmatchcase(self.path, cube.path):
            return False
        if self.tile and cube.tile and self.tile.crs and cube.tile.crs and len(self.shape) < len(cube.shape):
            return measure_coverage(self.tile, cube.tile) > 0 or measure_coverage(cube.tile, self.tile) > 0
        return (
            len(self.shape) == 2 and len(cube.shape) == 3 and self.shape in (cube.shape[:2], cube.shape[1:])
        )

    def describe_size(self) -> str:
        return " x ".join(f"{side:,}" for side in self.shape) or "polygons or points"


def list_matching_images(
    path: str | list[str], sibling_paths: Sequence[str], directory: Path
) -> list[ImageFile]:
    """Return the labels that suit the cube at `path`, or the cubes that suit the labels there."""
    selected_images = list(_iter_images(path, directory))
    images = [image for sibling in sibling_paths for image in _iter_images(sibling, directory)]
    if cubes := [image for image in selected_images if len(image.shape) == 3]:
        return [image for image in images if any(map(image.is_map_of, cubes))]
    return [image for image in images if any(label_map.is_map_of(image) for label_map in selected_images)]


def preview_file(section: DataSection, sibling_paths: Sequence[str], directory: Path) -> Preview:
    """Like `preview_data`, but a ground-truth map gets a preview whose `missing_key` is "path"."""
    if isinstance(section.path, str) and section == DataSection(path=section.path):
        images = list(_iter_images(section.path, directory))
        if images and not images[0].shape:
            row_count = len(
                read_vector_layer(find_source(resolve_path(directory, images[0].path))).geometries
            )
            return Preview("scene", row_count, 0, missing_key="path")
        if len(images) == 1 and len(images[0].shape) == 2:
            with suppress(InputError):
                if map_preview := _preview_label_map(section.path, sibling_paths, directory):
                    return map_preview
    return preview_data(section, directory)


def _preview_label_map(path: str, sibling_paths: Sequence[str], directory: Path) -> Preview | None:
    """A map holds few integers, and either has the size of a cube or consists of uniform regions."""
    with open_label_map(SourceFile.from_path(resolve_path(directory, path))) as raster:
        (height, width), class_names = raster.shape, raster.class_names
        row_count = min(height, max(2, MAX_INSPECTED_PIXEL_COUNT // width))
        image = np.nan_to_num(replace(raster, shape=(row_count, width)).read_image()[..., 0])
    labelled_mask = image != 0
    values, counts = np.unique(image[labelled_mask], return_counts=True)
    if len(values) > MAX_MAP_VALUE_COUNT or (values % 1).any():
        return None
    uniform_mask = (
        (image[1:, 1:] == image[:-1, 1:]) & (image[1:, 1:] == image[1:, :-1]) & labelled_mask[1:, 1:]
    )
    has_regions = len(values) > 1 and uniform_mask.sum() >= MIN_EQUAL_NEIGHBOUR_FRACTION * counts.sum()
    if not has_regions and not list_matching_images(path, sibling_paths, directory):
        return None
    names = [class_names.get(str(value), str(value)) for value in values.astype(int).tolist()]
    return Preview(
        "scene",
        int(counts.sum()),
        0,
        classes=tuple(zip(names, counts.tolist(), strict=True)),
        shape=(height, width),
        notes=(f"The counts cover the first {format_count(row_count, 'row')}.",) * (row_count < height),
        missing_key="path",
    )


def _iter_images(names: str | list[str], directory: Path) -> Iterator[ImageFile]:
    """Read only headers. A file that is not an image, or is unreadable, yields nothing."""
    with suppress(InputError, OSError):
        path = (paths := list_names(names))[0]
        source = find_source([resolve_path(directory, name) for name in paths])
        if source.format in VECTOR_FORMATS:
            layers = list_layer_names(source)
            yield from (ImageFile(f"{path}:{name}" if len(layers) > 1 else path, ()) for name in layers)
        elif source.format in RASTER_FORMATS:
            with open_tiles(source) as (raster, *_):
                shape: tuple[int, ...] = (
                    (*raster.shape, raster.band_count) if raster.band_count > 1 else raster.shape
                )
                yield ImageFile(path, shape, raster.tile)
        elif source.format in ARRAY_FORMATS:
            with open_variables(source) as variables:
                arrays = [
                    array
                    for array in variables.values()
                    if len(array.shape) in (2, 3) and not array.is_vector
                ]
            for array in arrays:
                shape = array.shape[:2] if array.shape[2:] == (1,) else array.shape
                yield ImageFile(f"{path}:{array.name}" if len(arrays) > 1 else path, shape)
