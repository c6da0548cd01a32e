"""Selecting the launcher for an MPI library, with a mock of `srun --mpi=list`."""

import shlex

import pytest

from hpcval.batch.jobs.slurm.job_spec import build_job_spec, finalize_preview
from hpcval.batch.jobs.slurm.mpi import MpiLibrary, select_launcher
from hpcval.batch.planner.plan_builder import load_plan
from tests.batch.jobs.slurm.test_request import make_estimate
from tests.runs import SVM_GRID

OPEN_MPI = "Open MPI v5.0.5, package: Open MPI"
MPICH = "MPICH Version: 4.2.3\nMPICH configure: --prefix=/sw/mpich "
PARASTATION = MPICH + "--with-device=psp\n=== ParaStation MPI 5.10.0-1 ===\n"
SLURM_PLUGINS = "MPI plugin types are...\n\tnone\n\tpmi2\n\tpmix\nspecific pmix plugin versions: pmix_v4"
PARASTATION_PLUGINS = "MPI plugin types are...\n\tnone\n\tpspmix\n\tcray_shasta\n\tpmi2"


@pytest.fixture
def mock_srun(local_shell, monkeypatch):
    def set_plugins(plugin_list):
        for name, script in (("sbatch", "true"), ("mpiexec", "true"), ("srun", f"echo '{plugin_list}' >&2")):
            local_shell.mock_program(name, script)
        monkeypatch.setenv("PATH", local_shell.env["PATH"])

    return set_plugins


@pytest.mark.parametrize(
    ("version_text", "plugin_list", "expected_launcher"),
    [
        (PARASTATION, PARASTATION_PLUGINS, "srun --mpi=pspmix"),
        (OPEN_MPI, PARASTATION_PLUGINS, "srun --mpi=pspmix"),
        (OPEN_MPI, SLURM_PLUGINS, "srun --mpi=pmix"),
        (OPEN_MPI, "srun: pmi2\nsrun: pmix_v3", "srun --mpi=pmix_v3"),
        (OPEN_MPI, "srun: pmi2", "mpiexec --bind-to none --map-by node"),
        (MPICH, SLURM_PLUGINS, "srun --mpi=pmi2"),
        (MPICH + "--with-pmix=no --with-pmi=pmi2", SLURM_PLUGINS, "srun --mpi=pmi2"),
        (MPICH + "--with-pmi=pmix", SLURM_PLUGINS, "srun --mpi=pmix"),
        (MPICH + "--with-pmix=/usr/lib/pmix2", SLURM_PLUGINS, "srun --mpi=pmix"),
        ("MPI VERSION : CRAY MPICH version 8.1.28", PARASTATION_PLUGINS, "srun --mpi=cray_shasta"),
    ],
)
def test_launcher_matches_the_library_and_the_site(
    mock_srun, tmp_path, version_text, plugin_list, expected_launcher
):
    mock_srun(plugin_list)
    launcher = select_launcher(MpiLibrary(version_text, str(tmp_path / "lib/libmpi.so"), "", {}))
    assert shlex.join(launcher).removeprefix(f"{tmp_path}/bin/") == expected_launcher


@pytest.mark.parametrize(
    ("version_text", "launcher", "added_options"),
    [
        (OPEN_MPI, "mpiexec", "--bind-to none --map-by node"),
        (OPEN_MPI, "/sw/bin/mpirun --map-by socket", "--bind-to none"),
        (OPEN_MPI, "mpirun --bind-to socket", ""),
        (OPEN_MPI, "mpirun --map-by slot:PE=4", ""),
        (OPEN_MPI, "mpirun --map-by pe-list=0-3", ""),
        (OPEN_MPI, "mpirun --ppr 1:node", "--bind-to none"),
        (OPEN_MPI, "srun --mpi=pmix", ""),
        (MPICH, "mpiexec", ""),
    ],
)
def test_configured_mpiexec_does_not_bind_a_rank_to_one_core(version_text, launcher, added_options):
    library = MpiLibrary(version_text, "", "", {})
    assert select_launcher(library, launcher) == [*launcher.split(), *added_options.split()]


def test_mapping_variable_with_a_core_count_keeps_its_binding(monkeypatch):
    monkeypatch.setenv("OMPI_MCA_rmaps_base_mapping_policy", "slot:PE=2")
    assert select_launcher(MpiLibrary(OPEN_MPI, "", "", {}), "mpiexec") == ["mpiexec"]


def test_preview_loads_modules_only_when_finalized(mock_srun, local_shell):
    mock_srun(SLURM_PLUGINS)
    marker = local_shell.directory / "loaded"
    local_shell.mock_program("module", f"touch {marker}")
    local_shell.write_run_file(SVM_GRID + '[slurm]\ntasks = 2\nmodules = ["./site.tcl"]\n')
    plan = load_plan(local_shell.directory / "run.toml", save=False)
    arguments = plan, plan.run.config.slurm, make_estimate(5), []
    preview = build_job_spec(*arguments, is_preview=True)
    assert not marker.exists()
    _, edited_script = finalize_preview(preview, preview.script + "# edited\n")
    assert marker.exists() and "srun --mpi=pmi2 " in edited_script and edited_script.endswith("# edited\n")
    assert finalize_preview(preview, preview.script)[1] == build_job_spec(*arguments).script
