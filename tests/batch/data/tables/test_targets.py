import numpy as np
import pytest
from numpy.testing import assert_array_equal

from hpcval.engine.errors import InputError


def test_missing_values_and_targets_are_counted(workspace):
    dataset = workspace.load_training(
        "a,b,y\nNA,u,1.5\n?,,2\n3,v,\n-999,NA,4\n5,u,NA\n7,v,0\n", missing=[-999]
    )
    assert_array_equal(dataset.rows.x, [[np.nan, 1], [np.nan, np.nan], [np.nan, 0], [7, 2]])
    assert (dataset.source_indices.tolist(), dataset.source_row_count) == ([0, 1, 3, 5], 6)
    assert "rows without a target are skipped: 2 of 6, the first at line 4" in dataset.notes
    assert "missing values: 3 in 'a', 1 in 'b'" in dataset.notes


@pytest.mark.parametrize(
    ("targets", "keys", "classes"),
    [
        ("10 9 -1 9.0", {}, ("-1", "9", "10")),
        ("007 010 007", {}, ("007", "010")),
        ("b B a", {"categorical": ["y"]}, ("B", "a", "b")),
        ("aa AA Aa", {}, ("AA", "Aa", "aa")),
        ("+ - +", {}, ("+", "-")),
        ("0.5 1 2", {}, ()),
        ("0.5 1 2", {"task": "classification"}, ("0.5", "1", "2")),
        ("1 2 3", {"task_hint": "regression"}, ()),
        ("1 3 1", {"class_names": ["sea", "sand", "wood"]}, ("sea", "wood")),
        ("0 4 0", {"class_names": {"0": "sea"}}, ("sea", "4")),
    ],
)
def test_task_and_classes_are_inferred(workspace, targets, keys, classes):
    content = "x,y\n" + "".join(f"{n},{target}\n" for n, target in enumerate(targets.split()))
    assert workspace.load_training(content, **keys).rows.classes == classes


def test_many_distinct_integers_need_a_task(workspace):
    content = "x,y\n" + "".join(f"{n},{n}\n" for n in range(21))
    with pytest.raises(InputError, match=r"21 distinct integers.*task ="):
        workspace.load_training(content)
    assert len(workspace.load_training(content, task_hint="classification").rows.classes) == 21
    assert workspace.load_training(content, task_hint="regression").rows.task == "regression"
