import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

from hpcval.batch.data.in_memory import build_dataset_from_arrays
from hpcval.batch.data.prediction_input import build_prediction_matrix
from hpcval.engine.errors import InputError
from tests.batch.data.sample_arrays import X, Y, assert_sample_arrays


def test_datasets_are_built_from_arrays_and_frames(workspace):
    dataset = build_dataset_from_arrays(X, Y, groups=["b", "b", "a", "c"], store=workspace.store)
    assert_sample_arrays(dataset)
    assert dataset.rows.groups.tolist() == [1, 1, 0, 2]
    assert (
        build_dataset_from_arrays(scipy.sparse.coo_matrix(X), list(Y)).key
        == build_dataset_from_arrays(X.tolist(), Y).key
    )
    assert build_dataset_from_arrays(X[:1], [10], training=dataset).rows.y.tolist() == [2]
    with pytest.raises(InputError, match="one value for each of 4 rows"):
        build_dataset_from_arrays(X, Y[:3])

    frame = pd.DataFrame({"y": [1.5, None, 3], "city": pd.array(["Ulm", "Bonn", None])})
    table = build_dataset_from_arrays(frame, pd.Series([0.5, 1, 2]))
    assert_array_equal(table.rows.x, [[1.5, 1], [np.nan, 0], [3, np.nan]])
    assert_array_equal(build_prediction_matrix(frame[["city", "y"]], table.schema, {}, {}), table.rows.x)


def test_missing_markers_apply_to_a_matrix():
    x, y = np.random.default_rng(0).normal(size=(40, 2)), np.arange(40) % 2
    x[:3, 0] = -999
    with pytest.raises(InputError, match="missing"):
        build_dataset_from_arrays(x, y)
    dataset = build_dataset_from_arrays(x, y, missing=[-999])
    for rows in (dataset.rows, build_dataset_from_arrays(x, y, training=dataset).rows):
        assert np.array_equal(np.isnan(rows.x), x == -999)
