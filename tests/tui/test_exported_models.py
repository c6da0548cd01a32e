"""Predicting from the Data page with an exported model, without its run."""

import shutil

import numpy as np
import pytest
from sklearn.naive_bayes import GaussianNB

from tests.runs import make_blobs, write_run
from tests.tui.driver import press_keys, type_text

ESTIMATOR = """
from sklearn.naive_bayes import GaussianNB

open("imported", "w").close()

class Bayes(GaussianNB):
    pass
"""
RUN = '[validation]\nfolds = 2\n[[model]]\nfamily = "sklearn"\nestimator = "custom.Bayes"\n'


@pytest.mark.slow
async def test_a_model_runs_its_code_only_after_confirmation(open_app, tmp_path, hpcval):
    source, recipient = tmp_path / "source", tmp_path / "recipient"
    path = write_run(source, RUN)
    (source / "custom.py").write_text(ESTIMATOR)
    hpcval("batch", path, cwd=source)
    recipient.mkdir()
    hpcval("export", path, "--model", recipient / "model.h5", cwd=source)
    for name in ("data", "custom.py"):
        shutil.copy(source / name, recipient)

    async with open_app(recipient) as pilot:
        assert "An exported model" in await press_keys(pilot, "f3", "end")
        assert "model.h5 runs code from custom" in await press_keys(pilot, "up", "b", "enter")
        await press_keys(pilot, "n")
        assert not (recipient / "imported").exists()
        await press_keys(pilot, "b", "enter", "y", "enter")
    x, y = make_blobs()
    probabilities = np.loadtxt(recipient / "data-predicted.csv", delimiter=",", skiprows=1)[:, 1:]
    assert probabilities == pytest.approx(GaussianNB().fit(x, y).predict_proba(x), abs=1e-4)


async def test_a_file_that_is_not_a_model_is_rejected(open_app, data_directory):
    async with open_app(data_directory) as pilot:
        await press_keys(pilot, "f3", "p")
        await type_text(pilot, "flowers.csv")
        assert "must end in .h5" in await press_keys(pilot, "enter")
