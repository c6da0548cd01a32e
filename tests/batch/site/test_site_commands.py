"""Shell completion, `hpcval doctor` and the modulefile, without a cluster."""

import re

import pytest

from hpcval.batch.site.modulefile import render_modulefile
from tests.cluster.shell_fixtures import REPOSITORY_ROOT


def test_bash_completes_commands_and_options(local_shell):
    completion_template = (
        "COMP_WORDS=(hpcval {}); COMP_CWORD={}; _hpcval_completion hpcval; echo ${{COMPREPLY[*]}}"
    )
    lines = [
        "source <(hpcval --show-completion)",
        completion_template.format("su", 1),
        completion_template.format("submit --dr", 2),
    ]
    assert local_shell.run_command("; ".join(lines)).split() == ["submit", "--dry-run"]


def test_doctor_reports_problems_with_hints(local_shell):
    local_shell.mock_program("sbatch", "true")
    local_shell.mock_program("sinfo", "echo Unable to contact slurm controller >&2; exit 1")
    output = local_shell.run_command(
        "HPCVAL_ISA=none MPI4PY_LIBMPI=/none.so HPCVAL_SITE=none.toml hpcval doctor", exit_code=1
    )
    for expected_message in (
        "Unset HPCVAL_ISA",
        "none could be loaded",
        "none.toml: cannot be read",
        "Unable to contact",
        "BLAS",
    ):
        assert expected_message in output
    assert "Traceback" not in output and not (local_shell.directory / "hpcval-store").exists()


def test_checked_in_modulefile_matches_the_template():
    text = (REPOSITORY_ROOT / "modulefiles/hpcval").read_text()
    assert text == render_modulefile(re.findall("prepend-path PATH (.*)", text), [], {})


@pytest.mark.slow
def test_another_pythons_packages_on_pythonpath_are_not_imported(local_shell):
    for package in (
        "scipy-stack/numpy",
        "lib/python3.9/site-packages/h5py",
        "lib/python3.9/site-packages/mpi4py",
    ):
        (local_shell.directory / package).mkdir(parents=True)
        (local_shell.directory / package / "__init__.py").write_text("raise SystemExit('another ABI')")
    local_shell.write_run_file()
    output = local_shell.run_command(
        "export PYTHONPATH=scipy-stack:$PWD/lib/python3.9/site-packages/:$PYTHONPATH; "
        "hpcval check run.toml && { hpcval doctor || true; } 2>&1"
    )
    assert "BLAS" in output and "another ABI" not in output
