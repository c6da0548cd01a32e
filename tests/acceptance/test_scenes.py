"""Whole runs on generated scenes whose true accuracy or true map is known."""

import numpy as np
import pytest
import rasterio

from tests.runs import read_results_json

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

RUN_FILE = """
[data]
path = "cube.npy"
labels = "labels.npy"
{data}
[validation]
{validation}
[preprocess]
{preprocess}
[[model]]
family = "svm"
C = 100
gamma = 1
"""
PROFILE_KEYS = 'profile = "morphological"\nprofile_components = 2\nprofile_area = [10, 100]'


def write_run_file(directory, data="", validation="", preprocess=""):
    path = directory / "run.toml"
    path.write_text(RUN_FILE.format(data=data, validation=validation, preprocess=preprocess))
    return path


def write_coin_flip_scene(directory, seed):
    """Write 49 fields of 12 x 12 pixels, each with its own spectrum and an unrelated random label."""
    rng = np.random.default_rng(seed)
    label_map = np.kron(rng.integers(1, 3, (7, 7)), np.pad(np.ones((12, 12), int), (0, 1)))
    spectra = np.kron(rng.normal(size=(7, 7, 3)), np.ones((13, 13, 1)))
    np.save(directory / "labels.npy", label_map)
    np.save(directory / "cube.npy", spectra + rng.normal(0, 0.02, spectra.shape))


@pytest.mark.slow
@pytest.mark.parametrize("preprocess", ["", PROFILE_KEYS], ids=["bands", "profiles"])
def test_coin_flip_fields_score_at_chance_by_default(tmp_path, hpcval, preprocess):
    def measure_error(seed, validation=""):
        write_coin_flip_scene(tmp_path, seed)
        run_path = write_run_file(tmp_path, validation=validation, preprocess=preprocess)
        hpcval("batch", run_path)
        return read_results_json(hpcval, run_path)["candidates"][0]["validation"]

    assert np.mean([measure_error(seed) for seed in range(4)]) == pytest.approx(0.5, abs=0.1)
    assert measure_error(0, 'sampling = "blocks"') < 0.3


@pytest.mark.slow
def test_cube_to_predict_is_checked_for_units_and_fill_values(tmp_path, hpcval):
    label_map = np.kron([[1, 2]], np.ones((12, 6), int))
    cube = 2000 * label_map[..., None] + np.random.default_rng(0).integers(200, size=(12, 12, 3))
    for name, array in [("labels", label_map), ("cube", cube), ("reflectance", cube / 10_000)]:
        np.save(tmp_path / name, array)
    cube[0], label_map[0] = -9999, 0
    np.save(tmp_path / "filled", cube)
    run_path, map_path = write_run_file(tmp_path), tmp_path / "map.tif"
    hpcval("batch", run_path)
    for name, message in [("reflectance.npy", "far from the training values"), ("filled.npy", "`no_data`")]:
        process = hpcval("predict", run_path, tmp_path / name, "--output", map_path, status=2)
        assert message in process.stderr
        assert not map_path.exists()
    write_run_file(tmp_path, data="no_data = -9999")
    hpcval("predict", run_path, tmp_path / "filled.npy", "--output", map_path)
    with rasterio.open(map_path) as file:
        assert np.array_equal(file.read(1), label_map)
