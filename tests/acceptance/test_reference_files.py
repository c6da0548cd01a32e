"""Public data files load unmodified, with the same values as from other readers."""

import gzip
import lzma

import numpy as np
import pandas as pd
import pytest
import scipy.io
from numpy.testing import assert_array_equal
from sklearn.datasets import load_svmlight_file

from hpcval.batch.config.data_section import DataSection
from hpcval.batch.data.loading import load_dataset, load_test_dataset


def load_reference_dataset(reference, tmp_path, path, test_path=None, **data_keys):
    section = DataSection(path=path, **data_keys)
    dataset = load_dataset(section, reference, tmp_path, save=False)
    return (
        load_test_dataset(dataset, section, reference, tmp_path, test_path, None, save=False)
        if test_path
        else dataset
    )


def decode_targets(rows):
    return np.array(rows.classes, float)[rows.y] if rows.classes else rows.y


@pytest.mark.parametrize(
    ("train_name", "test_name", "task"),
    [
        *((name, f"{name}.t", None) for name in ("satimage", "dna", "svmguide1", "svmguide3")),
        ("letter.gz", "letter.t.gz", "classification"),
        ("a9a.xz", "a9a.t.xz", None),
        ("abalone", None, "regression"),
        ("heart_scale", None, None),
    ],
)
def test_libsvm_files_match_sklearn(reference, tmp_path, train_name, test_name, task):
    feature_count = None
    for name in filter(None, (train_name, test_name)):
        rows = load_reference_dataset(
            reference, tmp_path, train_name, test_name if name == test_name else None, task=task
        ).rows
        with {"gz": gzip.open, "xz": lzma.open}.get(name[-2:], open)(reference / name, "rb") as file:
            x, y = load_svmlight_file(file, n_features=feature_count, zero_based=False)
        assert_array_equal(rows.x, x.toarray())
        assert_array_equal(decode_targets(rows), y)
        feature_count = x.shape[1]


@pytest.mark.parametrize(
    ("name", "target", "shape", "options"),
    [
        ("Auto.csv", "mpg", (392, 8), {}),
        ("Auto.data", "mpg", (397, 8), {"sep": r"\s+", "na_values": "?"}),
        ("Hitters.csv", "Salary", (263, 19), {}),
        ("prostate.data", "lpsa", (97, 9), {"sep": "\t", "index_col": 0}),
        ("Filip.csv", "y", (82, 1), {}),
        ("Filip.dat", "y", (82, 1), {"sep": r"\s+", "skiprows": 60, "names": ["y", "x"]}),
    ],
)
def test_tables_match_pandas(reference, tmp_path, name, target, shape, options):
    dataset = load_reference_dataset(reference, tmp_path, name, target=target)
    frame = pd.read_csv(reference / name, **options).dropna(subset=target)
    assert_array_equal(dataset.rows.y, frame.pop(target))
    assert (dataset.rows.x.shape, dataset.schema.feature_names) == (shape, tuple(frame.columns))
    for actual, (_, column) in zip(dataset.rows.x.T, frame.items(), strict=True):
        assert_array_equal(
            actual, column if column.dtype.kind in "if" else column.astype("category").cat.codes
        )


def test_mnist1d_matches_numpy(reference, tmp_path):
    arrays = np.load(reference / "mnist1d.npz")
    for test_path, suffix in ((None, ""), ("mnist1d.npz", "_test")):
        rows = load_reference_dataset(reference, tmp_path, "mnist1d.npz", test_path).rows
        assert_array_equal(rows.x, arrays[f"x{suffix}"])
        assert_array_equal(decode_targets(rows), arrays[f"y{suffix}"])


def test_indian_pines_matches_scipy(reference, tmp_path):
    rows = load_reference_dataset(
        reference, tmp_path, "Indian_pines_corrected.mat", labels="Indian_pines_gt.mat"
    ).rows
    cube = scipy.io.loadmat(reference / "Indian_pines_corrected.mat")["indian_pines_corrected"]
    ground_truth = scipy.io.loadmat(reference / "Indian_pines_gt.mat")["indian_pines_gt"]
    assert_array_equal(rows.x, cube[ground_truth > 0])
    assert_array_equal(decode_targets(rows), ground_truth[ground_truth > 0])
