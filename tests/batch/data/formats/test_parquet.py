from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

from hpcval.batch.data.in_memory import build_dataset_from_arrays
from hpcval.batch.data.prediction_input import build_prediction_matrix
from hpcval.engine.errors import InputError
from tests.batch.data.sample_text import CELLS, assert_clean_table


def test_parquet_types_and_nulls_are_read(workspace):
    frame = pd.DataFrame(CELLS[1:], columns=CELLS[0], index=[7, 3, 5, 4]).astype({"colour": "category"})
    frame.to_parquet(workspace.directory / "table")
    dataset = workspace.load_training(path="table", target="kind")
    assert_clean_table(dataset)
    frame.astype({"weight": "Int64"}).replace({950: None}).to_parquet(workspace.directory / "new")
    assert_array_equal(workspace.read_features(dataset)[:, 1], [1200, 13000, 1400, np.nan])


def write_parquet(workspace, name="train", **columns):
    pq.write_table(pa.table(columns), workspace.directory / name, row_group_size=3)


Y = [0, 1, 0, 1]
VECTORS = [[1.0, 2.0], [3.0, 5.0], None, [7.0, None]]
VECTOR_X = [[1, 2], [3, 5], [np.nan, np.nan], [7, np.nan]]


@pytest.mark.parametrize(
    "list_type", [pa.list_(pa.float32()), pa.large_list(pa.float64()), pa.list_(pa.float64(), 2)]
)
def test_list_column_gives_one_feature_per_element(workspace, list_type):
    write_parquet(workspace, vector=pa.array(VECTORS, list_type), y=Y, size=[4, 9, 2, 3])
    dataset = workspace.load_training(target=2, features=["vector"])
    assert dataset.schema.feature_names == ("vector[0]", "vector[1]")
    assert_array_equal(dataset.rows.x, VECTOR_X)
    assert_array_equal(workspace.read_features(dataset, path="train"), VECTOR_X)
    assert workspace.load_training(ignore=["vector"]).schema.feature_names == ("size",)
    assert workspace.load_training(features=["vector[1]"]).schema.feature_names == ("vector[1]",)
    with pytest.raises(InputError, match="`target` = 'vector' has 2 values in each row"):
        workspace.load_training(target="vector")


def test_ragged_list_column_is_rejected_only_if_it_is_used(workspace):
    write_parquet(workspace, tokens=[[1], [1, 2], [], [3]], vector=VECTORS, y=Y)
    with pytest.raises(InputError, match="column 'tokens' holds lists of different lengths, from 0 to 2"):
        workspace.load_training()
    dataset = workspace.load_training(ignore=["tokens"])
    assert_array_equal(workspace.read_features(dataset, path="train"), VECTOR_X)
    write_parquet(workspace, "new", vector=[[1.0, 2.0, 3.0]])
    with pytest.raises(InputError, match="'vector' holds lists of 3 elements; give 2"):
        workspace.read_features(dataset)


def test_declared_types_are_kept_in_files_and_frames(workspace):
    frame = pd.DataFrame(
        {
            "site": pd.Categorical([30, 10, 10, None]),
            "zip": ["01", "2", "2", "01"],
            "region": ["NA", "EU", None, "NA"],
            "count": pd.array([1, None, 3, 7], "Int64"),
            "price": [Decimal("0.10"), Decimal("2.35"), None, Decimal("-7.00")],
            "flag": pd.array([True, None, False, True], "boolean"),
            "wait": pd.to_timedelta([1.5, 60, None, 0], unit="s"),
            "vector": VECTORS,
            "point": [{"east": east} for east in (1.5, 0.5, 9.0, 2.0)],
        },
        index=[9, 2, 4, 7],
    )
    nan = np.nan
    expected = np.array(
        [
            [1, 0, 1, 1, 0.1, 1, 1.5, 1, 2, 1.5],
            [0, 1, 0, nan, 2.35, nan, 60, 3, 5, 0.5],
            [0, 1, nan, 3, nan, 0, nan, nan, nan, 9],
            [nan, 0, 1, 7, -7, 1, 0, 7, nan, 2],
        ]
    )
    y = pd.Series(["NA", "EU", "NA", "EU"], frame.index)
    frame.assign(y=y).to_parquet(workspace.directory / "train")
    arrow_table = pa.Table.from_pandas(frame, preserve_index=False)
    polars_frame = pl.from_arrow(arrow_table).with_columns(
        pl.col("site").cast(pl.String).cast(pl.Categorical)
    )
    frames = (frame, arrow_table, arrow_table.to_pandas(types_mapper=pd.ArrowDtype), polars_frame)
    datasets = [workspace.load_training(), *(build_dataset_from_arrays(x, y) for x in frames)]
    datasets.append(build_dataset_from_arrays(polars_frame, pl.Series(y)))
    for dataset in datasets:
        assert_array_equal(dataset.rows.x, expected)
        assert dataset.schema.level_names[:3] == (("10", "30"), ("01", "2"), ("EU", "NA"))
        assert (dataset.rows.classes, dataset.rows.y.tolist()) == (("EU", "NA"), [1, 0, 1, 0])
        assert_array_equal(build_prediction_matrix(frame[1:], dataset.schema, {}, {}), expected[1:])


@pytest.mark.parametrize("time_zone", [None, "Europe/Berlin"])
def test_timestamps_and_dates_are_times(workspace, time_zone):
    times = pd.date_range("2024-03-31", periods=4, freq="3600500ms", tz=time_zone, unit="ns")
    write_parquet(workspace, moment=times, day=times.date, size=[4, 9, 2, 3], y=Y)
    dataset = workspace.load_training(time="moment", time_format="%d/%m/%Y")
    assert dataset.times.tolist() == [time.timestamp() for time in times]
    assert dataset.schema.feature_names == ("size",)
    assert workspace.load_training(time="day").times[0] == pd.Timestamp("2024-03-31").timestamp()


def test_large_nullable_integers_stay_distinct(workspace):
    write_parquet(workspace, code=[2**60, 2**60 + 1, None, 2**60], y=Y)
    assert_array_equal(workspace.load_training(categorical=["code"]).rows.x.ravel(), [0, 1, np.nan, 0])


def test_string_column_of_measurements_is_ambiguous(workspace):
    values = np.random.default_rng(0).normal(size=30)
    write_parquet(workspace, size=values.astype(str), y=[0, 1] * 15)
    with pytest.raises(InputError, match="column 'size' has a string type"):
        workspace.load_training()
    assert_array_equal(workspace.load_training(decimal=".").rows.x.ravel(), values)


def test_pandas_objects_without_an_arrow_type_are_read():
    frame = pd.DataFrame(
        {
            "bin": pd.cut([1, 9, 2, 8], [0, 5, 10]),
            "mixed": [1, "2.5", None, 4],
            "sparse": pd.arrays.SparseArray([0.0, 2.0, 0.0, 1.0]),
            "blank": ["", "", "a", ""],
        }
    )
    dataset = build_dataset_from_arrays(frame, pd.Categorical([0.5, 1.5, 0.5, 1.5]))
    assert_array_equal(dataset.rows.x[:, :3], [[0, 1, 0], [1, 2.5, 2], [0, np.nan, 0], [1, 4, 1]])
    assert dataset.rows.classes == ("0.5", "1.5")


def test_named_pandas_index_is_not_a_feature(workspace):
    index = pd.Index([70.5, 3.25, 70.5, 41.0], name="station")
    pd.DataFrame({"size": [4, 9, 2, 3], "y": Y}, index).to_parquet(workspace.directory / "train")
    assert workspace.load_training().schema.feature_names == ("size",)
    assert workspace.load_training(groups="station").rows.groups.tolist() == [2, 0, 2, 1]
