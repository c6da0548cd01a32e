"""Build the plan of a run."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import cast, get_args

from hpcval.batch.common.hashing import hash_values
from hpcval.batch.config.errors import attach_config_key
from hpcval.batch.config.run_file import Run, load_run, parse_run
from hpcval.batch.data.dataset import Dataset
from hpcval.batch.data.levels import restrict_levels
from hpcval.batch.data.loading import load_dataset
from hpcval.batch.experiment import pinned_plans
from hpcval.batch.experiment.data_history import DataHistory
from hpcval.batch.experiment.folds import (
    MAX_SPLIT_TABLE_ENTRIES,
    draw_folds,
    draw_inner_folds,
    read_fold_numbers,
)
from hpcval.batch.experiment.plan import InnerSearch, Plan
from hpcval.batch.experiment.row_metadata import RowMetadata
from hpcval.batch.experiment.spatial_defaults import add_spatial_defaults
from hpcval.batch.experiment.split_cache import load_or_draw_splits
from hpcval.batch.experiment.split_defaults import (
    apply_split_defaults,
    limit_default_fold_count,
    resolve_split_defaults,
)
from hpcval.batch.experiment.test_split import register_test_draw, split_off_test_set
from hpcval.batch.experiment.training_data import TrainingData
from hpcval.batch.experiment.unlabelled_data import UnlabelledBuilder, add_unlabelled_rows
from hpcval.batch.planner.candidates import CandidateBuilder, check_candidate_count, infer_task
from hpcval.batch.planner.checks import check_metric, check_target_magnitude
from hpcval.batch.planner.pretrained import PretrainedModels
from hpcval.batch.planner.search_rounds import extend_plan
from hpcval.batch.store.layout import RECORD_SUFFIX
from hpcval.engine.errors import InputError
from hpcval.engine.rows import Array
from hpcval.engine.scoring.metrics import DEFAULT_METRIC
from hpcval.engine.scoring.score_table import SelectionRule
from hpcval.engine.splitting.split_table import SplitTable

SECTIONS_WITHOUT_EFFECT_ON_FITS = {"select", "resources", "slurm", "study"}


def load_plan(path: Path, save: bool) -> Plan:
    """Return the plan of a run file, or a pinned plan. Without `save`, nothing is written to the store."""
    if path.suffix == RECORD_SUFFIX:
        return extend_plan(pinned_plans.open_plan(path, save))
    return build_plan(load_run(path), save)


def load_plan_for_browsing(path: Path, save: bool = False) -> Plan:
    """Like `load_plan`, but use the run's last pinned plan if its data files are missing."""
    if path.suffix == RECORD_SUFFIX:
        return extend_plan(pinned_plans.open_plan(path, save))
    run = load_run(path)
    missing_paths = [str(input_path) for input_path in run.input_paths if not input_path.exists()]
    if missing_paths and (plan_path := pinned_plans.find_last_plan(run)):
        plan = extend_plan(pinned_plans.open_plan(plan_path, save))
        pinned_config, ignored = (
            parse_run(plan.run.text, plan.run.path).config,
            SECTIONS_WITHOUT_EFFECT_ON_FITS,
        )
        is_unchanged = pinned_config.model_dump(exclude=ignored) == run.config.model_dump(exclude=ignored)
        # These two keys are not part of a dump, since they do not affect the dataset.
        is_unchanged &= all(
            getattr(pinned_config.data, key) == getattr(run.config.data, key)
            for key in ("positive", "unlabelled_path")
        )
        if is_unchanged:
            run = apply_split_defaults(pinned_plans.identify_run(run, save=False), plan.split_defaults)
            note = f"{', '.join(missing_paths)} is missing, so this run uses the store's copy of the data."
            plan = replace(plan, run=run, notes=(*plan.notes, note))
            return override_selection(
                replace(plan, metric_name=plan.run_file_metric.name), None, run.config.select.rule
            )
    return build_plan(run, save)


def build_plan(
    run: Run,
    save: bool,
    build_folds: Callable[[Dataset, Array], SplitTable] | None = None,
    build_unlabelled: UnlabelledBuilder | None = None,
) -> Plan:
    """Load the data, draw the splits and resolve the candidates. With `save`, cache data and splits.

    `build_folds` maps the dataset and its non-test indices to folds that replace those of [validation].
    `build_unlabelled` replaces the unlabelled rows of [data].
    """
    check_candidate_count(run)
    dataset = load_dataset(run.config.data, run.directory, run.store, infer_task(run), save=save)
    plan = plan_splits(pinned_plans.identify_run(run, save), dataset, save, build_folds)
    return extend_plan(add_candidates(add_unlabelled_rows(plan, save, build_unlabelled)))


def plan_splits(
    run: Run,
    dataset: Dataset,
    save: bool,
    build_folds: Callable[[Dataset, Array], SplitTable] | None = None,
    history: DataHistory | None = None,
) -> Plan:
    """Return the plan of `run` on `dataset`, with its test set and folds but no candidates."""
    config = run.config
    with attach_config_key(run.path, "data"):
        check_target_magnitude(dataset.rows)
    metadata = RowMetadata.from_dataset(dataset, config.validation.duplicates == "group")
    defaults, notes = add_spatial_defaults(run, dataset, metadata, resolve_split_defaults(run, metadata))
    resolved_run = apply_split_defaults(run, defaults)
    with attach_config_key(run.path, "test"):
        test_split, non_test_indices = split_off_test_set(resolved_run, dataset, metadata, save, history)
    if test_split and test_split.dataset is dataset:
        dataset = restrict_levels(dataset, non_test_indices, run.store if save else None)
        test_split = replace(test_split, dataset=dataset)
    metadata = metadata.select_fold_rows(config.validation, non_test_indices)
    defaults = limit_default_fold_count(resolved_run, metadata, defaults)
    run = apply_split_defaults(run, defaults)
    with attach_config_key(run.path, "validation"):
        groups = metadata.resolve_groups(run.config.validation)
        training_data = TrainingData.from_dataset(dataset, non_test_indices, groups, run, save)
        fold_numbers = _read_predefined_folds(run, dataset, non_test_indices)
        splits, inner_splits = (
            (build_folds(dataset, non_test_indices), None)
            if build_folds
            else _load_or_draw_folds(run, metadata, fold_numbers, training_data.key, save)
        )
    with attach_config_key(run.path, "search", "race"):
        config.search.check_folds(run.config.validation, len(splits))
    return Plan(
        run=run,
        dataset=dataset,
        test_split=test_split,
        non_test_indices=non_test_indices,
        training_data=training_data,
        row_metadata=metadata,
        splits=splits,
        inner_splits=inner_splits,
        candidates=(),
        metric_name=DEFAULT_METRIC[dataset.rows.task].name,
        rule=config.select.rule,
        has_weighted_scores=dataset.rows.weights is not None,
        notes=(*notes, *register_test_draw(run, test_split, save)),
        split_defaults=defaults,
    ).open_user_scores()


def add_candidates(plan: Plan) -> Plan:
    """Return the result of `plan_splits` with the first candidates and the metric of its run."""
    run, task = plan.run, plan.dataset.rows.task
    pretrained = PretrainedModels(run, plan.dataset, plan.non_test_indices, plan.test_split)
    builder = CandidateBuilder(run, plan.training_data, plan.dataset.schema, pretrained)
    candidates, trials = builder.build_candidates(
        lambda space, seed: run.search_strategy.propose_initial_points(space, task, seed)
    )
    plan = replace(plan, candidates=candidates, trials=trials, pretrained_models=pretrained.arrays_by_key)
    if trials and plan.inner_splits:
        plan = replace(plan, inner_searches=[InnerSearch(candidates, trials)] * len(plan.splits))
    with attach_config_key(run.path, "select", "metric"):
        return override_selection(plan, run.config.select.metric, None)


def override_selection(plan: Plan, metric: str | None, rule: str | None) -> Plan:
    """Return `plan` with another selection metric or rule. None keeps the current one."""
    new_metric = plan.get_metric(metric) if metric else plan.metric
    check_metric(new_metric, plan)
    if rule not in (None, *get_args(SelectionRule)):
        raise InputError(f"{rule!r} is not a rule; choose from {', '.join(get_args(SelectionRule))}")
    return replace(plan, metric_name=new_metric.name, rule=cast(SelectionRule, rule or plan.rule))


def _read_predefined_folds(run: Run, dataset: Dataset, non_test_indices: Array) -> Array | None:
    file_name = run.config.validation.file
    return read_fold_numbers(run.resolve_file(file_name), dataset, non_test_indices) if file_name else None


def _load_or_draw_folds(
    run: Run, metadata: RowMetadata, fold_numbers: Array | None, data_key: str, save: bool
) -> tuple[SplitTable, SplitTable | None]:
    """Return the outer folds, and the inner folds if the validation is nested."""
    section, seed, row_count = run.config.validation, run.config.seed, len(metadata)
    scheme = section.model_dump(
        exclude_defaults=True, exclude={"file", "nested", "inner_folds", "duplicates"}
    )
    if metadata.duplicate_groups is not None:
        scheme["duplicates"] = hash_values(metadata.duplicate_groups)
    parameters = {"rows": data_key, "validation": scheme, "numbers": hash_values(fold_numbers), "seed": seed}

    def draw_outer() -> SplitTable:
        return SplitTable.from_splits(row_count, draw_folds(section, metadata, seed, fold_numbers))

    def draw_inner() -> SplitTable:
        training_indices = (outer.get_training_indices(fold_index) for fold_index in range(len(outer)))
        return SplitTable.from_splits(row_count, draw_inner_folds(section, metadata, training_indices, seed))

    outer = load_or_draw_splits(run.store, parameters, draw_outer, save)
    if not section.nested:
        return outer, None
    if len(outer) * row_count > MAX_SPLIT_TABLE_ENTRIES:
        raise InputError(f'nested = true is too large with {len(outer):,} folds; use scheme = "kfold"')
    inner_parameters = parameters | {"inner_folds": section.inner_folds}
    return outer, load_or_draw_splits(run.store, inner_parameters, draw_inner, save)
