"""The bias-variance study."""

import pytest

from tests.batch.studies.linear_data import LINEAR_TABLE, make_linear_data


def test_bias_and_variance_match_least_squares_theory(run_study, write_csv_run):
    grid = LINEAR_TABLE + "lambda = [1e-9, 0.3, 1000]\n"
    (chart,) = run_study("bias-variance", write_csv_run(grid, **make_linear_data(2000, 100)))
    variance, bias_and_noise = (chart["series"][name]["y"] for name in ("variance", "squared bias + noise"))
    assert chart["series"]["variance"]["x"] == [1000, 0.3, 1e-9]
    assert variance[-1] == pytest.approx(101 / (900 - 102), rel=0.1)
    assert variance == sorted(variance)
    assert [bias_and_noise[0], bias_and_noise[-1]] == pytest.approx([2, 1], rel=0.1)
    assert "Noise and bias are not separable" in chart["sentence"]
