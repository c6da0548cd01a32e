"""Exported models predict as the run does, without the store, and disclose nothing else."""

import getpass
import shutil
import warnings

import numpy as np
import pandas as pd
import pytest
import rasterio
from numpy.testing import assert_allclose, assert_array_equal

import hpcval
from hpcval.batch.store import hdf5
from tests.batch.data.conftest import Workspace
from tests.batch.data.sample_scenes import CUBE, GEOREFERENCE, LABEL_MAP, write_geotiff

TWO_FOLDS = {"validation": {"folds": 2}, "resources": {"threads": 1}}


def make_frame(row_count=60):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"age": rng.normal(60, 9, row_count), "site": rng.choice(["north", "south"], row_count)}
    )
    frame.loc[::9, "age"] = np.nan
    return frame, (frame.age.fillna(60) + rng.normal(0, 6, row_count) > 62).to_numpy()


def export_and_load(outcome, path):
    """Return the loaded model and the warnings of the export."""
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
        outcome.export_model(path)
    return hpcval.load_model(path), " ".join(str(warning.message) for warning in caught)


@pytest.mark.parametrize(
    ("table", "expected_warning"),
    [
        ({"family": "constant"}, ""),
        ({"family": "linear", "lambda": 0.1, "threshold": 0.2, "class_weight": "balanced"}, ""),
        ({"family": "linear", "lambda": 0.1, "preprocess": {"reduce": "kpca", "components": 2}}, "landmarks"),
        ({"family": "svm", "probability": True}, "support vectors"),
        ({"family": "svm", "bags": 2, "probability": True}, "support vectors"),
        ({"family": "mlp", "epochs": 3}, ""),
        ({"family": "tree", "depth": 2}, ""),
        ({"family": "forest", "trees": 3}, ""),
        ({"family": "boosting", "rounds": 3}, ""),
        pytest.param(
            {"estimator": "sklearn.neighbors.KNeighborsClassifier"}, "may keep", marks=pytest.mark.slow
        ),
    ],
)
def test_loaded_model_equals_the_final_model(tmp_path, table, expected_warning):
    x, y = make_frame()
    outcome = hpcval.validate(x, y, table, store=tmp_path / "store", **TWO_FOLDS)
    expected_labels, expected_probabilities = outcome.predict(x), outcome.predict_proba(x)
    _, warning = export_and_load(outcome, tmp_path / "model.h5")
    shutil.rmtree(tmp_path / "store")
    model = hpcval.load_model(tmp_path / "model.h5")
    assert expected_warning in warning and bool(warning) == bool(expected_warning)
    assert_array_equal(model.predict(x[["site", "age"]]), expected_labels, strict=True)
    assert_array_equal(model.predict_proba(x), expected_probabilities)


def test_regression_with_a_transformed_target_is_exported(tmp_path):
    x = np.random.default_rng(0).normal(size=(30, 2))
    table = {"family": "linear", "lambda": 1e-9, "target_transform": "log"}
    model, _ = export_and_load(hpcval.validate(x, np.exp(x[:, 0]), table, **TWO_FOLDS), tmp_path / "m.h5")
    assert_allclose(model.predict(x), np.exp(x[:, 0]), rtol=1e-5)
    with pytest.raises(hpcval.InputError, match="this model is a regression"):
        model.predict_proba(x)


def test_file_has_no_identifiers_paths_or_rows(tmp_path):
    x, y = make_frame()
    x.assign(died=y, patient=[f"MRN-{index // 2}" for index in range(len(x))]).to_csv(
        tmp_path / "secret-cohort.csv", index=False
    )
    (tmp_path / "run.toml").write_text(
        f"[data]\npath = '{tmp_path}/secret-cohort.csv'\ntarget = 'died'\ngroups = 'patient'\n"
        "[[model]]\nfamily = 'linear'\nlambda = 0.1\n"
    )
    hpcval.run(tmp_path / "run.toml", threads=1).export_model(path := tmp_path / "model.h5")
    for text in ("MRN-", "secret-cohort", tmp_path.name, f'"{getpass.getuser()}"', '"host"'):
        assert text.encode() not in path.read_bytes()
    assert max(array.size for array in hdf5.read_record(path).arrays.values()) < 5


def test_other_files_are_refused(tmp_path):
    outcome = hpcval.validate(*make_frame(), {"family": "constant"}, store=tmp_path, **TWO_FOLDS)
    with pytest.raises(hpcval.InputError, match=r"must end in \.h5"):
        outcome.export_model(tmp_path / "model.pkl")
    with pytest.raises(hpcval.InputError, match="is not an exported model"):
        hpcval.load_model(next(tmp_path.glob("models/*.h5")))
    with pytest.raises(hpcval.InputError, match="No such file"):
        hpcval.load_model(tmp_path / "absent.h5")
    outcome.export_model(path := tmp_path / "model.h5")
    path.write_bytes(path.read_bytes().replace(b"north", b"North"))
    with pytest.raises(hpcval.InputError, match=r"damaged.*export the model again"):
        hpcval.load_model(path)


def test_scene_model_with_profiles_writes_a_band_for_each_class(tmp_path):
    workspace, cube = Workspace(tmp_path), CUBE.copy()
    write_geotiff(workspace, "cube.tif", CUBE)
    write_geotiff(workspace, "gt.tif", LABEL_MAP)
    cube[:2] = -9
    write_geotiff(workspace, "new.tif", cube, nodata=-9)
    (tmp_path / "run.toml").write_text(
        "[data]\npath = 'cube.tif'\nlabels = 'gt.tif'\nclass_names = { 7 = 'wood' }\n"
        "[validation]\nsampling = 'random'\nfolds = 2\n"
        "[preprocess]\nprofile = 'morphological'\nprofile_components = 2\nprofile_area = [4]\n"
        "[[model]]\nfamily = 'linear'\nlambda = 0.01\n"
    )
    outcome, new_cube = hpcval.run(tmp_path / "run.toml", threads=1), np.where(cube < 0, np.nan, cube)
    expected = outcome.predict_proba(new_cube)
    outcome.export_model(tmp_path / "model.h5")
    shutil.rmtree(outcome._results.plan.run.store)
    model = hpcval.load_model(tmp_path / "model.h5")
    for name in ("risk.tif", "risk.csv"):
        model.predict_file(tmp_path / "new.tif", tmp_path / name, probabilities=True)
    with rasterio.open(tmp_path / "risk.tif") as file:
        assert (file.descriptions, file.transform) == (("3", "wood", "12"), GEOREFERENCE["transform"])
        assert_allclose(np.moveaxis(file.read(), 0, -1), expected.filled(np.nan), rtol=1e-4)
    table = pd.read_csv(tmp_path / "risk.csv")
    assert_allclose(table[["3", "wood", "12"]], expected.filled(np.nan).reshape(-1, 3), rtol=1e-4)
    assert expected.mask[:2].all() and not expected.mask[2:].any()
    assert_array_equal(model.predict(CUBE)[LABEL_MAP == 7], "wood")
    with pytest.raises(hpcval.InputError, match="cannot hold probabilities"):
        model.predict_file(tmp_path / "new.tif", tmp_path / "risk.png", probabilities=True)


@pytest.mark.slow
def test_user_code_runs_only_if_trusted(tmp_path, request):
    run_command = request.getfixturevalue("hpcval")
    x, y = make_frame()
    x.assign(died=y).to_csv(tmp_path / "data.csv", index=False)
    (tmp_path / "own_model.py").write_text(
        "from sklearn.naive_bayes import GaussianNB\nclass Own(GaussianNB): pass\n"
    )
    (tmp_path / "run.toml").write_text(
        "[data]\npath = 'data.csv'\ntarget = 'died'\n[[model]]\nfamily = 'sklearn'\n"
        "estimator = 'own_model.Own'\n"
    )
    run_command("batch", "run.toml", cwd=tmp_path)
    assert "--trust own_model" in run_command("export", "run.toml", "--model=m.h5", cwd=tmp_path).stdout
    assert "--trust own_model" in run_command("predict", "m.h5", "data.csv", cwd=tmp_path, status=2).stderr
    lines = run_command("predict", "m.h5", "data.csv", "--trust=own_model", cwd=tmp_path).stdout
    assert len(lines.splitlines()) == len(x)
