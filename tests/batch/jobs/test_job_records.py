"""The stored format of job records and exit records."""

from types import SimpleNamespace

import pytest

from hpcval.batch.jobs import control
from hpcval.batch.jobs.listing import format_status_table
from hpcval.batch.jobs.local import LocalJob
from hpcval.batch.jobs.records import ExitRecord
from hpcval.batch.jobs.registry import load_jobs
from hpcval.batch.jobs.slurm.job import SlurmJob
from hpcval.batch.jobs.status import JobStatus
from hpcval.batch.store import hdf5


@pytest.mark.parametrize(
    ("is_local", "job_class", "label"), [(True, LocalJob, "process 7"), (False, SlurmJob, "job 7")]
)
def test_job_record_round_trips_and_selects_the_job_class(tmp_path, is_local, job_class, label):
    record = {
        "token": "abc",
        "plan": "key",
        "command": ["batch"],
        "submitted": 1.5,
        "uid": 1000,
        "host": "login1",
        "local": is_local,
        "ids": ["7"],
        "request": {"cpus": 2},
        "outcome": ["COMPLETED", ""],
        "within": "5",
    }
    hdf5.write_record(tmp_path / "runs/run/jobs/1/job.h5", record)
    (job,) = load_jobs(tmp_path, "run")
    assert type(job) is job_class
    assert (job.label, job.run_name, job.store) == (label, "run", tmp_path)
    assert job.to_record() == record


def test_exit_record_round_trips():
    record = {"state": "TIMEOUT", "explanation": "text", "time": 2.5}
    assert ExitRecord.from_record(record).to_record() == record


def test_prediction_job_names_its_outputs(tmp_path):
    command = [
        "predict",
        "/in/a.tif",
        "/in/a=b.tif",
        "--output=/out/map.tif",
        "--force",
        "--areas=/out/areas.csv",
    ]
    job = LocalJob(tmp_path / "runs/run/jobs/1", "token", "key", command, 0, 0, "host", ["7"])
    _, row, outputs = format_status_table([JobStatus(job, "COMPLETED")])
    assert row.startswith("run (predict map.tif)") and outputs == "  Output: /out/map.tif, /out/areas.csv"


def test_jobs_that_share_any_output_file_conflict(tmp_path, monkeypatch):
    command = ["predict", "/in/a.tif", "--output=/out/a.tif", "--areas=/out/areas.csv"]
    job = LocalJob(tmp_path / "runs/run/jobs/1", "token", "key", command, 0, 0, "host", ["7"])
    monkeypatch.setattr(control, "poll_stored_jobs", lambda *_: [JobStatus(job, "RUNNING")])
    plan = SimpleNamespace(run=SimpleNamespace(store=tmp_path, name="run"), key="key")
    other_command = ["predict", "/in/b.tif", "--output=/out/b.tif"]
    control.check_no_duplicate_job(plan, other_command)
    with pytest.raises(control.DuplicateJobError, match="same output file"):
        control.check_no_duplicate_job(plan, [*other_command, "--areas=/out/areas.csv"])
