"""Pinned benchmarks: a record that names the pinned plan of each member."""

from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from hpcval.batch.benchmark.definition import Benchmark, Member
from hpcval.batch.config.benchmark_file import parse_benchmark
from hpcval.batch.data.catalog import open_dataset
from hpcval.batch.experiment.pinned_plans import get_pinned_path, open_plan, restore_search, save_plan
from hpcval.batch.experiment.plan import Plan
from hpcval.batch.experiment.training_data import TrainingData
from hpcval.batch.planner.search_rounds import extend_plan
from hpcval.batch.store import hdf5, layout
from hpcval.batch.store.run_identity import list_plans
from hpcval.engine.errors import InputError


def save_benchmark(benchmark: Benchmark) -> Path:
    """Pin a benchmark that was built with `save`. Every command accepts the returned path as a run file."""
    path, run = get_pinned_path(benchmark), benchmark.run
    members = [
        {"dataset": dataset_label, "draw": draw, "method": method_label, "plan": save_plan(plan).stem}
        for dataset_label, draw, method_label, plan in benchmark.members
    ]
    if not hdf5.is_intact(path):
        hdf5.write_record(
            path,
            {
                "run_file": str(run.path.absolute()),
                "text": run.text,
                "inputs": run.input_versions,
                "members": members,
            },
        )
    return path


def open_benchmark(path: Path, save: bool) -> Benchmark:
    """Load a pinned benchmark, without its run file or data files."""
    metadata, path = hdf5.read_metadata(path), path.absolute()
    if "members" not in metadata or not layout.is_plan_path(path):
        raise InputError(f"{path}: is not a benchmark in a store; name the benchmark's .toml file")
    store, run_directory = layout.get_owning_store(path), layout.get_owning_run_directory(path)
    run = replace(
        parse_benchmark(metadata["text"], Path(metadata["run_file"])).run,
        store=store,
        stored_name=run_directory.name,
        input_versions=metadata["inputs"],
    )
    open_cached_dataset, members = cache(partial(open_dataset, store)), []
    shared_data: dict[str, TrainingData] = {}
    for record in metadata["members"]:
        plan = open_plan(layout.get_plan_path(run_directory, record["plan"]), save, open_cached_dataset)
        plan = share_training_data(plan, shared_data, save)
        members.append(Member(record["dataset"], record["draw"], record["method"], plan))
    return continue_searches(Benchmark(run, path.stem, members))


def share_training_data(plan: Plan, shared_data: dict[str, TrainingData], save: bool) -> Plan:
    """Return `plan` with the rows and the extracted features that earlier plans have put in `shared_data`."""
    dataset, row_indices, data = plan.dataset, plan.non_test_indices, plan.training_data
    if dataset.schema.is_scene and len(row_indices) < len(dataset.rows):
        if dataset.key not in shared_data:
            all_indices = np.arange(len(dataset.rows))
            shared_data[dataset.key] = TrainingData.from_dataset(dataset, all_indices, None, plan.run, save)
        all_pixels = shared_data[dataset.key]
        data = replace(data, extract_features=lambda params: all_pixels.get_rows(params).x[row_indices])
    key = f"{data.key} {data.rows.positive_index} {data.unlabelled and data.unlabelled.key}"
    return replace(plan, training_data=shared_data.setdefault(key, data))


def continue_searches(benchmark: Benchmark) -> Benchmark:
    """Return `benchmark` with each search that adds candidates at its first unfinished round."""
    if not any(plan.has_open_round for plan in benchmark.plans):
        return benchmark
    pinned_plans = hdf5.read_intact_metadata(list_plans(benchmark.run.store, benchmark.run.name))

    def count_finished_steps(path: Path) -> tuple[int, int]:
        return len(pinned_plans[path].get("trials", ())), path.stat().st_mtime_ns

    latest_paths = {
        pinned_plans[path].get("search"): path for path in sorted(pinned_plans, key=count_finished_steps)
    }
    return benchmark.replace_plans(
        extend_plan(restore_search(plan, latest_paths.get(plan.search_key))) for plan in benchmark.plans
    )
