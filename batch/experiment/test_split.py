"""Draw or load the held-out test set that the [test] table describes."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from hpcval.batch.common.hashing import hash_file, hash_values
from hpcval.batch.config.run_file import Run, RunConfig, parse_run
from hpcval.batch.config.sections import TestSection
from hpcval.batch.data.dataset import Dataset
from hpcval.batch.data.loading import load_test_dataset
from hpcval.batch.experiment.data_history import DataHistory, EarlierDraw, compute_rows_key
from hpcval.batch.experiment.folds import check_groups_allow_forward_split
from hpcval.batch.experiment.lost_versions import (
    describe_lost_versions,
    describe_origin,
    find_lost_versions,
    find_uncontinued_version,
)
from hpcval.batch.experiment.row_metadata import RowMetadata
from hpcval.batch.experiment.split_cache import load_or_draw_record
from hpcval.batch.experiment.split_defaults import apply_split_defaults
from hpcval.batch.experiment.test_draw import draw_test_rows, extend_test_rows
from hpcval.batch.store import hdf5, layout
from hpcval.engine.errors import InputError
from hpcval.engine.rows import Array
from hpcval.engine.splitting.split_table import Split, SplitTable
from hpcval.engine.text import format_count


@dataclass(frozen=True, eq=False)
class TestSplit:
    dataset: Dataset
    """The run's dataset if the test set is drawn from it, and otherwise the test file's."""
    row_indices: Array
    """The test rows within `dataset`."""
    source_keys: tuple[str, ...]
    """The keys of other datasets that contain test rows, then hashes of the parsed content and of the file.
    Test sets with a common source share a test-set log, so no new draw, feature list or edit resets it."""
    inherited_rows_key: str | None = None
    """The `rows_key` of the test set that this one continues after an edit of the data."""
    notes: tuple[str, ...] = ()
    trained_counts: Mapping[str, int] = field(default_factory=dict)
    """By run name, the number of test rows that the run has trained on. A pinned plan has it as a note."""

    def __len__(self) -> int:
        return len(self.row_indices)

    @property
    def key(self) -> str:
        return hash_values(self.dataset.key, self.row_indices)

    @property
    def rows_key(self) -> str:
        """Distinguishes draws from the same source."""
        return self.inherited_rows_key or compute_rows_key(self.dataset.source_indices[self.row_indices])


def is_forward_test_set(config: RunConfig) -> bool:
    """Return whether a test `fraction` takes the latest rows, as it does by default with forward folds."""
    section = config.test
    has_sampling = section is not None and bool(section.sampling or section.requests_spatial_sampling)
    return config.validation.scheme == "forward" and not has_sampling


def split_off_test_set(
    run: Run, dataset: Dataset, metadata: RowMetadata, save: bool, history: DataHistory | None = None
) -> tuple[TestSplit | None, Array]:
    """Return the test split, and the indices of the rows of `dataset` that remain for training.

    `history` is that of `dataset`. Several draws can share one, which then reads the store once.
    """
    section, non_test_indices = run.config.test, np.arange(len(dataset.rows))
    if section is None:
        return None, non_test_indices
    if section.is_drawn:
        history = history or DataHistory(run.store, dataset)
        lineage, arrays = _load_or_draw_test_rows(run, section, metadata, history, save)
        splits = SplitTable.from_arrays(arrays)
        non_test_indices = splits.get_training_indices(0)
        test_split = TestSplit(
            dataset,
            splits.get_validation_indices(0).astype(np.int64),
            compute_data_source_keys(run, dataset),
            lineage.get("drawn"),
            tuple(lineage.get("notes", ())),
        )
    else:
        test_split = _load_test_file(run, section, dataset, save)
        history = DataHistory(run.store, test_split.dataset, excluded_key=dataset.key)
        test_split = replace(test_split, inherited_rows_key=history.find_evaluated_rows_key())
    # A benchmark's other plans are its other datasets and its declared draws.
    benchmark_name = run.name if run.is_benchmark_member else None
    lost_versions = find_lost_versions(run, history)
    source_keys = (
        *(version.key for version in lost_versions),
        *history.find_datasets_containing(test_split.row_indices),
        *test_split.source_keys,
    )
    trained_counts = history.count_trained_rows(test_split.row_indices, benchmark_name)
    notes = test_split.notes + describe_lost_versions(lost_versions)
    test_split = replace(test_split, source_keys=source_keys, trained_counts=trained_counts, notes=notes)
    return test_split, non_test_indices


def register_test_draw(run: Run, test_split: TestSplit | None, save: bool) -> tuple[str, ...]:
    """Record a drawn test set if `save` is set. Return notes on its history, such as runs that used it."""
    section = run.config.test
    if test_split is None or section is None:
        return ()
    findings = []
    if section.is_drawn:
        path = layout.get_test_draw_path(run.store, test_split.source_keys[-1], test_split.rows_key)
        if save and not hdf5.is_intact(path):
            hdf5.write_record(path, {"run": run.name, "test": section.model_dump(exclude_defaults=True)})
        other_paths = [other for other in hdf5.list_records(path.parent) if other != path]
        draws = hdf5.read_intact_metadata(other_paths)
        if other_runs := {
            draws[other]["run"] if other in draws else "an unknown run" for other in other_paths
        } - {run.name if run.is_benchmark_member else None}:
            findings.append(
                f"Another test set was drawn from this data (by {', '.join(sorted(other_runs))}), so this "
                "one holds rows that were used for validation."
            )
    if counts := test_split.trained_counts:
        findings.append(
            f"Earlier runs ({', '.join(counts)}) trained on {'up to ' * (len(set(counts.values())) > 1)}"
            f"{max(counts.values()):,} of the {len(test_split):,} test rows."
        )
    if not findings:
        return test_split.notes
    caveat = "The test score is unbiased only if those results did not influence this run."
    return (*test_split.notes, " ".join([*findings, caveat]))


def compute_data_source_keys(run: Run, dataset: Dataset) -> tuple[str, ...]:
    """Return the `TestSplit.source_keys` of the run's training data."""
    return _compute_source_keys(run, dataset, run.config.data.labels or run.config.data.path)


def _load_test_file(run: Run, section: TestSection, dataset: Dataset, save: bool) -> TestSplit:
    test_dataset = load_test_dataset(
        dataset, run.config.data, run.directory, run.store, section.path, section.labels, save=save
    )
    if not section.labels and _has_same_rows(test_dataset.rows.x, dataset.rows.x):
        raise InputError(f"{section.path!r} holds the same rows as the training data; name another file")
    source_keys = _compute_source_keys(run, test_dataset, section.labels or section.path)
    return TestSplit(test_dataset, np.arange(len(test_dataset.rows)), source_keys)


def _load_or_draw_test_rows(
    run: Run, section: TestSection, metadata: RowMetadata, history: DataHistory, save: bool
) -> hdf5.Record:
    """Return the split table of the test set, and as metadata what it inherits from earlier draws."""
    is_forward = is_forward_test_set(run.config)
    settings = _get_draw_settings(run.config)

    def draw_record() -> hdf5.Record:
        draws = history.find_earlier_draws(settings, _read_draw_settings)
        lost_versions = find_lost_versions(run, history)
        if version := find_uncontinued_version(lost_versions, draws, settings, _read_draw_settings):
            raise InputError(
                f"{layout.get_dataset_path(run.store, version.key)}: this file is damaged or missing. It "
                "holds an earlier version of the data, without which the test rows cannot be kept apart from "
                "the training rows. Restore it from a backup, or run `hpcval batch` once on the earlier "
                f"data; or set draw = {section.draw + 1} to draw another test set"
            )
        known_mask, test_mask = np.zeros((2, len(metadata)), bool)
        for draw in draws:
            test_mask |= draw.test_mask & ~known_mask
            known_mask |= draw.known_mask
        if known_mask.any():
            split = extend_test_rows(section, metadata, is_forward, known_mask, test_mask)
        else:
            split = draw_test_rows(section, metadata, is_forward)
        test_count = len(split.validation_indices)
        if not test_count or test_count + len(split.unused_indices) >= len(metadata):
            if known_mask.any():
                raise InputError(
                    "the training set or the test set would be empty if the rows kept their sides from an "
                    f"earlier version of the data; set draw = {section.draw + 1} to draw the test set again"
                )
            if is_forward:
                check_groups_allow_forward_split(metadata)
            raise InputError(
                "the training set or the test set would be empty; change fraction, block or buffer"
            )
        lineage = _describe_lineage(section, draws, split, known_mask) if draws else {}
        lineage |= describe_origin(run, history.dataset)
        return hdf5.Record(lineage, SplitTable.from_splits(len(metadata), [split]).to_arrays())

    parameters: dict[str, object] = {"dataset": history.dataset.key, **settings}
    if metadata.duplicate_groups is not None:
        parameters["duplicates"] = hash_values(metadata.duplicate_groups)
    return load_or_draw_record(run.store, parameters, draw_record, save)


def _get_draw_settings(config: RunConfig) -> dict[str, Any]:
    section = config.test and config.test.model_dump(exclude_defaults=True)
    return {"test": section, "forward": is_forward_test_set(config)}


def _read_draw_settings(plan: Mapping[str, Any]) -> dict[str, Any] | None:
    """Return the settings of a pinned plan's test set, from the plan's metadata."""
    with suppress(InputError):
        run = parse_run(plan["text"], Path(plan["run_file"]))
        return _get_draw_settings(apply_split_defaults(run, plan.get("defaults", {})).config)
    return None


def _describe_lineage(
    section: TestSection, draws: Sequence[EarlierDraw], split: Split, known_mask: Array
) -> dict[str, Any]:
    """Return the stored metadata of a `split` that continues `draws`, whose rows are `known_mask`."""
    new_count = int((~known_mask).sum())
    added_count = int((~known_mask[split.validation_indices]).sum())
    notes = []
    if 0 < new_count < len(known_mask):
        notes.append(
            f"The data has {format_count(new_count, 'new row')}, {added_count:,} of them in the test set. "
            f"All other rows keep their side; draw = {section.draw + 1} under [test] draws it again."
        )
    if added_count and (missing_count := draws[0].missing_training_count):
        notes.append(
            f"The data lacks {format_count(missing_count, 'training row')} of its earlier version. If any "
            f"was edited, not removed, it may be among the {format_count(added_count, 'new test row')}, "
            "although earlier runs trained on it."
        )
    return {
        "generation": draws[0].generation + 1,
        "drawn": next((draw.rows_key for draw in draws if draw.test_mask.any()), None),
        "notes": notes,
    }


def _compute_source_keys(run: Run, dataset: Dataset, file_names: str | list[str] | None) -> tuple[str, ...]:
    return dataset.key, *(hash_file(path) for path in run.resolve_files(file_names) if path.is_file())


def _has_same_rows(first: Any, second: Any) -> bool:
    """Compare two dense or sparse matrices, ignoring row order, through a random projection."""
    if first.shape != second.shape:
        return False
    direction = np.random.RandomState(0).normal(size=first.shape[1])
    return np.allclose(
        np.sort(first @ direction), np.sort(second @ direction), rtol=1e-12, atol=0, equal_nan=True
    )
