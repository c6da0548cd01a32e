"""The output of `hpcval results --coefficients`."""

import csv
import io
import json

import numpy as np
import pytest

from hpcval.batch.output.terminal.coefficients import print_coefficients
from hpcval.batch.results.run_results import Results
from hpcval.engine.errors import InputError
from tests.batch.output.helpers import LINEAR, SVM_GRID


def test_unpenalized_coefficients_match_least_squares(evaluate_table, regression_columns, capsys):
    print_coefficients(evaluate_table(regression_columns, LINEAR), "csv")
    rows = list(csv.DictReader(io.StringIO(capsys.readouterr().out)))
    design_matrix = np.column_stack([np.ones(100), *(regression_columns[name] for name in "abc")])
    expected = np.linalg.lstsq(design_matrix, regression_columns["y"])[0]
    assert [row["term"] for row in rows] == ["intercept", "a", "b", "c"]
    assert [float(row["original"]) for row in rows] == pytest.approx(expected)


def test_coefficients_of_a_transformed_target_name_the_transform(evaluate_table, regression_columns, capsys):
    columns = regression_columns | {"y": np.exp(2 * regression_columns["a"])}
    print_coefficients(evaluate_table(columns, LINEAR + 'target_transform = "log"'), "csv")
    rows = csv.DictReader(io.StringIO(capsys.readouterr().out))
    assert [float(row["original, for log(target)"]) for row in rows] == pytest.approx([0, 2, 0, 0], abs=1e-4)


def test_lasso_path_matches_final_model_and_ends_at_zero(evaluate_table, regression_columns, capsys):
    results: Results = evaluate_table(
        regression_columns, LINEAR + 'penalty = "l1"\nlambda = [0.01, 0.1, 100]'
    )
    print_coefficients(results, "json")
    record = json.loads(capsys.readouterr().out)
    path, final_coefficient = record["path"]["scaled"]["a"], record["scaled"]["values"][1][0]
    assert (path[results.selected_index], path[2]) == pytest.approx((final_coefficient, 0), abs=1e-3)


@pytest.mark.parametrize("sections", [SVM_GRID, LINEAR + "bags = 3"], ids=["svm", "bagged"])
def test_model_without_coefficients_is_rejected(evaluate_table, regression_columns, sections):
    with pytest.raises(InputError, match="only a linear model without bagging"):
        print_coefficients(evaluate_table(regression_columns, sections), "table")
