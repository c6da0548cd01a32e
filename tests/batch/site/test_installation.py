"""A site installation, used by an unprivileged user: launchers, modules, permissions and limits."""

import shlex
import shutil

import pytest

from tests.cluster.shell_fixtures import MODULE_INIT_VARIABLES, SYSTEM_PATH
from tests.cluster.shell_session import SELECTION_MESSAGE
from tests.runs import SVM_GRID

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("library", "launcher"),
    [
        ("openmpi", "srun --mpi=pmi2"),
        ("openmpi", "srun --mpi=none"),
        ("openmpi", "{site}/mpich/bin/mpiexec"),
        ("mpich", "srun --mpi=none"),
        ("system", "{site}/mpich/bin/mpiexec"),
    ],
)
def test_mismatched_launcher_is_rejected_before_anything_is_written(
    cluster_shell, site_directory, library, launcher
):
    if library != "system":
        cluster_shell.env["MPI4PY_LIBMPI"] = str(
            next((site_directory / library / "lib").glob("libmpi.so.[0-9][0-9]"))
        )
    cluster_shell.write_run_file()
    output = cluster_shell.run_command(
        f"{launcher.format(site=site_directory)} -n 2 hpcval batch run.toml", exit_code=None
    )
    assert "in an MPI world of 1" in output
    assert f"srun --mpi={'pmi2' if library == 'mpich' else 'pmix'}" in output
    assert not (cluster_shell.directory / "hpcval-store").exists()


@pytest.mark.parametrize("init_variable", MODULE_INIT_VARIABLES)
def test_module_provides_help_and_does_not_shadow_python(cluster_shell, site_directory, init_variable):
    prefix = cluster_shell.directory / "my $hpcval's [1] {#"
    cluster_shell.run_command(f"mkdir -p {shlex.quote(str(prefix))}/bin; echo '[slurm]' > site.toml")
    shutil.copy(site_directory / "venv/bin/hpcval", prefix / "bin")
    cluster_shell.run_command(
        f"hpcval module --prefix {shlex.quote(str(prefix))} --site site.toml --output modules"
    )
    cluster_shell.run_command("hpcval module --old-names --output with-old-names")
    cluster_shell.env["PATH"] = SYSTEM_PATH
    setup_commands = f'source "${init_variable}"; set -euo pipefail; module use modules'
    help_text = cluster_shell.run_command(
        f"{setup_commands}; module help hpcval 2>&1; module whatis hpcval 2>&1"
    )
    assert "hpcval submit run.toml" in help_text and "cross-validation and model selection" in help_text
    inspect_commands = (
        'command -v hpcval python3; echo "${PYTHONPATH-unset}" "$HPCVAL_SITE"; hpcval --version'
    )
    lines = cluster_shell.run_command(
        f"{setup_commands}; module load hpcval; {inspect_commands}; module unload hpcval; ! command -v hpcval"
    ).splitlines()
    assert lines[:3] == [
        f"{prefix}/libexec/hpcval/hpcval",
        "/usr/bin/python3",
        f"unset {cluster_shell.directory}/site.toml",
    ]
    wrapper_path = cluster_shell.run_command(
        f'source "${init_variable}"; module use with-old-names; module load hpcval; command -v pisvm-train'
    )
    assert wrapper_path.startswith(str(site_directory))


@pytest.mark.parametrize("init_variable", MODULE_INIT_VARIABLES)
def test_module_loads_dependencies_and_unloads_only_its_own(cluster_shell, init_variable):
    cluster_shell.run_command("hpcval module --load mpi/5 --output modules; mkdir modules/mpi")
    (cluster_shell.directory / "modules/mpi/5").write_text("#%Module\nsetenv MPI five\n")
    steps = ("load hpcval", "unload hpcval", "load mpi/5 hpcval", "unload hpcval")
    lines = "; ".join(f'module {step}; echo "${{MPI-none}}"' for step in steps)
    output = cluster_shell.run_command(f'source "${init_variable}"; set -e; module use modules; {lines}')
    assert output.split() == ["five", "none", "five", "five"]


def test_doctor_tests_the_launchers(cluster_shell):
    output = cluster_shell.run_command("salloc --quiet --nodes=2 hpcval doctor")
    assert "Open MPI" in output and "-n 2 works" in output and "srun --mpi=pmix --overlap works" in output
    assert "debug (default), long" in output


def test_group_permissions_and_read_only_stores(cluster_shell, get_serial_results):
    cluster_shell.write_run_file()
    shutil.chown(cluster_shell.directory, group="users")
    cluster_shell.directory.chmod(0o2775)
    cluster_shell.umask = 0o007
    cluster_shell.run_command("hpcval submit run.toml --time 5 --cpus 1")
    cluster_shell.wait_for_slurm_jobs()
    store = cluster_shell.directory / "hpcval-store"
    permissions = {(path.group(), path.stat().st_mode & 0o777, path.is_dir()) for path in store.rglob("*")}
    assert permissions == {("users", 0o770, True), ("users", 0o660, False)}

    cluster_shell.run_command("chmod -R a-w hpcval-store")
    assert cluster_shell.read_results() == get_serial_results()
    assert "COMPLETED" in cluster_shell.run_command(
        "hpcval status"
    ) and "finished" in cluster_shell.run_command("hpcval runs && hpcval log")
    assert "Permission denied" in cluster_shell.run_command("hpcval remove run --yes", exit_code=2)
    assert "cannot be written" in cluster_shell.run_command("hpcval doctor", exit_code=1)
    cluster_shell.write_run_file(SVM_GRID.replace("-3, 1", "-3, 3"))
    assert "cannot write to the store" in cluster_shell.run_command("hpcval batch run.toml", exit_code=2)


def test_every_command_starts_under_a_limit_of_50_processes(cluster_shell):
    cluster_shell.user_name = (
        "nobody"  # The limit counts all of a user's threads, including those of other tests' jobs.
    )
    shutil.chown(cluster_shell.directory, cluster_shell.user_name)
    cluster_shell.write_run_file()
    cluster_shell.env |= {"OPENBLAS_NUM_THREADS": "256", "OMP_NUM_THREADS": "256"}
    commands = [
        "check run.toml",
        "submit run.toml --dry-run",
        "batch run.toml",
        "results run.toml",
        "status",
        "runs",
    ]
    output = cluster_shell.run_command(
        "ulimit -u 50; set -e; " + "; ".join(f"hpcval {command} 2>&1" for command in commands)
    )
    assert "looks like a login node" in output and SELECTION_MESSAGE in output
