"""Proposals for wider and finer grids."""

import tomllib

import pytest
import tomlkit

from hpcval.batch.analysis.grid_refinement import propose_finer_grid, propose_wider_grid
from hpcval.batch.config.run_file import parse_run
from hpcval.batch.experiment.plan import Plan
from hpcval.batch.planner.plan_builder import build_plan, load_plan

LINEAR = '[[model]]\nfamily = "linear"\n'
SVM = '[[model]]\nfamily = "svm"\n'
KNN = '[[model]]\nfamily = "sklearn"\nestimator = "sklearn.neighbors.KNeighborsRegressor"\n'


def assert_changes_extend_grid(plan: Plan, changes):
    document = tomllib.loads(plan.run.text)
    for change in changes:
        toml_table = document
        for key in change.key[:-1]:
            toml_table = toml_table[key]
        toml_table |= tomllib.loads(change.toml_line)
        assert toml_table[change.key[-1]] == change.value
    new_plan = build_plan(parse_run(tomlkit.dumps(document), plan.run.path), save=False)
    old_keys = {candidate.key for candidate in plan.candidates}
    new_keys = {candidate.key for candidate in new_plan.candidates}
    assert old_keys < new_keys if changes else old_keys == new_keys


@pytest.mark.parametrize(
    ("sections", "candidate_index", "expected_wider", "expected_finer"),
    [
        (SVM + "C = { log2 = [-1, 3, 2] }", 0, "C = { log2 = [-5, 3, 2] }", "C = [0.5, 1.0, 2.0, 8.0]"),
        (SVM + "C = { log2 = [3, -2, -2] }", 2, "C = { log2 = [3, -5, -2] }", "C = [0.5, 1.0, 2.0, 8.0]"),
        (
            SVM + "C = [1, 10, 100]",
            2,
            "C = [1.0, 10.0, 100.0, 1000.0, 10000.0]",
            "C = [1.0, 10.0, 31.6, 100.0]",
        ),
        (SVM + "C = { linear = [2, 4, 1] }", 0, "C = { linear = [1, 4, 1] }", "C = [2.0, 2.5, 3.0, 4.0]"),
        (SVM + "C = [1, 2, 3]", 1, None, "C = [1.0, 1.5, 2.0, 2.5, 3.0]"),
        (
            SVM + "C = { log10 = [0, 1, 0.5] }",
            1,
            None,
            "C = [{ log10 = [0, 1, 0.5] }, 1.78, 5.62]",
        ),
        (
            SVM + "C = [{ log10 = [0, 1, 0.5] }, 5.62]",
            0,
            "C = [{ log10 = [0, 1, 0.5] }, 0.1, 0.316, 5.62]",
            "C = [{ log10 = [0, 1, 0.5] }, 1.78, 5.62]",
        ),
        (LINEAR + '[preprocess]\nselect = [1, 2, "all"]', 1, None, None),
        ('[[model]]\nfamily = "tree"\ndepth = [1, 2, "none"]', 1, None, None),
        (LINEAR + '[preprocess]\nselect = 2\nreduce = "pca"\ncomponents = [1, 2]', 1, None, None),
        (KNN + "n_neighbors = [1, 5]", 1, "n_neighbors = [1, 5, 25]", "n_neighbors = [1, 2, 5]"),
        (LINEAR + "degree = [1, 2]", 0, None, None),
        (LINEAR + "degree = [1, 2]", 1, "degree = [1, 2, 3, 4]", None),
        (LINEAR + "[preprocess]\nselect = [1, 2]", 1, "select = [1, 2, 3]", None),
        (LINEAR + "preprocess = { select = [1, 3] }", 1, None, "select = [1, 2, 3]"),
        (
            SVM + "C = [1, 2]\n" + SVM + "C = [1, 4]\ngamma = 3",
            2,
            "C = [0.0625, 0.25, 1.0, 4.0]",
            "C = [1.0, 2.0, 4.0]",
        ),
    ],
)
def test_wider_and_finer_grids(
    write_table_run, regression_columns, sections, candidate_index, expected_wider, expected_finer
):
    plan = load_plan(write_table_run(regression_columns, sections), save=False)
    for propose_grid, expected in (
        (propose_wider_grid, expected_wider),
        (propose_finer_grid, expected_finer),
    ):
        changes = propose_grid(plan, candidate_index)
        assert [change.toml_line for change in changes] == ([expected] if expected else [])
        assert_changes_extend_grid(plan, changes)


@pytest.mark.parametrize("penalty", ['penalty = "l1"', 'lambda = "auto"'])
def test_automatic_lambda_path_is_widened_and_refined(write_table_run, regression_columns, penalty):
    plan = load_plan(write_table_run(regression_columns, LINEAR + penalty), save=False)
    for changes in (propose_wider_grid(plan, 99), propose_finer_grid(plan, 50)):
        assert [change.value[0] for change in changes] == ["auto"]
        assert_changes_extend_grid(plan, changes)
