"""The permutation test."""

import numpy as np
import pytest

from tests.batch.studies.linear_data import LINEAR_TABLE, make_linear_data


def test_permutation_test_detects_a_signal(run_study, write_csv_run):
    (chart,) = run_study(
        "permutation", write_csv_run(LINEAR_TABLE, **make_linear_data(60, 2)), "--permutations", 19
    )
    assert sum(chart["series"]["shuffled labels"]["y"]) == 19
    assert "p = 0.05, so the score is better than chance" in chart["sentence"]


@pytest.mark.slow
def test_selection_bias_is_not_reported_as_a_signal(run_study, write_csv_run):
    """Under the null hypothesis, the observed score and the permuted scores have the same distribution."""
    text = "[validation]\nfolds = 2\n[preprocess]\nselect = [1, 2, 3, 5, 8, 12]\n"
    text += '[[model]]\nfamily = "tree"\ndepth = 2\n'
    differences = []
    for seed in range(12):
        path = write_csv_run(text, make_linear_data(40, 12, seed=seed)["x"], y=np.arange(40) % 2)
        (chart,) = run_study("permutation", path, "--permutations", 4)
        histogram = chart["series"]["shuffled labels"]
        differences.append(np.average(histogram["x"], weights=histogram["y"]) - chart["marks"][0]["x"])
        assert "at least 19 permutations" in chart["sentence"]
    assert abs(np.mean(differences)) < 2.5 * np.std(differences, ddof=1) / np.sqrt(12)
