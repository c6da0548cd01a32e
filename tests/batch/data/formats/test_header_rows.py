"""Header lines that resemble data never become rows."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from hpcval.batch.data.formats import delimited
from hpcval.engine.errors import InputError

X = np.random.default_rng(0).random((40, 8)).round(3)
CLASSES = ["rye", "wheat"] * 20
NAMES = "a,b,c,d,e,f,g,h,y\n"
WAVELENGTHS = ",".join(map(str, range(900, 980, 10)))


def format_rows(x=X, targets=CLASSES):
    return "".join(f"{','.join(map(str, row))},{target}\n" for row, target in zip(x, targets, strict=True))


@pytest.mark.parametrize(
    ("header", "targets"),
    [
        (f"{WAVELENGTHS},y", CLASSES),
        ("0.4,0.5,0.45,0.6,0.7,0.8,0.9,0.95,y", CLASSES),
        ("7157,672,348,1956,4609,3845,5728,2064,0", [0, 1] * 20),
        ("0.1,0.2,0.3,0.4,0.5,0.6,0.7,0.8,1", [0, 1] * 20),
    ],
)
def test_numeric_header_is_ambiguous(workspace, header, targets):
    rows = format_rows(targets=targets)
    with pytest.raises(InputError, match=r"line 1: this may be a header.*header = 1"):
        workspace.load_training(f"{header}\n{rows}", target=-1)
    assert_array_equal(workspace.load_training(target=-1, header=1).rows.x, X)
    assert_array_equal(workspace.load_training(rows, target=-1).rows.x, X)


@pytest.mark.parametrize("loader", ["load_iris", "load_wine", "load_breast_cancer", "load_digits"])
def test_clean_table_without_header_keeps_every_row(workspace, loader):
    from sklearn import datasets

    x, y = getattr(datasets, loader)(return_X_y=True)
    assert len(workspace.load_training(format_rows(x, y), target=-1).rows) == len(y)


@pytest.mark.parametrize(
    "extra_lines",
    [
        "cm,cm,kg,1/s,%,m2,°C,-,\n",
        "(cm),,,,,,,,species\n",
        ",,,,,,,,species\n",
        "-,-,-,-,-,-,-,-,-\n",
        "1,2,3,4,5,6,7,8,9\n",
        "c,c,c,c,c,c,c,c,d\n,,,,,,,,class\n",
        "Length,Width,Mass,Rate,Cover,Area,Heat,Index,Crop\n[cm],[cm],[kg],,,,,,\n",
        f"{WAVELENGTHS},nm\n",
    ],
)
def test_extra_header_lines_are_skipped(workspace, extra_lines):
    dataset = workspace.load_training(NAMES + extra_lines + format_rows(), target="y")
    assert_array_equal(dataset.rows.x, X)
    assert dataset.rows.classes == ("rye", "wheat")
    assert "line 2 is a further header line" in " ".join(dataset.notes)
    assert_array_equal(workspace.read_features(dataset, path="train"), X)


def test_orange_header_above_text_columns_is_skipped(workspace):
    content = "colour\ty\nd\td\n\tclass\n" + "d\ta\ne\tb\n" * 3
    dataset = workspace.load_training(content, target="y")
    assert (len(dataset.rows), dataset.rows.classes) == (6, ("a", "b"))


@pytest.mark.parametrize("first_row", ["low,low,1,1,1,1,1,1,rye", "<0.1,<0.1,,,,,,,oat", "low,,,,,,,,"])
def test_invalid_first_row_is_not_skipped(workspace, first_row):
    with pytest.raises(InputError, match="line 2, column 'a'"):
        workspace.load_training(f"{NAMES}{first_row}\n{format_rows()}", target="y")


@pytest.mark.parametrize("is_columnar", [False, True])
@pytest.mark.parametrize("header", [NAMES, f"{WAVELENGTHS},y\n", NAMES + "cm," * 8 + "\n"])
def test_repeated_header_is_skipped(workspace, monkeypatch, header, is_columnar):
    monkeypatch.setattr(delimited, "_is_large_block", lambda records: is_columnar)
    dataset = workspace.load_training((header + format_rows()) * 3, target="y")
    assert_array_equal(dataset.rows.x, np.tile(X, (3, 1)))
    assert dataset.rows.classes == ("rye", "wheat")


@pytest.mark.parametrize("targets", ["a,b,a,b", "a,a,a,a", "0,1,0,1", "0.5,1.5,2.5,3.5"])
@pytest.mark.parametrize("is_first", [True, False])
def test_samples_in_columns_are_rejected(workspace, targets, is_first):
    rows = [f"class,{targets}\n", "".join(f"G{index},1.5,2.5,{index},4\n" for index in range(500))]
    with pytest.raises(InputError, match=r"'class' is a row.*transpose"):
        workspace.load_training(
            "gene,S0,S1,S2,S3\n" + "".join(rows[:: 1 if is_first else -1]), target="class"
        )


def test_rare_first_value_of_a_single_column_is_kept(workspace):
    dataset = workspace.load_training("crop,y\noat,1\n" + "rye,0\nwheat,1\n" * 10)
    assert len(workspace.read_features(dataset, "crop\noat\n" + "rye\nwheat\n" * 10)) == 21
