"""`hpcval verify`: check every file of a store against its checksums."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from hpcval.batch.jobs.logs import replace_control_characters
from hpcval.batch.jobs.prediction_inputs import verify_prediction_input
from hpcval.batch.jobs.registry import load_jobs
from hpcval.batch.store import hdf5, layout
from hpcval.engine.errors import InputError
from hpcval.engine.text import format_count

HINTS = {
    "datasets": "`hpcval batch` reads the data file again; for imported data, repeat `hpcval data import`",
    "studies": "run the study again",
    "ledger": "restore it from a backup; until then it counts as an evaluation of the test set",
    "jobs": "the job is no longer listed; if it is still active, stop it with `scancel` or `kill`",
    "logs": "the job's outcome is taken from its log",
    "queries": "submit the job again",
}
"""By the kind of file; `hpcval batch` recomputes the other kinds."""


class DamagedFile(NamedTuple):
    path: Path
    cause: str
    hint: str
    is_removable: bool
    """False for the records of how test sets were drawn and evaluated, which nothing can recompute."""


@dataclass
class Verification:
    """The result of checking a store."""

    store: Path
    verified_count: int = 0
    """The number of files that match their checksums."""
    unchecked_count: int = 0
    """The number of readable files of format 1, which have no checksums."""
    damaged_files: list[DamagedFile] = field(default_factory=list)

    def __str__(self) -> str:
        lines = [f"{file.path}: damaged ({file.cause}); {file.hint}." for file in self.damaged_files]
        summary = f"{self.store}: {format_count(self.verified_count, 'file')} intact"
        if self.unchecked_count:
            summary += f", {self.unchecked_count:,} readable but without checksums (format 1)"
        lines.append(f"{summary}, {len(self.damaged_files) or 'none'} damaged.")
        return replace_control_characters("\n".join(lines))


def verify_store(store: Path) -> Verification:
    """Read every record of `store`, and the inputs that it holds for `predict` jobs. Write nothing."""
    if not store.is_dir():
        raise InputError(f"{store}: there is no such store; check the path")
    verification = Verification(store)
    inputs = dict.fromkeys(_iter_prediction_inputs(store), "queries")
    for path, kind in (layout.list_records_with_kinds(store) | inputs).items():
        try:
            with suppress(FileNotFoundError):  # A running job may have merged or discarded it.
                if path in inputs:
                    verify_prediction_input(path)
                if path in inputs or hdf5.verify_record(path):
                    verification.verified_count += 1
                else:
                    verification.unchecked_count += 1
        except hdf5.DamagedFileError as error:
            hint = HINTS.get(kind, "`hpcval batch` writes it again if the run needs it")
            is_removable = kind not in ("ledger", "draws")
            verification.damaged_files.append(DamagedFile(error.path, error.cause, hint, is_removable))
        except OSError as error:
            hint = "check its permissions and the file system"
            verification.damaged_files.append(DamagedFile(path, f"unreadable: {error.strerror}", hint, False))
    return verification


def remove_damaged_files(verification: Verification) -> list[Path]:
    """Remove the damaged files that are removable, also from `verification`, and return their paths."""
    paths = [file.path for file in verification.damaged_files if file.is_removable]
    for path in paths:
        path.unlink(missing_ok=True)
    verification.damaged_files = [file for file in verification.damaged_files if not file.is_removable]
    return paths


def _iter_prediction_inputs(store: Path) -> Iterator[Path]:
    for job in load_jobs(store):
        if job.subcommand == "predict":
            submitted_path = Path(job.command[1])  # The store may have been moved since.
            directory = layout.get_prediction_inputs_directory(job.run_directory) / submitted_path.parent.name
            if any(directory.glob("*")):
                yield directory / submitted_path.name
