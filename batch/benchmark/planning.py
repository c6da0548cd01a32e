"""Build a benchmark's plans. Each dataset is loaded once, and the methods of a draw share its rows."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from hpcval.batch.benchmark.definition import Benchmark, Member
from hpcval.batch.benchmark.pinning import continue_searches, share_training_data
from hpcval.batch.common.hashing import hash_values
from hpcval.batch.config.benchmark_file import BenchmarkFile, DatasetEntry
from hpcval.batch.config.errors import ConfigError, ConfigIssue
from hpcval.batch.config.run_file import Run
from hpcval.batch.data.loading import load_dataset
from hpcval.batch.experiment.data_history import DataHistory
from hpcval.batch.experiment.pinned_plans import identify_run
from hpcval.batch.experiment.plan import Plan
from hpcval.batch.experiment.split_defaults import apply_split_defaults
from hpcval.batch.experiment.test_split import is_forward_test_set
from hpcval.batch.experiment.training_data import TrainingData
from hpcval.batch.experiment.unlabelled_data import add_unlabelled_rows
from hpcval.batch.planner.candidates import (
    check_candidate_count,
    find_unused_keys,
    find_unused_preprocess_keys,
    infer_task,
)
from hpcval.batch.planner.plan_builder import add_candidates, plan_splits
from hpcval.batch.store.input_versions import read_input_versions
from hpcval.batch.store.layout import BENCHMARK_KEY_PREFIX


def build_benchmark(file: BenchmarkFile, save: bool) -> Benchmark:
    """Load the data, draw the splits and resolve the candidates. Without `save`, nothing is written."""
    check_candidate_count(file.run)
    run = identify_run(file.run, save)
    run = replace(run, input_versions=read_input_versions(file.input_paths, run.directory))
    draws = [
        (entry.label, draw, plans)
        for entry in file.datasets
        for draw, plans in zip(entry.draws, _plan_draws(entry, run, save), strict=True)
    ]
    method_labels = _label_methods(draws[0][2])
    members = [
        Member(dataset_label, draw, method_label, plan)
        for dataset_label, draw, plans in draws
        for method_label, plan in zip(method_labels, plans, strict=True)
    ]
    key = hash_values(
        run.text,
        [version["hash"] for version in run.input_versions.values()],
        [(member.plan.search_key, member.test_split.key) for member in members],
    )
    return continue_searches(Benchmark(run, BENCHMARK_KEY_PREFIX + key, members))


def _plan_draws(entry: DatasetEntry, benchmark_run: Run, save: bool) -> Iterator[list[Plan]]:
    """Yield the plan of every method, for each draw."""
    run, method_indices = entry.run, range(len(entry.run.search_spaces))
    with entry.locate_errors():
        dataset = load_dataset(run.config.data, run.directory, run.store, infer_task(run), save=save)
        task = dataset.rows.task
        if issues := find_unused_preprocess_keys(run, task):
            raise ConfigError(run.path, issues)
    unused_keys = [
        {str(issue.key[-1]) for issue in find_unused_keys(space.preprocess, task, ())}
        for space in run.search_spaces
    ]
    shared_data: dict[str, TrainingData] = {}
    history = DataHistory(run.store, dataset)
    for draw in entry.draws:
        method_runs = [
            replace(
                entry.derive_run(draw, index, unused_keys[index]),
                stored_name=benchmark_run.name,
                is_benchmark_member=True,
            )
            for index in method_indices
        ]
        with entry.locate_errors():
            # The buffer covers the windows of all methods.
            split_run = replace(method_runs[0], search_spaces=run.search_spaces)
            base_plan = share_training_data(
                plan_splits(split_run, dataset, save, history=history), shared_data, save
            )
            if len(entry.draws) > 1 and is_forward_test_set(base_plan.run.config):
                message = "has no effect, since a forward test set is always the latest rows; set it to 1"
                raise ConfigError(run.path, [ConfigIssue(("test", "repeats"), message)])
        plans = []
        for index, method_run in enumerate(method_runs):
            with entry.locate_errors(index):
                resolved_run = apply_split_defaults(method_run, base_plan.split_defaults)
                plans.append(add_candidates(add_unlabelled_rows(replace(base_plan, run=resolved_run), save)))
        yield plans


def _label_methods(plans: Sequence[Plan]) -> list[str]:
    """Return distinct labels. A default label that several methods have is numbered."""
    labels = [plan.model_labels[0] for plan in plans]
    counts = Counter(labels)
    for index, plan in enumerate(plans):
        if counts[labels[index]] > 1 and not plan.run.search_spaces[0].label:
            while labels[index] in counts:
                labels[index] += f" #{index + 1}"
    return labels
