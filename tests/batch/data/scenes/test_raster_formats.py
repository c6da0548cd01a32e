"""Rasters that GDAL's drivers recognise, and the named rasters of netCDF files and GeoPackages."""

import h5py
import numpy as np
import pytest
import rasterio
import rasterio.shutil
from numpy.testing import assert_array_equal

from hpcval.batch.data.formats.source_file import SourceFile
from hpcval.engine.errors import InputError
from tests.batch.data.sample_scenes import CUBE, GEOREFERENCE, LABEL_MAP, write_geotiff

LABELLED = LABEL_MAP > 0


def convert_image(workspace, name, image, driver, **options):
    source_path = workspace.directory / write_geotiff(workspace, "source.tif", image)
    rasterio.shutil.copy(source_path, workspace.directory / name, driver=driver, **options)


def load_scene(workspace, path):
    return workspace.load_training(path=path, labels=write_geotiff(workspace, "gt.tif", LABEL_MAP))


def write_netcdf4(path, variables):
    """Write time series of shape (time, y, x) with the southernmost row first, as many archives do."""
    transform, (height, width) = GEOREFERENCE["transform"], LABEL_MAP.shape
    axes = {
        "time": np.arange(2.0),
        "y": transform.f + transform.e * (np.arange(height)[::-1] + 0.5),
        "x": transform.c + transform.a * (np.arange(width) + 0.5),
    }
    with h5py.File(path, "w") as file:
        crs = rasterio.crs.CRS.from_user_input(GEOREFERENCE["crs"])
        file.create_dataset("crs", data=0).attrs["spatial_ref"] = np.bytes_(crs.to_wkt())
        for name, values in axes.items():
            file.create_dataset(name, data=values).make_scale(name)
        for name in "xy":
            file[name].attrs["standard_name"] = np.bytes_(f"projection_{name}_coordinate")
        for name, cube in variables.items():
            variable = file.create_dataset(name, data=np.moveaxis(cube[::-1], -1, 0))
            variable.attrs["grid_mapping"] = np.bytes_("crs")
            for dimension, axis_name in zip(variable.dims, axes, strict=True):
                dimension.attach_scale(file[axis_name])


@pytest.mark.parametrize(
    ("driver", "name"),
    [
        *[("ERS", "a.ers"), ("ILWIS", "a.mpr"), ("GSAG", "a.grd"), ("RRASTER", "a.grd"), ("KRO", "a")],
        *[("PCRaster", "a.map"), ("SAGA", "a.sdat")],
    ],
)
def test_format_is_read_again_after_its_pixels_change(workspace, driver, name):
    for band_index in (0, 1):
        convert_image(workspace, name, np.float32(CUBE[..., band_index]), driver)
        assert_array_equal(load_scene(workspace, name).rows.x[:, 0], CUBE[LABELLED][:, band_index])


def test_netcdf4_variables_are_georeferenced_and_dated(workspace):
    write_netcdf4(workspace.directory / "a.nc", {"red": CUBE[..., :2], "nir": CUBE[..., 2:]})
    dataset = load_scene(workspace, ["a.nc:red", "a.nc:nir"])
    assert dataset.schema.feature_names == ("red_t1", "red_t2", "nir_t1", "nir_t2")
    assert dataset.notes[0].endswith("red_t1, red_t2, nir_t1, nir_t2")
    assert dataset.schema.transform == tuple(GEOREFERENCE["transform"])[:6] and dataset.schema.crs
    assert_array_equal(dataset.rows.x, CUBE[LABELLED])
    with pytest.raises(InputError, match="FILE:NAME: nir, red"):
        load_scene(workspace, "a.nc")
    with pytest.raises(InputError, match="no variable 'blue'"):
        load_scene(workspace, "a.nc:blue")
    assert SourceFile(workspace.directory / "a.nc", "x").format == "hdf5"


def test_geopackage_raster_is_selected_by_name(workspace):
    for index, name in enumerate(("red", "nir")):
        options = {"raster_table": name, "append_subdataset": "YES", "dtype": "float32", **GEOREFERENCE}
        with rasterio.open(workspace.directory / "a.gpkg", "w", "GPKG", 15, 12, 1, **options) as file:
            file.write(CUBE[..., index], 1)
    assert_array_equal(load_scene(workspace, ["a.gpkg:nir", "a.gpkg:red"]).rows.x, CUBE[LABELLED][:, [1, 0]])


def test_classic_netcdf_variable_is_selected_by_name(workspace):
    convert_image(workspace, "a.nc", np.float32(CUBE), "netCDF")
    assert_array_equal(load_scene(workspace, ["a.nc:Band3", "a.nc:Band1"]).rows.x, CUBE[LABELLED][:, [2, 0]])
    with pytest.raises(InputError, match="no such raster"):
        load_scene(workspace, "a.nc:Band9")
