"""A raster is read as its metadata declares, and other files are matched to the training scene's."""

from dataclasses import replace

import numpy as np
import pytest
import rasterio
from numpy.testing import assert_allclose, assert_array_equal
from rasterio.warp import transform as transform_points

from hpcval.batch.data.schema import Schema
from hpcval.engine.errors import InputError
from tests.batch.data.sample_scenes import CUBE, LABEL_MAP, PROFILE, load_scene, write_envi, write_geotiff

PIXELS, LABELLED = CUBE.reshape(-1, 4), LABEL_MAP > 0
BYTE_CUBE = (CUBE // 6).astype(np.uint8)
TOP_HALF = np.arange(12)[:, None] < 6


def write_annotated(workspace, name, image, band_tags=(), nodata=None, **attributes):
    """Write a GeoTIFF with rasterio's per-band `attributes`, such as `scales` or `descriptions`."""
    with rasterio.open(
        workspace.directory / write_geotiff(workspace, name, image, nodata=nodata), "r+"
    ) as file:
        for attribute, values in attributes.items():
            setattr(file, attribute, values)
        for band_number, tags in enumerate(band_tags, 1):
            file.update_tags(band_number, **tags)
    return name


def load_cube(workspace, path, **keys):
    return workspace.load_training(path=path, labels=write_geotiff(workspace, "gt.tif", LABEL_MAP), **keys)


def format_envi_list(key, values):
    return f"{key} = {{{', '.join(map(str, values))}}}\n"


def test_scale_and_offset_are_applied(workspace):
    dataset = load_cube(workspace, write_annotated(workspace, "cube.tif", CUBE, scales=[1e-4] * 4))
    assert_allclose(dataset.rows.x, CUBE[LABELLED] * 1e-4)
    gains = format_envi_list("data gain values", [1e-4, 5e-5, 1e-4, 1e-4])
    gains += format_envi_list("data offset values", [0.1, 0, 0, 0])
    paths = [
        write_annotated(workspace, "offset.tif", CUBE + 1000, scales=[1e-4] * 4, offsets=[-0.1] * 4),
        write_geotiff(workspace, "float.tif", CUBE * 1e-4),
        write_envi(workspace, "gain", CUBE * [1, 2, 1, 1] - [1000, 0, 0, 0], extra=gains) + ".hdr",
        write_envi(workspace, "factor", CUBE, extra="reflectance scale factor = 10000\n") + ".hdr",
    ]
    for path in paths:
        assert_allclose(workspace.read_features(dataset, path=path), PIXELS * 1e-4)
    assert_array_equal(
        workspace.read_features(dataset, path="offset.tif", params=PROFILE),
        workspace.read_features(dataset, path="cube.tif", params=PROFILE),
    )


@pytest.mark.filterwarnings("ignore::rasterio.errors.NodataShadowWarning")
def test_schema_without_scene_metadata_reads_digital_numbers(workspace):
    dataset = load_scene(workspace, BYTE_CUBE[..., :3], no_data=250)
    record = dataset.schema.to_record()
    assert Schema.from_record(record) == dataset.schema
    del record["scene"]
    path = write_annotated(workspace, "new.tif", BYTE_CUBE, nodata=BYTE_CUBE[0, 0, 0], scales=[0.5] * 4)
    features = workspace.read_features(replace(dataset, schema=Schema.from_record(record)), path=path)
    assert_array_equal(features, BYTE_CUBE[..., :3].reshape(-1, 3))


def test_bands_are_matched_by_name(workspace):
    path = write_annotated(workspace, "cube.tif", CUBE, descriptions=["B02", "B03", "B04", "B08"])
    dataset = load_cube(workspace, path)
    write_annotated(workspace, "new.tif", CUBE[..., ::-1], descriptions=["b8", "b4", "b3", "b2"])
    names = format_envi_list("band names", ["B11", "B03", "B02", "B04", "B08"])
    names += format_envi_list("wavelength", [1610, 560, 490, 665, 842])
    write_envi(workspace, "new", CUBE[..., [0, 1, 0, 2, 3]], extra=names)
    for path in ("new.tif", "new.hdr"):
        assert_array_equal(workspace.read_features(dataset, path=path), PIXELS)
    write_annotated(workspace, "new.tif", CUBE, descriptions=["B02", "B03", "B04", "B11"])
    with pytest.raises(InputError, match="no band is named 'B08'"):
        workspace.read_features(dataset, path="new.tif")


def test_bands_are_matched_by_wavelength(workspace):
    write_envi(workspace, "cube", CUBE, extra=format_envi_list("wavelength", [490, 560, 665, 842]))
    dataset = load_cube(workspace, "cube.hdr", drop_bands=[2])
    tags = [{"wavelength": wavelength} for wavelength in (0.84, 0.665, 0.56, 0.492)]
    path = write_annotated(workspace, "new.tif", CUBE[..., ::-1], tags)
    assert_array_equal(workspace.read_features(dataset, path=path), PIXELS[:, [0, 2, 3]])
    write_envi(workspace, "new", CUBE, extra=format_envi_list("wavelength", [490, 560, 665, 1610]))
    with pytest.raises(InputError, match="band 4 of the training scene, at 842 nm"):
        workspace.read_features(dataset, path="new.hdr")


def test_bad_bands_are_dropped(workspace):
    write_envi(workspace, "cube", CUBE, extra=format_envi_list("bbl", [1, 0, 1.0, 0]))
    dataset = load_cube(workspace, "cube.hdr")
    assert_array_equal(dataset.rows.x, CUBE[LABELLED][:, [0, 2]])
    assert "bands that the header's `bbl` marks as bad are dropped: 2, 4" in dataset.notes
    for path in ("cube.hdr", write_geotiff(workspace, "new.tif", CUBE)):
        assert_array_equal(workspace.read_features(dataset, path=path), PIXELS[:, [0, 2]])
    write_envi(workspace, "new", CUBE, extra=format_envi_list("bbl", [1, 1, 0, 1]))
    with pytest.raises(InputError, match="add 3 to `drop_bands`"):
        workspace.read_features(dataset, path="new.hdr")


def test_classes_are_matched_by_name(workspace):
    codes = np.searchsorted([0, 3, 7, 12], LABEL_MAP)
    write_envi(workspace, "train", codes * TOP_HALF, extra="class names = {Unclassified, sea, sand}\n")
    write_envi(
        workspace, "test", (4 - codes) * ~TOP_HALF, extra="class names = {Unclassified, wood, Sand, sea}\n"
    )
    cube_path = write_geotiff(workspace, "cube.tif", CUBE)
    for keys, sea in [({}, "sea"), ({"class_names": ["water", "sand"]}, "water")]:
        dataset = workspace.load_training(path=cube_path, labels="train.hdr", **keys)
        test = workspace.load_test(dataset, path=None, labels="test.hdr")
        expected = np.array(["", sea, "sand", "wood"])[codes[6:].ravel()]
        assert_array_equal(np.array(test.rows.classes)[test.rows.y], expected)
    write_envi(workspace, "test", codes * ~TOP_HALF, extra="class names = {Unclassified, a, b, c}\n")
    with pytest.raises(InputError, match="none of the class names"):
        workspace.load_test(dataset, path=None, labels="test.hdr")


def test_fourth_band_is_data_unless_it_is_transparency(workspace):
    cube = BYTE_CUBE.copy()
    cube[0, :, 3] = 0
    dataset = load_scene(workspace, cube)
    assert_array_equal(dataset.rows.x, cube[LABELLED])
    cube[..., 3] = 0
    features = workspace.read_features(dataset, path=write_geotiff(workspace, "new.tif", cube))
    assert_array_equal(features, cube.reshape(-1, 4))
    cube[1:, :, 3] = 255
    assert_array_equal(load_scene(workspace, cube).rows.x, cube[1:][LABELLED[1:]][:, :3])


def test_no_data_adds_to_the_declared_value(workspace):
    cube = CUBE.copy()
    cube[0, 0], cube[0, 1] = -1, 0
    path = write_annotated(workspace, "cube.tif", cube, nodata=-1, offsets=[5] * 4)
    assert_array_equal(load_cube(workspace, path, no_data=0).rows.x, CUBE[LABELLED][2:] + 5)


@pytest.mark.parametrize(
    ("dtype", "fill_value"), [("i2", -9999), ("u2", 65535), ("f4", -3.4028234663852886e38), ("i2", -5000)]
)
def test_undeclared_fill_value_is_refused(workspace, dtype, fill_value):
    cube = CUBE.astype(dtype)
    cube[0, 0] = fill_value
    with pytest.raises(InputError, match="set `no_data` = ") as error:
        workspace.read_features(load_scene(workspace), path=write_geotiff(workspace, "new.tif", cube))
    assert float(str(error.value).split("` = ")[1].split()[0]) == fill_value
    with pytest.raises(InputError, match="set `no_data` = "):
        load_scene(workspace, cube)
    assert_array_equal(load_scene(workspace, cube, no_data=fill_value).rows.x, CUBE[LABELLED][1:])
    assert_array_equal(load_scene(workspace, cube, no_data=1).rows.x, cube[LABELLED])


def test_declared_no_data_keeps_class_zero(workspace):
    def load_labels(label_map, nodata=255, **keys):
        labels = write_geotiff(workspace, "gt.tif", label_map.astype(np.uint8), nodata=nodata)
        return workspace.load_training(path=write_geotiff(workspace, "cube.tif", CUBE), labels=labels, **keys)

    shifted = np.where(LABELLED, LABEL_MAP - 3, 255)
    rows = load_labels(shifted).rows
    assert (rows.classes, len(rows)) == (("0", "4", "9"), 150)
    for label_map, nodata in [(LABEL_MAP, 255), (shifted * TOP_HALF, 255), (shifted, None)]:
        with pytest.raises(InputError, match="set `unlabelled`"):
            load_labels(label_map, nodata)
    dataset = load_labels(np.where(TOP_HALF, LABEL_MAP, 255), unlabelled=[0])
    assert "120 of 180 pixels are unlabelled (30 marked 0; 90 no data)" in dataset.notes


def test_integer_biomass_map_is_not_taken_for_classes(workspace):
    biomass = np.arange(180, dtype=np.int16).reshape(12, 15)
    with pytest.raises(InputError, match=r'179 distinct integers.*task = "regression"'):
        load_scene(workspace, label_map=biomass)
    for keys in ({"task": "regression"}, {"task_hint": "regression"}):
        assert_array_equal(load_scene(workspace, label_map=biomass, **keys).rows.y, np.arange(1, 180))
    labels = write_annotated(workspace, "scaled.tif", biomass, nodata=-1, scales=[0.1])
    assert_allclose(workspace.load_training(path="cube.tif", labels=labels).rows.y, np.arange(180) / 10)
    with pytest.raises(InputError, match=r"holds -9999.*`unlabelled`"):
        load_scene(workspace, label_map=np.where(LABELLED, biomass / 10, -9999))


def load_test_tile(workspace, dataset, **georeference):
    return workspace.load_test(
        dataset,
        path=write_geotiff(workspace, "tile.tif", CUBE + 1, **georeference),
        labels=write_geotiff(workspace, "tile-gt.tif", np.full_like(LABEL_MAP, 3), **georeference),
    )


def test_shared_ground_leaves_the_test_set(workspace):
    dataset = load_scene(workspace)
    expected_mask = np.ones((12, 15), bool)
    expected_mask[:8, :9] = ~LABELLED[4:, 6:]
    # The same UTM zone in feet, so that the pixels coincide after reprojection.
    feet = "+proj=utm +zone=33 +datum=WGS84 +units=ft"
    (east,), (north,) = transform_points("EPSG:32633", feet, [500_060], [4_599_960])
    for georeference in (
        {"transform": rasterio.Affine(10, 0, 500_060, 0, -10, 4_599_960)},
        {"transform": rasterio.Affine(10 / 0.3048, 0, east, 0, -10 / 0.3048, north), "crs": feet},
    ):
        test = load_test_tile(workspace, dataset, **georeference)
        assert_array_equal(test.coordinates, np.argwhere(expected_mask))
        assert "64 of 180 labelled pixels overlap training pixels" in " ".join(test.notes)
    with pytest.raises(InputError, match="all 180 labelled pixels overlap"):
        load_test_tile(workspace, dataset, transform=rasterio.Affine(1, 0, 500_000, 0, -1, 4_600_000))


def test_coarse_test_pixel_that_contains_training_pixels_leaves_the_test_set(workspace):
    coarse = rasterio.Affine(1000, 0, 500_000, 0, -1000, 4_600_000)
    test = load_test_tile(workspace, load_scene(workspace), transform=coarse)
    assert_array_equal(test.source_indices, np.arange(1, 180))


@pytest.mark.parametrize("crs", ["EPSG:32632", "EPSG:32648", "EPSG:32718"])
def test_equal_coordinates_in_another_zone_are_other_ground(workspace, crs):
    assert len(load_test_tile(workspace, load_scene(workspace), crs=crs).rows) == 180
