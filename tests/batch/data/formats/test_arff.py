import gzip
import io
from datetime import UTC, datetime

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.io import arff

from hpcval.engine.errors import InputError

HEADER = """% A comment
@RELATION 'field trial'

@ATTRIBUTE 'leaf size' REAL % in cm
@attribute plot{30, 10}
@attribute "note" string
@attribute sown date "dd/MM/yyyy 'at' HH:mm"
@attribute class {NA, 'south, east', 'it\\'s'}
@DATA
"""
DENSE_ROWS = """0,30,'?',"02/01/2024 at 09:30",NA
% Another comment

2.5, 10, 'a b', '03/01/2024 at 00:00', 'south, east' % A trailing comment
?\t?\t?\t'01/01/2024 at 00:00'\t'it\\'s'
"""
SPARSE_ROWS = """{2 '?', 3 "02/01/2024 at 09:30"}
{0 2.5,1 10,2 'a b',3 '03/01/2024 at 00:00',4 'south, east'}
{0 ?, 1 ?, 2 ?, 3 '01/01/2024 at 00:00', 4 'it\\'s'}
"""


@pytest.mark.parametrize("rows", [DENSE_ROWS, SPARSE_ROWS], ids=["dense", "sparse"])
def test_attribute_types_are_kept(workspace, rows):
    content = gzip.compress(b"% M\xfcller\r\n" + (HEADER + rows).replace("\n", "\r\n").encode())
    dataset = workspace.load_training(content, time="sown")
    expected = [[0, 1, 0], [2.5, 0, 1], [np.nan] * 3]
    assert_array_equal(dataset.rows.x, expected)
    assert dataset.schema.feature_names == ("leaf size", "plot", "note")
    assert dataset.schema.level_names == ((), ("10", "30"), ("?", "a b"))
    assert (dataset.rows.classes, dataset.rows.y.tolist()) == (("NA", "it's", "south, east"), [0, 2, 1])
    assert dataset.times[0] == datetime(2024, 1, 2, 9, 30, tzinfo=UTC).timestamp()
    assert_array_equal(workspace.read_features(dataset, content), expected)
    assert_array_equal(workspace.load_test(dataset, content).rows.y, dataset.rows.y)


def test_values_equal_those_of_scipy(workspace):
    values = np.random.default_rng(0).normal(size=(50, 3))
    header = "@relation r\n" + "".join(f"@attribute {name} numeric\n" for name in "aby") + "@data\n"
    text = header + "".join(",".join(map(str, row)) + "\n" for row in values)
    records, _ = arff.loadarff(io.StringIO(text))
    rows = workspace.load_training(text, target=-1).rows
    assert_array_equal(np.column_stack([rows.x, rows.y]), records.tolist())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER, "the table has no rows"),
        (HEADER.removesuffix("@DATA\n"), "no @data line"),
        (HEADER + "1,30\n", "line 10: 2 values, where the header has 5"),
        (HEADER + "1,20,a,?,NA\n", "line 10, column 'plot': '20' is not one of the values"),
        (HEADER + "x,10,a,?,NA\n", "'x' is not a number"),
        (HEADER + "1,10,a,2024,NA\n", "'2024' is not a date"),
        (HEADER + "{0 1, 5 1}\n", "'5' is not a new attribute index"),
        (HEADER + "{0 1, 1\n", "truncated"),
        (HEADER + "1,10,a,?,NA,{2}\n", "instance weights"),
        ("@relation r\n@attribute bag relational\n", "'bag' is relational"),
    ],
)
def test_invalid_file_is_rejected(workspace, text, message):
    with pytest.raises(InputError, match=message):
        workspace.load_training(text)
