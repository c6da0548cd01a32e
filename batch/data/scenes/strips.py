"""`Raster`: an open image that is read in strips, as physical values with NaN for no data."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hpcval.batch.data import limits
from hpcval.batch.data.matrices import split_row_range
from hpcval.batch.data.scene_metadata import Tile
from hpcval.batch.data.scenes.fill_values import find_fill_value
from hpcval.batch.data.tables.sentinels import format_sentinel
from hpcval.engine.errors import InputError
from hpcval.engine.rows import Array


@dataclass(frozen=True, eq=False)
class Raster:
    source: str
    shape: tuple[int, int]
    """`(height, width)` in pixels."""
    band_count: int
    read_rows: Callable[[slice], Array]
    """Returns shape (strip_height, width, band_count), masked where the file declares no data."""
    crs: str = ""
    transform: tuple[float, ...] = ()
    bands_first: bool = False
    class_names: dict[str, str] = field(default_factory=dict)
    has_colour_table: bool = False
    band_names: tuple[str, ...] = ()
    wavelengths: tuple[float, ...] = ()
    """In nanometres."""
    bad_band_indices: tuple[int, ...] = ()
    calibration: tuple[tuple[float, float], ...] = ()
    """Each band's `(scale, offset)` from stored to physical values; empty if they are the same."""
    no_data_values: tuple[float, ...] = ()
    """The stored values that the file declares as no data, if any."""
    no_data: float | None = None
    """A stored value that is missing, in addition to those that the file masks."""
    rejects_fill_values: bool = False
    """Whether a suspected fill value raises an InputError, unless `no_data` is set."""
    notes: tuple[str, ...] = ()
    """Messages for the user about how band files were combined."""
    max_pixel_count: float = limits.MAX_PIXEL_COUNT

    def __post_init__(self) -> None:
        if math.prod(self.shape) > self.max_pixel_count:
            raise InputError(
                f"{self.source}: {self.shape[0]:,} x {self.shape[1]:,} pixels are above the limit of "
                f"{self.max_pixel_count:,}; split the scene into tiles"
            )
        limits.check_memory(32 * self.shape[1] * self.band_count, f"{self.source}: one row of the image")

    @classmethod
    def from_array(cls, source: str, cube: Array, no_data: float | None = None) -> Raster:
        """Wrap `cube`, shape (height, width, band_count)."""
        return cls(source, cube.shape[:2], cube.shape[2], cube.__getitem__, no_data=no_data)

    @property
    def tile(self) -> Tile:
        return Tile(self.shape, self.crs, self.transform)

    def list_row_slices(self) -> list[slice]:
        """Return the rows of each strip."""
        return split_row_range(self.shape[0], self.shape[1] * self.band_count)

    def select_bands(self, band_indices: Sequence[int]) -> Raster:
        """Return a view of the physical values of some bands, without their metadata."""
        read_rows = partial(self.read_strip, band_indices=band_indices)
        return Raster(self.source, self.shape, len(band_indices), read_rows, self.crs, self.transform)

    def read_strip(self, row_slice: slice, band_indices: Sequence[int] | None = None) -> Array:
        """Return shape (strip_height, width, len(band_indices)); by default all bands.

        A strip has the file's dtype, or is floating point if it is calibrated or has no-data values, as NaN.
        """
        all_indices = range(self.band_count)
        band_indices = all_indices if band_indices is None else band_indices
        strip = self.read_rows(row_slice)
        if strip.dtype.kind not in "biuf":
            raise InputError(f"{self.source}: the pixels are of type {strip.dtype}; give real numbers")
        strip = strip if list(band_indices) == list(all_indices) else strip[..., band_indices]
        values, missing_mask = np.ma.getdata(strip), np.ma.getmaskarray(strip)
        if values.dtype.kind == "f":
            missing_mask = missing_mask | ~np.isfinite(values)
        if self.no_data is not None:
            missing_mask = missing_mask | (values == self.no_data)
        elif self.rejects_fill_values:
            self._check_no_fill_value(values, missing_mask)
        if missing_mask.any():
            values = np.where(missing_mask, np.float32(np.nan), values)
        return self.calibrate(values, band_indices)

    def iter_strips(self, band_indices: Sequence[int] | None = None) -> Iterator[Array]:
        """Yield `read_strip` from top to bottom."""
        return (self.read_strip(row_slice, band_indices) for row_slice in self.list_row_slices())

    def read_with_halo(self, row_slice: slice, radius: int) -> Array:
        """Return a strip with `radius` more pixels on each side, which are NaN outside the image."""
        start, stop = max(0, row_slice.start - radius), min(self.shape[0], row_slice.stop + radius)
        strip = self.read_strip(slice(start, stop))
        if not radius:
            return strip
        row_padding = (start - row_slice.start + radius, row_slice.stop + radius - stop)
        strip = strip.astype(np.result_type(strip.dtype, np.float32), copy=False)
        return np.pad(strip, (row_padding, (radius, radius), (0, 0)), constant_values=np.nan)

    def iter_patches(self, pixel_indices: Array, radius: int) -> Iterator[Array]:
        """Yield chunks of the neighbourhoods of the ascending flat `pixel_indices`.

        A chunk has shape (pixel_count, side, side, band_count), with side = 2 radius + 1. Only the strips
        that contain one of the pixels are read.
        """
        side, width = 2 * radius + 1, self.shape[1]
        for row_slice in self.list_row_slices():
            start, stop = np.searchsorted(pixel_indices, [row_slice.start * width, row_slice.stop * width])
            if start == stop:
                continue
            strip = self.read_with_halo(row_slice, radius)
            patches = np.moveaxis(sliding_window_view(strip, (side, side), (0, 1)), 2, -1)
            rows, columns = np.divmod(pixel_indices[start:stop] - row_slice.start * width, width)
            for chunk in split_row_range(len(rows), side * side * self.band_count):
                yield patches[rows[chunk], columns[chunk]]

    def read_image(self) -> Array:
        """Return all strips as one array in native byte order."""
        limits.check_memory(4 * math.prod(self.shape) * self.band_count, f"{self.source}: the image")
        image = np.concatenate(list(self.iter_strips()))
        return np.ascontiguousarray(image, image.dtype.newbyteorder("="))

    def calibrate(self, values: Array, band_indices: Sequence[int] = (0,)) -> Array:
        """Return `scale * values + offset`, with the bands along the last axis."""
        if not self.calibration:
            return values
        scales, offsets = np.array([self.calibration[index] for index in band_indices], np.float64).T
        return np.asarray(scales * values + offsets, np.result_type(values.dtype, np.float32))

    def _check_no_fill_value(self, values: Array, missing_mask: Array) -> None:
        if (fill_value := find_fill_value(values, missing_mask)) is not None:
            raise InputError(
                f"{self.source}: pixels hold {fill_value:g}, which looks like a fill value but is not "
                f"declared as one; set `no_data` = {format_sentinel(fill_value)} under [data]. If it "
                "is a measurement, set `no_data` to a value that the image does not hold"
            )
