"""The polynomial study on its synthetic target, with the command's defaults."""

import numpy as np
import pytest


def test_bias_variance_and_noise_sum_to_the_measured_error(run_study):
    (chart,) = run_study("polynomial", "--show", "bias-variance")
    components = {name: np.array(series["y"]) for name, series in chart["series"].items()}
    total = (components["squared bias"] + components["variance"] + components["noise"])[::2]
    assert (np.abs(total - components["measured"]) < 2 * np.array(chart["series"]["measured"]["error"])).all()
    assert total == pytest.approx(components["measured"], rel=0.06)
    assert components["variance"][0] > 10 * components["variance"][-1]
    assert components["squared bias"][-1] > 2 * components["squared bias"].min()


@pytest.mark.slow
def test_best_lambda_grows_with_noise_and_target_complexity(run_study):
    for chart in run_study("polynomial", "--show", "best-lambda"):
        low, middle, high = chart["series"]["best"]["x"]
        assert low < middle < high


def test_stochastic_and_deterministic_noise_each_cause_overfitting(run_study):
    for chart in run_study("polynomial", "--show", "overfitting", "--targets", 10):
        (percentages,) = (series["y"] for series in chart["series"].values())
        assert percentages[0] == 0
        assert percentages[-1] > 50


def test_best_penalty_matches_the_target(run_study):
    def compute_min_errors(decay):
        (chart,) = run_study("polynomial", "--show", "penalties", "--targets", 20, "--decay", decay)
        return chart["series"]["best"]["y"]

    uniform, low, high = compute_min_errors(0)
    assert uniform < min(low, high)
    uniform, low, high = compute_min_errors(1)
    assert low < uniform < high
