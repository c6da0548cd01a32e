"""The screens of a scene with 16 classes, at 80 x 24."""

import re

import numpy as np
import pytest

import hpcval
from hpcval.batch.analysis.hyperparameters import is_geometric
from hpcval.engine.scoring.confusion_matrix import ConfusionMatrix
from hpcval.tui.state.scene_files import list_matching_images
from hpcval.tui.views.confusion import render_confusion_matrix
from hpcval.tui.widgets.abbreviation import abbreviate_names
from tests.tui.driver import press_keys

LABELS = np.kron(np.arange(1, 17).reshape(4, 4), np.ones((8, 8), int))
CLASS_NAMES = [f"[b]Soybean-{letter}-minimum-tillage" for letter in "ABCDEFGHIJKLMNOP"]
PREFIX = "S2A_MSIL2A_20200601T101031_N0214_"


@pytest.fixture
def scene_directory(tmp_path):
    cube = np.eye(17)[LABELS] + np.random.default_rng(0).normal(0, 0.2, (*LABELS.shape, 17))
    np.save(tmp_path / f"{PREFIX}cube_R022_T32UQD_20200601.npy", cube)
    np.save(tmp_path / f"{PREFIX}truth_R022_T32UQD_20200601.npy", LABELS)
    np.save(tmp_path / "smaller.npy", LABELS[:20])
    return tmp_path


def write_scene_run(directory):
    cube_path, labels_path = sorted(directory.glob("S2A*"))
    (directory / "scene.toml").write_text(
        f"[data]\npath = '{cube_path.name}'\nlabels = '{labels_path.name}'\nclass_names = {CLASS_NAMES}\n"
        "[test]\nfraction = 0.5\nsampling = 'random'\n[validation]\nfolds = 3\nblock = 4\nbuffer = 0\n"
        "[[model]]\nfamily = 'linear'\nlambda = [0.1, 0.2, 0.4]\n"
    )
    return directory / "scene.toml"


@pytest.mark.slow
async def test_data_page_pairs_a_cube_with_a_map_of_its_size(open_app, scene_directory):
    async with open_app(scene_directory) as pilot:
        screen = await press_keys(pilot, "f3")
        assert re.search(r"…\w*cube\w*….*\n.*…\w*truth\w*…", screen)
        screen = await press_keys(pilot, "n")
        assert re.search(r"║.*truth.* 32 x 32", screen) and not re.search("║.*smaller", screen)
        screen = await press_keys(pilot, "escape", "down")
        assert "This is a ground-truth map" in screen and "! " not in screen
        assert re.search(r"║.*cube.* 32 x 32", await press_keys(pilot, "n"))
        assert re.search(
            r"(?s)1,024 labelled pixels, 17.*features", await press_keys(pilot, "enter", "escape")
        )


@pytest.mark.slow
async def test_folds_predicted_map_and_test_scores(open_app, scene_directory):
    outcome = hpcval.run(write_scene_run(scene_directory), threads=1)
    async with open_app(scene_directory, has_unicode=False) as pilot:
        thumbnail, enlarged = await press_keys(pilot, "f4"), await press_keys(pilot, "f")
        assert "F fold 3" in thumbnail and enlarged.count("F") > 2 * thumbnail.count("F")
        assert "labels" in await press_keys(pilot, "escape")
        screen = await press_keys(pilot, "f7", "p")
        assert "2 Heat map" in screen and "p Map" in screen and "kappa" not in screen
        assert re.search("A{4}B{4}", screen)
        assert "lambda (log scale)" in await press_keys(pilot, "3")

        kappa = f"{outcome.test()['kappa']:.4f}"
        assert re.search(rf"kappa[\s|]+{kappa}", await press_keys(pilot, "f8"))
        assert re.search(r"16 \S+( +[.\d]+){16}", await press_keys(pilot, "pagedown"))
        assert re.search(rf"Test kappa +{kappa}", await press_keys(pilot, "f7", "p"))
        screen = await press_keys(pilot, "5")
        assert "matrix of the test set" in screen and re.search(" +".join(map(str, range(1, 17))), screen)


@pytest.mark.slow
async def test_decision_page_writes_the_selected_maps(open_app, scene_directory, no_slurm):
    hpcval.run(write_scene_run(scene_directory), threads=1)
    (scene_directory / "scene-map.tif").touch()
    async with open_app(scene_directory) as pilot:
        assert "[x] figure" in await press_keys(pilot, "f8", "a", "enter")
        assert "These exist: scene-map.tif." in await press_keys(pilot, "end", "space", "enter", "enter")
        screen = await press_keys(pilot, "y")
    assert "scene-areas.csv has only pixel counts" in screen
    assert (scene_directory / "scene-figure.pdf").read_bytes().startswith(b"%PDF")
    assert (scene_directory / "scene-map.tif").read_bytes().startswith(b"II")


def test_chooser_offers_a_variable_of_the_cube_file(tmp_path):
    np.savez(tmp_path / "all.npz", cube=np.zeros((3, *LABELS.shape)), truth=LABELS, other=LABELS[:5])
    (tmp_path / "broken.tif").write_bytes(b"II*\0")
    images = list_matching_images("all.npz", ["all.npz", "broken.tif"], tmp_path)
    assert [image.path for image in images] == ["all.npz:truth"]


def test_matrix_of_16_classes_fits_75_columns_and_a_larger_one_keeps_its_cells():
    lines = render_confusion_matrix(ConfusionMatrix(CLASS_NAMES, np.full((16, 16), 123)), 75).plain.split(
        "\n"
    )
    assert len(lines) == 17 and max(map(len, lines)) <= 75
    text = render_confusion_matrix(ConfusionMatrix(CLASS_NAMES, np.full((16, 16), 12345)), 75)
    assert text.no_wrap and text.plain.count("12345") == 256


@pytest.mark.parametrize("width", [13, 20, 30])
def test_abbreviated_names_stay_distinct(width):
    names = [
        f"T32UQD_202006{day}T101031_{band}_10m_reflectance.tif"
        for day in ("01", "11")
        for band in ("B2", "B3")
    ]
    abbreviations = abbreviate_names([*names, "a.csv"], width)
    assert len(set(abbreviations)) == 5 and max(map(len, abbreviations)) <= width and "a.csv" in abbreviations


def test_only_geometric_grids_get_a_log_axis():
    assert all(map(is_geometric, ([1, 2, 4], [1, 3, 10], [0.1, 0.2, 0.5, 1], [1, 1.5, 2.25, 3.375])))
    assert not any(map(is_geometric, ([1, 2], [1, 2, 3], [0.1, 0.2, 0.3], [0, 1, 2, 4], [1, 2, 3, 5])))
