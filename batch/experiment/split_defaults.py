"""The defaults of [test] and [validation] that depend on the data.

They are written into the run's configuration, so that every reader sees the values in effect. A pinned plan
stores them, and so keeps its meaning if a default changes.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from hpcval.batch.config.errors import ConfigError, ConfigIssue
from hpcval.batch.config.run_file import Run
from hpcval.batch.config.sections import SamplingSection
from hpcval.batch.experiment.row_metadata import RowMetadata
from hpcval.engine.rows import Array
from hpcval.engine.splitting.fields import can_hold_out_fields, can_hold_out_polygons

type SplitDefaults = Mapping[str, Mapping[str, Any]]
"""Values by table name and key."""

SHUFFLED_SCHEME_KEYS = ("repeats", "stratify", "sampling", "block", "buffer")


def apply_split_defaults(run: Run, defaults: SplitDefaults) -> Run:
    sections = {
        name: section.model_copy(update=values)
        for name, values in defaults.items()
        if (section := getattr(run.config, name)) is not None
    }
    return replace(run, config=run.config.model_copy(update=sections))


def resolve_split_defaults(run: Run, metadata: RowMetadata) -> SplitDefaults:
    """Return the scheme and the sampling that the whole dataset implies, where `run` does not set them."""
    test, validation = run.config.test, run.config.validation
    defaults: dict[str, dict[str, Any]] = {}
    if metadata.times is not None and "scheme" not in validation.model_fields_set:
        _reject_shuffled_scheme_keys(run)
        return {"validation": {"scheme": "forward"}}
    if metadata.coordinates is None or metadata.groups is not None or validation.scheme == "forward":
        return defaults
    test_sampling = "random" if test and test.train_per_class else _get_specified_sampling(test)
    fold_sampling = _get_specified_sampling(validation)
    needs_test_sampling = test is not None and test.is_drawn and not test_sampling
    needs_fold_sampling = validation.scheme != "predefined" and not fold_sampling
    if not (needs_test_sampling or needs_fold_sampling):
        return defaults
    # Random folds never make the test set random, and folds with a `buffer` are spatial.
    if fold_sampling == "random":
        fold_sampling = None
    if test_sampling == "random" and validation.buffer is not None:
        test_sampling = None
    sampling = test_sampling or fold_sampling or _choose_sampling(metadata)
    if sampling != "blocks":  # Blocks are what an unset `sampling` means.
        if needs_test_sampling:
            defaults["test"] = {"sampling": sampling}
        if needs_fold_sampling:
            defaults["validation"] = {"sampling": sampling}
    return defaults


def limit_default_fold_count(run: Run, metadata: RowMetadata, defaults: SplitDefaults) -> SplitDefaults:
    """Return `defaults` with fewer `folds`, if the non-test `metadata` has too few fields or times."""
    section = run.config.validation
    fold_count = section.folds
    if section.scheme == "forward" and metadata.times is not None:
        fold_count = _count_forward_folds(metadata.times, section.folds)
    elif section.scheme == "kfold" and section.sampling == "fields" and metadata.field_indices is not None:
        fold_count = len(np.unique(metadata.field_indices))
    if "folds" in section.model_fields_set or not 2 <= fold_count < section.folds:
        return defaults
    return {**defaults, "validation": {**defaults.get("validation", {}), "folds": fold_count}}


def _count_forward_folds(times: Array, max_count: int) -> int:
    """Return the largest fold count whose first window starts after the earliest time, or 0."""
    row_count, earliest_count = len(times), np.count_nonzero(times == times.min(initial=np.inf))
    counts = range(max_count, 1, -1)
    return next((n for n in counts if row_count - n * (row_count // (n + 1)) >= earliest_count), 0)


def _get_specified_sampling(section: SamplingSection | None) -> str | None:
    if section is None:
        return None
    return "blocks" if section.block else section.sampling


def _choose_sampling(metadata: RowMetadata) -> str:
    coordinates, field_indices = metadata.coordinates, metadata.field_indices
    if coordinates is None or field_indices is None:
        return "blocks"
    buffer_width = metadata.default_blocks[1]
    if metadata.block_anchors is not None:
        return "fields" if can_hold_out_polygons(coordinates, field_indices, buffer_width) else "blocks"
    return "fields" if can_hold_out_fields(coordinates, metadata.y, field_indices, buffer_width) else "blocks"


def _reject_shuffled_scheme_keys(run: Run) -> None:
    section = run.config.validation
    issues = [
        ConfigIssue(
            ("validation", key),
            f"{value!r} does not suit forward folds, which are the default for data with a `time` column; "
            'remove it, or set scheme = "kfold" to shuffle the rows regardless of their time',
        )
        for key, value in section.model_dump(include=set(SHUFFLED_SCHEME_KEYS), exclude_unset=True).items()
    ]
    if issues:
        raise ConfigError(run.path, issues)
