import json

import numpy as np
import pyogrio.raw
import pytest
import shapely
from numpy.testing import assert_allclose, assert_array_equal
from rasterio.features import rasterize
from rasterio.warp import transform_geom

from hpcval.batch.config.data_section import DataSection
from hpcval.batch.data.preview import preview_data
from hpcval.batch.planner.plan_builder import load_plan
from hpcval.engine.errors import InputError
from tests.batch.data.sample_scenes import CUBE, GEOREFERENCE, LABEL_MAP, load_scene, write_geotiff

pytestmark = pytest.mark.filterwarnings("ignore:'crs' was not provided")


def make_box(left, top, right, bottom):
    """The arguments are in pixels."""
    return shapely.box(*GEOREFERENCE["transform"] @ (left, bottom), *GEOREFERENCE["transform"] @ (right, top))


def make_point(column, row):
    return shapely.Point(GEOREFERENCE["transform"] @ (column, row))


def write_layer(workspace, name, geometries, crs="EPSG:32633", layer=None, **attributes):
    if crs == "EPSG:4326":
        geometries = [shapely.geometry.shape(transform_geom("EPSG:32633", crs, each)) for each in geometries]
    columns = [
        np.array(values, object if isinstance(values[0], str) else None) for values in attributes.values()
    ]
    path, encoded = workspace.directory / name, shapely.to_wkb(geometries)
    pyogrio.raw.write(path, encoded, columns, [*attributes], layer=layer, crs=crs, geometry_type="Unknown")
    return name


def load_labels(workspace, labels, target="crop", **keys):
    return workspace.load_training(
        path=write_geotiff(workspace, "cube.tif", CUBE), labels=labels, target=target, **keys
    )


def draw_values(dataset, values):
    image = np.full(LABEL_MAP.shape, -1.0)
    image.ravel()[dataset.source_indices] = values
    return image


@pytest.mark.parametrize(
    ("name", "crs"),
    [
        ("a.gpkg", "EPSG:4326"),
        ("a.shp", "EPSG:32633"),
        ("a.shp", None),
        ("a.geojson", "EPSG:4326"),
        ("a.geojson", None),
    ],
)
def test_polygons_label_the_pixels_that_gdal_burns(workspace, name, crs):
    polygons = [
        make_point(4.2, 5.1).buffer(37) - make_point(4.2, 5.1).buffer(12),
        make_box(10.2, -3, 13.8, 2.2) | make_box(10.2, 8.1, 19, 11.2),
    ]
    dataset = load_labels(workspace, write_layer(workspace, name, polygons, crs, crop=["maize", "rye"]))
    expected = rasterize(
        zip(polygons, [0, 1], strict=True), (12, 15), -1, transform=GEOREFERENCE["transform"], dtype="int16"
    )
    assert (dataset.rows.classes, dataset.schema.target_name) == (("maize", "rye"), "crop")
    assert_array_equal(draw_values(dataset, dataset.rows.y), expected)
    assert_array_equal(dataset.polygon_indices, dataset.rows.y)
    assert_array_equal(dataset.rows.x, CUBE[expected >= 0])


def test_overlapping_small_outside_and_unlabelled_polygons(workspace):
    features = [
        (make_box(0, 0, 4, 2), "a"),
        (make_box(3, 0, 6, 2), "b"),
        (make_box(0, 1, 2, 3), "a"),
        (make_box(8.1, 8.1, 8.3, 8.3), "b"),
        (make_box(0.1, 0.1, 0.3, 0.3), "b"),
        (make_box(90, 0, 95, 5), "a"),
        (make_box(0, 0, 15, 12), None),
        (None, "a"),
    ]
    geometries, crops = zip(*features, strict=True)
    dataset = load_labels(workspace, write_layer(workspace, "a.gpkg", geometries, crop=crops))
    expected = np.full((12, 15), -1)
    expected[:2, :3], expected[2, :2], expected[:2, 4:6], expected[8, 8] = 0, 0, 1, 2
    assert_array_equal(draw_values(dataset, dataset.polygon_indices), expected)
    assert_array_equal(draw_values(dataset, dataset.rows.y), expected.clip(max=1))
    for note in (
        "'crop' are skipped: 1",
        "image are skipped: 3 of 7",
        "around them: 1",
        "labels are skipped: 2",
    ):
        assert note in " ".join(dataset.notes)


def test_points_with_integer_and_continuous_attributes(workspace):
    points = [make_point(0.2, 0.2), make_point(0.8, 0.8), make_point(3.5, 2.5), make_point(14.5, 11.5)]
    name = write_layer(
        workspace,
        "a.gpkg",
        points,
        code=[0, 0, 7, 0],
        height=[1.5, 2.5, np.nan, 0],
        farm=["x", "x", "y", "x"],
    )
    classes = load_labels(workspace, name, "code", groups="farm")
    assert (classes.rows.classes, classes.polygon_indices.tolist()) == (("0", "7"), [0, 1, 0])
    heights = load_labels(workspace, name, "height")
    assert_array_equal(heights.coordinates, [[0, 0], [11, 14]])
    assert_allclose(heights.rows.y, [2, 0])
    preview = preview_data(DataSection(path="cube.tif", labels=name), workspace.directory)
    assert (preview.missing_key, [column.name for column in preview.columns]) == (
        "target",
        ["code", "height", "farm"],
    )


def test_layers_are_named_and_serve_as_the_test_set(workspace):
    write_layer(
        workspace, "a.gpkg", [make_box(0, 0, 2, 2), make_box(4, 0, 6, 2)], layer="train", crop=["a", "b"]
    )
    write_layer(workspace, "a.gpkg", [make_box(0, 6, 2, 8)], layer="test", crop=["b"])
    with pytest.raises(InputError, match=r"2 layers, train, test; name one"):
        load_labels(workspace, "a.gpkg")
    training = load_labels(workspace, "a.gpkg:train")
    test = workspace.load_test(training, path=None, labels="a.gpkg:test")
    assert_array_equal(test.rows.x, CUBE[6:8, :2].reshape(-1, 4))
    assert test.rows.y.tolist() == [1] * 4
    with pytest.raises(InputError, match="also labels 8 pixels"):
        workspace.load_test(training, path=None, labels="a.gpkg:train")
    top_map = LABEL_MAP * (np.arange(12)[:, None] < 6)
    raster_training = load_scene(workspace, label_map=top_map, class_names={"3": "a", "7": "b"})
    assert workspace.load_test(raster_training, path=None, labels="a.gpkg:test").rows.y.tolist() == [1] * 4


def test_changed_shapefile_attributes_are_read_again(workspace):
    for name, crops in (("a.shp", ["a", "b"]), ("b.shp", ["c", "d"])):
        write_layer(workspace, name, [make_box(0, 0, 2, 2), make_box(4, 0, 6, 2)], crop=crops)
    assert load_labels(workspace, "a.shp").rows.classes == ("a", "b")
    (workspace.directory / "b.dbf").rename(workspace.directory / "a.dbf")
    assert load_labels(workspace, "a.shp").rows.classes == ("c", "d")
    with pytest.raises(InputError, match=r"b\.dbf is missing"):
        load_labels(workspace, "b.shp")


@pytest.mark.parametrize(
    ("geometry", "target", "message"),
    [
        (make_box(0, 0, 2, 2).boundary, "crop", "feature 1: this is a line"),
        (make_box(90, 0, 92, 2), "crop", "lies in the image"),
        (make_box(0, 0, 2, 2), "corp", "no column 'corp'.*crop"),
    ],
)
def test_unusable_layer_is_rejected(workspace, geometry, target, message):
    with pytest.raises(InputError, match=message):
        load_labels(workspace, write_layer(workspace, "a.gpkg", [geometry], crop=["a"]), target)


def test_geojson_with_a_linked_crs_never_reaches_gdal(workspace, monkeypatch):
    monkeypatch.setattr(pyogrio.raw, "read", lambda path, **options: pytest.fail("GDAL was called"))
    crs = {"type": "link", "properties": {"href": "data.crs"}}
    workspace.write_file("a.json", json.dumps({"type": "FeatureCollection", "crs": crs, "features": []}))
    with pytest.raises(InputError, match="nothing is read over the network"):
        load_labels(workspace, "a.json")


@pytest.mark.parametrize("validation", ["", "block = 4\nbuffer = 0"])
def test_no_split_separates_a_polygon(workspace, validation):
    polygons = [
        make_box(column, row, column + 3, row + 3) for column in range(0, 15, 3) for row in range(0, 12, 3)
    ]
    load_labels(workspace, write_layer(workspace, "a.gpkg", polygons, crop=["a"] * 10 + ["b"] * 10))
    text = '[data]\npath = "cube.tif"\nlabels = "a.gpkg"\ntarget = "crop"\n[[model]]\nfamily = "constant"\n'
    plan = load_plan(
        workspace.write_file("run.toml", f"{text}[validation]\nfolds = 5\n{validation}"), save=False
    )
    polygon_indices = plan.dataset.polygon_indices
    for fold_index in range(5):
        held_out_indices = plan.splits.get_validation_indices(fold_index)
        assert len(held_out_indices) == 9 * len(set(polygon_indices[held_out_indices])) > 0
