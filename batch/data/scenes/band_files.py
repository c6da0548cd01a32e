"""An image in several files. Files that cover the same ground are the bands and dates of one tile."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from hpcval.batch.data.formats.file_lists import list_relative_names
from hpcval.batch.data.formats.source_file import SourceFile
from hpcval.batch.data.scene_metadata import Tile
from hpcval.batch.data.scenes import georeference
from hpcval.batch.data.scenes.band_names import DATE_SUFFIX, name_bands
from hpcval.batch.data.scenes.gdal_files import get_file_tile, open_gdal_file, warp_file, wrap_gdal_file
from hpcval.batch.data.scenes.strips import Raster
from hpcval.batch.data.schema import Schema
from hpcval.engine.errors import InputError
from hpcval.engine.rows import Array

MIN_COVERED_FRACTION = 0.5
"""A file belongs to each tile of which it covers more than this fraction."""
MAX_LISTED_NAMES = 12


class _BandFile(NamedTuple):
    source: SourceFile
    file: Any
    tile: Tile


@contextmanager
def open_band_files(sources: Sequence[SourceFile], training_schema: Schema | None) -> Iterator[list[Raster]]:
    """Yield one raster for each tile."""
    with ExitStack() as stack:
        files = [stack.enter_context(open_gdal_file(source)) for source in sources]
        band_files = list(map(_BandFile, sources, files, map(get_file_tile, files), strict=True))
        yield [_stack_bands(group, training_schema, stack) for group in _group_by_ground(band_files)]


def _group_by_ground(band_files: list[_BandFile]) -> list[list[_BandFile]]:
    """Return the files of each tile in their order. A large file, such as a DEM, may belong to several."""
    first = band_files[0]
    if all(georeference.is_same_grid(other.tile, first.tile) for other in band_files):
        return [band_files]
    for band_file in band_files:
        if not band_file.tile.transform or bool(band_file.tile.crs) != bool(first.tile.crs):
            unreferenced = first if band_file.tile.transform and band_file.tile.crs else band_file
            raise InputError(
                f"{unreferenced.source}: the band files have different grids, and this one has no "
                "georeference to align it by; assign one with `gdal_edit`, or give files of one size"
            )
    tiles = list(dict.fromkeys(band_file.tile for band_file in band_files))
    areas = {tile: georeference.measure_area(tile, first.tile) for tile in tiles}
    members_by_seed: dict[Tile, set[Tile]] = {}
    for tile in sorted(tiles, key=areas.__getitem__):
        seeds = [
            seed
            for seed in members_by_seed
            if georeference.measure_coverage(seed, tile) > MIN_COVERED_FRACTION
        ]
        for seed in seeds or [tile]:
            members_by_seed.setdefault(seed, set()).add(tile)
    return [
        [band_file for band_file in band_files if band_file.tile in members_by_seed[seed]]
        for seed in sorted(members_by_seed, key=tiles.index)
    ]


def _stack_bands(band_files: list[_BandFile], training_schema: Schema | None, stack: ExitStack) -> Raster:
    """Return the bands of `band_files` on the most common of the grids with the finest resolution."""
    if len(band_files) == 1:
        return wrap_gdal_file(band_files[0].file, band_files[0].source, training_schema)
    sources = [band_file.source for band_file in band_files]
    reference = _choose_reference(band_files)
    rasters, resampled_names = [], []
    for source, file, tile in band_files:
        warped_file = None
        if not georeference.is_same_grid(tile, reference.tile):
            with source.translate_reader_errors():
                warped_file = stack.enter_context(warp_file(file, reference.tile))
            resampled_names.append(source.path.name)
        rasters.append(wrap_gdal_file(file, source, warped_file=warped_file))
    names = name_bands(sources, rasters)
    notes = [_describe_bands(sources, names)]
    if resampled_names:
        notes.append(
            f"resampled onto the grid of {reference.source.path.name} by nearest neighbour: "
            f"{_format_names([*dict.fromkeys(resampled_names)])}"
        )
    return replace(
        _concatenate_bands(rasters, reference.tile),
        band_names=tuple(name for file_names in names for name in file_names),
        notes=tuple(notes),
    )


def _choose_reference(band_files: list[_BandFile]) -> _BandFile:
    first = band_files[0]
    if not all(band_file.tile.transform for band_file in band_files):
        return next((band_file for band_file in band_files if band_file.tile.transform), first)
    pixel_areas = [
        georeference.measure_area(band_file.tile, first.tile) / np.prod(band_file.tile.shape)
        for band_file in band_files
    ]
    # The same resolution measures slightly differently in another projection.
    pairs = zip(band_files, pixel_areas, strict=True)
    finest = [band_file for band_file, area in pairs if area <= 1.2 * min(pixel_areas)]
    file_counts = Counter(band_file.tile for band_file in finest)
    return max(finest, key=lambda band_file: file_counts[band_file.tile])


def _concatenate_bands(rasters: list[Raster], tile: Tile) -> Raster:
    def read_rows(row_slice: slice) -> Array:
        strips = [np.moveaxis(raster.read_rows(row_slice), -1, 0) for raster in rasters]
        return np.moveaxis(np.ma.concatenate(strips), 0, -1)  # type: ignore[no-untyped-call, unused-ignore]

    *offsets, band_count = np.cumsum([0, *(raster.band_count for raster in rasters)]).tolist()
    wavelengths = tuple(wavelength for raster in rasters for wavelength in raster.wavelengths)
    calibration = tuple(
        pair for raster in rasters for pair in raster.calibration or [(1.0, 0.0)] * raster.band_count
    )
    return Raster(
        f"{rasters[0].source} and {len(rasters) - 1} more",
        tile.shape,
        band_count,
        read_rows,
        tile.crs,
        tile.transform,
        no_data_values=tuple(value for raster in rasters for value in raster.no_data_values),
        wavelengths=wavelengths if len(set(wavelengths)) == band_count else (),
        bad_band_indices=tuple(
            offset + index
            for offset, raster in zip(offsets, rasters, strict=True)
            for index in raster.bad_band_indices
        ),
        calibration=calibration if any(raster.calibration for raster in rasters) else (),
    )


def _describe_bands(sources: list[SourceFile], names: list[list[str]]) -> str:
    text = f"the bands of {len(sources)} files are {_format_names([name for row in names for name in row])}"
    file_by_date: dict[int, str] = {}
    for file_name, band_names in zip(
        list_relative_names([source.path for source in sources]), names, strict=True
    ):
        numbers = {int(match[1]) for name in band_names if (match := DATE_SUFFIX.search(name))}
        if len(numbers) == 1:  # A file with a time dimension has no single date.
            file_by_date.setdefault(numbers.pop(), file_name)
    dates = [f"t{number} is the date of {file_by_date[number]}" for number in sorted(file_by_date)]
    return f"{text}; {_format_names(dates)}" if dates else text


def _format_names(names: list[str]) -> str:
    return ", ".join(names[:MAX_LISTED_NAMES]) + (", ..." if len(names) > MAX_LISTED_NAMES else "")
