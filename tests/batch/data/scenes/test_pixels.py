import numpy as np
import pytest
import rasterio
import scipy.io
from numpy.testing import assert_array_equal

from hpcval.batch.data import matrices
from hpcval.engine.errors import InputError
from tests.batch.data.sample_arrays import save_mat_73
from tests.batch.data.sample_scenes import CUBE, LABEL_MAP, load_scene, write_envi, write_geotiff

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")


def assert_sample_scene(dataset):
    assert_array_equal(dataset.rows.x, CUBE[LABEL_MAP > 0])
    assert_array_equal(np.array(dataset.schema.labels, int)[dataset.rows.y], LABEL_MAP[LABEL_MAP > 0])
    assert_array_equal(dataset.coordinates, np.argwhere(LABEL_MAP))


def test_each_format_gives_the_same_dataset(workspace, monkeypatch):
    monkeypatch.setattr(matrices, "CHUNK_VALUE_COUNT", 300)
    scipy.io.savemat(
        workspace.directory / "both.mat", {"cube": CUBE, "gt": LABEL_MAP, "wavelengths": np.arange(4.0)}
    )
    save_mat_73(workspace.directory / "new.mat", cube=CUBE, gt=LABEL_MAP.astype(float))
    np.save(workspace.directory / "bands.npy", np.moveaxis(CUBE, -1, 0))
    pairs = [("both.mat", "both.mat"), ("new.mat:cube", "new.mat:gt"), ("bands.npy", "both.mat")]
    pairs += [
        (f"{write_envi(workspace, order, CUBE, order)}.hdr", "gt.tif") for order in ("bsq", "bil", "bip")
    ]
    first = load_scene(workspace)
    for path, labels in [*pairs, ("bil.img", "gt.tif")]:
        assert_sample_scene(dataset := workspace.load_training(path=path, labels=labels))
        assert dataset.key == first.key
        assert_array_equal(workspace.read_features(first, path=path), CUBE.reshape(-1, 4))


def test_envi_header_gives_no_data_and_class_names(workspace):
    cube = CUBE.copy()
    cube[0, 0] = -1
    write_envi(workspace, "cube", cube, extra="data ignore value = -1\n")
    write_envi(
        workspace,
        "gt",
        np.minimum(LABEL_MAP // 3, 3),
        extra="class names = {\n Unclassified, sea,\n sand, wood}\n",
    )
    dataset = workspace.load_training(path="cube.hdr", labels="gt.img")
    assert (dataset.rows.classes, len(dataset.rows)) == (("sea", "sand", "wood"), 149)
    workspace.write_file("cube.img", (workspace.directory / "cube.img").read_bytes()[:-100])
    with pytest.raises(InputError, match="truncated"):
        workspace.load_training(path="cube.hdr", labels="gt.img")


def test_no_data_and_dropped_bands_are_applied(workspace):
    cube = CUBE.copy()
    cube[0, 0], cube[0, 1, 3] = -9, -9
    dataset = load_scene(workspace, cube, no_data=-9, drop_bands=["2-3"], class_names={"3": "sea"})
    assert (dataset.schema.feature_names, dataset.rows.classes) == (("band 1", "band 4"), ("sea", "7", "12"))
    assert_array_equal(dataset.rows.x[:2], [[CUBE[0, 1, 0], np.nan], CUBE[0, 2, [0, 3]]])
    assert "labelled pixels whose bands are all missing are skipped: 1" in dataset.notes
    for new_data in (CUBE, CUBE[..., [0, 3]]):
        assert_array_equal(
            workspace.read_features(dataset, path=write_geotiff(workspace, "new", new_data))[0],
            CUBE[0, 0, [0, 3]],
        )
    with pytest.raises(InputError, match="has 3 bands"):
        workspace.read_features(dataset, path=write_geotiff(workspace, "new", CUBE[..., :3]))
    with pytest.raises(InputError, match="not among bands 1 to 4"):
        load_scene(workspace, drop_bands=[0])


def test_unlabelled_values_are_inferred(workspace):
    shifted = np.where(LABEL_MAP, LABEL_MAP.astype(np.int16) - 3, -1)
    with pytest.raises(InputError, match=r"0 may be a class.*`unlabelled`"):
        load_scene(workspace, label_map=shifted)
    assert load_scene(workspace, label_map=shifted, unlabelled=[-1]).rows.classes == ("0", "4", "9")
    continuous = load_scene(workspace, label_map=np.where(LABEL_MAP, shifted / 8, np.nan)).rows
    assert (continuous.task, len(continuous), continuous.y.min()) == ("regression", 150, 0)


@pytest.mark.parametrize(
    ("label_map", "options", "message"),
    [
        (LABEL_MAP.T, {}, "15 x 12 pixels and .* has 12 x 15"),
        (LABEL_MAP, {"crs": "EPSG:32632"}, "none of the labelled pixels lies in the image"),
        (LABEL_MAP[:6], {"crs": None, "transform": None}, "6 x 15 pixels .* no georeference"),
        (np.dstack([LABEL_MAP] * 3), {}, "3 bands"),
        (0 * LABEL_MAP, {}, "no pixel has both"),
    ],
)
def test_misaligned_map_is_rejected(workspace, label_map, options, message):
    with pytest.raises(InputError, match=message):
        workspace.load_training(
            path=write_geotiff(workspace, "cube.tif", CUBE),
            labels=write_geotiff(workspace, "gt.tif", label_map, **options),
        )


def test_oversized_scene_is_rejected(workspace):
    layout = {
        "height": 40_000,
        "width": 40_000,
        "count": 1,
        "dtype": "uint8",
        "tiled": True,
        "sparse_ok": True,
    }
    rasterio.open(workspace.directory / "huge.tif", "w", driver="GTiff", **layout).close()
    with pytest.raises(InputError, match="40,000 x 40,000 pixels are above the limit"):
        workspace.load_training(path="huge.tif", labels="huge.tif")


def test_test_map_must_not_overlap_training_map(workspace):
    top = np.arange(12)[:, None] < 6
    dataset = load_scene(workspace, label_map=LABEL_MAP * top)
    test = workspace.load_test(
        dataset, path=None, labels=write_geotiff(workspace, "test.tif", LABEL_MAP * ~top)
    )
    assert_array_equal(test.rows.x, CUBE[6:].reshape(-1, 4))
    assert test.rows.classes == ("3", "7", "12")
    assert "12 of 90 test pixels are adjacent to a training pixel" in " ".join(test.notes)
    for path in (None, "cube.tif"):
        with pytest.raises(InputError, match=r"also labels 60 pixels.*row 1, column 1"):
            workspace.load_test(dataset, path=path, labels=write_geotiff(workspace, "test.tif", LABEL_MAP))


@pytest.mark.parametrize(
    ("label_map", "pixel_size", "first_row"),
    [
        (LABEL_MAP[6:], 10, 6),
        (LABEL_MAP.repeat(3, 0).repeat(3, 1), 10 / 3, 0),
        (LABEL_MAP[::6, ::5], None, 0),
    ],
    ids=["part", "finer", "coarser"],
)
def test_map_on_another_grid_labels_the_pixels_at_its_position(workspace, label_map, pixel_size, first_row):
    transform = rasterio.Affine(
        pixel_size or 50, 0, 500_000, 0, -(pixel_size or 60), 4_600_000 - 10 * first_row
    )
    dataset = workspace.load_training(
        path=write_geotiff(workspace, "cube.tif", CUBE),
        labels=write_geotiff(workspace, "gt.tif", label_map, transform=transform),
    )
    expected = LABEL_MAP * (np.arange(12)[:, None] >= first_row)
    assert_array_equal(dataset.coordinates, np.argwhere(expected))
    assert_array_equal(np.array(dataset.schema.labels, int)[dataset.rows.y], expected[expected > 0])
