"""Shell sessions: `local_shell` runs this checkout; `cluster_shell` runs a wheel as an unprivileged user."""

import getpass
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.cluster.shell_session import BLOCKING_GRID, ShellSession, wait_until
from tests.runs import SVM_GRID

REPOSITORY_ROOT = Path(__file__).parents[2]
CLUSTER_USER = "hpcuser"
SYSTEM_PATH = "/usr/bin:/bin"
MODULE_INIT_VARIABLES = ("LOCAL_SLURM_LMOD_INIT", "LOCAL_SLURM_TCL_MODULES_INIT")
"""The variables that name the init scripts of Lmod and Environment Modules."""


def create_local_shell(directory):
    env = {name: value for name, value in os.environ.items() if not name.startswith(("SLURM", "HPCVAL_SITE"))}
    env |= {
        "XDG_CONFIG_HOME": str(directory / "config"),
        "XDG_CACHE_HOME": str(directory / "cache"),
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
    }
    return ShellSession(getpass.getuser(), directory, env)


@pytest.fixture
def local_shell(tmp_path):
    shell = create_local_shell(tmp_path)
    yield shell
    shell.unblock_fits()


@pytest.fixture(scope="session")
def get_serial_results(tmp_path_factory):
    """A cached function from a run's [[model]] tables to the results of one uninterrupted process."""
    cache = {}

    def get_results(model_tables=SVM_GRID):
        if model_tables not in cache:
            shell = create_local_shell(tmp_path_factory.mktemp("serial"))
            if model_tables == BLOCKING_GRID:  # Make the estimator importable.
                shell.block_fits()
                shell.unblock_fits()
            shell.run_command(f"hpcval batch {shell.write_run_file(model_tables)} --threads 1")
            cache[model_tables] = shell.read_results()
        return cache[model_tables]

    return get_results


@pytest.fixture(scope="session")
def site_directory(slurm):
    """A world-readable installation: venv/ (on the system's Open MPI), mpich/, openmpi/ and modules/.

    HPCVAL_TEST_SITE names a persistent directory, which saves later test runs the downloads.
    """
    persistent_directory = os.environ.get("HPCVAL_TEST_SITE")
    directory = Path(persistent_directory or tempfile.mkdtemp(prefix="hpcval-site-"))
    directory.mkdir(exist_ok=True)
    directory.chmod(0o755)

    def run_command(*command):
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, umask=0o022)

    with tempfile.TemporaryDirectory() as build_directory:
        ignore = shutil.ignore_patterns(".*", "*.so", "*.egg-info", "__pycache__", "build", "hpcval-store")
        source = shutil.copytree(
            REPOSITORY_ROOT, Path(build_directory, "source"), symlinks=True, ignore=ignore
        )
        pip = [sys.executable, "-m", "pip", "--quiet"]
        run_command(*pip, "wheel", "--no-deps", "--wheel-dir", build_directory, source)
        (wheel,) = Path(build_directory).glob("*.whl")
        run_command(Path(sys.executable).resolve(), "-m", "venv", "--without-pip", directory / "venv")
        install = [*pip, "--python", directory / "venv/bin/python", "install", "--no-compile"]
        run_command(*install, "--force-reinstall", "--no-deps", wheel)
        run_command(*install, wheel)
        for library in ("mpich", "openmpi"):
            if not (directory / library).exists():
                run_command(*install, "--prefix", directory / library, library)
    run_command(directory / "venv/bin/hpcval", "module", "--output", directory / "modules")
    run_command("chown", "-R", CLUSTER_USER, directory / "venv")  # Let Python cache its bytecode.
    yield directory
    if not persistent_directory:
        shutil.rmtree(directory)


@pytest.fixture
def cluster_shell(site_directory, slurm):
    directory = Path(tempfile.mkdtemp(prefix="work-", dir=site_directory))
    shutil.chown(directory, CLUSTER_USER, CLUSTER_USER)
    directory.chmod(0o755)
    search_path = f"{site_directory}/venv/libexec/hpcval:{SYSTEM_PATH}"
    env = slurm | {"HOME": str(directory), "USER": CLUSTER_USER, "PATH": search_path, "LANG": "C.UTF-8"}
    shell = ShellSession(CLUSTER_USER, directory, env)
    yield shell
    shell.unblock_fits()
    unmocked_shell = ShellSession(CLUSTER_USER, directory, slurm | {"PATH": SYSTEM_PATH})
    if job_ids := unmocked_shell.list_queued_job_ids():
        unmocked_shell.run_command(f"scancel {' '.join(job_ids)}")
        wait_until(lambda: not unmocked_shell.list_queued_job_ids(), "the jobs to end")
    shutil.rmtree(directory)
