"""The stored map of a model whose code browsing must not import."""

import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import hpcval
from hpcval.batch.data import matrices
from hpcval.batch.jobs.verification import verify_store
from hpcval.batch.output.report.scene_images import build_scene_section
from hpcval.batch.results.cleanup import remove_run
from hpcval.batch.runner import predicted_map
from tests.runs import run_batch

TRUTH = np.repeat([1, 2], 10)[:, None] * np.ones(17, int)
CUBE = TRUTH[..., None] + np.random.default_rng(0).normal(0, 0.4, (*TRUTH.shape, 2))
ESTIMATOR = """
from sklearn.naive_bayes import GaussianNB

class BoundedClassifier(GaussianNB):
    def predict(self, x):
        if abs(x).max() > 100:
            raise OverflowError("out of range")
        return super().predict(x)
"""


def write_scene_run(directory, cube=CUBE, preprocess="{}"):
    """The first column is unlabelled."""
    np.save(directory / "cube.npy", cube)
    np.save(directory / "labels.npy", TRUTH * (np.arange(17) > 0))
    (directory / "map_estimator.py").write_text(ESTIMATOR)
    (path := directory / "run.toml").write_text(
        "[data]\npath = 'cube.npy'\nlabels = 'labels.npy'\nno_data = -1\n"
        "[validation]\nsampling = 'random'\nfolds = 2\n"
        f"[[model]]\nfamily = 'sklearn'\nestimator = 'map_estimator:BoundedClassifier'\n"
        f"preprocess = {preprocess}"
    )
    return path


@pytest.fixture(autouse=True)
def unload_estimator():
    yield
    sys.modules.pop("map_estimator", None)


def test_browsing_reads_the_map_that_batch_stores(tmp_path):
    cube = CUBE.copy()
    cube[3, 0] = np.nan
    results = run_batch(path := write_scene_run(tmp_path, cube))
    expected, store = hpcval.results(path).predict(cube).filled(0) - 1, results.plan.run.store
    del sys.modules["map_estimator"]
    assert_array_equal(predicted_map.load_or_predict_map(results).values, expected)
    assert "Predicted map" in [plot.title for plot in build_scene_section(results).plots]
    assert "map_estimator" not in sys.modules and expected[3, 0] == -1

    (map_path,) = store.glob("results/*/maps/*.h5")
    map_path.write_bytes(map_path.read_bytes()[:-1])
    assert [file.path for file in verify_store(store).damaged_files] == [map_path]
    with pytest.raises(hpcval.InputError, match="`hpcval batch` computes it"):
        predicted_map.load_or_predict_map(results)
    assert_array_equal(predicted_map.load_or_predict_map(run_batch(path)).values, expected)
    remove_run(store, "run")
    assert not map_path.exists()


@pytest.mark.slow
def test_a_large_scene_with_profiles_is_subsampled(tmp_path, monkeypatch):
    monkeypatch.setattr(predicted_map, "MAX_DISPLAY_SIDE", 7)
    monkeypatch.setattr(matrices, "CHUNK_VALUE_COUNT", 70)
    path = write_scene_run(tmp_path, preprocess="{ profile = 'morphological', profile_components = 1 }")
    values, step = predicted_map.load_or_predict_map(run_batch(path))
    assert step == 3
    assert_array_equal(values + 1, hpcval.results(path).predict(CUBE)[::3, ::3])


def test_a_failure_on_an_unlabelled_pixel_does_not_fail_the_run(tmp_path, capfd):
    cube = CUBE.copy()
    cube[3, 0, 0] = 1e4
    assert run_batch(write_scene_run(tmp_path, cube)).has_final_model
    assert "no predicted map: OverflowError: out of range" in capfd.readouterr().err
