"""The learning-curve study."""

import numpy as np
import pytest

from hpcval.batch.studies.learning_curve import _describe_last_doubling
from hpcval.engine.scoring.metrics import METRICS
from hpcval.engine.scoring.score_table import ScoreTable
from tests.batch.studies.linear_data import LINEAR_TABLE, make_linear_data


def test_learning_curve_matches_least_squares_theory(run_study, write_csv_run):
    """With d Gaussian features, n rows give an error of noise * (1 + 1/n) * (n - 2) / (n - d - 2)."""
    (chart,) = run_study(
        "learning-curve", write_csv_run(LINEAR_TABLE, **make_linear_data(800, 40)), "--points", 4
    )
    n = np.array(chart["series"]["validation"]["x"])
    assert n.tolist() == [90, 180, 360, 720]
    validation = chart["series"]["validation"]
    assert (
        np.abs(validation["y"] - (1 + 1 / n) * (n - 2) / (n - 42)) < 3 * np.array(validation["error"])
    ).all()
    assert chart["series"]["training"]["y"] == pytest.approx(1 - 41 / n, rel=0.15)
    assert "more data would probably help" in chart["sentence"]


def test_underfitting_model_is_reported(run_study, write_csv_run):
    x = make_linear_data(2000, 1)["x"]
    (chart,) = run_study("learning-curve", write_csv_run(LINEAR_TABLE, x, y=np.cos(2 * x[:, 0])))
    assert "more flexible model" in chart["sentence"]


def test_large_gain_on_noisy_folds_is_not_reported_as_a_plateau():
    def make_table(*fold_scores):
        train, validation, se = np.array([[1.0], [np.mean(fold_scores)], [0.3]])
        evaluation_mask, converged = np.ones((1, 3), bool), np.ones(1, bool)
        return ScoreTable(
            METRICS["mse"], train, validation, se, np.array([fold_scores]), evaluation_mask, converged
        )

    assert "may help" in _describe_last_doubling([50, 100], make_table(1.1, 1.7, 5), make_table(1, 1.6, 1.3))
