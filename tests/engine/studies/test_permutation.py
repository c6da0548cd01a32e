"""The size and power of the grouped permutation test, with a leave-one-group-out classifier."""

import numpy as np
import pytest

from hpcval.engine.rows import Rows
from hpcval.engine.studies.permutation import permute_labels


def compute_error_rate(rows):
    """Return the leave-one-group-out error of the nearest class mean."""
    distances = []
    for class_mask in (rows.y == 0, rows.y == 1):
        sums, counts = (
            np.bincount(rows.groups, rows.x[:, 0] * class_mask),
            np.bincount(rows.groups, class_mask),
        )
        means = (sums.sum() - sums) / np.maximum(1, counts.sum() - counts)
        distances.append(np.abs(rows.x[:, 0] - means[rows.groups]))
    return np.mean(np.argmin(distances, axis=0) != rows.y)


def compute_rejection_rate(group_sizes, discordant_count, effect, trial_count):
    rejections, groups = [], np.repeat(np.arange(len(group_sizes)), group_sizes)
    for seed in range(trial_count):
        rng = np.random.default_rng(seed)
        y = rng.permutation(len(group_sizes))[groups] % 2
        x = effect * y + rng.normal(size=len(group_sizes))[groups] + 0.3 * rng.normal(size=len(y))
        y[rng.choice(len(y), discordant_count, replace=False)] ^= 1
        rows = Rows(x[:, None], y, ("a", "b"), groups=groups)
        null_errors = [compute_error_rate(permute_labels(rows, rng)) for _ in range(19)]
        rejections.append(compute_error_rate(rows) < min(null_errors))
    return np.mean(rejections)


GROUP_SIZES = pytest.mark.parametrize(
    "group_sizes", [[6] * 24, range(1, 25), [1] * 40 + [2] * 6], ids=["equal", "distinct", "duplicates"]
)


@GROUP_SIZES
def test_discordant_label_keeps_power(group_sizes):
    assert compute_rejection_rate(list(group_sizes), 1, effect=3, trial_count=20) >= 0.9


@GROUP_SIZES
@pytest.mark.parametrize("discordant_count", [pytest.param(1, marks=pytest.mark.slow), 20])
def test_group_effects_are_not_mistaken_for_signal(group_sizes, discordant_count):
    assert compute_rejection_rate(list(group_sizes), discordant_count, effect=0, trial_count=120) <= 0.1


def test_groups_of_equal_size_exchange_whole_label_sets():
    groups = np.arange(60) % 12
    rows = Rows(np.zeros((60, 1)), groups + np.arange(60) / 1000, groups=groups)
    y = permute_labels(rows, np.random.default_rng(0)).y
    assert sorted(y) == sorted(rows.y)
    assert all(np.ptp(y[groups == group]) < 0.1 for group in range(12))
    assert (y.round() != groups).any()
