"""`hpcval remove` and the disk usage of runs."""

import os
import time
from functools import partial

from hpcval.batch.experiment.pinned_plans import save_plan
from hpcval.batch.planner.plan_builder import load_plan
from hpcval.batch.results.cleanup import measure_disk_usage, remove_orphans, remove_run
from hpcval.batch.store import hdf5
from tests.cluster.shell_session import BLOCKING_GRID
from tests.command_line import invoke_hpcval


def test_removal_preserves_results_shared_with_other_runs(local_shell, get_serial_results):
    store = local_shell.directory / "hpcval-store"
    local_shell.write_run_file(name="same")
    local_shell.write_run_file(name="other", top_level_keys="seed = 1")
    local_shell.write_run_file()
    invoke = partial(invoke_hpcval, cwd=local_shell.directory)
    for name in ("run", "same", "other"):
        invoke("batch", f"{name}.toml")
    sizes = {run_usage.run_name: run_usage for run_usage in measure_disk_usage(store)}
    assert (
        sizes["run"].shared_bytes == sizes["same"].shared_bytes > 0
        and sizes["other"].exclusive_bytes > sizes["run"].exclusive_bytes
    )
    assert "did you mean 'same'" in invoke("remove", "sane", "--yes", status=2).stderr
    local_shell.run_command("hpcval remove same.toml", exit_code=1)
    assert remove_run(store, "same") == sizes["same"].exclusive_bytes
    assert remove_run(store, "other") == sizes["other"].exclusive_bytes
    assert (
        local_shell.read_results() == get_serial_results() and (local_shell.directory / "same.toml").exists()
    )
    remove_run(store, "run")
    assert {path.relative_to(store).parts[0] for path in store.rglob("*.h5")} == {"datasets", "splits"}


def test_untrusted_store_runs_no_code_and_removes_nothing_outside(local_shell):
    local_shell.write_run_file(BLOCKING_GRID)
    path = save_plan(load_plan(local_shell.directory / "run.toml", save=True))
    (local_shell.directory / "blocking_estimator.py").write_text("open('hit', 'w')")
    (local_shell.directory / "mine").mkdir()
    local_shell.run_command(
        "export PYTHONPATH=.:$PYTHONPATH; "
        "hpcval runs && hpcval status && hpcval results run.toml --format json"
    )
    metadata, arrays = hdf5.read_record(path)
    hdf5.write_record(
        path, metadata | {"validations": ["../../mine", str(local_shell.directory / "mine")]}, arrays
    )
    remove_run(local_shell.directory / "hpcval-store", "run")
    assert (local_shell.directory / "mine").exists() and not (local_shell.directory / "hit").exists()


def test_only_stale_leftovers_are_removed(local_shell):
    local_shell.write_run_file()
    plan = load_plan(local_shell.directory / "run.toml", save=True)
    save_plan(plan)
    key, temporary_name = "0" * 32, f".{'0' * 16}.tmp"
    stale_files = [
        f"results/{temporary_name}",
        f"checkpoints/{key}-3/1.h5",
        f"results/{key}/{temporary_name}",
        f"models/{temporary_name}",
        f"runs/run/queries/{key}/new",
    ]
    recent_files = [f"results/.{'1' * 16}.tmp", f"checkpoints/{'1' * 32}/1.h5"]
    used_files = [f"results/{plan.spec.key}/1.h5", "ledger/1.h5"]
    for name in [*stale_files, *used_files, *recent_files]:
        (path := plan.run.store / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text("x")
        for aged_path in (path, path.parent) if name not in recent_files else ():
            os.utime(aged_path, (0, time.time() - 10**6))
    assert remove_orphans(plan.run.store) == len(stale_files)
    assert {
        name for name in [*stale_files, *used_files, *recent_files] if (plan.run.store / name).exists()
    } == {*used_files, *recent_files}


def test_removal_preserves_user_files_when_the_store_is_the_project_directory(local_shell):
    local_shell.write_run_file(top_level_keys='store = "."')
    user_files = [
        "results/a.csv",
        "models/net.h5",
        "checkpoints/epoch1/w.pt",
        "runs/jan/events",
        "src/.edit.tmp",
    ]
    for name in user_files:
        (path := local_shell.directory / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text("mine")
        for aged_path in (path, path.parent):
            os.utime(aged_path, (0, 0))
    invoke = partial(invoke_hpcval, cwd=local_shell.directory)
    invoke("batch", "run.toml")
    assert "Freed 0 bytes" in invoke("remove", "--leftovers", "--yes").stdout
    assert "did not create" in invoke("remove", "jan", "--yes", status=2).stderr
    assert "jan" not in invoke("runs").stdout + invoke("remove", "run", "--yes").stdout
    assert (
        all((local_shell.directory / name).exists() for name in user_files)
        and not (local_shell.directory / "runs/run").exists()
    )
