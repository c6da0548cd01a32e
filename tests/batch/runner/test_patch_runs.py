"""Runs of a patch CNN on a scene whose classes differ only in texture."""

import numpy as np
import pytest
import rasterio
from scipy.spatial.distance import cdist

import hpcval
from hpcval.batch.data.scenes import strips
from hpcval.batch.data.scenes.image_features import iter_scene_features
from hpcval.batch.planner.plan_builder import load_plan
from hpcval.batch.results.final_models import open_model
from hpcval.batch.runner import predicted_map
from hpcval.batch.runner.scene_strips import predict_strips
from hpcval.engine.context import TaskContext
from hpcval.engine.errors import InputError
from hpcval.engine.splitting.unlabelled import take_training_rows
from tests.runs import run_batch


def write_scene_run(directory, model="patch = 7", validation=""):
    """Fields of 8 x 8 pixels, 1 apart, have horizontal or vertical stripes. Pixel (0, 1) has no data."""
    rows, columns = np.indices((54, 54))
    classes = (rows // 9 + columns // 9) % 2
    cube = (
        np.random.default_rng(0).normal(0, 0.2, (54, 54, 2)) + np.where(classes, rows, columns)[..., None] % 2
    )
    cube[0, 1] = np.nan
    labels = (1 + classes) * ((rows % 9 > 0) & (columns % 9 > 0))
    np.save(directory / "cube.npy", cube)
    np.save(directory / "labels.npy", labels.astype(np.uint8))
    path = directory / "run.toml"
    path.write_text(
        '[data]\npath = "cube.npy"\nlabels = "labels.npy"\n[test]\nfraction = 0.2\n'
        f'[validation]\nfolds = 2\n{validation}\n[[model]]\nfamily = "cnn"\nchannels = 4\n{model}'
    )
    return path, cube, labels


def test_no_training_patch_contains_a_held_out_pixel(tmp_path):
    plan = load_plan(write_scene_run(tmp_path, "patch = [3, 11]")[0], save=False)
    coordinates = plan.row_metadata.coordinates
    test_coordinates = plan.test_split.dataset.coordinates[plan.test_split.row_indices]
    assert cdist(coordinates, test_coordinates, "chebyshev").min() > 5
    for fold_index in range(2):
        train = coordinates[plan.splits.get_training_indices(fold_index)]
        assert (
            cdist(train, coordinates[plan.splits.get_validation_indices(fold_index)], "chebyshev").min() > 5
        )


@pytest.mark.parametrize("sampling", ["fields", "blocks", "random"])
def test_no_unlabelled_patch_contains_a_held_out_pixel(tmp_path, sampling):
    """The only band holds each pixel's flat index, so a patch's values are the pixels that it contains."""
    path, _, _ = write_scene_run(tmp_path, "patch = 7\nself_training = true", f'sampling = "{sampling}"')
    rows, columns = np.indices((54, 54))
    np.save(tmp_path / "cube.npy", (54.0 * rows + columns)[..., None])
    np.save(
        tmp_path / "labels.npy", (1 + (rows // 9 + columns // 9) % 2) * (rows % 9 < 2) * (columns % 9 < 2)
    )
    plan = load_plan(path, save=False)
    rows, pixel_indices = (
        plan.training_data.get_candidate_rows(plan.candidates[0]),
        plan.dataset.source_indices,
    )
    assert not np.isin(pixel_indices[plan.test_split.row_indices], rows.unlabelled.x.toarray()).any()
    for fold_index in range(2):
        train = take_training_rows(rows, plan.splits.get_training_indices(fold_index))
        seen_indices = train.unlabelled.x.toarray()
        validation_indices = plan.non_test_indices[plan.splits.get_validation_indices(fold_index)]
        assert len(seen_indices) > 100 and seen_indices.shape[1] == 49
        assert not np.isin(pixel_indices[validation_indices], seen_indices).any()


@pytest.mark.parametrize(
    ("model", "validation", "message"),
    [
        ("patch = 7", "buffer = 2", "set buffer = 3 or more"),
        ("patch = 4", "", "patch = 4 has no centre pixel"),
        ('patch = 3\npreprocess = { window_statistics = "mean" }', "", "cannot be combined"),
    ],
)
def test_unusable_patches_are_rejected(tmp_path, model, validation, message):
    with pytest.raises(InputError, match=message):
        load_plan(write_scene_run(tmp_path, model, validation)[0], save=False)


@pytest.mark.slow
def test_patches_recognise_texture_and_map_the_scene_in_strips(torch, tmp_path, monkeypatch):
    path, cube, labels = write_scene_run(tmp_path, "patch = [1, 5]\nepochs = 8\nrate = 0.01\nbags = 1")
    results = run_batch(path)
    assert results.selected_candidate.params["patch"] == 5
    model = open_model(results.plan.run.store, results.final_model_key)

    def predict_map():
        raster = strips.Raster.from_array("cube", cube)
        chunks = iter_scene_features(raster, model.schema, model.candidate.preprocess, {})
        pixels = predict_strips(
            chunks, 54, 2, lambda xs: (model.predict(x, True, TaskContext()) for x in xs), True
        )
        return np.concatenate(list(pixels))

    whole = predict_map()
    assert whole["value"][0, 1] == -1
    assert np.mean((whole["value"] + 1 == labels)[labels > 0]) > 0.9
    monkeypatch.setattr(
        strips.Raster, "list_row_slices", lambda self: [slice(i, i + 3) for i in range(0, 54, 3)]
    )
    np.testing.assert_allclose(predict_map()["scores"], whole["scores"], atol=1e-5)
    np.testing.assert_array_equal(predicted_map.load_or_predict_map(results).values, whole["value"])

    next(results.plan.run.store.glob("results/*/maps/*.h5")).unlink()
    monkeypatch.setattr(predicted_map, "MAX_DISPLAY_SIDE", 11)
    subsampled_map = predicted_map.load_or_predict_map(run_batch(path))
    np.testing.assert_array_equal(subsampled_map.values, whole["value"][::5, ::5])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
def test_importance_and_applicability_of_patches_beside_other_neighbourhoods(torch, tmp_path):
    svm = "\n[[model]]\nfamily = 'svm'\nC = 1\ngamma = 1\npreprocess = "
    models = f"{svm}{{ window_statistics = 'mean-sd', window = 3 }}{svm}{{ profile = 'morphological' }}"
    path, cube, _ = write_scene_run(tmp_path, f"patch = 5\nepochs = 8\nrate = 0.01{models}")
    cube[..., 1] = np.random.default_rng(1).normal(size=(54, 54))
    np.save(tmp_path / "cube.npy", cube)
    outcome = hpcval.run(path, threads=1)
    assert len(outcome.to_frame()) == 3 and not outcome._results.failures
    assert outcome._results.selected_candidate.family_name == "cnn"
    table = outcome.feature_importance(repeats=2)
    assert list(table.feature) == ["band 1", "band 2"]
    assert table.importance[0] > 0.3 and abs(table.importance[1]) < 0.05

    cube[27:, :, 0] = 1  # A value of the training pixels, but without their texture.
    np.save(tmp_path / "new.npy", cube)
    outcome.predict_file(tmp_path / "new.npy", applicability=tmp_path / "applicability.tif")
    with rasterio.open(tmp_path / "applicability.tif") as file:
        inside = file.read(1)
    assert inside[2:25].mean() > 0.8 and not inside[29:].any()
