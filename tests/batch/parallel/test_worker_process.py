"""Tasks that hold the GIL run in child processes, with the results, errors and cancellation of threads."""

import os
import signal
import subprocess
import sys
import time
import warnings
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

from hpcval.batch.parallel.errors import TaskError, TaskFailure
from hpcval.batch.parallel.launch import open_thread_pool
from hpcval.batch.parallel.scheduler import Task
from hpcval.engine.errors import Cancelled, InputError
from hpcval.engine.user_code import imports
from hpcval.engine.user_code.imports import is_importable_elsewhere
from tests.runs import make_blobs, read_results_json, write_run

MEGABYTE = 2**20


@pytest.fixture(autouse=True)
def forget_imported_versions(monkeypatch):
    monkeypatch.setattr(imports, "_imported_versions", {})


def run_calls(calls, cost=100.0, memory_bytes=None, process_bytes=50 * MEGABYTE):
    """The first call goes to the worker that has a process."""
    tasks = [Task(call, cost, process_bytes=process_bytes) for call in calls]
    with open_thread_pool(2, memory_bytes) as pool:
        results = dict(result for finished in pool.run_tasks(tasks) for result in finished)
    return [results[index] for index in range(len(tasks))]


def get_process_id(context):
    return os.getpid()


def describe_array(array, context):
    return os.getpid(), array.sum(), array.flags.writeable


def raise_error(error, context):
    raise error


def send_signal_to_self(number, context):
    os.kill(os.getpid(), number)
    return os.getpid()


def issue_warnings(context):
    warnings.warn("ignored warning", stacklevel=1)
    warnings.warn("shown warning", stacklevel=1)
    return os.getpid()


def get_joblib_process_id(context):
    from joblib import Parallel, delayed

    return Parallel(n_jobs=2)([delayed(os.getpid)()])[0]


def wait_for_cancellation(path, context):
    path.write_text(str(os.getpid()))
    while not context.stop:
        time.sleep(0.01)
    path.with_suffix(".checkpoint").touch()
    raise Cancelled


def wait_until(predicate):
    deadline = time.monotonic() + 60
    while not predicate():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def count_descriptors():
    return len(list(Path("/proc/self/fd").iterdir()))


def is_running(process_id):
    try:
        return Path(f"/proc/{process_id}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except FileNotFoundError, ProcessLookupError:
        return False


def test_a_process_maps_large_arrays_and_ends_with_the_batch():
    array, descriptor_count = np.arange(2.0**20), count_descriptors()
    child, parent = run_calls([partial(describe_array, array)] * 2)
    assert parent == (os.getpid(), array.sum(), True)
    assert child[1:] == (array.sum(), False)
    assert not is_running(child[0])
    assert count_descriptors() <= descriptor_count


@pytest.mark.parametrize(
    "arguments", [{"cost": 0.1}, {"process_bytes": 0}, {"memory_bytes": 300 * MEGABYTE}], ids=str
)
def test_threads_run_tasks_for_which_a_process_does_not_pay_or_fit(arguments):
    assert run_calls([get_process_id] * 2, **arguments) == [os.getpid()] * 2


def test_threads_run_tasks_after_a_user_module_is_edited(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "edited_module.py").write_text("value = 1")
    imports.unload_edited_modules("edited_module:value")
    (tmp_path / "edited_module.py").write_text("value = 22")
    assert run_calls([get_process_id] * 2) == [os.getpid()] * 2


def test_only_modules_on_the_path_are_importable_elsewhere(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "shadowed_module.py").touch()
    assert is_importable_elsewhere("shadowed_module:Net")
    assert is_importable_elsewhere("numpy.linalg.solve")
    for name in ("shadowed_module", "in_memory_module"):
        monkeypatch.setitem(sys.modules, name, type(sys)(name))
    paths = ["shadowed_module:Net", "in_memory_module.Net", "__main__.Net", "__process__:Net_0a"]
    assert not any(map(is_importable_elsewhere, paths))


def test_a_module_that_the_program_imported_is_not_importable_elsewhere(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "program_config.py").write_text("scale = 1")
    (tmp_path / "configured_module.py").write_text("import program_config")
    (tmp_path / "plain_module.py").touch()
    import_module("program_config").scale = 2
    for name in ("configured_module", "plain_module"):
        imports.unload_edited_modules(f"{name}:Net")
        import_module(name)
    assert is_importable_elsewhere("plain_module:Net")
    assert not is_importable_elsewhere("configured_module:Net")


def test_warnings_filters_apply_to_every_task(capfd):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "ignored warning")
        assert run_calls([issue_warnings, get_process_id])[0] != os.getpid()
        output = capfd.readouterr().err
        assert "shown warning" in output and "ignored warning" not in output
        warnings.filterwarnings("error", "shown warning")
        with pytest.raises(TaskError, match="UserWarning: shown warning"):
            run_calls([issue_warnings, get_process_id])


@pytest.mark.slow
def test_joblib_workers_end_with_the_process(capfd):
    assert not is_running(run_calls([get_joblib_process_id, get_process_id])[0])
    assert not capfd.readouterr().err


def test_a_task_failure_is_a_result_and_an_interrupt_is_left_to_the_parent():
    failure, _ = run_calls([partial(raise_error, TaskFailure("cause")), get_process_id])
    assert isinstance(failure, TaskFailure) and failure.args == ("cause",)
    assert run_calls([partial(send_signal_to_self, signal.SIGTERM), get_process_id])[0] != os.getpid()


@pytest.mark.parametrize(
    ("call", "error_type", "message"),
    [
        (partial(raise_error, InputError("bad value")), InputError, "^bad value$"),
        (partial(raise_error, KeyError("name")), TaskError, "(?s)in raise_error.*KeyError: 'name'"),
        (partial(send_signal_to_self, signal.SIGKILL), TaskError, "killed by SIGKILL; it may have run out"),
    ],
)
def test_an_error_in_a_process_stops_the_batch(call, error_type, message):
    with pytest.raises(error_type, match=message):
        run_calls([call, get_process_id])


@pytest.mark.slow
@pytest.mark.parametrize("sent_signal", [signal.SIGUSR1, signal.SIGKILL])
def test_a_process_is_cancelled_and_ends_with_its_parent(tmp_path, sent_signal):
    path = tmp_path / "task.pid"
    program = (
        "from tests.batch.parallel.test_worker_process import *\n"
        "run_calls([partial(wait_for_cancellation, Path(sys.argv[1])), get_process_id])"
    )
    with subprocess.Popen([sys.executable, "-c", program, path], cwd=Path(__file__).parents[3]) as parent:
        wait_until(lambda: path.exists() and path.read_text())
        child_id = int(path.read_text())
        assert child_id != parent.pid
        parent.send_signal(sent_signal)
    wait_until(lambda: not is_running(child_id))
    assert path.with_suffix(".checkpoint").exists() == (sent_signal == signal.SIGUSR1)


ESTIMATOR = """
import os, pathlib
from sklearn.linear_model import SGDClassifier

class Recorder(SGDClassifier):
    def fit(self, x, y):
        pathlib.Path(__file__).with_name(f"{os.getpid()}.pid").touch()
        return super().fit(x, y)
"""
MIXED_RUN = """
[validation]
folds = 10
[[model]]
family = "mlp"
epochs = 3
[[model]]
family = "svm"
C = 1
[[model]]
family = "sklearn"
estimator = "recording:Recorder"
alpha = { log10 = [-7, 0, 1] }
"""


@pytest.mark.slow
@pytest.mark.parametrize(("rank_count", "process_count"), [(0, 2), (2, 4)])
def test_processes_give_the_table_of_one_thread(tmp_path, hpcval, build_launcher, rank_count, process_count):
    tables = []
    for thread_count in (1, 2):
        path = write_run(tmp_path / str(thread_count), MIXED_RUN, make_blobs(200))
        path.with_name("recording.py").write_text(ESTIMATOR)
        launcher = build_launcher(rank_count) if rank_count and thread_count > 1 else []
        command = [*launcher, sys.executable, "-m", "hpcval", "batch", path, "--threads", str(thread_count)]
        subprocess.run(command, check=True)
        tables.append([item["validation"] for item in read_results_json(hpcval, path)["candidates"]])
    assert tables[0] == tables[1]
    # Rank 0 is counted in any case, since it refits.
    assert 2 <= len(list(path.parent.glob("*.pid"))) <= process_count
