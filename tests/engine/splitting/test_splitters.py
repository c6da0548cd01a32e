"""For the same seed, the splitters give scikit-learn's folds."""

import numpy as np
import pytest
from sklearn import model_selection

from hpcval.engine.splitting.split_table import SplitTable
from hpcval.engine.splitting.splitters import (
    allocate_holdout_counts,
    split_by_stratum_counts,
    split_holdout,
    split_kfold,
    split_leave_one_out,
    split_predefined,
    split_time_series,
)

pytestmark = pytest.mark.filterwarnings("ignore:The least populated class")


@pytest.fixture(params=range(8))
def random_problem(request):
    """Return `(seed, row_count, y, groups)`."""
    rng = np.random.default_rng(request.param)
    row_count = int(rng.integers(60, 200))
    y = rng.choice(4, row_count, p=[0.15, 0.5, 0.1, 0.25])
    return request.param, row_count, y, rng.integers(0, 17, row_count)


def assert_same_folds(actual, splitter, row_count, y=None, groups=None):
    splits = SplitTable.from_splits(row_count, actual)
    expected = list(splitter.split(np.zeros(row_count), y, groups))
    assert len(splits) == len(expected)
    for fold_index, (training_indices, validation_indices) in enumerate(expected):
        assert splits.get_validation_indices(fold_index).tolist() == sorted(validation_indices)
        assert splits.get_training_indices(fold_index).tolist() == sorted(training_indices)


def test_kfold_matches_sklearn(random_problem):
    seed, row_count, y, groups = random_problem
    shuffled = {"shuffle": True, "random_state": seed}
    repeated = {"n_splits": 4, "n_repeats": 3, "random_state": seed}
    for fold_count, repeat_count, strata, group_ids, splitter in (
        (7, 1, None, None, model_selection.KFold(7, **shuffled)),
        (10, 1, y, None, model_selection.StratifiedKFold(10, **shuffled)),
        (4, 3, None, None, model_selection.RepeatedKFold(**repeated)),
        (4, 3, y, None, model_selection.RepeatedStratifiedKFold(**repeated)),
        (5, 1, None, groups, model_selection.GroupKFold(5, **shuffled)),
        (5, 1, y, groups, model_selection.StratifiedGroupKFold(5, **shuffled)),
    ):
        actual = split_kfold(row_count, fold_count, repeat_count, seed, strata, group_ids)
        assert_same_folds(actual, splitter, row_count, y, group_ids)


def test_holdout_matches_sklearn(random_problem):
    seed, row_count, y, groups = random_problem
    for strata, group_ids, splitter_class in (
        (None, None, model_selection.ShuffleSplit),
        (y, None, model_selection.StratifiedShuffleSplit),
        (y, groups, model_selection.GroupShuffleSplit),
    ):
        actual = split_holdout(row_count, 0.2, 3, seed, strata, group_ids)
        splitter = splitter_class(n_splits=3, test_size=0.2, random_state=seed)
        assert_same_folds(actual, splitter, row_count, strata, group_ids)


def test_deterministic_splitters_match_sklearn(random_problem):
    _, row_count, y, groups = random_problem
    assert_same_folds(split_leave_one_out(row_count), model_selection.LeaveOneOut(), row_count)
    assert_same_folds(
        split_leave_one_out(row_count, groups), model_selection.LeaveOneGroupOut(), row_count, y, groups
    )
    assert_same_folds(split_predefined(y - 1), model_selection.PredefinedSplit(y - 1), row_count)
    assert_same_folds(
        split_time_series(np.arange(row_count), 5, 2), model_selection.TimeSeriesSplit(5, gap=2), row_count
    )


def test_time_series_trains_on_strictly_earlier_rows_of_other_groups(random_problem):
    seed, row_count, _, groups = random_problem
    times = np.random.default_rng(seed).integers(0, 30, row_count)
    groups = groups + 17 * (times // 4)
    splits = SplitTable.from_splits(row_count, split_time_series(times, 3, 0, groups))
    for fold_index in range(3):
        training_indices = splits.get_training_indices(fold_index)
        validation_indices = splits.get_validation_indices(fold_index)
        assert times[training_indices].max() < times[validation_indices].min()
        assert not set(groups[training_indices]) & set(groups[validation_indices])


def test_singleton_class_stays_in_training():
    y = np.array([0] * 10 + [1] * 10 + [2])
    (split,) = split_holdout(21, 0.2, 1, 0, y)
    assert sorted(y[split.validation_indices]) == [0, 0, 1, 1]


def test_larger_holdout_fraction_gives_a_superset(random_problem):
    seed, row_count, y, _ = random_problem
    small, large = (
        split_by_stratum_counts(y, allocate_holdout_counts(np.bincount(y), fraction), seed)
        for fraction in (0.2, 0.5)
    )
    assert len(small.validation_indices) == round(0.2 * row_count)
    assert set(small.validation_indices) < set(large.validation_indices)
