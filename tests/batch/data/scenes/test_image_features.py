import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import generic_filter

from hpcval.batch.data import matrices
from hpcval.batch.data.features import build_feature_rows, get_feature_names
from hpcval.batch.planner.plan_builder import load_plan
from hpcval.engine.errors import InputError
from tests.batch.data.sample_scenes import CUBE, LABEL_MAP, PROFILE, load_scene
from tests.batch.data.scenes.test_band_files import load_bands, write_bands
from tests.engine.splitting.test_variogram import simulate_field

FEATURES = {"spectral_indices": "4:1", "window_statistics": "mean-sd", "window": 5}


def test_indices_and_window_statistics_match_scipy(workspace):
    cube = CUBE.astype(float)
    cube[1, 6], cube[3, 3, 1] = np.nan, np.nan
    dataset = load_scene(workspace, cube)
    values = np.dstack([cube, (cube[..., 3] - cube[..., 0]) / (cube[..., 3] + cube[..., 0])])
    statistics = [
        generic_filter(values, function, (5, 5, 1), mode="constant", cval=np.nan)
        for function in (np.nanmean, np.nanstd)
    ]
    x = build_feature_rows(dataset, FEATURES, workspace.store).x
    assert_allclose(x, np.dstack([values, *statistics])[LABEL_MAP > 0], rtol=1e-9, atol=1e-12)
    assert get_feature_names(dataset.schema, FEATURES)[4:6] == ("ND(band 4, band 1)", "band 1 mean 5x5")


@pytest.mark.parametrize("params", [FEATURES, FEATURES | PROFILE, {"spectral_indices": "all"}])
def test_strips_of_a_map_give_the_training_features_exactly(workspace, monkeypatch, params):
    cube = CUBE / 7
    cube[1, 6] = np.nan
    dataset = load_scene(workspace, cube)
    x = build_feature_rows(dataset, params, workspace.store).x
    monkeypatch.setattr(matrices, "CHUNK_VALUE_COUNT", 60)
    mapped = workspace.read_features(dataset, path="cube.tif", params=params)
    assert x.shape[1] == len(get_feature_names(dataset.schema, params))
    assert_array_equal(mapped[dataset.source_indices], x)
    assert np.isnan(mapped[15 + 6]).all()


def test_index_applies_to_each_date(workspace):
    for date in ("20240501", "20240801"):
        write_bands(workspace, f"S2_{date}_{{}}.tif", names=("B04", "B08"))
    schema = load_bands(workspace, "S2*").schema
    assert get_feature_names(schema, {"spectral_indices": "b8:b4"})[4:] == (
        "ND(B08_t1, B04_t1)",
        "ND(B08_t2, B04_t2)",
    )
    with pytest.raises(InputError, match=r"'B08:B05' in `spectral_indices`.*B04_t1"):
        get_feature_names(schema, {"spectral_indices": "B08:B05"})


def test_buffer_covers_the_largest_window(workspace):
    load_scene(workspace)

    def plan_run(validation, window="[3, 5]"):
        text = f"""
            data = {{ path = "cube.tif", labels = "gt.tif" }}
            validation = {{ folds = 5, block = 6{validation} }}
            preprocess = {{ window_statistics = "mean", window = {window} }}
            model = [{{ family = "linear" }}]"""
        return load_plan(workspace.write_file("run.toml", text), save=False)

    plan = plan_run("")
    training, held_out = (
        plan.dataset.coordinates[get_indices(0)]
        for get_indices in (plan.splits.get_training_indices, plan.splits.get_validation_indices)
    )
    assert np.abs(training[:, None] - held_out).max(axis=2).min() == 3
    with pytest.raises(InputError, match="set buffer = 2 or more"):
        plan_run(", buffer = 1")
    with pytest.raises(InputError, match=r"validation\.buffer: 'Auto' is not known; did you mean 'auto'\?$"):
        plan_run(', buffer = "Auto"')
    with pytest.raises(InputError, match="window = 4 has no centre pixel"):
        plan_run("", "4")


def test_auto_block_follows_the_range_and_is_pinned_as_a_number(workspace):
    label_map = 1 + (np.indices((90, 90)).sum(axis=0) // 9 % 2).astype(np.uint8)
    load_scene(workspace, simulate_field(90, 4, 3, 0), label_map)
    text = """
        data = { path = "cube.tif", labels = "gt.tif" }
        test = { fraction = 0.2 }
        validation = { folds = 3, block = "auto" }
        model = [{ family = "constant" }]"""
    plan = load_plan(workspace.write_file("run.toml", text), save=False)
    distance = float(re.search(r"range of spatial autocorrelation is ([\d.]+) pixels", plan.notes[0])[1])
    assert distance == pytest.approx(4, rel=0.2)
    geometry = {"block": np.ceil(3 * distance), "buffer": np.ceil(distance)}
    assert plan.split_defaults == {"validation": geometry, "test": geometry}
