"""The supervisor's requeue rules, with a shell command in place of the run and a mock of scontrol."""

import os
import shlex
import signal

import pytest

from hpcval.batch.experiment.pinned_plans import save_plan
from hpcval.batch.jobs.logs import RESTART_MESSAGE
from hpcval.batch.planner.plan_builder import load_plan
from hpcval.batch.store import hdf5
from hpcval.version import VERSION

SAVE_WORK = "mkdir -p hpcval-store/models; touch hpcval-store/models/new.h5"
SEND_TIME_WARNING = "trap 'exit 138' USR1; kill -USR1 $PPID; while sleep 0.05; do :; done"
MOCK_SCONTROL = """case $1 in
show) echo "JobId=9 PreemptEligibleTime=2024-01-01T00:00:00 PreemptTime=${PREEMPT_TIME:-None}";;
*) echo "$@" > scontrol.log; test -z "$REFUSE";;
esac"""
PREEMPTED = "PREEMPT_TIME=2024-01-01T00:05:00"


@pytest.fixture
def run_supervisor(local_shell):
    local_shell.write_run_file()
    plan = save_plan(load_plan(local_shell.directory / "run.toml", save=True))
    local_shell.mock_program("scontrol", MOCK_SCONTROL)

    def run_job(command, variables="", exit_code=138, version=VERSION):
        supervise = (
            f"hpcval supervise --written-by {version} --requeues 2 {plan} -- sh -c {shlex.quote(command)}"
        )
        output = local_shell.run_command(f"SLURM_JOB_ID=9 {variables} {supervise}", exit_code)
        scontrol_log = local_shell.directory / "scontrol.log"
        return output, scontrol_log.exists() and scontrol_log.read_text().strip()

    return run_job


@pytest.mark.parametrize(
    ("command", "variables", "expected_message", "expected_call"),
    [
        (f"{SAVE_WORK}; {SEND_TIME_WARNING}", "SLURM_RESTART_COUNT=1", "slot 2 is ending", "requeue 9"),
        (f"{SAVE_WORK}; exit 138", "SLURM_ARRAY_JOB_ID=9 SLURM_ARRAY_TASK_ID=4", "slot 1", "requeue 9_4"),
        (f"{SAVE_WORK}; exit 138", "SLURM_RESTART_COUNT=2", "used its 3 time slots", False),
        (f"{SAVE_WORK}; exit 138", "REFUSE=yes", "could not be requeued", "requeue 9"),
        ("exit 138", "", "No progress was saved", False),
    ],
)
def test_requeues_are_bounded_and_require_progress(
    run_supervisor, command, variables, expected_message, expected_call
):
    output, scontrol_call = run_supervisor(command, variables)
    assert expected_message in output and scontrol_call == expected_call


@pytest.mark.slow
@pytest.mark.parametrize(
    ("exit_code", "variables", "expected_state", "expected_call"),
    [
        (143, PREEMPTED, "REQUEUED", "requeue 9"),
        (1, PREEMPTED, "REQUEUED", "requeue 9"),  # mpiexec, after its daemons were terminated.
        (143, f"{PREEMPTED} REFUSE=yes", "PREEMPTED", "requeue 9"),
        (143, f"{PREEMPTED} SLURM_RESTART_COUNT=2", "PREEMPTED", False),
        (143, "", "CANCELLED", False),
        (1, "", "FAILED", False),
    ],
)
def test_job_whose_tasks_end_in_the_preemption_grace_time_is_requeued(
    run_supervisor, local_shell, exit_code, variables, expected_state, expected_call
):
    output, scontrol_call = run_supervisor(f"exit {exit_code}", variables, exit_code)
    exit_record = hdf5.read_record(local_shell.directory / "hpcval-store/runs/run/logs/9.h5").metadata
    assert (exit_record["state"], scontrol_call) == (expected_state, expected_call)
    assert (RESTART_MESSAGE in output) == ("SLURM_RESTART_COUNT" in variables)


def test_failed_command_is_not_requeued(run_supervisor):
    assert run_supervisor(f"{SAVE_WORK}; exit 2", exit_code=2) == ("", False)


def test_version_mismatch_fails_the_job(run_supervisor, local_shell):
    output, _ = run_supervisor("touch ran", exit_code=2, version="0.0.1")
    assert "for hpcval 0.0.1" in output and not (local_shell.directory / "ran").exists()


def test_signal_before_the_command_starts_is_forwarded(run_supervisor, local_shell):
    """The supervisor opens checkpoints first, and a FIFO blocks it there."""
    pipe = local_shell.directory / "hpcval-store/checkpoints/task/1.h5"
    pipe.parent.mkdir(parents=True)
    os.mkfifo(pipe)
    (plan,) = local_shell.directory.glob("hpcval-store/runs/run/plans/*")
    supervisor = local_shell.start_command(
        f"exec hpcval supervise --written-by {VERSION} {plan} -- sleep 600"
    )
    with pipe.open("wb"):
        pipe.unlink()
        supervisor.send_signal(signal.SIGUSR1)
    assert "No progress was saved" in supervisor.communicate()[0] and supervisor.returncode == 138


def test_missing_launcher_is_reported(run_supervisor, local_shell):
    (plan,) = local_shell.directory.glob("hpcval-store/runs/run/plans/*")
    output = local_shell.run_command(
        f"SLURM_JOB_ID=9 hpcval supervise --written-by {VERSION} {plan} -- no-mpirun", exit_code=127
    )
    assert "hpcval: no-mpirun: No such file" in output and (plan.parents[1] / "logs/9.h5").exists()
