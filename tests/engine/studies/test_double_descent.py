"""Detection of the double descent peak."""

import numpy as np
import pytest

from hpcval.engine.studies.double_descent import find_double_descent_peak


@pytest.mark.parametrize("seed", range(4))
def test_peak_must_exceed_its_standard_error(seed):
    noise, se = np.random.default_rng(seed).uniform(0, 0.05, 7), np.full(7, 0.1)
    assert find_double_descent_peak(np.array([9, 4, 5, 7, 5, 3, 3.5]) + noise, se) == (1, 3, 5)
    assert find_double_descent_peak(np.array([9, 4, 3, 3, 3, 3, 8]) + noise, se) is None
