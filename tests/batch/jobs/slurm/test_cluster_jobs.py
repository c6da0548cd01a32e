"""Jobs on the real test cluster, submitted by its unprivileged user."""

import os
import shlex
import signal

import pytest

from tests.cluster.shell_fixtures import CLUSTER_USER, MODULE_INIT_VARIABLES, SYSTEM_PATH
from tests.cluster.shell_session import (
    BLOCKING_GRID,
    BLOCKING_GRID_FIT_COUNT,
    FIXED_REQUEST,
    SELECTION_MESSAGE,
    wait_until,
)
from tests.runs import SVM_GRID

pytestmark = pytest.mark.slow


def use_mpich(cluster_shell, site_directory):
    cluster_shell.env["MPI4PY_LIBMPI"] = str(site_directory / "mpich/lib/libmpi.so.12")


def skip_requeue_delay(cluster_shell, job_id):
    """Start a requeued job early. A node rejects a job within the second in which it killed that job."""
    cluster_shell.run_command(f"scontrol update jobid={job_id} StartTime=now+3")


def submit_run(cluster_shell, options=""):
    return cluster_shell.run_command(f"hpcval submit run.toml {options}").split()[2].rstrip(".")


@pytest.mark.parametrize(
    ("init_variable", "pmi_plugin"), [*zip(MODULE_INIT_VARIABLES, ("pmix", "pmi2"), strict=True)]
)
def test_job_submitted_after_module_load_matches_serial_results(
    cluster_shell, site_directory, get_serial_results, init_variable, pmi_plugin
):
    """Under Lmod with the system's Open MPI; under Environment Modules with MPICH, which a module selects."""
    modules = cluster_shell.directory / "modules"
    modules.mkdir()
    (modules / "mpich").write_text(
        f"#%Module\nsetenv MPI4PY_LIBMPI {site_directory}/mpich/lib/libmpi.so.12\n"
    )
    modules_line = 'modules = ["mpich"]\n' if pmi_plugin == "pmi2" else ""
    cluster_shell.write_run_file(SVM_GRID + "[slurm]\nnodes = 2\n" + modules_line)
    original_path, cluster_shell.env["PATH"] = cluster_shell.env["PATH"], SYSTEM_PATH
    cluster_shell.run_command(
        f'source "${init_variable}"; module use {site_directory}/modules modules; '
        "module load hpcval; hpcval submit run.toml"
    )
    cluster_shell.env["PATH"] = original_path
    status = cluster_shell.wait_for_slurm_jobs()
    assert status["state"] == "COMPLETED", cluster_shell.run_command("hpcval log")
    assert cluster_shell.run_command(f"squeue -t all -h -j {status['ids'][0]} -o '%u %N'").split() == [
        CLUSTER_USER,
        "node[1-2]",
    ]
    assert f"srun --mpi={pmi_plugin} " in cluster_shell.run_command("cat hpcval-store/runs/run/jobs/1/*.sh")
    assert "2 ranks" in cluster_shell.run_command("hpcval log run.toml")
    assert cluster_shell.read_results() == get_serial_results()


@pytest.mark.parametrize(("node_count", "signal_target"), [(2, "--batch"), (1, "")])
def test_signalled_job_requeues_itself_and_completes(
    cluster_shell, site_directory, get_serial_results, node_count, signal_target
):
    """Slurm signals the batch step. A user may signal the tasks instead, with scancel."""
    use_mpich(cluster_shell, site_directory)
    cluster_shell.write_run_file(BLOCKING_GRID + FIXED_REQUEST + f"nodes = {node_count}\n")
    cluster_shell.block_fits()
    job_id = submit_run(cluster_shell)
    cluster_shell.wait_until_blocked(node_count)
    cluster_shell.run_command(f"scancel {signal_target} --signal=USR1 {job_id}")
    wait_until(lambda: "PENDING" in cluster_shell.run_command(f"squeue -h -j {job_id} -o %T"), "the requeue")
    pending_status = cluster_shell.get_job_status()
    assert pending_status["live"] and 0 < pending_status["done"] < BLOCKING_GRID_FIT_COUNT
    cluster_shell.unblock_fits()
    skip_requeue_delay(cluster_shell, job_id)
    assert cluster_shell.wait_for_slurm_jobs()["state"] == "COMPLETED"
    log = cluster_shell.run_command("hpcval log")
    assert log.index("Time slot 1 is ending") < log.index(SELECTION_MESSAGE)
    assert cluster_shell.read_results() == get_serial_results(BLOCKING_GRID)
    assert (
        cluster_shell.count_fits() == BLOCKING_GRID_FIT_COUNT + node_count
    )  # Every rank takes part in the refit.


def test_array_test_and_predict_jobs_complete(cluster_shell, get_serial_results):
    cluster_shell.write_run_file(f'{SVM_GRID}[test]\npath = "other"\n{FIXED_REQUEST}array = 3\n')
    (cluster_shell.directory / "other").write_text("1 1:0.1 2:0.2 3:0.3 4:0.4\n2 1:-1 2:1 3:0 4:2\n")
    assert "fits are done" in cluster_shell.run_command("hpcval submit run.toml --test", exit_code=2)
    submit_run(cluster_shell)
    assert (status := cluster_shell.wait_for_slurm_jobs())["state"] == "COMPLETED" and len(status["ids"]) == 2
    assert len(list(cluster_shell.directory.glob("hpcval-store/runs/run/logs/*.log"))) == 3 + 1
    assert cluster_shell.read_results() == get_serial_results()
    submit_run(cluster_shell, "--test")
    submit_run(cluster_shell, "--predict other --output 'my predictions'")
    assert cluster_shell.wait_for_slurm_jobs()["state"] == "COMPLETED"
    assert '"rows": 2' in cluster_shell.run_command("hpcval results run.toml --format json")
    assert (cluster_shell.directory / "my predictions").read_text() == cluster_shell.run_command(
        "hpcval predict run.toml other"
    )


def test_signalled_array_tasks_requeue_before_the_finalizer_runs(cluster_shell, get_serial_results):
    cluster_shell.write_run_file(BLOCKING_GRID + FIXED_REQUEST + "array = 2\n")
    cluster_shell.block_fits()
    job_id = submit_run(cluster_shell).partition("+")[0]
    cluster_shell.wait_until_blocked(2)
    cluster_shell.run_command(f"scancel --batch --signal=USR1 {job_id}")
    wait_until(
        lambda: cluster_shell.run_command(f"squeue -r -h -j {job_id} -o %T").split() == ["PENDING"] * 2,
        "the requeues",
    )
    cluster_shell.unblock_fits()
    skip_requeue_delay(cluster_shell, job_id)
    assert cluster_shell.wait_for_slurm_jobs()["state"] == "COMPLETED"
    assert (
        cluster_shell.read_results() == get_serial_results(BLOCKING_GRID)
        and cluster_shell.count_fits() == BLOCKING_GRID_FIT_COUNT + 1
    )


def test_pending_job_is_pinned_deduplicated_and_protected_from_removal(cluster_shell, get_serial_results):
    cluster_shell.write_run_file(SVM_GRID + FIXED_REQUEST + 'extra = ["--hold"]\n')
    submitters = [cluster_shell.start_command("hpcval submit run.toml") for _ in range(3)]
    assert sum("Submitted job" in submitter.communicate()[0] for submitter in submitters) == 1
    assert "No new job was submitted" in cluster_shell.run_command("hpcval submit run.toml")
    assert len(cluster_shell.list_queued_job_ids("--states=all")) == 1
    status = cluster_shell.get_job_status()
    assert status["state"] == "PENDING" and "scontrol release" in status["explanation"]
    assert "cancel it first" in cluster_shell.run_command("hpcval remove run.toml --yes", exit_code=2)
    (dataset,) = cluster_shell.directory.glob("hpcval-store/datasets/*.h5")
    assert "hpcval remove" in cluster_shell.run_command(f"hpcval data remove {dataset.stem}", exit_code=2)

    cluster_shell.write_run_file('[[model]]\nfamily = "constant"\n' + FIXED_REQUEST)
    assert "earlier version of the run file" in cluster_shell.run_command(
        "hpcval submit run.toml", exit_code=2
    )
    (cluster_shell.directory / "data").write_text("corrupt")
    (cluster_shell.directory / "run.toml").write_text("[half an edit")
    cluster_shell.run_command(f"scontrol release {status['ids'][0]}")
    assert (
        cluster_shell.wait_for_slurm_jobs()["state"]
        == cluster_shell.get_job_status("run.toml")["state"]
        == "COMPLETED"
    )
    cluster_shell.write_run_file()
    assert cluster_shell.read_results() == get_serial_results()


def test_shell_metacharacters_in_names_are_not_interpreted(cluster_shell, get_serial_results):
    name = """a b'c"d #e %j $HOME `touch hit` $(touch hit);é"""
    cluster_shell.run_command(f"mkdir {shlex.quote(name)}")
    parent_directory, cluster_shell.directory = cluster_shell.directory, cluster_shell.directory / name
    comment = f"{name} \\ end"
    run = cluster_shell.write_run_file(
        SVM_GRID + FIXED_REQUEST + f"extra = ['''--comment={comment}''']\n", name=name
    )
    cluster_shell.run_command(f"hpcval submit {run}")
    status = cluster_shell.wait_for_slurm_jobs()
    assert (status["state"], status["run"]) == ("COMPLETED", name)
    assert (
        cluster_shell.run_command(f"squeue -t all -h -j {status['ids'][0]} -o %j%k") == f"{name}{comment}\n"
    )
    assert SELECTION_MESSAGE in cluster_shell.run_command(f"hpcval log {run}")
    assert cluster_shell.read_results(run) == get_serial_results()
    assert not list(parent_directory.rglob("hit"))


def test_sbatch_timeout_after_acceptance_creates_no_duplicate_job(cluster_shell):
    cluster_shell.write_run_file(SVM_GRID + FIXED_REQUEST + 'extra = ["--hold"]\n')
    failure = "sbatch: error: Batch job submission failed: Socket timed out on send/recv operation"
    cluster_shell.mock_program("sbatch", f'/usr/bin/sbatch "$@" >/dev/null; echo {failure} >&2; exit 1')
    cluster_shell.mock_program(
        "squeue", f'test -e {cluster_shell.directory}/busy && exit 1; exec /usr/bin/squeue "$@"'
    )
    (cluster_shell.directory / "busy").touch()
    assert "may still have accepted the job" in cluster_shell.run_command(
        "hpcval submit run.toml", exit_code=2
    )
    assert "No new job" in cluster_shell.run_command("hpcval submit run.toml")
    (cluster_shell.directory / "busy").unlink()
    assert (
        len(cluster_shell.list_queued_job_ids("--states=all")) == 1
        and cluster_shell.get_job_status()["state"] == "PENDING"
    )
    cluster_shell.run_command("hpcval cancel")
    assert cluster_shell.get_job_status()["state"] == "CANCELLED"
    job_id = submit_run(cluster_shell)
    assert len(cluster_shell.list_queued_job_ids("--states=all")) == 2 and cluster_shell.get_job_status()[
        "ids"
    ] == [job_id]


def test_killed_rank_fails_the_job_and_is_explained_without_accounting(
    cluster_shell, site_directory, get_serial_results
):
    use_mpich(cluster_shell, site_directory)
    cluster_shell.write_run_file(BLOCKING_GRID + FIXED_REQUEST + "nodes = 2\n")
    cluster_shell.block_fits()
    submit_run(cluster_shell)
    os.kill(cluster_shell.wait_until_blocked(2)[-1], signal.SIGKILL)
    wait_until(lambda: not cluster_shell.list_queued_job_ids(), "the job to end")
    original_path = cluster_shell.env["PATH"]
    cluster_shell.mock_program("squeue", "true")
    cluster_shell.mock_program("sacct", "echo Slurm accounting storage is disabled >&2; exit 1")
    status = cluster_shell.get_job_status()
    assert status["state"] == "FAILED" and "killed" in status["explanation"]
    cluster_shell.env["PATH"] = original_path
    cluster_shell.unblock_fits()
    cluster_shell.run_command("hpcval batch run.toml")
    assert cluster_shell.read_results() == get_serial_results(BLOCKING_GRID)


def test_cancel_preserves_completed_work(cluster_shell):
    cluster_shell.write_run_file(BLOCKING_GRID + FIXED_REQUEST)
    cluster_shell.block_fits()
    job_id = submit_run(cluster_shell)
    cluster_shell.wait_until_blocked()
    assert "Cancelled job" in cluster_shell.run_command(f"hpcval cancel {job_id}")
    status = cluster_shell.wait_for_slurm_jobs()
    assert status["state"] == "CANCELLED"
    assert '"complete": false' in cluster_shell.run_command("hpcval results run.toml --format json")
    assert cluster_shell.run_command("hpcval remove run --yes").startswith("Freed")


def test_submit_inside_a_job_ignores_inherited_variables(cluster_shell, site_directory, get_serial_results):
    """Neither the enclosing step's size and binding nor SBATCH_OUTPUT reaches the new job."""
    use_mpich(cluster_shell, site_directory)
    cluster_shell.write_run_file(
        SVM_GRID + FIXED_REQUEST + f'tasks = 3\nnodes = 2\nlauncher = "{site_directory}/mpich/bin/mpiexec"\n'
    )
    cluster_shell.env |= {"SBATCH_PARTITION": "long", "SBATCH_OUTPUT": "/nowhere", "SBATCH_EXPORT": "NONE"}
    cluster_shell.run_command(
        "SLURM_CPU_BIND=mask_cpu:0x8000 srun --cpu-bind=none -n1 -c3 hpcval submit run.toml"
    )
    assert cluster_shell.get_job_status()["ids"] == cluster_shell.list_queued_job_ids(
        "--states=all --partition=long"
    )
    status = cluster_shell.wait_for_slurm_jobs()
    assert status["state"] == "COMPLETED" and "3 ranks, 3 threads" in cluster_shell.run_command("hpcval log")
    assert cluster_shell.read_results() == get_serial_results()


def test_unsatisfiable_requests_are_rejected(cluster_shell):
    cluster_shell.write_run_file(SVM_GRID + FIXED_REQUEST)
    assert "use 'long'" in cluster_shell.run_command("hpcval submit run.toml --time 2:00:00", exit_code=2)
    assert "allows 1 to 2" in cluster_shell.run_command("hpcval submit run.toml --nodes 3", exit_code=2)
    assert "Nothing is queued" in cluster_shell.run_command(
        "SBATCH_RESERVATION=none hpcval submit run.toml", exit_code=2
    )
    cluster_shell.write_run_file(SVM_GRID + FIXED_REQUEST + 'modules = ["no-such-module"]\n')
    assert "no-such-module" in cluster_shell.run_command(
        f'source "${MODULE_INIT_VARIABLES[0]}"; hpcval submit run.toml', exit_code=2
    )
    assert not cluster_shell.list_queued_job_ids("--states=all") and "No job" in cluster_shell.run_command(
        "hpcval status"
    )


def test_qos_limits_reject_or_size_the_request(cluster_shell):
    cluster_shell.write_run_file(SVM_GRID + FIXED_REQUEST)
    output = cluster_shell.run_command("SBATCH_QOS=strict hpcval submit run.toml --cpus 3", exit_code=2)
    assert "the MaxTRES of QOS 'strict' allows 2 CPUs" in output
    output = cluster_shell.run_command("SBATCH_QOS=short hpcval submit run.toml", exit_code=2)
    assert "exceeds 00:05:00, the MaxWall of QOS 'short'" in output
    cluster_shell.write_run_file(SVM_GRID + '[slurm]\nqos = "short"\n')
    submit_run(cluster_shell)
    assert cluster_shell.wait_for_slurm_jobs()["state"] == "COMPLETED"
