"""The split table's training samples and serialisation."""

import numpy as np
import pytest

from hpcval.engine.splitting.split_table import Split, SplitTable


def make_split_table(row_count):
    folds = [Split(np.arange(k, row_count, 5), np.arange((k + 1) % 5, row_count, 5)) for k in range(5)]
    return SplitTable.from_splits(row_count, folds)


@pytest.mark.parametrize("row_count", [50, 5000])
def test_training_sample_contains_only_training_rows(row_count):
    splits = make_split_table(row_count)
    for fold_index in range(5):
        fold_slice = splits.get_fold_slice(fold_index)
        sample = splits.prediction_indices[fold_slice][~splits.validation_mask[fold_slice]]
        training_indices = splits.get_training_indices(fold_index)
        assert set(sample) <= set(training_indices)
        assert len(set(sample)) == min(len(training_indices), 400)


def test_serialisation_uses_the_stored_keys_and_round_trips():
    splits = make_split_table(50)
    arrays = splits.to_arrays()
    assert list(arrays) == [
        "rows",
        "queries",
        "query_starts",
        "held_out",
        "unused",
        "unused_starts",
        "repeat",
    ]
    np.testing.assert_equal(vars(SplitTable.from_arrays(arrays)), vars(splits))
