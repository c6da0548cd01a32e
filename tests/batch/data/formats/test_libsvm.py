import bz2
import gzip
import lzma
import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from hpcval.batch.data import limits, matrices
from hpcval.batch.data.catalog import open_dataset
from hpcval.batch.data.formats import libsvm
from hpcval.batch.data.formats.libsvm import parse_libsvm, read_libsvm
from hpcval.batch.data.prediction_input import read_prediction_chunks
from hpcval.engine.errors import InputError
from hpcval.engine.rows import dense
from tests.batch.data.sample_text import CLEAN_LIBSVM

X = [[0.5, 0, -2], [0, 0.001, 0], [0, 0, 0], [7, 0, 0]]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN_LIBSVM,
        CLEAN_LIBSVM.replace("\n", "\r\n"),
        CLEAN_LIBSVM.replace("\n", "\r"),
        CLEAN_LIBSVM.replace(" ", "\t"),
        CLEAN_LIBSVM.rstrip(),
        "\ufeff" + CLEAN_LIBSVM,
        "# made by: a script\n\n" + CLEAN_LIBSVM.replace("\n", " # 9:9\n") + "\n  \n",
        *(codec.compress(CLEAN_LIBSVM.encode()) for codec in (gzip, bz2, lzma)),
    ],
)
def test_variants_of_one_file_give_the_same_rows(workspace, content):
    rows = workspace.load_training(content).rows
    assert_array_equal(rows.x, X)
    assert rows.classes == ("-1", "1", "2", "10")
    assert rows.y.tolist() == [1, 0, 3, 2]


@pytest.mark.parametrize("block_bytes", [1, 2, 3, 7])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_blocks_may_end_anywhere(workspace, monkeypatch, block_bytes, end):
    monkeypatch.setattr(libsvm, "PARSE_BLOCK_BYTES", block_bytes)
    text = read_libsvm(workspace.write_file("rows", CLEAN_LIBSVM.replace("\n", end)))
    assert_array_equal(text.to_matrix(1, 3, sparse=False), X)
    assert text.lines.tolist() == [1, 2, 3, 4]
    assert text.ends_with_newline


@pytest.mark.parametrize(
    ("line", "token"),
    [
        ("1 2:1 2:3", "2:3"),
        ("1 3:1 2:3", "2:3"),
        ("1 1:nan", "1:nan"),
        ("1 1:-inf", "1:-inf"),
        ("1 1:1e999", "1:1e999"),
        ("1 1:0,5", "1:0,5"),
        ("1 1:0.5 2:", "2:"),
        ("1 1:0.5 2", "2"),
        ("1 1:1e-", "1:1e-"),
        ("1 -1:2", "-1:2"),
        ("1 2000000000:1", "2000000000:1"),
        ("1 18446744073709551617:1", "18446744073709551617:1"),
        ("nan 1:1", "nan"),
        ("1,2 1:1", "1,2"),
    ],
)
def test_errors_name_line_and_token(workspace, line, token):
    with pytest.raises(InputError, match=re.escape(f"train, line 3: {token!r}")):
        workspace.load_training(f"1 1:1\n\n{line}")
    with pytest.raises(InputError, match=re.escape(f"train, line 1: {token!r}")):
        workspace.load_training(f"{line}\n1 1:1\n")


def test_missing_final_newline_is_noted(workspace):
    assert "truncated" in workspace.load_training("1 1:1\n2 1:0.12").notes[0]
    assert workspace.load_training("1 1:1\n2 1:0.12\n").notes == ()


@pytest.mark.parametrize("codec", [gzip, bz2, lzma])
def test_truncated_archive_is_rejected(workspace, codec):
    with pytest.raises(InputError, match="damaged or truncated"):
        workspace.load_training(codec.compress(CLEAN_LIBSVM.encode() * 50)[:-9])


@pytest.mark.parametrize("row", [b"1 1:1\n", b"1,1\n", b"\n"])
def test_excessive_compression_ratio_is_rejected(workspace, monkeypatch, row):
    monkeypatch.setattr(limits, "MIN_RATIO_CHECK_BYTES", 2**20)
    with pytest.raises(InputError, match="expands to more than 500 times"):
        workspace.load_training(lzma.compress(b"1,2\n" * (row == b"\n") + row * 2**19, preset=0) * 20)


def test_overlong_line_is_rejected(workspace, monkeypatch):
    monkeypatch.setattr(libsvm, "PARSE_BLOCK_BYTES", 64)
    monkeypatch.setattr(limits, "MAX_LINE_BYTES", 1000)
    with pytest.raises(InputError, match="line 2: the line is longer"):
        workspace.load_training("1 1:1\n1 1:1" + " " * 5000)


def test_columns_never_shift(workspace):
    train = workspace.load_training("1 1:1 3:3\n2 2:2\n")
    assert_array_equal(workspace.load_test(train, "1 2:5\n").rows.x, [[0, 5, 0]])
    wider = workspace.load_test(train, "3 0:9 1:1 4:4\n1 30000000:7\n")
    assert_array_equal(wider.rows.x, [[1, 0, 0, 9, 4, 0], [0, 0, 0, 0, 0, 7]])
    assert wider.rows.classes == ("1", "2", "3")
    assert wider.rows.y.tolist() == [2, 0]

    from_zero = workspace.load_training("1 0:1 2:3\n2 1:2\n")
    assert from_zero.schema.feature_names == ("0", "1", "2")
    assert_array_equal(workspace.read_features(from_zero, "1:5\n7 2:1\n"), [[0, 5, 0], [0, 0, 1]])


def test_rows_with_only_labels_can_be_predicted(workspace):
    assert_array_equal(
        workspace.read_features(workspace.load_training(CLEAN_LIBSVM), "1\n-1\n"), np.zeros((2, 3))
    )


def test_qid_gives_groups_and_no_feature(workspace):
    content = "1 qid:7 1:1\n2 qid:3 1:2\n1 qid:7 1:3\n"
    assert_array_equal(workspace.load_training(content).rows.x, [[1], [2], [3]])
    assert workspace.load_training(content, groups="qid").rows.groups.tolist() == [1, 0, 1]


def test_large_sparse_data_stays_sparse(workspace):
    train = workspace.load_training("1 1:1 9000000:2\n2 5:3\n")
    for x in (train.rows.x, open_dataset(workspace.store, train.key).rows.x):
        assert (x.format, x.shape, x[0, 8_999_999], x[1, 4]) == ("csr", (2, 9_000_000), 2, 3)
    test = workspace.load_test(train, "1 0:5 2:1\n").rows.x
    assert (test.format, test.indices.tolist(), test.data.tolist()) == ("csr", [1, 9_000_000], [1, 5])


def test_numbers_are_rounded_like_python_floats():
    random = np.random.default_rng(0)
    values = random.normal(size=4000) * 10.0 ** random.integers(-30, 30, 4000)
    texts = [f"{value:.{random.integers(25)}{random.choice(list('efgE'))}}" for value in values]
    texts += [
        "9007199254740993",
        "1e22",
        "1e23",
        "4.9e-324",
        "1e-400",
        "1.7976931348623157e308",
        ".5",
        "5.",
        "-0",
    ]
    texts += ["0." + "0" * 400 + "1e401", "18446744073709551617", "0e99999999999", "1e-99999999999"]
    # Halfway between two doubles, and a last digit to either side.
    halves = [
        (2**53 + 2 * int(step) + 1) * 5**k for k in range(5) for step in random.integers(2**40, size=40)
    ]
    texts += [f"{half + off}e-{index // 40}" for index, half in enumerate(halves) for off in (-1, 0, 1)]
    texts += [f"0.{'0' * random.integers(12)}{random.integers(2**64, dtype='u8')}" for _ in range(2000)]
    actual = parse_libsvm("".join(f"0 1:{text}\n" for text in texts).encode(), "text").values
    assert actual.tobytes() == np.array([float(text) for text in texts]).tobytes()


@pytest.mark.parametrize("last", [2, 9_000_000])
def test_chunks_do_not_share_buffers(workspace, monkeypatch, last):
    monkeypatch.setattr(libsvm, "PREDICTION_BLOCK_BYTES", 16)
    dataset = workspace.load_training("".join(f"{n % 2} 1:{n} {last}:1\n" for n in range(9)))
    chunks = list(read_prediction_chunks(workspace.directory / "train", dataset.schema, {}, {}))
    assert len(chunks) > 3
    assert np.concatenate([dense(chunk[:, :1]) for chunk in chunks]).ravel().tolist() == list(range(9))


def test_dense_rows_are_filled_chunk_by_chunk(workspace, monkeypatch):
    monkeypatch.setattr(matrices, "CHUNK_VALUE_COUNT", 3)
    assert_array_equal(workspace.load_training(CLEAN_LIBSVM).rows.x, X)


@pytest.mark.parametrize("text", ["1,3 1:0.5\n2 1:1\n", "2 1:1\n0,1,12 1:0.5 2:1\n", "1,3\n2 1:1\n"])
def test_multi_label_file_is_rejected_by_name(workspace, text):
    with pytest.raises(InputError, match="multi-label files are not supported"):
        workspace.load_training(text)
