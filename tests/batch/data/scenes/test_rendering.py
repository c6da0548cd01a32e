import io
import tracemalloc

import numpy as np
import pytest
import rasterio
from numpy.testing import assert_array_equal
from PIL import Image

from hpcval.batch.data import matrices
from hpcval.batch.data.scenes.rendering import TEST_COLOUR, build_palette, render_folds, render_ground_truth
from hpcval.batch.runner.scene_maps import MapJob, write_maps
from hpcval.engine.errors import InputError
from hpcval.engine.family import Prediction
from hpcval.engine.splitting.spatial import split_block_kfold
from hpcval.engine.splitting.split_table import SplitTable
from tests.batch.data.sample_scenes import (
    CUBE,
    GEOREFERENCE,
    LABEL_MAP,
    classify_by_first_band,
    load_scene,
    write_geotiff,
)

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")


def test_maps_keep_the_georeference_and_the_labels(workspace, monkeypatch):
    monkeypatch.setattr(matrices, "CHUNK_VALUE_COUNT", 120)
    dataset, cube = load_scene(workspace, class_names={"7": "wood"}), CUBE.copy()
    cube[:2], cube[6:8], cube[10:], cube[LABEL_MAP == 0] = -9, -9, -9, -9
    expected, outputs = (
        np.where(cube[..., 0] < 0, 0, LABEL_MAP),
        [workspace.directory / "map.tif", workspace.directory / "map.PNG"],
    )
    new = workspace.directory / write_geotiff(workspace, "new.tif", cube, nodata=-9)
    write_maps(new, MapJob(dataset.schema), classify_by_first_band, outputs)
    with rasterio.open(outputs[0]) as file:
        assert_array_equal(file.read(1), expected)
        assert (file.crs, file.transform, file.nodata) == (GEOREFERENCE["crs"], GEOREFERENCE["transform"], 0)
        assert (file.tags(1)["CLASS_7"], file.colormap(1)[7][:3]) == ("wood", build_palette(2)[1])
    colours = np.array([(0, 0, 0), *build_palette(3)])[np.searchsorted([0, 3, 7, 12], expected)]
    assert_array_equal(Image.open(outputs[1]).convert("RGB"), colours)


def test_map_of_a_continuous_target_is_written(workspace):
    dataset, outputs = (
        load_scene(workspace, label_map=LABEL_MAP / 8),
        [workspace.directory / "map.tif", workspace.directory / "map.png"],
    )
    predict_half = lambda chunks: (Prediction(x[:, 0] / 2) for x in chunks)  # noqa: E731
    write_maps(workspace.directory / "cube.tif", MapJob(dataset.schema), predict_half, outputs)
    with rasterio.open(outputs[0]) as file:
        assert_array_equal(file.read(1), CUBE[..., 0] / 2)
    assert Image.open(outputs[1]).size == (15, 12)


def test_failed_map_leaves_no_file(workspace):
    def raise_error(chunks):
        raise InputError("no")

    schema, before = load_scene(workspace).schema, set(workspace.directory.iterdir())
    with pytest.raises(InputError):
        write_maps(
            workspace.directory / "cube.tif",
            MapJob(schema),
            raise_error,
            [workspace.directory / "map.tif"],
        )
    assert set(workspace.directory.iterdir()) == before


def test_map_is_written_in_bounded_memory(workspace, monkeypatch):
    monkeypatch.setattr(matrices, "CHUNK_VALUE_COUNT", 2**15)
    schema, large = load_scene(workspace).schema, np.tile(CUBE, (80, 60, 1))
    path, predict_first_class = (
        workspace.directory / write_geotiff(workspace, "large.tif", large),
        lambda chunks: (Prediction(0 * x[:, 0]) for x in chunks),
    )
    tracemalloc.start()
    write_maps(path, MapJob(schema), predict_first_class, [workspace.directory / "map.tif"])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < large.nbytes / 4


def test_rendered_images_hide_test_labels(workspace):
    dataset = load_scene(workspace)
    test = np.flatnonzero(dataset.rows.y == 2)
    label_map = render_ground_truth(dataset, test)
    assert [name for name, _ in label_map.build_legend()] == ["unlabelled", "3", "7", "test (hidden)"]
    assert (
        np.array(Image.open(io.BytesIO(label_map.to_png())).convert("RGB"))[LABEL_MAP == 12] == TEST_COLOUR
    ).all()
    assert label_map.downsample(4, 100).image.shape == (4, 5)

    non_test_indices = np.setdiff1d(np.arange(150), test)
    splits = SplitTable.from_splits(
        len(non_test_indices), split_block_kfold(dataset.coordinates[non_test_indices], None, 3, 3, 1, 0)
    )
    folds = render_folds(dataset, non_test_indices, splits, test)
    second = np.argwhere(folds.image == folds.names.index("fold 2"))
    assert_array_equal(second, dataset.coordinates[non_test_indices[splits.get_validation_indices(1)]])
    assert (folds.image[LABEL_MAP == 12] == folds.names.index("test")).all()
