"""The parent process inside a job: forwards signals, requeues the job, and writes the exit record."""

import os
import signal
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from hpcval.batch.common.hashing import hash_values
from hpcval.batch.jobs.logs import RESTART_MESSAGE
from hpcval.batch.jobs.records import ExitRecord, save_exit_record
from hpcval.batch.jobs.registry import create_backend
from hpcval.batch.jobs.status import RESUBMIT_HINT
from hpcval.batch.store import hdf5, layout
from hpcval.batch.store.permissions import inherit_permissions
from hpcval.engine.errors import InputError
from hpcval.engine.text import format_count
from hpcval.version import VERSION

TIME_WARNING_EXIT_CODE = 128 + signal.SIGUSR1
INPUT_ERROR_EXIT_CODE = 2
TERMINATED_EXIT_CODE = 128 + signal.SIGTERM
KILLED_EXIT_CODE = 128 + signal.SIGKILL
KILLED_EXPLANATION = (
    f"A process was killed, usually because it ran out of memory or its node failed. {RESUBMIT_HINT}"
)
NO_PROGRESS_EXPLANATION = "No progress was saved in one time slot, so the job was not requeued. Raise `time`."


def supervise_command(
    plan_path: Path, command: Sequence[str], script_version: str, max_requeue_count: int, part: str
) -> int:
    """Run `command` and return the job's exit code.

    `script_version` is the hpcval version that submitted the job. `part` names the log of a local job; it
    is empty under Slurm, where the job id names the log.
    """
    forwarder = _SignalForwarder()
    backend = create_backend(is_local=bool(part))
    environment = backend.read_environment(part)
    run_directory, store = layout.get_owning_run_directory(plan_path), layout.get_owning_store(plan_path)

    def record_exit(state: str, explanation: str = "") -> None:
        if explanation:
            print(explanation, flush=True)
        with suppress(hdf5.StoreError):
            save_exit_record(run_directory, environment.part, ExitRecord(state, explanation, time.time()))

    def requeue_job(end_state: str, cause: str, progress_message: str) -> None:
        """Requeue the job, or record `end_state` if that is not possible."""
        if slot_number > max_requeue_count:
            slots = format_count(slot_number, "time slot")
            record_exit(end_state, f"{cause} and has used its {slots}. {RESUBMIT_HINT} Or raise `requeues`.")
            return
        record_exit("REQUEUED", f"{progress_message} and the work is saved; requeueing.")
        try:
            backend.requeue(environment.part)
        except InputError as error:
            record_exit(end_state, f"{cause} and could not be requeued ({error}). {RESUBMIT_HINT}")

    slot_number = environment.restart_count + 1
    if slot_number > 1:
        print(f"{RESTART_MESSAGE} {slot_number}.", flush=True)
    if script_version != VERSION:
        record_exit(
            "FAILED", f"This job is for hpcval {script_version}, but {VERSION} is installed. Submit again."
        )
        return INPUT_ERROR_EXIT_CODE
    _prepare_part_files(run_directory, environment.part)
    try:
        _verify_pinned_inputs(run_directory, command)
    except hdf5.DamagedFileError as error:
        record_exit("FAILED", str(error))
        return INPUT_ERROR_EXIT_CODE
    initial_work = _fingerprint_saved_work(store)
    exit_code = forwarder.run_command(command)
    if exit_code == 0:
        record_exit("COMPLETED")
    elif forwarder.received_signals - {signal.SIGUSR1}:
        record_exit("CANCELLED")
    elif exit_code != TIME_WARNING_EXIT_CODE and not forwarder.received_signals:
        # With GraceTime, Slurm sends SIGTERM to the tasks only. Before 24.05, it does not requeue a job
        # that exits within that time.
        if exit_code != INPUT_ERROR_EXIT_CODE and backend.is_preempted(environment.part):
            requeue_job("PREEMPTED", "The job was preempted", f"Time slot {slot_number} was preempted")
        elif exit_code == TERMINATED_EXIT_CODE:
            record_exit("CANCELLED")
        else:
            record_exit("FAILED", KILLED_EXPLANATION if exit_code == KILLED_EXIT_CODE else "")
    elif _fingerprint_saved_work(store) <= initial_work:
        record_exit("TIMEOUT", NO_PROGRESS_EXPLANATION)
    else:
        requeue_job("TIMEOUT", "The job reached its time limit", f"Time slot {slot_number} is ending")
    return exit_code


def _prepare_part_files(run_directory: Path, part: str) -> None:
    """Delete the previous time slot's exit record, and apply the umask to the log, which Slurm does not."""
    umask = os.umask(0)
    os.umask(umask)
    with suppress(OSError):
        layout.get_exit_record_path(run_directory, part).unlink(missing_ok=True)
        layout.get_log_path(run_directory, part).chmod(0o666 & ~umask)
        inherit_permissions(layout.get_log_path(run_directory, part))


def _verify_pinned_inputs(run_directory: Path, command: Sequence[str]) -> None:
    for path in map(Path, command):
        if path.parent.parent == layout.get_prediction_inputs_directory(run_directory):
            from hpcval.batch.jobs.prediction_inputs import verify_prediction_input  # Slow to import.

            verify_prediction_input(path)


def _fingerprint_saved_work(store: Path) -> set[str]:
    """Return one identifier per result file, final model and checkpoint in `store`.

    Checkpoints are identified by content, because a task that makes no progress rewrites the same one.
    """
    fingerprints = {path.name for path in layout.list_result_and_model_files(store)}
    for path in layout.list_checkpoint_files(store):
        with suppress(OSError, hdf5.StoreError):  # The checkpoint may belong to another run.
            fingerprints.add(hash_values(path.parent.name, *hdf5.read_record(path).arrays.values()))
    return fingerprints


class _SignalForwarder:
    """Forwards signals to a child process, including those that arrive before the child starts.

    The handlers are installed on construction, because an unhandled SIGUSR1 would terminate the job.
    """

    def __init__(self) -> None:
        self.received_signals: set[int] = set()
        self._process: subprocess.Popen[bytes] | None = None
        for signal_number in (signal.SIGUSR1, signal.SIGTERM, signal.SIGINT):
            signal.signal(signal_number, self._forward_signal)

    def run_command(self, command: Sequence[str]) -> int:
        """Run `command` and return its exit code, using the shell's conventions."""
        try:
            self._process = subprocess.Popen(command)
        except OSError as error:
            hint = "fix `launcher` or `modules` in [slurm]"
            print(f"hpcval: {command[0]}: {error.strerror}; {hint}", flush=True)
            return 127
        for signal_number in tuple(self.received_signals):
            self._process.send_signal(signal_number)
        return_code = self._process.wait()
        return 128 - return_code if return_code < 0 else return_code

    def _forward_signal(self, signal_number: int, _frame: object) -> None:
        self.received_signals.add(signal_number)
        if self._process:
            self._process.send_signal(signal_number)
