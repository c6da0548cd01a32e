"""Reading job logs for display."""

import os
import re
from pathlib import Path

from hpcval.batch.jobs.records import Job
from hpcval.batch.store.layout import LOG_SUFFIX

MAX_TAIL_BYTES = 2**18
RESTART_MESSAGE = "The job was requeued; starting time slot"
"""The supervisor logs this, followed by the slot number, because all time slots append to one log."""


def find_latest_log(job: Job) -> Path | None:
    """Return the most recently modified log of `job`, or None if the job has not started."""
    return max(job.list_part_files(LOG_SUFFIX), key=lambda path: path.stat().st_mtime, default=None)


def read_log_tail(path: Path, line_count: int = 200) -> str:
    """Return the last `line_count` lines of the log, without control characters."""
    with path.open("rb") as log:
        log.seek(max(0, os.fstat(log.fileno()).st_size - MAX_TAIL_BYTES))
        text = log.read().decode(errors="replace")
    return "\n".join(replace_control_characters(text).splitlines()[-line_count:])


def read_current_slot_tail(path: Path, line_count: int) -> str:
    """Return `read_log_tail` without the lines of earlier time slots."""
    return read_log_tail(path, line_count).rpartition(RESTART_MESSAGE)[2]


def replace_control_characters(text: str) -> str:
    """Replace control characters with "?", so that an untrusted store cannot inject terminal escapes."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "?", text)
