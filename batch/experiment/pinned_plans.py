"""Pinned plans: a plan saved in the store. With the datasets that it names, it describes a whole run."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from hpcval.batch.common.provenance import collect_provenance
from hpcval.batch.config.run_file import SINGLE_RUN_REQUIRED, Run, parse_run
from hpcval.batch.data.catalog import open_dataset, open_unlabelled
from hpcval.batch.data.dataset import Dataset
from hpcval.batch.experiment.candidate import Candidate
from hpcval.batch.experiment.plan import InnerSearch, Plan
from hpcval.batch.experiment.row_metadata import RowMetadata
from hpcval.batch.experiment.split_defaults import apply_split_defaults
from hpcval.batch.experiment.test_split import TestSplit
from hpcval.batch.experiment.training_data import TrainingData
from hpcval.batch.experiment.unlabelled_data import attach_unlabelled_rows
from hpcval.batch.store import hdf5, layout
from hpcval.batch.store.input_versions import read_input_versions
from hpcval.batch.store.run_identity import claim_run_name, find_format_1_plans, find_run_name, list_plans
from hpcval.batch.store.run_state import read_state
from hpcval.engine.errors import InputError
from hpcval.engine.scoring.metric import Metric
from hpcval.engine.search.trial import Trial
from hpcval.engine.splitting.split_table import SplitTable


class Pinnable(Protocol):
    """What a job and a run's state refer to: a plan, or a benchmark."""

    @property
    def run(self) -> Run: ...

    @property
    def key(self) -> str: ...

    @property
    def candidates(self) -> Sequence[Candidate]: ...

    @property
    def metric(self) -> Metric: ...


def identify_run(run: Run, save: bool) -> Run:
    """Return `run` with its name in the store. With `save`, claim that name and read the input versions."""
    if not save:
        return replace(run, stored_name=find_run_name(run.store, run.path))
    return replace(
        run,
        stored_name=claim_run_name(run.store, run.path, run.text),
        input_versions=read_input_versions(run.input_paths, run.directory),
    )


def get_pinned_path(plan: Pinnable) -> Path:
    return layout.get_plan_path(layout.get_run_directory(plan.run.store, plan.run.name), plan.key)


def save_plan(plan: Plan) -> Path:
    """Pin a plan that was built with `save`. Every command accepts the returned path as a run file."""
    path, test_split = get_pinned_path(plan), plan.test_split
    if hdf5.is_intact(path) and not _has_other_inputs(path, plan.run):
        return path
    metadata: dict[str, object] = {
        "run_file": str(plan.run.path.absolute()),
        "text": plan.run.text,
        "inputs": plan.run.input_versions,
        "dataset": plan.dataset.key,
        "test": {"dataset": test_split.dataset.key, "sources": test_split.source_keys}
        if test_split
        else None,
        "sample": plan.training_data.key,
        "validations": [spec.key for spec in plan.specs],
        **_serialize_candidates(plan.candidates),
        "metric": plan.metric.name,
        "rule": plan.rule,
        "models": list(plan.pretrained_models),
        "notes": plan.notes,
        "provenance": collect_provenance(),
    }
    optional_metadata = {
        "defaults": plan.split_defaults,
        "trials": [trial.to_record() for trial in plan.trials],
        "inner_searches": [
            _serialize_candidates(candidates) | {"trials": [trial.to_record() for trial in trials]}
            for candidates, trials in plan.inner_searches
        ],
        "search": plan.search_key if plan.trials else None,
        "metric_source": plan.user_scores and plan.user_scores.source_digest,
        "weighted": plan.has_weighted_scores,
        "duplicates": plan.row_metadata.duplicate_groups is not None,
        "drawn": test_split.inherited_rows_key if test_split else None,
    }
    metadata |= {name: value for name, value in optional_metadata.items() if value}
    arrays = {"kept": plan.non_test_indices}
    if plan.training_data.rows.groups is not None:
        arrays["groups"] = plan.training_data.rows.groups
    if unlabelled := plan.training_data.unlabelled:
        metadata["unlabelled"], arrays["unlabelled_rows"] = unlabelled.dataset_key, unlabelled.row_indices
    if test_split:
        arrays["test"] = test_split.row_indices
    arrays |= hdf5.add_group_prefix("splits", plan.splits.to_arrays())
    if plan.inner_splits:
        arrays |= hdf5.add_group_prefix("inner", plan.inner_splits.to_arrays())
    for key, model_arrays in plan.pretrained_models.items():
        arrays |= hdf5.add_group_prefix(f"models/{key}", model_arrays)
    hdf5.write_record(path, metadata, arrays)
    return path


def open_plan(path: Path, save: bool, read_dataset: Callable[[str], Dataset] | None = None) -> Plan:
    """Load a pinned plan, without its run file or data files. `save` allows caching extracted features.

    `read_dataset` maps a key to the store's dataset. Several plans can share a cached one.
    """
    if path.name.startswith(layout.BENCHMARK_KEY_PREFIX):
        raise InputError(f"{path}: {SINGLE_RUN_REQUIRED}")
    metadata, arrays = hdf5.read_record(path)
    if "run_file" not in metadata or not layout.is_plan_path(path.absolute()):
        raise InputError(f"{path}: is neither a run file nor a plan in a store; name the run's .toml file")
    store = layout.get_owning_store(path.absolute())
    run = replace(
        parse_run(metadata["text"], Path(metadata["run_file"])),
        store=store,
        stored_name=layout.get_owning_run_directory(path.absolute()).name,
        input_versions=metadata.get("inputs", {}),
    )
    run = apply_split_defaults(run, metadata.get("defaults", {}))
    read_dataset = read_dataset or partial(open_dataset, store)
    dataset, test_split = read_dataset(metadata["dataset"]), None
    if test := metadata["test"]:
        test_dataset = dataset if test["dataset"] == dataset.key else read_dataset(test["dataset"])
        test_split = TestSplit(test_dataset, arrays["test"], tuple(test["sources"]), metadata.get("drawn"))
    inner_arrays = hdf5.extract_group("inner", arrays)
    row_metadata = RowMetadata.from_dataset(dataset, metadata.get("duplicates", False))
    plan = Plan(
        run=run,
        dataset=dataset,
        test_split=test_split,
        non_test_indices=arrays["kept"],
        training_data=TrainingData.from_dataset(dataset, arrays["kept"], arrays.get("groups"), run, save),
        row_metadata=row_metadata.select_fold_rows(run.config.validation, arrays["kept"]),
        splits=SplitTable.from_arrays(hdf5.extract_group("splits", arrays)),
        inner_splits=SplitTable.from_arrays(inner_arrays) if inner_arrays else None,
        candidates=_read_candidates(metadata, run),
        trials=_read_trials(metadata),
        inner_searches=_read_inner_searches(metadata, run),
        races_fold_scores="tables" not in metadata,
        metric_name=metadata["metric"],
        rule=metadata["rule"],
        pretrained_models={key: hdf5.extract_group(f"models/{key}", arrays) for key in metadata["models"]},
        notes=tuple(metadata.get("notes", ())),
        split_defaults=metadata.get("defaults", {}),
        has_weighted_scores=metadata.get("weighted", False),
    ).open_user_scores(metadata.get("metric_source"))
    if "unlabelled" in metadata:
        unlabelled = open_unlabelled(store, dataset, metadata["unlabelled"])
        plan = attach_unlabelled_rows(plan, unlabelled, arrays["unlabelled_rows"], save)
    return plan


def find_last_plan(run: Run) -> Path | None:
    """Return the pinned plan that the run file of `run` computed most recently."""
    run_name = find_run_name(run.store, run.path)
    if (state := read_state(run.store, run_name)) and not state.plan_key.startswith(
        layout.BENCHMARK_KEY_PREFIX
    ):
        return layout.get_plan_path(layout.get_run_directory(run.store, run_name), state.plan_key)
    return next(iter(list_plans(run.store, run_name) or find_format_1_plans(run.store, run.path)), None)


def restore_search(plan: Plan, path: Path | None = None) -> Plan:
    """Return `plan` with the rounds of the same search that `path`, or else the run's last plan, has."""
    if (path := path or find_last_plan(plan.run)) is None or not hdf5.is_intact(path):
        return plan
    metadata = hdf5.read_metadata(path)
    if metadata.get("search") != plan.search_key or len(metadata["trials"]) < len(plan.trials):
        return plan
    arrays = hdf5.read_record(path).arrays if metadata["models"] else {}
    return replace(
        plan,
        candidates=_read_candidates(metadata, plan.run),
        trials=_read_trials(metadata),
        inner_searches=_read_inner_searches(metadata, plan.run),
        pretrained_models={key: hdf5.extract_group(f"models/{key}", arrays) for key in metadata["models"]},
    )


def find_dataset_users(store: Path) -> dict[str, list[str]]:
    """Return, for each dataset key, the names of the runs whose plans need it."""
    users: dict[str, set[str]] = {}
    for run_name in layout.list_run_names(store):
        for metadata in hdf5.read_intact_metadata(list_plans(store, run_name)).values():
            users.setdefault(metadata["dataset"], set()).add(run_name)
            if metadata["test"]:
                users.setdefault(metadata["test"]["dataset"], set()).add(run_name)
    return {key: sorted(run_names) for key, run_names in users.items()}


def _has_other_inputs(path: Path, run: Run) -> bool:
    """Return whether the plan at `path` was pinned from files with other bytes, which parsed the same."""
    pinned_versions = hdf5.read_metadata(path).get("inputs", {})
    return any(
        version["hash"] != run.input_versions.get(name, version)["hash"]
        for name, version in pinned_versions.items()
    )


def _serialize_candidates(candidates: Sequence[Candidate]) -> dict[str, object]:
    return {
        "candidates": [candidate.to_record() for candidate in candidates],
        "tables": [candidate.model_indices for candidate in candidates],
    }


def _read_trials(metadata: dict[str, Any]) -> list[Trial]:
    return [Trial.from_record(record) for record in metadata.get("trials", ())]


def _read_inner_searches(metadata: dict[str, Any], run: Run) -> list[InnerSearch]:
    records = metadata.get("inner_searches", ())
    return [InnerSearch(_read_candidates(record, run), _read_trials(record)) for record in records]


def _read_candidates(metadata: dict[str, Any], run: Run) -> list[Candidate]:
    """A plan pinned by 0.1.0 lacks "tables", so its candidates belong to every table of their family."""
    spaces, records = run.search_spaces, metadata["candidates"]
    tables = metadata.get("tables") or [
        [space.model_index for space in spaces if space.family.name == record["family_name"]]
        for record in records
    ]
    return [
        Candidate.from_record(record).assign_tables(spaces[indices[0]], indices)
        for record, indices in zip(records, tables, strict=True)
    ]
