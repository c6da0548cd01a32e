"""A damaged store file gives the right output or a clear message, and `batch` recomputes it."""

import random
import shutil
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import hpcval
from hpcval.batch.data import catalog
from hpcval.batch.data.features import build_feature_rows
from hpcval.batch.experiment.pinned_plans import find_last_plan, open_plan
from hpcval.batch.jobs.listing import format_usage_table
from hpcval.batch.jobs.local import LocalJob
from hpcval.batch.jobs.monitor import poll_stored_jobs
from hpcval.batch.jobs.prediction_inputs import pin_prediction_input, verify_prediction_input
from hpcval.batch.jobs.records import ExitRecord, create_job_directory, save_exit_record
from hpcval.batch.planner.plan_builder import load_plan, load_plan_for_browsing
from hpcval.batch.results.final_models import open_model
from hpcval.batch.results.run_results import load_results
from hpcval.batch.store import hdf5
from hpcval.batch.store.checkpoints import CheckpointStore
from hpcval.batch.studies.chart_store import load_study_charts
from hpcval.engine.errors import InputError
from tests.compatibility import project
from tests.compatibility.command_line import run_command, run_json_command
from tests.runs import make_blobs, run_batch, write_run

TEST_SET = '[test]\nfraction = 0.25\n[validation]\nfolds = 2\n[[model]]\nfamily = "svm"\nC = [0.1, 10]\n'
CHECKPOINT_KEY = "c" * 32


@pytest.fixture(scope="module")
def template_directory(tmp_path_factory):
    """A project whose store has every kind of file."""
    directory = tmp_path_factory.mktemp("template")
    path, store = write_run(directory, TEST_SET), directory / "hpcval-store"
    project.write_scene(directory, np.random.default_rng(0))
    scene_lines = project.FINISHED_RUNS["scene"].replace('["morphological", "self-dual"]', '"morphological"')
    (directory / "scene.toml").write_text(scene_lines)
    plan = run_batch(path).plan
    run_batch(directory / "scene.toml")
    run_command("test", path, "--threads=1")
    run_command("study", "learning-curve", path, "--points=2", "--threads=1")
    run_command("data", "import", directory / "data", "--name=named", "--store", store)
    CheckpointStore(store).add(CHECKPOINT_KEY, {"state": {"weights": np.arange(9.0)}})
    command = ["predict", str(pin_prediction_input(store, "run", directory / "data", save=True))]
    job = LocalJob(store / "runs/run/jobs/1", "token", plan.key, command, submit_time=0, uid=-1, host="node")
    create_job_directory(job, {})
    save_exit_record(job.run_directory, job.token, ExitRecord("COMPLETED", "", 0))
    return directory


@pytest.fixture
def directory(template_directory, tmp_path):
    return shutil.copytree(template_directory, tmp_path / "project")


def flip_bit(path, bit_index=12345):
    content = bytearray(path.read_bytes())
    content[bit_index // 8] ^= 1 << bit_index % 8
    path.write_bytes(content)


def build_readers(directory):
    """Return, by the glob pattern of each kind of file, functions whose output depends on such files."""
    store, plan = directory / "hpcval-store", load_plan(directory / "run.toml", save=False)
    scene_plan, plan_path = load_plan(directory / "scene.toml", save=False), find_last_plan(plan.run)
    model_key, (input_path,) = load_results(plan).final_model_key, store.glob("runs/run/queries/*/*")

    def read_results(plan):
        results = load_results(plan)
        scores = [entry.scores for entry in results.test_log]
        return plan.run.name, plan.test_split.key, results.table.validation.tolist(), scores

    def read_run_file():
        return read_results(load_plan_for_browsing(directory / "run.toml"))

    def read_scene():
        features = build_feature_rows(scene_plan.dataset, scene_plan.candidates[0].preprocess, store).x
        return np.asarray(features).tobytes(), catalog.load_image_record(
            scene_plan.dataset.image_key, store
        ).arrays["cube"].tobytes()

    def read_pinned_plan():
        return read_results(open_plan(plan_path, save=False))

    def list_job_states():
        return [status.state for status in poll_stored_jobs(store)]

    def list_runs():
        return list(format_usage_table(store))

    return {
        f"datasets/{plan.dataset.key}.h5": [read_run_file, read_pinned_plan],
        "datasets/sources/*.h5": [read_run_file],
        "datasets/names/*.h5": [lambda: catalog.read_keys_by_name(store)],
        "datasets/images/*/*.h5": [read_scene],
        "splits/**/*.h5": [read_run_file],
        f"results/{plan.spec.key}/*.h5": [lambda: read_results(plan)],
        f"models/{model_key}.h5": [
            lambda: [a.tobytes() for a in open_model(store, model_key).arrays.values()]
        ],
        "studies/*/*.h5": [lambda: repr([chart.to_record() for chart in load_study_charts(plan)])],
        "ledger/*.h5": [lambda: read_results(plan)],
        "checkpoints/*/*.h5": [lambda: repr(CheckpointStore(store).load(CHECKPOINT_KEY))],
        "runs/run/*.h5": [read_run_file, list_runs],
        "runs/run/plans/*.h5": [read_pinned_plan, read_run_file],
        "runs/run/jobs/*/job.h5": [list_job_states],
        "runs/run/logs/*.h5": [list_job_states],
        "runs/run/queries/*/*": [lambda: verify_prediction_input(input_path)],
    }


@pytest.mark.parametrize("flip_count", [50, pytest.param(1000, marks=pytest.mark.slow)])
def test_bit_flips_give_the_right_output_or_a_clear_message(directory, capsys, flip_count):
    store, rng, readers = directory / "hpcval-store", random.Random(flip_count), build_readers(directory)
    expected = {read: read() for functions in readers.values() for read in functions}
    outcomes = defaultdict(set)
    for flip_index in range(flip_count):
        pattern = list(readers)[flip_index % len(readers)]
        path, read = rng.choice(sorted(store.glob(pattern))), rng.choice(readers[pattern])
        content = path.read_bytes()
        flip_bit(path, rng.randrange(8 * len(content)))
        if flip_index < 50:
            assert [file.path for file in hpcval.verify(store).damaged_files] == [path]
        assert path.suffix != ".h5" or not hdf5.is_intact(path)
        capsys.readouterr()
        hdf5.warn_of_damage.cache_clear()
        try:
            output = read()
        except InputError as error:
            assert f"{path}: this file is damaged" in str(error)
            outcomes[pattern].add("error")
        else:
            is_reported = f"{path} is damaged" in capsys.readouterr().err
            if pattern.startswith("ledger"):
                assert output == (*expected[read][:3], [{}])  # The entry counts, but has no scores.
            elif pattern.startswith(("datasets/names", "checkpoints", "runs/run/jobs")):
                assert is_reported and output in ({}, "{}", [])
            elif read.__name__ in ("list_runs", "list_job_states"):
                assert output == expected[read] or is_reported or "damaged" in str(output)
            else:
                assert output == expected[read], path
        path.write_bytes(content)
    assert {pattern.split("/")[0] for pattern in outcomes} >= {"results", "models", "studies"}


def test_batch_recomputes_every_damaged_file_that_it_can(directory):
    store, paths = directory / "hpcval-store", [directory / "run.toml", directory / "scene.toml"]
    expected = [run_json_command("results", path) for path in paths]
    result_directories = [f"results/{load_plan(path, save=False).spec.key}" for path in paths]
    for pattern in ("datasets", "splits", "models", *result_directories, "runs/*/plans"):
        for path in store.glob(f"{pattern}/**/*.h5"):
            flip_bit(path)
    for path in store.glob("runs/*/*.h5"):
        flip_bit(path)
    assert run_command("runs", "--store", store).count("damaged") == 2
    for path in paths:
        run_batch(path)
    run_command("data", "import", directory / "data", "--name=named", "--store", store)
    assert [run_json_command("results", path) for path in paths] == expected
    assert hpcval.verify(store).damaged_files == []


@pytest.mark.parametrize(
    "pattern", ["datasets/images/*/cube.h5", "models/*", "runs/scene/plans/*", "runs/scene/origin.h5"]
)
def test_batch_repairs_a_finished_run(directory, pattern):
    for path in directory.glob(f"hpcval-store/{pattern}"):
        flip_bit(path)
    for name in ("run", "scene"):
        run_batch(directory / f"{name}.toml")
    assert hpcval.verify(directory / "hpcval-store").damaged_files == []


def test_damaged_log_entry_counts_for_its_own_test_set_only_and_is_never_removed(directory):
    store = directory / "hpcval-store"
    (path,) = store.glob("ledger/*")
    path.write_bytes(b"")
    text = " ".join(run_command("results", directory / "run.toml").split())
    assert "unused" not in text and f"{path.name} is damaged" in text
    assert run_json_command("results", directory / "run.toml")["ledger"][0]["damaged"]
    text = " ".join(run_command("test", directory / "run.toml", "--threads=1").split())
    assert "model 2 of 2" in text and "damaged entry" in text
    assert load_results(load_plan(directory / "scene.toml", save=False)).test_log == []
    with pytest.raises(AssertionError, match=r"1 damaged file.*restore it from a backup"):
        run_command("verify", "--remove-damaged", "--store", store)
    assert path.exists()


def reverse_and_extend_data(directory):
    lines = (directory / "data").read_text().splitlines(keepends=True)
    (directory / "data").write_text("".join(reversed(lines)) + "1 1:0.5 2:0.5 3:0.5 4:0.5\n")


def list_test_rows(plan):
    return set(map(bytes, plan.dataset.rows.x[plan.test_split.row_indices]))


@pytest.mark.parametrize("damage", [flip_bit, Path.unlink])
def test_edited_data_is_refused_until_its_lost_version_is_rebuilt(directory, damage):
    plan, original = load_plan(directory / "run.toml", save=False), (directory / "data").read_text()
    damage(directory / f"hpcval-store/datasets/{plan.dataset.key}.h5")
    reverse_and_extend_data(directory)
    (directory / "other.toml").write_text(plan.run.text + "# A colleague's run.")
    for name in ("run", "other"):
        with pytest.raises(
            InputError, match=f"{plan.dataset.key}.h5: this file is damaged or missing.*draw = 2"
        ):
            load_plan(directory / f"{name}.toml", save=False)
    (directory / "data").write_text(original)
    load_plan(directory / "run.toml", save=True)
    reverse_and_extend_data(directory)
    assert list_test_rows(load_plan(directory / "other.toml", save=False)) >= list_test_rows(plan)


def test_new_draw_after_a_lost_version_does_not_look_unseen(directory):
    plan = load_plan(path := directory / "run.toml", save=False)
    flip_bit(directory / f"hpcval-store/datasets/{plan.dataset.key}.h5")
    reverse_and_extend_data(directory)
    path.write_text(plan.run.text.replace("[test]", "[test]\ndraw = 2"))
    plan = load_plan(path, save=False)
    assert "may have trained on the test rows" in " ".join(plan.notes)
    assert len(load_results(plan).test_log) == 1
    x, y = make_blobs(40)
    assert not load_plan(write_run(directory, TEST_SET, (x[:, :2], y), "unrelated"), save=False).notes


@pytest.mark.parametrize("damage", [flip_bit, Path.unlink])
def test_plan_replaces_a_lost_test_split(directory, damage):
    earlier_plan = load_plan(directory / "run.toml", save=False)
    for path in directory.glob("hpcval-store/splits/*.h5"):
        damage(path)
    reverse_and_extend_data(directory)
    plan = load_plan(directory / "run.toml", save=False)
    assert list_test_rows(plan) >= list_test_rows(earlier_plan)
    assert plan.test_split.rows_key == earlier_plan.test_split.rows_key


def test_damaged_run_blocks_no_other_run_and_loses_no_results(directory):
    store = directory / "hpcval-store"
    shutil.copy(directory / "run.toml", directory / "same.toml")
    expected = run_batch(directory / "same.toml").table.validation.tolist()
    for path in store.glob("runs/run/**/*.h5"):
        flip_bit(path)
    plan = load_plan(directory / "same.toml", save=False)
    assert load_results(plan).table.validation.tolist() == expected
    assert "finished" in run_command("runs", "--store", store)
    run_command("remove", "same", "--yes", "--store", store)
    assert load_results(plan).has_final_model  # The damaged plan may refer to the same results.
    run_command("remove", "run", "--yes", "--store", store)
    assert "none damaged" in run_command("verify", "--store", store)


def test_damaged_results_of_other_candidates_do_not_block_a_run(directory):
    plan = load_plan(directory / "run.toml", save=False)
    results_directory = directory / "hpcval-store/results" / plan.spec.key
    (results_directory / "0.h5").write_bytes(b"damaged")
    assert load_results(plan).is_complete
    with pytest.raises(InputError, match=r"0\.h5.*damaged.*hpcval batch"):
        load_results(replace(plan, candidates=[replace(plan.candidates[0], params={"C": 7})]))
    assert "Removed" in run_command("verify", "--remove-damaged", "--store", directory / "hpcval-store")
    assert not (results_directory / "0.h5").exists()
