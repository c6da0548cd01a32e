"""A seed gives the random sample that it gave in version 0.1.0, whatever hyperparameters were added."""

from pathlib import Path

import pytest

from hpcval.batch.config.run_file import parse_run

RUN_FILE = """
data.path = "data"
search = {{ method = "random", candidates = 3 }}
model = [{{ family = "{}", bags = {{ linear = [1, 1000, 1] }} }}]
"""
EXPECTED_BAGS = {
    ("svm", "classification"): [304, 730, 15],
    ("svm", "regression"): [304, 730, 15],
    ("linear", "classification"): [405, 983, 967],
    ("linear", "regression"): [405, 983, 967],
    ("mlp", "classification"): [914, 604, 613],
    ("mlp", "regression"): [611, 541, 917],
    ("tree", "classification"): [512, 251, 435],
    ("tree", "regression"): [259, 756, 684],
    ("forest", "classification"): [405, 983, 967],
    ("forest", "regression"): [512, 251, 435],
    ("boosting", "classification"): [477, 684, 825],
    ("boosting", "regression"): [477, 684, 825],
    ("sklearn", "classification"): [421, 505, 311],
    ("sklearn", "regression"): [758, 584, 983],
}
"""By family and task."""


@pytest.mark.parametrize(("family_name", "task"), EXPECTED_BAGS)
def test_sample_is_unchanged(family_name, task):
    """If this fails, add the new hyperparameter to `random_search.ADDED_FAMILY_SETTINGS`."""
    run = parse_run(RUN_FILE.format(family_name), Path("run.toml"))
    points = run.search_strategy.propose_initial_points(run.search_spaces[0], task, 0)
    assert [point.params["bags"] for point in points] == EXPECTED_BAGS[family_name, task]
