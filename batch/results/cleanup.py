"""Measure the disk usage of a store's runs, and remove what no other run needs."""

import re
import shutil
import time
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from hpcval.batch.results.references import find_dependent_runs, find_references
from hpcval.batch.store import layout
from hpcval.batch.store.run_identity import separate_format_1_runs
from hpcval.engine.errors import InputError, suggest_name

MIN_ORPHAN_AGE_SECONDS = 86400
"""A more recent file may belong to a process that has no run, such as a study."""

# A store may be a project directory with its own results/ and runs/, so only these names are removed.
KEYED_NAME = re.compile(r"[0-9a-f]{32}(-\d+|\.h5)?")
TEMPORARY_NAME = re.compile(r"\.[0-9a-f]{16}\.tmp")


class DiskUsage(NamedTuple):
    run_name: str
    exclusive_bytes: int
    """What removing the run would free."""
    shared_bytes: int
    """Predictions, models and study charts that other runs also reference."""


def measure_disk_usage(store: Path) -> list[DiskUsage]:
    references = find_references(store)
    counts = Counter(path for run in references.values() for path in run.protected_paths)
    return [
        DiskUsage(
            run_name,
            measure_size(path for path in run.paths if counts[path] == 1),
            measure_size(path for path in run.paths if counts[path] > 1),
        )
        for run_name, run in references.items()
    ]


def check_run_name(store: Path, run_name: str) -> None:
    if run_name not in (run_names := layout.list_run_names(store)):
        hint = (
            suggest_name(run_name, run_names) if run_names else "name its run file, or its store with --store"
        )
        raise InputError(f"{store}: there is no run {run_name!r}; {hint}")


def check_no_dependent_runs(store: Path, run_name: str) -> None:
    if dependent_names := find_dependent_runs(store, run_name):
        raise InputError(
            f"{run_name} is not removed, because `start_from` names it in {', '.join(dependent_names)}; "
            "remove or edit those runs first, or add --force"
        )


def remove_run(store: Path, run_name: str) -> int:
    """Remove a run, keeping datasets, splits and the test-set log. Return the bytes freed.

    The run's plans and origin are removed last, so that an interrupted removal can be repeated.
    """
    check_run_name(store, run_name)
    separate_format_1_runs(store, run_name)
    references, run_directory = find_references(store), layout.get_run_directory(store, run_name)
    if run_name not in references:
        raise InputError(f"{run_directory}: hpcval did not create this directory, so it is not removed")
    paths = references.pop(run_name).paths
    exclusive_paths = paths.difference(*(run.protected_paths for run in references.values()), [run_directory])
    last_paths = [layout.get_plans_directory(run_directory), layout.get_origin_path(run_directory)]
    run_files = [path for path in run_directory.iterdir() if path not in last_paths]
    return _remove_paths([*exclusive_paths, *run_files, *last_paths]) + _remove_paths([run_directory])


def remove_orphans(store: Path) -> int:
    return _remove_paths(find_orphans(store))


def find_orphans(store: Path) -> list[Path]:
    """Return old paths that no run references: checkpoints, study results, inputs and temporary files."""
    referenced_paths = set().union(*(run.protected_paths for run in find_references(store).values()))
    directories = [
        layout.get_checkpoints_directory(store),
        layout.get_models_directory(store),
        *(
            layout.get_prediction_inputs_directory(layout.get_run_directory(store, name))
            for name in layout.list_run_names(store)
        ),
    ]
    entries = [path for directory in directories for path in directory.glob("*")]
    entries += layout.list_keyed_directories(store)
    unreferenced = [
        path for path in entries if KEYED_NAME.fullmatch(path.name) and path not in referenced_paths
    ]
    unreferenced += [path for path in store.rglob(".*.tmp") if TEMPORARY_NAME.fullmatch(path.name)]
    orphans = set()
    for path in unreferenced:
        with suppress(FileNotFoundError):
            if time.time() - path.lstat().st_mtime > MIN_ORPHAN_AGE_SECONDS:
                orphans.add(path)
    return sorted(path for path in orphans if orphans.isdisjoint(path.parents))


def measure_size(paths: Iterable[Path]) -> int:
    """Return the total bytes of the files at and under `paths`."""
    total_bytes = 0
    for file in (file for path in paths for file in (path, *path.rglob("*"))):
        with suppress(FileNotFoundError):
            total_bytes += 0 if file.is_dir() else file.lstat().st_size
    return total_bytes


def _remove_paths(paths: list[Path]) -> int:
    freed_bytes = measure_size(paths)
    for path in paths:
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
    return freed_bytes
