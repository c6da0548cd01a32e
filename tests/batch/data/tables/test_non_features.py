import numpy as np
import pandas as pd
import pytest
from sklearn import datasets

import hpcval
from hpcval.batch.data.in_memory import build_dataset_from_arrays
from hpcval.engine.errors import InputError

ROW_COUNT = 120
DATES = pd.date_range("2024-01-01 09:30", periods=ROW_COUNT // 4, freq="D").repeat(4)
RNG = np.random.default_rng(0)
IDENTIFIERS = {
    "counter": np.arange(ROW_COUNT) + 1,
    "floats": np.arange(ROW_COUNT) + 0.0,
    "shuffled": RNG.permutation(ROW_COUNT) + 5000,
    "stepped": RNG.permutation(ROW_COUNT) * 17,
    "batched": RNG.permutation(np.arange(ROW_COUNT) % 15 + np.arange(ROW_COUNT) // 15 * 1000),
    "skipping": np.cumsum(RNG.integers(1, 200, ROW_COUNT)),
    "long": RNG.integers(10**9 * 3, 10**10, ROW_COUNT),
    "text": [f"S-{index:x}" for index in RNG.permutation(ROW_COUNT)],
    "SampleID": RNG.choice(10**6, ROW_COUNT, replace=False),
}


def make_noise_frame(**columns):
    """The classes come in batches of 15 rows, and the feature is noise."""
    noise = np.random.default_rng(1).normal(size=ROW_COUNT)
    return pd.DataFrame({**columns, "noise": noise, "y": np.arange(ROW_COUNT) // 15 % 2})


def load_frame(workspace, frame, file_format="csv", **keys):
    path = workspace.directory / f"train.{file_format}"
    if file_format == "frame":
        return build_dataset_from_arrays(frame.drop(columns="y"), frame["y"], column_lists=keys)
    {"csv": frame.to_csv, "parquet": frame.to_parquet, "xlsx": frame.to_excel}[file_format](path, index=False)
    return workspace.load_training(path=path.name, target="y", **keys)


def assert_dates_are_excluded(dataset):
    assert dataset.schema.column_names == ("noise",)
    assert any("'taken'" in note and "`time`" in note and "`groups`" in note for note in dataset.notes)


@pytest.mark.parametrize(
    "time_format",
    [
        *("%Y-%m-%d", "%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%d %H:%M:%S.%f+01:00", "%Y/%m/%d", "%Y-%m", "%Y%m%d"),
        *("%d/%m/%Y", "%m/%d/%y %I:%M %p", "%d.%m.%Y", "%d-%b-%y", "%B %d, %Y", "%b %Y", "%d%b%Y", "%s"),
        *("%a, %d %b %Y %H:%M:%S GMT", "%a %b %d %H:%M:%S %Y", "%Y%m%d%H%M%S"),
    ],
)
def test_text_dates_are_not_features(workspace, time_format):
    assert_dates_are_excluded(load_frame(workspace, make_noise_frame(taken=DATES.strftime(time_format))))


@pytest.mark.parametrize("file_format", ["parquet", "xlsx", "frame"])
@pytest.mark.parametrize("dates", [DATES, DATES.date])
def test_typed_dates_are_features_only_if_listed(workspace, file_format, dates):
    frame = make_noise_frame(taken=dates)
    assert_dates_are_excluded(load_frame(workspace, frame, file_format))
    listed = load_frame(workspace, frame, file_format, features=["taken", "noise"])
    assert listed.schema.column_names == ("taken", "noise")


@pytest.mark.parametrize("file_format", ["csv", "frame"])
def test_identifiers_are_features_only_if_listed(workspace, file_format):
    frame = make_noise_frame(**IDENTIFIERS)
    with pytest.raises(InputError, match=r'ignore = \["skipping"\].*numeric = \["skipping"\]'):
        load_frame(workspace, frame, file_format)
    dataset = load_frame(workspace, frame, file_format, ignore=["skipping"])
    assert dataset.schema.column_names == ("noise",)
    assert all(
        any(repr(name) in note for note in dataset.notes) for name in IDENTIFIERS.keys() - {"skipping"}
    )
    listed = load_frame(workspace, frame, file_format, features=list(IDENTIFIERS))
    assert listed.schema.column_names == tuple(IDENTIFIERS)


def test_parquet_index_is_not_a_feature(workspace):
    frame = make_noise_frame(tube=IDENTIFIERS["shuffled"]).set_index("tube")
    frame.to_parquet(workspace.directory / "train")
    assert workspace.load_training(target="y").schema.column_names == ("noise",)


def test_error_on_noise_with_a_counter_is_at_chance():
    frame = make_noise_frame(tube=IDENTIFIERS["counter"])
    x, y, model = frame.drop(columns="y"), frame["y"], {"family": "tree"}
    assert hpcval.validate(x, y, model).winner.validation == pytest.approx(0.5, abs=0.15)
    assert hpcval.validate(x, y, model, features=["tube"]).winner.validation < 0.15


@pytest.mark.parametrize("row_count", [8, 15, 30, 300])
def test_distinct_measurements_stay(row_count):
    rng = np.random.default_rng(row_count)
    columns = {f"count {index}": rng.normal(3000, 10 * index, row_count).round() for index in range(1, 200)}
    columns |= {
        "length": np.linspace(0.5, 9, row_count),
        "population": np.sort(rng.lognormal(12, 1.5, row_count).round()),
        "version": rng.choice(["1.2.3", "1.10.0", "2.0.1"], row_count),
        "month": rng.choice(["May", "June"], row_count),
    }
    dataset = build_dataset_from_arrays(pd.DataFrame(columns), rng.integers(0, 2, row_count))
    assert dataset.schema.column_names == tuple(columns)


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits", "diabetes"])
def test_public_data_keeps_all_features(name):
    x, y = getattr(datasets, f"load_{name}")(return_X_y=True, as_frame=True)
    dataset = build_dataset_from_arrays(x, y, task="regression" if name == "diabetes" else None)
    assert dataset.schema.column_names == tuple(x.columns)


def test_only_column_may_be_evenly_spaced():
    x = pd.DataFrame({"dose": np.arange(30)})
    assert build_dataset_from_arrays(x, np.sqrt(x["dose"])).schema.column_names == ("dose",)


@pytest.mark.parametrize(
    "values",
    [RNG.integers(10**7, 10**8, 60), np.sort(RNG.choice(10**6, 60, replace=False)), np.arange(60) * 5],
    ids=["eight digits", "sorted", "evenly spaced"],
)
def test_predictor_that_resembles_an_identifier_is_never_dropped(values):
    rng = np.random.default_rng(0)
    x, y = (
        pd.DataFrame({"v": values, "noise": rng.normal(size=60)}),
        values / values.std() + rng.normal(size=60),
    )
    with pytest.raises(InputError, match=r'numeric = \["v"\]'):
        build_dataset_from_arrays(x, y)
    assert build_dataset_from_arrays(x, y, column_lists={"numeric": ["v"]}).rows.x.shape == (60, 2)
    assert build_dataset_from_arrays(x.rename(columns={"v": "dose_mg"}), y).rows.x.shape == (60, 2)


@pytest.mark.parametrize("is_typed", [False, True])
@pytest.mark.parametrize("keys", [{"features": ["taken", "noise"]}, {"numeric": ["taken"]}])
def test_listed_dates_are_numbers_in_training_and_prediction(is_typed, keys):
    days = pd.date_range("2024-01-01", periods=ROW_COUNT + 5)
    x = pd.DataFrame(
        {"taken": days if is_typed else days.strftime("%Y-%m-%d"), "noise": RNG.normal(size=len(days))}
    )
    outcome = hpcval.validate(x[:ROW_COUNT], np.arange(ROW_COUNT) / 2, {"family": "linear"}, **keys)
    assert outcome.predict(x[ROW_COUNT:]) == pytest.approx(np.arange(ROW_COUNT, len(days)) / 2)


@pytest.mark.parametrize(
    "column", [np.arange(ROW_COUNT), RNG.permutation(24).repeat(5)], ids=["counter", "subject"]
)
def test_leaking_feature_of_a_matrix_must_be_declared(workspace, column):
    frame = make_noise_frame(leak=column)
    x, y, model = frame[["noise", "leak"]].to_numpy(), frame["y"].to_numpy(), {"family": "tree"}
    with pytest.raises(InputError, match=r"feature 1 .*ignore = \[1\].*numeric = \[1\]"):
        hpcval.validate(x, y, model)
    assert hpcval.validate(x, y, model, ignore=[1]).winner.validation == pytest.approx(0.5, abs=0.15)
    assert hpcval.validate(x, y, model, numeric=[1]).winner.validation < 0.3

    datasets.dump_svmlight_file(x, y, str(workspace.directory / "train"), zero_based=False)
    with pytest.raises(InputError, match=r"ignore = \[2\]"):
        workspace.load_training()
    assert not workspace.load_training(ignore=[2]).rows.x[:, 1].any()
    assert workspace.load_training(numeric="all").rows.x[:, 1].any()
    with pytest.raises(InputError, match="numbered 1 to 2"):
        workspace.load_training(ignore=[3])
