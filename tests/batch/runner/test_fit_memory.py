"""A model that exceeds the memory budget is refused before any fold is computed."""

import numpy as np
import pytest

from hpcval.batch.planner.plan_builder import load_plan
from hpcval.batch.runner.memory_budget import check_memory_budget
from hpcval.engine.errors import InputError
from tests.runs import write_run

FOREST = 'family = "forest"\ntrees = 3000'
SKLEARN = 'family = "sklearn"\nestimator = "sklearn.{}"'


@pytest.mark.parametrize(
    ("target", "model", "is_refused"),
    [
        ("noise", FOREST, True),
        ("noise", FOREST + "\ndepth = 5", False),
        ("separable", FOREST, False),
        ("500 classes", 'family = "svm"\nC = [1, 2, 4, 8]', True),
        ("separable", 'family = "svm"\nC = [1, 2, 4, 8]', False),
        ("noise", SKLEARN.format("kernel_ridge.KernelRidge"), True),
        ("noise", SKLEARN.format("linear_model.Ridge"), False),
    ],
)
def test_size_of_the_model_counts_against_the_budget(tmp_path, target, model, is_refused):
    x = np.random.default_rng(0).normal(size=(6000, 3))
    y = {"noise": x[:, 2], "separable": (x[:, 0] > 0) * 1, "500 classes": np.arange(6000) % 500}[target]
    task = "regression" if target == "noise" else "classification"
    plan = load_plan(write_run(tmp_path, f'task = "{task}"\n[[model]]\n{model}', (x[:, :2], y)), save=False)
    if is_refused:
        with pytest.raises(InputError, match=r"needs at least .* smaller model"):
            check_memory_budget(plan.specs, 400 * 10**6)
    else:
        check_memory_budget(plan.specs, 400 * 10**6)
