"""End-to-end workflows, from a data file to a test score, driven by keys alone."""

import json
import re
import subprocess
import tomllib

import numpy as np
import pandas as pd
import pytest

from tests.tui.driver import move_to_row, press_keys, type_text, wait_for_text


def query_results_json(hpcval, directory):
    return json.loads(hpcval("results", "flowers.toml", "--format=json", cwd=directory).stdout)


@pytest.mark.slow
@pytest.mark.usefixtures("small_initial_run")
async def test_data_file_to_test_score_through_slurm(open_app, data_directory, slurm_environment, hpcval):
    async with open_app(data_directory, with_timing=True) as pilot:
        assert "90 rows, 4 columns" in await press_keys(pilot, "n")
        await press_keys(pilot, "enter")
        await move_to_row(pilot, "plot")
        await press_keys(pilot, "space", "down")
        assert "90 rows, 2 features, 3 classes" in await press_keys(pilot, "enter")

        await press_keys(pilot, "n", "enter", "m")
        await move_to_row(pilot, "C")
        await press_keys(pilot, "enter")
        await type_text(pilot, "log2 -9 -5 2")
        await press_keys(pilot, "down", "enter")
        await type_text(pilot, "0.5, 2")
        await press_keys(pilot, "enter")
        await wait_for_text(pilot, r"6 candidates, 30 fits; about [\d.]+ s on one core")

        await press_keys(pilot, "s")
        await wait_for_text(pilot, r"long +up +2-00:00:00")
        await move_to_row(pilot, "partition")
        await press_keys(pilot, "right")
        await wait_for_text(pilot, "#SBATCH --partition=long")
        await press_keys(pilot, "e", "down", "end", "enter")
        await type_text(pilot, "#SBATCH --comment=edited")
        assert "your edited script" in await press_keys(pilot, "escape", "s")
        await press_keys(pilot, "y")
        job_id = re.search(r"flowers +(\d+) ", await wait_for_text(pilot, r"flowers +\d+ "))[1]
        job = subprocess.run(["scontrol", "show", "job", job_id], capture_output=True, text=True).stdout
        assert "Comment=edited" in job and "Partition=long" in job
        await wait_for_text(pilot, r"completed +■+ 100%")

        assert "6 candidates by error" in await press_keys(pilot, "enter")
        before = query_results_json(hpcval, data_directory)
        assert "diagnostic" in await press_keys(pilot, "f8")
        assert "by Slurm" in await press_keys(pilot, "w")
        await press_keys(pilot, "y")
        await wait_for_text(pilot, r"flowers +\d+ fits +metric")
        await press_keys(pilot, "f6")
        await wait_for_text(pilot, r"completed.*\n.*completed")
        after = query_results_json(hpcval, data_directory)
        assert len(after["candidates"]) > 6 and after["test"] is None
        assert all(
            old["validation"] in [new["validation"] for new in after["candidates"]]
            for old in before["candidates"]
        )

        assert "The test-set log is empty" in await press_keys(pilot, "f8", "t")
        screen = await press_keys(pilot, "y", "enter")
        score = query_results_json(hpcval, data_directory)["test"]["score"]
        await wait_for_text(pilot, f"Test error: {score:.2%} on 18 rows")
        assert re.search(rf"\d{{4}}-\d\d-\d\d.* flowers .* 18 +{score:.2%}", await press_keys(pilot, "t"))
        await press_keys(pilot, "n")
        assert re.search(r"flowers +finished", await press_keys(pilot, "f2")), screen
    run = tomllib.loads((data_directory / "flowers.toml").read_text())
    assert run["data"] == {"path": "flowers.csv", "ignore": ["plot"], "target": "kind"}
    assert run["slurm"] == {"partition": "long"}


@pytest.mark.slow
async def test_cancel_needs_confirmation_and_resume_resubmits(open_app, new_run, slurm_environment):
    with (new_run / "flowers.toml").open("a") as file:
        file.write('\n[slurm]\nextra = ["--begin=now+3600"]\n')
    async with open_app(new_run) as pilot:
        await press_keys(pilot, "f5", "s", "y")
        await wait_for_text(pilot, "pending")
        assert "already has job" in await press_keys(pilot, "f5", "s", "y")
        assert re.search(r"flowers +queued", await press_keys(pilot, "escape", "f2"))
        assert "pending" in await press_keys(pilot, "enter", "x", "enter", "n")
        await press_keys(pilot, "x", "y")
        await wait_for_text(pilot, "cancelled")
        await press_keys(pilot, "r")
        await wait_for_text(pilot, r"▸.*pending.*\n.*cancelled")
        await press_keys(pilot, "x", "y")
        await wait_for_text(pilot, r"cancelled.*\n.*cancelled")
        assert re.search(r"flowers +stopped", await press_keys(pilot, "f2"))


@pytest.mark.slow
async def test_example_runs_locally_and_continues_after_the_tui_exits(open_app, tmp_path, no_slurm):
    async with open_app(tmp_path) as pilot:
        assert "41 candidates, 205 fits" in await press_keys(pilot, "e")
        assert "Slurm is not available" in await press_keys(pilot, "s")
        assert re.search(r"digits +local +running", await press_keys(pilot, "h"))
    async with open_app(tmp_path) as pilot:
        await press_keys(pilot, "f7")
        await wait_for_text(pilot, r"digits +205 fits")
        assert re.search(r"\* +[01]\.\d\d% .* svm", await wait_for_text(pilot, r"▸ \*"))
        await press_keys(pilot, "f2")
        await wait_for_text(pilot, "finished")
        assert "already exists" in await press_keys(pilot, "e")


@pytest.mark.slow
async def test_predictions_report_study_and_coefficients(open_app, finished_run, no_slurm):
    async with open_app(finished_run) as pilot:
        await press_keys(pilot, "f8", "p")
        await type_text(pilot, "flowers.csv")
        await press_keys(pilot, "enter", "enter", "o", "enter")
        predicted = (finished_run / "flowers-predicted.txt").read_text().split()
        assert len(predicted) == 90 and set(predicted) == {"[red]", "rose", "[/]lily"}
        assert "<html" in (finished_run / "flowers-report.html").read_text()

        assert "intercept" in await press_keys(pilot, "f7", "6")
        assert "Coefficient path" in await press_keys(pilot, "a", "down", "enter")

        assert "greater than or equal to 2" in await press_keys(pilot, "f9", "tab", "1")
        assert "--points=3" in await press_keys(pilot, "backspace", "3", "enter")
        assert "Learning curve" in await press_keys(pilot, "r")
        await press_keys(pilot, "escape", "s")
        assert tomllib.loads((finished_run / "flowers.toml").read_text())["study"] == {
            "learning_curve": {"points": 3}
        }


@pytest.mark.slow
async def test_unusual_rows_are_predicted_after_confirmation(open_app, finished_run, no_slurm):
    table = pd.read_csv(finished_run / "flowers.csv")
    table[table.select_dtypes("number").columns] *= 1e6
    table.to_csv(finished_run / "other.csv", index=False)
    async with open_app(finished_run) as pilot:
        await press_keys(pilot, "f8", "p")
        await type_text(pilot, "other.csv")
        assert "Predict regardless?" in await press_keys(pilot, "enter", "enter")
        assert not (finished_run / "other-predicted.txt").exists()
        await press_keys(pilot, "y")
        assert len((finished_run / "other-predicted.txt").read_text().split()) == len(table)


@pytest.mark.slow
async def test_probabilities_exports_plots_and_importance(open_app, finished_run, no_slurm):
    async with open_app(finished_run) as pilot:
        assert "lacks the selected model's class scores" in await press_keys(pilot, "f7", "7")
        await press_keys(pilot, "f8", "x", "down", "enter", "enter")
        assert (finished_run / "flowers-predictions.csv").read_text().startswith("row,repeat,fold,")
        assert "(AUC 0." in await press_keys(pilot, "f7")
        assert "observed frequency" in await press_keys(pilot, "a", "end", "enter")

        await press_keys(pilot, "f8", "x", "enter", "enter", "b")
        await type_text(pilot, "flowers.csv")
        await press_keys(pilot, "enter", "enter")
        assert (finished_run / "flowers-model.h5").exists()
        assert (finished_run / "flowers-predicted.csv").read_text().startswith("prediction,")
        assert "Permutation importance" in await press_keys(pilot, "f9", "end", "r")


@pytest.mark.slow
@pytest.mark.usefixtures("small_initial_run")
async def test_scene_hides_test_labels_until_the_test_set_is_evaluated(open_app, tmp_path, no_slurm):
    labels = np.repeat(np.arange(40)[None] // 20 + 1, 40, axis=0)
    np.save(tmp_path / "cube.npy", labels[..., None] + np.random.RandomState(0).normal(0, 0.1, (40, 40, 3)))
    np.save(tmp_path / "truth.npy", labels)
    async with open_app(tmp_path, has_unicode=False) as pilot:
        assert "ground-truth map" in await press_keys(pilot, "f3", "n")
        assert "spatial blocks" in await press_keys(pilot, "enter", "enter")
        await press_keys(pilot, "s", "h")
        await wait_for_text(pilot, "completed")
        assert "test (hidden)" in await press_keys(pilot, "enter", "6")
        assert "fold 5" in await press_keys(pilot, "a", "down", "enter")
        assert re.search("A{10}B{10}", await press_keys(pilot, "p"))
        screen = await press_keys(pilot, "f8", "t", "y", "f7", "6", "a", "home", "enter")
        assert "test (hidden)" not in screen and re.search("A{10}B{10}", screen)


async def test_import_dataset_and_create_a_run_from_the_store(open_app, data_directory):
    async with open_app(data_directory) as pilot:
        assert "Select the target column" in await press_keys(pilot, "f3", "i")
        await press_keys(pilot, "end", "enter", "enter")
        assert "3 classes" in await press_keys(pilot, "s")
        await press_keys(pilot, "n", "enter")
    document = tomllib.loads((data_directory / "flowers.toml").read_text())
    assert document["data"] == {"name": "flowers"} and document["search"]["method"] == "tpe"
