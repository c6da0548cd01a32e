"""Duplicate detection against a brute-force search."""

import numpy as np
import pytest
from scipy import sparse

from hpcval.engine.splitting.split_table import Split, SplitTable
from hpcval.engine.statistics.duplicates import count_duplicates
from tests.engine.statistics.synthetic_predictions import make_splits


def contains_row(x, row):
    return bool((x == row).all(axis=1).any())


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("to_matrix", [np.asarray, sparse.csr_array])
def test_duplicate_counts_match_brute_force_search(seed, to_matrix):
    rng = np.random.default_rng(seed)
    prototypes = rng.integers(-1, 2, size=(90, 20)) * rng.choice([1.0, -1.0], size=(90, 20))
    prototypes[:60, :12] = 0
    x, x_test = prototypes[rng.integers(70, size=80)], prototypes[rng.integers(90, size=25)]
    folds = [Split(*np.split(rng.permutation(80)[:40], 2), repeat_index) for repeat_index in range(3)]
    splits = SplitTable.from_splits(80, folds)
    duplicated_indices = {
        row_index
        for fold_index in range(3)
        for row_index in splits.get_validation_indices(fold_index)
        if contains_row(x[splits.get_training_indices(fold_index)], x[row_index])
    }
    expected = (len(duplicated_indices), sum(contains_row(x, row) for row in x_test))
    x_test_padded = to_matrix(np.pad(x_test, ((0, 0), (0, 3))))
    assert count_duplicates(to_matrix(x), splits, x_test_padded) == expected


def test_chance_matches_are_not_counted():
    x = np.random.default_rng(0).integers(5, size=(300, 3)).astype(float)
    assert count_duplicates(x, make_splits(np.arange(300) % 5), x[:20]) == (0, 0)
