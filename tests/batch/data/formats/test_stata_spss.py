import sys

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from numpy.testing import assert_array_equal

from hpcval.engine.errors import InputError

FRAME = pd.DataFrame(
    {
        "rating": [1, 3, 5, 1],
        "region": [1, 2, 1, 3],
        "income": [1.5, np.nan, 2.5, 0.25],
        "town": ["NA", "Köln", "", "NA"],
        "day": pd.to_datetime(["2024-01-02", "2024-01-01", "2024-01-05", "2024-01-03"]),
        "y": [1, 0, 1, 0],
    }
)
VALUE_LABELS = {
    "rating": {1: "bad", 5: "good"},
    "region": {1: "west", 2: "east", 3: "east"},
    "y": {0: "lived", 1: "died"},
}
EXPECTED_X = np.array([[1, 2, 1.5, 1], [3, 0, np.nan, 0], [5, 2, 2.5, np.nan], [1, 1, 0.25, 1]])


def write_stata_114(frame, path):
    frame.to_stata(path, write_index=False, value_labels=VALUE_LABELS, version=114)


def write_stata_118(frame, path):
    frame.to_stata(path, write_index=False, value_labels=VALUE_LABELS, version=118)


def write_spss(frame, path, compress=False):
    options = {"variable_value_labels": VALUE_LABELS, "missing_ranges": {"income": [-9]}}
    pyreadstat.write_sav(frame.fillna({"income": -9}), path, compress=compress, **options)


def write_compressed_spss(frame, path):
    write_spss(frame, path, compress=True)


@pytest.mark.parametrize("write", [write_stata_114, write_stata_118, write_spss, write_compressed_spss])
def test_value_labels_and_missing_values_are_applied(workspace, write):
    write(FRAME, workspace.directory / "train")
    dataset = workspace.load_training(time="day")
    assert_array_equal(dataset.rows.x, EXPECTED_X)
    assert dataset.schema.level_names == ((), ("east (2)", "east (3)", "west"), (), ("Köln", "NA"))
    assert (dataset.rows.classes, dataset.rows.y.tolist()) == (("died", "lived"), [0, 1, 0, 1])
    assert dataset.times.tolist() == [day.timestamp() for day in FRAME["day"]]
    assert workspace.load_training(task="regression").rows.y.tolist() == [1, 0, 1, 0]

    # In these rows, every rating has a label.
    write(FRAME.iloc[[0, 2, 3]], workspace.directory / "new")
    assert_array_equal(workspace.read_features(dataset), EXPECTED_X[[0, 2, 3]])


def test_extended_missing_values_of_stata_are_missing(workspace):
    frame = pd.DataFrame({"income": [1.5, "a", 2.5, 4.0], "y": [1, 0, 1, 0]})
    pyreadstat.write_dta(frame, workspace.directory / "train", missing_user_values={"income": ["a"]})
    assert_array_equal(workspace.load_training().rows.x.ravel(), [1.5, np.nan, 2.5, 4])


def test_truncated_file_and_missing_library_are_named(workspace, monkeypatch):
    write_stata_118(FRAME, workspace.directory / "valid")
    with pytest.raises(InputError, match="damaged or truncated"):
        workspace.load_training((workspace.directory / "valid").read_bytes()[:900])
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(InputError, match=r"a Stata file needs pyreadstat.*hpcval\[tables\]"):
        workspace.load_training(path="valid")
