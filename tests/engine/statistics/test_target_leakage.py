"""Detection of target leakage."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_iris, load_wine

from hpcval.engine.rows import Rows
from hpcval.engine.statistics.target_leakage import find_leaking_features


@pytest.mark.parametrize("to_matrix", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("priors", [(0.5, 0.5), (0.98, 0.02), (0.1,) * 10, ()])
def test_leaking_feature_is_found_among_many(to_matrix, priors):
    rng = np.random.default_rng(0)
    x, classes = rng.normal(size=(2000, 300)), tuple(map(str, range(len(priors))))
    y = rng.choice(len(priors), 2000, p=priors) if priors else rng.normal(size=2000)
    x[:, 5] += y
    assert find_leaking_features(Rows(to_matrix(x), y, classes)) == []
    x[:, 123] = (7 * y) % 10 if priors else np.exp(y)
    assert find_leaking_features(Rows(to_matrix(x), y, classes)) == [123]


@pytest.mark.parametrize("load_dataset", [load_iris, load_wine])
def test_row_number_of_sorted_data_leaks_but_informative_features_do_not(load_dataset):
    x, y = load_dataset(return_X_y=True)
    assert find_leaking_features(Rows(x, y, ("a", "b", "c"))) == []
    assert find_leaking_features(Rows(np.column_stack([np.arange(len(y)), x]), y, ("a", "b", "c"))) == [0]
