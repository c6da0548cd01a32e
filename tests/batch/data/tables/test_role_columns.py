import numpy as np
import pytest
from numpy.testing import assert_array_equal

from hpcval.engine.errors import InputError
from tests.batch.data.sample_text import ROLES_CSV


def test_role_columns_are_not_features(workspace):
    keys = {"groups": "WHO", "weights": 2, "time": "day", "coordinates": ["east", "north"]}
    dataset = workspace.load_training(ROLES_CSV, target="y", auxiliary=["age", "sex"], **keys)
    rows = dataset.rows
    assert (dataset.schema.feature_names, rows.groups.tolist(), rows.weights.tolist()) == (
        ("x",),
        [1, 0, 1],
        [1, 2, 0.5],
    )
    assert_array_equal(rows.auxiliary, [[30, 0], [np.nan, 1], [50, 0]])
    assert rows.auxiliary_levels == (0, 2)
    assert_array_equal(dataset.coordinates, [[10, 20], [11, 21], [12, 22]])
    assert_array_equal(dataset.times - 1704067200, np.array([24, 12, 48]) * 3600)
    assert workspace.load_test(dataset, "x,y,who\n1,1,c\n").rows.groups.tolist() == [2]
    with pytest.raises(InputError, match="line 3, column 'who': group 'a' is in the training data too"):
        workspace.load_test(dataset, "x,y,who\n1,1,c\n1,1,a\n")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"features": ["x", "y"]}, "'y' is a target"),
        ({"features": ["x", "X"]}, "named twice"),
        ({"groups": "age"}, "line 3, column 'age': the row has no group"),
        ({"weights": "who"}, "'b' is not a number"),
        ({"time": "who"}, "'b' is not a date.*time_format"),
        ({"groups": 12}, "columns are 1 to 9"),
        ({"drop_bands": [1]}, "`drop_bands` has no effect"),
    ],
)
def test_invalid_role_columns_are_rejected(workspace, keys, message):
    with pytest.raises(InputError, match=message):
        workspace.load_training(ROLES_CSV, target="y", **keys)


def test_day_first_dates_need_their_format(workspace):
    times = workspace.load_training(
        "t,x,y\n01/02/2024,1,0\n02/01/2024,2,1\n", time="t", time_format="%d/%m/%Y"
    ).times
    assert times[0] - times[1] == 30 * 86400
