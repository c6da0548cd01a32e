"""The pool on real MPI ranks."""

import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from hpcval.batch.store.run_state import read_state
from tests.command_line import invoke_hpcval
from tests.runs import SVM_GRID, make_blobs, read_results_json, write_run

CASES_PROGRAM = Path(__file__).with_name("mpi_cases.py")


def run_case(launcher, case_name):
    return subprocess.run(
        [*launcher, sys.executable, CASES_PROGRAM, case_name], capture_output=True, text=True, timeout=300
    )


@pytest.mark.slow
def test_results_do_not_depend_on_ranks_threads_or_memory(tmp_path, hpcval, build_launcher):
    config = SVM_GRID + '[[model]]\nfamily = "linear"\nlambda = [0.01, 0.1]\n[select]\nmetric = "auc"'
    variants = [((), ["--threads", 1]), ((), ["--threads", 3, "--memory", "1MiB"])]
    variants += [(build_launcher(rank_count), []) for rank_count in (1, 2, 5)]
    tables, outputs = [], []
    for index, (launcher, options) in enumerate(variants):
        path = write_run(tmp_path / str(index), config, make_blobs(400))
        outputs.append(hpcval("batch", path, *options, launcher=launcher).stdout)
        tables.append(read_results_json(hpcval, path)["candidates"])
    assert all(table == tables[0] for table in tables)
    assert len(set(outputs)) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("row_count", "class_count"), [(4, 2), pytest.param(3000, 2, marks=pytest.mark.slow), (900, 5)]
)
def test_more_ranks_than_tasks_or_rows(tmp_path, hpcval, build_launcher, row_count, class_count):
    config = '[validation]\nfolds = 2\n[[model]]\nfamily = "svm"'
    outputs = []
    for index, run_command in enumerate([invoke_hpcval, partial(hpcval, launcher=build_launcher(5))]):
        path = write_run(tmp_path / str(index), config, make_blobs(row_count, class_count))
        run_command("batch", path)
        predictions = run_command("predict", path, path.with_name("data")).stdout
        outputs.append((read_results_json(invoke_hpcval, path)["candidates"], predictions))
    assert outputs[0] == outputs[1]
    assert len(predictions.split()) == row_count


@pytest.mark.parametrize(
    "case_name",
    ["all_ranks", "shared_memory", "idle", pytest.param("array_above_2_gib", marks=pytest.mark.slow)],
)
def test_case_succeeds_on_three_ranks(build_launcher, case_name):
    process = run_case(build_launcher(3), case_name)
    assert (process.returncode, process.stdout) == (0, "ok\n"), process.stderr


@pytest.mark.parametrize("case_name", ["failure", "failure_in_worker_group", "failure_with_blocked_task"])
def test_an_exception_on_one_rank_ends_the_job(build_launcher, case_name):
    process = run_case(build_launcher(3), case_name)
    assert process.returncode != 0
    assert "failed on rank 1" in process.stderr
    assert "ZeroDivisionError" in process.stderr


def test_a_failure_is_recorded_in_the_run_state(tmp_path, hpcval, build_launcher):
    config = '[[model]]\nfamily = "sklearn"\nestimator = "tests.batch.parallel.mpi_cases.FailingClassifier"'
    path = write_run(tmp_path, config)
    process = subprocess.run(
        [*build_launcher(2), sys.executable, "-m", "hpcval", "batch", path], capture_output=True, timeout=300
    )
    state = read_state(tmp_path / "hpcval-store", "run")
    assert process.returncode != 0
    assert state.phase == "failed"
    assert "ZeroDivisionError" in state.message


@pytest.mark.slow
def test_tpe_with_a_failing_model_does_not_depend_on_ranks(tmp_path, hpcval, build_launcher):
    """Late stages have fewer tasks than ranks, so several ranks share a task."""
    config = """
        [validation]
        folds = 3
        [[model]]
        family = "svm"
        tune = true
        [[model]]
        family = "sklearn"
        estimator = "tests.batch.parallel.mpi_cases.FailingClassifier"
        [search]
        method = "tpe"
        candidates = 12
    """
    outputs = [
        hpcval("batch", write_run(tmp_path / str(index), config), "--threads=1", launcher=launcher).stdout
        for index, launcher in enumerate([(), build_launcher(3)])
    ]
    assert outputs[0] == outputs[1] and "ZeroDivisionError" in outputs[0]


def test_a_launcher_that_creates_no_shared_mpi_world_is_rejected(tmp_path, hpcval):
    process = hpcval("batch", write_run(tmp_path), env={"SLURM_STEP_NUM_TASKS": "2"}, status=2)
    assert "srun --mpi=" in process.stderr
    assert not (tmp_path / "hpcval-store").exists()


def test_an_mpi_library_is_required_only_under_a_launcher(tmp_path, hpcval):
    without_mpi = {"MPI4PY_LIBMPI": str(tmp_path / "absent.so")}
    hpcval("batch", write_run(tmp_path), env=without_mpi)
    process = hpcval("batch", write_run(tmp_path), env=without_mpi | {"PMI_SIZE": "2"}, status=2)
    assert "no MPI library" in process.stderr


@pytest.mark.slow
def test_every_rank_imports_a_module_beside_the_run_file(tmp_path, hpcval, build_launcher):
    config = '[[model]]\nfamily = "sklearn"\nestimator = "lab_bayes.Model"'
    path = write_run(tmp_path / "project", config)
    path.with_name("lab_bayes.py").write_text("from sklearn.naive_bayes import GaussianNB as Model\n")
    hpcval("batch", path, launcher=build_launcher(2))
    assert len(hpcval("predict", path, path.with_name("data")).stdout.split()) == 120
