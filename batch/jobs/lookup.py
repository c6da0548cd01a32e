"""Resolving command-line arguments to stores, runs and jobs."""

from pathlib import Path

from hpcval.batch.common.paths import DEFAULT_STORE_NAME, resolve_path
from hpcval.batch.config.toml_files import parse_toml, read_text
from hpcval.batch.jobs.records import Job
from hpcval.batch.jobs.registry import load_jobs
from hpcval.batch.results.cleanup import check_run_name
from hpcval.batch.store.layout import list_run_names
from hpcval.batch.store.run_identity import find_run_name, read_origin
from hpcval.engine.errors import InputError


def read_store_path(run_file: Path) -> Path:
    """Return the store of `run_file` without validating the file, so that its jobs can always be found."""
    try:
        store = parse_toml(read_text(run_file), run_file).get("store", DEFAULT_STORE_NAME)
    except InputError:
        store = DEFAULT_STORE_NAME
    return resolve_path(run_file.parent, str(store))


def resolve_stores(store: Path | None) -> list[Path]:
    """Return `[store]`, or by default the existing stores of the working directory and its run files."""
    if store:
        if not store.is_dir():
            raise InputError(f"{store}: there is no such store; check the path")
        return [store]
    stores = [Path(DEFAULT_STORE_NAME), *map(read_store_path, sorted(Path().glob("*.toml")))]
    return _deduplicate_paths([path for path in stores if path.is_dir()])


def resolve_run(argument: str, store: Path | None) -> tuple[Path, str]:
    """Return `(store, run_name)` for `argument`, a run file or run name. The run must be in a store."""
    path = Path(argument)
    is_run_file = path.suffix == ".toml" or path.is_file()
    if store or not is_run_file:
        stores = resolve_stores(store)
    else:
        stores = [read_store_path(path)]
        if not path.is_file() and path.parent == Path():  # A deleted run file may have named any store.
            stores += resolve_stores(None)
    runs = [
        (candidate, find_run_name(candidate, path) if is_run_file else argument)
        for candidate in _deduplicate_paths(stores) or [Path(DEFAULT_STORE_NAME)]
    ]
    matches = [(candidate, name) for candidate, name in runs if name in list_run_names(candidate)]
    if len(matches) > 1:
        raise InputError(f"several stores have a run {matches[0][1]!r}; choose one with --store")
    run_store, run_name = (matches or runs)[0]
    if is_run_file and run_name != path.stem and not matches:
        raise InputError(
            f"{run_store}: there is no run of {path}; the run {path.stem!r} belongs to another run file"
        )
    check_run_name(run_store, run_name)
    if not is_run_file:
        _check_name_is_unambiguous(run_store, run_name)
    return run_store, run_name


def _check_name_is_unambiguous(store: Path, run_name: str) -> None:
    """Raise InputError if `run_name` could also mean a run file in the working directory."""
    local_file, origin = Path(f"{run_name}.toml"), read_origin(store, run_name)
    is_local_run = local_file.is_file() and read_store_path(local_file).resolve() == store.resolve()
    if origin and is_local_run and find_run_name(store, local_file) != run_name:
        raise InputError(
            f"the run {run_name!r} belongs to {origin.find_run_file(store) or origin.absolute_path}, "
            f"and not to ./{local_file}; name the run file that you mean, with --store if it is deleted"
        )


def resolve_jobs(argument: str | None, store: Path | None) -> list[Job]:
    """Return the jobs for `argument` (a job id, run file or run name; None for all), oldest first."""
    if argument is None or argument.isdecimal():
        jobs = [job for path in resolve_stores(store) for job in load_jobs(path)]
        jobs.sort(key=lambda job: job.submit_time)
        if argument is None:
            return jobs
        if matches := [job for job in jobs if argument in job.ids]:
            return matches
    run_file = Path(argument)
    if run_file.is_file():
        store = store or read_store_path(run_file)
        return load_jobs(store, find_run_name(store, run_file))
    return load_jobs(*resolve_run(argument, store))


def _deduplicate_paths(paths: list[Path]) -> list[Path]:
    return list({path.resolve(): path for path in paths}.values())
