import numpy as np
import pytest
from numpy.testing import assert_array_equal

from hpcval.batch.data import limits
from hpcval.engine.errors import InputError
from tests.batch.data.sample_text import CLEAN_CSV


def test_new_files_are_matched_by_column_name(workspace):
    dataset, notes = workspace.load_training(CLEAN_CSV, target="kind"), []
    new_data = "Colour;note;WEIGHT;size\nRED;hello;5;0,5\npink;;6;\n"
    assert_array_equal(
        workspace.read_features(dataset, new_data, on_note=notes.append), [[0.5, 5, 2], [np.nan, 6, np.nan]]
    )
    assert "such as 'pink'" in notes[-1]
    test = workspace.load_test(dataset, "kind,colour,weight,size\nmaybe,red,1,2\nyes,red,3,4\n").rows
    assert (test.classes, test.y.tolist()) == (("no", "yes", "maybe"), [2, 1])
    with pytest.raises(InputError, match="no column 'weight'"):
        workspace.read_features(dataset, "size,colour\n1,red\n")
    with pytest.raises(InputError, match="no header names the training columns"):
        workspace.read_features(dataset, "1,2,red\n")
    with pytest.raises(InputError, match="one column matches both"):
        workspace.read_features(workspace.load_training("t,T,y\n1,2,0\n2,3,1\n"), "t\n1\n")


def test_too_many_levels_are_rejected(workspace, monkeypatch):
    monkeypatch.setattr(limits, "MAX_LEVEL_COUNT", 2)
    with pytest.raises(InputError, match=r"'colour' has 3 distinct values.*`ignore`"):
        workspace.load_training(CLEAN_CSV, target="kind")
