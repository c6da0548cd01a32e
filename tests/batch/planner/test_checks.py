"""The checks of the target while planning."""

import numpy as np
import pytest

from hpcval.batch.planner.plan_builder import load_plan
from hpcval.engine.errors import InputError
from tests.runs import make_blobs, run_batch, write_run


def write_one_class_run(directory, inlier_label, outlier_label, data_keys=""):
    x = make_blobs(class_count=1)[0] * np.repeat([1, 20], [108, 12])[:, None]
    labels = [inlier_label] * 108 + [outlier_label] * 12
    lines = (",".join(map(str, [*row, label])) for row, label in zip(x, labels, strict=True))
    (directory / "t.csv").write_text("\n".join(["a,b,c,d,y", *lines, ""]))
    (path := directory / "run.toml").write_text(
        f'[data]\npath = "t.csv"\n{data_keys}\n[[model]]\nfamily = "svm"\nformulation = "one-class"\nnu = 0.1'
    )
    return path


@pytest.mark.parametrize("data_keys", ['class_names = { 1 = "-1", -1 = "1" }', 'categorical = ["y"]'])
def test_one_class_uses_labels_and_not_class_names(tmp_path, data_keys):
    expected = run_batch(write_one_class_run(tmp_path, "1", "-1")).table.validation
    assert run_batch(write_one_class_run(tmp_path, "+1", "-1", data_keys)).table.validation == expected < 0.1


@pytest.mark.parametrize(
    "case", [("good", "odd"), (0, 1), (1, 2), ("a", "b", 'class_names = { a = "1", b = "-1" }')]
)
def test_one_class_rejects_labels_other_than_plus_and_minus_one(tmp_path, case):
    with pytest.raises(InputError, match="label the inliers 1 and the outliers -1"):
        load_plan(write_one_class_run(tmp_path, *case), save=False)


@pytest.mark.parametrize("magnitude", [1e300, 1e-300])
def test_target_whose_square_is_out_of_range_is_rejected(tmp_path, magnitude):
    x, _ = make_blobs()
    path = write_run(tmp_path, 'task = "regression"\n[[model]]\nfamily = "linear"', (x, magnitude * x[:, 0]))
    with pytest.raises(InputError, match="give it in other units"):
        load_plan(path, save=False)
