import shutil

import numpy as np
import pytest
import rasterio
import rasterio.shutil
from numpy.testing import assert_allclose, assert_array_equal
from rasterio.warp import calculate_default_transform, reproject

from hpcval.batch.data import catalog, matrices
from hpcval.batch.data.features import build_feature_rows
from hpcval.batch.data.prediction_input import read_prediction_chunks
from hpcval.batch.data.scenes import stored_images
from hpcval.batch.experiment.row_matching import match_rows
from hpcval.batch.jobs.prediction_inputs import pin_prediction_input, verify_prediction_input
from hpcval.engine.errors import InputError
from tests.batch.data.sample_scenes import CUBE, GEOREFERENCE, LABEL_MAP, write_geotiff

NAMES = ("B2", "B8", "B8A", "B11")
LABELLED = LABEL_MAP > 0
WINDOW = {"window_statistics": "mean", "window": 3}


def write_bands(workspace, pattern="{}.tif", cube=CUBE, names=NAMES, **options):
    (workspace.directory / pattern).parent.mkdir(exist_ok=True)
    return [
        write_geotiff(workspace, pattern.format(name), cube[..., index], **options)
        for index, name in enumerate(names)
    ]


def load_bands(workspace, path="B*.tif", **keys):
    return workspace.load_training(path=path, labels=write_geotiff(workspace, "gt.tif", LABEL_MAP), **keys)


def shift_transform(columns, rows=0, scale=1):
    return GEOREFERENCE["transform"] @ rasterio.Affine(scale, 0, columns, 0, scale, rows)


def test_glob_is_in_natural_order_and_bands_are_matched_by_name(workspace):
    write_bands(workspace)
    dataset = load_bands(workspace)
    assert dataset.schema.feature_names == NAMES
    assert_array_equal(dataset.rows.x, CUBE[LABELLED])
    new_names = ("B11", "B8A", "B08", "B02", "B01")
    write_bands(workspace, "new/T33_20250611T1010_{}_10m.tif", np.dstack([CUBE[..., ::-1], CUBE]), new_names)
    assert_array_equal(workspace.read_features(dataset, path="new/*.tif"), CUBE.reshape(-1, 4))
    with pytest.raises(InputError, match="no band is named 'B11'"):
        workspace.read_features(dataset, path="new/*_B[08]*")
    with pytest.raises(InputError, match="would make the labels a band"):
        load_bands(workspace, "*.tif")


def test_each_file_has_its_own_resolution_scale_and_no_data(workspace):
    coarse = np.arange(20, dtype=np.uint16).reshape(4, 5)
    write_geotiff(workspace, "B11.tif", coarse, transform=shift_transform(0, scale=3), nodata=1)
    with rasterio.open(workspace.directory / "B11.tif", "r+") as file:
        file.scales, file.offsets = [0.5], [-1]
    write_geotiff(workspace, "B2.tif", CUBE[..., 0])
    write_geotiff(workspace, "dem.tif", CUBE[3:, :, 1] / 7, transform=shift_transform(0, 3))
    dataset = load_bands(workspace, ["B2.tif", "B11.tif", "dem.tif"])
    upsampled = np.where(coarse == 1, np.nan, coarse / 2 - 1).repeat(3, 0).repeat(3, 1)
    partial = np.vstack([np.full((3, 15), np.nan), CUBE[3:, :, 1] / 7])
    assert dataset.schema.feature_names == ("B2", "B11", "dem")
    assert_array_equal(dataset.rows.x, np.dstack([CUBE[..., 0], upsampled, partial])[LABELLED])


def test_pixels_are_recognised_after_the_bands_change(workspace):
    write_bands(workspace)
    match = match_rows(load_bands(workspace, "B8*"), load_bands(workspace, ["B2.tif", "B11.tif"]))
    assert_array_equal(match.earlier_indices, np.arange(150))


def test_equal_file_names_on_other_ground_are_not_versions(workspace):
    datasets = []
    for site, columns in (("a", 0), ("b", 1000), ("c", 5)):
        georeference = {"transform": shift_transform(columns)}
        write_bands(workspace, f"{site}/{{}}.tif", CUBE[::-1] + columns if columns else CUBE, **georeference)
        labels = write_geotiff(workspace, f"{site}.tif", LABEL_MAP, **georeference)
        datasets.append(workspace.load_training(path=f"{site}/*.tif", labels=labels))
    match = match_rows(datasets[1], datasets[0])
    assert not match.is_version and (match.earlier_indices < 0).all()
    assert match_rows(datasets[2], datasets[0]).is_version


def test_band_in_another_crs_is_reprojected(workspace):
    source = {"src_crs": GEOREFERENCE["crs"], "src_transform": GEOREFERENCE["transform"]}
    bounds = rasterio.transform.array_bounds(12, 15, GEOREFERENCE["transform"])
    transform, *shape = calculate_default_transform(
        source["src_crs"], "EPSG:32634", 15, 12, *bounds, resolution=9.5
    )
    band = np.zeros(shape[::-1], np.uint8)
    reproject(LABEL_MAP, band, dst_transform=transform, dst_crs="EPSG:32634", **source)
    write_geotiff(workspace, "B2.tif", CUBE[..., 0])
    write_geotiff(workspace, "B3.tif", band, crs="EPSG:32634", transform=transform)
    assert np.mean(load_bands(workspace).rows.x[:, 1] == LABEL_MAP[LABELLED]) > 0.9
    write_geotiff(workspace, "B3.tif", band, crs=None, transform=transform)
    with pytest.raises(InputError, match=r"B3.tif: .* no georeference"):
        load_bands(workspace)


def test_dates_are_numbered_in_natural_order(workspace):
    for directory, offset in (("day10", 2), ("day9", 0)):
        write_bands(workspace, f"{directory}/site_{{}}.tif", CUBE[..., offset:], ("nir", "red"))
    dataset = load_bands(workspace, "day*/*.tif")
    assert dataset.schema.feature_names == ("nir_t1", "red_t1", "nir_t2", "red_t2")
    paths = sorted(workspace.directory.glob("day*/*"), reverse=True)
    pinned_path = pin_prediction_input(workspace.store, "run", paths, save=True)
    verify_prediction_input(pinned_path)
    for input_paths in (paths, pinned_path):
        assert_array_equal(
            next(read_prediction_chunks(input_paths, dataset.schema, {}, {})), CUBE.reshape(-1, 4)
        )
    assert load_bands(workspace, "day*/*", drop_bands=["nir"]).schema.feature_names == ("red_t1", "red_t2")
    with pytest.raises(InputError, match="has 1 date; give the 2"):
        workspace.read_features(dataset, path="day9/*")


@pytest.mark.parametrize(
    ("driver", "options"), [("VRT", {}), ("JP2OpenJPEG", {"reversible": "YES", "quality": 100}), ("HFA", {})]
)
def test_other_raster_formats_give_the_same_rows(workspace, driver, options):
    cube_path = workspace.directory / write_geotiff(workspace, "cube.tif", CUBE)
    rasterio.shutil.copy(cube_path, workspace.directory / "other", driver=driver, **options)
    assert_array_equal(load_bands(workspace, "other").rows.x, CUBE[LABELLED])


def test_changed_band_file_or_vrt_source_is_read_again(workspace):
    write_bands(workspace)
    rasterio.shutil.copy(workspace.directory / "B11.tif", workspace.directory / "one.vrt", driver="VRT")
    for offset in (0, 1):
        write_geotiff(workspace, "B11.tif", CUBE[..., 3] + offset)
        for path in ("B*.tif", "one.vrt"):
            assert_array_equal(load_bands(workspace, path).rows.x[:, -1], CUBE[LABELLED][:, 3] + offset)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("/vsicurl/b.tif", "nothing is read over the network"),
        ("service.xml", "a reference to a service"),
        ("cube.vrt", "refers back"),
        ("WMS:service", "is not a file"),
    ],
)
def test_vrt_with_a_source_that_is_no_local_raster_never_reaches_gdal(workspace, monkeypatch, name, message):
    write_geotiff(workspace, "gt.tif", LABEL_MAP)
    monkeypatch.setattr(rasterio, "open", lambda *args, **options: pytest.fail("GDAL was called"))
    workspace.write_file("service.xml", "<GDAL_WMS></GDAL_WMS>")
    source = f'<SimpleSource><SourceFilename relativeToVRT="1">{name}</SourceFilename></SimpleSource>'
    with pytest.raises(InputError, match=message):
        workspace.load_training(
            f"<VRTDataset><VRTRasterBand>{source}</VRTRasterBand></VRTDataset>", "cube.vrt", labels="gt.tif"
        )


def test_tiles_keep_their_grids_and_overlap_is_used_once(workspace):
    write_bands(workspace, "a/{}.tif", CUBE[:, :8])
    write_bands(workspace, "b/{}.tif", CUBE[:, 6:], transform=shift_transform(6))
    write_bands(workspace, "c/{}.tif", CUBE + 1, crs="EPSG:32634")
    write_geotiff(workspace, "gt.tif", LABEL_MAP)
    write_geotiff(workspace, "gt-c.tif", LABEL_MAP, crs="EPSG:32634")
    dataset = workspace.load_training(path="[abc]/*.tif", labels="gt*.tif")
    order = np.lexsort(dataset.coordinates[:150].T[::-1])
    assert_array_equal(dataset.coordinates[order], np.argwhere(LABEL_MAP))
    assert_array_equal(dataset.rows.x, np.vstack([CUBE[LABELLED][np.argsort(order)], CUBE[LABELLED] + 1]))
    assert dataset.coordinates[150:, 1].min() > 40_000
    assert_allclose(
        build_feature_rows(dataset, WINDOW, workspace.store).x[150, 4:], CUBE[:2, :2].mean((0, 1)) + 1
    )
    with pytest.raises(InputError, match="cover 2 different areas"):
        workspace.read_features(dataset, path="[ac]/*.tif")
    (workspace.directory / "c/B8.tif").unlink()
    with pytest.raises(InputError, match=r"no band is named 'B8'.* they are tiles"):
        workspace.load_training(path="[abc]/*.tif", labels="gt*.tif")


def test_large_image_is_referenced_instead_of_copied(workspace, monkeypatch):
    write_bands(workspace, "a/{}.tif")
    expected = build_feature_rows(load_bands(workspace, "a/*"), WINDOW, workspace.store).x
    shutil.rmtree(workspace.store)
    monkeypatch.setattr(stored_images, "MAX_COPIED_VALUE_COUNT", 100)
    monkeypatch.setattr(matrices, "CHUNK_VALUE_COUNT", 200)
    dataset = load_bands(workspace, "a/*")
    assert not catalog.load_image_record(dataset.image_key, workspace.store).arrays
    assert_array_equal(build_feature_rows(dataset, WINDOW, workspace.store, save=False).x, expected)
    (workspace.directory / "a").rename(workspace.directory / "b")
    with pytest.raises(InputError, match="the image has moved"):
        build_feature_rows(dataset, WINDOW, workspace.store)
    assert load_bands(workspace, "b/*").key == dataset.key
    with rasterio.open(workspace.directory / "b/B2.tif") as file:
        file.stats()
    assert load_bands(workspace, "b/*").key == dataset.key
    assert_array_equal(build_feature_rows(dataset, WINDOW, workspace.store, save=False).x, expected)
    write_geotiff(workspace, "b/B2.tif", CUBE[..., 1])
    with pytest.raises(InputError, match="the image has changed"):
        build_feature_rows(dataset, WINDOW, workspace.store)


def test_table_of_samples_is_matched_to_bands_by_name(workspace):
    write_bands(workspace)
    rows = (f"{pixel[3]},{pixel[0]},c{pixel[0] // 500}" for pixel in CUBE[LABELLED])
    dataset = workspace.load_training("\n".join(["B11,B02,class", *rows]), target="class")
    assert_array_equal(workspace.read_features(dataset, path="B*.tif"), CUBE.reshape(-1, 4)[:, [3, 0]])
    with pytest.raises(InputError, match="no band is named 'B11'"):
        workspace.read_features(dataset, path=write_geotiff(workspace, "unnamed.tif", CUBE[..., :2]))
