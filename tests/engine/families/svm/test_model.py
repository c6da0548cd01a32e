import numpy as np
import pytest
from scipy.sparse import random_array

from hpcval.engine.context import TaskContext
from hpcval.engine.families.svm.family import SvmFamily
from hpcval.engine.families.svm.model import SvmModel
from tests.engine.families.svm.problems import make_labelled_rows, make_params

COMMON_KEYS = {
    "kernel",
    "coefficients",
    "rho",
    "classes",
    "counts",
    "prob_a",
    "prob_b",
    "support",
    "objectives",
    "iterations",
}


@pytest.mark.parametrize(
    ("is_sparse", "vector_keys"), [(False, {"vectors"}), (True, {"data", "indices", "indptr", "shape"})]
)
def test_stored_arrays_keep_their_keys_and_round_trip(is_sparse, vector_keys):
    x = random_array((60, 400), density=0.05, format="csr", rng=0)
    rows = make_labelled_rows(x if is_sparse else x.toarray(), np.arange(60) % 3)
    stored = SvmFamily().fit(rows, make_params(probability=True), TaskContext()).arrays
    assert stored.keys() == COMMON_KEYS | vector_keys | {"outcomes"}
    round_trip = SvmModel.from_arrays(stored).to_arrays()
    assert round_trip.keys() == COMMON_KEYS | vector_keys
    for key, array in round_trip.items():
        np.testing.assert_array_equal(array, stored[key], err_msg=key)
