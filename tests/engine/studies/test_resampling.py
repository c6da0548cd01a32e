"""Subsampled training sets, label noise and label permutation."""

from itertools import pairwise

import numpy as np
import pytest

from hpcval.engine.rows import Rows
from hpcval.engine.splitting.split_table import Split, SplitTable
from hpcval.engine.studies.permutation import permute_labels
from hpcval.engine.studies.resampling import (
    add_label_noise,
    split_training_halves,
    subsample_training_sets,
)

SPLITS = SplitTable.from_splits(
    200, [Split(np.arange(start, start + 30), np.arange(190, 200)) for start in (0, 30)]
)
pytestmark = pytest.mark.parametrize("seed", range(4))


def make_rows(y, groups=None):
    return Rows(np.zeros((len(y), 1)), y, ("a", "b", "c"), groups=groups)


def test_subsampled_training_sets_are_nested_and_stratified(seed):
    rows = make_rows(np.arange(200) % 4 // 3)
    tables = [subsample_training_sets(rows, SPLITS, fraction, seed) for fraction in (0.125, 0.5, 1)]
    class_sizes = [np.bincount(rows.y[table.get_training_indices(0)]).tolist() for table in tables]
    assert class_sizes == [[15, 5], [60, 20], [120, 40]]
    for small, large in pairwise(tables):
        assert set(small.get_training_indices(1)) < set(large.get_training_indices(1))
        assert small.get_validation_indices(1).tolist() == large.get_validation_indices(1).tolist()


def test_halves_partition_the_training_set_by_group(seed):
    rows = make_rows(np.arange(200) % 3, np.random.default_rng(seed).integers(12, size=200))
    halves = split_training_halves(rows, SPLITS, 3, seed)
    assert len(halves) == 12
    for pair_index in range(6):
        first, second = (halves.get_training_indices(2 * pair_index + offset) for offset in (0, 1))
        assert not set(rows.groups[first]) & set(rows.groups[second])
        assert sorted([*first, *second]) == SPLITS.get_training_indices(pair_index % 2).tolist()


def test_label_noise_changes_the_requested_fraction(seed):
    rows = make_rows(np.arange(200) % 3)
    assert np.sum(add_label_noise(rows, 0.15, seed).y != rows.y) == 30


def test_labels_are_permuted_within_mixed_groups_and_between_pure_groups(seed):
    rng, groups = np.random.default_rng(seed), np.arange(200) % 20
    mixed, pure = make_rows(rng.integers(3, size=200), groups), make_rows(groups % 3, groups)
    y_within, y_between = permute_labels(mixed, rng).y, permute_labels(pure, rng).y
    assert (y_within != mixed.y).any()
    assert (y_between != pure.y).any()
    assert sorted(y_between) == sorted(pure.y)
    for group in range(20):
        assert sorted(y_within[groups == group]) == sorted(mixed.y[groups == group])
        assert len(set(y_between[groups == group])) == 1
