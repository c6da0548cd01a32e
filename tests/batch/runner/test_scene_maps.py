"""The uncertainty, applicability, areas and figure of a scene whose true classes are known everywhere."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import rasterio
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import entropy

import hpcval
from hpcval.batch.data import matrices
from hpcval.batch.data.scenes import stored_images
from hpcval.batch.jobs.submission import build_job_command
from hpcval.batch.output.report.map_figures import draw_map_sheet
from hpcval.batch.output.report.scene_images import build_scene_section
from hpcval.batch.runner import predicted_map, run_maps
from hpcval.batch.runner.map_request import MapRequest
from tests.batch.data.sample_scenes import GEOREFERENCE, write_geotiff

TRUTH = np.repeat(np.uint8([1, 2, 3]), [12, 48, 60])[:, None] * np.ones(100, np.uint8)
CUBE = np.float32(TRUTH[..., None] * [1, 0.5] + np.random.default_rng(0).normal(0, 0.6, (*TRUTH.shape, 2)))
ROLES = np.random.default_rng(1).choice(["none", "training", "test"], TRUTH.shape, p=[0.85, 0.1, 0.05])
DECLARED_SAMPLE = "labels = 'test.tif'\nprobability_sample = true"


def run_scene(directory, test_keys=DECLARED_SAMPLE, truth=TRUTH, roles=ROLES):
    workspace, no_data = SimpleNamespace(directory=directory), 0 if truth.dtype.kind == "u" else np.nan
    write_geotiff(workspace, "cube.tif", CUBE)
    for role in ("training", "test"):
        write_geotiff(workspace, f"{role}.tif", np.where(roles == role, truth, no_data), nodata=no_data)
    (directory / "run.toml").write_text(
        f"[data]\npath = 'cube.tif'\nlabels = 'training.tif'\n[test]\n{test_keys}\n"
        "[validation]\nsampling = 'random'\nfolds = 3\n[[model]]\nfamily = 'linear'\nlambda = 0.3\n"
    )
    return hpcval.run(directory / "run.toml", threads=1)


def read_areas(outcome, directory, name="cube.tif"):
    outcome.predict_file(directory / name, areas=directory / "areas.csv")
    return pd.read_csv(directory / "areas.csv")


def test_uncertainty_and_applicability_maps(tmp_path, monkeypatch):
    monkeypatch.setattr(matrices, "CHUNK_VALUE_COUNT", 2000)
    outcome, cube = run_scene(tmp_path), CUBE.copy()
    cube[:20], cube[110:] = np.nan, cube[110:] + 6
    write_geotiff(SimpleNamespace(directory=tmp_path), "new.tif", cube)
    paths = {name: tmp_path / f"{name}.tif" for name in ("uncertainty", "applicability")}
    outcome.predict_file(tmp_path / "new.tif", figure=tmp_path / "maps.svg", **paths)
    probabilities = outcome.predict_proba(cube).filled(np.nan)
    with rasterio.open(paths["uncertainty"]) as file:
        expected = entropy(probabilities, base=3, axis=-1), 1 - probabilities.max(axis=-1)
        assert_allclose(file.read(), expected, atol=1e-5)
    with rasterio.open(paths["applicability"]) as file:
        (inside, dissimilarity), threshold = file.read(), float(file.tags(1)["THRESHOLD"])
    assert np.isnan(inside[:20]).all() and inside[20:110].mean() > 0.9 and not inside[110:].any()
    assert_array_equal(inside[20:], dissimilarity[20:] <= threshold)
    figure_text = (tmp_path / "maps.svg").read_text()
    assert all(text in figure_text for text in ("Ground truth", "Uncertainty", ">outside<", ">200 m<"))

    outcome.export_model(tmp_path / "model.h5")
    with pytest.raises(hpcval.InputError, match="exported model lacks"):
        hpcval.load_model(tmp_path / "model.h5").predict_file(tmp_path / "new.tif", **paths)
    with pytest.raises(hpcval.InputError, match=r"--areas must end in \.csv"):
        outcome.predict_file(tmp_path / "new.tif", areas=tmp_path / "areas.tif")
    with pytest.raises(hpcval.InputError, match="would be overwritten"):
        outcome.predict_file(tmp_path / "new.tif", uncertainty=tmp_path / "training.tif")


def test_areas_are_estimated_from_the_logged_test_only(tmp_path, monkeypatch, capfd):
    monkeypatch.setattr(matrices, "CHUNK_VALUE_COUNT", 2000)
    outcome, true_hectares = run_scene(tmp_path), np.bincount(TRUTH.ravel())[1:] / 100
    table = read_areas(outcome, tmp_path)
    assert table.estimated_area.isna().all() and "run `hpcval test` first" in capfd.readouterr().err
    assert_array_equal(table.mapped_pixels, np.bincount(outcome.predict(CUBE).ravel())[1:])
    assert_allclose(table.mapped_area, table.mapped_pixels / 100)

    outcome.test()
    table = read_areas(outcome, tmp_path)
    assert ((table.low < true_hectares) & (true_hectares < table.high)).all()
    assert table.mapped_area[0] < table.low[0], "the model misses most of the rare class"
    assert_allclose(table.estimated_area.sum(), true_hectares.sum())
    assert len(hpcval.run(tmp_path / "run.toml", threads=1)._results.test_log) == 1
    report_rows = build_scene_section(outcome._results).area_table.rows
    assert_allclose(np.float64([row[3:] for row in report_rows]), table.iloc[:, 4:], atol=0.005)
    monkeypatch.setattr(predicted_map, "MAX_DISPLAY_SIDE", 45)
    sampled_areas = np.float64([row[1] for row in build_scene_section(outcome._results).area_table.rows])
    assert_allclose(sampled_areas, table.mapped_area, atol=3)
    assert_allclose(sampled_areas.sum(), 120)

    write_geotiff(SimpleNamespace(directory=tmp_path), "later.tif", CUBE + np.float32(0.5))
    assert read_areas(outcome, tmp_path, "later.tif").low.isna().all()
    assert "differs at the test pixels" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("test_keys", "has_patches", "reason"),
    [
        ("labels = 'test.tif'", False, "set probability_sample = true"),
        (DECLARED_SAMPLE, True, "they are patches"),
        ("fraction = 0.3\nsampling = 'blocks'\nprobability_sample = true", False, "whole blocks"),
        ("train_per_class = 20\nprobability_sample = true", False, "train_per_class"),
    ],
)
def test_other_samples_give_pixel_counts_and_the_reason(tmp_path, capfd, test_keys, has_patches, reason):
    roles = np.kron(ROLES[:24, :20] == "test", np.ones((5, 5), bool)) if has_patches else ROLES == "test"
    outcome = run_scene(
        tmp_path, test_keys, roles=np.where(roles, "test", np.char.replace(ROLES, "test", ""))
    )
    outcome.test()
    assert read_areas(outcome, tmp_path).low.isna().all() and reason in capfd.readouterr().err


def test_truth_and_prediction_of_a_regression_share_their_scale(tmp_path):
    outcome = run_scene(tmp_path, truth=np.float32(2000.5 + CUBE[..., 0]))
    truth = run_maps.render_run_truth(outcome._results)
    prediction = run_maps.render_run_prediction(outcome._results)
    assert truth.names[1:-1] == prediction.names[1:] and len(set(prediction.names)) == 11
    assert truth.colours[:-1] == prediction.colours
    assert np.abs(truth.image.astype(int) - prediction.image)[ROLES == "training"].mean() < 0.5
    figure = draw_map_sheet(run_maps.MapSheet(run_maps.PixelGrid(TRUTH.shape, "", ()), {"map": prediction}))
    assert [text.get_text() for text in figure.axes[1].get_legend().texts] == [
        name for name, _ in prediction.build_legend()
    ]
    with pytest.raises(hpcval.InputError, match="--uncertainty needs classes"):
        outcome.predict_file(tmp_path / "cube.tif", uncertainty=tmp_path / "uncertainty.tif")


def test_report_omits_the_map_of_a_large_image_that_is_missing(tmp_path, monkeypatch):
    monkeypatch.setattr(stored_images, "MAX_COPIED_VALUE_COUNT", 100)
    expected = run_scene(tmp_path, "fraction = 0.3").to_frame()
    (tmp_path / "cube.tif").unlink()
    outcome = hpcval.results(tmp_path / "run.toml")
    pd.testing.assert_frame_equal(outcome.to_frame(), expected)
    section = build_scene_section(outcome._results)
    assert [plot.title for plot in section.plots] == ["Ground truth", "Folds"]
    assert "the image has moved" in section.notes[0] and section.area_table is None


def test_report_counts_no_areas_over_overlapping_tiles(tmp_path):
    workspace = SimpleNamespace(directory=tmp_path)
    for name, start in (("west", 0), ("east", 40)):
        transform = GEOREFERENCE["transform"] @ rasterio.Affine.translation(start, 0)
        write_geotiff(workspace, f"tile_{name}.tif", CUBE[:, start : start + 60], transform=transform)
    write_geotiff(workspace, "labels.tif", TRUTH * (ROLES == "test"))
    (tmp_path / "run.toml").write_text(
        "[data]\npath = 'tile_*.tif'\nlabels = 'labels.tif'\n[[model]]\nfamily = 'constant'\n"
    )
    section = build_scene_section(hpcval.run(tmp_path / "run.toml", threads=1)._results)
    assert section.area_table is None and "Tiles may overlap" in section.notes[0]
    assert "Predicted map" in [plot.title for plot in section.plots]


def test_job_command_carries_the_map_request():
    request = MapRequest(areas=Path("/out/a=b.csv"), figure=Path("/out/map.pdf"))
    assert (
        MapRequest.from_options(build_job_command(False, [Path("cube.tif")], [], map_request=request))
        == request
    )
    with pytest.raises(hpcval.InputError, match="applies to --predict"):
        build_job_command(False, [], [], force=True)
