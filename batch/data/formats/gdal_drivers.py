"""Recognition of the rasters that have no entry in `signatures`, by GDAL's own drivers."""

import os
import warnings
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

TEXT_RASTER_SUFFIXES = (".cub", ".dem", ".ers", ".grd", ".gxf", ".isg", ".lbl", ".xml")
"""Other text files are tables, so GDAL is not imported for them."""
_EXCLUDED_DRIVERS = frozenset(
    {
        *("DAAS", "EEDA", "EEDAI", "HTTP", "NGW", "OGCAPI", "PLMOSAIC", "WCS", "WMS", "WMTS"),
        *("PostGISRaster", "GeoRaster", "TileDB", "Zarr", "MEM", "DERIVED", "GDALG", "GTI", "STACIT"),
        *("STACTA", "KMLSUPEROVERLAY", "MAP", "MRF", "PRF", "VRT", "ECRGTOC", "RPFTOC", "ESRIC"),
        *("DIMAP", "RCM", "RS2", "SAFE", "SENTINEL2", "TIL", "TSX"),
    }
)
"""Services, and indexes of other datasets, which may be remote. A VRT has a signature and is checked."""
_X_AXIS_ATTRIBUTES = {
    "axis": ("X",),
    "standard_name": ("projection_x_coordinate", "longitude"),
    "units": ("degrees_east", "degree_east"),
}


class GdalRaster(NamedTuple):
    driver: str
    paths: tuple[Path, ...] = ()
    """The files that the driver reads, such as a header and its pixels."""


def identify_raster(path: Path) -> GdalRaster | None:
    """Return None if no driver of local files opens `path`, or if rasterio is not installed."""
    if not find_spec("rasterio"):
        return None
    import rasterio

    with rasterio.Env() as environment, warnings.catch_warnings(action="ignore"):
        drivers = [name for name in environment.drivers() if name not in _EXCLUDED_DRIVERS]
        try:
            with rasterio.io.DatasetReader(str(path.absolute()), driver=drivers) as file:
                names = [os.path.relpath(name, path.absolute().parent) for name in file.files]
                return GdalRaster(file.driver, tuple(path.parent / name for name in names))
        except rasterio.RasterioIOError:
            return None


def is_netcdf_grid(path: Path, variable_name: str) -> bool:
    """Return whether an HDF5 file has a variable whose last dimension is an x axis of the CF conventions.

    With `variable_name`, only that variable is considered.
    """
    import h5py

    def is_x_axis(scale: Any) -> bool:
        values = {name: scale.attrs.get(name) for name in _X_AXIS_ATTRIBUTES}
        return any(
            (value.decode(errors="replace") if isinstance(value, bytes) else str(value))
            in _X_AXIS_ATTRIBUTES[name]
            for name, value in values.items()
        )

    def is_grid(name: str, node: Any) -> bool:
        if variable_name.strip("/") not in ("", name) or getattr(node, "ndim", 0) < 2:
            return False
        return any(map(is_x_axis, node.dims[node.ndim - 1].values()))

    with path.open("rb") as file, h5py.File(file, "r") as root:
        return bool(root.visititems(lambda name, node: is_grid(name, node) or None))
