from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from hpcval.batch.data.feature_statistics import FeatureStatistics
from hpcval.batch.data.in_memory import build_dataset_from_arrays
from hpcval.batch.data.input_check import iter_checked_chunks
from hpcval.engine.errors import InputError
from tests.runs import write_libsvm


def add_statistics(dataset):
    """Return `dataset` with the schema that its final model has."""
    statistics = FeatureStatistics.from_rows(dataset.rows)
    return replace(dataset, schema=replace(dataset.schema, feature_statistics=statistics))


def check_chunks(x_train, *chunks):
    schema = add_statistics(build_dataset_from_arrays(x_train, np.arange(len(x_train)) % 2)).schema
    return list(iter_checked_chunks(chunks, schema, "new"))


def test_dense_libsvm_text_of_another_width_is_refused(workspace):
    x, y = np.random.default_rng(0).normal(size=(40, 26)).round(3), np.arange(40) % 2
    write_libsvm(workspace.directory / "train", x[:, :13], y)
    dataset = add_statistics(workspace.load_training())
    for width in (4, 26):
        write_libsvm(workspace.directory / "new", x[:, :width], y)
        with pytest.raises(InputError, match=f"dense with {width} features, but the training data has 13"):
            workspace.read_features(dataset)
        with pytest.raises(InputError, match=f"dense with {width} features"):
            workspace.load_test(dataset, path="new")
    assert workspace.read_features(dataset, "0 1:1 4:1\n0 2:1\n1 3:-1 4:1\n1 1:0.5\n").shape == (4, 13)


def test_column_without_a_usable_value_is_refused_unless_that_is_usual(workspace):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"size": rng.normal(size=40), "colour": ["red", "blue"] * 20, "y": [0, 1] * 20})
    frame["rare"] = np.where(np.arange(40) < 8, 1.5, np.nan)
    dataset, new = add_statistics(workspace.load_training(frame.to_csv(index=False))), frame.tail(6)
    assert len(workspace.read_features(dataset, new.to_csv(index=False))) == 6
    for name, value in [("size", np.nan), ("colour", "rouge"), ("colour", "")]:
        changed = new.assign(**{name: value})
        with pytest.raises(InputError, match=f"none of the 6 rows.*'{name}'"):
            workspace.read_features(dataset, changed.to_csv(index=False))
        assert len(workspace.read_features(dataset, changed.head(1).to_csv(index=False))) == 1


def test_values_in_other_units_are_refused():
    digital_numbers = np.random.default_rng(0).uniform(0, 9000, (200, 12)).round()
    reflectances = digital_numbers / 10_000
    one_column_scaled = reflectances * ([1000] + [1] * 11)
    for x_train, x_new in [
        (digital_numbers, reflectances),
        (reflectances, digital_numbers[:1]),
        (reflectances, one_column_scaled),
    ]:
        with pytest.raises(InputError, match="far from the training values"):
            check_chunks(x_train, x_new)


def test_extrapolation_and_isolated_outliers_are_accepted():
    x = np.column_stack([np.random.default_rng(0).normal(size=(200, 3)), np.ones(200)])
    for x_new in (x + 6, 3 * x, 0 * x, x[:1] * [1e6, 1, 1, 1], np.vstack([x, 1e6 * x[:50]])):
        check_chunks(x, x_new)


def test_verdict_concerns_the_whole_file():
    x = np.random.default_rng(0).normal(size=(50, 2))
    chunks = [x * [np.nan, 1], x, x + 1000]
    assert_array_equal(check_chunks(x, *chunks), chunks)


@pytest.mark.parametrize("training", [("False", "True"), ("FALSE", "TRUE"), ("0", "1")])
@pytest.mark.parametrize("later", [("false", "true"), ("0", "1"), ("0.0", "1.0")])
def test_booleans_match_across_notations(workspace, training, later):
    template = "size,smoker,y\n1.5,{0},{1}\n2.5,{1},{0}\n0.5,,{0}\n"
    dataset = workspace.load_training(template.format(*training))
    assert_array_equal(workspace.read_features(dataset, template.format(*later))[:, 1], [0, 1, np.nan])
    test_rows = workspace.load_test(dataset, template.format(*later)).rows
    assert (test_rows.classes, test_rows.y.tolist()) == (dataset.rows.classes, [1, 0, 0])


def test_group_identifiers_are_compared_as_written(workspace):
    dataset = workspace.load_training("plot,size,y\n1.1,5,0\n1.10,6,1\n1.1,8,1\n2.1,3,0\n", groups="plot")
    assert dataset.rows.groups.tolist() == [0, 1, 0, 2]
    assert workspace.load_test(dataset, "plot,size,y\n2.10,5,0\n").rows.groups.tolist() == [3]
