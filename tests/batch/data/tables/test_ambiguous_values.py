"""Values with two plausible meanings are rejected, and the named key selects either meaning."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from hpcval.batch.data.tables.sentinels import find_sentinels
from hpcval.engine.errors import InputError

VALUES = np.random.default_rng(0).normal(20, 8, 60).round(2)


def format_table(x, y):
    return "x,y\n" + "".join(f"{feature},{target}\n" for feature, target in zip(x, y, strict=True))


@pytest.mark.parametrize("delimiter", ";\t|")
def test_point_before_three_digits_is_ambiguous(workspace, delimiter):
    content = "x;y\n884;a\n1.123;b\n12.500;a\n".replace(";", delimiter)
    with pytest.raises(InputError, match=r"line 3, column 'x'.*'1\.123' is ambiguous.*`decimal`"):
        workspace.load_training(content)
    assert workspace.load_training(decimal=",").rows.x.ravel().tolist() == [884, 1123, 12500]
    assert workspace.load_training(decimal=".").rows.x.ravel().tolist() == [884, 1.123, 12.5]


def test_decimal_point_of_the_training_file_applies_to_later_files(workspace):
    dataset = workspace.load_training("x;y\n0.5;a\n1.123;b\n884;a\n")
    assert_array_equal(workspace.read_features(dataset, "x;y\n1.123;a\n"), [[1.123]])
    assert workspace.load_training("x,y\n884,a\n1.123,b\n").rows.x.ravel().tolist() == [884, 1.123]


@pytest.mark.parametrize("levels", [["M", "F", "m"], ["OK", "no", "ok"]])
def test_short_names_that_differ_in_case_are_rejected(workspace, levels):
    for content in (format_table([0.5, 0.1, 0.7], levels), format_table(levels, "aba")):
        with pytest.raises(InputError, match=r"differ only in letter case.*`categorical`"):
            workspace.load_training(content)


@pytest.mark.parametrize("classes", [("AS", "EU", "NA"), ("high", "low", "null")])
def test_class_named_like_a_missing_value_is_ambiguous(workspace, classes):
    with pytest.raises(InputError, match=rf"'{classes[2]}', the target of 20 of 60 rows.*`missing`"):
        workspace.load_training(format_table(VALUES, classes * 20))
    assert workspace.load_training(missing=[]).rows.classes == classes
    assert workspace.load_training(missing=[classes[2]]).rows.classes == classes[:2]


@pytest.mark.parametrize("classes", [["yes", "no"], ["CD", "UC"], ["0", "1"]])
def test_few_missing_targets_are_skipped(workspace, classes):
    assert len(workspace.load_training(format_table(VALUES, classes * 28 + ["NA"] * 4)).rows) == 56


@pytest.mark.parametrize("sentinel", [-999, -9999, 9999, -999.9, -1e30, 9.96921e36])
def test_sentinel_is_ambiguous(workspace, sentinel):
    values = np.where(np.arange(60) == 7, sentinel, VALUES)
    with pytest.raises(InputError, match=r"line 9, column 'y'.*`missing`"):
        workspace.load_training(format_table(VALUES, values))
    with pytest.raises(InputError, match=r"line 9, column 'x'.*`missing`") as error:
        workspace.load_training(format_table(values, VALUES))
    assert f"[{sentinel}]" in str(error.value)
    assert_array_equal(workspace.load_training(missing=[]).rows.x.ravel(), values)
    masked = workspace.load_training(missing=[sentinel]).rows.x.ravel()
    assert_array_equal(masked, np.where(values == sentinel, np.nan, values))


def test_sentinel_error_lists_every_marker_of_the_table(workspace):
    content = "a,b,y\n-999,2,u\n1,-9999,v\n4,5,NA\n2,1,u\n7,3,v\n"
    with pytest.raises(InputError, match=r'\[-9999, -999, "NA"\] if it is, or to \["NA"\]'):
        workspace.load_training(content)


def test_sentinel_in_an_array_is_ambiguous(workspace):
    x = np.column_stack([VALUES, np.where(np.arange(60) == 7, -999.9, VALUES)]).astype(np.float32)
    np.savez(workspace.directory / "train.npz", x=x, y=VALUES)
    with pytest.raises(InputError, match=r"row 8, feature 2: -999\.9.*`missing`"):
        workspace.load_training(path="train.npz")
    dataset = workspace.load_training(path="train.npz", missing=[-999.9])
    assert_array_equal(dataset.rows.x, np.where(x < -900, np.nan, x))


def test_heavy_tails_are_not_sentinels():
    rng = np.random.default_rng(0)
    shape = (2000, 200)
    samples = [rng.pareto(1, shape) * 5, rng.lognormal(1, 2, shape), rng.standard_cauchy(shape) * 3]
    assert not [column for sample in samples for column in sample.round() if find_sentinels(column)]
    assert not find_sentinels(rng.lognormal(60, 10, 200))
    assert not find_sentinels(np.arange(1000.0))


@pytest.mark.parametrize("prices", [[9, 19, 29, 49, 99, 999], [199, 299, 499, 999, 9999]])
def test_prices_that_end_in_nine_are_not_sentinels(prices):
    assert not find_sentinels(np.tile(prices, 20).astype(float))
    assert find_sentinels(np.tile([*prices, -999.0], 20)) == [-999]


def test_integer_classes_get_a_note(workspace):
    content = format_table(VALUES, np.arange(60) % 12)
    assert "`task`" in " ".join(workspace.load_training(content).notes)
    assert "`task`" not in " ".join(workspace.load_training(content, task="classification").notes)


def test_text_among_numbers_offers_ignore_for_features_only(workspace):
    tickets = ["A/5 21171", "113803", "373450", "330877"]
    with pytest.raises(InputError, match="`ignore`"):
        workspace.load_training(format_table(tickets, "abab"))
    with pytest.raises(InputError, match=r"are categories$"):
        workspace.load_training(format_table(VALUES[:4], tickets))
