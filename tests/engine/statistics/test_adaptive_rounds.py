"""The contenders that the bootstrap may select after an adaptive search."""

import numpy as np
import pytest

from hpcval.engine.statistics.adaptive_rounds import find_selectable_contenders
from hpcval.engine.statistics.contenders import find_contenders
from tests.engine.search.histories import make_history


@pytest.mark.parametrize(
    ("noise_levels", "last_round_index"), [([1, 1, 1, 1], 0), ([1, 1, 0.5, 0.5], 1), ([1, 1, 0.7, 0.3], 2)]
)
def test_later_rounds_count_only_up_to_the_last_significant_gain(noise_levels, last_round_index):
    scorer, round_indices = make_history(noise_levels).scorer, np.array([0, 0, 1, 2])
    table = scorer.build_table()
    contenders = find_contenders(scorer, table, table.select_candidate("best", int), None, margin=10)
    mask = find_selectable_contenders(contenders, round_indices)
    assert mask.tolist() == (round_indices <= last_round_index).tolist()
