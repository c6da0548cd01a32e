import numpy as np
import pytest
from numpy.testing import assert_array_equal

from hpcval.batch.config.data_section import DataSection
from hpcval.batch.data import matrices
from hpcval.batch.data.catalog import open_dataset
from hpcval.batch.data.features import build_feature_rows, describe_whole_image_steps, get_feature_names
from hpcval.batch.data.loading import load_dataset
from hpcval.batch.data.scenes import profiles
from hpcval.engine.errors import InputError
from tests.batch.data.sample_scenes import CUBE, LABEL_MAP, PROFILE, load_scene, write_geotiff

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")


@pytest.mark.parametrize(
    ("kind", "description"),
    [
        ("morphological", "extended attribute profiles"),
        ("self-dual", "extended self-dual attribute profiles"),
    ],
)
def test_profiles_are_the_same_in_training_and_prediction(workspace, monkeypatch, kind, description):
    monkeypatch.setattr(matrices, "CHUNK_VALUE_COUNT", 200)
    params = PROFILE | {"profile": kind, "profile_deviation": [0.1], "profile_bands": True}
    dataset = load_scene(workspace)
    x = build_feature_rows(open_dataset(workspace.store, dataset.key), params, workspace.store).x
    assert x.shape == (150, len(get_feature_names(dataset.schema, params)))
    assert_array_equal(
        workspace.read_features(dataset, path="cube.tif", params=params)[dataset.source_indices], x
    )
    assert describe_whole_image_steps(params)[1].startswith(description)

    monkeypatch.delattr(profiles, "compute_attribute_profile")
    assert_array_equal(build_feature_rows(dataset, params, workspace.store).x, x)


def test_another_image_is_projected_on_the_training_axes(workspace):
    dataset = load_scene(workspace)
    part = workspace.load_test(
        dataset,
        path=write_geotiff(workspace, "a", CUBE[:6, :5], crs="EPSG:32634"),
        labels=write_geotiff(workspace, "b", LABEL_MAP[:6, :5], crs="EPSG:32634"),
    )
    full_x, part_x = (build_feature_rows(data, PROFILE, workspace.store).x for data in (dataset, part))
    assert_array_equal(part_x[:5, 0], full_x[:5, 0])


def test_profiles_ignore_labels_and_need_not_be_saved(workspace):
    saved = build_feature_rows(load_scene(workspace), PROFILE, workspace.store).x
    section = DataSection(
        path="cube.tif", labels=write_geotiff(workspace, "other.tif", (LABEL_MAP > 0).astype(np.uint8))
    )
    unsaved = load_dataset(section, workspace.directory, workspace.directory / "none", save=False)
    assert_array_equal(
        build_feature_rows(unsaved, PROFILE, workspace.directory / "none", save=False).x, saved
    )
    assert not (workspace.directory / "none").exists()


def test_profiles_need_a_scene_with_enough_bands(workspace):
    assert describe_whole_image_steps({"profile": "none"}) == describe_whole_image_steps({}) == []
    with pytest.raises(InputError, match="needs a scene"):
        build_feature_rows(workspace.load_training("1 1:1\n2 1:2\n"), PROFILE, workspace.store)
    with pytest.raises(InputError, match="bands allow 4"):
        build_feature_rows(load_scene(workspace), PROFILE | {"profile_components": 5}, workspace.store)
