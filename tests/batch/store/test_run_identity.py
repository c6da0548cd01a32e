"""Different run files are different runs, also in a shared store and after a move or a copy."""

import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import pytest

from hpcval.batch.experiment.pinned_plans import find_last_plan, get_pinned_path
from hpcval.batch.jobs.local import LocalJob
from hpcval.batch.jobs.lookup import resolve_jobs
from hpcval.batch.jobs.overview import RunOverview
from hpcval.batch.jobs.records import create_job_directory
from hpcval.batch.parallel.launch import open_thread_pool
from hpcval.batch.planner.plan_builder import load_plan, load_plan_for_browsing
from hpcval.batch.results.cleanup import remove_run
from hpcval.batch.results.run_results import load_results
from hpcval.batch.runner.run import run_plan
from hpcval.batch.store import hdf5, layout
from hpcval.batch.store.run_identity import find_run_name
from hpcval.engine.errors import InputError
from tests.compatibility.command_line import run_command
from tests.runs import make_blobs, run_batch, write_run

MODEL = '[validation]\nfolds = 2\n[[model]]\nfamily = "svm"\n'


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


def write_project(directory, store, seed, text=MODEL, name="run"):
    return write_run(directory, text, make_blobs(30, seed=seed), name, f'store = "{store}"')


@pytest.fixture
def plans(tmp_path, store):
    """The finished runs of a/run.toml and b/run.toml, which have the same text and different data."""
    return [run_batch(write_project(tmp_path / name, store, seed)).plan for seed, name in enumerate("ab")]


def add_job(plan):
    directory = layout.get_jobs_directory(get_pinned_path(plan).parents[1]) / "1"
    job = LocalJob(
        directory, plan.run.name, plan.key, ["batch"], 0, -1, "node", original_directory=str(directory)
    )
    create_job_directory(job, {})


def convert_to_format_1(store, plans):
    """Put the plans in one directory without an origin record, as the first release did."""
    for plan in reversed(plans):
        metadata, arrays = hdf5.read_record(get_pinned_path(plan))
        del metadata["inputs"]
        hdf5.write_record(layout.get_plan_path(store / "runs/run", plan.key), metadata, arrays)
    shutil.rmtree(store / "runs/run@b")
    (store / "runs/run/origin.h5").unlink()


def test_namesakes_keep_their_own_data_jobs_and_results(plans, store):
    assert [plan.run.name for plan in plans] == ["run", "run@b"]
    for plan in plans:
        add_job(plan)
        (plan.run.directory / "data").unlink()
    for plan in plans:
        reloaded = load_plan_for_browsing(plan.run.path)
        assert (reloaded.run.name, reloaded.dataset.key) == (plan.run.name, plan.dataset.key)
        assert [job.token for job in resolve_jobs(str(plan.run.path), None)] == [plan.run.name]
        (summary,) = RunOverview(plan.run.directory).list_runs()
        assert (summary.name, summary.progress.plan_key) == (plan.run.name, plan.key)
    assert f"The run file of run@b is {plans[1].run.path}." in run_command("runs", "--store", store)
    with chdir(plans[1].run.directory), pytest.raises(AssertionError, match=r"belongs to .*a/run\.toml"):
        run_command("remove", "run", "--yes")
    run_command("remove", plans[1].run.path, "--yes")
    assert [load_results(plan).has_final_model for plan in plans] == [True, False]


@pytest.mark.parametrize("is_original_deleted", [False, True])
def test_new_namesake_gets_nothing_from_another_run(plans, tmp_path, store, is_original_deleted):
    path = write_project(tmp_path / "c", store, seed=5)
    (tmp_path / "c/data").unlink()
    if is_original_deleted:
        shutil.rmtree(tmp_path / "a")
    with pytest.raises(InputError, match="no such file"):
        load_plan_for_browsing(path)
    with pytest.raises(AssertionError, match="belongs to another run file"):
        run_command("remove", path, "--yes")


@pytest.mark.parametrize("change", ["none", "edited", "data deleted", "copied, then deleted"])
def test_moved_project_finds_its_run(plans, tmp_path, store, change):
    path = tmp_path / "moved/run.toml"
    if change.startswith("copied"):
        shutil.copytree(tmp_path / "b", path.parent, copy_function=shutil.copyfile)
        shutil.rmtree(tmp_path / "b")
    else:
        (tmp_path / "b").rename(path.parent)
    shutil.rmtree(tmp_path / "a")
    if change == "edited":
        path.write_text(path.read_text() + "C = 2\n")
    if change == "data deleted":
        path.with_name("data").unlink()
    plan = load_plan_for_browsing(path, save=True)
    assert (plan.run.name, plan.dataset.key) == ("run@b", plans[1].dataset.key)
    if change != "data deleted":
        assert find_run_name(store, write_project(tmp_path / "b", store, seed=7)) == "run@b-2"


def test_copied_project_is_another_run(plans, tmp_path):
    path = shutil.copytree(tmp_path / "a", tmp_path / "copy") / "run.toml"
    assert run_batch(path).plan.run.name == "run@copy"
    run_command("remove", path, "--yes")
    assert load_results(plans[0]).has_final_model


def test_copied_store_keeps_its_runs_but_not_the_active_jobs(tmp_path):
    plan = run_batch(write_project(tmp_path / "a", "hpcval-store", seed=0)).plan
    add_job(plan)
    path = shutil.copytree(tmp_path / "a", tmp_path / "copy") / "run.toml"
    assert load_plan(path, save=True).run.name == "run"
    assert resolve_jobs(str(path), None)[0].final_status[0] == "GONE"
    assert resolve_jobs(str(plan.run.path), None)[0].final_status is None


def test_namesakes_of_format_1_stay_reachable(plans, store):
    convert_to_format_1(store, plans)
    for plan in plans:
        (plan.run.directory / "data").unlink()
        assert load_plan_for_browsing(plan.run.path).dataset.key == plan.dataset.key
    run_command("remove", plans[0].run.path, "--yes")
    assert load_results(load_plan_for_browsing(plans[1].run.path)).has_final_model
    assert not load_results(plans[0]).has_final_model


def test_start_from_uses_and_protects_its_own_source(tmp_path, store):
    network = MODEL.replace('"svm"', '"mlp"\nepochs = 2')
    sources = [
        run_batch(write_project(tmp_path / name, store, seed, network)) for seed, name in enumerate("ab")
    ]
    path = write_project(tmp_path / "c", store, 2, network + 'start_from = "../a/run.toml"\n', "tuned")
    assert list(run_batch(path).plan.pretrained_models) == [sources[0].final_model_key]
    with pytest.raises(AssertionError, match="`start_from` names it in tuned"):
        run_command("remove", tmp_path / "a/run.toml", "--yes")
    for removed_path in (tmp_path / "b/run.toml", path, tmp_path / "a/run.toml"):
        run_command("remove", removed_path, "--yes")


def test_removal_during_a_run_fails_the_run_and_leaves_no_state(tmp_path, store):
    plan = load_plan(write_project(tmp_path, store, seed=0), save=True)

    def remove_once(progress):
        if layout.list_run_names(store):
            remove_run(store, "run")

    with open_thread_pool(1, None) as pool, pytest.raises(InputError, match="was removed"):
        run_plan(plan, pool, remove_once)
    assert layout.list_run_names(store) == []


def test_removal_includes_the_study_charts(tmp_path, store):
    path = write_project(tmp_path, store, seed=0)
    run_command("study", "learning-curve", path, "--points=2", "--threads=1")
    assert list(store.glob("studies/*/*"))
    run_command("remove", path, "--yes")
    assert not list(store.glob("studies/*"))


@pytest.mark.parametrize(
    ("name", "old", "new"), [("data", "1 1:", "2 1:"), ("run.toml", "folds = 2", "folds = 3")]
)
def test_same_size_edit_hides_the_score(tmp_path, store, name, old, new):
    run_batch(write_project(tmp_path, store, seed=0))
    path, overview = tmp_path / name, RunOverview(tmp_path)
    path.touch()
    assert [overview.list_runs()[0].state for _ in range(2)] == ["finished"] * 2
    assert "finished: " in run_command("runs", "--store", store)
    path.write_text(path.read_text().replace(old, new, 1))
    os.utime(path, (0, 0))
    state = overview.list_runs()[0].state
    assert state in ("edited", "outdated")
    listing = run_command("runs", "--store", store)
    assert f" {state}. " in listing and "finished" not in listing
    run_batch(tmp_path / "run.toml")
    assert overview.list_runs()[0].state == "finished"


def test_report_of_a_pinned_plan_is_written_to_the_working_directory(tmp_path, store, monkeypatch):
    plan = run_batch(write_project(tmp_path / "a", store, seed=0)).plan
    monkeypatch.chdir(tmp_path)
    run_command("report", find_last_plan(plan.run))
    assert list(tmp_path.rglob("*.html")) == [tmp_path / "run-report.html"]


# The installation may be unreadable for other users, so a first run as root imports every module.
TWO_USER_SCRIPT = """
import os, sys
from tests.compatibility.command_line import run_command

def run_project(name):
    for command in ("batch", "test"):
        run_command(command, f"{sys.argv[1]}/{name}/run.toml", "--threads=1")
    run_command("runs", "--store", f"{sys.argv[1]}/store")
    run_command("verify", "--store", f"{sys.argv[1]}/store")

def remove_project(name):
    run_command("remove", f"{sys.argv[1]}/{name}/run.toml", "--yes")

run_project("warm-up")
remove_project("warm-up")
os.chdir("/")
for uid, action, name in [(61001, run_project, "a"), (61002, run_project, "b"), (61002, remove_project, "b")]:
    if not os.fork():
        os.setgroups([61000])
        os.setgid(uid)
        os.setuid(uid)
        os.umask(0o077)
        action(name)
        os._exit(0)
    assert os.wait()[1] == 0
"""


@pytest.mark.slow
def test_two_users_share_a_group_writable_store():
    if os.getuid():
        pytest.skip("needs root, to act as two users")
    with tempfile.TemporaryDirectory() as root_name:
        root, text = Path(root_name), f"[test]\nfraction = 0.3\n{MODEL}"
        store = root / "store"
        store.mkdir()
        root.chmod(0o755)
        os.chown(store, 0, 61000)
        store.chmod(0o770)
        write_project(root / "warm-up", "hpcval-store", 0, text)
        for uid, name, model_text in [(61001, "a", ""), (61002, "b", "C = 5\n")]:
            directory = write_project(root / name, store, 0, text + model_text).parent
            os.chown(directory, uid, uid)
            directory.chmod(0o700)
        process = subprocess.run(
            [sys.executable, "-c", TWO_USER_SCRIPT, root],
            cwd=Path(__file__).parents[3],
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert process.returncode == 0, process.stderr
        results = load_results(load_plan(root / "a/run.toml", save=False))
        assert results.has_final_model and [entry.run_name for entry in results.test_log] == ["run", "run@b"]
        assert layout.list_run_names(store) == ["run"] and len(layout.list_model_files(store)) == 1
