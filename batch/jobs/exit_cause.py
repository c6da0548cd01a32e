"""Why a job ended: the most specific cause among the scheduler's states, the logs and the exit records."""

import re
from collections.abc import Mapping, Sequence

from hpcval.batch.jobs.logs import read_current_slot_tail
from hpcval.batch.jobs.records import ExitRecord, Job, load_exit_records
from hpcval.batch.jobs.status import RESUBMIT_HINT, TERMINAL_STATES
from hpcval.batch.store.layout import LOG_SUFFIX
from hpcval.batch.store.run_state import RunState

UNSPECIFIC_STATES = ("COMPLETED", "FAILED", "CANCELLED")
"""A cancelled job can end as FAILED, and one part can be CANCELLED because another part failed."""
COMMON_LOG_PATTERNS = {
    r"oom[-_]kill|Out Of Memory|Exceeded .* memory limit|out of memory on rank": "OUT_OF_MEMORY",
}
"""Regular expressions for log messages, each with the terminal state that it implies."""
MISSING_LOG_EXPLANATION = (
    "The job could not write its log: the store must be mounted on the compute nodes and have free space. "
    + RESUBMIT_HINT
)
INTERNAL_ERROR_HINT = "This is a bug in hpcval or in the model's code; `hpcval log` shows the traceback."
SCANNED_LINE_COUNT = 20


def load_final_exit_record(job: Job) -> ExitRecord | None:
    """Return the exit record of the part that runs last, or None if it has none or was requeued."""
    prefixes = job.part_prefixes
    exit_record = load_exit_records(job).get(prefixes[-1]) if prefixes else None
    return exit_record if exit_record and exit_record.state != "REQUEUED" else None


def determine_exit_cause(
    job: Job,
    progress: RunState | None,
    scheduler_states: Sequence[str] = (),
    log_patterns: Mapping[str, str] = COMMON_LOG_PATTERNS,
) -> tuple[str, str]:
    """Return `(state, explanation)` for a job that has ended.

    `scheduler_states` are the states of the job's parts, if a scheduler still reports them.
    """
    final_record = load_final_exit_record(job)
    if (final_record and final_record.state == "COMPLETED") or set(scheduler_states) == {"COMPLETED"}:
        return "COMPLETED", ""

    exit_records = load_exit_records(job)
    logs, reported_states = [], list(scheduler_states)
    for path in job.list_part_files(LOG_SUFFIX):
        logs.append(read_current_slot_tail(path, SCANNED_LINE_COUNT))
        has_failed = path.stem in exit_records and exit_records[path.stem].state == "FAILED"
        for pattern, state in log_patterns.items():
            # The supervisor records a preemption as such, so the line belongs to an earlier time slot.
            if re.search(pattern, logs[-1]) and not (has_failed and state == "PREEMPTED"):
                reported_states.append(state)
    for state in reported_states:
        if state in TERMINAL_STATES and state not in UNSPECIFIC_STATES:
            return state, TERMINAL_STATES[state]
    if message := _find_error_message(progress, logs):
        return "FAILED", message

    failures = [record for record in exit_records.values() if record.state not in ("COMPLETED", "REQUEUED")]
    for failure in failures:
        if failure.explanation:
            return failure.state, failure.explanation
    if failures:
        state = failures[0].state
    else:
        state = next((state for state in ("FAILED", "CANCELLED") if state in reported_states), "GONE")
    return state, MISSING_LOG_EXPLANATION if state == "FAILED" and not logs else TERMINAL_STATES[state]


def _find_error_message(progress: RunState | None, logs: Sequence[str]) -> str | None:
    """Return the run's error message. With a full disk or in a job array, only the log has it."""
    if progress and progress.phase == "failed" and progress.message:
        first_line, *other_lines = progress.message.splitlines()
        if "Traceback" in progress.message:
            return f"{first_line} {other_lines[-1]}. {INTERNAL_ERROR_HINT}"
        return first_line
    messages = re.findall(r"^hpcval: (?!stopped by)(.*)", "\n".join(logs), re.MULTILINE)
    return messages[-1] if messages else None
