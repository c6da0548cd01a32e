import os
import signal
import subprocess
import sys
import time

import pytest

from hpcval.batch.planner.plan_builder import load_plan_for_browsing
from hpcval.batch.results.run_results import load_results
from hpcval.batch.store.run_state import read_state
from tests.runs import make_blobs, write_run


@pytest.mark.parametrize(
    ("sent_signal", "rank_count"),
    [
        (signal.SIGINT, 0),
        (signal.SIGTERM, 0),
        pytest.param(signal.SIGHUP, 0, marks=pytest.mark.slow),
        (signal.SIGUSR1, 2),
    ],
)
def test_a_signal_preserves_completed_evaluations(tmp_path, hpcval, build_launcher, sent_signal, rank_count):
    config = '[validation]\nfolds = 4\nrepeats = 1000\n[[model]]\nfamily = "svm"\nC = [1, 8]'
    path = write_run(tmp_path, config, make_blobs(600))
    launcher = build_launcher(rank_count) if rank_count else []
    command = [*launcher, sys.executable, "-m", "hpcval", "batch", path, "--threads", "1"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while not list(tmp_path.glob("hpcval-store/results/*/*.h5")):
            assert process.poll() is None
            time.sleep(0.02)
        os.kill(process.pid, sent_signal)
        assert f"stopped by {sent_signal.name}" in process.communicate()[1]
    assert process.returncode == 128 + sent_signal
    state = read_state(tmp_path / "hpcval-store", "run")
    assert state.phase == "stopped"
    assert 0 < state.done_count == load_results(load_plan_for_browsing(path)).progress[0] < 8000
