"""The columns of the out-of-fold predictions."""

import numpy as np

import hpcval
from tests.runs import make_blobs


def test_class_columns_do_not_repeat_another_name(tmp_path):
    x, y = make_blobs(30, class_count=2)
    outcome = hpcval.validate(x, np.where(y == 1, "prediction", "target"), {"family": "tree"}, cv=2)
    expected_names = ["prediction", "class_prediction", "class_target"]
    assert outcome.oof_predictions().columns.tolist()[3:] == ["target", *expected_names]
    np.save(tmp_path / "x.npy", x)
    outcome.predict_file(tmp_path / "x.npy", tmp_path / "risks.csv", probabilities=True)
    assert (tmp_path / "risks.csv").read_text().split()[0] == ",".join(expected_names)
