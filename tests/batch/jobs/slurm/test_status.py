"""Job statuses and the polling rate, with mocks of squeue and sacct."""

import os
import time
from dataclasses import replace

import pytest

from hpcval.batch.jobs.control import cancel_job
from hpcval.batch.jobs.listing import format_status_table
from hpcval.batch.jobs.logs import RESTART_MESSAGE, find_latest_log, read_log_tail
from hpcval.batch.jobs.monitor import poll_stored_jobs
from hpcval.batch.jobs.records import ExitRecord, create_job_directory, save_exit_record
from hpcval.batch.jobs.slurm import queue
from hpcval.batch.jobs.slurm.job import SlurmJob
from hpcval.batch.jobs.slurm.queue import FIELD_SEPARATOR, RECORD_SEPARATOR, QueueCache
from hpcval.batch.store.run_state import RunState, write_state
from hpcval.engine.errors import InputError

PREEMPTION_LINE = "*** JOB 7 ON n1 CANCELLED AT 2024-01-01T00:00:00 DUE TO PREEMPTION ***"


class MockSlurm:
    """A store, and squeue and sacct mocks that log their calls and print the file <program>.out."""

    def __init__(self, shell, monkeypatch):
        self.directory, self.store = shell.directory, shell.directory / "store"
        for name in ("squeue", "sacct"):
            shell.mock_program(
                name, f"echo {name} >> {self.directory}/calls; cat {self.directory}/{name}.out"
            )
        for name in ("PATH", "XDG_CONFIG_HOME", "XDG_CACHE_HOME"):
            monkeypatch.setenv(name, shell.env[name])
        self.set_queue()

    def create_job(self, job_id="7", run_name="run", **changes):
        job = SlurmJob(
            directory=self.store / "runs" / run_name / "jobs" / "1",
            token=f"token{job_id}x",
            plan_key="plan",
            command=["batch"],
            submit_time=time.time() - 1000,
            uid=os.getuid(),
            host="h",
            ids=[job_id],
        )
        job = replace(job, **changes)
        create_job_directory(job, {})
        return job

    def set_queue(self, *entries):
        """Each entry is `(job_id, state, reason, token)`."""
        rows = ([*entry[:3], "0:01", "1:00", "N/A", "n1", f"/a|b\n/{entry[3]}.sh"] for entry in entries)
        output = "".join(RECORD_SEPARATOR + FIELD_SEPARATOR.join(row) + "\n" for row in rows)
        (self.directory / "squeue.out").write_text(output)

    def poll_status(self):
        (status,) = poll_stored_jobs(self.store)
        return status

    def list_calls(self):
        return (self.directory / "calls").read_text().split()


@pytest.fixture
def mock_slurm(local_shell, monkeypatch):
    return MockSlurm(local_shell, monkeypatch)


def test_one_query_covers_all_jobs_and_ended_jobs_are_not_polled_again(mock_slurm):
    for job_id in "123":
        mock_slurm.create_job(job_id, run_name=f"run{job_id}")
    reason = "ReqNodeNotAvail, UnavailableNodes:n[1,2]"
    mock_slurm.set_queue(
        ("1_[0-3%2]", "PENDING", reason, "token1x"), ("2", "TIMEOUT", "TimeLimit", "token2x")
    )
    (mock_slurm.directory / "sacct.out").write_text("3|CANCELLED by 0\n")
    statuses = poll_stored_jobs(mock_slurm.store)
    assert [status.state for status in statuses] == ["PENDING", "TIMEOUT", "CANCELLED"]
    assert reason in statuses[0].explanation and "time limit" in statuses[1].explanation
    assert mock_slurm.list_calls() == ["squeue", "sacct"]
    mock_slurm.set_queue(("1_3", "COMPLETED", "None", "token1x"))
    for _ in range(2):
        assert [status.state for status in poll_stored_jobs(mock_slurm.store)] == [
            "COMPLETED",
            "TIMEOUT",
            "CANCELLED",
        ]
    assert mock_slurm.list_calls() == ["squeue", "sacct", "squeue"]


@pytest.mark.parametrize(("site_settings", "max_call_count"), [("", 20), ("poll_seconds = 120", 5)])
def test_polling_backs_off_and_respects_poll_seconds(mock_slurm, monkeypatch, site_settings, max_call_count):
    (mock_slurm.directory / "site.toml").write_text(site_settings)
    monkeypatch.setenv("HPCVAL_SITE", str(mock_slurm.directory / "site.toml"))
    job, queue_cache, start = mock_slurm.create_job(), QueueCache(), time.time()
    mock_slurm.set_queue(("7", "PENDING", "Priority", "token7x"))
    for second in range(600):
        monkeypatch.setattr(queue.time, "time", lambda now=start + second: now)
        assert (QueueCache() if site_settings else queue_cache).get_snapshot([job]).find_entries(job)
    assert 5 <= len(mock_slurm.list_calls()) <= max_call_count


@pytest.mark.parametrize(
    ("log", "state", "expected_message"),
    [
        ("slurmstepd: error: Detected 1 oom-kill event(s) in StepId=7.0", "OUT_OF_MEMORY", "raise `memory`"),
        ("*** JOB 7 ON n1 CANCELLED AT 2024-01-01T00:00:00 DUE TO TIME LIMIT ***", "TIMEOUT", "submit again"),
        (
            "*** JOB 7 ON n1 CANCELLED AT 2024-01-01T00:00:00 DUE TO NODE FAILURE ***",
            "NODE_FAIL",
            "not the cause",
        ),
        ("*** JOB 7 ON n1 CANCELLED AT 2024-01-01T00:00:00 ***", "CANCELLED", "cancelled"),
        (
            "[2026-06-22T17:02:09.050] error: *** JOB 7 ON n1 CANCELLED AT 2026-06-22T17:02:09 "
            "DUE to SIGNAL Terminated ***",
            "CANCELLED",
            "cancelled",
        ),
        (PREEMPTION_LINE, "PREEMPTED", "preempted"),
        (f"{PREEMPTION_LINE}\n{RESTART_MESSAGE} 2.\nhpcval: Disk quota exceeded", "FAILED", "quota"),
        (f"error: Node failure on n1\n{RESTART_MESSAGE} 2.\nhpcval: Disk quota exceeded", "FAILED", "quota"),
        ("hpcval: x.h5: cannot write to the store: Disk quota exceeded", "FAILED", "quota"),
        ("hpcval: stopped by SIGUSR1. Finished work is kept", "GONE", "no exit record"),
        ("[0:00:02] validating", "GONE", "no exit record"),
    ],
)
def test_exit_cause_is_read_from_the_log_without_accounting(mock_slurm, log, state, expected_message):
    job = mock_slurm.create_job()
    (job.run_directory / "logs/7.log").write_text(f"{log}\n")
    status = mock_slurm.poll_status()
    assert (status.state, status.is_active) == (state, False) and expected_message in status.explanation


def test_recorded_failure_outranks_an_earlier_preemption_line(mock_slurm):
    job = mock_slurm.create_job()
    (job.run_directory / "logs/7.log").write_text(f"{PREEMPTION_LINE}\nhpcval: Disk quota exceeded\n")
    save_exit_record(job.run_directory, "7", ExitRecord("FAILED", "", 0))
    assert mock_slurm.poll_status().state == "FAILED"


def test_traceback_is_reported_as_an_internal_error(mock_slurm):
    job = mock_slurm.create_job()
    message = (
        "a task failed on rank 1:\nTraceback (most recent call last):\nZeroDivisionError: division by zero"
    )
    write_state(
        mock_slurm.store, "run", RunState("plan", "run.toml", "failed", "n1", 1, "7", message=message)
    )
    save_exit_record(job.run_directory, "7", ExitRecord("FAILED", "", 0))
    assert (
        "ZeroDivisionError" in mock_slurm.poll_status().explanation
        and "bug in hpcval" in mock_slurm.poll_status().explanation
    )


def test_missing_log_is_reported_as_an_unreachable_store(mock_slurm):
    mock_slurm.create_job()
    mock_slurm.set_queue(("7", "FAILED", "JobLaunchFailure", "token7x"))
    assert "store must be mounted" in mock_slurm.poll_status().explanation


def test_reused_job_id_is_not_matched(mock_slurm):
    mock_slurm.create_job()
    mock_slurm.set_queue(("7", "RUNNING", "None", "other-token"))
    assert mock_slurm.poll_status().state == "GONE"


def test_job_running_on_another_cluster_cannot_be_cancelled(mock_slurm):
    job = mock_slurm.create_job()
    write_state(mock_slurm.store, "run", RunState("plan", "run.toml", "validating", "far", 1, "7"))
    with pytest.raises(InputError, match="cancel it there"):
        cancel_job(job)
    assert mock_slurm.poll_status().state == "RUNNING"


def test_job_is_active_while_squeue_fails(mock_slurm):
    # A preempted job leaves this record.
    save_exit_record(mock_slurm.create_job().run_directory, "7", ExitRecord("CANCELLED", "", 0))
    (mock_slurm.directory / "squeue.out").unlink()
    assert (mock_slurm.poll_status().state, mock_slurm.poll_status().is_active) == ("UNKNOWN", True)


@pytest.mark.parametrize(("age_seconds", "state"), [(5, "SUBMITTED"), (1000, "GONE")])
def test_unconfirmed_job_is_gone_only_after_the_timeout(mock_slurm, age_seconds, state):
    mock_slurm.create_job(ids=[], submit_time=time.time() - age_seconds)
    assert mock_slurm.poll_status().state == state


def test_duplicate_job_number_is_rejected(mock_slurm):
    mock_slurm.create_job()
    with pytest.raises(InputError, match="just been submitted"):
        mock_slurm.create_job("8")
    assert mock_slurm.poll_status().job.ids == ["7"]


def test_untrusted_job_record_cannot_inject_escapes_or_paths(mock_slurm):
    job = mock_slurm.create_job(ids=["../../../../calls"], final_status=["FAILED", "\x1b]0;title\x07"])
    assert (
        "\x1b" not in "".join(format_status_table([mock_slurm.poll_status()]))
        and find_latest_log(job) is None
    )
    (log := job.run_directory / "logs/x.log").write_bytes(b"one\n\xff\x1b[2Jtwo\n")
    assert read_log_tail(log, 1) == "\ufffd?[2Jtwo"
