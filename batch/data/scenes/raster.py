"""Opening of cubes and label maps from raster and array files."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from hpcval.batch.data.formats.array_files import open_variables
from hpcval.batch.data.formats.array_variables import (
    Variable,
    list_eligible_variables,
    require_single_variable,
)
from hpcval.batch.data.formats.source_file import (
    ARRAY_FORMATS,
    IMAGE_FORMATS,
    RASTER_FORMATS,
    VECTOR_FORMATS,
    SourceFile,
)
from hpcval.batch.data.scenes.band_files import open_band_files
from hpcval.batch.data.scenes.gdal_files import expects_digital_numbers, open_gdal_file, wrap_gdal_file
from hpcval.batch.data.scenes.strips import Raster
from hpcval.batch.data.schema import Schema
from hpcval.engine.errors import InputError


def has_label_map(source: SourceFile) -> bool:
    """Return whether a file of labels holds an image rather than a vector."""
    if source.format not in ARRAY_FORMATS:
        return source.format in (*RASTER_FORMATS, *VECTOR_FORMATS)
    with open_variables(source) as variables:
        return any(not variable.is_vector for variable in list_eligible_variables(variables, source))


def has_cube(source: SourceFile) -> bool:
    if source.format not in ARRAY_FORMATS:
        return source.format in IMAGE_FORMATS
    with open_variables(source) as variables:
        return any(len(variable.shape) == 3 for variable in list_eligible_variables(variables, source))


@contextmanager
def open_label_map(source: SourceFile) -> Iterator[Raster]:
    if source.format in ARRAY_FORMATS:
        with open_variables(source) as variables:
            candidates = [
                variable
                for variable in list_eligible_variables(variables, source)
                if not variable.is_vector and variable.shape[2:] in ((), (1,))
            ]
            label_map = require_single_variable(candidates, variables, "the ground-truth map", source)
            yield _wrap_variable(label_map, bands_first=False)
        return
    with open_gdal_file(source) as file:
        raster = wrap_gdal_file(file, source)
        if raster.band_count > 1:
            raise InputError(
                f"{source}: the map has {raster.band_count} bands; give one band that holds class numbers"
            )
        yield raster


@contextmanager
def open_cube(
    source: SourceFile, map_shape: tuple[int, int] | None = None, training_schema: Schema | None = None
) -> Iterator[Raster]:
    """Like `open_tiles`, for an image that must be one tile."""
    with open_tiles(source, map_shape, training_schema) as rasters:
        if len(rasters) > 1:
            raise InputError(
                f"{source}: the files cover {len(rasters)} different areas, the second starting with "
                f"{rasters[1].source}; give one tile at a time, or a mosaic from `gdalbuildvrt`"
            )
        yield rasters[0]


@contextmanager
def open_tiles(
    source: SourceFile, map_shape: tuple[int, int] | None = None, training_schema: Schema | None = None
) -> Iterator[list[Raster]]:
    """Open each tile of an image. An array's axis order follows `training_schema`, else `map_shape`."""
    no_data = training_schema.section.no_data if training_schema else None

    def configure_raster(raster: Raster) -> Raster:
        if not expects_digital_numbers(training_schema):
            return replace(raster, no_data=no_data, rejects_fill_values=True)
        if no_data is None:
            return replace(raster, calibration=())
        return replace(  # In training, `no_data` replaced the file's mask.
            raster,
            read_rows=lambda row_slice: np.ma.getdata(raster.read_rows(row_slice)),
            no_data=no_data,
            calibration=(),
        )

    if source.format in ARRAY_FORMATS:
        with _open_array_cube(source, map_shape, training_schema) as raster:
            yield [configure_raster(raster)]
    else:
        with open_band_files(source.members, training_schema) as rasters:
            yield list(map(configure_raster, rasters))


@contextmanager
def _open_array_cube(
    source: SourceFile, map_shape: tuple[int, int] | None, training_schema: Schema | None
) -> Iterator[Raster]:
    with open_variables(source) as variables:
        candidates = [
            variable
            for variable in list_eligible_variables(variables, source)
            if len(variable.shape) == 3 and not variable.is_sparse
        ]
        cube = require_single_variable(candidates, variables, "a cube of rows, columns and bands", source)
        if training_schema:
            band_count = training_schema.band_count
            bands_first = cube.shape[0] == band_count and (
                training_schema.bands_first or cube.shape[2] != band_count
            )
        else:
            bands_first = cube.shape[:2] != map_shape and cube.shape[1:] == map_shape
        yield _wrap_variable(cube, bands_first)


def _wrap_variable(variable: Variable, bands_first: bool) -> Raster:
    def read_rows(row_slice: slice) -> Any:
        if bands_first:
            return np.moveaxis(variable.read(row_slice, axis=1), 0, -1)
        strip = variable.read(row_slice)
        return np.atleast_3d(strip.toarray() if variable.is_sparse else strip)

    shape = (*variable.shape, 1)[:3]
    height, width, band_count = (*shape[1:], shape[0]) if bands_first else shape
    return Raster(str(variable.source), (height, width), band_count, read_rows, bands_first=bands_first)
