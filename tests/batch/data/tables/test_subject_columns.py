import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import hpcval
from hpcval.batch.data.in_memory import build_dataset_from_arrays
from hpcval.engine.errors import InputError


def make_subject_frame(subject_count=40, rows_per_subject=6, seed=0):
    """Each subject in the column `unit` has a coin-flip label, and the other feature is noise."""
    rng = np.random.default_rng(seed)
    subjects = np.repeat(np.arange(subject_count), rows_per_subject)
    y = rng.permutation(np.arange(subject_count) % 2)[subjects]
    return pd.DataFrame({"unit": subjects, "noise": rng.normal(size=len(y)), "y": y})


def build_dataset(frame, **keywords):
    return build_dataset_from_arrays(frame.drop(columns="y"), frame["y"], **keywords)


@pytest.mark.parametrize(("subject_count", "rows_per_subject"), [(12, 30), (40, 6), (60, 2), (20_000, 3)])
@pytest.mark.parametrize("task", ["classification", "regression"])
def test_shuffled_subject_codes_are_refused(subject_count, rows_per_subject, task):
    frame, rng = make_subject_frame(subject_count, rows_per_subject), np.random.default_rng(1)
    if task == "regression":
        frame["y"] = rng.normal(size=subject_count)[frame["unit"]] + 0.1 * rng.normal(size=len(frame))
    else:
        frame["y"] ^= rng.random(len(frame)) < 0.03
    with pytest.raises(InputError, match='groups = "unit"'):
        build_dataset(frame.sample(frac=1, random_state=0))


def test_subjects_numbered_class_by_class_are_refused():
    frame = make_subject_frame()
    frame["y"] = frame["unit"] // 20
    for variant in (frame, frame.sample(frac=0.8, random_state=0).rename(columns={"unit": "patient"})):
        with pytest.raises(InputError, match="identifies subjects"):
            build_dataset(variant)


def test_each_key_settles_a_text_subject_column(workspace):
    frame = make_subject_frame()
    content = frame.assign(unit=frame["unit"].map("P{}".format)).to_csv(index=False)
    with pytest.raises(
        InputError, match=r"'unit' has 40 levels.*groups.*`categorical`.*`features`.*`ignore`"
    ):
        workspace.load_training(content)
    for keys in ({"groups": "unit"}, {"ignore": ["unit"]}):
        assert workspace.load_training(**keys).schema.column_names == ("noise",)
    for keys in ({"categorical": ["unit"]}, {"features": ["unit", "noise"]}):
        assert workspace.load_training(**keys).schema.column_names == ("unit", "noise")


def test_validate_takes_the_keys_that_the_error_names():
    frame, model = make_subject_frame(), {"family": "tree"}
    x, y = frame.drop(columns="y"), frame["y"]
    with pytest.raises(InputError, match="identifies subjects"):
        hpcval.validate(x, y, model)
    for keys in ({"groups": "unit"}, {"ignore": ["unit"]}):
        assert hpcval.validate(x, y, model, **keys).winner.validation == pytest.approx(0.5, abs=0.15)
    assert hpcval.validate(x, y, model, categorical=["unit"]).winner.validation < 0.15
    assert build_dataset(frame, groups=x["unit"]).rows.groups.tolist() == x["unit"].tolist()
    assert build_dataset(frame, time="unit").times.tolist() == x["unit"].tolist()
    with pytest.raises(InputError, match="give a data frame"):
        hpcval.validate(x.to_numpy(), y, model, ignore=["unit"])


def test_attribute_of_declared_subjects_is_accepted():
    frame = make_subject_frame()
    frame["weight"] = np.random.default_rng(1).integers(2000, 5000, 40)[frame["unit"]]
    assert build_dataset(frame, groups="unit").schema.column_names == ("noise", "weight")


def test_strong_features_are_accepted():
    rng = np.random.default_rng(0)
    odor, grade, noise = rng.integers(0, 9, 2000), rng.integers(0, 30, 2000), rng.normal(size=2000)
    for values, y in [
        (np.array(list("acflmnpsy"))[odor], odor % 2),
        (grade, grade > 12),
        (np.sort(grade), np.sort(grade) // 10),
        (grade, (grade > 8) & (grade < 20)),
        (grade, 2.5 * grade + 0.1 * noise),
        (grade, np.square(grade - 15.5)),
        ([f"site {code}" for code in grade], rng.random(2000) < 0.3 + 0.4 * (grade % 2)),
    ]:
        dataset = build_dataset(pd.DataFrame({"value": values, "noise": noise, "y": y}))
        assert dataset.schema.column_names == ("value", "noise")


def test_duplicate_rows_are_not_subjects():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(0, 5000, (60, 4))).assign(y=rng.integers(0, 2, 60))
    assert build_dataset(pd.concat([frame] * 3)).schema.feature_count == 4


@pytest.mark.parametrize(
    ("kind", "message"), [("subject", "identifies subjects"), ("counter", "an identifier")]
)
def test_columns_of_a_sparse_matrix_are_checked(kind, message):
    frame = make_subject_frame().sort_values("y", kind="stable")
    x = sparse.random_array((len(frame), 50_000), density=2e-4, rng=0).tolil()
    assert build_dataset_from_arrays(x.tocsr(), frame["y"]).schema.is_sparse
    x[:, [70]] = frame[["unit"]].to_numpy() if kind == "subject" else np.arange(len(frame))[:, None]
    with pytest.raises(InputError, match=f"feature 70 has .*{message}"):
        build_dataset_from_arrays(x.tocsr(), frame["y"])
    for key in ("ignore", "numeric"):
        assert build_dataset_from_arrays(x.tocsr(), frame["y"], column_lists={key: [70]}).schema.is_sparse
