"""Which files of a store each run refers to, and which runs depend on another."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from hpcval.batch.common.hashing import hash_values
from hpcval.batch.common.paths import resolve_path
from hpcval.batch.config.toml_files import parse_toml, read_text
from hpcval.batch.experiment.candidate import Candidate
from hpcval.batch.store import hdf5, layout
from hpcval.batch.store.run_identity import find_run_name, list_plans, read_origin
from hpcval.engine.errors import InputError


class RunReferences(NamedTuple):
    paths: set[Path]
    """The run's directory, and the predictions, models and study charts of its readable plans."""
    protected_paths: set[Path]
    """What the removal of another run must keep: `paths`, or everything if a plan is damaged."""


def compute_study_key(
    spec_key: str, candidates: Sequence[Candidate], metric_name: str, rule: str, run_file_text: str
) -> str:
    """Return the key of the directory that holds a plan's study charts."""
    document = parse_toml(run_file_text, Path())
    is_race, seed = document.get("search", {}).get("race", False), document.get("seed", 0)
    return hash_values(
        spec_key, [candidate.key for candidate in candidates], metric_name, rule, is_race, seed
    )


def find_references(store: Path) -> dict[str, RunReferences]:
    """Return the references by run name. They come from listings, so none lies outside the store."""
    directories = layout.list_keyed_directories(store)
    models = hdf5.read_intact_metadata(layout.list_model_files(store))
    references = {}
    for run_name in layout.list_run_names(store):
        run_directory = layout.get_run_directory(store, run_name)
        if not layout.is_run_directory(run_directory):
            continue
        paths, plan_paths = {run_directory}, list_plans(store, run_name)
        plans = hdf5.read_intact_metadata(plan_paths)
        for plan in plans.values():
            keys = _list_directory_keys(plan)
            paths |= {path for path in directories if path.name in keys}
            paths |= {
                path
                for path, model in models.items()
                if model["sample"] == plan["sample"] and model["candidate"] in plan["candidates"]
            }
        has_damaged_plan = len(plans) < len(plan_paths)
        references[run_name] = RunReferences(
            paths, {*paths, *directories, *models} if has_damaged_plan else paths
        )
    return references


def find_dependent_runs(store: Path, run_name: str) -> list[str]:
    """Return the other runs whose run files start from the final model of `run_name`."""
    dependent_names = []
    for other_name in layout.list_run_names(store):
        plans = hdf5.read_intact_metadata(list_plans(store, other_name))
        if other_name != run_name and any(plan["models"] for plan in plans.values()):
            origin = read_origin(store, other_name)
            run_file = origin.find_run_file(store) if origin else None
            if run_file and _may_start_from(store, run_file, next(iter(plans.values()))["text"], run_name):
                dependent_names.append(other_name)
    return dependent_names


def _list_directory_keys(plan: Mapping[str, Any]) -> set[str]:
    candidates = [Candidate.from_record(record) for record in plan["candidates"]]
    study_key = compute_study_key(
        plan["validations"][0],
        candidates,
        plan["metric"] + plan.get("metric_source", ""),
        plan["rule"],
        plan["text"],
    )
    return {*plan["validations"], study_key}


def _may_start_from(store: Path, run_file: Path, pinned_text: str, source_name: str) -> bool:
    """Return whether a [[model]] of `run_file`, or else of `pinned_text`, names the run `source_name`."""
    document = parse_toml(pinned_text, run_file)
    with suppress(InputError):
        document = parse_toml(read_text(run_file), run_file)
    paths = (resolve_path(run_file.parent, name) for name in _list_strings(document.get("model")))
    return any(path.suffix and find_run_name(store, path) == source_name for path in paths)


def _list_strings(value: Any) -> list[str]:
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return [string for item in items for string in _list_strings(item)]
    return [value] if isinstance(value, str) else []
