"""Permutation importance and selection frequency, against known truths."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from rich.console import Console
from scipy.sparse import csr_array

import hpcval
from hpcval.batch.analysis.chart import Chart
from hpcval.batch.output.terminal.text_chart import TextChart
from hpcval.batch.studies.series import build_series

X = np.random.default_rng(0).normal(size=(400, 4))
Y = 2 * X[:, 2] + X[:, 0] + 0.1 * np.random.default_rng(1).normal(size=400)
RIDGE = {"family": "linear", "lambda": 1e-6}
ONE_THREAD = {"resources": {"threads": 1}}


@pytest.mark.parametrize("convert", [np.asarray, csr_array])
def test_importance_is_twice_the_explained_variance(convert):
    table = hpcval.validate(convert(X), Y, RIDGE, **ONE_THREAD).feature_importance()
    assert list(table.feature[:2]) == ["3", "1"]
    assert_allclose(table.importance, [8 * X[:, 2].var(), 2 * X[:, 0].var(), 0, 0], rtol=0.06, atol=0.002)


def test_memorised_noise_has_no_importance():
    outcome = hpcval.validate(X, np.roll(Y, 1) > 0, {"family": "tree"}, **ONE_THREAD)
    assert outcome.winner.train == 0
    assert outcome.feature_importance().importance.abs().max() < 0.06


@pytest.mark.parametrize(
    "model", [RIDGE | {"preprocess": {"select": 3}}, RIDGE | {"penalty": "l1", "lambda": 0.3}]
)
def test_levels_count_as_their_column(model):
    x = pd.DataFrame({"noise": X[:, 1], "site": np.where(X[:, 3] > 0, "a", "b"), "dose": X[:, 2]})
    outcome = hpcval.validate(x, X[:, 2] + 6 * (x.site == "a"), model, **ONE_THREAD)
    table = outcome.feature_importance(repeats=2)
    assert (list(table.feature), list(table.selected)) == (["site", "dose", "noise"], [1, 1, 0])
    assert table.importance[2] == 0


def test_study_under_leave_one_out_ignores_the_test_set(write_csv_run, run_study):
    text = "[test]\npath = 'test.csv'\n[validation]\nscheme = 'loocv'\n"
    text += "[[model]]\nfamily = 'linear'\nlambda = 0.01"
    run_file, charts = write_csv_run(text, X[:30], y=Y[:30]), []
    for start in (100, 200):
        table = np.column_stack([Y, X])[start : start + 20]
        np.savetxt(run_file.with_name("test.csv"), table, "%.6f", ",", header="y,x0,x1,x2,x3", comments="")
        charts += run_study("importance", run_file, "--repeats=2")
    assert charts[0] == charts[1] and charts[0]["ticks"][:2] == ["x2", "x0"]


def test_ranking_fits_the_terminal():
    series = build_series("importance", range(30), np.linspace(1, -1, 30), style="ranking")
    chart = Chart(title="T", x_label="", y_label="", series=[series], ticks=["[b]" + "x" * 50] * 30)
    console = Console(width=60)
    with console.capture() as capture:
        console.print(TextChart(chart, height=10, ascii_only=True))
    lines = capture.get().splitlines()
    assert len(lines) == 10 and lines[2].startswith("[b]x") and "23 more" in lines[-1]
    assert len(lines[2]) == 60 > len(lines[3])


def test_importance_is_in_the_units_of_a_users_metric():
    x = np.random.default_rng(0).normal(size=(40, 2))
    tables = [
        hpcval.validate(
            x, x @ [3, 1], {"family": "tree"}, cv=2, select={"metric": metric}
        ).feature_importance(2)
        for metric in ("mae", lambda y_true, y_pred: -10 * np.abs(y_true - y_pred).mean())
    ]
    assert_allclose(tables[1].importance, 10 * tables[0].importance, rtol=1e-5)
