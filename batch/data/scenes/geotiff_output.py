"""Writing of Cloud-Optimised GeoTIFFs, strip by strip."""

import re
import tempfile
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

import numpy as np

from hpcval.batch.common.atomic_write import write_atomically
from hpcval.batch.data.scenes.gdal_files import GDAL_CACHE_BYTES, import_rasterio
from hpcval.batch.data.scenes.ground_units import PixelGrid
from hpcval.batch.data.scenes.rendering import Colour, build_palette
from hpcval.engine.rows import Array

TILE_SIZE = 256


@dataclass(frozen=True)
class BandLayout:
    descriptions: Sequence[str]
    dtype: Any = np.float32
    no_data: float = np.nan
    resampling: str = "average"
    """How overviews are computed."""
    tags: Mapping[str, str] = field(default_factory=dict)
    """Of the first band."""
    colours: Mapping[int, Colour] = field(default_factory=dict)


def assign_class_codes(labels: Sequence[str]) -> Array:
    """Return the pixel value of each class, which is that of the label raster, and then the no-data value."""
    are_integers = all(re.fullmatch(r"-?\d{1,9}", label) for label in labels)
    values = [int(label) for label in labels] if are_integers else list(range(1, len(labels) + 1))
    values.append(0 if 0 not in values else max(255, max(values) + 1))
    return np.array(values, np.int32 if min(values) < 0 else np.min_scalar_type(max(values)))


def build_class_layout(codes: Array, classes: Sequence[str]) -> BandLayout:
    """`codes` is the result of `assign_class_codes`. The tags CLASS_<code> hold the class names."""
    *class_codes, no_data = codes.tolist()
    tags = {f"CLASS_{code}": name for code, name in zip(class_codes, classes, strict=True)}
    colours = dict(zip(class_codes, build_palette(len(classes)), strict=True))
    supports_colours = codes.dtype in (np.uint8, np.uint16)
    return BandLayout(["class"], codes.dtype, no_data, "mode", tags, colours if supports_colours else {})


@contextmanager
def open_cog_writer(
    path: Path, grid: PixelGrid, layout: BandLayout, thread_count: int = 1
) -> Iterator[Callable[[Array], None]]:
    """Yield a function that appends a strip of shape (strip_height, width, band_count).

    The file appears at `path` on success. GDAL can write this layout only as a copy, so the strips go to a
    temporary GeoTIFF in the same directory first.
    """
    rasterio = import_rasterio(f"{path}: writing a GeoTIFF")
    from rasterio._err import CPLE_BaseError
    from rasterio.shutil import copy as copy_raster

    with (
        write_atomically(path) as temporary,
        tempfile.TemporaryDirectory(".tmp", ".", path.parent.absolute()) as directory,
        rasterio.Env(GDAL_CACHEMAX=GDAL_CACHE_BYTES, GDAL_PAM_ENABLED=False, CPL_TMPDIR=directory),
    ):
        with _create_tiled_file(rasterio, Path(directory, "tiles.tif"), grid, layout) as file:
            yield _TileRowBuffer(file).append_strip
        options = {"blocksize": TILE_SIZE, "overview_resampling": layout.resampling, "bigtiff": "if_safer"}
        options |= {"compress": "deflate", "num_threads": thread_count}
        if np.dtype(layout.dtype).kind == "f":  # A higher level takes longer, and gains little on floats.
            options |= {"predictor": "yes", "level": 1}
        try:
            with warnings.catch_warnings(action="ignore"):
                copy_raster(file.name, temporary.absolute(), driver="COG", **options)
                # GDAL only logs a write that fails on closing, as on a full disk, which cuts the last tile.
                with rasterio.open(temporary.absolute(), driver="GTiff") as written_file:
                    written_file.read(window=tuple((length - 1, length) for length in grid.shape))
        except CPLE_BaseError as error:
            raise OSError(str(error)) from error


def _create_tiled_file(
    rasterio: Any, path: Path, grid: PixelGrid, layout: BandLayout
) -> AbstractContextManager[Any]:
    profile: dict[str, Any] = {"height": grid.shape[0], "width": grid.shape[1], "crs": grid.crs or None}
    profile |= {"count": len(layout.descriptions), "dtype": layout.dtype, "nodata": layout.no_data}
    profile |= {"tiled": True, "blockxsize": TILE_SIZE, "blockysize": TILE_SIZE, "interleave": "band"}
    profile |= {"compress": "zstd", "zstd_level": 1, "bigtiff": "yes", "photometric": "minisblack"}
    if grid.transform:
        profile["transform"] = rasterio.Affine(*grid.transform)
    with warnings.catch_warnings(action="ignore"):  # A missing georeference is allowed.
        file: Any = rasterio.open(path, "w", driver="GTiff", **profile)
    file.descriptions = layout.descriptions
    file.update_tags(1, **layout.tags)
    if layout.colours:
        file.write_colormap(1, layout.colours)
    return cast(AbstractContextManager[Any], file)


class _TileRowBuffer:
    """Collects strips into whole rows of tiles, so that GDAL compresses each tile once."""

    def __init__(self, file: Any) -> None:
        self._file, self._row_offset = file, 0
        self._buffer = np.empty((file.count, min(TILE_SIZE, file.height), file.width), file.dtypes[0])

    def append_strip(self, strip: Array) -> None:
        while len(strip):
            start = self._row_offset % TILE_SIZE
            rows, strip = np.split(strip, [TILE_SIZE - start])
            stop = start + len(rows)
            self._buffer[:, start:stop] = np.moveaxis(rows, -1, 0)
            self._row_offset += len(rows)
            if stop == TILE_SIZE or self._row_offset == self._file.height:
                window = (self._row_offset - stop, self._row_offset), (0, self._file.width)
                self._file.write(self._buffer[:, :stop], window=window)
