"""Importing LIBSVM text and CSV into the store, against scikit-learn's parser, and pandas with h5py."""

import math
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.measurement import Measurement
from benchmarks.paths import create_temporary_directory
from benchmarks.timing import (
    HPCVAL_COMMAND,
    time_command,
)
from hpcval.batch.data.catalog import find_dataset
from hpcval.engine.rows import Array

LIBSVM_FILE_MEGABYTES = 500
BLOCK_ROW_COUNT = 5_000
LIBSVM_PEER_SCRIPT = (
    "import sys; from sklearn.datasets import load_svmlight_file; load_svmlight_file(sys.argv[1])"
)
CSV_PEER_SCRIPT = """
import sys, h5py, pandas
frame = pandas.read_csv(sys.argv[1])
for name in frame.select_dtypes(exclude="number"):
    frame[name] = pandas.factorize(frame[name], sort=True)[0]
with h5py.File(sys.argv[2], "w") as file:
    file["y"] = frame.pop("y").to_numpy()
    file["x"] = frame.to_numpy(float)
"""


def run_benchmarks(full: bool) -> Iterator[Measurement]:
    yield _compare_libsvm_import("dense, 6 digits", 100, 100, 6)
    yield _compare_csv_import(500 if full else 100, numeric_count=50, text_count=0)
    yield _compare_csv_import(500 if full else 100, numeric_count=14, text_count=6)
    if full:
        yield _compare_libsvm_import("sparse, 6 digits", 50_000, 60, 6)
        yield _compare_libsvm_import("dense, 17 digits", 100, 100, 17)


def _compare_libsvm_import(
    description: str, feature_count: int, nonzeros_per_row: int, digit_count: int
) -> Measurement:
    """Time an import, which hashes, parses and stores the file, against a peer that only parses it."""
    with create_temporary_directory() as directory:
        block_path, data_path, store = directory / "block", directory / "rows", directory / "store"
        block_text = _generate_libsvm_block(feature_count, nonzeros_per_row, digit_count)
        block_path.write_bytes(block_text)
        block_count = math.ceil(LIBSVM_FILE_MEGABYTES * 10**6 / len(block_text))
        with data_path.open("wb") as stream:
            stream.writelines([block_text] * block_count)
        seconds, _ = time_command([*HPCVAL_COMMAND, "data", "import", data_path, "--store", store])
        peer_seconds, _ = time_command([sys.executable, "-c", LIBSVM_PEER_SCRIPT, data_path])
        workload = f"Read {block_count * len(block_text) / 1e6:.0f} MB of LIBSVM text ({description})"
        return Measurement(
            workload,
            seconds,
            "load_svmlight_file",
            peer_seconds,
            "3x",
            _describe_agreement(block_path, block_count, store),
        )


def _compare_csv_import(megabytes: int, numeric_count: int, text_count: int) -> Measurement:
    """Time an import against `pandas.read_csv` followed by writing the same arrays to HDF5."""
    import pandas as pd

    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(BLOCK_ROW_COUNT, numeric_count))).add_prefix("x")
    for index in range(text_count):
        frame[f"t{index}"] = rng.choice([f"level {level}" for level in range(12)], BLOCK_ROW_COUNT)
    frame["y"] = rng.choice(["wood", "water", "roof"], BLOCK_ROW_COUNT)
    header, body = frame.to_csv(index=False, float_format="%.6g").encode().split(b"\n", 1)
    block_count = math.ceil(megabytes * 10**6 / len(body))
    with create_temporary_directory() as directory:
        data_path, store = directory / "rows.csv", directory / "store"
        data_path.write_bytes(header + b"\n" + body * block_count)
        seconds, _ = time_command([*HPCVAL_COMMAND, "data", "import", data_path, "--store", store])
        peer_seconds, _ = time_command(
            [sys.executable, "-c", CSV_PEER_SCRIPT, data_path, directory / "peer.h5"]
        )
        dataset, expected = (
            find_dataset(store, "rows"),
            pd.read_csv(data_path, nrows=BLOCK_ROW_COUNT).drop(columns="y"),
        )
    assert dataset is not None
    for name in expected.select_dtypes(exclude="number"):
        expected[name] = pd.factorize(expected[name], sort=True)[0]
    max_difference = abs(dataset.rows.x.reshape(block_count, *expected.shape) - expected.to_numpy()).max()
    workload = (
        f"Read {block_count * len(body) / 1e6:.0f} MB of CSV ({numeric_count} numeric, {text_count} text)"
    )
    return Measurement(
        workload,
        seconds,
        "pandas.read_csv and h5py",
        peer_seconds,
        "1x",
        agreement=f"all values within {max_difference:.0e}",
    )


def _generate_libsvm_block(feature_count: int, nonzeros_per_row: int, digit_count: int) -> bytes:
    rng = np.random.default_rng(0)

    def generate_line(indices: Array) -> str:
        pairs = (
            f"{index + 1}:{value:.{digit_count}g}"
            for index, value in zip(indices, rng.normal(size=nonzeros_per_row), strict=True)
        )
        return f"{rng.integers(2)} {' '.join(pairs)}\n"

    return "".join(
        generate_line(np.sort(rng.choice(feature_count, nonzeros_per_row, replace=False)))
        for _ in range(BLOCK_ROW_COUNT)
    ).encode()


def _describe_agreement(block_path: Path, block_count: int, store: Path) -> str:
    """Compare each of the `block_count` stored blocks with the peer's parse of `block_path`."""
    from scipy.sparse import csr_array
    from sklearn.datasets import load_svmlight_file

    x, y = load_svmlight_file(str(block_path))
    dataset = find_dataset(store, "rows")
    assert dataset is not None
    x_blocks = (
        dataset.rows.x[start : start + BLOCK_ROW_COUNT]
        for start in range(0, block_count * BLOCK_ROW_COUNT, BLOCK_ROW_COUNT)
    )
    mismatch_count = (
        sum((csr_array(x_block) != x).nnz for x_block in x_blocks)
        + (dataset.rows.y != np.tile(y, block_count)).sum()
    )
    return f"{mismatch_count} of {block_count * (x.nnz + len(y)):,} values differ"
