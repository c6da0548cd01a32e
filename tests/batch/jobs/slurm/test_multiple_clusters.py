"""Jobs submitted with SLURM_CLUSTERS, with mocks that log the cluster that each command addresses."""

from dataclasses import replace

import pytest

from hpcval.batch.jobs.control import cancel_job
from hpcval.batch.jobs.monitor import poll_stored_jobs
from hpcval.batch.jobs.registry import load_jobs
from hpcval.batch.jobs.slurm.sbatch import submit_script
from hpcval.engine.errors import InputError
from tests.batch.jobs.slurm.test_status import MockSlurm

LOG_CLUSTER = """case $1 in --clusters=*) cluster=${1#*=};; *) cluster=${%s:-local};; esac
cd "$(dirname "$0")/.."; echo "${0##*/}@$cluster" >> calls; cat "${0##*/}.out" 2>/dev/null || true"""


@pytest.fixture
def mock_slurm(local_shell, monkeypatch):
    mock_slurm = MockSlurm(local_shell, monkeypatch)
    for name in ("sbatch", "squeue", "scancel", "sacct"):
        local_shell.mock_program(name, LOG_CLUSTER % ("IGNORED" if name == "sacct" else "SLURM_CLUSTERS"))
    return mock_slurm


@pytest.mark.parametrize(("selector", "output", "cluster"), [("a,b", "7;b", "b"), ("", "7", "local")])
def test_commands_address_the_cluster_that_accepted_the_job(
    mock_slurm, monkeypatch, selector, output, cluster
):
    monkeypatch.setenv("SLURM_CLUSTERS", selector)
    (mock_slurm.directory / "sbatch.out").write_text(output)
    template = mock_slurm.create_job(run_name="template", final_status=["COMPLETED", ""])
    job = replace(template, directory=mock_slurm.store / "runs/run/jobs/1", ids=[], final_status=None)
    submit_script(job, "#!/bin/sh\n#SBATCH --array=1-2\n")

    monkeypatch.setenv("SLURM_CLUSTERS", "a,c")
    poll_stored_jobs(mock_slurm.store)
    mock_slurm.set_queue(("7", "RUNNING", "None", "token7x"))
    cancel_job(*load_jobs(mock_slurm.store, "run"))
    programs = ("sbatch", "squeue", "sacct", "squeue", "scancel")
    assert mock_slurm.list_calls() == [
        f"sbatch@{selector or 'local'}",
        *(f"{name}@{cluster}" for name in programs),
    ]


def test_job_without_a_recorded_cluster_follows_slurm_clusters(mock_slurm, monkeypatch):
    job = mock_slurm.create_job()
    monkeypatch.setenv("SLURM_CLUSTERS", "b")
    mock_slurm.poll_status()
    monkeypatch.setenv("SLURM_CLUSTERS", "a,b")
    with pytest.raises(InputError, match="set SLURM_CLUSTERS to the job's cluster"):
        cancel_job(job)
    assert mock_slurm.list_calls() == ["squeue@b", "sacct@b"]
