"""Commands under launchers that cannot form a usable MPI world, and in an interactive job step."""

import os
import pty
import subprocess
import sys

import pytest

from tests.runs import write_run

PTY_STEP_VARIABLES = {"SLURM_PTY_PORT": "43727", "SLURM_STEP_NUM_TASKS": "2", "PMI_SIZE": "2"}
PRINT_COUNT = (
    f"{sys.executable} -c 'from hpcval.batch.parallel import pmi; print(pmi.count_launched_processes())'"
)


@pytest.mark.parametrize(
    ("task", "command", "has_terminal", "expected_count"),
    [
        ("bash --norc -i", PRINT_COUNT, True, 1),
        ("bash --norc -i", f"echo $({PRINT_COUNT})", True, 1),
        ("bash --norc -i", f"MPI_LOCALNRANKS=3 PMI_SIZE=3 {PRINT_COUNT}", True, 3),
        (PRINT_COUNT, "", True, 2),
        (f'bash -c "{PRINT_COUNT}; true"', "", True, 2),
        ("bash", PRINT_COUNT, False, 2),  # A step that was launched from the interactive shell.
    ],
    ids=["typed", "substituted", "mpiexec", "task", "script", "nested step"],
)
def test_only_a_typed_command_ignores_the_size_of_a_pty_step(task, command, has_terminal, expected_count):
    read_end, write_end = pty.openpty()[::-1] if has_terminal else os.pipe()
    os.write(write_end, f"{command}\nexit\n".encode())
    process = subprocess.run(
        ["sh", "-c", f"export SLURM_TASK_PID=$$ HISTFILE=/dev/null; exec {task}"],
        stdin=read_end,
        capture_output=True,
        env=os.environ | PTY_STEP_VARIABLES,
        start_new_session=True,
        timeout=60,
    )
    os.close(read_end)
    os.close(write_end)
    assert int(process.stdout) == expected_count


@pytest.mark.slow
@pytest.mark.parametrize("plugin", ["none", "pmi2"])
def test_batch_runs_in_the_shell_of_srun_pty(slurm, local_shell, plugin):
    local_shell.write_run_file()
    local_shell.env |= slurm
    srun = f"srun --time=3 --mem=500 -n2 --mpi={plugin} --pty bash --norc"
    local_shell.run_command(f"(echo 'hpcval batch run.toml; exit'; sleep 5) | script -qec '{srun}' /dev/null")
    assert local_shell.read_results()


def test_launcher_error_does_not_advise_the_plugin_that_failed(tmp_path, hpcval, build_launcher):
    variables = {"SLURM_STEP_NUM_TASKS": "2", "SLURM_MPI_TYPE": "pmi2"}
    message = hpcval("batch", write_run(tmp_path), env=variables, status=2).stderr
    assert "--mpi=pmi2" not in message and "srun --mpi=list" in message


def test_thread_level_below_multiple_is_rejected(tmp_path, hpcval, build_launcher):
    variables = {"MPI4PY_RC_THREAD_LEVEL": "funneled"}
    process = hpcval("batch", write_run(tmp_path), launcher=build_launcher(2), env=variables, status=2)
    assert "need MPI_THREAD_MULTIPLE" in process.stderr and "provides MPI_THREAD_FUNNELED" in process.stderr
    assert not (tmp_path / "hpcval-store").exists()
