import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from hpcval.batch.data import limits
from hpcval.batch.data.formats import delimited, table_builder
from hpcval.engine.errors import InputError
from tests.batch.data.sample_text import CLEAN_CSV, CLEAN_X, LINES, TABLE_VARIANTS, assert_clean_table


@pytest.mark.parametrize("variant", TABLE_VARIANTS)
def test_each_variant_gives_the_same_dataset(workspace, variant):
    assert_clean_table(workspace.load_training(TABLE_VARIANTS[variant], target="kind"))
    assert_clean_table(
        workspace.load_training(
            TABLE_VARIANTS[variant], target=4 + ("row n" in variant and "end" not in variant)
        )
    )
    clean = workspace.load_training(CLEAN_CSV, target="kind")
    assert_clean_table(workspace.load_test(clean, TABLE_VARIANTS[variant]))
    features = workspace.read_features(clean, TABLE_VARIANTS[variant])
    if variant == "empty rows":  # A file to predict keeps them, as rows of missing values.
        features = features[~np.isnan(features).all(axis=1)]
    assert_array_equal(features, CLEAN_X)


@pytest.mark.parametrize(
    ("variant", "note"),
    [
        ("title", "starts at line 3"),
        ("decimal commas", "decimal comma"),
        ("empty rows", "empty lines are skipped, such as line 3"),
        ("comments", "comments are skipped"),
        ("row numbers of pandas", "hold row names"),
        ("named row numbers", "'ID' counts the rows"),
    ],
)
def test_skipped_content_is_noted(workspace, variant, note):
    assert note in " ".join(workspace.load_training(TABLE_VARIANTS[variant], target="kind").notes)


@pytest.mark.parametrize(
    ("content", "message", "fix_keys"),
    [
        (
            CLEAN_CSV.replace("2.25", "about 2"),
            r"line 3, column 'size': 'about 2'.*`missing`",
            {"missing": ["about 2"]},
        ),
        (
            CLEAN_CSV.replace("2.25", "inf"),
            "line 3, column 'size': the value is infinite",
            {"missing": ["inf"]},
        ),
        (
            CLEAN_CSV.replace("2.25", "2_25"),
            "'2_25' is not a number.*`categorical`",
            {"categorical": ["size"]},
        ),
        (re.sub(r"(\.\d+)", r"\1 cm", CLEAN_CSV), "'1.5 cm' is not a number", {"ignore": ["size"]}),
        (
            CLEAN_CSV.replace("950,red", "950,Red"),
            "'red' and 'Red'.*`categorical`",
            {"categorical": ["colour"]},
        ),
        (CLEAN_CSV.replace("red,no", "red,No"), "'no' and 'No'", {"categorical": ["kind"]}),
        (CLEAN_CSV + "6.375,16550,Total,\n", "line 6.*summary.*footer = 1", {"footer": 1}),
        ("a;kind\n1,200;x\n2,500;y\n", "decimal mark of '1,200'.*`decimal`", {"decimal": ","}),
        (CLEAN_CSV.encode("cp1252"), "line 4: this is not utf-8.*cp1252", {"encoding": "cp1252"}),
        (CLEAN_CSV.encode("utf-16"), "utf-16", {"encoding": "utf-16"}),
        (CLEAN_CSV.replace(",", ":"), "no column 'kind'", {"delimiter": ":"}),
        (CLEAN_CSV.replace("weight", "size"), "columns 1 and 2 are both named 'size'", None),
        (CLEAN_CSV.replace("1200,", ""), "line 2: 3 fields", None),
        (CLEAN_CSV.replace("950", "9,50"), "line 5: 5 fields", None),
        (CLEAN_CSV.replace("dark", '"dark'), "line 3: the row cannot be split", None),
        (CLEAN_CSV + "weight,size,colour,kind\n", "line 6: the header is repeated .* another order", None),
        (CLEAN_CSV.replace("kind", "kinds"), "did you mean 'kinds'", None),
        (LINES[0], "header but no rows", None),
        ("\n", "empty", None),
        (b"\x80\x04\x95", "pickle", None),
    ],
)
def test_ambiguous_input_is_rejected_with_a_fix(workspace, content, message, fix_keys):
    with pytest.raises(InputError, match=message):
        workspace.load_training(content, target="kind")
    if fix_keys:
        assert len(workspace.load_training(content, target="kind", **fix_keys).rows) in (2, 4)


def test_cell_equal_to_the_target_name_is_not_a_header(workspace):
    dataset = workspace.load_training("a,flag,y\n1.5,y,3\n2.5,n,4\n3.5,y,3\n", target="y")
    assert_array_equal(dataset.rows.x, [[1.5, 1], [2.5, 0], [3.5, 1]])


def test_numeric_header_is_found_by_name(workspace):
    dataset = workspace.load_training("400,410.5,cover\n0.1,0.2,wood\n0.3,0.4,sea\n", target="cover")
    assert (dataset.schema.feature_names, len(dataset.rows)) == (("400", "410.5"), 2)


def test_table_without_header_is_matched_by_position(workspace):
    dataset = workspace.load_training("?,?,a\n1,2,b\n3,4,a\n", target=-1)
    assert_array_equal(dataset.rows.x, [[np.nan, np.nan], [1, 2], [3, 4]])
    assert_array_equal(workspace.read_features(dataset, "5,6\n"), [[5, 6]])
    for new_data in ("5,6,b\n", "5,6,b,\n", "New rows\n5,6,b\n"):
        assert_array_equal(workspace.read_features(dataset, new_data), [[5, 6]])
    assert len(workspace.load_training("a,u\nb,u\na,v\n", target=1).rows) == 3
    for ambiguous in ("1,x,0\n1,2,1\n3,4,0\n", "0,1,2\n1,2,1\n3,4,0\n"):
        with pytest.raises(InputError, match="line 1: this may be a header or a row"):
            workspace.load_training(ambiguous, target=3)
    assert len(workspace.load_training(ambiguous, target=3, header=0).rows) == 3
    assert len(workspace.load_training(ambiguous, target=3, header=1).rows) == 2


def test_text_in_a_late_chunk_is_located(workspace, monkeypatch):
    monkeypatch.setattr(table_builder, "CHUNK_CELL_COUNT", 1)
    rows = "x,y\n" + "".join(f"{n},{n % 2}\n" for n in range(1000))
    dataset = workspace.load_training(rows)
    assert_array_equal(dataset.rows.x[:, 0], np.arange(1000))
    assert_array_equal(workspace.read_features(dataset, rows), dataset.rows.x)
    with pytest.raises(InputError, match="line 1002, column 'x': 'many'"):
        workspace.load_training(rows + "many,1\n")


def test_single_column_is_not_split_at_decimal_commas(workspace):
    assert_array_equal(
        workspace.read_features(workspace.load_training("x,y\n1,0\n2,1\n"), "x\n1,5\n2,25\n"), [[1.5], [2.25]]
    )


@pytest.mark.parametrize("block_size", [1, 7, 2**21])
def test_line_numbers_count_newlines_inside_quotes(workspace, monkeypatch, block_size):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", block_size)
    content = '"first\nname",x,y\n"a,\n\nb",1,0\n\nc,2,1\n'
    assert workspace.load_training(content).schema.level_names[0] == ("a,\n\nb", "c")
    for row, message in [
        ("c,many,1", "line 8, column 'x'"),
        ('"c" d,3,1', "line 8: .*text follows a closing quote"),
        ('"c\nd",3,"1\nc,4,0', "line 8: .*never closed"),
    ]:
        with pytest.raises(InputError, match=message):
            workspace.load_training(content + row)


def test_delimiter_need_not_be_ascii(workspace):
    content = CLEAN_CSV.replace(",", "§")
    assert_clean_table(workspace.load_training(content, target="kind", delimiter="§"))


def test_overlong_line_is_rejected(workspace, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 64)
    monkeypatch.setattr(limits, "MAX_LINE_BYTES", 1000)
    for row_count in (1, 30_000):
        with pytest.raises(InputError, match=f"line {row_count + 2}: the line is longer"):
            workspace.load_training("x,y\n" + "1,0\n" * row_count + "1" * 5000)


@pytest.mark.parametrize("line_ending", ["\n", ",\n", "\n\n"])
def test_large_table_matches_pandas(workspace, monkeypatch, line_ending):
    import pandas as pd

    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 2**18)
    rng, row_count = np.random.default_rng(0), 40_000
    frame = pd.DataFrame({"x": rng.normal(size=row_count), "colour": rng.choice(["blue", "red"], row_count)})
    frame["y"] = rng.choice(["007", "010"], row_count)
    frame.loc[::100, "x"] = np.nan
    content = "x,colour,y\n" + frame.to_csv(index=False, header=False, na_rep="NA").replace("\n", line_ending)
    dataset = workspace.load_training(content)
    assert_array_equal(dataset.rows.x, np.column_stack([frame["x"], frame["colour"] == "red"]))
    assert_array_equal(np.array(dataset.rows.classes)[dataset.rows.y], frame["y"])
    line_number = content.count("\n") + 1
    with pytest.raises(InputError, match=f"line {line_number}, column 'x': 'many'"):
        workspace.load_training(content + f"many,red,007{line_ending}" * 30_000)
