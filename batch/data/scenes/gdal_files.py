"""Opening of one raster file through GDAL, without network access. `file` is a rasterio dataset."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from hpcval.batch.data.formats.source_file import IMAGE_FORMATS, SourceFile
from hpcval.batch.data.scene_metadata import Tile
from hpcval.batch.data.scenes import gdal_metadata
from hpcval.batch.data.scenes.strips import Raster
from hpcval.batch.data.schema import Schema
from hpcval.engine.errors import InputError
from hpcval.engine.extras import import_optional

GDAL_CACHE_BYTES = 2**28
_LOCAL_ONLY_OPTIONS = {"CPL_VSIL_CURL_ALLOWED_FILENAME": "none", "GDAL_VRT_ENABLE_PYTHON": "NO"}
WARP_TOLERANCE_PIXELS = 1e-4


def import_rasterio(purpose: str) -> Any:
    return import_optional("rasterio", "scenes", purpose)


def expects_digital_numbers(training_schema: Schema | None) -> bool:
    """A scene's schema without `scene_metadata` was trained on the stored values, without calibration."""
    return training_schema is not None and training_schema.is_scene and training_schema.scene_metadata is None


@contextmanager
def open_gdal_file(source: SourceFile) -> Iterator[Any]:
    if source.format not in IMAGE_FORMATS:
        raise InputError(
            f"{source}: this is not an image in a known format; give an array, or a raster such as GeoTIFF, "
            "JPEG 2000, ENVI or VRT (`gdal_translate` converts others)"
        )
    rasterio = import_rasterio(f"{source}: reading a raster")
    source.list_files()  # Rejects references to anything but local rasters.
    with (
        source.decompress_to_path() as decompressed_path,
        rasterio.Env(GDAL_CACHEMAX=GDAL_CACHE_BYTES, **_LOCAL_ONLY_OPTIONS),
    ):
        path = (source.find_envi_files()[1] if source.format == "envi" else decompressed_path).absolute()
        driver = _choose_driver(source)
        path = path.with_suffix(".grd") if driver == "RRASTER" else path  # This driver opens the header.
        is_subdataset = source.variable_name and driver in ("netCDF", "GPKG")
        name = f'{driver.upper()}:"{path}":{source.variable_name}' if is_subdataset else path
        # Rasterio warns about a missing georeference.
        with source.translate_reader_errors(), warnings.catch_warnings(action="ignore"):
            try:
                file = rasterio.open(name, driver=driver)
            except rasterio.RasterioIOError as error:
                if is_subdataset:
                    raise InputError(
                        f"{source}: there is no such raster as {source.variable_name!r}; leave out :NAME to "
                        "list the rasters. Polygons or points are given as `labels`"
                    ) from error
                if driver != "GPKG":
                    raise
                raise InputError(
                    f"{source}: this GeoPackage has no such raster; give polygons or points as `labels`, "
                    "and the image as `path`"
                ) from error
        with file:
            if not file.count:
                names = [subdataset.rpartition(":")[2] for subdataset in file.subdatasets]
                raise InputError(f"{source}: name one of its rasters as FILE:NAME: {', '.join(names[:20])}")
            if driver == "ENVI":
                _check_envi_size(file, path, source)
            yield file


def _choose_driver(source: SourceFile) -> str:
    """The driver is explicit, since some of GDAL's drivers follow references to other hosts."""
    if source.format == "envi":
        return "ENVI" if source.find_envi_files()[0].read_bytes().lstrip().startswith(b"ENVI") else "EHdr"
    return {"geotiff": "GTiff", "geopackage": "GPKG"}.get(source.format) or str(source.gdal_driver)


def get_file_tile(file: Any) -> Tile:
    transform = () if file.transform.is_identity else tuple(file.transform)[:6]
    return Tile(file.shape, file.crs.to_wkt() if file.crs else "", transform)


def warp_file(file: Any, tile: Tile) -> Any:
    """Return a dataset with the nearest pixel of `file` for each pixel of `tile`, and NaN outside it."""
    from rasterio import Affine
    from rasterio.vrt import WarpedVRT

    crs = tile.crs or 'LOCAL_CS["unknown"]'
    return WarpedVRT(
        file,
        src_crs=file.crs or crs,
        crs=crs,
        transform=Affine(*tile.transform),
        height=tile.shape[0],
        width=tile.shape[1],
        dtype=np.result_type(*file.dtypes, np.float32).name,
        nodata=np.nan,
        tolerance=WARP_TOLERANCE_PIXELS,
        UNIFIED_SRC_NODATA="NO",
    )


def wrap_gdal_file(
    file: Any, source: SourceFile, training_schema: Schema | None = None, warped_file: Any = None
) -> Raster:
    """Return the raster of `file`. With `warped_file`, the grid and the pixels are those of that dataset."""
    with source.translate_reader_errors():
        return _build_raster(file, warped_file or file, source, training_schema)


def _build_raster(file: Any, pixel_file: Any, source: SourceFile, training_schema: Schema | None) -> Raster:
    interpretations = dict(zip(file.indexes, (role.name for role in file.colorinterp), strict=True))
    expected_band_count = training_schema.band_count if training_schema else 0
    band_numbers = [
        number
        for number, interpretation in interpretations.items()
        if interpretation != "alpha"
        or not (
            expects_digital_numbers(training_schema)
            or gdal_metadata.is_transparency_band(file, number, expected_band_count)
        )
    ]
    is_masked_by_alpha = any(flag.name == "alpha" for flag in file.mask_flag_enums[0])
    is_mask_valid = not is_masked_by_alpha or len(band_numbers) < file.count

    def read_rows(row_slice: slice) -> Any:
        with source.translate_reader_errors():
            window = ((row_slice.start, row_slice.stop), (0, pixel_file.width))
            return np.moveaxis(pixel_file.read(band_numbers, window=window, masked=is_mask_valid), 0, -1)

    tile = get_file_tile(pixel_file)
    return Raster(
        str(source),
        tile.shape,
        len(band_numbers),
        read_rows,
        crs=tile.crs,
        transform=tile.transform,
        class_names=gdal_metadata.read_class_names(file),
        has_colour_table=interpretations[1] == "palette",
        band_names=gdal_metadata.read_band_names(file, band_numbers),
        wavelengths=gdal_metadata.read_wavelengths(file, band_numbers),
        bad_band_indices=gdal_metadata.read_bad_band_indices(file),
        calibration=gdal_metadata.read_calibration(file, band_numbers),
        no_data_values=tuple(value for value in file.nodatavals if value is not None),
    )


def _check_envi_size(file: Any, cube_path: Path, source: SourceFile) -> None:
    """Reject a truncated cube, which GDAL would pad with zeros."""
    header = gdal_metadata.read_envi_header(file)
    with source.translate_reader_errors():
        data_bytes = file.count * math.prod(file.shape) * np.dtype(file.dtypes[0]).itemsize
        expected_bytes = int(header.get("header_offset", 0)) + data_bytes
    actual_bytes = cube_path.stat().st_size
    if header.get("file_compression", "0") == "0" and actual_bytes < expected_bytes:
        raise source.build_corruption_error(
            f"{cube_path.name} has {actual_bytes:,} of the {expected_bytes:,} bytes that its header states"
        )
