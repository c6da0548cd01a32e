"""Samples of a spec's rows, classes and folds, on which trial fits are timed."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hpcval.batch.experiment.evaluation_spec import EvaluationSpec
from hpcval.batch.experiment.training_data import TrainingData
from hpcval.engine.rows import Array, Rows
from hpcval.engine.splitting.split_table import SplitTable

MIN_SAMPLE_ROWS = 200
MIN_SAMPLE_CLASSES = 10
MAX_UNSAMPLED_CLASSES = 32


def subsample_spec(spec: EvaluationSpec, fold_indices: Sequence[int], row_count: int) -> EvaluationSpec:
    """Return `spec` restricted to `fold_indices` and to a random sample of `row_count` rows."""
    splits, data = spec.splits, spec.training_data
    priorities = np.random.default_rng(0).random(splits.row_count) + _rank_unsampled_classes(
        data.rows, row_count
    )
    # Every fold must keep a validation row and some training rows.
    priorities[[splits.get_validation_indices(fold_index)[0] for fold_index in fold_indices]] = -1
    priorities[splits.get_training_indices(fold_indices[0])[:2]] = -1
    row_indices = np.sort(np.argsort(priorities)[:row_count])
    extract_features = data.extract_features and (lambda preprocess: data.get_rows(preprocess).x[row_indices])
    if unlabelled := data.unlabelled:
        unlabelled_count = len(unlabelled.rows) * row_count // splits.row_count
        unlabelled_indices = np.random.default_rng(0).permutation(len(unlabelled.rows))[:unlabelled_count]
        unlabelled = unlabelled.take(unlabelled_indices, row_indices)
    sample = TrainingData("", data.rows.take(row_indices), extract_features, unlabelled)
    return replace(spec, training_data=sample, splits=_subsample_splits(splits, fold_indices, row_indices))


def _rank_unsampled_classes(rows: Rows, row_count: int) -> Array | int:
    """Return 0 for the rows of the classes in a sample of `row_count` rows, and their class's rank otherwise.

    The cost of many classes, such as one fit for each pair, does not shrink with the rows. A sample
    therefore has fewer classes. Their count is a power of `row_count`, so that cost follows a power law too.
    """
    class_count = len(rows.classes)
    if class_count <= MAX_UNSAMPLED_CLASSES or row_count == len(rows):
        return 0
    progress = math.log(row_count / MIN_SAMPLE_ROWS) / math.log(len(rows) / MIN_SAMPLE_ROWS)
    sampled_count = round(MIN_SAMPLE_CLASSES * (class_count / MIN_SAMPLE_CLASSES) ** progress)
    ranks = np.random.default_rng(0).permutation(class_count) + 1 - sampled_count
    return np.asarray(ranks.clip(min=0)[rows.y])


def _subsample_splits(splits: SplitTable, fold_indices: Sequence[int], row_indices: Array) -> SplitTable:
    """Return some folds with only `row_indices`, renumbered. The fraction of predicted rows is preserved."""
    new_indices = np.full(splits.row_count, -1, np.int32)
    new_indices[row_indices] = np.arange(len(row_indices))
    fold_positions, fold_unused = [], []
    for fold_index in fold_indices:
        positions, unused = (
            splits.get_positions([fold_index]),
            new_indices[splits.get_unused_indices(fold_index)],
        )
        is_sampled = new_indices[splits.prediction_indices[positions]] >= 0
        fold_positions.append(positions[is_sampled])
        fold_unused.append(unused[unused >= 0])
    positions = np.concatenate(fold_positions)
    return SplitTable(
        row_count=len(row_indices),
        prediction_indices=new_indices[splits.prediction_indices[positions]],
        prediction_offsets=np.cumsum([0, *map(len, fold_positions)]),
        validation_mask=splits.validation_mask[positions],
        unused_indices=np.concatenate(fold_unused),
        unused_offsets=np.cumsum([0, *map(len, fold_unused)]),
        repeat_indices=np.zeros(len(fold_indices), np.int32),
    )
